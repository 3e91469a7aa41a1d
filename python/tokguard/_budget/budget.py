"""One budget: a limit in some unit over some period, for each account."""

from __future__ import annotations

import itertools
import json
import math
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .._arguments import one_of, seconds
from .._core import UNITS, Claim, Demand, LocalBudgets, Rule
from .._errors import BudgetExceeded
from . import admission
from .accounts import Accounts, Figure, Holder, LimitFunction, field_names
from .admission import Hold, PlainHold
from .blocking import run_blocking
from .periods import Calendar
from .store import IN_PROCESS, RESET, Alert, Store
from .units import as_double, from_amount, to_amount, to_limit

_NOT_GIVEN: Any = object()
_STORES = 'the path of a SQLite file, a URL such as "redis://host:6379", or "memory"'
# Budgets in memory share nothing even if they have the same name, so each is keyed by a number.
_serial_numbers = itertools.count()


@dataclass(frozen=True)
class Status:
    """An account, in its budget's unit: `Decimal` for dollars, and otherwise `int`.

    `used` is what is `spent` plus what calls in flight have `held`. With debt it passes `limit`.
    `limit` and `remaining` are `None` for a holder with no limit. `resets_in` is the seconds until
    nothing that is spent now counts, or `None` for a budget with no period.
    """

    limit: Any
    used: Any
    remaining: Any
    resets_in: float | None
    # These are `None` only in a status that release 0.1.0 pickled.
    spent: Any = None
    held: Any = None


class Change(NamedTuple):
    """What `charge`, `credit` or `reset` did to an account."""

    budget: str
    unit: str
    holder: Holder
    # It is negative for a credit or a reset.
    amount: int | Decimal
    alerts: tuple[Alert, ...]


class Budget:
    """At most `limit` for each account in any span of `per`.

    A budget whose period is an hour or less is a rate. Any other is a quota, which is never passed.
    Each method takes a holder or, when `by` is one name, that field's value.

    Args:
        limit: A number, or a function that is asked on every call. The function may be async, and
            gives `None` for no limit. It gets a string holder as it is, the field's value when
            `by` is one name, and otherwise a dict of the holder's fields.
        per: Seconds or a `timedelta`; the calendar period `"day"`, `"week"` or `"month"`; or
            `None` for a total that never resets. The default is 60, but dollars have none.
        store: The path of a SQLite file, a Redis or Valkey URL, a `RedisStore`, or `"memory"` for
            this object. A quota with a period needs one.
        name: What refusals call the budget. In one store, budgets with the same `name`, `per`,
            `tz`, `unit` and `by` are one. A quota in a file or on a server needs one.
        unit: `tokens`, `input`, `uncached_input`, `output`, `requests`, `usd`, or `concurrent` for
            calls in flight.
        by: The field or fields of a mapping holder that pick the account. `()` is one account for
            everyone. With `None`, a holder is a string and is its own account.
        enforce: With `False`, the budget is charged and reported, and never refuses.
        tz: The time zone of a calendar period. The default is UTC.
        alerts: Shares of the limit, such as `(0.8, 1)`. Each is announced once in a period, when
            an account's settled spend reaches it or the account runs out.
        lease: The seconds after which a hold that is neither fed nor settled falls to the cost of
            its input.
    """

    def __init__(
        self,
        limit: Figure | LimitFunction,
        *,
        per: float | timedelta | str | None = _NOT_GIVEN,
        store: Store | str | os.PathLike[str] | None = None,
        name: str | None = None,
        unit: str = "tokens",
        by: str | Sequence[str] | None = None,
        enforce: bool = True,
        tz: str | None = None,
        alerts: Iterable[float] = (),
        lease: float | timedelta = 900,
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        if not isinstance(enforce, bool):
            raise TypeError(f"enforce must be a bool, not {type(enforce).__name__}")
        if tz is not None and not isinstance(per, str):
            raise ValueError('tz is for a calendar period: give per="day", "week" or "month"')
        self.unit, self.enforce = one_of(UNITS, unit, "unit"), enforce
        amount = limit if callable(limit) else to_limit(limit, unit, "limit")
        self.name = _default_name(amount, unit) if name is None else name
        self._period = period = _period(per, tz, unit)
        fields, shares, place = field_names(by), _shares(alerts, unit), _store(store)
        before, after = _key_parts(unit, fields, period, self.name)

        def former_key() -> bytes:
            return (
                before
                + (period.first_day().encode() if isinstance(period, Calendar) else b"")
                + after
            )

        own = after + (b"" if name is not None else _lambda_mark(limit))
        rule = Rule(
            name=self.name,
            key=before + own if place.shared else b":%d" % next(_serial_numbers),
            former_key=former_key,
            unit=unit,
            span=period if isinstance(period, float) else None,
            calendar=period.bounds if isinstance(period, Calendar) else None,
            enforced=enforce,
            fail_open=place.fail_open or not enforce,
            lease=seconds(lease, "lease"),
            alerts=shares,
        )
        self.is_quota = rule.is_quota
        if self.is_quota and period is not None and store is None:
            raise ValueError(
                "a budget for more than an hour needs a store, or each worker and each restart "
                'would spend it afresh: add store="budgets.db" and a name, or a Redis URL, or '
                'store="memory" for this process alone'
            )
        if self.is_quota and place.shared and name is None:
            raise ValueError(
                "a quota in a file or on a server needs a name, so that its spend outlasts a "
                f'change of limit: add name="{self.name}" to keep what was spent with no name, '
                "or any name if the budget is new"
            )
        # For the guard and the command line.
        self.accounts = Accounts(rule, place, fields, amount, shares, (before, after))
        # For each guard that has an `on_decision`, what reports a `Change` to it.
        self.listeners: WeakKeyDictionary[object, Callable[[Change], None]] = WeakKeyDictionary()
        self._local = None
        if not (place.shared or callable(amount)):
            self._local = LocalBudgets([rule], [as_double(amount)], [fields])

    def reserve(self, holder: Holder, tokens: Figure) -> Hold:
        """Set `tokens`, in the budget's unit, aside for `holder`, or raise `BudgetExceeded`."""
        if self._local is not None and type(holder) is str:
            demand = Demand(as_double(to_amount(tokens, self.unit, "tokens")))
            if (hold := self._local.try_reserve(holder, None, demand)) is not None:
                return PlainHold(hold, self.accounts.rule, demand)
        return run_blocking(self._reserve(holder, tokens, blocking=True))

    async def areserve(self, holder: Holder, tokens: Figure) -> Hold:
        """`reserve(holder, tokens)`, without blocking the event loop."""
        return await self._reserve(holder, tokens, blocking=False)

    def remaining(self, holder: Holder) -> Any:
        """The most that `holder` could reserve now: 0 while in debt, and `None` with no limit."""
        return self.status(holder).remaining

    async def aremaining(self, holder: Holder) -> Any:
        """`remaining(holder)`, without blocking the event loop."""
        return (await self.astatus(holder)).remaining

    def status(self, holder: Holder) -> Status:
        """The limit of `holder`, what is spent, held and left, and when it resets."""
        return run_blocking(self._status(holder, blocking=True))

    async def astatus(self, holder: Holder) -> Status:
        """`status(holder)`, without blocking the event loop."""
        return await self._status(holder, blocking=False)

    def charge(self, holder: Holder, amount: Figure) -> tuple[Alert, ...]:
        """Add spend that no guard saw, such as a batch's, even if that passes the limit.

        Returns `(budget name, share)` for each alert that the spend has reached.
        """
        return run_blocking(self._adjust(holder, self._amount(amount), blocking=True))

    async def acharge(self, holder: Holder, amount: Figure) -> tuple[Alert, ...]:
        """`charge(holder, amount)`, without blocking the event loop."""
        return await self._adjust(holder, self._amount(amount), blocking=False)

    def credit(self, holder: Holder, amount: Figure) -> None:
        """Take `amount` off what `holder` has spent, down to nothing. Holds are untouched."""
        run_blocking(self._adjust(holder, -self._amount(amount), blocking=True))

    async def acredit(self, holder: Holder, amount: Figure) -> None:
        """`credit(holder, amount)`, without blocking the event loop."""
        await self._adjust(holder, -self._amount(amount), blocking=False)

    def reset(self, holder: Holder) -> None:
        """Forget all that `holder` has used. Calls in flight are charged when they settle."""
        run_blocking(self._adjust(holder, RESET, blocking=True))

    async def areset(self, holder: Holder) -> None:
        """`reset(holder)`, without blocking the event loop."""
        await self._adjust(holder, RESET, blocking=False)

    def __repr__(self) -> str:
        limit, by, period = self.accounts.limit, self.accounts.by, self._period
        words = [repr(limit) if callable(limit) else _default_name(limit, self.unit)]
        if isinstance(period, float):
            words.append(f"per={period:g}")
        elif self.unit != "concurrent":
            words.append(f"per={period and period.length!r}")
        words += [] if self.unit == "tokens" else [f"unit={self.unit!r}"]
        words += [] if by is None else [f"by={by!r}"]
        words += [] if self.enforce else ["enforce=False"]
        return f"Budget({', '.join(words)})"

    async def _reserve(self, holder: Holder, figure: Figure, blocking: bool) -> Hold:
        amount = to_amount(figure, self.unit, "tokens")
        claims = {self.accounts.store: [await self._claim(holder, blocking)]}
        try:
            return await admission.reserve(claims, Demand(as_double(amount)), 0, blocking)
        except BudgetExceeded as error:
            error.needed = from_amount(amount, self.unit)  # exact even where a double is not
            raise

    async def _status(self, holder: Holder, blocking: bool) -> Status:
        claim = await self._claim(holder, blocking)
        [balance] = await self.accounts.store.balances([claim], blocking)
        spent, held, unit = int(balance.spent), int(balance.held), self.unit
        limit = None if claim.limit == math.inf else int(claim.limit)
        return Status(
            limit=None if limit is None else from_amount(limit, unit),
            used=from_amount(spent + held, unit),
            remaining=None if limit is None else from_amount(max(limit - spent - held, 0), unit),
            resets_in=None if self._period is None else balance.resets_in,
            spent=from_amount(spent, unit),
            held=from_amount(held, unit),
        )

    async def _adjust(self, holder: Holder, amount: float, blocking: bool) -> tuple[Alert, ...]:
        # The limit matters only for alerts, so its function is not asked without need.
        needs_limit = amount > 0 and bool(self.accounts.alerts)
        claim = await self._claim(holder, blocking, needs_limit)
        adjusted = await self.accounts.store.adjust(claim, amount, blocking)
        alerts = admission.announce([claim.key], adjusted.alerts)
        if amount := max(amount, -adjusted.spent_before):
            figure = from_amount(amount, self.unit)
            change = Change(self.name, self.unit, self._holder(holder), figure, alerts)
            for listener in self._distinct_listeners():
                listener(change)
        return alerts

    async def _claim(self, holder: Any, blocking: bool, needs_limit: bool = True) -> Claim:
        return await self.accounts.claim(self._holder(holder), None, None, blocking, needs_limit)

    def _distinct_listeners(self) -> list[Callable[[Change], None]]:
        guards = [ref() for ref in self.listeners.keyrefs()]  # a copy, as threads may add guards
        found = [self.listeners[guard] for guard in guards if guard is not None]
        return [each for at, each in enumerate(found) if each not in found[:at]]

    def _holder(self, given: Holder) -> Holder:
        by = self.accounts.by
        return {by[0]: given} if by and len(by) == 1 and not isinstance(given, Mapping) else given

    def _amount(self, figure: Figure) -> float:
        if self.unit == "concurrent":
            raise ValueError(
                "concurrent calls have no spend to charge or credit; reset frees their slots"
            )
        return as_double(to_amount(figure, self.unit, "amount"))


def _period(per: Any, tz: str | None, unit: str) -> Calendar | float | None:
    if unit == "concurrent":
        if per is not _NOT_GIVEN and per is not None:
            raise ValueError(
                'unit="concurrent" counts calls in flight, and has no period: leave out per'
            )
        return None
    if per is _NOT_GIVEN:
        if unit == "usd":
            raise ValueError(
                'a budget in dollars needs per: add per="month", "week" or "day", per=None for a '
                "total that never resets, or per=60 for dollars a minute"
            )
        return 60.0
    if per is None:
        return None
    return Calendar(per, tz) if isinstance(per, str) else seconds(per, "per")


def _shares(alerts: Iterable[float], unit: str) -> tuple[float, ...]:
    given = list(alerts) if isinstance(alerts, Iterable) else [None]
    if any(isinstance(each, bool) or not isinstance(each, (int, float, Decimal)) for each in given):
        raise TypeError(f"alerts must be shares of the limit, such as (0.8, 1), not {alerts!r}")
    shares = sorted({float(each) for each in given if each is not None})
    # A dry run or a debt can pass the limit, but a share of 10 or more is surely a percentage.
    if not all(0 < share < 10 for share in shares):
        raise ValueError(f"alerts are shares of the limit: write 0.8 for 80%, not {alerts!r}")
    if shares and unit == "concurrent":
        raise ValueError('unit="concurrent" has no spend to announce: leave out alerts')
    return tuple(shares)


def _store(store: object) -> Store:
    if store is None or store == "memory":
        return IN_PROCESS
    if isinstance(store, Store):
        return store
    if not isinstance(store, (str, os.PathLike)):
        raise TypeError(
            f"store must be {_STORES}, not {type(store).__name__}; "
            "for a Redis client, give tokguard.redis.RedisStore(client)"
        )
    if isinstance(store, str):
        if re.match(r"(rediss?|valkeys?|unix)://", store):
            from .redis_store.store import store_at

            return store_at(store)
        # As the name of a file, each of these would quietly give this host a budget of its own.
        if re.search(r"^\s*$|://|^file:|^:?memory:?$|^[\w.-]+:\d+(/\d+)?$", store, re.IGNORECASE):
            raise ValueError(f"store must be {_STORES}")
    from .sqlite_store import store_in

    return store_in(store)


def _key_parts(
    unit: str, by: tuple[str, ...] | None, period: Calendar | float | None, name: str
) -> tuple[bytes, bytes]:
    """What a store calls the budget. `docs/maintainers/stores.md` has the layout."""
    kind = "window" if unit == "tokens" else unit
    if by is not None:
        kind += json.dumps(by, separators=(",", ":"))
    if isinstance(period, Calendar):
        per = f"{period.length},{period.zone_name},"
    else:
        per = "total" if period is None else str(round(period * 1e6))
    return f":{kind}:{per}".encode(), f":{name}".encode("utf-8", "surrogatepass")


def _lambda_mark(limit: object) -> bytes:
    """Tells apart lambdas, which all have one name, by the names and constants that they use.

    Unlike bytecode or a line number, those stay the same through a deploy.
    """
    if not isinstance(limit, FunctionType) or limit.__name__ != "<lambda>":
        return b""
    code = limit.__code__
    constants = [each for each in code.co_consts if isinstance(each, (str, int, float))]
    return b"%08x" % zlib.crc32(ascii((code.co_names, code.co_freevars, constants)).encode())


def _default_name(limit: int | LimitFunction, unit: str) -> str:
    """A name that comes out the same in every process that declares this limit."""
    if callable(limit):
        return getattr(limit, "__name__", type(limit).__name__)
    text = str(from_amount(limit, unit))
    return text.rstrip("0").rstrip(".") if unit == "usd" else text
