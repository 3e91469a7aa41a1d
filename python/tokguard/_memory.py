"""The in-process store. `_redis/window.lua` keeps the same window on a server."""

from __future__ import annotations

import os
import threading
import time
from typing import TYPE_CHECKING

from ._errors import BudgetExceeded
from ._store import BUCKETS, Hold, Limits, Store, longest_wait, token_count

if TYPE_CHECKING:
    from ._budget import Budget

# One lock for all ledgers makes a reservation on several of them atomic. It is re-entrant because
# the garbage collector can close an abandoned stream, and so settle a hold, at any allocation.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class _Bucket:
    __slots__ = ("closes", "leaves", "tokens")

    def __init__(self, closes: int) -> None:
        self.closes = closes  # when it stops taking charges
        self.leaves = closes  # when it leaves the window
        self.tokens = 0


class _Window:
    __slots__ = ("buckets", "per", "used")

    def __init__(self, per: int) -> None:
        self.per = per
        self.used = 0
        self.buckets: list[_Bucket] = []

    def charge(self, tokens: int, now: int) -> _Bucket:
        buckets = self.buckets
        if not buckets or buckets[-1].closes <= now:
            buckets.append(_Bucket(now + self.per // BUCKETS))
        bucket = buckets[-1]
        bucket.leaves = now + self.per
        bucket.tokens += tokens
        self.used += tokens
        return bucket

    def refusal(self, tokens: int, limit: int, now: int) -> BudgetExceeded:
        short = self.used + tokens - limit
        wait = None
        for bucket in self.buckets:
            short -= bucket.tokens
            if short <= 0:
                wait = (bucket.leaves - now) / 1e9
                break
        return BudgetExceeded(tokens, max(limit - self.used, 0), limit, wait)


class Ledger:
    """One budget's windows by holder. Times are nanoseconds on the monotonic clock.

    Idle holders are forgotten without a scan: once every `per`, the recent holders become the
    older ones, and the older ones that were not seen again are dropped together.
    """

    __slots__ = ("_older", "_per", "_recent", "_turns")

    def __init__(self, per: float) -> None:
        self._per = round(per * 1e9)
        self._turns = time.monotonic_ns() + self._per
        self._recent: dict[str, _Window] = {}
        self._older: dict[str, _Window] = {}

    def window(self, holder: str, now: int) -> _Window:
        """The holder's window, less what has aged out."""
        if now >= self._turns:
            self._older = self._recent if now < self._turns + self._per else {}
            self._recent = {}
            self._turns = now + self._per
        window = self._recent.get(holder)
        if window is None:
            window = self._older.pop(holder, None)
            window = self._recent[holder] = window or _Window(self._per)
        buckets = window.buckets
        while buckets and buckets[0].leaves <= now:
            window.used -= buckets.pop(0).tokens
        return window


class _MemoryHold(Hold):
    __slots__ = ("_charges", "_holder")

    _holder: str
    _charges: list[tuple[Ledger, _Window, _Bucket]]

    def settle(self, tokens: int) -> None:
        tokens = token_count(tokens)
        unused = self.tokens - tokens
        with _lock:
            charges, self._charges = self._charges, []
            now = time.monotonic_ns()
            for ledger, window, bucket in charges:
                if bucket.leaves <= now:
                    ledger.window(self._holder, now).charge(tokens, now)
                elif unused < 0:
                    ledger.window(self._holder, now).charge(-unused, now)
                else:
                    bucket.tokens -= unused
                    window.used -= unused


class MemoryStore(Store):
    """Works on the ledger that each budget carries, so that a budget's memory goes with it."""

    def _reserve(self, limits: Limits, holder: str, tokens: int, optional: int) -> Hold:
        hold = _MemoryHold()
        windows = []
        least = None
        with _lock:
            now = time.monotonic_ns()
            for budget, limit in limits:
                window = budget._ledger.window(holder, now)
                windows.append((budget._ledger, window, limit))
                if least is None or limit - window.used < least:
                    least = limit - window.used
                    hold._limit, hold._reset = limit, budget._per
            assert least is not None
            if least < tokens:
                raise longest_wait(
                    window.refusal(tokens, limit, now)
                    for _, window, limit in windows
                    if window.used + tokens > limit
                )
            if optional:
                tokens = min(tokens + optional, least)
            hold._charges = charges = []
            for ledger, window, _ in windows:
                charges.append((ledger, window, window.charge(tokens, now)))
        hold._holder, hold.tokens, hold._remaining = holder, tokens, least - tokens
        return hold

    def _used(self, budget: Budget, holder: str) -> int:
        with _lock:
            return budget._ledger.window(holder, time.monotonic_ns()).used


IN_PROCESS = MemoryStore()
