"""Transports that put a `Guard` in front of an `httpx2` or `httpx` client, and so of an SDK.

Neither library is imported: each request shows which of the two made it.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from typing import Any, TypeVar

from ._errors import TokguardError
from ._guard import Call, Guard
from ._http.coding import inflate_request, readable_codings
from ._http.decision import Decision, Listener, areport, report
from ._http.options import Holder, check_options, holder_name
from ._http.refusal import refuse
from ._http.reply import Reply
from ._http.routes import Route, find_route

__all__ = ["AsyncGuardTransport", "Decision", "GuardTransport"]

_MAX_BODY_BYTES = 256 << 20
_Self = TypeVar("_Self")
# To a type checker, a subclass of `Any` passes for either library's transport.
_EitherTransport: Any = object


class _Transport(_EitherTransport):  # type: ignore[misc]
    def __init__(
        self,
        guard: Guard,
        *,
        holder: str | Callable[[Any], Holder] = "default",
        on_decision: Listener | None = None,
        transport: Any = None,
    ) -> None:
        check_options(guard, holder, on_decision)
        self._guard = guard
        self._holder = holder
        self._on_decision = on_decision
        self._inner = transport
        self._lock = threading.Lock()

    def _inner_or(self, default: Callable[[], Any]) -> Any:
        with self._lock:
            if self._inner is None:
                self._inner = default()
            return self._inner


class GuardTransport(_Transport):
    """Admits each generation request through `guard`, and settles it when the response closes.

    A refusal comes back as a response in the API's own error shape. `holder` is the name that is
    charged, or a function from the request to it. `on_decision` gets a `Decision` once each guarded
    request is over. `transport` does the sending; by default it is a plain `HTTPTransport`.
    """

    def handle_request(self, request: Any) -> Any:
        inner = self._inner_or(_library_of(request).HTTPTransport)
        if (route := find_route(request.method, request.url.path)) is None:
            return inner.handle_request(request)
        request.read()
        exchange = _Exchange(self, request, route)
        try:
            if call := exchange.admit():
                call.__enter__()
        except TokguardError as error:
            refusal, decision = exchange.refuse(error)
            report(self._on_decision, decision)
            return refusal
        if call is None:
            return inner.handle_request(request)

        try:
            response = inner.handle_request(request)
        except BaseException as error:
            exchange.finish(error)
            raise
        if not exchange.follow(response, _Stream, exchange.library.SyncByteStream):
            exchange.finish()
        return response

    def close(self) -> None:
        if self._inner is not None:
            self._inner.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncGuardTransport(_Transport):
    """`GuardTransport` for an `AsyncClient`. `on_decision` may be async."""

    async def handle_async_request(self, request: Any) -> Any:
        inner = self._inner_or(_library_of(request).AsyncHTTPTransport)
        if (route := find_route(request.method, request.url.path)) is None:
            return await inner.handle_async_request(request)
        await request.aread()
        exchange = _Exchange(self, request, route)
        try:
            if call := exchange.admit():
                await call.__aenter__()
        except TokguardError as error:
            refusal, decision = exchange.refuse(error)
            await areport(self._on_decision, decision)
            return refusal
        if call is None:
            return await inner.handle_async_request(request)

        try:
            response = await inner.handle_async_request(request)
        except BaseException as error:
            await exchange.afinish(error)
            raise
        if not exchange.follow(response, _AsyncStream, exchange.library.AsyncByteStream):
            await exchange.afinish()
        return response

    async def aclose(self) -> None:
        if self._inner is not None:
            await self._inner.aclose()

    async def __aenter__(self: _Self) -> _Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


class _Exchange:
    """One request to a generation route, from admission to the end of its response."""

    def __init__(self, transport: _Transport, request: Any, route: Route) -> None:
        self.library = _library_of(request)
        self._transport = transport
        self._request = request
        self._route = route
        self._call: Call | None = None
        self._reply: Reply | None = None

    def admit(self) -> Call | None:
        """The call to enter, or `None` when the body shows that this is no call to a model."""
        headers, route = self._request.headers, self._route
        coding = headers.get("content-encoding", "")
        body = inflate_request(self._request.content, coding, _MAX_BODY_BYTES)
        if not route.covers(body):
            return None
        if not headers.get("authorization", "").startswith("AWS4-"):  # which signs the headers
            headers["accept-encoding"] = readable_codings(headers.get("accept-encoding", ""))
        guard = self._transport._guard
        self._call = guard.admit(body, holder=self._holder(), model=route.model, api=route.api)
        return self._call

    def refuse(self, error: TokguardError) -> tuple[Any, Decision]:
        # A response, since the SDKs take an exception here for a network fault, and retry it.
        status, headers, body = refuse(error, self._route.dialect)
        stream = self.library.ByteStream(body)
        response = self.library.Response(status, headers=headers, stream=stream)
        return response, self._decision(status, error)

    def follow(self, response: Any, stream: type, base: type) -> bool:
        """Read the response as the client does. False when there is nothing left to wait for."""
        assert self._call is not None
        # A cache or a mock hands back a response that is already read, and so already inflated.
        coding = "" if response.is_closed else response.headers.get("content-encoding", "")
        self._reply = Reply(self._call, response.status_code, coding)
        if response.is_closed:
            self._reply.feed(response.content)
        else:
            response.stream = _with_base(stream, base)(self, self._reply, response.stream)
        return not response.is_closed

    def finish(self, error: BaseException | None = None) -> None:
        if self._call is not None and not self._call._ended:
            self._call._finish(failed=self._failed(error))
            report(self._transport._on_decision, self._decision())

    async def afinish(self, error: BaseException | None = None) -> None:
        if self._call is not None and not self._call._ended:
            try:
                await self._call._afinish(failed=self._failed(error))
            finally:
                await areport(self._transport._on_decision, self._decision())

    def _failed(self, error: BaseException | None) -> bool:
        if self._reply is not None and not self._reply.ok:
            return True
        # A client that stops waiting has hung up: the provider has the request, and bills it.
        return isinstance(error, Exception) and not isinstance(error, self.library.ReadTimeout)

    def _holder(self) -> str:
        holder = self._transport._holder
        return holder_name(holder(self._request) if callable(holder) else holder)

    def _decision(self, status: int | None = None, error: TokguardError | None = None) -> Decision:
        call, api = self._call, self._route.api
        if call is None:
            return Decision(self._holder(), api, status, None, error=error)
        status = status if self._reply is None else self._reply.status
        return Decision(call._holder, api, status, call.estimate, call.usage, error)


class _Body:
    """A response's body, fed to its call as the client reads it."""

    def __init__(self, exchange: _Exchange, reply: Reply, stream: Any) -> None:
        self._exchange = exchange
        self._reply = reply
        self._stream = stream


class _Stream(_Body):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._reply.feed(chunk)
                yield chunk
        except BaseException as error:
            self._exchange.finish(error)
            raise

    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            self._exchange.finish()


class _AsyncStream(_Body):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._reply.feed(chunk)
                yield chunk
        except BaseException as error:
            await self._exchange.afinish(error)
            raise

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            await self._exchange.afinish()


@cache
def _with_base(stream: type, base: type) -> Any:
    """`stream` as a subclass of a library's own byte stream, which its client insists on."""
    return type(stream.__name__, (stream, base), {})


def _library_of(request: Any) -> Any:
    root = type(request).__mro__[-2]
    return sys.modules[root.__module__.partition(".")[0]]
