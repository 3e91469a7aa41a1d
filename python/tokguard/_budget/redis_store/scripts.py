"""The Lua scripts, the keys and arguments that they take, and their replies."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import NamedTuple

from ..._core import Claim, Demand, account_id
from ..store import RECEIPT_SECONDS, SIZE_SECONDS, Adjustment, Alert

# How long a settlement may go on being sent, at most. Its receipt lasts that long.
_RESEND_SECONDS = 300.0
# A receipt lasts this many periods, because its account can outlast one: by a sixtieth under a
# sliding period, and by a day under a calendar period.
_OVERSTAY = 2


class Script:
    def __init__(self, name: str) -> None:
        parts = (files(__package__) / f"{part}.lua" for part in ("account", name))
        self.source = b"".join(part.read_bytes() for part in parts)
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest().encode()


_RESERVE, _RENEW, _SETTLE = Script("reserve"), Script("renew"), Script("settle")
_BALANCES, _ADOPT, _SWAP = Script("balances"), Script("adopt"), Script("swap")


class Command(NamedTuple):
    """A script to run or, with no script, a key to read."""

    keys: Sequence[bytes]
    script: Script | None = None
    numbers: Sequence[float] = ()
    texts: Sequence[bytes] = ()

    def words(self, *, with_source: bool) -> tuple[str | bytes, ...]:
        keys, script, numbers, texts = self
        if script is None:
            return "GET", keys[0]
        run = ("EVAL", script.source) if with_source else ("EVALSHA", script.sha)
        return *run, b"%d" % len(keys), *keys, doubles(numbers), *texts


class Step(NamedTuple):
    """A place on a channel, which serves one hold at a time.

    The server keeps each channel's last step as a receipt, and ignores steps up to it. So a command
    can be repeated, or arrive late, without effect, and receipts grow with the calls in flight and
    not with traffic. A reservation takes an even step, and its settlement the next.
    """

    channel: bytes
    number: int


class Size(NamedTuple):
    """A stored response's key on the server, and its tokens."""

    key: bytes
    tokens: int


def tag_of(account: str, version: int = 2) -> bytes:
    """How all of an account's keys begin. The braces put them in one slot of a cluster."""
    return b"tokguard:v%d:{%b}" % (version, account.encode())


# Sizes and notes have not changed since version 1.
def size_key(key: str) -> bytes:
    return tag_of(account_id(key), version=1) + b":size"


def note_key(key: str) -> bytes:
    return tag_of(account_id(key), version=1) + b":note"


def former_key(claim: Claim, account: str) -> bytes:
    return tag_of(account, version=1) + claim.rule.former_key()


def longest_span(claims: Iterable[Claim]) -> float:
    """The seconds for which a hold or a charge on these claims matters."""
    return min(max([claim.rule.length for claim in claims]), RECEIPT_SECONDS)


def resend_seconds(claims: Iterable[Claim]) -> float:
    return min(longest_span(claims), _RESEND_SECONDS)


def reserve(step: Step, claims: Sequence[Claim], demand: Demand, timeout: float) -> Command:
    lifetime = longest_span(claims) * _OVERSTAY + timeout
    keys, packed = _claimed(_receipt_key(step, claims), claims)
    return Command(keys, _RESERVE, [step.number, lifetime * 1e6], [packed, demand.packed(claims)])


def renew(step: Step, claims: Sequence[Claim], demand: Demand, timeout: float) -> Command:
    return reserve(step, claims, demand, timeout)._replace(script=_RENEW)


def settle(
    step: Step,
    claims: Sequence[Claim],
    amounts: Sequence[float],
    timeout: float,
    *,
    size: Size | None = None,
    only_if_open: bool = False,
    is_adjustment: bool = False,
) -> Command:
    lifetime = resend_seconds(claims) + timeout
    keys, packed = _claimed(_receipt_key(step, claims), claims)
    tokens = size.tokens if size else 0
    numbers = [step.number + 1, lifetime * 1e6, only_if_open, is_adjustment]
    numbers += tokens, SIZE_SECONDS * 1e6
    if size:
        keys.append(size.key)
    return Command(keys, _SETTLE, numbers, [packed, doubles(amounts)])


def balances(claims: Sequence[Claim]) -> Command:
    keys, packed = _claimed(None, claims)
    return Command(keys, _BALANCES, (), [packed])


def adopt(claim: Claim, source: bytes, value: bytes) -> Command:
    keys, packed = _claimed(b"%b:adopted:%b" % (tag_of(claim.account), source), [claim])
    return Command(keys, _ADOPT, (), [packed, value])


def swap(key: bytes, value: bytes, seconds: float) -> Command:
    return Command([key], _SWAP, [seconds * 1e6], [value])


def save_size(size: Size) -> Command:
    return swap(size.key, doubles([size.tokens]), SIZE_SECONDS)


def read_size(reply: bytes | None) -> int | None:
    return None if reply is None else int(struct.unpack(">d", reply)[0])


def read_alerts(claims: Sequence[Claim], receipt: bytes) -> list[Alert]:
    reached = struct.iter_unpack(">dd", after_step(receipt))
    return [(claims[int(index)].rule.name, share) for index, share in reached]


def read_adjustment(claim: Claim, receipt: bytes) -> Adjustment:
    return Adjustment(struct.unpack(">d", receipt[-8:])[0], read_alerts([claim], receipt[:-8]))


def after_step(receipt: bytes) -> bytes:
    return receipt[8:]


def doubles(numbers: Sequence[float]) -> bytes:
    return struct.pack(f">{len(numbers)}d", *numbers)


def _claimed(first_key: bytes | None, claims: Sequence[Claim]) -> tuple[list[bytes], bytes]:
    """The keys and the claims, as `account.lua` takes them."""
    keys: list[bytes] = []
    for claim in claims:
        account = claim.account
        keys += tag_of(account) + claim.rule.key, former_key(claim, account)
    return [first_key or keys[0], *keys], b"".join([claim.packed() for claim in claims])


def _receipt_key(step: Step, claims: Sequence[Claim]) -> bytes:
    return b"%b:receipt:%b" % (tag_of(claims[0].account), step.channel)
