"""Which node a call goes to, and what to do when it fails. No I/O happens here."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from redis import exceptions
from redis.crc import key_slot

from .._errors import StoreUnavailableError
from .scripts import Call, encoded
from .settings import Address, Settings

_RESHARDING_PAUSE = 0.02
# redis-py 5 leaves these as plain errors on a connection that is not a cluster client's.
_REDIRECTS: dict[str, Callable[[str], Exception]] = {
    "MOVED": exceptions.MovedError,
    "ASK": exceptions.AskError,
    "TRYAGAIN": exceptions.TryAgainError,
}


class Routes:
    """Each slot's node, learnt when a node first redirects a call. A lone server never does."""

    def __init__(self, settings: Settings) -> None:
        self._host, self._remap = settings.host, settings.remap
        self._seeds = self._nodes = settings.nodes
        self._owners: dict[int, Address] = {}

    def node(self, tag: bytes) -> Address:
        return self._owners.get(key_slot(tag), self._nodes[0]) if self._owners else self._nodes[0]

    def learn(self, slots: list[Any]) -> None:
        """Take in a reply to CLUSTER SLOTS."""
        owners: dict[int, Address] = {}
        for first, last, (host, port, *_), *_ in slots:
            address = self.reachable(host.decode() if host else "", port)
            owners.update(dict.fromkeys(range(first, last + 1), address))
        self._owners = owners
        self._nodes = list(dict.fromkeys([*owners.values(), *self._seeds]))

    def reachable(self, host: str, port: int) -> Address:
        host = host or self._host  # nodes behind one load balancer announce only their ports
        return self._remap((host, port)) if self._remap else (host, port)

    def doubt(self, node: Address) -> None:
        """Send this node's calls to another, which will know whether it has been replaced."""
        self._nodes = sorted(self._nodes, key=lambda other: other == node)
        self._owners = {slot: owner for slot, owner in self._owners.items() if owner != node}


class Trip:
    """The attempts to get some calls for one holder through. Calls are safe to repeat."""

    def __init__(self, routes: Routes, tag: bytes, calls: Sequence[Call], timeout: float) -> None:
        self._routes, self._tag, self._calls, self._timeout = routes, tag, calls, timeout
        self._deadline = time.monotonic() + timeout
        self._with_source = False
        self._redirects = 0
        self.node = routes.node(tag)
        self.reconnect = False

    def commands(self) -> list[bytes]:
        commands = [call.command(with_source=self._with_source) for call in self._calls]
        return [encoded(b"CLUSTER", b"SLOTS"), *commands] if self._redirects else commands

    def result(self, replies: list[Any]) -> Any:
        """The reply to the last call."""
        if self._redirects:
            self._routes.learn(replies[0])
        return replies[-1]

    def recover(self, error: Exception) -> float:
        """Prepare the next attempt and return the pause before it, or give up."""
        if time.monotonic() >= self._deadline:
            raise self.timed_out() from error
        code, _, detail = str(error).partition(" ")
        if code in _REDIRECTS:
            error = _REDIRECTS[code](detail)
        if isinstance(error, exceptions.NoScriptError) and not self._with_source:
            self._with_source = True
        elif isinstance(error, exceptions.MovedError):
            self.node = self._routes.reachable(error.host, error.port)
            self._redirects += 1
            return 0 if self._redirects == 1 else _RESHARDING_PAUSE
        elif isinstance(error, (exceptions.AskError, exceptions.TryAgainError)):
            return _RESHARDING_PAUSE  # a script's keys cannot be used while their slot moves
        else:
            # The connection may be older than a restart or a failover, so try one new one.
            self._routes.doubt(self.node)
            if self.reconnect:
                raise StoreUnavailableError(f"Redis is unavailable: {error}") from error
            self.node, self.reconnect = self._routes.node(self._tag), True
        return 0

    def timed_out(self) -> StoreUnavailableError:
        self._routes.doubt(self.node)
        return StoreUnavailableError(f"Redis did not answer within {self._timeout:g} s")
