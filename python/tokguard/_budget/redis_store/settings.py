"""Where the server is and how to log in, read from a URL or from any kind of redis-py client.

The store makes its own clients. The user's would bring its timeouts and retries with it, and would
serve only blocking calls or only one event loop.
"""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Hashable, Iterable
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
_ADDRESS = {"host", "port", "path", "db", "connection_pool"}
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
            client = redis.Redis.from_url(re.sub(r"^valkey(?=s?://)", "redis", client))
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
            # The function in `options` is redis-py's own. Only a blocking client takes a user's.
            is_blocking = isinstance(client, redis.RedisCluster)
            on_connect = client.user_on_connect_func if is_blocking else None
        elif isinstance(client, (redis.Redis, redis.asyncio.Redis)):
            options = client.connection_pool.connection_kwargs
            kind = client.connection_pool.connection_class
            self.seeds = [(options.get("host", "localhost"), int(options.get("port", 6379)))]
            on_connect = options.get("redis_connect_func")
        else:
            raise TypeError(f"expected a Redis URL or client, not {type(client).__name__}")

        alone = (None, kind) if inspect.iscoroutinefunction(kind.connect) else (kind, None)
        twins = [] if on_connect else _TWINS  # the function is written for one kind of connection
        kinds: tuple[Any, Any] = next((pair for pair in twins if kind in pair), alone)
        self._blocking_kind, self._async_kind = kinds
        # False for a blocking kind of connection with no asyncio twin, such as a Sentinel's.
        self.awaitable = self._async_kind is not None
        self.socket_timeout: float | None = options.get("socket_timeout")
        self._tls = issubclass(kind, (redis.SSLConnection, redis.asyncio.SSLConnection))
        self._address = {name: value for name, value in options.items() if name in _ADDRESS}
        self._options = {
            name: value
            for name, value in options.items()
            if name in _LOGIN
            or (self._tls and name.startswith("ssl_") and (value or name in _TLS_SWITCHES))
        }
        if on_connect:
            self._options["redis_connect_func"] = on_connect
        # Equal for settings that lead to the same keys.
        self.place = _place(options, self.seeds)

    def server_client(self, timeout: float | None) -> Any:
        """A client of one server: blocking with a `timeout`, and for asyncio with none."""
        library: Any = redis if timeout else redis.asyncio
        options = self._common_options(timeout) | self._address
        kind = self._blocking_kind if timeout else self._async_kind
        return library.Redis.from_pool(library.ConnectionPool(connection_class=kind, **options))

    def cluster_client(self, seeds: Iterable[Address], timeout: float | None) -> Any:
        """The same for a cluster. A blocking one connects at once."""
        library: Any = redis if timeout else redis.asyncio
        options = self._common_options(timeout)
        if not self.awaitable and self._blocking_kind not in dict(_TWINS):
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
        keepalive = {} if "path" in self._address else {"socket_keepalive": True}
        return {
            **self._options,
            **keepalive,
            "protocol": 2,
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            "max_connections": 2**31,  # redis-py would refuse a caller rather than queue it
        }


def _place(options: dict[str, Any], seeds: list[Address]) -> Hashable:
    database = int(options.get("db") or 0)
    if "path" in options:
        return os.path.realpath(options["path"]), database
    if (pool := options.get("connection_pool")) is not None:
        return "sentinel", pool.service_name, id(pool.sentinel_manager), database
    host, port = min(seeds)
    return host, port, database
