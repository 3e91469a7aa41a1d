"""One call's response inside an `httpx` or `httpx2` client, read as the client reads it."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any

from .._budget.blocking import run_blocking
from .._guard import Call
from .decision import Decision, Listener, areport, report
from .exchange import Exchange
from .fetch import Fetch
from .reply import Reply


class _Body:
    """Stands in for a response's stream.

    `send` reads ahead while the response may be a reason to resend, and settles the call if it
    reaches the end. Only a response that is then given to `deliver` is reported.
    """

    _reply: Reply | None = None
    _stream: Any = None  # the response's own, until it is closed
    _chunks: Any = None  # what is left of it
    _reported = False

    def __init__(
        self, exchange: Exchange, call: Call, library: Any, on_decision: Listener | None
    ) -> None:
        self._exchange = exchange
        self._call = call
        self._library = library
        self._on_decision = on_decision
        self._ahead: list[bytes] = []

    def _begin(self, response: Any) -> Reply:
        # A cache or a mock hands back a response that is already read, and so already inflated.
        coding = "" if response.is_closed else response.headers.get("content-encoding", "")
        self._reply = reply = self._exchange.begin_reply(self._call, response.status_code, coding)
        if self._exchange.route.dialect == "aws":
            reply.feed_headers(response.headers.raw)
        if reply.rewrites:
            response.headers.pop("content-length", None)
            response.headers.pop("content-encoding", None)
        if not response.is_closed:
            self._stream = response.stream
        return reply

    def _read_whole(self, response: Any, reply: Reply) -> Any:
        content = reply.feed(response.content) + reply.end()
        if not reply.rewrites:
            return response
        return self._library.Response(
            reply.status, headers=response.headers, content=content, extensions=response.extensions
        )

    def _outcome(self, error: BaseException | None, complete: bool) -> tuple[bool, bool]:
        """Whether the call failed, and whether a successful response was read to its end."""
        if self._reply is not None and not self._reply.ok:
            return True, False
        # A client that stops waiting has hung up: the provider has the request, and bills it.
        failed = isinstance(error, Exception) and not isinstance(error, self._library.ReadTimeout)
        return failed, complete

    def _decision(self) -> Decision | None:
        """The decision to report, the first time that there is a listener for one."""
        if self._reported or self._on_decision is None:
            return None
        self._reported = True
        return self._exchange.decision(None if self._reply is None else self._reply.status)


class SyncBody(_Body):
    def send(self, inner: Any, request: Any) -> Any:
        try:
            response = inner.handle_request(request)
            reply = self._begin(response)
            if response.is_closed:
                response = self._read_whole(response, reply)
                self._call._finish(*self._outcome(None, True))
                return response
            self._chunks = self._read(reply)
            while reply.may_be_overflow and self._exchange.may_resend:
                self._ahead.append(next(self._chunks))
            if self._call._overflow is not None:
                self._ahead += self._chunks
                self._close_stream()
        except BaseException as error:
            self._finish(error)
            self._close_stream()
            raise
        return response

    def deliver(self, response: Any) -> Any:
        if response.is_closed:
            self._finish()
        else:
            response.stream = _as_stream(_SyncStream, self._library.SyncByteStream)(self)
        return response

    def iterate(self) -> Iterator[bytes]:
        try:
            yield from filter(None, self._ahead)
            yield from filter(None, self._chunks)
        except BaseException as error:
            self._finish(error)
            raise

    def close(self) -> None:
        try:
            self._close_stream()
        finally:
            self._finish()

    def _read(self, reply: Reply) -> Iterator[bytes]:
        yield from map(reply.feed, self._stream)
        rest = reply.end()
        self._call._finish(*self._outcome(None, True))
        yield rest

    def _close_stream(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.close()

    def _finish(self, error: BaseException | None = None) -> None:
        if self._reply is not None:
            self._reply.end()
        self._call._finish(*self._outcome(error, False))
        if (decision := self._decision()) is not None:
            report(self._on_decision, decision)


class AsyncBody(_Body):
    async def send(self, inner: Any, request: Any) -> Any:
        try:
            response = await inner.handle_async_request(request)
            reply = self._begin(response)
            if response.is_closed:
                response = self._read_whole(response, reply)
                await self._call._afinish(*self._outcome(None, True))
                return response
            self._chunks = self._read(reply)
            while reply.may_be_overflow and self._exchange.may_resend:
                self._ahead.append(await anext(self._chunks))
            if self._call._overflow is not None:
                self._ahead += [chunk async for chunk in self._chunks]
                await self._close_stream()
        except BaseException as error:
            try:
                await self._finish(error)
            finally:
                await self._close_stream()
            raise
        return response

    async def deliver(self, response: Any) -> Any:
        if response.is_closed:
            await self._finish()
        else:
            response.stream = _as_stream(_AsyncStream, self._library.AsyncByteStream)(self)
        return response

    async def iterate(self) -> AsyncIterator[bytes]:
        try:
            for chunk in filter(None, self._ahead):
                yield chunk
            async for chunk in self._chunks:
                if chunk:
                    yield chunk
        except BaseException as error:
            await self._finish(error)
            raise

    async def close(self) -> None:
        try:
            await self._close_stream()
        finally:
            await self._finish()

    async def _read(self, reply: Reply) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            yield reply.feed(chunk)
        rest = reply.end()
        await self._call._afinish(*self._outcome(None, True))
        yield rest

    async def _close_stream(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            await stream.aclose()

    async def _finish(self, error: BaseException | None = None) -> None:
        if self._reply is not None:
            self._reply.end()
        try:
            await self._call._afinish(*self._outcome(error, False))
        finally:
            if (decision := self._decision()) is not None:
                await areport(self._on_decision, decision)


class SyncFetchBody:
    """Stands in for the stream of a stored response that is being fetched."""

    def __init__(self, fetch: Fetch, response: Any, library: Any) -> None:
        self._fetch, self._stream = fetch, response.stream
        response.stream = _as_stream(_SyncStream, library.SyncByteStream)(self)

    def iterate(self) -> Iterator[bytes]:
        yield from map(self._fetch.feed, self._stream)

    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            run_blocking(self._fetch.end(blocking=True))


class AsyncFetchBody:
    def __init__(self, fetch: Fetch, response: Any, library: Any) -> None:
        self._fetch, self._stream = fetch, response.stream
        response.stream = _as_stream(_AsyncStream, library.AsyncByteStream)(self)

    async def iterate(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            yield self._fetch.feed(chunk)

    async def close(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            await self._fetch.end(blocking=False)


class _SyncStream:
    def __init__(self, body: SyncBody | SyncFetchBody) -> None:
        self._body = body

    def __iter__(self) -> Iterator[bytes]:
        return self._body.iterate()

    def close(self) -> None:
        self._body.close()


class _AsyncStream:
    def __init__(self, body: AsyncBody | AsyncFetchBody) -> None:
        self._body = body

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._body.iterate()

    async def aclose(self) -> None:
        await self._body.close()


@cache
def _as_stream(stream: type, base: type) -> Any:
    """`stream` as a subclass of a library's own byte stream, which its client insists on."""
    return type(stream.__name__, (stream, base), {})


def library_of(request: Any) -> Any:
    """`httpx` or `httpx2`, whichever made the request."""
    root = type(request).__mro__[-2]
    return sys.modules[root.__module__.partition(".")[0]]
