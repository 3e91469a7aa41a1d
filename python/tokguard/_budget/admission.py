"""Takes one hold on all of a call's accounts, or on none, and settles it when the call is over."""

from __future__ import annotations

import itertools
import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .._core import Balance, Claim, Demand, LocalHold, Rule, Shortfall, Spend, Standing
from .._errors import BudgetExceeded, StoreUnavailableError
from . import waiting
from .blocking import run_blocking
from .store import RUN_OUT, Alert, NotAtomicError, Reservation, Store, StoredSize
from .units import as_double, from_amount, to_amount

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# How often the first call in a queue asks again. A refund in this process wakes it at once, but it
# must poll to see a refund in another process, or a charge that has aged out.
_POLL_SECONDS = 0.05
# How often the other calls check that the first has not been abandoned.
_QUEUED_SECONDS = 1.0
_log = logging.getLogger("tokguard")

ClaimsByStore: TypeAlias = Mapping[Store, list[Claim]]


class Hold:
    """What is set aside for one call. The first `settle` or `release` counts; later ones do not.

    Neither raises when the store is away, since the caller would lose a reply that is paid for.
    """

    # The cap that must be written into the request, for each choice.
    cap: int | None = None
    # The seconds that the call waited for room.
    waited = 0.0
    # The dry runs that found no account or limit for the holder, and so would have refused.
    skipped: tuple[str, ...] = ()
    # Gives the accounts of a guard's call, as `Budgets.amend` takes them.
    accounts: Callable[[], str]

    def __init__(self, parts: Sequence[Reservation], demand: Demand, blocking: bool) -> None:
        self._parts, self._demand = parts, demand
        self._settlements = itertools.count()
        self._renewed = time.monotonic_ns()
        self._loop: AbstractEventLoop | None = None
        # How many seconds may pass between renewals while the call is fed.
        self.renew_every = math.inf
        for part in parts:
            for claim in part.claims:
                self.renew_every = min(self.renew_every, claim.rule.renew_every)
            if part.store.shared and not blocking:
                from asyncio import get_running_loop

                self._loop = get_running_loop()

    @property
    def unit(self) -> str:
        """That of the first budget."""
        return self._parts[0].claims[0].rule.unit

    @property
    def tokens(self) -> Any:
        """What is held, in the budget's unit."""
        grant, claim = self._parts[0].grant, self._parts[0].claims[0]
        return from_amount(grant.held[0] if grant else self._demand.least(claim), self.unit)

    @property
    def unchecked(self) -> bool:
        """Whether a store was away, so that the call went ahead without being checked."""
        return any(part.grant is None for part in self._parts)

    @property
    def exceeded(self) -> tuple[str, ...]:
        """The names of the budgets that would have refused, had they been enforced."""
        names = [name for part in self._parts if part.grant for name in part.grant.exceeded]
        return (*self.skipped, *names)

    def standings(self) -> list[Standing]:
        """Each budget that limits this holder, as it stood just after the reservation."""
        return [each for part in self._parts if part.grant for each in part.grant.standings()]

    def settle(self, tokens: float | Decimal) -> tuple[Alert, ...]:
        """Swap the hold for the real spend, `tokens` in the budget's unit. It may be larger.

        Returns `(budget name, share)` for each alert that the spend has reached.
        """
        return run_blocking(self.finish(self._amount(tokens), blocking=True))

    async def asettle(self, tokens: float | Decimal) -> tuple[Alert, ...]:
        """`settle(tokens)`, without blocking the event loop."""
        return await self.finish(self._amount(tokens), blocking=False)

    def release(self) -> None:
        """Give the whole hold back."""
        run_blocking(self.finish(None, blocking=True))

    async def arelease(self) -> None:
        """`release`, without blocking the event loop."""
        await self.finish(None, blocking=False)

    def renew(self) -> None:
        """Say that the call is still running, so that its lease starts afresh.

        It is cheap enough for every chunk of a stream, and blocks only if the reservation did.
        """
        if (now := time.monotonic_ns()) - self._renewed < self.renew_every * 1e9:
            return
        self._renewed = now
        if self._loop is None or self._loop.is_closed():
            run_blocking(_renew(self._parts, self._demand, blocking=True))
        else:
            from asyncio import run_coroutine_threadsafe

            run_coroutine_threadsafe(_renew(self._parts, self._demand, blocking=False), self._loop)

    async def finish(
        self, spend: Spend | float | None, blocking: bool, size: StoredSize | None = None
    ) -> tuple[Alert, ...]:
        """Swap the hold for a call's spend or for a plain amount, or with `None` release it."""
        if next(self._settlements):
            return ()
        alerts: list[Alert] = []

        async def settle(part: Reservation, size: StoredSize | None) -> None:
            amounts = [_amount_on(claim, spend) for claim in part.claims]
            reached = await part.settle(amounts, size, blocking)
            if reached or waiting.queues:
                alerts.extend(announce([claim.key for claim in part.claims], reached))

        if len(self._parts) == 1:
            await settle(self._parts[0], size)
        else:
            async with AsyncExitStack() as each:  # so that a cancellation skips none of them
                for part in self._parts:
                    each.push_async_callback(settle, part, size)
                    if part.store.shared:  # sizes are read from the first shared store
                        size = None
        return tuple(alerts)

    def __repr__(self) -> str:
        with suppress(IndexError):
            return f"<Hold of {self.tokens:,} {self.unit}>"
        return "<Hold of nothing>"

    def _amount(self, figure: float | Decimal) -> float:
        return as_double(to_amount(figure, self.unit, "tokens"))


async def _renew(parts: Sequence[Reservation], demand: Demand, blocking: bool) -> None:
    for part in parts:
        with suppress(StoreUnavailableError):  # a later renewal takes a lapsed hold again
            await part.renew(demand, blocking)


class PlainHold(Hold):
    """What `Budget.reserve` gives in memory. It runs no coroutine, so it is four times as quick."""

    _parts = ()

    def __init__(self, hold: LocalHold, rule: Rule, demand: Demand) -> None:
        self._hold, self._rule, self._demand = hold, rule, demand

    @property
    def unit(self) -> str:
        return self._rule.unit

    @property
    def tokens(self) -> Any:
        return from_amount(self._hold.grant.held[0], self.unit)

    @property
    def exceeded(self) -> tuple[str, ...]:
        return self._hold.exceeded

    def settle(self, tokens: float | Decimal) -> tuple[Alert, ...]:
        unit = self._rule.unit
        amount = as_double(to_amount(tokens, unit, "tokens"))
        alerts = self._hold.settle_amounts([0 if unit == "concurrent" else amount])
        if alerts or waiting.queues:
            return announce([self._hold.accounts().encode() + self._rule.key], alerts)
        return ()

    async def asettle(self, tokens: float | Decimal) -> tuple[Alert, ...]:
        return self.settle(tokens)

    def release(self) -> None:
        self.settle(0)

    async def arelease(self) -> None:
        self.settle(0)

    def renew(self) -> None:
        self._hold.renew_now(self._demand)


def _amount_on(claim: Claim, spend: Spend | float | None) -> float:
    if isinstance(spend, Spend):
        return spend.amount(claim)
    return 0 if spend is None or claim.rule.unit == "concurrent" else spend


def announce(keys: Iterable[bytes], alerts: Iterable[Alert]) -> tuple[Alert, ...]:
    """After accounts have changed: wake the calls that wait for them, and log their alerts."""
    if waiting.queues:
        waiting.wake(keys)
    alerts = tuple(dict.fromkeys(alerts))  # budgets that share an account repeat its alerts
    for name, share in alerts:
        _log.warning("an account has reached %g%% of the budget %r", share * 100, name)
    return alerts


class Lack(NamedTuple):
    """An account that has no room for a call."""

    store: Store
    claim: Claim
    shortfall: Shortfall


async def reserve(claims: ClaimsByStore, demand: Demand, wait: float, blocking: bool) -> Hold:
    """A hold within `wait` seconds, or `BudgetExceeded`."""
    if not wait:
        outcome = await _attempt(claims, demand, blocking)
        if isinstance(outcome, Hold):
            return outcome
        raise await _refusal(outcome, 0.0, blocking)

    started, waited, looked = time.monotonic(), 0.0, False
    waiter = waiting.Waiter([claim for own in claims.values() for claim in own], started + wait)
    try:
        while True:
            # At its deadline a call tries out of turn.
            behind = waiter.is_behind() and waited < wait
            if not (behind and looked):
                outcome = await _attempt(claims, demand, blocking, take=not behind)
                if isinstance(outcome, Hold):
                    outcome.waited = waited
                    return outcome
                lacks = [lack for lack in outcome if lack.claim.rule.enforced]
                if any(lack.shortfall.least_wait >= wait - waited for lack in lacks):
                    raise await _refusal(outcome, waited, blocking)
                if not behind:
                    waiter.wait_for(lack.claim for lack in lacks)
                looked = True
            left = started + wait - time.monotonic()
            await waiter.sleep(min(_QUEUED_SECONDS if behind else _POLL_SECONDS, left), blocking)
            waited = time.monotonic() - started
    finally:
        waiter.leave()


async def _attempt(
    claims: ClaimsByStore, demand: Demand, blocking: bool, *, take: bool = True
) -> Hold | list[Lack]:
    """A hold, or the accounts that have no room. With `take=False` it only looks."""
    try:
        return await _attempt_in_steps(claims, demand, blocking, take)
    except NotAtomicError:
        return await _attempt(claims, demand, blocking, take=take)


async def _attempt_in_steps(
    claims: ClaimsByStore, demand: Demand, blocking: bool, take: bool
) -> Hold | list[Lack]:
    parts: list[Reservation] = []
    lacks: list[Lack] = []
    granted, cap, too_large = demand, None, 0
    try:
        for store, step in [(at, step) for at, own in claims.items() for step in at.split(own)]:
            # After a refusal the other accounts are still read, as one may need a longer wait.
            if not take:
                with suppress(StoreUnavailableError):  # only taking a hold fails in an outage
                    lacks += _lacks(store, step, await store.balances(step, blocking), demand)
            elif isinstance(outcome := await store.reserve(step, granted, blocking), list):
                lacks += _lacks(store, step, outcome, granted)
                take = False
            else:
                if outcome.grant and (lower := granted.cap(outcome.grant.output)) is not None:
                    granted, cap, too_large = granted.lowered(lower), lower, len(parts)
                parts.append(outcome)
        if not take:
            return lacks
        if too_large:  # these holds were taken before a later step granted less output
            await _renew(parts[:too_large], granted, blocking)
        hold, parts = Hold(parts, granted, blocking), []
        hold.cap = cap
        return hold
    finally:
        if parts:
            await Hold(parts, demand, blocking).finish(None, blocking)


def _lacks(
    store: Store, claims: Sequence[Claim], balances: Sequence[Balance], demand: Demand
) -> list[Lack]:
    return [
        Lack(store, claim, shortfall)
        for claim, balance in zip(claims, balances, strict=True)
        if (shortfall := balance.shortfall(demand))
    ]


async def _refusal(lacks: Sequence[Lack], waited: float, blocking: bool) -> BudgetExceeded:
    """The error of the budget with the longest wait, so that `retry_after` holds for them all."""
    enforced = [lack for lack in lacks if lack.claim.rule.enforced]
    _, claim, shortfall = max(enforced, key=lambda lack: lack.shortfall.likely_wait)
    unit, wait = claim.rule.unit, shortfall.likely_wait
    error = BudgetExceeded(
        needed=from_amount(shortfall.needed, unit),
        remaining=from_amount(shortfall.remaining, unit),
        limit=from_amount(claim.limit, unit),
        retry_after=None if wait == math.inf else wait,
        budget=claim.rule.name,
        unit=unit,
    )
    error.exceeded = tuple(lack.claim.rule.name for lack in lacks)
    error.waited = waited
    for lack in enforced:
        if lack.shortfall.sets_off_alerts:
            with suppress(StoreUnavailableError):  # the next refusal tries again
                adjusted = await lack.store.adjust(lack.claim, RUN_OUT, blocking)
                error.alerts += announce((), adjusted.alerts)
    return error
