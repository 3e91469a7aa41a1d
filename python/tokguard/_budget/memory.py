"""The in-process store. `redis_store/window.lua` keeps the same window on a server.

Times here are nanoseconds on the monotonic clock.
"""

from __future__ import annotations

import os
import threading
import time
from collections import OrderedDict

from . import waiting
from .hold import Hold, Share, StoredSize
from .periods import Calendar
from .store import BUCKETS, Balance, Claim, Store
from .units import Amounts, Demand

_FOREVER = 10**18
_MAX_NOTES = 64 << 10

# One lock for all budgets makes a reservation on several of them atomic. It is re-entrant because
# the garbage collector can close an abandoned stream, and so settle a hold, at any allocation.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class _Bucket:
    __slots__ = ("amount", "closes", "held", "leaves", "likely_refund")

    def __init__(self, closes: int) -> None:
        self.closes = closes  # when it stops taking charges
        self.leaves = closes  # when it leaves the window
        self.amount = self.held = self.likely_refund = 0


class _Window:
    __slots__ = ("buckets", "last_hold", "per", "used")

    def __init__(self, per: int) -> None:
        self.per = per
        self.used = self.last_hold = 0
        self.buckets: list[_Bucket] = []

    def charge(self, amount: int, now: int) -> _Bucket:
        buckets = self.buckets
        if not buckets or buckets[-1].closes <= now:
            buckets.append(_Bucket(now + self.per // BUCKETS))
        bucket = buckets[-1]
        bucket.leaves = now + self.per
        bucket.amount += amount
        self.used += amount
        return bucket

    def take_back(self, amount: int, buckets: list[_Bucket]) -> None:
        """Take `amount` out of `buckets`, the last first, as far as they have it."""
        for bucket in reversed(buckets):
            taken = min(amount, bucket.amount)
            bucket.amount -= taken
            self.used -= taken
            amount -= taken

    def clear(self) -> None:
        for bucket in self.buckets:
            bucket.leaves = -_FOREVER  # so that its open holds are charged in full
        self.buckets, self.used = [], 0


class SlidingAccounts:
    """One sliding budget's windows, by account.

    Idle accounts are forgotten without a scan: once every `per`, the recent accounts become the
    older ones, and the older ones that were not seen again are dropped together.
    """

    __slots__ = ("_next_sweep", "_older", "_per", "_recent")

    def __init__(self, per: float) -> None:
        self._per = round(per * 1e9)
        self._next_sweep = time.monotonic_ns() + self._per
        self._recent: dict[str, _Window] = {}
        self._older: dict[str, _Window] = {}

    def window(self, account: str, now: int) -> _Window:
        """The account's window, less what has aged out."""
        if now >= self._next_sweep:
            self._older = self._recent if now < self._next_sweep + self._per else {}
            self._recent = {}
            self._next_sweep = now + self._per
        window = self._recent.get(account)
        if window is None:
            window = self._older.pop(account, None)
            window = self._recent[account] = window or _Window(self._per)
        buckets = window.buckets
        while buckets and buckets[0].leaves <= now:
            window.used -= buckets.pop(0).amount
        return window


class CalendarAccounts:
    """One calendar budget's windows in the current period, by account."""

    __slots__ = ("_calendar", "_ends", "_windows")

    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self._ends = calendar.current().ends
        self._windows: dict[str, _Window] = {}

    def window(self, account: str, now: int) -> _Window:
        if (ends := self._calendar.current().ends) != self._ends:
            self._ends, self._windows = ends, {}
        return self._windows.get(account) or self._windows.setdefault(account, _Window(_FOREVER))


class _MemoryHold(Hold):
    suspends = False
    _open = True

    def _settle_now(self, spent: Amounts, stored: StoredSize | None) -> None:
        with _lock:
            if not self._open:
                return
            self._open = False
            now = time.monotonic_ns()
            for (budget, account, _), held, _, (window, bucket, likely_refund) in self._shares:
                bucket.held -= held
                bucket.likely_refund -= likely_refund
                amount = spent[budget._unit_index]
                if bucket.leaves <= now or (
                    budget._calendar and budget._accounts.window(account, now) is not window
                ):  # the hold no longer counts, so it covers nothing
                    budget._accounts.window(account, now).charge(amount, now)
                elif (unused := held - amount) < 0:
                    budget._accounts.window(account, now).charge(-unused, now)
                elif unused <= bucket.amount:
                    bucket.amount -= unused
                    window.used -= unused
                else:  # a credit has come out of this bucket
                    window.take_back(unused, [*window.buckets, bucket])
        if waiting.queues:
            waiting.wake(share[0] for share in self._shares)

    async def _settle(self, spent: Amounts, stored: StoredSize | None, blocking: bool) -> None:
        self._settle_now(spent, stored)


class MemoryStore(Store):
    """Works on the accounts that each budget carries, so that a budget's memory goes with it."""

    def __init__(self) -> None:
        self._notes: OrderedDict[str, bytes] = OrderedDict()

    def reserve_now(self, claims: list[Claim], demand: Demand) -> Hold | list[Balance]:
        """`_reserve`, without the cost of a coroutine."""
        required, optional, expected = demand
        found: list[tuple[Claim, _Window, int, int]] = []
        shares: list[Share] = []
        with _lock:
            now = time.monotonic_ns()
            for claim in claims:
                budget, account, limit = claim
                window = budget._accounts.window(account, now)
                unit = budget._unit_index
                held = required[unit]
                if window.used + held > limit:
                    if budget._enforce:
                        return _balances(claims, now)
                elif optional[unit]:
                    held = int(min(held + optional[unit], limit - window.used))
                found.append((claim, window, held, held - expected[unit]))
            for claim, window, held, likely_refund in found:
                bucket = window.charge(held, now)
                bucket.held += held
                bucket.likely_refund += likely_refund
                window.last_hold = now
                shares.append((claim, held, window.used, (window, bucket, likely_refund)))
        hold = _MemoryHold()
        hold._shares = shares
        return hold

    async def _reserve(
        self, claims: list[Claim], demand: Demand, blocking: bool
    ) -> Hold | list[Balance]:
        return self.reserve_now(claims, demand)

    async def _balances(self, claims: list[Claim], blocking: bool) -> list[Balance]:
        with _lock:
            return _balances(claims, time.monotonic_ns())

    async def _credit(self, claim: Claim, amount: int | None, blocking: bool) -> None:
        budget, account, _ = claim
        with _lock:
            window = budget._accounts.window(account, time.monotonic_ns())
            if amount is None:
                window.clear()
            else:
                window.take_back(amount, window.buckets)

    async def _save_size(self, key: str, size: int, blocking: bool) -> None:
        """There is no other process to tell, and a guard keeps its own copy."""

    async def _load_size(self, key: str, blocking: bool) -> int | None:
        return None

    async def _note(self, key: str, blocking: bool) -> bytes | None:
        return self._notes.get(key)

    async def _swap_note(self, key: str, note: bytes, blocking: bool) -> bytes | None:
        with _lock:
            old, self._notes[key] = self._notes.get(key), note
            if len(self._notes) > _MAX_NOTES:
                self._notes.popitem(last=False)
            return old


def _balances(claims: list[Claim], now: int) -> list[Balance]:
    return [_balance(claim, now) for claim in claims]


def _balance(claim: Claim, now: int) -> Balance:
    budget, account, _ = claim
    window = budget._accounts.window(account, now)
    buckets = window.buckets
    return Balance(
        used=window.used,
        buckets=[
            (budget._span() if budget._calendar else (bucket.leaves - now) / 1e9, bucket.amount)
            for bucket in buckets
        ],
        held=sum(bucket.held for bucket in buckets),
        likely_refund=sum(bucket.likely_refund for bucket in buckets),
        since_last_hold=(now - window.last_hold) / 1e9,
    )


IN_PROCESS = MemoryStore()
