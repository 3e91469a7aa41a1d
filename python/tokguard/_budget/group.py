"""A guard's budgets, which each call draws on together."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress

from .._core import Claim, Demand, LocalBudgets, Spend
from .._errors import StoreUnavailableError
from . import admission
from .accounts import Accounts, Holder
from .admission import Hold
from .budget import Budget
from .store import Alert, MemoryStore, Store
from .units import as_double

# What a note has in place of the account of a dry run that skipped the call.
_SKIPPED = "-"
_log = logging.getLogger("tokguard")


class Budgets:
    """Several budgets that admit a call together or not at all."""

    def __init__(self, budgets: Iterable[Budget]) -> None:
        self.members = members = tuple(dict.fromkeys(budgets))
        self._accounts = _in_order_of_writing([each.accounts for each in members])
        # Budgets in one place go through one store, and so through one atomic step.
        first_at: dict[Hashable, Store] = {}
        self._stores = [first_at.setdefault(it.store.place, it.store) for it in self._accounts]
        shared = [store for store in self._stores if store.shared]
        self.shared = bool(shared)
        self._lookalikes = _lookalikes(self._accounts, self._stores)
        self.priced = any(each.unit == "usd" for each in members)
        self.has_quota = any(each.is_quota and each.enforce for each in members)
        self.local = None if shared else _local(self._accounts)
        self._note_store = shared[0] if shared else MemoryStore()
        # Guards with other budgets may charge the same call, so each has its own notes.
        keys = sorted(it.key_parts for it in self._accounts if it.rule.unit != "concurrent")
        self._note_prefix = ascii(keys) if shared else ""
        # Where each budget's account is in a note. Guards that share notes may list their budgets
        # in different orders, so a note in a shared store has them sorted.
        order = list(range(len(members)))
        if shared:
            order.sort(key=lambda at: _note_order(self._accounts[at]))
        self._order, self._places = order, [order.index(at) for at in range(len(order))]
        self._logged: set[tuple[str, type]] = set()

    async def claims(
        self, holder: Holder, model: str | None, requested: str | None, blocking: bool
    ) -> Claims:
        """Each budget's account and limit for one call.

        `model` is the name that all spellings of the call's model share, and `requested` is the
        spelling that the call gave.
        """
        if self._lookalikes:
            await self._merge_stores(blocking)
        found = Claims(self._order)
        for accounts, store in zip(self._accounts, self._stores, strict=True):
            try:
                found.add(store, await accounts.claim(holder, model, requested, blocking))
            except Exception as error:
                if accounts.rule.enforced:
                    raise
                found.skip(accounts.rule.name)
                self._log_skipped(accounts.rule.name, error)
        return found

    async def amend(
        self, accounts: str, charged: Spend, spent: Spend, age: float, blocking: bool
    ) -> tuple[Alert, ...]:
        """Correct a call that was charged `age` seconds ago, and has turned out to cost `spent`."""
        changes: dict[Store, dict[Claim, float]] = {}
        words = accounts.split()
        for own, store, place in zip(self._accounts, self._stores, self._places, strict=True):
            if own.rule.unit == "concurrent" or words[place] == _SKIPPED:
                continue
            account, _, limit = words[place].partition("/")
            fixed = math.inf if callable(own.limit) else as_double(own.limit)
            claim = Claim(own.rule, account, float(limit or fixed))
            change = spent.amount(claim) - charged.amount(claim)
            # A charge that has aged out cannot be returned without forgiving newer ones.
            if change > 0 or (change < 0 and claim.still_counts(age)):
                changes.setdefault(store, {})[claim] = change
        alerts: list[Alert] = []
        for store, amounts in changes.items():
            for step in store.split(list(amounts)):
                alerts += await store.amend(step, [amounts[claim] for claim in step], blocking)
        return admission.announce([claim.key for own in changes.values() for claim in own], alerts)

    async def note(self, key: str, blocking: bool) -> bytes | None:
        """What any process has noted under `key`."""
        return await self._note_store.note(self._note_prefix + key, blocking)

    async def swap_note(self, key: str, note: bytes, blocking: bool) -> bytes | None:
        """Keep `note` under `key`, and return the one that it replaces."""
        return await self._note_store.swap_note(self._note_prefix + key, note, blocking)

    async def save_size(self, key: str, size: int, blocking: bool) -> None:
        """Tell other processes the size of a stored response, when there is no hold to carry it."""
        with suppress(StoreUnavailableError):  # a follow-up is then held for too little
            await self._note_store.save_size(key, size, blocking)

    async def load_size(self, key: str, blocking: bool) -> int | None:
        """The size that any process has saved under `key`."""
        with suppress(StoreUnavailableError):  # only taking a hold fails in an outage
            return await self._note_store.load_size(key, blocking)
        return None

    async def close(self, blocking: bool) -> None:
        """Send what is still owed to the stores. They stay usable."""
        for store in dict.fromkeys(each.store for each in self._accounts):
            await store.flush(blocking)

    async def _merge_stores(self, blocking: bool) -> None:
        """Find the stores that are one server under two addresses, by writing to one."""
        with suppress(StoreUnavailableError):  # the next call asks again
            for first, second in self._lookalikes:
                key = os.urandom(16).hex()
                await first.save_size(key, 1, blocking)
                if await second.load_size(key, blocking):
                    self._stores = [first if it is second else it for it in self._stores]
            self._lookalikes = []

    def _log_skipped(self, name: str, error: Exception) -> None:
        if (name, type(error)) not in self._logged:
            self._logged.add((name, type(error)))
            message = "the dry run %r passed over a call that would fail once it is enforced"
            _log.warning(message, name, exc_info=error)


class Claims:
    """One call's claims on all of a guard's budgets."""

    def __init__(self, note_order: Sequence[int]) -> None:
        self._note_order = note_order
        self._by_store: dict[Store, list[Claim]] = {}
        self._all: list[Claim | None] = []
        self._skipped: tuple[str, ...] = ()

    def add(self, store: Store, claim: Claim) -> None:
        self._by_store.setdefault(store, []).append(claim)
        self._all.append(claim)

    def skip(self, name: str) -> None:
        self._skipped += (name,)
        self._all.append(None)

    @property
    def needs_price(self) -> bool:
        """Whether an enforced budget in dollars limits this holder."""
        return any(it.rule.unit == "usd" and it.rule.enforced for it in self._limited())

    @property
    def dry_in_dollars(self) -> tuple[str, ...]:
        """The dry runs that would refuse this holder a model with no price."""
        rules = [claim.rule for claim in self._limited()]
        return tuple(rule.name for rule in rules if rule.unit == "usd" and not rule.enforced)

    def accounts(self) -> str:
        """The accounts and their limits, as `Budgets.amend` takes them."""
        claims = [self._all[at] for at in self._note_order]
        return " ".join(f"{it.account}/{it.limit}" if it else _SKIPPED for it in claims)

    async def reserve(self, demand: Demand, wait: float, blocking: bool) -> Hold:
        """Hold what a call needs on every budget or on none, waiting up to `wait` seconds."""
        hold = await admission.reserve(self._by_store, demand, wait, blocking)
        hold.skipped, hold.accounts = self._skipped, self.accounts
        return hold

    def _limited(self) -> list[Claim]:
        return [claim for claim in self._all if claim and claim.limit < math.inf]


def _in_order_of_writing(budgets: Sequence[Accounts]) -> list[Accounts]:
    """The order in which the budgets are reserved.

    When budgets share an account, a store keeps what the last of them wrote, and that includes
    which alerts were announced. So only one of them may have alerts, and it goes last.
    """
    with_alerts: dict[tuple[Hashable, bytes], tuple[float, ...]] = {}
    for each in budgets:
        key = each.store.place, each.rule.key
        if each.alerts and with_alerts.setdefault(key, each.alerts) != each.alerts:
            raise ValueError(
                f"two budgets named {each.rule.name!r} share their accounts and have different "
                "alerts: give the alerts to one of them, or give each its own name"
            )
    return sorted(budgets, key=lambda each: bool(each.alerts))


def _lookalikes(budgets: Sequence[Accounts], stores: Sequence[Store]) -> list[tuple[Store, Store]]:
    """Pairs of stores with the same budget, which is charged twice if they are one server."""
    first_with: dict[bytes, Store] = {}
    firsts = [
        first_with.setdefault(it.rule.key, at) for it, at in zip(budgets, stores, strict=True)
    ]
    return [
        pair for pair in dict.fromkeys(zip(firsts, stores, strict=True)) if pair[0] is not pair[1]
    ]


def _note_order(accounts: Accounts) -> tuple[bool, tuple[bytes, bytes]]:
    return accounts.rule.unit == "concurrent", accounts.key_parts


def _local(budgets: Sequence[Accounts]) -> LocalBudgets | None:
    limits = [as_double(each.limit) for each in budgets if not callable(each.limit)]
    if len(limits) < len(budgets):
        return None
    return LocalBudgets([each.rule for each in budgets], limits, [each.by for each in budgets])
