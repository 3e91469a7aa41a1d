"""Middleware that puts a `Guard` in front of any ASGI application."""

from __future__ import annotations

import inspect
import math
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any

from ._errors import TokguardError
from ._guard import Call, Guard
from ._http.coding import inflate_request, readable_codings, too_large
from ._http.decision import Decision, Listener, areport
from ._http.options import Holder, check_options, holder_name
from ._http.refusal import RATE_LIMIT_HEADERS, rate_limit_headers, refuse
from ._http.reply import Reply
from ._http.routes import Route, find_route
from ._store import token_count

__all__ = ["Decision", "GuardMiddleware"]

_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]

_CLIENT_CLOSED_REQUEST = 499


class GuardMiddleware:
    """Admits each generation request through `guard`, and settles it from the response.

    `holder` is the name that is charged, or a function from the ASGI scope to it. `on_decision`
    gets a `Decision` once each guarded request is over. Either function may be async.
    `max_body_bytes` bounds a body both as sent and once inflated.
    """

    def __init__(
        self,
        app: Callable[..., Awaitable[None]],
        *,
        guard: Guard,
        holder: str | Callable[[Any], Holder | Awaitable[Holder]] = "default",
        on_decision: Listener | None = None,
        max_body_bytes: int = 64 << 20,
    ) -> None:
        check_options(guard, holder, on_decision)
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
        exchange = _Exchange(call, receive, send)
        try:
            return await exchange.run(self.app, scope)
        finally:
            if self._on_decision is not None:
                decision = Decision(
                    call._holder, route.api, exchange.status, call.estimate, call.usage
                )
                await areport(self._on_decision, decision)

    async def _holder_of(self, scope: _Message) -> str:
        holder = self._holder(scope) if callable(self._holder) else self._holder
        if isinstance(holder, str):
            return holder
        return holder_name(await holder if inspect.isawaitable(holder) else holder)

    async def _refuse(
        self, error: TokguardError, route: Route, holder: str, call: Call | None, send: _Send
    ) -> None:
        status, headers, body = refuse(error, route.dialect)
        estimate = None if call is None else call.estimate
        try:
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body})
        finally:
            await areport(
                self._on_decision, Decision(holder, route.api, status, estimate, error=error)
            )


class _Exchange:
    """One admitted request, as it passes between the server and the application."""

    def __init__(self, call: Call, receive: _Receive, send: _Send) -> None:
        self._call = call
        self._receive = receive
        self._send = send
        self._reply: Reply | None = None
        self._unsent = math.inf
        self._hung_up = False

    @property
    def status(self) -> int | None:
        return None if self._reply is None else self._reply.status

    async def run(self, app: Callable[..., Awaitable[None]], scope: _Message) -> None:
        crashed = True
        try:
            # In place, as routers do: outer middleware reads what they leave in the scope.
            scope["headers"] = [
                (name, readable_codings(value.decode("latin-1")).encode("latin-1"))
                if name == b"accept-encoding"
                else (name, value)
                for name, value in scope["headers"]
            ]
            await app(scope, self.receive, self.send)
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
            self._reply.feed(chunk := message.get("body", b""))
            self._unsent -= len(chunk)
            if self._unsent <= 0 or not message.get("more_body"):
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
        self._unsent = _declared_length(headers) or math.inf
        if (hold := self._call._hold) is not None:
            # A provider's own headers of these names tell of the gateway's account.
            headers = [pair for pair in headers if pair[0].lower() not in RATE_LIMIT_HEADERS]
            headers += rate_limit_headers(hold._limit, hold._remaining, hold._reset)
        return {**message, "headers": headers}

    async def _settle(self, crashed: bool) -> None:
        reply, status = self._reply, self.status
        failed = crashed or reply is None or not reply.ok
        # An application that gives up on a lost client may say anything, but not that it refused.
        refused = status is not None and 300 <= status < _CLIENT_CLOSED_REQUEST
        await self._call._afinish(failed=refused or (failed and not self._hung_up))


def _header(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> str:
    return b",".join([value for key, value in headers if key.lower() == name]).decode("latin-1")


def _declared_length(headers: Iterable[tuple[bytes, bytes]]) -> float:
    declared = _header(headers, b"content-length")
    return float(declared) if declared.isdecimal() else 0  # `int` refuses very long numbers


async def _read_body(scope: _Message, receive: _Receive, limit: int) -> bytes | None:
    """The whole body, or `None` if the client left before sending it."""
    if _declared_length(scope["headers"]) > limit:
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
