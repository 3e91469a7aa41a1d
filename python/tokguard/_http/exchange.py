"""One request to a paid route, whichever way it travels: its calls, and what became of it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from .._budget import dollars
from .._core import Route, find_route
from .._errors import BudgetExceeded, ContextExceeded, StoreUnavailableError, TokguardError
from .._guard import Call, Guard
from .coding import inflate_request
from .decision import Decision, decision_of
from .reply import Reply
from .stream_usage import with_usage

if TYPE_CHECKING:
    from .._budget import Holder

# Each too-long error with no figures takes two fifths off the request.
_MAX_RESENDS = 3
# A body of this many bytes is read in a thread, since an exact count of it takes milliseconds.
LARGE_BODY = 256 << 10

_Result = TypeVar("_Result")


def open_body(
    chunks: list[bytes], coding: str, limit: int, route: Route, path: str
) -> tuple[bytes, bytes, Route | None]:
    """The body as it was sent, the body inflated, and the route that they show this to be."""
    body = b"".join(chunks)
    request = inflate_request(body, coding, limit) if coding else body
    return body, request, find_route(path, request) if route.needs_body else route


async def off_loop(work: Callable[..., _Result], *arguments: object) -> _Result:
    """Run `work` in the event loop's thread pool. The core releases the GIL on a large body."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:  # another library's loop, such as Trio's
        return work(*arguments)
    return await asyncio.to_thread(work, *arguments)


class Exchange:
    """The calls made for one request: one, or a few when it is trimmed and sent again.

    Attributes:
        call: The latest call, once `admit` has made one.
        hides_usage: Whether a stream's usage was asked for on the client's behalf.
        may_resend: Whether a too-long error from the provider is to be answered by trimming.
    """

    __slots__ = (
        "_calls",
        "_guard",
        "_holder",
        "_include_usage",
        "_on_overflow",
        "_waited",
        "call",
        "hides_usage",
        "may_resend",
        "request",
        "route",
    )

    def __init__(
        self,
        guard: Guard,
        route: Route,
        request: bytes,
        holder: Holder,
        include_usage: bool = False,
        signed: bool = False,
    ) -> None:
        self.route = route
        self.request = request
        self.call: Call | None = None
        self.may_resend = self.hides_usage = False
        self._calls, self._waited = 0, 0.0
        self._guard = guard
        self._holder = holder
        self._include_usage = include_usage
        # An edit would break a signature over the body.
        self._on_overflow = guard._on_overflow
        if signed and self._on_overflow != "pass":
            self._on_overflow = "refuse"

    def admit(self) -> Call:
        """The call to enter."""
        route, policy = self.route, self._on_overflow
        self.call = Call(self._guard, self.request, self._holder, route.model, route.api, policy)
        self._calls += 1
        self.may_resend = policy == "trim" and self._calls <= _MAX_RESENDS
        return self.call

    def admit_again(self) -> Call | None:
        """After a too-long error, a shorter call to enter. `None` if there can be none."""
        failed = self.call
        assert failed is not None
        if not self.may_resend or failed._overflow is None or failed.usage is not None:
            return None
        call = self.admit()
        if isinstance(call._refusal, ContextExceeded) or call.request == failed.request:
            self.call = failed
            return None
        self._waited += 0.0 if failed._hold is None else failed._hold.waited
        return call

    def edited_body(self, call: Call) -> bytes | None:
        """What to send for an entered call, if that is not the request as it came."""
        self.hides_usage = self._include_usage and call._assessment.omits_usage
        if self.hides_usage:
            return with_usage(call.request)
        return call.request if call.edits else None

    def begin_reply(self, call: Call, status: int, coding: str) -> Reply:
        peeks = call._assessment.streams and self.route.api == "openai-responses"
        return Reply(call, status, coding, self.hides_usage, peeks)

    def decision(self, status: int | None, error: TokguardError | None = None) -> Decision:
        if (call := self.call) is None:
            return unread_decision(self.route, self._holder, status, error)
        hold = call._hold
        outcome = error if isinstance(error, BudgetExceeded) else hold
        exceeded = () if outcome is None else tuple(outcome.exceeded)
        if call._unpriced and (budgets := self._guard._budgets) is not None:
            exceeded = tuple(dict.fromkeys(exceeded + budgets.dry_dollar_names))
        return decision_of(
            holder=self._holder,
            api=self.route.api,
            status_code=status,
            estimate=call.estimate,
            usage=call.usage,
            error=error,
            model=call.estimate.model,
            exceeded=exceeded,
            unchecked=isinstance(error, StoreUnavailableError) if hold is None else hold.unchecked,
            waited=self._waited + (0.0 if outcome is None else outcome.waited),
            edits=call.edits,
            cost=None if call._price is None else dollars(call._price),
        )


def unread_decision(
    route: Route, holder: Holder, status: int | None, error: TokguardError | None
) -> Decision:
    """The decision on a request that was refused before it could be estimated."""
    return Decision(holder, route.api, status, None, error=error, model=route.model)
