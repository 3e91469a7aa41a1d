"""Middleware that puts a `Guard` in front of any ASGI application."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache, partial
from typing import Any
from urllib.parse import parse_qs

from ._arguments import one_of, token_count
from ._budget import Holder
from ._core import (
    CountRoute,
    Refusal,
    RequestHead,
    Route,
    find_count_route,
    find_route,
    find_socket_route,
    headers_to_send,
    plain_route,
)
from ._errors import TokguardError
from ._guard import Decision, Guard, Listener
from ._http.coding import inflate_request, too_large
from ._http.exchange import SENDING, Exchange, Headers
from ._http.fetch import Fetch, is_fetch
from ._http.lifespan import run_lifespan
from ._http.loop import LARGE_BODY, off_loop
from ._http.options import GivenHolder, Options
from ._http.plain import PlainRequest
from ._http.relay import App, Message, Receive, Relay, Send, replaying
from ._http.websocket import Socket

__all__ = ["Decision", "GuardMiddleware"]

# Stacked middlewares pool their budgets' standings under this key of the scope.
_STANDINGS = "tokguard.standings"
_route_of = lru_cache(maxsize=256)(find_route)


class GuardMiddleware:
    """Admits each request to a paid route through a guard, and settles it from the response.

    Args:
        app: The application to guard.
        guard: The `Guard`.
        holder: Who pays: a name, a mapping, or a function (sync or async) from the ASGI scope to
            either.
        on_decision: A function (sync or async) that gets a `Decision` when each request is over.
        max_body_bytes: The largest body, both as sent and once inflated.
        include_usage: Whether to ask for the usage of a Chat stream whose client did not. The
            added chunk is hidden from that client.
        unmetered: `"pass"` or `"refuse"`, for a paid route whose cost cannot be seen. With `None`
            it is refused under an enforced quota, and otherwise passes.
        model: A function (sync or async) from the scope and the requested model's name to the
            model that the application will serve the request with.
        count_tokens: `"answer"` to answer the providers' count routes from the estimate, or
            `"pass"` to leave them to the application.
    """

    def __init__(
        self,
        app: App,
        *,
        guard: Guard,
        holder: str
        | Mapping[str, object]
        | Callable[[Any], GivenHolder | Awaitable[GivenHolder]] = "default",
        on_decision: Listener | None = None,
        max_body_bytes: int = 64 << 20,
        include_usage: bool = True,
        unmetered: str | None = None,
        model: Callable[[Any, str], str | Awaitable[str | None] | None] | None = None,
        count_tokens: str = "pass",
    ) -> None:
        if not (model is None or callable(model)):
            raise TypeError(
                "model must be a function of the scope and the requested name, such as "
                f"`lambda scope, name: 'gpt-5'`, not {type(model).__name__}"
            )
        self.app = app  # frameworks follow this attribute down a stack of middleware
        self._options = Options(guard, holder, on_decision, include_usage, unmetered)
        self._named_holder = holder if isinstance(holder, str) else None
        self._has_budgets = guard.has_budgets
        self._max_body_bytes = token_count(max_body_bytes, "max_body_bytes")
        self._model = model
        self._answers_counts = one_of(("pass", "answer"), count_tokens, "count_tokens") == "answer"
        self._in_flight: set[Any] = set()  # each an `Exchange` or a `PlainRequest`
        # The largest body that may go as a `PlainRequest`; zero if none may.
        may_differ = model is not None or self._options.trims
        self._plain_bytes = 0 if may_differ else min(self._max_body_bytes, LARGE_BODY - 1)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        """Serve a plain request here, and any other with `_serve`."""
        most, options = self._plain_bytes, self._options
        route = plain_route(scope, _route_of, most) if most else None
        if route is None or SENDING.get() is not None:
            return await self._serve(scope, receive, send)
        message = await receive()
        body = message.get("body", b"")
        if message.get("more_body") or not 0 < len(body) <= most:
            return await self._serve(scope, replaying(message, receive), send)
        holder = self._named_holder or await options.holder_of(scope)
        try:
            call = options.guard.admit(body, holder=holder, model=route.model, api=route.api)
        except TokguardError as error:
            return await self._refuse_unread(error, route, holder, send)
        if call.streams or call.edits or not call.try_enter():
            exchange = Exchange(options, route, body, holder)
            exchange.call = call
            return await self._run(exchange, message, scope, receive, send)

        standings = scope.setdefault(_STANDINGS, []) if self._has_budgets else None
        plain = PlainRequest(call, route, standings, send)
        plain.options, plain.server_receive, plain.unread = options, receive, message
        self._in_flight.add(plain)
        token = SENDING.set(plain)
        try:
            await self.app(scope, plain.receive, plain.send)
            if not plain.ended:
                await plain.relay().end()
        except BaseException as error:
            await plain.relay().end(error)
            raise
        finally:
            plain.ended = True
            SENDING.reset(token)
            try:
                if options.on_decision is not None:
                    await plain.exchange().report()
            finally:
                self._in_flight.discard(plain)

    async def _serve(self, scope: Message, receive: Receive, send: Send) -> None:
        is_post = scope["type"] == "http" and scope["method"].upper() == "POST"
        if not is_post or (route := _route_of(scope["path"])) is None:
            return await self._serve_other(scope, receive, send)

        head = RequestHead(scope["headers"])
        message, request = None, b""
        if route.api is not None or route.needs_body:
            try:
                if (message := await self._read_body(head, route, receive)) is None:
                    return None  # the client left before it had sent the whole body
                request = message.get("body", b"")
                if head.coding is not None or route.needs_body:
                    request, found = await self._open(request, head, route, scope["path"])
                    if found is None:
                        return await self._serve_other(scope, replaying(message, receive), send)
                    route = found
            except TokguardError as error:
                holder = await self._options.holder_of(scope)
                return await self._refuse_unread(error, route, holder, send)

        holder = self._named_holder or await self._options.holder_of(scope)
        exchange = Exchange(self._options, route, request, holder)
        exchange.signed, exchange.large = head.signed, len(request) >= LARGE_BODY
        if self._model is not None:
            name_of = partial(route.requested_model, request)
            requested = await off_loop(name_of) if exchange.large else name_of()
            exchange.model = await self._served_model(scope, requested)
        if head.accepts_unreadable and route.billing in ("request", "reply"):
            scope["headers"] = headers_to_send(scope["headers"])
        await self._run(exchange, message, scope, receive, send)

    async def _run(
        self,
        exchange: Exchange,
        message: Message | None,
        scope: Message,
        receive: Receive,
        send: Send,
    ) -> None:
        """Have the application answer an exchange, or refuse it."""
        if self._has_budgets:
            exchange.standings = scope.setdefault(_STANDINGS, [])

        relay = Relay(exchange, scope, message, receive, send)
        self._in_flight.add(exchange)
        try:
            refusal = await exchange.run(partial(relay.call_app, self.app), relay.hang_up)
            if refusal is not None:
                await _send_refusal(refusal, send)
            elif relay.unfinished:
                await relay.conclude()
        finally:
            try:
                if self._options.on_decision is not None:
                    await exchange.report()
            finally:
                self._in_flight.discard(exchange)

    async def _read_body(
        self, head: RequestHead, route: Route | None, receive: Receive
    ) -> Message | None:
        """The body as one message, or the start of a large upload that is charged by its reply."""
        limit = self._max_body_bytes
        if head.length > limit and (route is None or route.billing != "reply"):
            raise too_large(limit)
        chunks, size = [], 0
        while (message := await receive())["type"] == "http.request":
            chunks.append(chunk := message.get("body", b""))
            size, more = size + len(chunk), message.get("more_body", False)
            if size > limit and (route is None or route.billing != "reply"):
                raise too_large(limit)
            if not more and len(chunks) == 1:
                return message
            if size > limit or not more:
                return {"type": "http.request", "body": b"".join(chunks), "more_body": more}
        return None

    async def _open(
        self, body: bytes, head: RequestHead, route: Route, path: str
    ) -> tuple[bytes, Route | None]:
        """The inflated body, and the route as that body shows it to be."""
        if head.coding is not None:
            body = await off_loop(inflate_request, body, head.coding, self._max_body_bytes)
        if not route.needs_body:
            return body, route
        large = len(body) >= LARGE_BODY
        return body, await off_loop(find_route, path, body) if large else find_route(path, body)

    async def _served_model(self, scope: Message, requested: str | None) -> str | None:
        if self._model is None or requested is None:
            return requested
        served = self._model(scope, requested)
        if inspect.isawaitable(served):
            served = await served
        if not (served is None or isinstance(served, str)):
            raise TypeError(f"model must return a model's name, not {type(served).__name__}")
        return served or requested

    async def _refuse_unread(
        self, error: TokguardError, route: Route, holder: Holder, send: Send
    ) -> None:
        exchange = Exchange(self._options, route, b"", holder)
        try:
            await _send_refusal(exchange.refuse(error), send)
        finally:
            await exchange.report()

    def _serve_other(self, scope: Message, receive: Receive, send: Send) -> Awaitable[None]:
        """Serve anything but a POST to a paid route."""
        options, kind = self._options, scope["type"]
        if kind == "http":
            method, path = scope["method"], scope["path"]
            if is_fetch(options, method, path):
                return self._fetch(scope, receive, send)
            if self._answers_counts and method == "POST" and (route := find_count_route(path)):
                return self._count(route, scope, receive, send)
        elif kind == "websocket" and (socket := self._socket(scope)) is not None:
            return socket.run(self.app, receive, send)
        elif kind == "lifespan" and (self._has_budgets or options.on_decision is not None):
            return run_lifespan(self.app, scope, receive, send, options.guard, self._in_flight)
        return self.app(scope, receive, send)

    def _socket(self, scope: Message) -> Socket | None:
        query = parse_qs(scope.get("query_string", b"").decode("latin-1"))
        model = (query.get("model") or query.get("deployment") or [None])[-1]
        if (route := find_socket_route(scope.get("path", ""), model is not None)) is None:
            return None
        return Socket(self._options, route, scope, model, self._served_model, self._in_flight)

    async def _fetch(self, scope: Message, receive: Receive, send: Send) -> None:
        if RequestHead(scope["headers"]).accepts_unreadable:
            scope["headers"] = headers_to_send(scope["headers"])
        fetch = Fetch(self._options, dict(scope))  # a copy, since routers change the scope
        relay = Relay(fetch, scope, None, receive, send)
        await relay.call_app(self.app)
        await relay.conclude()

    async def _count(self, route: CountRoute, scope: Message, receive: Receive, send: Send) -> None:
        """Answer a count route. It is free, and the application never sees it."""
        options, head = self._options, RequestHead(scope["headers"])
        try:
            if (message := await self._read_body(head, None, receive)) is None:
                return
            body = message.get("body", b"")
            if head.coding is not None:
                body = await off_loop(inflate_request, body, head.coding, self._max_body_bytes)
            question = await off_loop(route.question, body)
            count = partial(
                options.guard.estimate,
                question.request,
                holder=await options.holder_of(scope),
                model=await self._served_model(scope, question.model),
                api=question.api,
            )
            answer = route.answer((await off_loop(count)).tokens)
        except TokguardError as error:
            return await _send_refusal(Refusal(error, route.dialect), send)
        await _send_json(200, [], answer, send)


def _send_refusal(refusal: Refusal, send: Send) -> Awaitable[None]:
    return _send_json(refusal.status, refusal.headers, refusal.body, send)


async def _send_json(status: int, headers: Headers, body: bytes, send: Send) -> None:
    headers += (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
