"""`Call`: one call to a provider, from admission to settlement.

The state machine is in the core, and runs a plain call by itself. This file adds what needs Python:
refusals, edits, waiting for room, and stores outside the process.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from .._budget import dollars, run_blocking
from .._core import CallCore, Outcome
from .._errors import BudgetExceeded, ContextExceeded, StoreUnavailableError, TokguardError
from . import stored
from .decision import Decision, OnDecision

if TYPE_CHECKING:
    from decimal import Decimal

    from .._budget import Budgets, Hold
    from .._core import Standing
    from .._trim import Edit

_LEFT = Outcome.LEFT
_CAP_ACTIONS = ("capped", "clamped")
_GATEWAY_TIMEOUT = 504
# The HTTP clients' timeouts that happen before the provider has the whole request.
_UNSENT = ("ConnectTimeout", "ConnectTimeoutError", "PoolTimeout", "WriteTimeout")
# How many exceptions to follow down a chain of `raise ... from`.
_MAX_CAUSES = 8


class Options(NamedTuple):
    """A guard's arguments, once they have been checked."""

    budgets: Budgets | None
    method: str
    check_window: bool
    default_output: int
    max_output_hold: int | None
    on_overflow: str
    on_shortfall: str
    wait: float
    target: int | None
    note: Callable[[Any], str] | None
    on_decision: OnDecision | None


class Call(CallCore):
    """One call to a provider, from admission to settlement.

    Attributes:
        request: What to send: the request as given, or as the guard changed it.
        edits: Those changes.
        estimate: The estimate of `request`.
        verdict: How `request` fits the window; `None` when that was not checked.
        usage: What was reported so far; after the block, what was charged.
        waited: The seconds spent waiting for room in the budgets.
    """

    # The defaults are on the class, so that a plain call needs no `__init__`.
    edits: tuple[Edit, ...] = ()
    waited = 0.0
    _edited: object = None
    _on_overflow: str | None = None  # in place of the guard's
    _refusal: ContextExceeded | None = None  # raised on entering
    _alerts: tuple[tuple[str, float], ...] = ()
    _unpriced: tuple[str, ...] = ()  # the dry runs in dollars, if the model has no price

    @property
    def request(self) -> Any:
        """What to send. Read it inside the block, since a budget may lower the output cap."""
        return self._edited if self.edits else self.given

    @property
    def cost(self) -> Decimal | None:
        """After the block, the price of `usage` in dollars; `None` if that is not known."""
        price = self.price(True)
        return None if price is None else dollars(price)

    @property
    def alerts(self) -> tuple[tuple[str, float], ...]:
        """After the block, the budget's name and the share for each alert that the call set off."""
        return self._alerts or tuple(self.local_alerts)

    async def __aenter__(self) -> Call:
        if not self.try_enter():
            await self.enter_or_report(blocking=False)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        outcome = _LEFT if error is None else self.fail(error)
        if self.core.has_listener or not self.try_finish(outcome):
            await self.finish_and_report(outcome, blocking=False)

    def decision(
        self,
        status_code: int | None = None,
        error: TokguardError | None = None,
        api: str | None = None,
    ) -> Decision:
        """The record of this call for a log, once it has ended or has been refused with `error`."""
        estimate, hold = self.estimate, self.hold
        exceeded = () if hold is None else tuple(hold.exceeded)
        waited, alerts = self.waited, self.alerts
        if isinstance(error, BudgetExceeded):
            exceeded, waited, alerts = error.exceeded, waited + error.waited, error.alerts
        return Decision(
            self.holder,
            api or (None if estimate is None else estimate.api),
            status_code,
            estimate,
            usage=self.usage,
            error=error,
            model=self.model,
            exceeded=tuple(dict.fromkeys(exceeded + self._unpriced)),
            unchecked=isinstance(error, StoreUnavailableError) if hold is None else hold.unchecked,
            waited=waited,
            edits=self.edits,
            cost=self.cost,
            alerts=alerts,
            cache_miss=self.cache_miss,
            host=self.host,
        )

    # The rest is for the package's own middleware, transports and hooks.

    def enter_blocking(self) -> None:
        """What the core's `__enter__` calls when `try_enter` is not enough."""
        run_blocking(self.enter_or_report(blocking=True))

    def exit_blocking(self, error: BaseException | None) -> None:
        """What the core's `__exit__` calls when it cannot end the call by itself."""
        outcome = _LEFT if error is None else self.fail(error)
        run_blocking(self.finish_and_report(outcome, blocking=True))

    async def enter_or_report(self, blocking: bool) -> None:
        """`enter`, for a call with no adapter to report its refusal."""
        try:
            await self.enter(blocking)
        except TokguardError as error:
            self._report(error)
            raise

    async def finish_and_report(self, outcome: Outcome, blocking: bool) -> None:
        """`finish`, for a call with no adapter to report it."""
        try:
            await self.finish(outcome, blocking)
        finally:  # a settlement that is cancelled is still sent later
            self._report(None)

    def resize(self, on_overflow: str | None = None) -> None:
        """Apply `on_overflow` to a request that may not fit. Entering raises any refusal."""
        options: Options = self.core.options
        policy = self._on_overflow = on_overflow or self._on_overflow or options.on_overflow
        self._refusal, found = None, self.assessment
        if found is None or policy == "pass" or not found.may_not_fit(options.target):
            return
        from .resize import clamp, trim_to_send

        try:
            if self.editable and policy == "trim":
                checker, target, note = self.checker(), options.target, options.note
                self._edit(*trim_to_send(checker, self.given, found, target, note))
            elif self.editable and policy == "clamp" and _is_too_long(self):
                self._edit(*clamp(self.checker(), self.given, found))
            if (verdict := self.verdict) is not None and not verdict:
                raise ContextExceeded(verdict)
        except ContextExceeded as refusal:
            self._refusal = refusal

    async def enter(self, blocking: bool) -> None:
        """Take the call's hold, or raise its refusal. If this is cancelled, nothing is held."""
        self.begin()
        options: Options = self.core.options
        budgets, found = options.budgets, self.assessment
        missing = None if found is None else found.missing_response
        if missing and await stored.load_size(
            budgets, self.checker(), self.holder, missing, blocking
        ):
            self.edits = ()
            self.reassess(self.given, False)
            self.resize()
        if self._refusal is not None:
            raise self._refusal
        self.send(None if budgets is None else await self._reserve(budgets, options.wait, blocking))

    def fail(self, error: BaseException) -> Outcome:
        """Learn from an exception that ends the call, and say what it means for the charge."""
        # Cancellation, Ctrl-C and a closed generator are the caller hanging up.
        if not isinstance(error, Exception):
            return Outcome.CUT_SHORT
        # Another guard's refusal, raised inside this call's block, is about another request.
        if not isinstance(error, TokguardError):
            self.read_error(error)
        return Outcome.CUT_SHORT if _timed_out(error) else Outcome.FAILED

    async def finish(self, outcome: Outcome, blocking: bool) -> None:
        """Swap the hold for the charge. Only the first time counts, and no outage raises."""
        if self.try_finish(outcome) or (settlement := self.take_settlement()) is None:
            return
        if settlement.spend is not None:
            size, response_id = None, self.scanner.response_id
            if response_id is not None and settlement.stored_size is not None:
                size = stored.holders_key(self.holder, response_id), settlement.stored_size
            self._alerts = await self.hold.finish(settlement.spend, blocking, size)
        if settlement.awaits_bill:
            await stored.note_charge(self.core.options.budgets, self, blocking)

    def standings(self) -> list[Standing]:
        """Each budget that limits the holder, as it stood just after the call was admitted."""
        return [] if (hold := self.hold) is None else hold.standings()

    def retry(self) -> Call | None:
        """After the provider's too-long error, a shorter call to enter; `None` if there is none."""
        policy = self._on_overflow or self.core.options.on_overflow
        if not (policy == "trim" and self.overflowed and self.usage is None):
            return None
        how = self.checker()
        call = Call(
            self.core, self.given, self.holder, how.model, how.api,
            self.domain, self.editable, self.max_input, self.learns_limit,
        )  # fmt: skip
        call.resize(policy)
        call.waited = self.waited
        # This call's edits may end with a cap that its budgets wrote, which the new call lacks.
        is_shorter = call.edits != self.edits[: len(call.edits)]
        return call if is_shorter and call.verdict is not None and call.verdict.fits else None

    async def _reserve(self, budgets: Budgets, wait: float, blocking: bool) -> Hold:
        claims = await budgets.claims(self.holder, self.account_name, self.model, blocking)
        if (demand := self.demand()) is None:
            demand, self._unpriced = self.unpriced_demand(claims.needs_price), claims.dry_in_dollars
        hold = await claims.reserve(demand, wait, blocking)
        self.waited += hold.waited
        if hold.cap is not None:
            from .resize import with_cap

            try:
                self._edit(*with_cap(self, self.request, self.cap_to_write(hold.cap)))
            except BaseException:
                await hold.finish(None, blocking)
                raise
        return hold

    def _report(self, error: TokguardError | None) -> None:
        if (listener := self.core.options.on_decision) is not None:
            listener.report(self.decision(error=error))

    def _edit(self, request: object, edits: tuple[Edit, ...]) -> None:
        if edits:
            edits = self.edits + edits
            self.reassess(request, any(edit.action not in _CAP_ACTIONS for edit in edits))
            self._edited, self.edits = request, edits


def _is_too_long(call: Call) -> bool:
    return (verdict := call.verdict) is not None and not verdict


def _timed_out(error: BaseException) -> bool:
    """Whether the caller or a proxy stopped waiting for a call that the provider had received."""
    timed_out = False
    for _ in range(_MAX_CAUSES):
        # Each HTTP client and SDK has its own classes, with no base in common.
        names = [kind.__name__ for kind in type(error).__mro__]
        if any(name in _UNSENT for name in names):
            return False
        answers = error, getattr(error, "response", None)
        timed_out |= any(getattr(it, "status_code", None) == _GATEWAY_TIMEOUT for it in answers)
        timed_out |= any("Timeout" in name for name in names)
        if error.__cause__ is None:
            break
        error = error.__cause__
    return timed_out


# The call that stands for the HTTP request being made. A transport that has the same guard lets
# that request through, so that it is charged once.
COVERING: ContextVar[Call | None] = ContextVar("tokguard_covering", default=None)


@contextmanager
def covering(call: Call) -> Iterator[None]:
    """Set `COVERING` for a block."""
    token = COVERING.set(call)
    try:
        yield
    finally:
        COVERING.reset(token)
