"""Charging each response on a provider's WebSocket, as its messages pass through ASGI."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable

from .._core import Route, find_route, read_socket_event
from .._errors import TokguardError
from .exchange import Exchange
from .loop import LARGE_BODY
from .options import Options
from .relay import App, Message, Receive, Send

_POLICY_VIOLATION = 1008  # a WebSocket's close code
_OK = 200


class Socket:
    """One connection, with an `Exchange` for each response on it.

    Args:
        model: The session's model, as the URL names it.
        served_model: From the name that a client asks for to the model that will serve.
        in_flight: The middleware's exchanges, which it settles at shutdown.
    """

    def __init__(
        self,
        options: Options,
        route: Route,
        scope: Message,
        model: str | None,
        served_model: Callable[[Message, str | None], Awaitable[str | None]],
        in_flight: set[Exchange],
    ) -> None:
        self._options = options
        self._route = route
        self._scope = scope
        self._model = model
        self._served_model = served_model
        self._in_flight = in_flight
        # The responses that the client has asked for, and those that have begun; oldest first.
        self._asked: deque[Exchange] = deque()
        self._begun: deque[Exchange] = deque()
        # Events that bill work outside any response, such as a transcript. They are charged between
        # responses, since a response may hold the last slot of a `concurrent` budget.
        self._bills: deque[bytes] = deque()
        self._closed = False

    async def run(self, app: App, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._holder = await self._options.holder_of(self._scope)
        if self._route.billing != "reply":
            return await self._run_unmetered(app)
        if self._model is not None and not await self._has_room():
            return await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        try:
            await app(self._scope, self.receive, self.send)
        finally:
            for exchange in (*self._asked, *self._begun):
                await self._settle(exchange, complete=False)
            await self._charge_bills()

    async def _run_unmetered(self, app: App) -> None:
        exchange = await self._exchange(self._route, b"", self._model)
        try:
            if await self._admit(exchange) is None:
                await app(self._scope, self._receive, self._send)
            else:
                await self._send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        finally:
            await exchange.report()

    async def _has_room(self) -> bool:
        """Whether a response would be admitted now. To ask costs a request, but no tokens."""
        exchange = await self._exchange(self._route, b"", self._model)
        if await self._admit(exchange) is not None:
            return False
        await exchange.end()
        return True

    async def receive(self) -> Message:
        while not self._closed:
            message = await self._receive()
            kind, model = read_socket_event(data := _data_of(message))
            if kind == "setup":
                self._model = model
            if kind not in ("request", "prompt"):
                return message
            # A whole request is counted and held for, as it would be over HTTP.
            route = find_route("/v1/responses") if kind == "request" else None
            exchange = await self._exchange(route or self._route, data, model or self._model)
            if (refusal := await self._admit(exchange)) is not None:
                await self._send({"type": "websocket.send", "text": refusal})
                continue
            self._asked.append(exchange)
            self._in_flight.add(exchange)
            if exchange.call is not None and exchange.call.edits:
                return {"type": "websocket.receive", "text": exchange.call.request.decode()}
            return message
        return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}

    async def send(self, message: Message) -> None:
        kind = read_socket_event(data := _data_of(message))[0]
        if kind == "start" or (kind in ("output", "end") and not self._begun):
            if (refusal := await self._begin()) is not None:
                # The provider began unasked. It stops when the socket closes.
                return await self._close(refusal)
        elif kind == "error" and self._asked and not self._begun:
            await self._settle(self._asked.popleft(), complete=False, error=data)

        if kind == "bill":
            self._bills.append(data)
        elif self._begun and data:
            self._begun[0].reply.feed(data)
            if kind == "end":
                await self._settle(self._begun.popleft(), complete=True)
        is_due = self._bills and not (self._asked or self._begun)
        refusal = await self._charge_bills() if is_due else None
        if not self._closed:
            await self._send(message)
        if refusal is not None:
            await self._close(refusal)

    async def _begin(self) -> str | None:
        """Start to read a response. Returns the event that refuses one that nobody asked for."""
        if self._asked:
            exchange = self._asked.popleft()
        else:
            exchange = await self._exchange(self._route, b"", self._model)
            if (refusal := await self._admit(exchange)) is not None:
                return refusal
            self._in_flight.add(exchange)
        exchange.start(_OK, ())
        self._begun.append(exchange)
        return None

    async def _charge_bills(self) -> str | None:
        """Returns the event that refuses a bill, if the account has no room."""
        while self._bills:
            bill, exchange = (
                self._bills.popleft(),
                await self._exchange(self._route, b"", self._model),
            )
            if (refusal := await self._admit(exchange)) is not None:
                return refusal
            exchange.start(_OK, ())
            exchange.reply.feed(bill)
            await self._settle(exchange, complete=True)
        return None

    async def _close(self, refusal: str) -> None:
        if not self._closed:
            self._closed = True
            await self._send({"type": "websocket.send", "text": refusal})
            await self._send({"type": "websocket.close", "code": _POLICY_VIOLATION})

    async def _exchange(self, route: Route, request: bytes, model: str | None) -> Exchange:
        exchange = Exchange(self._options, route, request, self._holder)
        exchange.large, exchange.in_session = len(request) >= LARGE_BODY, True
        exchange.model = await self._served_model(self._scope, model)
        return exchange

    async def _admit(self, exchange: Exchange) -> str | None:
        """The event that refuses the exchange, or `None` if it is admitted."""
        try:
            await exchange.admit()
        except TokguardError as error:
            refusal = exchange.refuse(error)
            await exchange.report()
            return refusal.event
        return None

    async def _settle(self, exchange: Exchange, complete: bool, error: bytes = b"") -> None:
        try:
            if error:
                exchange.start(400, ())
                exchange.reply.feed(error)
            await exchange.end(complete=complete, hung_up=not complete)
        finally:
            await exchange.report()
            self._in_flight.discard(exchange)


def _data_of(message: Message) -> bytes:
    text = message.get("text")
    return text.encode(errors="replace") if text else bytes(message.get("bytes") or b"")
