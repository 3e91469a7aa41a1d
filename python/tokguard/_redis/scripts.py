"""The Lua scripts, and the keys and arguments that they take."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from .._errors import BudgetExceeded
from .._store import BUCKETS, Limits, longest_wait

if TYPE_CHECKING:
    from .._budget import Budget

_KEY_START = b"tokguard:v1:"
_MOST = 2**53  # Lua counts in doubles


class Script:
    def __init__(self, name: str) -> None:
        parts = (files(__package__) / f"{part}.lua" for part in ("window", name))
        self.source = b"".join(part.read_bytes() for part in parts)
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest().encode()


class Call(NamedTuple):
    script: Script
    keys: Sequence[bytes]
    arguments: Sequence[float]

    def command(self, *, with_source: bool) -> bytes:
        script, keys, arguments = self
        run = (b"EVAL", script.source) if with_source else (b"EVALSHA", script.sha)
        return encoded(
            *run, b"%d" % len(keys), *keys, struct.pack(f">{len(arguments)}d", *arguments)
        )


def encoded(*words: bytes) -> bytes:
    """A command as it is sent. redis-py's own encoder takes half as long as a round trip."""
    return b"*%d\r\n%b" % (len(words), b"".join([b"$%d\r\n%b\r\n" % (len(w), w) for w in words]))


_RESERVE, _SETTLE, _USED = Script("reserve"), Script("settle"), Script("used")


def holder_tag(holder: str) -> bytes:
    """How all of a holder's keys begin. The braces put them in one slot of a cluster."""
    digest = hashlib.sha256(holder.encode("utf-8", "surrogatepass")).hexdigest()
    return b"%b{%b}" % (_KEY_START, digest[:32].encode())


def used_call(tag: bytes, budget: Budget) -> Call:
    return Call(_USED, [_window_key(tag, budget)], [_span(budget)])


def _span(budget: Budget) -> int:
    return round(budget._per * 1e6)


def _window_key(tag: bytes, budget: Budget) -> bytes:
    return b"%b:window:%d:%b" % (tag, _span(budget), budget._name.encode("utf-8", "surrogatepass"))


class Reservation:
    """The two calls of one hold.

    They are steps on a lane, which serves one hold at a time. The server keeps each lane's last
    step as a receipt and ignores steps up to it. So a call can be repeated, or arrive late, without
    effect, and receipts grow with the calls in flight and not with traffic.
    """

    def __init__(self, tag: bytes, limits: Limits, lane: bytes, step: int, timeout: float) -> None:
        self.tag, self.lane, self._step, self._timeout = tag, lane, step, timeout
        windows: dict[bytes, tuple[Budget, int]] = {}
        for budget, limit in limits:
            key = _window_key(tag, budget)
            if key not in windows or limit < windows[key][1]:
                windows[key] = budget, limit
        self._keys = [b"%b:lane:%b" % (tag, lane), *windows]
        self._limits = list(windows.values())
        self._longest = max(budget._per for budget, _ in limits)
        # How long a settlement may go on being sent, since its receipt is sure to be there.
        self.resend_for = min(self._longest, 300.0)

    def reserve_call(self, tokens: int, optional: int) -> Call:
        lifetime = self._lifetime(self._longest + self._longest / BUCKETS)
        arguments = [self._step, lifetime, min(tokens, _MOST), min(optional, _MOST)]
        for budget, limit in self._limits:
            arguments += _span(budget), min(limit, _MOST - 1)
        return Call(_RESERVE, self._keys, arguments)

    def settle_call(self, spent: int) -> Call:
        arguments = [self._step + 1, self._lifetime(self.resend_for), min(spent, _MOST)]
        return Call(_SETTLE, self._keys, arguments + [_span(budget) for budget, _ in self._limits])

    def least_left(self, reply: Sequence[int]) -> tuple[int, int, float]:
        """What is left of the tightest budget, its limit and its span."""
        return min(
            (max(limit - used, 0), limit, budget._per)
            for (budget, limit), used in zip(self._limits, reply[1::2], strict=True)
        )

    def refusal(self, tokens: int, reply: Sequence[int]) -> BudgetExceeded:
        return longest_wait(
            BudgetExceeded(tokens, max(limit - used, 0), limit, None if wait < 0 else wait / 1e6)
            for (_, limit), used, wait in zip(self._limits, reply[1::2], reply[2::2], strict=True)
        )

    def _lifetime(self, seconds: float) -> float:
        return (seconds + self._timeout) * 1e6
