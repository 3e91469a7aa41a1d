"""Settlements that have not reached the server, or may not have."""

from __future__ import annotations

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ..store import BUCKETS
from .scripts import Step, Window, longest_span, resend_seconds

_MOST_KEPT = 10_000
_log = logging.getLogger("tokguard")


@dataclass(eq=False, slots=True)
class Settlement:
    """What a call spent on each of its windows."""

    step: Step
    windows: list[Window]
    spent: list[int]
    # False if the server is sure to have no hold for this step.
    reserved: bool
    made_at: float = field(default_factory=time.monotonic)
    # When it was first sent, whether or not it arrived.
    sent_at: float | None = None

    def is_stale(self) -> bool:
        """Whether it would count for nothing by now, or could be charged twice."""
        if self.sent_at is None:
            return time.monotonic() > self.made_at + longest_span(self.windows)
        return time.monotonic() > self.sent_at + resend_seconds(self.windows)

    def by_tag(self) -> list[Settlement]:
        """The same in parts, each within one slot of a cluster."""
        parts: dict[bytes, Settlement] = {}
        for window, amount in zip(self.windows, self.spent, strict=True):
            part = parts.setdefault(window[0], replace(self, windows=[], spent=[]))
            part.windows.append(window)
            part.spent.append(amount)
        return list(parts.values())


class Backlog:
    """When it is full, it turns new settlements away and keeps those that it has."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector can settle a hold at any point
        self._all: OrderedDict[Settlement, None] = OrderedDict()
        self._by_tag: dict[bytes, OrderedDict[Settlement, None]] = {}
        # The newest settlement on each set of windows that another can be added to.
        self._open_sums: dict[tuple[bytes, ...], Settlement] = {}

    def __len__(self) -> int:
        return len(self._all)

    def add(self, settlement: Settlement) -> None:
        with self._lock:
            if self._add_to_sum(settlement):
                return
            while (oldest := self.oldest()) and oldest.is_stale():
                self._remove(oldest)
            if len(self._all) < _MOST_KEPT:
                self.put_back(settlement)
                return
        _log.error("a settlement is lost: %d others are waiting for Redis", _MOST_KEPT)

    def put_back(self, settlement: Settlement) -> None:
        """Keep a settlement that was taken, even if others have filled its place."""
        with self._lock:
            self._all[settlement] = None
            for tag, *_ in settlement.windows:
                self._by_tag.setdefault(tag, OrderedDict())[settlement] = None
            if _is_unknown_to_server(settlement):
                self._open_sums[_keys(settlement)] = settlement

    def has(self, tags: Iterable[bytes]) -> bool:
        return any(tag in self._by_tag for tag in tags)

    def oldest(self) -> Settlement | None:
        with self._lock:
            return next(iter(self._all), None)

    def take(self, tags: Iterable[bytes]) -> Settlement | None:
        """The oldest settlement on one of these accounts that is still worth sending."""
        with self._lock:
            for tag in tags:
                while tag in self._by_tag:
                    self._remove(settlement := next(iter(self._by_tag[tag])))
                    if not settlement.is_stale():
                        return settlement
        return None

    def _add_to_sum(self, settlement: Settlement) -> bool:
        """Calls that were let through unchecked share an entry, so an outage does not fill up."""
        earlier = self._open_sums.get(_keys(settlement))
        if earlier is None or not _is_unknown_to_server(settlement):
            return False
        # The sum goes stale with its first call, so it takes calls only for as long as a bucket.
        if settlement.made_at > earlier.made_at + longest_span(earlier.windows) / BUCKETS:
            return False
        earlier.spent = [a + b for a, b in zip(earlier.spent, settlement.spent, strict=True)]
        return True

    def _remove(self, settlement: Settlement) -> None:
        del self._all[settlement]
        for tag in {window[0] for window in settlement.windows}:
            del self._by_tag[tag][settlement]
            if not self._by_tag[tag]:
                del self._by_tag[tag]
        if self._open_sums.get(keys := _keys(settlement)) is settlement:
            del self._open_sums[keys]


def _is_unknown_to_server(settlement: Settlement) -> bool:
    return not settlement.reserved and settlement.sent_at is None


def _keys(settlement: Settlement) -> tuple[bytes, ...]:
    return tuple([window[1] for window in settlement.windows])
