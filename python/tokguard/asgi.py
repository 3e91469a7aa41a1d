"""Middleware that puts a `Guard` in front of any ASGI application."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ._errors import TokguardError
from ._guard import Call, Guard
from ._http.coding import MAX_BODY_BYTES, inflate_request, readable_codings, too_large
from ._http.refusal import RATE_LIMIT_HEADERS, rate_limit_headers, refuse
from ._http.reply import Reply
from ._http.routes import Route, find_route
from ._store import token_count
from ._usage import Usage

if TYPE_CHECKING:
    from ._core import Estimate

__all__ = ["Decision", "GuardMiddleware"]

_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]
_Holder = str | bytes | None

_CLIENT_CLOSED_REQUEST = 499
_log = logging.getLogger("tokguard")


@dataclass(frozen=True)
class Decision:
    """What became of one guarded request."""

    # Often an API key, so it stays out of `repr` and of any log line made from that.
    holder: str = field(repr=False)
    api: str
    # `None` when the application sent no response.
    status_code: int | None
    # `None` when the body could not be read.
    estimate: Estimate | None
    # What was charged; `None` when nothing was.
    usage: Usage | None = None
    # Why the request was refused.
    error: TokguardError | None = None

    @property
    def admitted(self) -> bool:
        """Whether the request reached the application."""
        return self.error is None


class GuardMiddleware:
    """Admits each generation request through `guard`, and settles it from the response.

    `holder` maps the ASGI scope to the name that is charged; with no function, or when it returns
    `None`, that is `"default"`. `on_decision` gets a `Decision` for each refusal or settlement.
    Either may be async. `max_body_bytes` bounds a body both as sent and once inflated.
    """

    def __init__(
        self,
        app: Callable[..., Awaitable[None]],
        *,
        guard: Guard,
        holder: Callable[[Any], _Holder | Awaitable[_Holder]] | None = None,
        on_decision: Callable[[Decision], object] | None = None,
        max_body_bytes: int = MAX_BODY_BYTES,
    ) -> None:
        if not isinstance(guard, Guard):
            raise TypeError(f"guard must be a Guard, not {type(guard).__name__}")
        for name, function in (("holder", holder), ("on_decision", on_decision)):
            if not (function is None or callable(function)):
                raise TypeError(f"{name} must be a function, not {type(function).__name__}")
        self.app = app  # by this name, frameworks walk down a stack of middleware
        self._guard = guard
        self._holder = holder
        self._on_decision = on_decision
        self._max_body_bytes = token_count(max_body_bytes, "max_body_bytes")

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        route = find_route(scope["method"], scope["path"]) if scope["type"] == "http" else None
        if route is None:
            return await self.app(scope, receive, send)

        call, holder = None, None
        try:
            body = await _read_body(scope, receive, self._max_body_bytes)
            if body is None:
                return None
            coding = _header(scope["headers"], b"content-encoding")
            request = inflate_request(body, coding, self._max_body_bytes)
            if route.covers(request):
                holder = await self._holder_of(scope)
                call = self._guard.admit(request, holder=holder, model=route.model, api=route.api)
                await call.__aenter__()
            del request  # an inflated copy need not last as long as the response
        except TokguardError as error:
            holder = await self._holder_of(scope) if holder is None else holder
            return await self._refuse(error, route, holder, call, send)

        receive = _replay(body, receive)
        if call is None:
            return await self.app(scope, receive, send)
        return await _Exchange(self, call, route, receive, send).run(scope)

    async def _holder_of(self, scope: _Message) -> str:
        holder = None if self._holder is None else self._holder(scope)
        if not isinstance(holder, str) and inspect.isawaitable(holder):
            holder = await holder
        if isinstance(holder, bytes):
            return holder.decode("latin-1")
        return "default" if holder is None else holder

    async def _refuse(
        self, error: TokguardError, route: Route, holder: str, call: Call | None, send: _Send
    ) -> None:
        status, headers, body = refuse(error, route.dialect)
        estimate = None if call is None else call.estimate
        await self._report(Decision(holder, route.api, status, estimate, error=error))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _report(self, decision: Decision) -> None:
        if self._on_decision is None:
            return
        try:
            if inspect.isawaitable(result := self._on_decision(decision)):
                await result
        except Exception:
            _log.exception("on_decision raised")


class _Exchange:
    """One admitted request, as it passes between the server and the application."""

    def __init__(
        self, middleware: GuardMiddleware, call: Call, route: Route, receive: _Receive, send: _Send
    ) -> None:
        self._middleware = middleware
        self._call = call
        self._route = route
        self._receive = receive
        self._send = send
        self._reply: Reply | None = None
        self._hung_up = False

    async def run(self, scope: _Message) -> None:
        crashed = True
        try:
            # In place, as routers do: outer middleware reads what they leave in the scope.
            scope["headers"] = [
                (name, readable_codings(value.decode("latin-1")).encode("latin-1"))
                if name == b"accept-encoding"
                else (name, value)
                for name, value in scope["headers"]
            ]
            await self._middleware.app(scope, self.receive, self.send)
            crashed = False
        except BaseException as error:
            self._hung_up |= not isinstance(error, Exception)
            raise
        finally:
            await self._settle(crashed)

    async def receive(self) -> _Message:
        message = await self._receive()
        self._hung_up |= message["type"] == "http.disconnect"
        return message

    async def send(self, message: _Message) -> None:
        if message["type"] == "http.response.start":
            message = self._start(message)
        elif message["type"] == "http.response.body" and self._reply is not None:
            self._reply.feed(message.get("body", b""))
            if not message.get("more_body"):
                # First, so that a client who has its whole reply also has its refund.
                await self._settle(crashed=False)
        try:
            await self._send(message)
        except OSError:
            self._hung_up = True
            raise

    def _start(self, message: _Message) -> _Message:
        headers = list(message.get("headers", ()))
        self._reply = Reply(self._call, message["status"], _header(headers, b"content-encoding"))
        if (hold := self._call._hold) is not None:
            # A provider's own headers of these names tell of the gateway's account.
            headers = [pair for pair in headers if pair[0].lower() not in RATE_LIMIT_HEADERS]
            headers += rate_limit_headers(hold._limit, hold._remaining, hold._reset)
        return {**message, "headers": headers}

    async def _settle(self, crashed: bool) -> None:
        call, reply = self._call, self._reply
        if call._ended:
            return
        status = None if reply is None else reply.status
        failed = crashed or reply is None or not reply.ok
        # An application that gives up on a lost client may say anything, but not that it refused.
        refused = status is not None and 300 <= status < _CLIENT_CLOSED_REQUEST
        try:
            await call._afinish(failed=refused or (failed and not self._hung_up))
        finally:
            decision = Decision(call._holder, self._route.api, status, call.estimate, call.usage)
            await self._middleware._report(decision)


def _header(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> str:
    return b",".join([value for key, value in headers if key.lower() == name]).decode("latin-1")


async def _read_body(scope: _Message, receive: _Receive, limit: int) -> bytes | None:
    """The whole body, or `None` if the client left before sending it."""
    declared = _header(scope["headers"], b"content-length")
    if declared.isdecimal() and float(declared) > limit:
        raise too_large(limit)
    chunks, size = [], 0
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > limit:
            raise too_large(limit)
        if not message.get("more_body"):
            return b"".join(chunks)
    return None


def _replay(body: bytes, receive: _Receive) -> _Receive:
    """`receive`, as it was before the body was read from it."""
    unread: list[_Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def replayed() -> _Message:
        return unread.pop() if unread else await receive()

    return replayed
