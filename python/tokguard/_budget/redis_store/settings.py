"""Where the server is and how to log in, read from a URL or from any kind of redis-py client.

The store makes its own clients. The user's would bring its timeouts and retries with it, and would
serve only blocking calls or only one event loop.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import redis
import redis.asyncio
import redis.asyncio.cluster
import redis.asyncio.retry
import redis.cluster
import redis.retry
from redis.backoff import NoBackoff

Client: TypeAlias = (
    "redis.Redis | redis.RedisCluster | redis.asyncio.Redis | redis.asyncio.RedisCluster"
)
Address: TypeAlias = tuple[str, int]

_LOGIN = {"username", "password", "credential_provider", "client_name"}
# A Sentinel connection finds its primary through `connection_pool`.
_PLACE = {"host", "port", "path", "db", "connection_pool"}
# The TLS options that mean something when they are false or `None`.
_TLS_SWITCHES = {"ssl_cert_reqs", "ssl_check_hostname"}
_TWINS = [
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
        self._remap: Callable[[Address], Address] | None = None
        self.cluster = isinstance(client, (redis.RedisCluster, redis.asyncio.RedisCluster))
        if self.cluster:
            manager = client.nodes_manager
            options = manager.connection_kwargs
            default = redis.SSLConnection if options.get("ssl") else redis.Connection
            kind: Any = options.get("connection_class", default)
            self.seeds = [(node.host, int(node.port)) for node in manager.startup_nodes.values()]
            self._remap = manager.address_remap
        elif isinstance(client, (redis.Redis, redis.asyncio.Redis)):
            options = client.connection_pool.connection_kwargs
            kind = client.connection_pool.connection_class
            self.seeds = [(options.get("host", "localhost"), int(options.get("port", 6379)))]
        else:
            raise TypeError(f"expected a Redis URL or client, not {type(client).__name__}")

        alone = (None, kind) if inspect.iscoroutinefunction(kind.connect) else (kind, None)
        kinds: tuple[Any, Any] = next((twins for twins in _TWINS if kind in twins), alone)
        self._blocking_kind, self._async_kind = kinds
        # False for a blocking kind of connection with no asyncio twin, such as a Sentinel's.
        self.awaitable = self._async_kind is not None
        self.socket_timeout: float | None = options.get("socket_timeout")
        self._tls = issubclass(kind, (redis.SSLConnection, redis.asyncio.SSLConnection))
        self._place = {name: value for name, value in options.items() if name in _PLACE}
        self._options = {
            name: value
            for name, value in options.items()
            if name in _LOGIN
            or (self._tls and name.startswith("ssl_") and (value or name in _TLS_SWITCHES))
        }

    def server_client(self, timeout: float | None) -> Any:
        """A client of one server: blocking with a `timeout`, and for asyncio with none."""
        library: Any = redis if timeout else redis.asyncio
        options = self._common_options(timeout) | self._place
        kind = self._blocking_kind if timeout else self._async_kind
        return library.Redis.from_pool(library.ConnectionPool(connection_class=kind, **options))

    def cluster_client(self, seeds: Iterable[Address], timeout: float | None) -> Any:
        """The same for a cluster. A blocking one connects at once."""
        library: Any = redis if timeout else redis.asyncio
        options = self._common_options(timeout)
        if not self.awaitable:
            options["connection_class"] = self._blocking_kind
        return library.RedisCluster(
            startup_nodes=[library.cluster.ClusterNode(*seed) for seed in seeds],
            require_full_coverage=False,
            address_remap=self._remap,
            ssl=self._tls,
            retry=library.retry.Retry(NoBackoff(), 0),  # it would wait for a silent node again
            **options,
        )

    def _common_options(self, timeout: float | None) -> dict[str, Any]:
        if timeout and self._blocking_kind is None:
            raise TypeError("this asyncio client cannot serve a blocking call; await its twin")
        keepalive = {} if "path" in self._place else {"socket_keepalive": True}
        return {
            **self._options,
            **keepalive,
            "protocol": 2,
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            "max_connections": 2**31,  # redis-py would refuse a caller rather than queue it
        }
