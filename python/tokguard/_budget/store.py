"""What every store of budgets does, and the store in this process's memory.

A store is given claims, which are keys and limits, and amounts. `blocking.py` explains the
`blocking` argument.
"""

from __future__ import annotations

import atexit
import logging
import math
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from .. import _core
from .._core import Balance, Claim, Demand, Grant, LocalHold
from .blocking import run_blocking
from .units import from_amount

DAY = 86_400
NOTE_SECONDS, SIZE_SECONDS = 7 * DAY, DAY
# How long a store remembers an open hold that is not renewed, if its period does not end first.
RECEIPT_SECONDS = 40 * DAY
# How many settlements one process keeps for a store that is away.
MOST_OWED = 10_000
# Amounts that forget an account's spend and holds, and that set off its alerts up to the limit.
RESET, RUN_OUT = -math.inf, math.inf
_MOST_NOTES_IN_MEMORY = 64 << 10
_log = logging.getLogger("tokguard")

# A budget's name, and the share of its limit that an account has reached.
Alert: TypeAlias = tuple[str, float]
# The key of a response that the provider has stored, and its size in tokens.
StoredSize: TypeAlias = tuple[str, int]


class Adjustment(NamedTuple):
    """The result of a change to an account that no call made."""

    spent_before: float
    alerts: list[Alert]


class NotAtomicError(Exception):
    """The store has just learnt that it cannot take these claims together. Ask `split` again."""


class Reservation(ABC):
    """A call's hold on the accounts that one store took in one step."""

    store: Store
    claims: Sequence[Claim]
    # `None` if the store was away, and the call went ahead unchecked.
    grant: Grant | None

    @abstractmethod
    async def renew(self, demand: Demand, blocking: bool) -> None:
        """Start the lease afresh, and hold no more than `demand` can cost."""

    @abstractmethod
    async def settle(
        self, amounts: list[float], size: StoredSize | None, blocking: bool
    ) -> list[Alert]:
        """Swap the hold for one amount on each claim. In an outage they are sent later."""


class Store(ABC):
    """Where accounts are kept. A method raises `StoreUnavailableError` unless it says otherwise."""

    # Equal for stores that keep the same accounts.
    place: Hashable
    # Whether other processes see it.
    shared = True
    # Whether a call goes ahead when the store is away.
    fail_open = False
    # Whether it may have accounts under the keys of format version 1.
    has_former_keys = False

    def split(self, claims: list[Claim]) -> list[list[Claim]]:
        """The claims, in groups that the store can take in one atomic step each."""
        return [claims]

    @abstractmethod
    async def reserve(
        self, claims: list[Claim], demand: Demand, blocking: bool
    ) -> Reservation | list[Balance]:
        """A hold on every account or, if an enforced budget has no room, all their balances."""

    @abstractmethod
    async def balances(self, claims: list[Claim], blocking: bool) -> list[Balance]:
        """Each account's balance. Nothing is changed."""

    @abstractmethod
    async def adjust(self, claim: Claim, amount: float, blocking: bool) -> Adjustment:
        """Charge an amount, or credit a negative one. The amount may be `RESET` or `RUN_OUT`."""

    @abstractmethod
    async def amend(self, claims: list[Claim], amounts: list[float], blocking: bool) -> list[Alert]:
        """Charge or credit one amount on each claim. In an outage they are sent later."""

    @abstractmethod
    async def note(self, key: str, blocking: bool) -> bytes | None:
        """The note that is kept under `key`."""

    @abstractmethod
    async def swap_note(self, key: str, note: bytes, blocking: bool) -> bytes | None:
        """Keep `note` under `key`, and in the same step return what was there."""

    @abstractmethod
    async def save_size(self, key: str, size: int, blocking: bool) -> None:
        """Tell other processes the size of a response that the provider has stored."""

    @abstractmethod
    async def load_size(self, key: str, blocking: bool) -> int | None:
        """The size that was saved under `key`."""

    @abstractmethod
    async def flush(self, blocking: bool) -> None:
        """Send what is owed, or log that it could not be sent."""


# The stores for which a settlement has ever been kept. Each is flushed when the process exits.
_creditors: set[Store] = set()


def flush_at_exit(store: Store) -> None:
    if store not in _creditors:
        _creditors.add(store)
        atexit.register(lambda: run_blocking(store.flush(blocking=True)))


def lets_through(claims: Sequence[Claim], demand: Demand, outage: BaseException) -> bool:
    """Whether a call goes ahead although its store is away. If so, that is logged."""
    if not all(claim.rule.fail_open for claim in claims):
        return False
    unit = claims[0].rule.unit
    amount = from_amount(demand.least(claims[0]), unit)
    _log.warning("%s %s were let through unchecked: %s", amount, unit, outage)
    return True


def without_alerts(claims: Sequence[Claim]) -> list[Claim]:
    """For a settlement that is sent after its call has ended. The next call gets its alerts."""
    return [Claim(claim.rule, claim.account, math.inf) for claim in claims]


class MemoryReservation(Reservation):
    def __init__(self, claims: Sequence[Claim], hold: LocalHold) -> None:
        self.store, self.claims, self.grant, self._hold = IN_PROCESS, claims, hold.grant, hold

    async def renew(self, demand: Demand, blocking: bool) -> None:
        self._hold.renew_now(demand)

    async def settle(
        self, amounts: list[float], size: StoredSize | None, blocking: bool
    ) -> list[Alert]:
        return self._hold.settle_amounts(amounts)


class MemoryStore(Store):
    """Works on the accounts that each rule carries, so that a budget's memory goes with it."""

    place = "memory"
    shared = False

    def __init__(self) -> None:
        self._notes: OrderedDict[str, bytes] = OrderedDict()
        self._lock = threading.RLock()

    async def reserve(
        self, claims: list[Claim], demand: Demand, blocking: bool
    ) -> Reservation | list[Balance]:
        outcome = _core.local_reserve(claims, demand)
        return outcome if isinstance(outcome, list) else MemoryReservation(claims, outcome)

    async def balances(self, claims: list[Claim], blocking: bool) -> list[Balance]:
        return _core.local_balances(claims)

    async def adjust(self, claim: Claim, amount: float, blocking: bool) -> Adjustment:
        return Adjustment(*_core.local_adjust([claim], [amount]))

    async def amend(self, claims: list[Claim], amounts: list[float], blocking: bool) -> list[Alert]:
        return Adjustment(*_core.local_adjust(claims, amounts)).alerts

    async def note(self, key: str, blocking: bool) -> bytes | None:
        return self._notes.get(key)

    async def swap_note(self, key: str, note: bytes, blocking: bool) -> bytes | None:
        with self._lock:
            old, self._notes[key] = self._notes.get(key), note
            if len(self._notes) > _MOST_NOTES_IN_MEMORY:
                self._notes.popitem(last=False)
            return old

    async def save_size(self, key: str, size: int, blocking: bool) -> None:
        """There is no other process to tell, and a guard keeps its own copy."""

    async def load_size(self, key: str, blocking: bool) -> int | None:
        return None

    async def flush(self, blocking: bool) -> None:
        """Memory is never away, so nothing is owed."""


IN_PROCESS = MemoryStore()
