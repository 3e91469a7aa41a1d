"""Token budgets: reserve before a call, settle after it."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta

from ._memory import IN_PROCESS, Ledger
from ._store import Hold, Store, seconds, token_count


class Budget:
    """At most `limit` tokens for each holder in any span of `per` seconds.

    `limit` is a number of tokens, or a function that gives one for a holder. With no `store`, the
    budget lives in this object. On a shared store, budgets with the same `per` and `name` are one
    budget; `name` defaults to the limit, or to the name of its function.
    """

    def __init__(
        self,
        limit: int | Callable[[str], int],
        *,
        per: float | timedelta = 60,
        store: Store | None = None,
        name: str | None = None,
    ) -> None:
        if store is not None and not isinstance(store, Store):
            raise TypeError(f"store must be a RedisStore or None, not {type(store).__name__}")
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        self._limit = limit if callable(limit) else _whole(limit, "limit")
        self._per = seconds(per, "per")
        self._name = _default_name(self._limit) if name is None else name
        self._store = IN_PROCESS if store is None else store
        self._ledger = Ledger(self._per)

    def reserve(self, holder: str, tokens: int) -> Hold:
        """Set `tokens` aside for the holder, or raise `BudgetExceeded`."""
        limits = ((self, self._limit_for(holder)),)
        return self._store._reserve(limits, holder, token_count(tokens), 0)

    async def areserve(self, holder: str, tokens: int) -> Hold:
        """`reserve`, without blocking the event loop."""
        limits = ((self, self._limit_for(holder)),)
        return await self._store._areserve(limits, holder, token_count(tokens), 0)

    def remaining(self, holder: str) -> int:
        """The most that the holder could reserve now; 0 while in debt."""
        return max(self._limit_for(holder) - self._store._used(self, holder), 0)

    async def aremaining(self, holder: str) -> int:
        """`remaining`, without blocking the event loop."""
        return max(self._limit_for(holder) - await self._store._aused(self, holder), 0)

    def __repr__(self) -> str:
        return f"Budget({self._limit!r}, per={self._per:g})"

    def _limit_for(self, holder: str) -> int:
        if not isinstance(holder, str):
            raise TypeError(f"holder must be a str, not {type(holder).__name__}")
        if isinstance(self._limit, int):
            return self._limit
        return _whole(self._limit(holder), "the limit function's result")


def _whole(limit: float, what: str) -> int:
    """Limits are often written as `2e6`."""
    if isinstance(limit, float):
        if not limit.is_integer():
            raise ValueError(f"{what} must be a whole number, not {limit}")
        limit = int(limit)
    return token_count(limit, what)


def _default_name(limit: int | Callable[[str], int]) -> str:
    """A name that comes out the same in every process that declares this limit."""
    if isinstance(limit, int):
        return str(limit)
    return getattr(limit, "__name__", type(limit).__name__)
