"""Settlements that may not have arrived. Each goes again with its holder's next call."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from typing import NamedTuple

from .scripts import Call

_MOST_KEPT = 10_000
_MOST_PER_TRIP = 256


class Owed(NamedTuple):
    call: Call
    expires: float


class Backlog:
    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector can settle a hold at any point
        self._by_holder: OrderedDict[bytes, list[Owed]] = OrderedDict()
        self._size = 0

    def add(self, tag: bytes, owed: list[Owed]) -> None:
        """When full, this forgets the holders that have waited longest."""
        if not owed:
            return
        with self._lock:
            self._by_holder.setdefault(tag, []).extend(owed)
            self._size += len(owed)
            while self._size > _MOST_KEPT:
                self._size -= len(self._by_holder.popitem(last=False)[1])

    def take(self, tag: bytes) -> list[Owed]:
        if tag not in self._by_holder:
            return []
        with self._lock:
            waiting = self._by_holder.pop(tag, [])
            self._size -= len(waiting)
            self.add(tag, waiting[_MOST_PER_TRIP:])
        now = time.monotonic()
        return [owed for owed in waiting[:_MOST_PER_TRIP] if now < owed.expires]
