"""What a reservation gives: amounts set aside on some accounts until a call is over."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AsyncExitStack
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeAlias

from .blocking import run_blocking
from .units import NOTHING, UNITS, Amounts, call_spend, from_amount, to_amount

if TYPE_CHECKING:
    from .._usage import Usage
    from .budget import Budget
    from .store import Claim

# The size of a response that the provider has stored, and the key to find it by.
StoredSize: TypeAlias = tuple[str, int]
# A hold on one account: the claim, what is held, what the account had used just after (`None` if
# the store did not say), and whatever the store needs to settle it.
Share: TypeAlias = "tuple[Claim, int, int | None, Any]"
# A budget as rate-limit headers give it: its unit, its limit, what remains, and the seconds until
# it resets.
Standing: TypeAlias = tuple[str, int, int, float | None]


class Hold(ABC):
    """What is set aside for one call. The first `settle` or `release` counts; later ones do not.

    Neither raises when the store is down, which would cost the caller a reply that is paid for.
    """

    # Whether the store was away, so that the call went ahead without being checked.
    unchecked = False
    # The seconds that the call waited for room.
    waited = 0.0
    # Whether settling may have to await something.
    suspends = True

    _shares: Sequence[Share]

    @property
    def tokens(self) -> Any:
        """What is held, in the budget's unit."""
        return from_amount(self._shares[0][1], self._first_budget().unit)

    def settle(self, tokens: float | Decimal) -> None:
        """Swap the hold for the real spend, `tokens` in the budget's unit. It may be larger."""
        self._settle_now(self._spend(tokens), None)

    async def asettle(self, tokens: float | Decimal) -> None:
        """`settle(tokens)`, without blocking the event loop."""
        await self._settle(self._spend(tokens), None, blocking=False)

    def release(self) -> None:
        """Give the whole hold back."""
        self._settle_now(NOTHING, None)

    async def arelease(self) -> None:
        """`release`, without blocking the event loop."""
        await self._settle(NOTHING, None, blocking=False)

    def charge(self, usage: Usage | None, price: int = 0, stored: StoredSize | None = None) -> None:
        """Settle a guard's call in every unit. `price` is in billionths of a dollar."""
        self._settle_now(call_spend(usage, price), stored)

    async def acharge(
        self, usage: Usage | None, price: int = 0, stored: StoredSize | None = None
    ) -> None:
        """`charge`, without blocking the event loop."""
        await self._settle(call_spend(usage, price), stored, blocking=False)

    @property
    def exceeded(self) -> tuple[str, ...]:
        """The names of the budgets that would have refused, had they been enforced."""
        names: tuple[str, ...] = ()
        for (budget, _, limit), _, used, _ in self._shares:
            if used is not None and used > limit:
                names += (budget.name,)
        return names

    def standings(self) -> list[Standing]:
        """Each budget that limits this holder, as it stood just after the reservation."""
        standings: list[Standing] = []
        for (budget, _, limit), _, used, _ in self._shares:
            if budget._enforce and used is not None and type(limit) is int:  # and so not infinite
                left = limit - used if used < limit else 0
                standings.append((budget.unit, limit, left, budget._per or budget._span()))
        return standings

    def __repr__(self) -> str:
        return f"<Hold of {self.tokens:,} {self._first_budget().unit}>"

    def _first_budget(self) -> Budget:
        return self._shares[0][0][0]

    def _spend(self, figure: float | Decimal) -> Amounts:
        return (to_amount(figure, self._shares[0][0][0].unit, "tokens"),) * len(UNITS)

    def _settle_now(self, spent: Amounts, stored: StoredSize | None) -> None:
        run_blocking(self._settle(spent, stored, blocking=True))

    @abstractmethod
    async def _settle(self, spent: Amounts, stored: StoredSize | None, blocking: bool) -> None:
        """Swap what is held for `spent`, unless that has been done."""


class JointHold(Hold):
    """Holds that were taken one after another, in several stores or cluster slots."""

    def __init__(self, holds: Sequence[Hold]) -> None:
        self._holds = holds
        self._shares = [share for hold in holds for share in hold._shares]
        self.unchecked = any(hold.unchecked for hold in holds)

    async def _settle(self, spent: Amounts, stored: StoredSize | None, blocking: bool) -> None:
        async with AsyncExitStack() as each:  # so that a cancellation skips none of them
            for hold in self._holds:
                each.push_async_callback(hold._settle, spent, stored, blocking)
                if hold._first_budget()._shared:
                    stored = None  # the group loads it from its first shared store
