"""Middleware that puts a `Guard` in front of any ASGI application."""

from __future__ import annotations

import inspect
import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from ._arguments import one_of, token_count
from ._budget import Holder
from ._core import Route, find_route
from ._errors import TokguardError
from ._guard import Call, Guard
from ._http.coding import readable_codings, too_large
from ._http.decision import Decision, Listener, areport
from ._http.exchange import LARGE_BODY, Exchange, off_loop, open_body, unread_decision
from ._http.fetch import Fetch, is_fetch
from ._http.options import GivenHolder, as_holder, check_options
from ._http.rate_limits import OPERATOR_PREFIXES
from ._http.refusal import UnmeteredRoute, refuse, standings_of
from ._http.relay import Message, Receive, Relay, Replay, Send, declared_length

__all__ = ["Decision", "GuardMiddleware"]

_BODY_HEADERS = frozenset([b"content-length", b"content-encoding", b"accept-encoding"])
# Stacked middlewares pool their budgets' standings under this key of the scope.
_STANDINGS = "tokguard.standings"
_POLICY_VIOLATION = 1008  # a WebSocket's close code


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
        unmetered: `"pass"` or `"refuse"`, for a paid route whose cost cannot be metered.
    """

    def __init__(
        self,
        app: Callable[..., Awaitable[None]],
        *,
        guard: Guard,
        holder: str
        | Mapping[str, object]
        | Callable[[Any], GivenHolder | Awaitable[GivenHolder]] = "default",
        on_decision: Listener | None = None,
        max_body_bytes: int = 64 << 20,
        include_usage: bool = False,
        unmetered: str = "pass",
    ) -> None:
        check_options(guard, holder, on_decision)
        self.app = app  # by this name, frameworks walk down a stack of middleware
        self._guard = guard
        self._holder = holder
        self._on_decision = on_decision
        self._max_body_bytes = token_count(max_body_bytes, "max_body_bytes")
        self._include_usage = bool(include_usage)
        self._refuses_unmetered = one_of(("pass", "refuse"), unmetered, "unmetered") == "refuse"

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http" or scope["method"].upper() != "POST":
            if scope["type"] == "websocket" and self._refuses_unmetered:
                return await self._guard_websocket(scope, receive, send)
            return await self._free(scope, receive, send)
        if (route := find_route(scope["path"])) is None:
            return await self._free(scope, receive, send)
        if route.api is None and not route.needs_body:
            return await self._unmetered(route, scope, receive, send)

        limit = self._max_body_bytes
        length, coding, accepted = _body_headers(scope["headers"])
        try:
            if length > limit:
                raise too_large(limit)
            chunks, size = [], 0
            while True:
                if (message := await receive())["type"] != "http.request":
                    return None  # the client left before it had sent the whole body
                chunks.append(chunk := message.get("body", b""))
                if (size := size + len(chunk)) > limit:
                    raise too_large(limit)
                if not message.get("more_body"):
                    break
            given = chunks, coding, limit, route, scope["path"]
            large = coding or size >= LARGE_BODY
            body, request, found = await off_loop(open_body, *given) if large else open_body(*given)
            chunks.clear()
        except TokguardError as error:
            return await self._refuse_unread(error, route, scope, send)
        if found is None:
            return await self.app(scope, Replay(body, receive).receive, send)
        if found.api is None:
            return await self._unmetered(found, scope, Replay(body, receive).receive, send)

        if accepted and (readable := readable_codings(accepted)) != accepted:
            _replace_headers(scope, {b"accept-encoding": readable.encode("latin-1")})
        holder = await self._holder_of(scope)
        exchange = Exchange(self._guard, found, request, holder, self._include_usage)
        await self._serve(exchange, body, scope, receive, send)

    async def _serve(
        self, exchange: Exchange, body: bytes, scope: Message, receive: Receive, send: Send
    ) -> None:
        """Pass the request on, and again in a shorter form for as long as it is too long."""
        standings = scope.setdefault(_STANDINGS, [])
        relay = refusal = status = None
        try:
            while True:
                try:
                    if relay is None:
                        large = len(exchange.request) >= LARGE_BODY
                        call = await off_loop(exchange.admit) if large else exchange.admit()
                    await call.__aenter__()
                except TokguardError as error:
                    refusal = error
                    break
                unrouted = dict(scope) if exchange.may_resend else scope  # routers change it
                may_edit = call.edits or self._include_usage
                sent = (may_edit and _edited_body(exchange, call, scope)) or body
                relay = Relay(exchange, call, sent, receive, send, standings)
                if await relay.run(self.app, scope):
                    return
                shorter = await off_loop(exchange.admit_again) if relay.overflowed else None
                if shorter is None:
                    return await relay.conclude()
                call = shorter
                scope.clear()
                scope.update(unrouted)

            standings += standings_of(refusal)
            status, headers, text = refuse(refusal, exchange.route.dialect)
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": text})
        finally:  # a cancelled task may be cancelled again while it waits for the store
            if self._on_decision is not None and (relay or refusal):
                status = status or (relay.status if relay else None)
                await areport(self._on_decision, exchange.decision(status, refusal))

    async def _holder_of(self, scope: Message) -> Holder:
        holder = self._holder(scope) if callable(self._holder) else self._holder
        if not isinstance(holder, (str, bytes)) and inspect.isawaitable(holder):
            holder = await holder
        return as_holder(holder)

    def _free(self, scope: Message, receive: Receive, send: Send) -> Awaitable[None]:
        """Pass on a request that costs nothing, though it may fetch an earlier call's bill."""
        if scope["type"] == "http" and is_fetch(self._guard, scope["method"], scope["path"]):
            return self._fetch(scope, receive, send)
        return self.app(scope, receive, send)

    async def _fetch(self, scope: Message, receive: Receive, send: Send) -> None:
        fetch: Fetch | None = None
        unsent = math.inf

        async def read_and_send(message: Message) -> None:
            nonlocal fetch, unsent
            if message["type"] == "http.response.start":
                message = {**message, "headers": list(message.get("headers", ()))}
                length, coding, _ = _body_headers(message["headers"])
                fetch = Fetch(self._guard, lambda: self._holder_of(given), coding)
                unsent = length or math.inf
            elif message["type"] == "http.response.body" and fetch is not None:
                unsent -= len(fetch.feed(message.get("body", b"")))
                if unsent <= 0 or not message.get("more_body"):
                    await fetch.end(blocking=False)  # before the client can act on the reply
            await send(message)

        if accepted := _body_headers(scope["headers"])[2]:
            readable = readable_codings(accepted).encode("latin-1")
            _replace_headers(scope, {b"accept-encoding": readable})
        given = dict(scope)  # routers change it
        try:
            await self.app(scope, receive, read_and_send)
        finally:
            if fetch is not None:
                await fetch.end(blocking=False)

    async def _unmetered(self, route: Route, scope: Message, receive: Receive, send: Send) -> None:
        async def send_without_limits(message: Message) -> None:
            if message["type"] == "http.response.start":
                given = message.get("headers", ())
                kept = [pair for pair in given if not pair[0].lower().startswith(OPERATOR_PREFIXES)]
                message = {**message, "headers": kept}
            await send(message)

        if self._refuses_unmetered:
            await self._refuse_unread(UnmeteredRoute(), route, scope, send)
        else:
            budgeted = self._guard._budgets is not None
            await self.app(scope, receive, send_without_limits if budgeted else send)

    async def _guard_websocket(self, scope: Message, receive: Receive, send: Send) -> None:
        """No WebSocket is metered, even on a path where a POST would be."""
        if (route := find_route(scope["path"])) is None or route.needs_body:
            return await self.app(scope, receive, send)
        await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        decision = unread_decision(route, await self._holder_of(scope), 403, UnmeteredRoute())
        await areport(self._on_decision, decision)

    async def _refuse_unread(
        self, error: TokguardError, route: Route, scope: Message, send: Send
    ) -> None:
        holder = await self._holder_of(scope)
        status, headers, body = refuse(error, route.dialect)
        try:
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body})
        finally:
            await areport(self._on_decision, unread_decision(route, holder, status, error))


def _body_headers(headers: Iterable[tuple[bytes, bytes]]) -> tuple[float, str, str]:
    """Content-Length or 0, Content-Encoding and Accept-Encoding, in one pass."""
    length, coding, accepted = 0.0, "", ""
    for name, value in headers:
        if (name := name.lower()) not in _BODY_HEADERS:
            continue
        if name == b"content-length":
            length = declared_length(value)
        elif name == b"content-encoding":
            coding += ("," if coding else "") + value.decode("latin-1")
        else:
            accepted += ("," if accepted else "") + value.decode("latin-1")
    return length, coding, accepted


def _edited_body(exchange: Exchange, call: Call, scope: Message) -> bytes | None:
    """The body to send if it is not the client's own. The scope's headers are made to match it."""
    if (edited := exchange.edited_body(call)) is not None:
        changed = dict.fromkeys([b"content-encoding", b"transfer-encoding"], b"")
        changed[b"content-length"] = b"%d" % len(edited)
        if exchange.hides_usage:
            changed[b"accept-encoding"] = b"identity"
        _replace_headers(scope, changed)
    return edited


def _replace_headers(scope: Message, changed: dict[bytes, bytes]) -> None:
    """Set request headers, or remove those whose value is empty."""
    # In place, as routers do: outer middleware reads what they leave in the scope.
    others = [pair for pair in scope["headers"] if pair[0].lower() not in changed]
    scope["headers"] = others + [pair for pair in changed.items() if pair[1]]
