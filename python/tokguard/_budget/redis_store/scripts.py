"""The Lua scripts, the keys and arguments that they take, and their replies."""

from __future__ import annotations

import hashlib
import math
import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple, TypeAlias

from ..hold import Share
from ..store import BUCKETS, Balance, Claim
from ..units import Demand

_KEY_START = b"tokguard:v1:"
# Lua counts in doubles, which are exact up to the first of these and hold sums of the second.
_MOST, _HUGE = 2**53, 10**300
_DAY = 86_400
_RECEIPT_ENTRY = struct.Struct(">d16xd")  # what is held, and what the account has used
# How long a settlement may go on being sent, at most. Its receipt lasts that long.
_RESEND_SECONDS = 300.0


class Script:
    def __init__(self, name: str) -> None:
        parts = (files(__package__) / f"{part}.lua" for part in ("window", name))
        self.source = b"".join(part.read_bytes() for part in parts)
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest().encode()


_RESERVE, _SETTLE, _BALANCES = Script("reserve"), Script("settle"), Script("balances")
_CREDIT, _SAVE_SIZE, _SWAP = Script("credit"), Script("save_size"), Script("swap")


class Command(NamedTuple):
    """A script to run or, with no script, a key to read."""

    keys: Sequence[bytes]
    script: Script | None = None
    arguments: Sequence[float] = ()
    texts: Sequence[bytes] = ()

    def words(self, *, with_source: bool) -> tuple[str | bytes, ...]:
        keys, script, arguments, texts = self
        if script is None:
            return "GET", keys[0]
        run = ("EVAL", script.source) if with_source else ("EVALSHA", script.sha)
        numbers = struct.pack(f">{len(arguments)}d", *arguments)
        return *run, b"%d" % len(keys), *keys, numbers, *texts


class Step(NamedTuple):
    """A place on a lane, which serves one hold at a time.

    The server keeps each lane's last step as a receipt and ignores steps up to it. So a command
    can be repeated, or arrive late, without effect, and receipts grow with the calls in flight and
    not with traffic. A reservation takes an even step, and its settlement the next.
    """

    lane: bytes
    number: int


# An account on the server: its tag, its key, its span in microseconds, and 1 if it is a
# calendar period.
Window: TypeAlias = tuple[bytes, bytes, float, int]


@lru_cache(maxsize=1024)
def tag_of(account: str) -> bytes:
    """How all of an account's keys begin. The braces put them in one slot of a cluster."""
    digest = hashlib.sha256(account.encode("utf-8", "surrogatepass")).hexdigest()
    return b"%b{%b}" % (_KEY_START, digest[:32].encode())


def windows_of(claims: Iterable[Claim]) -> list[Window]:
    """Each claim's window at this moment."""
    windows: list[Window] = []
    for budget, account, _ in claims:
        tag = tag_of(account)
        before, after = budget._stored_as
        if budget._calendar:
            first_day, starts, ends = budget._calendar.current()
            # The key outlasts its period, so that it does by every process's clock.
            windows.append((tag, tag + before + first_day + after, (ends - starts + _DAY) * 1e6, 1))
        else:
            windows.append((tag, tag + before + after, budget._per * 1e6, 0))
    return windows


def size_key(key: str) -> bytes:
    return tag_of(key) + b":size"


def note_key(key: str) -> bytes:
    return tag_of(key) + b":note"


def longest_span(windows: Iterable[Window]) -> float:
    """In seconds."""
    return max([window[2] for window in windows]) / 1e6


def resend_seconds(windows: Iterable[Window]) -> float:
    return min(longest_span(windows), _RESEND_SECONDS)


def reserve(
    step: Step, windows: Sequence[Window], claims: Iterable[Claim], demand: Demand, timeout: float
) -> Command:
    required, optional, expected = demand
    if max(required + optional) > _HUGE:
        required, optional, expected = (tuple(min(n, _HUGE) for n in each) for each in demand)
    lifetime = longest_span(windows) * (1 + 1 / BUCKETS) + timeout
    keys, arguments = [_receipt_key(step, windows)], [step.number, lifetime * 1e6]
    for (_, key, span, calendar), (budget, _, limit) in zip(windows, claims, strict=True):
        unit = budget._unit_index
        if limit > _HUGE:
            limit = math.inf
        keys.append(key)
        enforced = budget._enforce
        arguments += span, calendar, limit, enforced, required[unit], optional[unit], expected[unit]
    return Command(keys, _RESERVE, arguments)


def settle(
    step: Step,
    windows: Sequence[Window],
    spent: Iterable[int],
    size: tuple[bytes, int] | None,
    timeout: float,
) -> Command:
    lifetime = resend_seconds(windows) + timeout
    keys = [_receipt_key(step, windows)]
    arguments = [step.number + 1, lifetime * 1e6, len(windows), size[1] if size else 0, _DAY * 1e6]
    for (_, key, span, calendar), amount in zip(windows, spent, strict=True):
        keys.append(key)
        arguments += span, calendar, amount if amount < _MOST else _MOST
    return Command([*keys, size[0]] if size else keys, _SETTLE, arguments)


def save_size(key: bytes, size: int) -> Command:
    return Command([key], _SAVE_SIZE, [size, _DAY * 1e6])


def swap(key: bytes, note: bytes) -> Command:
    return Command([key], _SWAP, [7 * _DAY * 1e6], [note])


def credit(step: Step, window: Window, amount: int | None, timeout: float) -> Command:
    _, key, span, calendar = window
    lifetime = resend_seconds([window]) + timeout
    figure = math.inf if amount is None else min(amount, _HUGE)
    arguments = [step.number + 1, lifetime * 1e6, span, calendar, figure]
    return Command([_receipt_key(step, [window]), key], _CREDIT, arguments)


def balances(windows: Sequence[Window]) -> Command:
    arguments = [number for _, _, span, calendar in windows for number in (span, calendar)]
    return Command([window[1] for window in windows], _BALANCES, arguments)


def read_receipt(claims: Iterable[Claim], reply: bytes) -> list[Share]:
    entries = _RECEIPT_ENTRY.iter_unpack(reply[16:])
    return [
        (claim, int(held), int(used), None)
        for claim, (held, used) in zip(claims, entries, strict=True)
    ]


def read_balances(claims: Iterable[Claim], replies: Iterable[bytes]) -> list[Balance]:
    found = []
    for (budget, _, _), reply in zip(claims, replies, strict=True):
        now, used, held, likely_refund, last_hold, *numbers = _doubles(reply)
        span = budget._span()
        buckets = [
            (span if budget._calendar else span + (charged - now) / 1e6, int(amount))
            for charged, amount in zip(numbers[1::3], numbers[2::3], strict=True)
        ]
        since = (now - last_hold) / 1e6
        found.append(Balance(int(used), buckets, int(held), int(likely_refund), since))
    return found


def read_size(reply: bytes | None) -> int | None:
    return None if reply is None else int(_doubles(reply)[0])


def _receipt_key(step: Step, windows: Sequence[Window]) -> bytes:
    return b"%b:lane:%b" % (windows[0][0], step.lane)


def _doubles(packed: bytes) -> tuple[float, ...]:
    return struct.unpack(f">{len(packed) // 8}d", packed)
