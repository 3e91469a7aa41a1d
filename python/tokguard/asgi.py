"""Middleware that puts a `Guard` in front of any ASGI application."""

from __future__ import annotations

import inspect
import math
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any

from ._budget import token_count
from ._errors import TokguardError
from ._guard import Call, Guard
from ._http.coding import inflate_request, readable_codings, too_large
from ._http.decision import Decision, Listener, areport
from ._http.options import Holder, check_options, holder_name
from ._http.refusal import RATE_LIMIT_HEADERS, rate_limit_headers, refuse
from ._http.reply import Reply
from ._http.routes import Route, find_route

__all__ = ["Decision", "GuardMiddleware"]

_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]

_CLIENT_CLOSED_REQUEST = 499
_BODY_HEADERS = frozenset([b"content-length", b"content-encoding", b"accept-encoding"])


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

        call, holder, limit = None, None, self._max_body_bytes
        length, coding, accepted = _body_headers(scope["headers"])
        try:
            if length > limit:
                raise too_large(limit)
            if (body := await _read_body(receive, limit)) is None:
                return None
            request = inflate_request(body, coding, limit) if coding else body
            if route.covers(request):
                holder = await self._holder_of(scope)
                call = self._guard.admit(request, holder=holder, model=route.model, api=route.api)
                await call.__aenter__()
            del request  # an inflated copy need not last as long as the response
        except TokguardError as error:
            holder = await self._holder_of(scope) if holder is None else holder
            return await self._refuse(error, route, holder, call, send)

        if call is None:
            return await self.app(scope, _Replay(body, receive).receive, send)
        exchange, crashed = _Exchange(call, body, receive, send), True
        try:
            if accepted and (readable := readable_codings(accepted)) != accepted:
                _accept_only(readable, scope)
            await self.app(scope, exchange.receive, exchange.send)
            crashed = False
        except BaseException as error:
            exchange.hung_up |= not isinstance(error, Exception)
            raise
        finally:
            try:
                if not call._ended:
                    await call._afinish(failed=exchange.failed(crashed))
            finally:  # a cancelled task may be cancelled again while it waits for the store
                if self._on_decision is not None:
                    outcome = exchange.status, call.estimate, call.usage
                    await areport(self._on_decision, Decision(call._holder, route.api, *outcome))

    async def _holder_of(self, scope: _Message) -> str:
        holder = self._holder(scope) if callable(self._holder) else self._holder
        if not isinstance(holder, (str, bytes)) and inspect.isawaitable(holder):
            holder = await holder
        return holder_name(holder)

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


class _Replay:
    """A server's `receive`, as it was before the body was read from it."""

    hung_up = False

    def __init__(self, body: bytes, receive: _Receive) -> None:
        self._body: bytes | None = body
        self._receive = receive

    async def receive(self) -> _Message:
        body, self._body = self._body, None
        if body is not None:
            return {"type": "http.request", "body": body, "more_body": False}
        message = await self._receive()
        self.hung_up |= message["type"] == "http.disconnect"
        return message


class _Exchange(_Replay):
    """One admitted request, as it passes between the server and the application."""

    status: int | None = None
    _reply: Reply | None = None
    _unsent = math.inf

    def __init__(self, call: Call, body: bytes, receive: _Receive, send: _Send) -> None:
        super().__init__(body, receive)
        self._call = call
        self._send = send

    async def send(self, message: _Message) -> None:
        kind = message["type"]
        if kind == "http.response.start":
            message = self._start(message)
        elif kind == "http.response.body" and self._reply is not None:
            self._reply.feed(chunk := message.get("body", b""))
            self._unsent -= len(chunk)
            if self._unsent <= 0 or not message.get("more_body"):
                # First, so that a client who has its whole reply also has its refund.
                await self._call._afinish(failed=self.failed(crashed=False))
        try:
            await self._send(message)
        except OSError:
            self.hung_up = True
            raise

    def failed(self, crashed: bool) -> bool:
        """Whether the call went wrong on the gateway's side, and not on the client's."""
        status = self.status or 500
        # An application that gives up on a lost client may say anything, but not that it refused.
        refused = 300 <= status < _CLIENT_CLOSED_REQUEST
        return refused or ((crashed or status >= 300) and not self.hung_up)

    def _start(self, message: _Message) -> _Message:
        headers = list(message.get("headers", ()))
        length, coding, _ = _body_headers(headers)
        self.status = status = message["status"]
        self._reply = Reply(self._call, status, coding)
        self._unsent = length or math.inf
        if (hold := self._call._hold) is not None:
            # A provider's own headers of these names tell of the gateway's account.
            headers = [pair for pair in headers if pair[0].lower() not in RATE_LIMIT_HEADERS]
            if standings := hold.standings():
                headers += rate_limit_headers(*min(standings, key=lambda each: each.remaining)[1:])
        return {**message, "headers": headers}


def _body_headers(headers: Iterable[tuple[bytes, bytes]]) -> tuple[float, str, str]:
    """Content-Length or 0, Content-Encoding and Accept-Encoding, in one pass."""
    length, coding, accepted = 0.0, "", ""
    for name, value in headers:
        if (name := name.lower()) not in _BODY_HEADERS:
            continue
        if name == b"content-length":
            length = float(value) if value.isdigit() else 0  # `int` refuses very long numbers
        elif name == b"content-encoding":
            coding += ("," if coding else "") + value.decode("latin-1")
        else:
            accepted += ("," if accepted else "") + value.decode("latin-1")
    return length, coding, accepted


def _accept_only(codings: str, scope: _Message) -> None:
    # In place, as routers do: outer middleware reads what they leave in the scope.
    others = [pair for pair in scope["headers"] if pair[0].lower() != b"accept-encoding"]
    scope["headers"] = [*others, (b"accept-encoding", codings.encode("latin-1"))]


async def _read_body(receive: _Receive, limit: int) -> bytes | None:
    """The whole body, or `None` if the client left before sending it."""
    chunks, size = [], 0
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > limit:
            raise too_large(limit)
        if not message.get("more_body"):
            return b"".join(chunks)
    return None
