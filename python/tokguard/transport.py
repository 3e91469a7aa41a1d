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
from ._http.coding import MAX_BODY_BYTES, inflate_request, readable_codings
from ._http.refusal import refuse
from ._http.reply import Reply
from ._http.routes import Route, find_route

__all__ = ["AsyncGuardTransport", "GuardTransport"]

_Self = TypeVar("_Self")
# To a type checker, a subclass of `Any` passes for either library's transport.
_EitherTransport: Any = object


class _Transport(_EitherTransport):  # type: ignore[misc]
    def __init__(
        self,
        guard: Guard,
        *,
        holder: str | Callable[[Any], str] = "default",
        transport: Any = None,
    ) -> None:
        if not isinstance(guard, Guard):
            raise TypeError(f"guard must be a Guard, not {type(guard).__name__}")
        if not (isinstance(holder, str) or callable(holder)):
            raise TypeError(f"holder must be a str or a function, not {type(holder).__name__}")
        self._guard = guard
        self._holder = holder
        self._inner = transport
        self._lock = threading.Lock()

    def _inner_or(self, default: Callable[[], Any]) -> Any:
        with self._lock:
            if self._inner is None:
                self._inner = default()
            return self._inner

    def _admit(self, request: Any, route: Route) -> Call | None:
        coding = request.headers.get("content-encoding", "")
        body = inflate_request(request.content, coding, MAX_BODY_BYTES)
        if not route.covers(body):
            return None
        holder = self._holder if isinstance(self._holder, str) else self._holder(request)
        accepted = request.headers.get("accept-encoding", "")
        request.headers["accept-encoding"] = readable_codings(accepted)
        return self._guard.admit(body, holder=holder, model=route.model, api=route.api)


class GuardTransport(_Transport):
    """Admits each generation request through `guard`, and settles it when the response closes.

    A refusal comes back as a response in the API's own error shape. `holder` is the name that is
    charged, or a function from the request to it. `transport` does the sending; by default it is a
    plain `HTTPTransport`.
    """

    def handle_request(self, request: Any) -> Any:
        library = _library_of(request)
        inner = self._inner_or(library.HTTPTransport)
        call = None
        if route := find_route(request.method, request.url.path):
            request.read()
            try:
                if call := self._admit(request, route):
                    call.__enter__()
            except TokguardError as error:
                return _refusal(library, error, route)
        if call is None:
            return inner.handle_request(request)

        try:
            response = inner.handle_request(request)
        except BaseException as error:
            call._finish(failed=_is_failure(library, error))
            raise
        stream = _with_base(_Stream, library.SyncByteStream)(library, call, response)
        if response.is_closed:
            stream.close()
        else:
            response.stream = stream
        return response

    def close(self) -> None:
        if self._inner is not None:
            self._inner.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncGuardTransport(_Transport):
    """`GuardTransport` for an `AsyncClient`."""

    async def handle_async_request(self, request: Any) -> Any:
        library = _library_of(request)
        inner = self._inner_or(library.AsyncHTTPTransport)
        call = None
        if route := find_route(request.method, request.url.path):
            await request.aread()
            try:
                if call := self._admit(request, route):
                    await call.__aenter__()
            except TokguardError as error:
                return _refusal(library, error, route)
        if call is None:
            return await inner.handle_async_request(request)

        try:
            response = await inner.handle_async_request(request)
        except BaseException as error:
            await call._afinish(failed=_is_failure(library, error))
            raise
        stream = _with_base(_AsyncStream, library.AsyncByteStream)(library, call, response)
        if response.is_closed:
            await stream.aclose()
        else:
            response.stream = stream
        return response

    async def aclose(self) -> None:
        if self._inner is not None:
            await self._inner.aclose()

    async def __aenter__(self: _Self) -> _Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


class _Body:
    """A response's body, fed to its call as the client reads it."""

    def __init__(self, library: Any, call: Call, response: Any) -> None:
        self._library = library
        self._call = call
        self._stream = response.stream
        # A cache or a mock hands back a response that is already read, and so already inflated.
        coding = "" if response.is_closed else response.headers.get("content-encoding", "")
        self._reply = Reply(call, response.status_code, coding)
        self._failed = not self._reply.ok
        if response.is_closed:
            self._reply.feed(response.content)


class _Stream(_Body):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._reply.feed(chunk)
                yield chunk
        except Exception as error:
            self._call._finish(failed=self._failed or _is_failure(self._library, error))
            raise

    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            self._call._finish(failed=self._failed)


class _AsyncStream(_Body):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._reply.feed(chunk)
                yield chunk
        except Exception as error:
            await self._call._afinish(failed=self._failed or _is_failure(self._library, error))
            raise

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            await self._call._afinish(failed=self._failed)


@cache
def _with_base(stream: type, base: type) -> Any:
    """`stream` as a subclass of a library's own byte stream, which its client insists on."""
    return type(stream.__name__, (stream, base), {})


def _library_of(request: Any) -> Any:
    root = type(request).__mro__[-2]
    return sys.modules[root.__module__.partition(".")[0]]


def _is_failure(library: Any, error: BaseException) -> bool:
    """False where the client hung up: the provider has the request then, and bills it."""
    return isinstance(error, Exception) and not isinstance(error, library.ReadTimeout)


def _refusal(library: Any, error: TokguardError, route: Route) -> Any:
    # A response, since the SDKs take an exception here for a network fault, and retry it.
    status, headers, body = refuse(error, route.dialect)
    return library.Response(status, headers=headers, stream=library.ByteStream(body))
