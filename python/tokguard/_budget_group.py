"""Several budgets that each call draws on together, in one store or more."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AsyncExitStack

from ._budget import Budget
from ._errors import BudgetExceeded
from ._memory import IN_PROCESS
from ._store import Hold, Limits, Store, longest_wait


class BudgetGroup:
    def __init__(self, budgets: Iterable[Budget]) -> None:
        stores: dict[Store, list[Budget]] = {}
        for budget in dict.fromkeys(budgets):
            stores.setdefault(budget._store, []).append(budget)
        self._stores = list(stores.items())
        self.remote = any(store is not IN_PROCESS for store in stores)

    def reserve(self, holder: str, tokens: int, optional: int) -> Hold:
        """Hold `tokens`, plus as much of `optional` as is left, on every budget or on none."""
        if len(self._stores) == 1:
            store, budgets = self._stores[0]
            return store._reserve(_limits(budgets, holder), holder, tokens, optional)
        holds: list[Hold] = []
        refusals = []
        try:
            for store, budgets in self._stores:
                try:
                    holds.append(store._reserve(_limits(budgets, holder), holder, tokens, optional))
                    optional = holds[-1].tokens - tokens
                except BudgetExceeded as refusal:
                    refusals.append(refusal)  # a later store may ask for a longer wait
            if refusals:
                raise longest_wait(refusals)
        except BaseException:
            _JointHold(holds, tokens).release()
            raise
        return _JointHold(holds, tokens + optional)

    async def areserve(self, holder: str, tokens: int, optional: int) -> Hold:
        """`reserve`, without blocking the event loop."""
        holds: list[Hold] = []
        refusals = []
        try:
            for store, budgets in self._stores:
                limits = _limits(budgets, holder)
                try:
                    holds.append(await store._areserve(limits, holder, tokens, optional))
                    optional = holds[-1].tokens - tokens
                except BudgetExceeded as refusal:
                    refusals.append(refusal)
            if refusals:
                raise longest_wait(refusals)
        except BaseException:
            await _JointHold(holds, tokens).arelease()
            raise
        return holds[0] if len(holds) == 1 else _JointHold(holds, tokens + optional)


def _limits(budgets: list[Budget], holder: str) -> Limits:
    return [(budget, budget._limit_for(holder)) for budget in budgets]


class _JointHold(Hold):
    """Holds in several stores."""

    __slots__ = ("_holds",)

    def __init__(self, holds: list[Hold], tokens: int) -> None:
        self._holds = holds
        self.tokens = tokens
        self._limit = self._remaining = self._reset = None
        answered = [hold for hold in holds if hold._remaining is not None]
        if answered:
            least = min(answered, key=lambda hold: (hold._remaining or 0) + hold.tokens)
            self._limit, self._remaining, self._reset = least._limit, least._remaining, least._reset

    def settle(self, tokens: int) -> None:
        for hold in self._holds:
            hold.settle(tokens)

    async def asettle(self, tokens: int) -> None:
        async with AsyncExitStack() as each:  # so that a cancellation skips none of them
            for hold in self._holds:
                each.push_async_callback(hold.asettle, tokens)
