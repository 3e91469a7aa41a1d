"""What every budget store shares: the window's shape, the hold, and the wording of a refusal.

A holder's window is a short list of buckets. Charges made within `per / BUCKETS` of a bucket's
first one join it, and the bucket leaves the window `per` after its last one. So a charge counts
for at least `per`, which is why no span of that length can admit more than the limit.
"""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import timedelta
from numbers import Real
from typing import TYPE_CHECKING

from ._errors import BudgetExceeded

if TYPE_CHECKING:
    from ._budget import Budget

BUCKETS = 60

# The budgets that one call draws on, each with its limit for the holder.
Limits = Sequence[tuple["Budget", int]]


def token_count(value: int, what: str = "tokens") -> int:
    """`value` as a plain `int`, or an error that names `what`."""
    if type(value) is not int:
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise TypeError(f"{what} must be an int, not {type(value).__name__}")
        value = operator.index(value)
    if value < 0:
        raise ValueError(f"{what} must not be negative")
    return value


def seconds(span: float | timedelta, what: str) -> float:
    """`span` in seconds, or an error that names `what`."""
    if isinstance(span, timedelta):
        span = span.total_seconds()
    if isinstance(span, bool) or not isinstance(span, (float, Real)):
        raise TypeError(f"{what} must be seconds or a timedelta, not {type(span).__name__}")
    if not 0.001 <= span <= 3660 * 86400:
        raise ValueError(f"{what} must be between a millisecond and ten years, not {span} s")
    return float(span)


def longest_wait(refusals: Iterable[BudgetExceeded]) -> BudgetExceeded:
    """The refusal that lifts last, so that its `retry_after` is true of them all."""
    return max(refusals, key=lambda r: math.inf if r.retry_after is None else r.retry_after)


class Hold(ABC):
    """Tokens set aside for one call. The first `settle` or `release` counts; later ones do not.

    Neither raises when the store is down, which would cost the caller a reply that is paid for.
    """

    __slots__ = ("_limit", "_remaining", "_reset", "tokens")

    tokens: int
    # The budget with the least left, just after the reservation; `None` if no store answered.
    _limit: int | None
    _remaining: int | None
    _reset: float | None

    @abstractmethod
    def settle(self, tokens: int) -> None:
        """Swap the hold for the real spend, which may be larger."""

    async def asettle(self, tokens: int) -> None:
        """`settle`, without blocking the event loop."""
        self.settle(tokens)

    def release(self) -> None:
        """Give the whole hold back."""
        self.settle(0)

    async def arelease(self) -> None:
        """`release`, without blocking the event loop."""
        await self.asettle(0)

    def __repr__(self) -> str:
        return f"<Hold of {self.tokens:,} tokens>"


class Store(ABC):
    """Where windows are kept. A store that waits on anything overrides the async methods."""

    @abstractmethod
    def _reserve(self, limits: Limits, holder: str, tokens: int, optional: int) -> Hold:
        """Hold `tokens` and what is left of `optional` on all the budgets, in one atomic step."""

    @abstractmethod
    def _used(self, budget: Budget, holder: str) -> int:
        """The tokens held or spent within the holder's window."""

    async def _areserve(self, limits: Limits, holder: str, tokens: int, optional: int) -> Hold:
        return self._reserve(limits, holder, tokens, optional)

    async def _aused(self, budget: Budget, holder: str) -> int:
        return self._used(budget, holder)
