"""One request inside an `httpx` or `httpx2` client, whose response is read as the client reads it.

Neither library is imported: each request shows which of the two made it.
"""

from __future__ import annotations

import asyncio
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from .._budget.blocking import run_blocking
from .._core import Refusal, headers_to_send
from .exchange import BILL_GRACE, Exchange
from .loop import on_asyncio


def library_of(request: Any) -> Any:
    """`httpx` or `httpx2`, whichever made the request."""
    root = type(request).__mro__[-2]
    return sys.modules[root.__module__.partition(".")[0]]


def refusal_response(refusal: Refusal, request: Any) -> Any:
    """A response, since the SDKs take an exception in a transport for a network fault."""
    library, body = library_of(request), refusal.body
    headers = [*refusal.headers, (b"content-type", b"application/json")]
    headers.append((b"content-length", b"%d" % len(body)))
    return library.Response(refusal.status, headers=headers, stream=library.ByteStream(body))


class Carrier:
    """Sends an exchange's request through `inner`, and stands in for the response's stream.

    It serves both kinds of client. For a blocking one, its coroutines never suspend.
    """

    def __init__(self, exchange: Exchange, request: Any, inner: Any) -> None:
        self._exchange = exchange
        self._request = request
        self._inner = inner
        self._library = library_of(request)
        self._response: Any = None
        # The provider's stream and the iterator over it. Both are `None` once it is closed.
        self._stream: Any = None
        self._chunks: Any = None
        # The chunks that have come from the provider, and that the client has yet to read.
        self._ahead: deque[bytes] = deque()

    async def respond(self) -> Any:
        """The response for the client: the provider's, or a refusal."""
        exchange = self._exchange
        try:
            refusal = await exchange.run(self._send)
        except BaseException:
            await exchange.report()
            raise
        response = self._response if refusal is None else refusal_response(refusal, self._request)
        if refusal is not None or response.is_closed:
            await exchange.report()
        elif exchange.blocking:
            response.stream = _as_stream(_SyncStream, self._library.SyncByteStream)(self)
        else:
            response.stream = _as_stream(_AsyncStream, self._library.AsyncByteStream)(self)
        return response

    async def _send(self) -> bool:
        """Send once, and read on for as long as the response may be a reason to send again."""
        exchange, request = self._exchange, self._outgoing()
        self._ahead.clear()
        try:
            if exchange.blocking:
                response = self._inner.handle_request(request)
            else:
                response = await self._inner.handle_async_request(request)
            self._response = response
            # A cache or a mock hands back a response that is already read, and so already inflated.
            headers = exchange.start(response.status_code, response.headers.raw, response.is_closed)
            response.headers = self._library.Headers(headers)
            if response.is_closed:
                await self._read_whole(response)
            else:
                self._stream = response.stream
                self._chunks = iter(self._stream) if exchange.blocking else aiter(self._stream)
                while exchange.reply.keeps_back and self._chunks is not None:
                    await self._take(await self._next(self._chunks))
        except BaseException as error:
            await self._stop(error)
            raise
        return exchange.reply.keeps_back

    def _outgoing(self) -> Any:
        """The request to send. The client's own keeps its body, for the SDK's retries."""
        request, body = self._request, self._exchange.edited
        if body is None:
            return request
        headers, extensions = headers_to_send(request.headers.raw, len(body)), request.extensions
        return self._library.Request(
            request.method, request.url, headers=headers, content=body, extensions=extensions
        )

    async def _read_whole(self, response: Any) -> None:
        exchange = self._exchange
        content = exchange.reply.feed(response.content) + exchange.reply.flush()
        await exchange.end(complete=True)
        if content != response.content:
            self._response = self._library.Response(
                response.status_code,
                headers=response.headers,
                content=content,
                extensions=response.extensions,
            )

    async def _next(self, chunks: Any) -> bytes | None:
        return next(chunks, None) if self._exchange.blocking else await anext(chunks, None)

    async def _take(self, chunk: bytes | None) -> None:
        """Show the exchange the next chunk, or with `None` the end."""
        exchange = self._exchange
        if passed := exchange.reply.flush() if chunk is None else exchange.reply.feed(chunk):
            self._ahead.append(passed)
        if chunk is None:
            await self._stop(complete=True)

    async def _stop(self, error: BaseException | None = None, complete: bool = False) -> None:
        """Settle, and close the provider's stream."""
        stream, self._stream, self._chunks = self._stream, None, None
        # A client that stops waiting has hung up: the provider has the request, and bills it.
        timed_out = isinstance(error, self._library.ReadTimeout)
        hung_up = timed_out or (error is None and not complete)
        try:
            await self._exchange.end(complete=complete, hung_up=hung_up, error=error)
        finally:
            if stream is not None:
                stream.close() if self._exchange.blocking else await stream.aclose()

    async def read(self) -> bytes | None:
        """The client's next chunk, or `None` at the end."""
        try:
            while not self._ahead and self._chunks is not None:
                await self._take(await self._next(self._chunks))
        except BaseException as error:
            try:
                await self._stop(error)
            finally:
                await self._exchange.report()
            raise
        return self._ahead.popleft() if self._ahead else None

    async def close(self) -> None:
        try:
            if self._chunks is not None and self._exchange.bill_is_next:
                await self._read_bill()
        finally:
            try:
                await self._stop()
            finally:
                await self._exchange.report()

    async def _read_bill(self) -> None:
        """Read on for the bill, when the client has stopped at what may be the last word."""
        exchange, chunks, complete = self._exchange, self._chunks, False

        async def read_rest() -> None:
            nonlocal complete
            with suppress(Exception):  # the call is then charged as one that was cut short
                while exchange.bill_is_next and not complete:
                    complete = (chunk := await self._next(chunks)) is None
                    exchange.reply.feed(chunk or b"")

        if self._exchange.blocking:
            # A blocking read cannot be given a shorter timeout once its response has begun.
            reader = threading.Thread(target=run_blocking, args=(read_rest(),), daemon=True)
            reader.start()
            reader.join(BILL_GRACE)
        elif on_asyncio():
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(read_rest(), BILL_GRACE)
        await self._stop(complete=complete)


class _SyncStream:
    def __init__(self, carrier: Carrier) -> None:
        self._carrier = carrier

    def __iter__(self) -> Iterator[bytes]:
        try:
            while (chunk := run_blocking(self._carrier.read())) is not None:
                yield chunk
        except GeneratorExit:  # the client dropped the response without closing it
            self.close()
            raise

    def close(self) -> None:
        run_blocking(self._carrier.close())


class _AsyncStream:
    def __init__(self, carrier: Carrier) -> None:
        self._carrier = carrier

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while (chunk := await self._carrier.read()) is not None:
                yield chunk
        except GeneratorExit:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        await self._carrier.close()


@cache
def _as_stream(stream: type, base: type) -> Any:
    """`stream` as a subclass of a library's own byte stream, which its client insists on."""
    return type(stream.__name__, (stream, base), {})
