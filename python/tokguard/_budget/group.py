"""A guard's budgets, which each call draws on together."""

from __future__ import annotations

import math
from collections.abc import Iterable

from . import admission, waiting
from .accounts import Holder, account_of, fields_of
from .blocking import run_blocking
from .budget import Budget
from .hold import Hold
from .memory import IN_PROCESS, MemoryStore
from .store import Claim
from .units import NOTHING, Amounts, Demand, Need, call_demand


class BudgetGroup:
    def __init__(self, budgets: Iterable[Budget]) -> None:
        self._budgets = budgets = tuple(dict.fromkeys(budgets))
        self._shared_store = next((each._store for each in budgets if each._shared), IN_PROCESS)
        self._has_fields = any(each._by is not None for each in budgets)
        # Whether a call needs a price, and whether it needs a model.
        self.priced = any(each.unit == "usd" for each in budgets)
        # The budgets in dollars if all are dry runs, which refuse nothing for want of a price.
        in_dollars = [each for each in budgets if each.unit == "usd"]
        is_dry = not any(each._enforce for each in in_dollars)
        self.dry_dollar_names = tuple(each.name for each in in_dollars) if is_dry else ()
        self.by_model = any("model" in (each._by or ()) for each in budgets)
        # Whether other processes see a budget.
        self.shared = self._shared_store is not IN_PROCESS
        self._note_store = self._shared_store if self.shared else MemoryStore()
        # Guards with other budgets may charge the same call, so each has its own notes.
        self._note_prefix = (
            ascii(sorted(each._stored_as for each in budgets)) if self.shared else ""
        )
        # Whether a reservation may have to await something, even with no `wait`.
        self.suspends = self.shared or any(each._limit_function for each in budgets)

    def reserve(self, holder: Holder, model: str | None, need: Need, wait: float = 0.0) -> Hold:
        """Hold what a call needs on every budget or on none, waiting up to `wait` seconds."""
        claims, demand = self._claims(holder, model), call_demand(need)
        # The usual case needs no coroutine.
        if not (self.suspends or (wait and waiting.queues)):
            hold = IN_PROCESS.reserve_now(claims, demand)
            if not isinstance(hold, list):
                return hold
        return run_blocking(self._reserve(holder, model, claims, demand, wait, blocking=True))

    async def areserve(
        self, holder: Holder, model: str | None, need: Need, wait: float = 0.0
    ) -> Hold:
        """`reserve`, without blocking the event loop."""
        claims, demand = self._claims(holder, model), call_demand(need)
        return await self._reserve(holder, model, claims, demand, wait, blocking=False)

    def save_size(self, key: str, size: int) -> None:
        """Tell other processes the size of a stored response, when there is no hold to carry it."""
        run_blocking(self.share_size(key, size, blocking=True))

    async def share_size(self, key: str, size: int, blocking: bool) -> None:
        await self._shared_store._save_size(key, size, blocking)

    def load_size(self, key: str) -> int | None:
        """The size that any process has saved under `key`."""
        return run_blocking(self._shared_store._load_size(key, blocking=True))

    async def aload_size(self, key: str) -> int | None:
        """`load_size`, without blocking the event loop."""
        return await self._shared_store._load_size(key, blocking=False)

    async def note(self, key: str, blocking: bool) -> bytes | None:
        """What any process has noted under `key`."""
        return await self._note_store._note(self._note_prefix + key, blocking)

    async def swap_note(self, key: str, note: bytes, blocking: bool) -> bytes | None:
        """Keep `note` under `key`, and return the one that it replaces."""
        return await self._note_store._swap_note(self._note_prefix + key, note, blocking)

    async def amend(
        self,
        holder: Holder,
        model: str | None,
        charged: Amounts,
        spent: Amounts,
        age: float,
        blocking: bool,
    ) -> None:
        """Correct a call that was charged `age` seconds ago, and has turned out to cost `spent`."""
        # The money is spent, so no limit applies. Budgets that are one are corrected once.
        claims = {each[0]._identity: (*each[:2], math.inf) for each in self._claims(holder, model)}
        owed = tuple(max(now - before, 0) for before, now in zip(charged, spent, strict=True))
        if any(owed):
            hold = await admission.attempt([*claims.values()], (NOTHING,) * 3, blocking)
            assert isinstance(hold, Hold)
            await hold._settle(owed, None, blocking)
        for claim in claims.values():
            budget = claim[0]
            excess = charged[budget._unit_index] - spent[budget._unit_index]
            # A charge that has aged out cannot be returned without forgiving newer ones.
            if excess > 0 and budget._still_counts(age):
                await budget._store._credit(claim, excess, blocking)
                waiting.wake([claim])

    def _claims(self, holder: Holder, model: str | None) -> list[Claim]:
        """Each budget's account and fixed limit. Limit functions are asked later."""
        claims: list[Claim] = []
        if type(holder) is str and not self._has_fields:
            for budget in self._budgets:
                claims.append((budget, holder, budget._fixed_limit))
            return claims
        fields = fields_of(holder, model)
        for budget in self._budgets:
            account = budget._only_field and fields.get(budget._only_field)
            if type(account) is not str:  # a string in one field is the account as it stands
                account = account_of(budget._by, holder, fields)
            claims.append((budget, account, budget._fixed_limit))
        return claims

    async def _reserve(
        self,
        holder: Holder,
        model: str | None,
        claims: list[Claim],
        demand: Demand,
        wait: float,
        blocking: bool,
    ) -> Hold:
        for place, (budget, account, _) in enumerate(claims):
            if budget._limit_function:
                limit = await budget._limit_for(holder, fields_of(holder, model), blocking)
                claims[place] = budget, account, limit
        return await admission.reserve(claims, demand, wait, blocking)
