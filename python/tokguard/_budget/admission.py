"""Takes one hold on all of a call's accounts, or none, and waits for room if it may."""

from __future__ import annotations

import time

from .._errors import StoreUnavailableError
from .hold import Hold, JointHold
from .refusal import Shortfall, refusal, shortfalls
from .store import Claim, NotAtomicError, Store
from .units import NOTHING, Demand
from .waiting import Waiter

# How often the first in a queue asks again. It is woken at once by a refund in this process, but
# nothing announces one in another process, or that a charge has aged out.
_POLL_SECONDS = 0.05
# How often the others check that the first has not been abandoned.
_QUEUED_SECONDS = 1.0


async def reserve(claims: list[Claim], demand: Demand, wait: float, blocking: bool) -> Hold:
    """A hold within `wait` seconds, or `BudgetExceeded`."""
    if not wait:
        outcome = await attempt(claims, demand, blocking)
        if isinstance(outcome, Hold):
            return outcome
        raise refusal(outcome, allow_for_refunds=True)

    started, waited, looked = time.monotonic(), 0.0, False
    waiter = Waiter(claims, started + wait)
    try:
        while True:
            behind = waiter.is_behind() and waited < wait  # at the deadline everyone has a try
            if not (behind and looked):
                outcome = await attempt(claims, demand, blocking, take=not behind)
                if isinstance(outcome, Hold):
                    outcome.waited = waited
                    return outcome
                lacking = [each for each in outcome if each.enforced]
                if any(each.least_wait() >= wait - waited for each in lacking):
                    error = refusal(outcome, allow_for_refunds=True)
                    error.waited = waited
                    raise error
                if not behind:
                    waiter.wait_for(each.claim for each in lacking)
                looked = True
            left = started + wait - time.monotonic()
            await waiter.sleep(min(_QUEUED_SECONDS if behind else _POLL_SECONDS, left), blocking)
            waited = time.monotonic() - started
    finally:
        waiter.leave()


async def attempt(
    claims: list[Claim], demand: Demand, blocking: bool, *, take: bool = True
) -> Hold | list[Shortfall]:
    """A hold, or the accounts that lack room. With `take=False` it only looks."""
    try:
        return await _attempt_in_steps(claims, demand, blocking, take)
    except NotAtomicError:
        return await attempt(claims, demand, blocking, take=take)


async def _attempt_in_steps(
    claims: list[Claim], demand: Demand, blocking: bool, take: bool
) -> Hold | list[Shortfall]:
    holds: list[Hold] = []
    found: list[Shortfall] = []
    try:
        for store, step in _steps(claims):
            if not take:  # after a refusal too, since another budget may ask for a longer wait
                found += await _look(store, step, demand, blocking)
            elif isinstance(outcome := await store._reserve(step, demand, blocking), Hold):
                holds.append(outcome)
            else:
                found += shortfalls(step, outcome, demand)
                take = False
        if take:
            taken, holds = holds, []
            return taken[0] if len(taken) == 1 else JointHold(taken)
        return found
    finally:
        if holds:
            await JointHold(holds)._settle(NOTHING, None, blocking)


async def _look(
    store: Store, claims: list[Claim], demand: Demand, blocking: bool
) -> list[Shortfall]:
    try:
        return shortfalls(claims, await store._balances(claims, blocking), demand)
    except StoreUnavailableError:  # what an outage means is decided when a hold is taken
        return []


def _steps(claims: list[Claim]) -> list[tuple[Store, list[Claim]]]:
    by_store: dict[Store, list[Claim]] = {}
    for claim in claims:
        by_store.setdefault(claim[0]._store, []).append(claim)
    return [(store, step) for store, own in by_store.items() for step in store._split(own)]
