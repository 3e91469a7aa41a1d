"""One request's messages, as they pass between an ASGI server and the application."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from .._core import Shortcut, headers_to_send
from .exchange import BILL_GRACE, Exchange
from .loop import on_asyncio

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[..., Awaitable[None]]

# With these messages the server sends a file itself, and its bytes never pass the middleware.
_FILE_MESSAGES = ("http.response.pathsend", "http.response.zerocopysend")
_POLL = 0.01


def replaying(first: Message, receive: Receive) -> Receive:
    """A server's `receive`, as it was before `first` was read from it."""
    unread = [first]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


class Relay:
    """Calls the application for an exchange, and shows the exchange the response as it goes by.

    `request` is the message with the body that has been read, or `None` if none has.
    """

    def __init__(
        self,
        exchange: Exchange,
        scope: Message,
        request: Message | None,
        receive: Receive,
        send: Send,
    ) -> None:
        self._exchange = exchange
        self._scope = scope
        self._request = request
        self._receive = receive
        self._send = send

        # What the application has yet to receive of the request.
        self._unread: Message | None = None
        # The scope as it was before a router changed it, if the request may be sent again.
        self._unrouted: Message | None = None
        # The messages that the client must not see yet, and what the application raised after them.
        self._kept: list[Message] | None = None
        self._crash: Exception | None = None
        self._started = self._hung_up = False
        # What is left of the response's declared length.
        self._unsent: int | None = None
        self._shortcut: Shortcut | None = None
        # When to stop waiting for the bill, if the client has left just before it.
        self._deadline: float | None = None

    async def call_app(self, app: App) -> bool:
        """Have the application answer once, and settle however that ends.

        Returns whether the client is still waiting, and has seen nothing of the outcome.
        """
        exchange = self._exchange
        self._unread = self._request
        if exchange.may_resend or exchange.edited is not None:
            self._prepare_request()
        send: Send = self.send
        if (call := exchange.call) is not None and call.streams:
            self._shortcut = Shortcut(self, self._send, call)
            send = self._shortcut.send
        try:
            await app(self._scope, self.receive, send)
        except BaseException as error:
            await self.end(error)
            if not isinstance(error, Exception):
                raise
            self._crash = error
        else:
            if not exchange.ended:
                await self.end()
        finally:
            self._shortcut = None  # it refers back to this relay, in a cycle that is not collected
        return not (self._started or self._hung_up) and exchange.may_resend

    async def end(self, error: BaseException | None = None) -> None:
        """Settle, now that the application has returned or has raised `error`."""
        self._hung_up |= self._started and error is not None and _from_lost_client(error)
        await self._exchange.end(hung_up=self._hung_up, error=error)

    def take_over(self, unsent: int | None) -> None:
        """Go on with a `PlainRequest`'s response, of which `unsent` bytes are still to come."""
        self._started, self._unsent = self._exchange.status is not None, unsent

    def _prepare_request(self) -> None:
        scope = self._scope  # changed in place, since outer middleware reads what routers add
        if self._unrouted is None:
            self._unrouted = dict(scope)
        else:
            self._kept = self._crash = None
            scope.clear()
            scope.update(self._unrouted)
        if (body := self._exchange.edited) is not None:
            scope["headers"] = headers_to_send(scope["headers"], len(body))
            self._unread = {"type": "http.request", "body": body, "more_body": False}

    @property
    def unfinished(self) -> bool:
        """Whether there is something to `conclude`."""
        return self._kept is not None or self._crash is not None

    async def conclude(self) -> None:
        """Let the last outcome stand: send what was kept back, and raise what the app raised."""
        await self._release()
        if self._crash is not None:
            raise self._crash

    async def hang_up(self) -> None:
        """Return when the client has gone."""
        if self._request is None or self._request.get("more_body"):
            await asyncio.Future()  # listening would take the rest of an upload from the app
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def receive(self) -> Message:
        if (message := self._unread) is not None:
            self._unread = None
            return message
        if self._kept is not None and self._exchange.ended:
            # A server answers so once the response is over. It cannot know that of a response that
            # was kept back, and an application that listens for a disconnect would wait for ever.
            return {"type": "http.disconnect"}
        message = await self._receive()
        if message["type"] == "http.disconnect":
            # Once the application knows, it stops reading the provider, and the bill is lost.
            while self._exchange.bill_is_next and on_asyncio() and self._grace_left() > 0:
                await asyncio.sleep(_POLL)
            self._hung_up = True
        return message

    def _grace_left(self) -> float:
        self._deadline = self._deadline or time.monotonic() + BILL_GRACE
        return self._deadline - time.monotonic()

    def send(self, message: Message) -> Awaitable[None]:
        """Read a message and pass it on. This is no coroutine, since most messages need none."""
        exchange, kind = self._exchange, message["type"]
        if kind == "http.response.body":
            if type(chunk := message.get("body", b"")) is not bytes:
                chunk = bytes(chunk)
            passed, is_last = exchange.reply.feed(chunk), not message.get("more_body")
            if self._unsent is not None:
                self._unsent -= len(chunk)
                is_last |= self._unsent <= 0
            if is_last:
                passed += exchange.reply.flush()
            if passed is not chunk:
                message = {**message, "body": passed}
            # Settled first, so that a client who has its whole reply also has its refund.
            if is_last and (self._hung_up or not exchange.try_end()):
                return self.end_and_send(message)
            if self._shortcut is not None:
                if self._unsent is None and self._kept is None:
                    exchange.reply.delegate(self._shortcut)
                if exchange.bill_is_next:
                    return self.send_before_bill(message)
        elif kind == "http.response.start":
            headers = exchange.start(message["status"], message.get("headers", ()))
            message, self._unsent = {**message, "headers": headers}, exchange.length or None
            if exchange.reply.keeps_back:
                self._kept = []
        elif kind in _FILE_MESSAGES:
            exchange.reply.lose_track()
            if not message.get("more_body"):
                return self.end_and_send(message)
        if self._kept is not None:
            return self._keep_or_send(message)
        self._started = True
        return self._send(message)

    async def end_and_send(self, message: Message) -> None:
        await self._exchange.end(complete=True, hung_up=self._hung_up)
        await self._keep_or_send(message)

    async def send_before_bill(self, message: Message) -> None:
        """Hide from the application that the client has left, for as long as the bill may take."""
        try:
            await self._keep_or_send(message)
        except OSError:
            if self._grace_left() <= 0:
                raise

    async def _keep_or_send(self, message: Message) -> None:
        self._kept = self._kept or []
        self._kept.append(message)
        if not self._exchange.reply.keeps_back:
            await self._release()

    async def _release(self) -> None:
        kept, self._kept = self._kept, None
        for message in kept or ():
            self._started = True
            await self._send(message)


def _from_lost_client(error: BaseException) -> bool:
    """Whether this is the `OSError` that `send` raises after a hang-up, or a framework's for it."""
    return isinstance(error, OSError) or isinstance(error.__context__, OSError)
