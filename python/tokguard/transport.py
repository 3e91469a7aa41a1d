"""Transports that put a `Guard` in front of an `httpx2` or `httpx` client, and so of an SDK.

Neither library is imported: each request shows which of the two made it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ._budget import Holder
from ._budget.blocking import run_blocking
from ._core import Route, find_route
from ._errors import TokguardError
from ._guard import Call, Guard
from ._http.client_streams import AsyncBody, AsyncFetchBody, SyncBody, SyncFetchBody, library_of
from ._http.coding import readable_codings
from ._http.decision import Decision, Listener, areport, report
from ._http.exchange import LARGE_BODY, Exchange, off_loop, open_body, unread_decision
from ._http.fetch import Fetch, is_fetch
from ._http.options import GivenHolder, as_holder, check_options
from ._http.refusal import refuse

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
        holder: str | Mapping[str, object] | Callable[[Any], GivenHolder] = "default",
        on_decision: Listener | None = None,
        transport: Any = None,
        include_usage: bool = False,
    ) -> None:
        check_options(guard, holder, on_decision)
        self._guard = guard
        self._holder = holder
        self._on_decision = on_decision
        self._inner = transport
        self._include_usage = bool(include_usage)
        self._lock = threading.Lock()

    def _inner_or(self, default: Callable[[], Any]) -> Any:
        with self._lock:
            if self._inner is None:
                self._inner = default()
            return self._inner

    def _holder_of(self, request: Any) -> Holder:
        return as_holder(self._holder(request) if callable(self._holder) else self._holder)

    def _exchange(self, request: Any, route: Route | None, body: bytes) -> Exchange | None:
        """The exchange for a request, or `None` if its body shows that it is not metered."""
        if route is None or route.api is None:
            return None
        headers = request.headers
        signed = _is_signed(headers)
        if not signed:
            headers["accept-encoding"] = readable_codings(headers.get("accept-encoding", ""))
        include_usage = self._include_usage and not signed
        return Exchange(self._guard, route, body, self._holder_of(request), include_usage, signed)

    def _is_fetch(self, request: Any) -> bool:
        """Whether the request fetches a stored response, which is then asked for readably."""
        if not is_fetch(self._guard, request.method, request.url.path):
            return False
        headers = request.headers
        if not _is_signed(headers):
            headers["accept-encoding"] = readable_codings(headers.get("accept-encoding", ""))
        return True

    def _fetch(self, request: Any, response: Any) -> Fetch:
        # A cache or a mock hands back a response that is already read, and so already inflated.
        coding = "" if response.is_closed else response.headers.get("content-encoding", "")
        fetch = Fetch(self._guard, lambda: self._holder_of(request), coding)
        if response.is_closed:
            fetch.feed(response.content)
        return fetch

    def _refusal(
        self, error: TokguardError, request: Any, route: Route, exchange: Exchange | None
    ) -> tuple[Any, Decision]:
        # A response, since the SDKs take an exception here for a network fault, and retry it.
        library = library_of(request)
        status, headers, body = refuse(error, (exchange.route if exchange else route).dialect)
        response = library.Response(status, headers=headers, stream=library.ByteStream(body))
        if exchange is None:
            return response, unread_decision(route, self._holder_of(request), status, error)
        return response, exchange.decision(status, error)


class GuardTransport(_Transport):
    """Admits each request to a paid route through a guard, and settles it when its response closes.

    A refusal comes back as a response in the API's own error shape.

    Args:
        guard: The `Guard`.
        holder: Who pays: a name, a mapping, or a function from the HTTP request to either.
        on_decision: A function that gets a `Decision` when each request is over.
        transport: What does the sending; by default a plain `HTTPTransport`.
        include_usage: Whether to ask for the usage of a Chat stream when the client did not. The
            added chunk is hidden from the client.
    """

    def handle_request(self, request: Any) -> Any:
        """The response to the client's HTTP `request`: the provider's, or a refusal."""
        inner = self._inner_or(library_of(request).HTTPTransport)
        if (route := _metered_route(request)) is None:
            return self._send_free(inner, request)
        request.read()
        exchange = None
        try:
            if (exchange := self._exchange(request, *_open(request, route))) is not None:
                call = exchange.admit().__enter__()
        except TokguardError as error:
            return self._refuse(error, request, route, exchange)
        if exchange is None:
            return inner.handle_request(request)

        while True:
            body = SyncBody(exchange, call, library_of(request), self._on_decision)
            response = body.send(inner, _outgoing(request, exchange, call))
            if call._overflow is None or (shorter := exchange.admit_again()) is None:
                return body.deliver(response)
            try:
                call = shorter.__enter__()
            except TokguardError as error:
                return self._refuse(error, request, route, exchange)

    def _send_free(self, inner: Any, request: Any) -> Any:
        if not self._is_fetch(request):
            return inner.handle_request(request)
        response = inner.handle_request(request)
        fetch = self._fetch(request, response)
        if response.is_closed:
            run_blocking(fetch.end(blocking=True))
        else:
            SyncFetchBody(fetch, response, library_of(request))
        return response

    def _refuse(
        self, error: TokguardError, request: Any, route: Route, exchange: Exchange | None
    ) -> Any:
        response, decision = self._refusal(error, request, route, exchange)
        report(self._on_decision, decision)
        return response

    def close(self) -> None:
        """Close the transport that does the sending."""
        if self._inner is not None:
            self._inner.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncGuardTransport(_Transport):
    """`GuardTransport` for an `AsyncClient`.

    `guard`, `holder` and `include_usage` are as they are there. `on_decision` may be async, and
    `transport` is by default a plain `AsyncHTTPTransport`.
    """

    async def handle_async_request(self, request: Any) -> Any:
        """The response to the client's HTTP `request`: the provider's, or a refusal."""
        inner = self._inner_or(library_of(request).AsyncHTTPTransport)
        if (route := _metered_route(request)) is None:
            return await self._send_free(inner, request)
        large = len(await request.aread()) >= LARGE_BODY or "content-encoding" in request.headers
        exchange = None
        try:
            opened = await off_loop(_open, request, route) if large else _open(request, route)
            if (exchange := self._exchange(request, *opened)) is not None:
                call = await off_loop(exchange.admit) if large else exchange.admit()
                await call.__aenter__()
        except TokguardError as error:
            return await self._refuse(error, request, route, exchange)
        if exchange is None:
            return await inner.handle_async_request(request)

        while True:
            body = AsyncBody(exchange, call, library_of(request), self._on_decision)
            response = await body.send(inner, _outgoing(request, exchange, call))
            if call._overflow is None or (shorter := await off_loop(exchange.admit_again)) is None:
                return await body.deliver(response)
            try:
                call = await shorter.__aenter__()
            except TokguardError as error:
                return await self._refuse(error, request, route, exchange)

    async def _send_free(self, inner: Any, request: Any) -> Any:
        if not self._is_fetch(request):
            return await inner.handle_async_request(request)
        response = await inner.handle_async_request(request)
        fetch = self._fetch(request, response)
        if response.is_closed:
            await fetch.end(blocking=False)
        else:
            AsyncFetchBody(fetch, response, library_of(request))
        return response

    async def _refuse(
        self, error: TokguardError, request: Any, route: Route, exchange: Exchange | None
    ) -> Any:
        response, decision = self._refusal(error, request, route, exchange)
        await areport(self._on_decision, decision)
        return response

    async def aclose(self) -> None:
        """Close the transport that does the sending."""
        if self._inner is not None:
            await self._inner.aclose()

    async def __aenter__(self: _Self) -> _Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


def _metered_route(request: Any) -> Route | None:
    """The request's route, unless its path alone shows that there is nothing to meter."""
    route = find_route(request.url.path) if request.method.upper() == "POST" else None
    return route if route is not None and (route.api or route.needs_body) else None


def _is_signed(headers: Any) -> bool:
    return bool(headers.get("authorization", "").startswith("AWS4-"))


def _open(request: Any, route: Route) -> tuple[Route | None, bytes]:
    coding = request.headers.get("content-encoding", "")
    _, body, found = open_body([request.content], coding, _MAX_BODY_BYTES, route, request.url.path)
    return found, body


def _outgoing(request: Any, exchange: Exchange, call: Call) -> Any:
    """The request to send for `call`. The client's own is left as it is, for its retries."""
    if (body := exchange.edited_body(call)) is None:
        return request
    headers = request.headers.copy()
    for name in ("content-length", "content-encoding", "transfer-encoding"):
        headers.pop(name, None)
    return library_of(request).Request(
        request.method, request.url, headers=headers, content=body, extensions=request.extensions
    )
