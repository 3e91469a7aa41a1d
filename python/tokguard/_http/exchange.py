"""One request to a paid route, from its admission to its `Decision`, whichever way it travels.

An `Exchange` moves no bytes itself. An adapter (the middleware, a transport or the LiteLLM hook)
tells it when the response starts and ends, and gives each chunk to its `reply`. The exchange says
what to send, what to refuse and what to send again.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any

from .._core import (
    Refusal,
    ResponseHead,
    Route,
    UsageScanner,
    host_at,
    is_ordinary_stream,
    queued_request,
    rejects_usage_option,
    with_usage_option,
)
from .._errors import TokguardError
from .._guard import Call, Decision, Outcome, report
from .inner_calls import InnerCalls
from .loop import LARGE_BODY, off_loop, on_asyncio
from .options import ClientLeft, Options, UnmeteredRoute
from .reply import UNREAD, Reply

if TYPE_CHECKING:
    from .._budget import Holder

Headers = list[tuple[bytes, bytes]]
HangUp = Callable[[], Awaitable[object]]

# A large body of up to this size stays on the event loop if it adds little to a known history. A
# history of 100 rounds then takes 110 microseconds, where handing it to a thread takes 250.
_LARGEST_TRIED = 2 << 20
# How many seconds to go on reading for a bill that is one event away when the client leaves.
BILL_GRACE = 2.0
# A too-long error with no figures cuts the request by two fifths, so three leave about a fifth.
_MOST_RESENDS = 3
# An admission that takes longer than this is waiting for room, so its client is watched.
_PROMPT_ADMISSION = 0.05
_CLIENT_LEFT = 499
_COMPLETE = Outcome.COMPLETE
# With these statuses a gateway stopped waiting. The provider went on working, and bills for it.
_GAVE_UP = frozenset([_CLIENT_LEFT, 504, 524])

# The `Exchange` or `PlainRequest` that is being sent in this context. An exchange that begins
# inside it may be for the same request.
SENDING: ContextVar[Any] = ContextVar("tokguard_sending", default=None)


def note_hook_call(call: Call, hook: object) -> None:
    """Show a call that a framework's hook charges to the request being served, if there is one."""
    if (sending := SENDING.get()) is not None and not sending.ended:
        exchange = sending if isinstance(sending, Exchange) else sending.exchange()
        exchange.note_hook_call(call, hook)


class Exchange:
    """The calls made for one request: one, or a few when it is sent again."""

    __slots__ = (
        "_asks_usage", "_error", "_inner", "_may_pay", "_outer", "_payer", "_reported", "_resends",
        "_usage_rejected", "blocking", "call", "edited", "ended", "follows", "holder", "host",
        "in_session", "large", "learns_limit", "length", "max_input", "may_resend", "model",
        "options", "paid_for", "reply", "request", "route", "signed", "standings", "status",
    )  # fmt: skip

    def __init__(self, options: Options, route: Route, request: Any, holder: Holder) -> None:
        self.options = options
        self.route = route
        self.request = request
        self.holder = holder

        # What the adapter may set before admission:

        # The model that will serve, where the route or the body would name another.
        self.model: str | None = None
        # The provider's domain.
        self.host: str | None = None
        # Whether a signature covers the body, which must then be sent as it is.
        self.signed = False
        # Whether waiting blocks the thread. The coroutines then never suspend.
        self.blocking = False
        # Whether the request is so large that counting it would stall an event loop.
        self.large = False
        # Whether it is a response on a WebSocket, which a refusal may close.
        self.in_session = False
        # Whether the same guard has already admitted this request, further out.
        self.paid_for = False
        # A deployment's own limit on the input, and whether to learn one from a too-long error.
        self.max_input: int | None = None
        self.learns_limit = True
        # How the budgets stand, shared by stacked middlewares so that the tightest is shown. With
        # `None`, the provider's own rate-limit headers pass.
        self.standings: list[Any] | None = None

        # What the adapter reads:

        # The latest call; `None` for a request that is passed on uncharged.
        self.call: Call | None = None
        # The body to send, if it is not the client's own, and whether a second try may follow.
        self.edited: bytes | None = None
        self.may_resend = False
        # The status and the declared length of the latest response.
        self.status: int | None = None
        self.length: int | None = None
        # Its body, and whether it is over.
        self.reply = UNREAD
        self.ended = False

        self._error: TokguardError | None = None
        self._reported = False
        self._resends = 0
        # Whether a stream's usage is asked for on the client's behalf, and whether that failed.
        self._asks_usage = self._usage_rejected = False
        # The exchange that this one runs inside, the one that pays for it, and whether this one may
        # still pay for another.
        self._outer: Exchange | None = None
        self._payer: Exchange | None = None
        self._may_pay = False
        # What the application has called, if a transport or a hook has seen anything.
        self._inner: InnerCalls | None = None
        # The exchange that paid for the application's first call, if this is a further one.
        self.follows: Exchange | None = None

    # Admitting and sending

    async def run(
        self, send: Callable[[], Awaitable[bool]], hang_up: HangUp | None = None
    ) -> Refusal | None:
        """Admit the request, and have it sent for as long as sending it again can help.

        Args:
            send: Sends the request, as `edited` if that is set. It returns whether it has kept the
                whole response back from a client that is still waiting.
            hang_up: Returns when the client has gone.

        Returns:
            The refusal to answer with, or `None` if the latest response stands.
        """
        try:
            await self.admit(hang_up)
        except TokguardError as error:
            return self.refuse(error)
        token = self.mark_sending()
        try:
            while True:
                if (call := self.call) is not None and (self._asks_usage or call.edits):
                    self._edit(call)
                if not await send() or call is None:
                    return None
                try:
                    if not await self._prepare_resend(call, hang_up):
                        return None
                except TokguardError as error:
                    return self.refuse(error)
        finally:
            SENDING.reset(token)
            if self._payer is not None and not 200 <= (self.status or 0) < 300:
                self._payer.expect_retry()
            if self._usage_rejected and self._asks_usage and call is not None:
                await call.finish(Outcome.FAILED, self.blocking)  # it was kept for a resend

    async def admit(self, hang_up: HangUp | None = None) -> None:
        """Hold the request's cost, or raise the reason to refuse it."""
        if (outer := SENDING.get()) is not None and not (outer.ended or self.paid_for):
            outer = outer if isinstance(outer, Exchange) else outer.exchange()
            self._payer = outer.payer_for(self)
            self._outer = None if outer.options is self.options else outer
            self.paid_for = self._payer is not None
        if self.paid_for:
            self._reported = True
            return
        if self.call is None and self.large:
            self.call = self._known_call() or await off_loop(self._new_call)
        elif self.call is None:
            self.call = self._new_call()
        if (call := self.call) is None:
            return
        if not call.try_enter():
            await self._enter(call, hang_up)
        if call.omits_usage and self.options.include_usage and self.route.takes_usage_option:
            rejected = self.options.without_usage.has(self.host, call.estimate.model)
            self._asks_usage = not (self.signed or rejected)
        self.may_resend = self._asks_usage or self.options.trims

    def _known_call(self) -> Call | None:
        """The call for a large body, if reading it is no more work than reading a small one."""
        request, route = self.request, self.route
        is_json = type(request) is bytes and route.api is not None and not route.queues_job
        if not is_json or len(request) > _LARGEST_TRIED:
            return None
        try:
            return self._new_call(most_new=LARGE_BODY)
        except BlockingIOError:
            return None

    def _new_call(self, most_new: int | None = None) -> Call | None:
        options, route, request = self.options, self.route, self.request
        model = self.model or route.model
        if (api := route.api) is not None:
            return options.guard.new_call(
                (route.queues_job and queued_request(request)) or request,
                self.holder,
                model=model,
                api=api,
                host=self.host,
                editable=route.takes_edits and not self.signed,
                max_input=self.max_input,
                learns_limit=self.learns_limit,
                most_new=most_new,
            )
        if route.billing == "reply":
            return options.guard.unread_call(
                self.holder,
                model=model,
                host=self.host,
                choices=route.choices,
                in_session=self.in_session,
            )
        if route.billing == "doubtful" and not (self.host and host_at(self.host)):
            if options.refuses_doubtful:
                raise UnmeteredRoute
            self._reported = True  # it is most likely the application's own route
        elif options.refuses_unmetered:
            raise UnmeteredRoute
        return None

    async def _enter(self, call: Call, hang_up: HangUp | None) -> None:
        """Wait for the budgets, but no longer than the client waits."""
        if hang_up is None or not self.options.guard.wait or not on_asyncio():
            return await call.enter(self.blocking)
        tasks: list[asyncio.Future[Any]] = [entering := asyncio.ensure_future(call.enter(False))]
        try:
            if not (await asyncio.wait(tasks, timeout=_PROMPT_ADMISSION))[0]:
                tasks.append(leaving := asyncio.ensure_future(hang_up()))
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                if leaving.done():
                    raise ClientLeft
        except BaseException:
            if not entering.cancel() and not entering.cancelled() and entering.exception() is None:
                await call.finish(Outcome.FAILED, False)  # it was admitted at the last moment
            raise
        finally:
            for task in tasks:
                task.cancel()
        await asyncio.wait(tasks)  # the application must not share `receive` with the watcher
        return entering.result()

    def _edit(self, call: Call) -> None:
        self.edited = with_usage_option(call.request) if self._asks_usage else call.request

    async def _prepare_resend(self, call: Call, hang_up: HangUp | None) -> bool:
        """Whether the request is to be sent again: without the usage option, or shorter."""
        if self._resends == _MOST_RESENDS:
            return False
        if self._usage_rejected and self._asks_usage:
            self._asks_usage = False
        else:
            shorter = call.retry() if self.blocking else await off_loop(call.retry)
            if shorter is None:
                return False
            self.call = shorter
            await self._enter(shorter, hang_up)
        self._resends += 1
        if self.standings:
            self.standings.clear()
        self.edited = self.status = self.length = None
        self.reply, self.ended, self._inner = UNREAD, False, None
        self._may_pay = True
        return True

    def take_over(self, call: Call, standings: list[Any] | None, status: int | None) -> None:
        """Go on with a `PlainRequest`'s call. Its reply, if begun, is an uncompressed success."""
        self.call, self.standings, self.status = call, standings, status
        self._may_pay = True
        if status is not None and not call.ended:
            self.reply = Reply(call.feed, call)

    # Charging a request once when it passes the same guard twice

    def mark_sending(self) -> Token[Any]:
        """Let exchanges that begin in this context see that they run inside this one."""
        self._may_pay = True
        return SENDING.set(self)

    def payer_for(self, inner: Exchange) -> Exchange | None:
        """This exchange or one further out, if `inner` is the same request in another adapter.

        An exchange pays for one such request. The application's further calls pay for themselves.
        """
        # Two adapters with two names, such as a key and its user, keep two accounts on purpose.
        apart = isinstance(inner.holder, str) and inner.holder not in (self.holder, "default")
        if apart or inner.options.guard is not self.options.guard:
            return None if self._outer is None else self._outer.payer_for(inner)
        ours, theirs = self.route, inner.route
        same_kind = ours.billing == theirs.billing and (
            (ours.api == "openai-embeddings") == (theirs.api == "openai-embeddings")
        )
        # A second request through the same adapter is always a new one.
        if self.ended or not same_kind or inner.options is self.options:
            return None
        if not self._may_pay:
            inner.follows = self
            return None
        self._may_pay = False
        return self

    def expect_retry(self) -> None:
        """The request that this exchange paid for has failed, so the next is the same one again."""
        self._may_pay = True

    def inner_calls(self) -> InnerCalls:
        if self._inner is None:
            self._inner = InnerCalls()
        return self._inner

    def note_hook_call(self, call: Call, hook: object) -> None:
        """Show a hook's call to each stacked exchange that has the same guard and holder."""
        if call.holder == self.holder and self.options.guard.owns(call):
            self.inner_calls().of_hooks.append((call, hook))
        if (outer := self._outer) is not None:
            outer.note_hook_call(call, hook)

    # Reading the response

    def start(self, status: int, headers: Iterable[Any], inflated: bool = False) -> Headers:
        """Take the start of the response, and return the headers that the client gets.

        `inflated` says that the body's `Content-Encoding` has already been undone.
        """
        self.status = status
        head = self.head(headers)
        self.length, call = head.length, self.call
        if call is None:
            if self._payer is None or self.host is None or not 200 <= status < 300:
                return head.headers
            seen = self._payer.inner_calls().first = UsageScanner()
            reply = self.reply = Reply(seen.feed)
        elif 200 <= status < 300:
            reply = self.reply = Reply(call.feed, call)
            if self.follows is not None:
                self.follows.inner_calls().further.append(call.scanner)
            if self.route.api != "openai-chat" or self._usage_rejected:
                self._start_unusual(call, head.headers)
        elif status >= 400 and status != 429:
            reply = self.reply = Reply()
            reply.collect_error(keep_back=self._asks_usage or self._may_trim())
        else:
            return head.headers
        if head.coding is not None and not inflated:
            reply.inflate(head.coding)
        return head.for_changed_body() if self._asks_usage and reply.hide_usage() else head.headers

    def head(self, headers: Iterable[Any]) -> ResponseHead:
        """A response's headers, with the holder's limits and what was done to the request."""
        call, standings, edits = self.call, self.standings, None
        if standings is not None and call is not None:
            standings += call.standings()
        if call is not None and call.edits:
            edits = ", ".join(dict.fromkeys(edit.action for edit in call.edits))
        return ResponseHead(headers, self.route, standings, edits)

    def _start_unusual(self, call: Call, headers: Headers) -> None:
        """What a success needs on some routes, or after the usage option was rejected."""
        route = self.route
        if self._usage_rejected and is_ordinary_stream(call.request):
            self.options.without_usage.add(self.host, call.estimate.model)
        if route.bills_in_headers:
            for name, value in headers:
                call.feed_header(name.decode("latin-1").lower(), value.decode("latin-1"))
        elif route.queues_job:  # the job's bill never passes here
            call.lose_track()
        elif route.fails_in_stream and call.streams and self._may_trim():
            self.reply.keep_back_until_output()

    def _may_trim(self) -> bool:
        return self.options.trims and self._resends < _MOST_RESENDS

    @property
    def bill_is_next(self) -> bool:
        """Whether the model has finished, so that only the usage is left to come."""
        return self.call is not None and not self.ended and self.call.scanner.bill_is_next

    # Settling

    def try_end(self) -> bool:
        """`end(complete=True)`, if that is a plain success and needs no store."""
        if self.signed or self._inner is not None or not 200 <= (self.status or 0) < 300:
            return False
        if (call := self.call) is None or not call.try_finish(_COMPLETE):
            return False
        self.ended = True
        self.reply.stop_reading()
        return True

    async def end(
        self, *, complete: bool = False, hung_up: bool = False, error: BaseException | None = None
    ) -> None:
        """Settle the latest call. Only the first report of a response's end counts.

        Args:
            complete: Whether the response was read to its end.
            hung_up: Whether the client left before that.
            error: What was raised in place of the response, or of the rest of it.
        """
        if self.ended:
            return
        self.ended, call = True, self.call
        self.reply.stop_reading()
        inner, outer = self._inner, self._payer or self._outer
        if inner is not None and outer is not None and outer.options.guard is self.options.guard:
            outer.inner_calls().take_replies(inner)
        if call is None:
            return
        if complete and not (hung_up or self.signed) and 200 <= (self.status or 0) < 300:
            outcome = Outcome.COMPLETE
        elif self._rejects_usage(error):
            self._usage_rejected = True
            return  # the same call is sent again
        else:
            outcome = self._outcome(call, complete, hung_up, error)
        if inner is not None and not call.ended:
            shown = call.scanner.final_usage
            if (bill := inner.first_bill(shown)) is not None:
                call.feed(bill)
            elif inner.first is None and inner.hooks_charged(shown):
                outcome = Outcome.PAID_ELSEWHERE
        if not call.try_finish(outcome):
            await call.finish(outcome, self.blocking)

    def _rejects_usage(self, error: BaseException | None) -> bool:
        if not self._asks_usage:
            return False
        if self.status is None:  # an application may let its SDK's error through
            return isinstance(error, Exception) and rejects_usage_option(
                400, str(error).encode(errors="replace")
            )
        return rejects_usage_option(self.status, bytes(self.reply.error or b""))

    def _outcome(
        self, call: Call, complete: bool, hung_up: bool, error: BaseException | None
    ) -> Outcome:
        status = self.status or 500
        if self.reply.error is not None:
            call.read_error(bytes(self.reply.error), status)
        raised = None if error is None else call.fail(error)
        # These statuses show that no model ran, even if the client has left as well.
        if 300 <= status < _CLIENT_LEFT:
            return Outcome.FAILED
        if hung_up or status in _GAVE_UP:
            return Outcome.CUT_SHORT
        if raised is not None:
            return raised
        if status >= 300:
            return Outcome.FAILED
        # A signed stream cannot be made to report its usage. It counts as cut short, so that a
        # client cannot get hidden reasoning for nothing by signing its request.
        return Outcome.COMPLETE if complete and not call.omits_usage else Outcome.CUT_SHORT

    async def abandon(self) -> None:
        """Settle and report a request that the process will not live to finish."""
        if (call := self.call) is not None and (call.held or not self.options.guard.has_budgets):
            await self.end(hung_up=True)
            await call.finish(Outcome.CUT_SHORT, self.blocking)  # if it awaited a resend
            await self.report()

    def refuse(self, error: TokguardError) -> Refusal:
        """The answer to give in place of a response."""
        refusal = Refusal(error, self.route.dialect)
        self.options.log_refusal(error)
        self._error, self.ended = error, True
        self.status = _CLIENT_LEFT if isinstance(error, ClientLeft) else refusal.status
        if self.standings is not None:
            self.standings.append(refusal)
        return refusal

    async def report(self) -> None:
        """Tell the listener what became of the request. Only the first call does anything."""
        if self._reported or (listener := self.options.on_decision) is None:
            return
        self._reported = True
        if self.call is not None:
            decision = self.call.decision(self.status, self._error)
        else:
            api, model = self.route.api, self.model or self.route.model
            decision = Decision(self.holder, api, self.status, None, error=self._error, model=model)
        await report(listener, decision)
