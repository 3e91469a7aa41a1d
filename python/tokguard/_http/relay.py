"""An admitted call's messages, as they pass between an ASGI server and the application."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from .._guard import Call
from .exchange import Exchange
from .rate_limits import OPERATOR_PREFIXES, Standing, rate_limit_headers
from .reply import Reply

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_CLIENT_CLOSED_REQUEST = 499
_BODY_HEADERS = (b"content-length", b"content-encoding")


class Replay:
    """A server's `receive`, as it was before the body was read from it."""

    __slots__ = ("_body", "_receive", "hung_up")

    def __init__(self, body: bytes, receive: Receive) -> None:
        self.hung_up = False
        self._body: bytes | None = body
        self._receive = receive

    async def receive(self) -> Message:
        if (body := self._body) is not None:
            self._body = None
            return {"type": "http.request", "body": body, "more_body": False}
        return await self._after_body()

    async def _after_body(self) -> Message:
        message = await self._receive()
        self.hung_up |= message["type"] == "http.disconnect"
        return message


class Relay(Replay):
    """Reads the response as it goes by, and keeps it back while it may be a reason to resend.

    Attributes:
        status: The response's status, once there is one.
        overflowed: Whether the provider said that the request is too long, and the client has yet
            to hear of it.
    """

    __slots__ = (
        "_call",
        "_crash",
        "_exchange",
        "_kept",
        "_reply",
        "_send",
        "_sent",
        "_standings",
        "_unsent",
        "overflowed",
        "status",
    )

    def __init__(
        self,
        exchange: Exchange,
        call: Call,
        body: bytes,
        receive: Receive,
        send: Send,
        standings: list[Standing],
    ) -> None:
        self.status: int | None = None
        self.hung_up = self.overflowed = self._sent = False
        self._crash: Exception | None = None
        self._reply: Reply | None = None
        self._kept: list[Message] | None = None
        self._unsent = math.inf
        self._body = body
        self._receive = receive
        self._exchange = exchange
        self._call = call
        self._send = send
        self._standings = standings

    async def run(self, app: Callable[..., Awaitable[None]], scope: Message) -> bool:
        """Call the application, and settle the call however that ends.

        Returns whether the client has had all of the outcome, so that there is none to `conclude`.
        """
        call = self._call
        try:
            await app(scope, self.receive, self.send)
        except Exception as error:
            self._crash = error
            call._read_error(error)  # an application may let its SDK's error through
        except BaseException:
            self.hung_up = True
            raise
        finally:
            if not call._ended:
                await call._afinish(self._failed())
        self.overflowed = call._overflow is not None and not (self._sent or self.hung_up)
        return self._sent and self._crash is None and self._kept is None

    async def conclude(self) -> None:
        """Let this be the outcome: send what was kept back, and raise what the application did."""
        if self._kept is not None:
            await self._release()
        if self._crash is not None:
            raise self._crash

    async def send(self, message: Message) -> None:
        kind, reply, call = message["type"], self._reply, self._call
        if kind == "http.response.start":
            message = self._start(message)
        elif kind == "http.response.body" and reply is not None:
            passed = reply.feed(chunk := message.get("body", b""))
            self._unsent -= len(chunk)
            if (self._unsent <= 0 or not message.get("more_body")) and not call._ended:
                if reply.may_be_overflow or reply.rewrites:
                    passed += reply.end()
                # Settled first, so that a client who has its whole reply also has its refund.
                await call._afinish(self._failed(), reply.ok and not self.hung_up)
            if reply.rewrites:
                message = {**message, "body": passed}

        if self._kept is not None:
            self._kept.append(message)
            assert self._reply is not None
            if not self._reply.may_be_overflow and call._overflow is None:
                await self._release()
            return
        self._sent = True
        try:
            await self._send(message)
        except OSError:
            self.hung_up = True
            raise

    async def _after_body(self) -> Message:
        if self._kept is not None and self._call._ended:
            # The server says this once a response is over, but it has not seen this one.
            return {"type": "http.disconnect"}
        return await super()._after_body()

    async def _release(self) -> None:
        kept, self._kept = self._kept, None
        try:
            for message in kept or ():
                self._sent = True
                await self._send(message)
        except OSError:
            self.hung_up = True
            raise

    def _failed(self) -> bool:
        """Whether the call went wrong on the gateway's side, and not on the client's."""
        status = self.status or 500
        # An application that gives up on a lost client may say anything, but not that it refused.
        refused = 300 <= status < _CLIENT_CLOSED_REQUEST
        return refused or ((self._crash is not None or status >= 300) and not self.hung_up)

    def _start(self, message: Message) -> Message:
        exchange, hold = self._exchange, self._call._hold
        headers, coding = [], ""
        for pair in message.get("headers", ()):
            name = pair[0].lower()
            if name == b"content-length":
                self._unsent = declared_length(pair[1]) or math.inf
            elif name == b"content-encoding":
                coding += ("," if coding else "") + pair[1].decode("latin-1")
            elif hold is not None and name.startswith(OPERATOR_PREFIXES):
                continue
            headers.append(pair)

        self.status = status = message["status"]
        self._reply = reply = exchange.begin_reply(self._call, status, coding)
        dialect = exchange.route.dialect
        if dialect == "aws":
            reply.feed_headers(headers)
        if reply.rewrites:
            headers = [pair for pair in headers if pair[0].lower() not in _BODY_HEADERS]
        if hold is not None:
            self._standings += hold.standings()
            headers += rate_limit_headers(self._standings, dialect)
        if reply.may_be_overflow and exchange.may_resend:
            self._kept = []
        return {**message, "headers": headers}


def declared_length(value: bytes) -> float:
    """A Content-Length, or 0. It is a float because `int` refuses very long numbers."""
    return float(value) if value.isdigit() else 0
