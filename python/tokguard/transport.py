"""Transports that put a `Guard` in front of an `httpx2` or `httpx` client, and so of an SDK."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ._budget.blocking import run_blocking
from ._core import RequestHead, Route, find_route, headers_to_send
from ._errors import TokguardError
from ._guard import COVERING, Decision, Guard, Listener
from ._http.client import Carrier, library_of, refusal_response
from ._http.coding import inflate_request
from ._http.exchange import Exchange
from ._http.fetch import Fetch, is_fetch
from ._http.loop import LARGE_BODY, off_loop
from ._http.options import GivenHolder, Options

__all__ = ["AsyncGuardTransport", "Decision", "GuardTransport", "guard_client"]

_MAX_BODY_BYTES = 256 << 20
_Self = TypeVar("_Self")
_Client = TypeVar("_Client")
# To a type checker, a subclass of `Any` passes for either library's transport.
_EitherTransport: Any = object


def guard_client(client: _Client, guard: Guard, **options: Any) -> _Client:
    """Put a guard in front of everything that `client` sends, and return that same client.

    The client keeps its proxies, mounts, certificates and connection limits. Raises `ValueError`
    if it has this guard already, since every earlier holder would go on paying for its calls.

    Args:
        client: A `Client` or an `AsyncClient` of `httpx2` or `httpx`.
        guard: The `Guard`.
        **options: `holder`, `on_decision`, `include_usage` and `unmetered`, as in `GuardTransport`.
    """
    # A client sends through a separate transport for each proxy and mount, and has no public way
    # to wrap them. OpenTelemetry's instrumentation relies on the same two attributes.
    state = getattr(client, "__dict__", {})
    if not state.keys() >= {"_transport", "_mounts"}:
        raise TypeError(f"client must be an httpx2 or httpx client, not {type(client).__name__}")
    if guard in (guards := state.get("_tokguard_guards", ())):
        raise ValueError("the client has this guard already; to share it, make holder a function")
    kind = AsyncGuardTransport if hasattr(client, "aclose") else GuardTransport
    state["_transport"] = kind(guard, transport=state["_transport"], **options)
    state["_mounts"] = {
        pattern: None if inner is None else kind(guard, transport=inner, **options)
        for pattern, inner in state["_mounts"].items()
    }
    state["_tokguard_guards"] = (*guards, guard)
    return client


class _Transport(_EitherTransport):  # type: ignore[misc]
    _blocking: bool

    def __init__(
        self,
        guard: Guard,
        *,
        holder: str | Mapping[str, object] | Callable[[Any], GivenHolder] = "default",
        on_decision: Listener | None = None,
        transport: Any = None,
        include_usage: bool = True,
        unmetered: str | None = None,
    ) -> None:
        self._options = Options(guard, holder, on_decision, include_usage, unmetered)
        for name, function in (("holder", holder), ("on_decision", on_decision)):
            if self._blocking and inspect.iscoroutinefunction(function):
                raise TypeError(f"{name} is async, which needs an AsyncGuardTransport")
        guard.has_transport = True
        self._inner = transport
        self._lock = threading.Lock()

    async def _handle(self, request: Any) -> Any:
        inner, options = self._inner or self._default_inner(request), self._options
        method, path = request.method.upper(), request.url.path
        head, exchange = RequestHead(request.headers.raw), None
        if method == "POST" and (route := find_route(path)) is not None:
            try:
                exchange = await self._exchange(request, head, route)
            except TokguardError as error:
                exchange = Exchange(options, route, b"", await options.holder_of(request))
                refusal = exchange.refuse(error)
                await exchange.report()
                return refusal_response(refusal, request)
        elif is_fetch(options, method, path):
            exchange = Fetch(options, request)

        if exchange is None:
            if self._blocking:
                return inner.handle_request(request)
            return await inner.handle_async_request(request)
        exchange.blocking = self._blocking
        if head.accepts_unreadable:
            request.headers = library_of(request).Headers(headers_to_send(request.headers.raw))
        return await Carrier(exchange, request, inner).respond()

    async def _exchange(self, request: Any, head: RequestHead, route: Route) -> Exchange | None:
        """The exchange for a request, or `None` if its body shows that it is free."""
        body, large = b"", False
        if route.api is not None or route.needs_body:
            body = request.read() if self._blocking else await request.aread()
            large = not self._blocking and (len(body) >= LARGE_BODY or head.coding is not None)
            given = body, head, route, request.url.path
            body, found = await off_loop(_open, *given) if large else _open(*given)
            if found is None:
                return None
            route = found
        exchange = Exchange(self._options, route, body, await self._options.holder_of(request))
        exchange.host, exchange.signed, exchange.large = request.url.host, head.signed, large
        # A framework's hook has admitted the model call that this request is part of.
        if route.api is not None and (cover := COVERING.get()) is not None:
            exchange.paid_for = self._options.guard.owns(cover) and not cover.ended
        return exchange

    def _default_inner(self, request: Any) -> Any:
        """What a client would send with if it had no transport of its own."""
        from urllib.request import getproxies  # slow to import

        library = library_of(request)
        with self._lock:
            if self._inner is None and getproxies().keys() & {"http", "https", "all"}:
                self._inner = _ByClient(
                    library.Client() if self._blocking else library.AsyncClient()
                )
            elif self._inner is None:
                plain = library.HTTPTransport if self._blocking else library.AsyncHTTPTransport
                self._inner = plain()
            return self._inner


def _open(body: bytes, head: RequestHead, route: Route, path: str) -> tuple[bytes, Route | None]:
    """The inflated body, and the route as that body shows it to be."""
    if head.coding is not None:
        body = inflate_request(body, head.coding, _MAX_BODY_BYTES)
    return body, find_route(path, body) if route.needs_body else route


class _ByClient:
    """A plain client as a transport. Only a client picks proxies from the environment."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def handle_request(self, request: Any) -> Any:
        return self._client.send(request, stream=True)

    handle_async_request = handle_request

    def close(self) -> Any:
        return self._client.close()

    def aclose(self) -> Any:
        return self._client.aclose()


class GuardTransport(_Transport):
    """Admits each request to a paid route through a guard, and settles it when its response closes.

    A refusal comes back as a response in the API's own error shape. A client with a `proxy` or
    `mounts` of its own sends around its transport, so use `guard_client` for such a client.

    Args:
        guard: The `Guard`.
        holder: Who pays: a name, a mapping, or a function from the HTTP request to either.
        on_decision: A function that gets a `Decision` when each request is over.
        transport: What does the sending. By default that is what a plain client would use, with
            the environment's proxies and certificates.
        include_usage: Whether to ask for the usage of a Chat stream when the client did not. The
            added chunk is hidden from the client.
        unmetered: `"pass"` or `"refuse"`, for a paid route whose cost cannot be seen. With `None`
            it is refused under an enforced quota, and otherwise passes.
    """

    _blocking = True

    def handle_request(self, request: Any) -> Any:
        """The response to the client's HTTP `request`: the provider's, or a refusal."""
        return run_blocking(self._handle(request))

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

    `guard`, `transport`, `include_usage` and `unmetered` are as they are there. `holder` and
    `on_decision` may be async.
    """

    _blocking = False

    async def handle_async_request(self, request: Any) -> Any:
        """The response to the client's HTTP `request`: the provider's, or a refusal."""
        return await self._handle(request)

    async def aclose(self) -> None:
        """Close the transport that does the sending."""
        if self._inner is not None:
            await self._inner.aclose()

    async def __aenter__(self: _Self) -> _Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
