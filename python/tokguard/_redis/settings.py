"""Where the server is and how to log in, read from a URL or from any kind of redis-py client.

The store opens its own connections. A client's would bring its timeouts and retries with them,
and would serve only blocking calls or only one event loop.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import redis
import redis.asyncio

Client: TypeAlias = (
    "redis.Redis | redis.RedisCluster | redis.asyncio.Redis | redis.asyncio.RedisCluster"
)
# A node of a cluster, or `None` for the one server that the settings name.
Address: TypeAlias = "tuple[str, int] | None"

_KEPT = {"host", "port", "path", "db", "username", "password", "credential_provider", "client_name"}
_KEPT |= {"connection_pool"}  # through which a Sentinel connection finds its primary
_PAIRS = [
    (redis.Connection, redis.asyncio.Connection),
    (redis.SSLConnection, redis.asyncio.SSLConnection),
    (redis.UnixDomainSocketConnection, redis.asyncio.UnixDomainSocketConnection),
]


class Settings:
    def __init__(self, client_or_url: Client | str) -> None:
        client: Any = client_or_url
        if isinstance(client, str):
            client = redis.Redis.from_url(client)
        self._client = client  # a Sentinel connection holds its pool only weakly
        self.nodes: list[Address] = [None]
        self.remap: Callable[[tuple[str, int]], tuple[str, int]] | None = None
        if isinstance(client, (redis.Redis, redis.asyncio.Redis)):
            options = client.connection_pool.connection_kwargs
            kind: Any = client.connection_pool.connection_class
            self.host: str = options.get("host", "localhost")
        elif isinstance(client, (redis.RedisCluster, redis.asyncio.RedisCluster)):
            manager: Any = client.nodes_manager
            options = manager.connection_kwargs
            default = redis.SSLConnection if options.get("ssl") else redis.Connection
            kind = options.get("connection_class", default)
            seeds = list(manager.startup_nodes.values())
            self.nodes = [(node.host, int(node.port)) for node in seeds]
            self.host, self.remap = seeds[0].host, manager.address_remap
        else:
            raise TypeError(f"expected a Redis URL or client, not {type(client).__name__}")
        own = (None, kind) if inspect.iscoroutinefunction(kind.connect) else (kind, None)
        kinds: tuple[Any, Any] = next((pair for pair in _PAIRS if kind in pair), own)
        self._blocking, self._async = kinds
        # False for a blocking kind of connection with no asyncio twin, such as a Sentinel's.
        self.awaitable = self._async is not None
        self.socket_timeout: float | None = options.get("socket_timeout")
        tls = issubclass(kind, (redis.SSLConnection, redis.asyncio.SSLConnection))
        self._options = {name: value for name, value in options.items() if name in _KEPT}
        self._tls = {name: v for name, v in options.items() if tls and name.startswith("ssl_")}

    def connection(self, address: Address, timeout: float) -> redis.Connection:
        if self._blocking is None:
            raise TypeError("this asyncio client cannot serve a blocking call; await its twin")
        connection: redis.Connection = self._make(self._blocking, address, timeout)
        return connection

    def async_connection(self, address: Address) -> redis.asyncio.Connection:
        """A connection with no timeout of its own, since the caller's covers the whole call."""
        connection: redis.asyncio.Connection = self._make(self._async, address, None)
        return connection

    def _make(self, kind: Any, address: Address, timeout: float | None) -> Any:
        # The two kinds differ in their rarer TLS options. One that is set is never dropped.
        shared = ("ssl_cert_reqs", "ssl_check_hostname")
        options = self._options | {k: v for k, v in self._tls.items() if v or k in shared}
        if address is not None:
            options["host"], options["port"] = address
        if "path" not in options:
            options["socket_keepalive"] = True
        return kind(**options, protocol=2, socket_timeout=timeout, socket_connect_timeout=timeout)
