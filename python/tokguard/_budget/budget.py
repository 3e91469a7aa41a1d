"""One budget: a limit in some unit over some period, for each account."""

from __future__ import annotations

import json
import math
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any, TypeAlias

from .._arguments import seconds
from . import admission, waiting
from .accounts import Holder, account_of, field_names, fields_of
from .blocking import run_blocking
from .hold import Hold
from .memory import IN_PROCESS, CalendarAccounts, SlidingAccounts
from .periods import Calendar
from .refusal import refusal
from .store import Claim, Store
from .units import UNITS, from_amount, plain_demand, to_amount, to_limit

_Figure: TypeAlias = float | Decimal
_LimitFunction: TypeAlias = Callable[[Any], Awaitable[_Figure | None] | _Figure | None]


@dataclass(frozen=True)
class Status:
    """An account, in its budget's unit: `Decimal` for dollars, and otherwise `int`.

    `used` includes open holds and debt, so it may pass `limit`. `limit` and `remaining` are `None`
    for a holder with no limit. `resets_in` is the seconds until nothing that is used now counts.
    """

    limit: Any
    used: Any
    remaining: Any
    resets_in: float


class Budget:
    """At most `limit` for each account in any span of `per`.

    - `limit` is a number, or a function that is asked on every call. The function may be async,
      and gives `None` for no limit. It gets a string holder as it is, the field's value when `by`
      is one name, and otherwise a dict of the holder's fields.
    - `per` is seconds or a `timedelta`, or the calendar period `"day"`, `"week"` or `"month"`.
    - `store` is a `RedisStore`. With none, the budget lives in this object.
    - `name` is what refusals call the budget. It defaults to the limit, or to the name of its
      function. On a store, budgets with the same `name`, `per`, `tz`, `unit` and `by` are one.
    - `unit` is `tokens`, `input`, `uncached_input`, `output`, `requests` or `usd`.
    - `by` names the field or fields of a mapping holder that pick the account. `()` is one account
      for everyone. With `None`, a holder is a string and is its own account.
    - With `enforce=False` the budget is charged and reported, and never refuses.
    - `tz` names the time zone of a calendar period. The default is UTC.

    Each method takes a holder or, when `by` is one name, that field's value.
    """

    def __init__(
        self,
        limit: _Figure | _LimitFunction,
        *,
        per: float | timedelta | str = 60,
        store: Store | None = None,
        name: str | None = None,
        unit: str = "tokens",
        by: str | Sequence[str] | None = None,
        enforce: bool = True,
        tz: str | None = None,
    ) -> None:
        if store is not None and not isinstance(store, Store):
            raise TypeError(f"store must be a RedisStore or None, not {type(store).__name__}")
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        if unit not in UNITS:
            raise ValueError(f"unit must be one of {', '.join(UNITS)}, not {unit!r}")
        if not isinstance(enforce, bool):
            raise TypeError(f"enforce must be a bool, not {type(enforce).__name__}")
        if tz is not None and not isinstance(per, str):
            raise ValueError('tz is for a calendar period: give per="day", "week" or "month"')
        self.unit, self._unit_index = unit, UNITS.index(unit)
        self._limit_function = limit if callable(limit) else None
        self._fixed_limit = math.inf if callable(limit) else to_limit(limit, unit, "limit")
        self.name = self._default_name() if name is None else name
        self._by = field_names(by)
        self._only_field = self._by[0] if self._by and len(self._by) == 1 else None
        self._enforce = enforce
        self._calendar = Calendar(per, tz) if isinstance(per, str) else None
        self._per = 0.0 if isinstance(per, str) else seconds(per, "per")
        self._store = IN_PROCESS if store is None else store
        self._shared = store is not None
        self._accounts = (
            CalendarAccounts(self._calendar) if self._calendar else SlidingAccounts(self._per)
        )
        # What a store calls the budget; a calendar period's first day goes between the two parts.
        self._stored_as = self._stored_name()
        # Equal for budgets that are one.
        self._identity: Hashable = (store, self._stored_as) if store else self._accounts

    def reserve(self, holder: Holder, tokens: _Figure) -> Hold:
        """Set `tokens`, in the budget's unit, aside for `holder`, or raise `BudgetExceeded`."""
        if type(holder) is str and not (self._shared or self._limit_function) and self._by is None:
            # The usual case needs no coroutine.
            demand = plain_demand(to_amount(tokens, self.unit, "tokens"))
            hold = IN_PROCESS.reserve_now([(self, holder, self._fixed_limit)], demand)
            if not isinstance(hold, list):
                return hold
        return run_blocking(self._reserve(holder, tokens, blocking=True))

    async def areserve(self, holder: Holder, tokens: _Figure) -> Hold:
        """`reserve(holder, tokens)`, without blocking the event loop."""
        return await self._reserve(holder, tokens, blocking=False)

    def remaining(self, holder: Holder) -> Any:
        """The most that `holder` could reserve now: 0 while in debt, and `None` with no limit."""
        return self.status(holder).remaining

    async def aremaining(self, holder: Holder) -> Any:
        """`remaining(holder)`, without blocking the event loop."""
        return (await self.astatus(holder)).remaining

    def status(self, holder: Holder) -> Status:
        """The limit of `holder`, what is used and what remains, and when it resets."""
        return run_blocking(self._status(holder, blocking=True))

    async def astatus(self, holder: Holder) -> Status:
        """`status(holder)`, without blocking the event loop."""
        return await self._status(holder, blocking=False)

    def credit(self, holder: Holder, amount: _Figure) -> None:
        """Take `amount`, in the budget's unit, off what `holder` has used, down to nothing."""
        run_blocking(self._credit(holder, to_amount(amount, self.unit, "amount"), blocking=True))

    async def acredit(self, holder: Holder, amount: _Figure) -> None:
        """`credit(holder, amount)`, without blocking the event loop."""
        await self._credit(holder, to_amount(amount, self.unit, "amount"), blocking=False)

    def reset(self, holder: Holder) -> None:
        """Forget all that `holder` has used. Calls in flight are charged when they settle."""
        run_blocking(self._credit(holder, None, blocking=True))

    async def areset(self, holder: Holder) -> None:
        """`reset(holder)`, without blocking the event loop."""
        await self._credit(holder, None, blocking=False)

    def __repr__(self) -> str:
        limit = repr(self._limit_function) if self._limit_function else self._default_name()
        per = repr(self._calendar.length) if self._calendar else f"{self._per:g}"
        unit = "" if self.unit == "tokens" else f", unit={self.unit!r}"
        by = "" if self._by is None else f", by={self._by!r}"
        return f"Budget({limit}, per={per}{unit}{by}{'' if self._enforce else ', enforce=False'})"

    async def _reserve(self, holder: Holder, figure: _Figure, blocking: bool) -> Hold:
        demand = plain_demand(to_amount(figure, self.unit, "tokens"))
        outcome = await admission.attempt([await self._claim(holder, blocking)], demand, blocking)
        if isinstance(outcome, Hold):
            return outcome
        raise refusal(outcome, allow_for_refunds=False)

    async def _status(self, holder: Holder, blocking: bool) -> Status:
        claim = await self._claim(holder, blocking)
        [balance] = await self._store._balances([claim], blocking)
        limit, used = claim[2], from_amount(balance.used, self.unit)
        resets_in = self._span() if self._calendar else balance.time_to_free(balance.used)
        if limit == math.inf:
            return Status(None, used, None, resets_in)
        remaining = from_amount(max(limit - balance.used, 0), self.unit)
        return Status(from_amount(limit, self.unit), used, remaining, resets_in)

    async def _credit(self, holder: Holder, amount: int | None, blocking: bool) -> None:
        claim = self, account_of(self._by, holder, self._fields(holder)), self._fixed_limit
        await self._store._credit(claim, amount, blocking)
        waiting.wake([claim])

    async def _claim(self, holder: Holder, blocking: bool) -> Claim:
        fields = self._fields(holder)
        account = account_of(self._by, holder, fields)
        return self, account, await self._limit_for(holder, fields, blocking)

    def _fields(self, holder: Holder) -> Mapping[str, Any]:
        if self._only_field and not isinstance(holder, Mapping):
            return {self._only_field: holder}
        return fields_of(holder, None)

    async def _limit_for(self, holder: Holder, fields: Mapping[str, Any], blocking: bool) -> float:
        if self._limit_function is None:
            return self._fixed_limit
        if self._only_field:
            limit = self._limit_function(fields[self._only_field])
        else:
            limit = self._limit_function(holder if isinstance(holder, str) else fields)
        if isinstance(limit, Awaitable):
            if blocking:
                getattr(limit, "close", lambda: None)()  # or Python warns that it was not awaited
                raise TypeError(
                    f"the limit function of budget {self.name!r} is async, so the call must be "
                    "too: use `async with guard.admit(...)`, `areserve` or `astatus`"
                )
            limit = await limit
        if limit is None or limit == math.inf:
            return math.inf
        return to_limit(limit, self.unit, "the limit function's result")

    def _span(self) -> float:
        """The seconds for which a charge made now will count."""
        return self._calendar.seconds_left() if self._calendar else self._per

    def _still_counts(self, age: float) -> bool:
        """Whether a charge that was made `age` seconds ago is part of what is used now."""
        if self._calendar is None:
            return age < self._per
        _, starts, ends = self._calendar.current()
        return age < ends - starts - self._calendar.seconds_left()

    def _stored_name(self) -> tuple[bytes, bytes]:
        kind = "window" if self.unit == "tokens" else self.unit
        if self._by is not None:
            kind += json.dumps(self._by, separators=(",", ":"))
        if calendar := self._calendar:
            period = f"{calendar.length},{calendar.zone_name},"
        else:
            period = str(round(self._per * 1e6))
        return f":{kind}:{period}".encode(), f":{self.name}".encode("utf-8", "surrogatepass")

    def _default_name(self) -> str:
        """A name that comes out the same in every process that declares this limit."""
        if function := self._limit_function:
            return getattr(function, "__name__", type(function).__name__)
        text = str(from_amount(self._fixed_limit, self.unit))
        return text.rstrip("0").rstrip(".") if self.unit == "usd" else text
