"""`Guard`: its options and its public methods."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

from .._arguments import METHODS, one_of, seconds, token_count
from .._budget import Budget, Budgets, Holder, run_blocking
from .._core import GuardCore, UsageScanner
from .._prices import require_prices
from . import stored
from .call import Call, Options
from .decision import Decision, Listener, OnDecision

if TYPE_CHECKING:
    from .._core import CacheMiss, Checker, Estimate, Quote, Verdict
    from .._trim import Trimmed

_ON_OVERFLOW = ("refuse", "clamp", "trim", "pass")
_ON_SHORTFALL = ("refuse", "clamp")
_SECONDS_TO_SETTLE = 1.0


class Guard:
    """Admits calls against the model's window and any budgets, and learns from the replies.

    One guard may serve any number of threads and tasks. What it learns belongs to one holder.

    Args:
        budget: A `Budget`, several that must all admit a call, or `None` for the window alone.
        method: How text is counted, as in `check`.
        check_window: Whether `admit` checks a request against the model's limits.
        default_output: The output tokens that a rate holds for a request that sets no cap.
        on_overflow: What `admit` does with a request that does not fit: `"refuse"` it, `"clamp"`
            its output cap, `"trim"` it, or `"pass"` it to the provider.
        on_shortfall: What `admit` does with an output cap that the holder cannot afford:
            `"refuse"` the request, or `"clamp"` the cap to what is left.
        target: A soft limit on the input, towards which requests are trimmed.
        note: A function from the `Part` that trimming clears to the text that stands for it.
        wait: How many seconds `admit` may wait for room in the budgets.
        max_output_hold: The most output tokens to hold for one call, whatever its cap.
        on_decision: A function that gets a `Decision` for each of the guard's calls and late bills,
            and for each `charge`, `credit` or `reset` of its budgets. It cannot be async.
    """

    def __init__(
        self,
        *,
        budget: Budget | Iterable[Budget] | None = None,
        method: str = "auto",
        check_window: bool = True,
        default_output: int = 1024,
        on_overflow: str = "refuse",
        on_shortfall: str = "refuse",
        target: int | None = None,
        note: Callable[[Any], str] | None = None,
        wait: float | timedelta = 0,
        max_output_hold: int | None = None,
        on_decision: Listener | None = None,
    ) -> None:
        if budget is None:
            budget = ()
        budgets = tuple(budget) if isinstance(budget, Iterable) else (budget,)
        for each in budgets:
            if not isinstance(each, Budget):
                raise TypeError(f"budget must be one Budget or several, not {type(each).__name__}")
        if max_output_hold is not None:
            max_output_hold = token_count(max_output_hold, "max_output_hold")
        if target is not None and (target := token_count(target, "target")) == 0:
            raise ValueError("target must be 1 or more")
        if not (note is None or callable(note)):
            raise TypeError(
                f"note must be a function from a Part to text, not {type(note).__name__}"
            )
        if not (on_decision is None or callable(on_decision)) or iscoroutinefunction(on_decision):
            raise TypeError("a guard's on_decision must be a function, and cannot be async")
        self._budgets = Budgets(budgets) if budgets else None
        self._options = Options(
            budgets=self._budgets,
            method=one_of(METHODS, method, "method"),
            check_window=bool(check_window),
            default_output=token_count(default_output, "default_output"),
            max_output_hold=max_output_hold,
            on_overflow=one_of(_ON_OVERFLOW, on_overflow, "on_overflow"),
            on_shortfall=one_of(_ON_SHORTFALL, on_shortfall, "on_shortfall"),
            wait=0.0 if wait in (0, timedelta(0)) else seconds(wait, "wait"),
            target=target,
            note=note,
            on_decision=None if on_decision is None else OnDecision(on_decision),
        )
        if self._budgets is not None and self._budgets.priced:
            require_prices()  # loading is slow, so the first call should not have to do it
        self._core = GuardCore(self._options)
        if (listener := self._options.on_decision) is not None:
            self.load_prices()
            for each in budgets:
                each.listeners[self] = listener

    @property
    def budgets(self) -> tuple[Budget, ...]:
        """The budgets that each call draws on."""
        return () if self._budgets is None else self._budgets.members

    def admit(
        self,
        request: object,
        *,
        holder: Holder = "default",
        model: str | None = None,
        api: str | None = None,
    ) -> Call:
        """A context manager, sync or async, to put around one call to the provider.

        Entering raises `ContextExceeded` or `BudgetExceeded`, or holds the call's cost. Send
        `call.request`. Leaving settles the hold against whatever was passed to `call.feed`.

        Args:
            request: The request, in any form that `tokguard.estimate` takes.
            holder: Who pays: a name, or a mapping with the fields that the budgets go `by`.
            model: The model, in place of the one that the request names.
            api: The request's shape, where it should not be detected.
        """
        call = Call(self._core, request, holder, model, api)
        if call.may_not_fit:
            call.resize()
        return call

    def record(
        self,
        request: object,
        usage: object,
        *,
        holder: Holder = "default",
        model: str | None = None,
        api: str | None = None,
        at: float | None = None,
    ) -> CacheMiss | None:
        """Learn from the provider's answer to a call that did not go through `admit`.

        Returns why the call missed the provider's prompt cache, if its bill shows that it did.

        Args:
            request: The request as it was sent.
            usage: A `Usage`, the response that holds one, or the provider's error. A bill is reused
                for requests that extend this one. A too-long error lowers the model's limit for a
                while. `None`, an estimate and any other error teach nothing. The bill of a
                background response replaces what `admit` charged for it.
            holder: Whose later requests benefit.
            model: As in `admit`.
            api: As in `admit`.
            at: The Unix time at which the call was sent. The default is now.
        """
        checker, reply = self._core.checker(holder, model, api, None), UsageScanner()
        if usage is None:
            return None
        if not isinstance(usage, BaseException):
            reply.feed(usage)
        if (bill := reply.usage) is None or not bill.input_tokens:
            checker.take_error(request, usage)
            # A stored response that failed or was cancelled may have no bill.
            self._record_late(reply, holder)
            return None
        learnt = checker.take_bill(request, reply, at)
        if self._budgets is not None and reply.response_id is not None:
            if (size := learnt.stored_size) is not None:
                key = stored.holders_key(holder, reply.response_id)
                run_blocking(self._budgets.save_size(key, size, blocking=True))
            if size is not None or reply.background:
                self._record_late(reply, holder)
        return learnt.miss

    def quote(
        self,
        request: object,
        *,
        holder: Holder = "default",
        model: str | None = None,
        api: str | None = None,
        at: float | None = None,
    ) -> Quote:
        """What a request is expected to read from the provider's prompt cache, and to cost.

        Args:
            request: As in `admit`.
            holder: Whose earlier calls to go by.
            model: As in `admit`.
            api: As in `admit`.
            at: The Unix time at which the request would be sent. The default is now.
        """
        checker = self._core.checker(holder, model, api, None)
        quote = checker.quote(request, at)
        return checker.quote(request, at) if self._load_size(checker, holder) else quote

    def estimate(
        self,
        request: object,
        *,
        holder: Holder = "default",
        model: str | None = None,
        api: str | None = None,
        method: str | None = None,
    ) -> Estimate:
        """`tokguard.estimate`, starting from a recorded bill where there is one.

        Args:
            request: As in `admit`.
            holder: Whose bills to use.
            model: As in `admit`.
            api: As in `admit`.
            method: How text is counted, in place of the guard's own.
        """
        checker = self._core.checker(holder, model, api, method)
        found = checker.estimate(request)
        return (checker.estimate(request) if self._load_size(checker, holder) else found).estimate

    def check(
        self,
        request: object,
        *,
        holder: Holder = "default",
        model: str | None = None,
        api: str | None = None,
        method: str | None = None,
        window: int | None = None,
        reserve: int | None = None,
    ) -> Verdict:
        """`tokguard.check`, with recorded bills and learnt limits.

        Args:
            request: As in `admit`.
            holder: Whose bills and limits to use.
            model: As in `admit`.
            api: As in `admit`.
            method: How text is counted, in place of the guard's own.
            window: The window, in place of the model's. A lower one that was learnt still holds.
            reserve: The tokens to keep for the reply, in place of the request's cap.
        """
        checker = self._core.checker(holder, model, api, method)
        verdict = checker.check(request, window, reserve)
        if self._load_size(checker, holder):
            verdict = checker.check(request, window, reserve)
        return verdict

    def trim(
        self,
        request: object,
        *,
        holder: Holder = "default",
        model: str | None = None,
        api: str | None = None,
        method: str | None = None,
        window: int | None = None,
        reserve: int | None = None,
        steps: Iterable[str] = ("shorten", "clear", "drop"),
        keep: Callable[[Any], object] | None = None,
        summary: str | None = None,
        target: int | None = None,
        note: Callable[[Any], str] | None = None,
    ) -> Trimmed:
        """`tokguard.trim`, with recorded bills and learnt limits.

        Args:
            request: As in `admit`.
            holder: Whose bills and limits to use.
            model: As in `admit`.
            api: As in `admit`.
            method: How text is counted, in place of the guard's own.
            window: As in `check`.
            reserve: As in `check`.
            steps: Which of `"shorten"`, `"clear"` and `"drop"` may be used.
            keep: A function of a message that is true if it must stay untouched.
            summary: Text that stands where the dropped turns were.
            target: A soft limit on the input, in place of the guard's own.
            note: What writes the text for a part that is cleared, in place of the guard's own.
        """
        from .resize import trim

        checker = self._core.checker(holder, model, api, method)
        if self._budgets is not None and self._budgets.shared:
            checker.estimate(request, "fast")
            self._load_size(checker, holder)
        target = self._options.target if target is None else target
        note = self._options.note if note is None else note
        return trim(checker, request, window, reserve, steps, keep, summary, target, note)

    def close(self) -> None:
        """Send the settlements that are still owed to the budgets' stores."""
        if self._budgets is not None:
            run_blocking(self._budgets.close(blocking=True))

    async def aclose(self) -> None:
        """`close`, without blocking the event loop. Cancelled calls get a second to settle."""
        await _let_cancelled_tasks_end()
        if self._budgets is not None:
            await self._budgets.close(blocking=False)

    # The rest is for the package's own middleware, transports and hooks.

    has_transport = False

    @property
    def has_budgets(self) -> bool:
        return self._budgets is not None

    @property
    def enforces_quota(self) -> bool:
        return self._budgets is not None and self._budgets.has_quota

    @property
    def uses_usage(self) -> bool:
        """Whether a budget or a trim would go by a call's bill."""
        counts_tokens = any(each.unit not in ("requests", "concurrent") for each in self.budgets)
        return counts_tokens or self.on_overflow == "trim"

    @property
    def on_overflow(self) -> str:
        return self._options.on_overflow

    @property
    def wait(self) -> float:
        return self._options.wait

    def load_prices(self) -> None:
        """Load the published prices, if there are any, so that the first `Decision` need not."""
        with suppress(ValueError):
            require_prices()

    def listener_with(self, other: Listener | None) -> Listener | None:
        """What gives an adapter's decisions to the guard's listener and to the adapter's own."""
        own = self._options.on_decision
        if own is None or own.function == other:
            return other

        def both(decision: Decision) -> object:
            own.report(decision)
            return None if other is None else other(decision)

        return both

    def new_call(
        self,
        request: object,
        holder: Holder,
        *,
        model: str | None = None,
        api: str | None = None,
        host: str | None = None,
        editable: bool = True,
        max_input: int | None = None,
        learns_limit: bool = True,
        on_overflow: str | None = None,
        most_new: int | None = None,
    ) -> Call:
        """`admit`, with what only an adapter knows.

        Args:
            request: As in `admit`.
            holder: As in `admit`.
            model: As in `admit`.
            api: As in `admit`.
            host: The domain to which the request goes, which decides its price.
            editable: False for a body that must go as it is, such as one that is signed.
            max_input: A deployment's own limit on the input, in place of the model's window.
            learns_limit: False if a too-long error may come from one of several deployments.
            on_overflow: In place of the guard's own.
            most_new: For an event loop, the most bytes to read after a history that is known.

        Raises:
            BlockingIOError: With `most_new`, if the request takes more work than that.
        """
        call = Call(
            self._core, request, holder, model, api, host, editable, max_input, learns_limit,
            None, most_new,
        )  # fmt: skip
        if call.may_not_fit or on_overflow is not None:
            if most_new is not None:
                raise BlockingIOError("the request may have to be trimmed")
            call.resize(on_overflow)
        return call

    def unread_call(
        self,
        holder: Holder,
        *,
        model: str | None = None,
        host: str | None = None,
        choices: int = 1,
        in_session: bool = False,
    ) -> Call:
        """A call whose request does not show its cost, such as an image's or a transcription's.

        It is charged what its reply reports. Until then a quota holds an allowance for each of its
        `choices`. A response `in_session` has no allowance, because refusing it while the account
        has room would end a live conversation.
        """
        choices = 0 if in_session else max(choices, 1)
        return Call(self._core, None, holder, model, None, host, False, None, False, choices)

    def owns(self, call: Call) -> bool:
        return call.core is self._core

    async def settle_late(
        self, reply: UsageScanner, holder: Holder, blocking: bool
    ) -> list[Decision]:
        """Charge the bill in a fetched response to each holder who was charged an estimate."""
        if self._budgets is None:
            return []
        checker = self._core.checker(holder, None, None, None)
        return await stored.charge_late_bill(self._budgets, checker, holder, reply, blocking)

    def _record_late(self, reply: UsageScanner, holder: Holder) -> None:
        for decision in run_blocking(self.settle_late(reply, holder, blocking=True)):
            if (listener := self._options.on_decision) is not None:
                listener.report(decision)

    def _load_size(self, checker: Checker, holder: Holder) -> bool:
        """Ask the store about the response that the latest request continues. True if it knew."""
        if (missing := checker.missing_response) is None:
            return False
        return run_blocking(stored.load_size(self._budgets, checker, holder, missing, True))


async def _let_cancelled_tasks_end() -> None:
    """A server that shuts down cancels its requests, and may exit before they have settled."""
    import asyncio

    try:
        others = asyncio.all_tasks() - {asyncio.current_task()}
    except RuntimeError:  # another library's event loop
        return
    if sys.version_info < (3, 11):  # which cannot tell whether a task has been cancelled
        await asyncio.sleep(_SECONDS_TO_SETTLE / 10 if others else 0)
    elif cancelled := [task for task in others if task.cancelling()]:
        await asyncio.wait(cancelled, timeout=_SECONDS_TO_SETTLE)
