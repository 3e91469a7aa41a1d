"""Settlements that have not reached the server, or may not have."""

from __future__ import annotations

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from ..._core import Claim
from ..store import MOST_OWED
from .scripts import Step, longest_span, resend_seconds

_log = logging.getLogger("tokguard")


@dataclass(eq=False, slots=True)
class Settlement:
    """What a call spent on each of its claims."""

    step: Step
    claims: Sequence[Claim]
    amounts: list[float]
    # False if the server is sure to have no hold for this step.
    reserved: bool
    made_at: float = field(default_factory=time.monotonic)
    # When it was first sent, whether or not it arrived.
    sent_at: float | None = None

    def has_outlived_receipt(self) -> bool:
        """Whether its receipt has expired, so that the server would not recognise a repeat."""
        sent_at = self.sent_at
        return sent_at is not None and time.monotonic() > sent_at + resend_seconds(self.claims)

    def is_stale(self) -> bool:
        """Whether it would count for nothing by now, or could be charged twice.

        The settlement of a hold is never charged twice, since the server applies a late one only
        while the hold is still open.
        """
        has_aged_out = time.monotonic() > self.made_at + longest_span(self.claims)
        return has_aged_out or (self.has_outlived_receipt() and not self.reserved)

    def by_account(self) -> list[Settlement]:
        """The same in parts, each within one slot of a cluster."""
        parts: dict[str, list[int]] = {}
        for at, claim in enumerate(self.claims):
            parts.setdefault(claim.account, []).append(at)
        claims, amounts = self.claims, self.amounts
        return [
            replace(self, claims=[claims[at] for at in own], amounts=[amounts[at] for at in own])
            for own in parts.values()
        ]


class Backlog:
    """The settlements that are still to be sent. When it is full, it drops new ones."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector can settle a hold at any point
        self._all: OrderedDict[Settlement, None] = OrderedDict()
        self._by_account: dict[str, OrderedDict[Settlement, None]] = {}
        # The newest settlement on each set of claims that another can be added to.
        self._open_sums: dict[tuple[bytes, ...], Settlement] = {}

    def __len__(self) -> int:
        return len(self._all)

    def add(self, settlement: Settlement) -> None:
        with self._lock:
            if self._add_to_sum(settlement):
                return
            while (oldest := self.oldest()) and oldest.is_stale():
                self._remove(oldest)
            # Each call that an outage refuses leaves a release, in case its hold arrived. Releases
            # may fill only half of the backlog, since a hold that is never released lapses anyway.
            has_spend = any(settlement.amounts)
            if len(self._all) < (MOST_OWED if has_spend else MOST_OWED // 2):
                self.put_back(settlement)
            elif has_spend:
                _log.error("a settlement is lost: %d others are waiting for Redis", MOST_OWED)

    def with_spend(self) -> int:
        """How many of the settlements do more than release a hold."""
        with self._lock:
            return sum(any(settlement.amounts) for settlement in list(self._all))

    def put_back(self, settlement: Settlement) -> None:
        """Keep a settlement that was taken, even if others have filled its place."""
        with self._lock:
            self._all[settlement] = None
            for claim in settlement.claims:
                self._by_account.setdefault(claim.account, OrderedDict())[settlement] = None
            if _is_unknown_to_server(settlement):
                self._open_sums[_keys(settlement)] = settlement

    def has(self, accounts: Iterable[str]) -> bool:
        return any(account in self._by_account for account in accounts)

    def accounts(self) -> list[str]:
        with self._lock:
            return list(self._by_account)

    def oldest(self) -> Settlement | None:
        with self._lock:
            return next(iter(self._all), None)

    def take(self, accounts: Iterable[str]) -> Settlement | None:
        """The oldest settlement on one of these accounts that is still worth sending."""
        with self._lock:
            for account in accounts:
                while account in self._by_account:
                    self._remove(settlement := next(iter(self._by_account[account])))
                    if not settlement.is_stale():
                        return settlement
        return None

    def _add_to_sum(self, settlement: Settlement) -> bool:
        """Calls that were let through unchecked share an entry, so an outage does not fill up."""
        earlier = self._open_sums.get(_keys(settlement))
        if earlier is None or not _is_unknown_to_server(settlement):
            return False
        # The sum goes stale when its first call does, so it spans only a sixtieth of the period.
        if settlement.made_at > earlier.made_at + longest_span(earlier.claims) / 60:
            return False
        earlier.amounts = [a + b for a, b in zip(earlier.amounts, settlement.amounts, strict=True)]
        return True

    def _remove(self, settlement: Settlement) -> None:
        del self._all[settlement]
        for account in {claim.account for claim in settlement.claims}:
            del self._by_account[account][settlement]
            if not self._by_account[account]:
                del self._by_account[account]
        if self._open_sums.get(keys := _keys(settlement)) is settlement:
            del self._open_sums[keys]


def _is_unknown_to_server(settlement: Settlement) -> bool:
    return not settlement.reserved and settlement.sent_at is None


def _keys(settlement: Settlement) -> tuple[bytes, ...]:
    return tuple([claim.key for claim in settlement.claims])
