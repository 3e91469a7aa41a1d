"""The commonest request through the middleware, served without building an `Exchange`.

That is a call with no stream and no edit, whose budgets are in this process and whose reply is an
uncompressed success. The reply only has to be fed to the call, and the call settled. At the first
sign of anything else, the request gets an `Exchange` and a `Relay`, which do the rest.

The middleware adds 5.4 microseconds to a short chat in this way, and 8.3 with an `Exchange`.
"""

from __future__ import annotations

from .._core import PlainCore
from .exchange import Exchange
from .options import Options
from .relay import Message, Receive, Relay


class PlainRequest(PlainCore):
    """The `receive` and `send` that the application gets for a call that has been entered.

    Whoever makes one sets `options`, `server_receive`, and `unread` to the request's message.
    """

    __slots__ = ("_exchange", "_relay", "options", "server_receive", "unread")

    options: Options
    server_receive: Receive
    unread: Message | None

    async def receive(self) -> Message:
        if (message := self.unread) is None:
            return await self.relay().receive()
        self.unread = None
        return message

    def relay(self) -> Relay:
        """The relay for the rest of the request, which takes over from where this has got to."""
        if not self.has_relay:
            self._exchange = Exchange(self.options, self.route, b"", self.call.holder)
            self._exchange.take_over(self.call, self.standings, self.status)
            self._exchange.ended = self.ended
            self._relay = Relay(self._exchange, {}, None, self.server_receive, self.server_send)
            self._relay.take_over(self.unsent)
            self.has_relay = True
        return self._relay

    def exchange(self) -> Exchange:
        self.relay()
        return self._exchange

    async def abandon(self) -> None:
        await self.exchange().abandon()
