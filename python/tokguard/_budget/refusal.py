"""Why a call does not fit, and when it might."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._errors import BudgetExceeded
from .store import Balance, Claim
from .units import Demand, from_amount

_LEAST_WAIT_FOR_REFUNDS = 1.0


class Shortfall(NamedTuple):
    """An account with no room for a call. A wait is in seconds, and infinite if none will do."""

    claim: Claim
    balance: Balance
    needed: int

    @property
    def enforced(self) -> bool:
        return self.claim[0]._enforce

    def sure_wait(self) -> float:
        """Until there is room even if nothing is refunded."""
        return self._wait_after(0)

    def likely_wait(self) -> float:
        """Until there is room, if the calls in flight give back the output that they hold."""
        # Nothing says when those calls will end, so expect them to run as long again as they have.
        calls_end = max(self.balance.since_last_hold, _LEAST_WAIT_FOR_REFUNDS)
        return min(self.sure_wait(), max(self._wait_after(self.balance.likely_refund), calls_end))

    def least_wait(self) -> float:
        """Until there is room, if every open hold is released. A request that was sent never is."""
        return self._wait_after(0 if self.claim[0].unit == "requests" else self.balance.held)

    def _wait_after(self, refund: int) -> float:
        limit = self.claim[2]
        if self.needed > limit:
            return math.inf
        return self.balance.time_to_free(self.balance.used - refund + self.needed - limit)


def shortfalls(
    claims: Iterable[Claim], balances: Iterable[Balance], demand: Demand
) -> list[Shortfall]:
    required, _, _ = demand
    return [
        Shortfall(claim, balance, needed)
        for claim, balance in zip(claims, balances, strict=True)
        if balance.used + (needed := required[claim[0]._unit_index]) > claim[2]
    ]


def refusal(found: Sequence[Shortfall], *, allow_for_refunds: bool) -> BudgetExceeded:
    """The error of the budget that lifts last, so that its `retry_after` is true of them all."""
    wait_of = Shortfall.likely_wait if allow_for_refunds else Shortfall.sure_wait
    last = max((each for each in found if each.enforced), key=wait_of)
    (budget, _, limit), wait = last.claim, wait_of(last)
    error = BudgetExceeded(
        needed=from_amount(last.needed, budget.unit),
        remaining=from_amount(max(limit - last.balance.used, 0), budget.unit),
        limit=from_amount(limit, budget.unit),
        retry_after=None if wait == math.inf else wait,
        budget=budget.name,
        unit=budget.unit,
    )
    error.exceeded = tuple(each.claim[0].name for each in found)
    return error
