"""Settling the calls that are in flight when an ASGI server shuts down."""

from __future__ import annotations

import asyncio
import logging
import time

from .._guard import Guard
from .exchange import Exchange
from .loop import on_asyncio
from .relay import App, Message, Receive, Send

_log = logging.getLogger("tokguard")

# A server cancels its requests before it shuts down. They get `_GRACE` seconds to settle.
_GRACE, _POLL = 1.0, 0.01


async def run_lifespan(
    app: App, scope: Message, receive: Receive, send: Send, guard: Guard, in_flight: set[Exchange]
) -> None:
    """Pass the lifespan on. Calls are settled before the application closes what listeners use."""
    app_listens = False

    async def receive_and_settle() -> Message:
        nonlocal app_listens
        app_listens = True
        message = await receive()
        if message["type"] == "lifespan.shutdown":
            await _settle(guard, in_flight)
        return message

    try:
        await app(scope, receive_and_settle, send)
    except Exception:
        if app_listens:
            raise
        # In ASGI, this is how an application says that it has no lifespan.
        _log.debug("the application has no lifespan, so the middleware answers", exc_info=True)
    if not app_listens:
        for stage in ("startup", "shutdown"):
            await receive_and_settle()
            await send({"type": f"lifespan.{stage}.complete"})


async def _settle(guard: Guard, in_flight: set[Exchange]) -> None:
    deadline = time.monotonic() + _GRACE
    while in_flight and on_asyncio() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL)
    for exchange in list(in_flight):
        await exchange.abandon()
    await guard.aclose()
