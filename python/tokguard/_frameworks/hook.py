"""What the hooks in the frameworks' agent loops have in common: trimming a model's request, and
making the call under a guard."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from .._core import Outcome, count
from .._guard.call import COVERING, covering
from .._http.exchange import note_hook_call
from .._objects.request import with_plain_setup
from .._overflow import read_overflow
from .._trim import checked_target, trim
from .._usage import Usage
from . import Framework, Json
from .settings import RATES

if TYPE_CHECKING:
    from .._budget import Holder
    from .._guard import Call, Guard

_Reply = TypeVar("_Reply")

# An error with no figures lowers the limit by a guess, so it can take several to find the real one.
_MAX_ATTEMPTS = 5


class Hook:
    """Trims each request with the same options, through a guard if there is one."""

    def __init__(
        self,
        framework: Framework,
        model: str | None,
        guard: Guard | None,
        holder: Holder,
        options: dict[str, Any],
    ) -> None:
        inspect.signature(trim).bind(None, **options)  # to report a misspelt option at once
        checked_target(options.get("target"))
        if not isinstance(options.get("steps", ""), str):
            options["steps"] = tuple(options["steps"])  # it is read on every call
        self._framework, self._model, self._options = framework, model, options
        self.guard, self.holder = guard, holder

    def refuse_budgets(self, hook: str, remedy: str) -> None:
        """For a hook that never sees the model's reply, raise if nothing enforces the budgets."""
        if self.guard is None or not self.guard.has_budgets:
            return
        reason = f"{hook} only trims, and cannot enforce or charge this guard's budgets"
        if not self.guard.has_transport:
            raise ValueError(f"{reason}; use {remedy} in its place, which trims too")
        warnings.warn(f"{reason}; the model's client must have the guard's transport", stacklevel=3)

    def trimmed(self, request: Json, domain: str | None = None) -> Step:
        """The step that sends `request`, made to fit."""
        request = self._prepared(request)
        if self.guard is None:
            trimmed = trim(request, **self._options)
        else:
            trimmed = self.guard.trim(request, holder=self.holder, **self._options)
        return Step(self, trimmed.request, domain)

    def as_it_is(self, request: Json, domain: str | None) -> Step:
        """The step that sends a request which has been trimmed already."""
        return Step(self, self._prepared(request), domain)

    async def call(
        self,
        request: Json,
        domain: str | None,
        send: Callable[[Step], Awaitable[_Reply]],
        blocking: bool,
    ) -> tuple[Step, _Reply]:
        """Trim `request`, admit it and `send` it. The caller ends the step, once it has the usage.

        After a too-long error the guard trims further, so the request is sent again.
        """
        attempt = 1
        while True:
            step = self.trimmed(request, domain)
            try:
                return step, await step.begin(send, blocking)
            except Exception as error:
                if not self.should_resend(error, attempt):
                    raise
            attempt += 1

    def should_resend(self, error: Exception, attempt: int) -> bool:
        """Whether an error has taught the guard to trim further. `attempt` counts from 1."""
        return self.guard is not None and attempt < _MAX_ATTEMPTS and bool(_overflow_in(error))

    def _prepared(self, request: Json) -> Json:
        """A step reads its request up to four times, so its tools are translated beforehand."""
        named = {**request, "model": self._model} if self._model else request
        return with_plain_setup(named, self._framework)


class Step:
    """One call to a model, which goes to `domain`.

    If the guard has budgets, the call's cost is held before it is sent and charged after.

    Attributes:
        request: What to send, with the framework's own messages.
        output_cap: The cap that the budgets grant, if they have written or lowered one.
        streamed: Gives what the model has written so far, or `None` before it has begun. Whoever
            reads a stream sets it, so that a stream that fails is charged for that text.
    """

    def __init__(self, hook: Hook, request: Json, domain: str | None) -> None:
        self.request = request
        self.output_cap: int | None = None
        self.streamed: Callable[[], str | None] = lambda: None
        self._hook, self._domain = hook, domain
        self._call: Call | None = None
        self._is_over = False

    @property
    def is_charged(self) -> bool:
        """Whether the guard has admitted a call for this step, which its end will charge."""
        return self._call is not None

    @property
    def asked_rates(self) -> Json:
        """The tier, speed and region that the request asks for, for a reply that names none."""
        return {name: self.request.get(name) for name in RATES}

    async def begin(self, send: Callable[[Step], Awaitable[_Reply]], blocking: bool) -> _Reply:
        """Admit the call and `send` it. If that raises, the step is over."""
        await self._admit(blocking)
        # A transport with the same guard lets the HTTP request through, so it is charged once.
        cover: AbstractContextManager[None] = nullcontext()
        if self._call is not None:
            cover = covering(self._call)
        try:
            with cover:
                return await send(self)
        except BaseException as error:
            await self.fail(error, blocking)
            raise

    async def end(
        self, usage: Usage | None, served: object, written: Callable[[], str], blocking: bool
    ) -> None:
        """Charge or record the bill, once. Without one, what the model has `written` is counted.

        `served` is the name that the reply gives for its model, if the framework keeps that.
        """
        if self._is_over:
            return
        self._is_over = True
        if usage is not None and not usage.input_tokens:  # frameworks give zeros for no usage
            usage = None
        if (call := self._call) is not None:
            if usage is None and call.estimate is not None:
                output = count(written(), call.model)
                usage = Usage(call.estimate.tokens, output, estimated=True, **self.asked_rates)
            try:
                if isinstance(served, str):
                    call.feed({"model": served})
                call.feed(usage)
            finally:
                await call.finish_and_report(Outcome.COMPLETE, blocking)
        elif usage is not None:
            self._record(usage)

    async def fail(self, error: BaseException, blocking: bool) -> None:
        """End a call that raised, or whose stream was left."""
        if self._is_over:
            return
        self._is_over = True
        if (call := self._call) is not None:
            outcome = call.fail(error)
            try:
                if (text := self.streamed()) is not None:
                    outcome = Outcome.CUT_SHORT
                    call.feed({"choices": [{"delta": {"content": text}}]})
            finally:
                await call.finish_and_report(outcome, blocking)
        if (overflow := _overflow_in(error)) is not None:
            self._record(overflow)

    async def _admit(self, blocking: bool) -> None:
        guard, outer = self._hook.guard, COVERING.get()
        if guard is None or (outer is not None and guard.owns(outer)):
            return
        if not guard.has_budgets and guard.listener_with(None) is None:
            return
        call = guard.new_call(
            self.request,
            self._hook.holder,
            host=self._domain,
            learns_limit=False,
            on_overflow="pass",
        )
        if not call.try_enter():
            await call.enter_or_report(blocking)
        self._call, self.output_cap = call, call.output_cap if call.edits else None
        note_hook_call(call, self._hook)

    def _record(self, answer: object) -> None:
        if self._hook.guard is not None:
            self._hook.guard.record(self.request, answer, holder=self._hook.holder)


def _overflow_in(error: BaseException) -> BaseException | None:
    """The provider's too-long error, which a framework may have wrapped in one of its own."""
    causes = (each for each in (error, error.__cause__) if isinstance(each, Exception))
    return next((each for each in causes if read_overflow(each) is not None), None)
