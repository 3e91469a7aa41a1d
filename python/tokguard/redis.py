"""Budgets that many processes share, on Redis, Valkey or Redis Cluster."""

from __future__ import annotations

import itertools
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from ._errors import BudgetExceeded, StoreUnavailableError
from ._redis.backlog import Backlog, Owed
from ._redis.scripts import Call, Reservation, holder_tag, used_call
from ._store import Hold, Limits, Store, seconds, token_count

try:
    from ._redis.link import Link
    from ._redis.settings import Client, Settings
except ModuleNotFoundError as error:
    raise ImportError("tokguard.redis needs redis-py: pip install 'tokguard[redis]'") from error

if TYPE_CHECKING:
    from ._budget import Budget

__all__ = ["RedisStore"]

_log = logging.getLogger("tokguard")


class RedisStore(Store):
    """Keeps budgets on a server. One store serves threads, event loops and forked children.

    `client_or_url` is a URL or any redis-py client, from which the store takes the address and
    the credentials for connections of its own. When the server is down, or silent for `timeout`
    seconds, reserving raises `StoreUnavailableError`; with `fail_open` it succeeds instead.
    """

    def __init__(
        self,
        client_or_url: Client | str,
        *,
        timeout: float | timedelta = 2.0,
        fail_open: bool = False,
    ) -> None:
        if not isinstance(fail_open, bool):
            raise TypeError(f"fail_open must be a bool, not {type(fail_open).__name__}")
        self._settings = Settings(client_or_url)
        self._timeout = seconds(timeout, "timeout")
        self._fail_open = fail_open
        self._sessions: dict[int, _Session] = {}

    def _reserve(self, limits: Limits, holder: str, tokens: int, optional: int) -> Hold:
        hold = _RedisHold(self, limits, holder, tokens)
        call = hold._reservation.reserve_call(tokens, optional)
        with hold._reserving():
            hold._accept(self._session().send(hold._reservation.tag, call))
        return hold

    async def _areserve(self, limits: Limits, holder: str, tokens: int, optional: int) -> Hold:
        hold = _RedisHold(self, limits, holder, tokens)
        call = hold._reservation.reserve_call(tokens, optional)
        with hold._reserving():
            hold._accept(await self._session().asend(hold._reservation.tag, call))
        return hold

    def _used(self, budget: Budget, holder: str) -> int:
        tag = holder_tag(holder)
        return int(self._session().send(tag, used_call(tag, budget)))

    async def _aused(self, budget: Budget, holder: str) -> int:
        tag = holder_tag(holder)
        return int(await self._session().asend(tag, used_call(tag, budget)))

    def _session(self) -> _Session:
        # A child leaves its parent's session alone: closing those sockets would harm the parent.
        pid = os.getpid()
        return self._sessions.get(pid) or self._sessions.setdefault(
            pid, _Session(Link(self._settings, self._timeout))
        )


class _Session:
    """What one process has of a store."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._steps = itertools.count(2, 2)
        self.free_lanes: list[bytes] = []
        self.backlog = Backlog()

    def take_lane(self) -> tuple[bytes, int]:
        """A lane, and a step beyond any that was taken on it."""
        try:
            lane = self.free_lanes.pop()
        except IndexError:
            lane = os.urandom(8).hex().encode()
        return lane, next(self._steps)

    def send(self, tag: bytes, call: Call) -> Any:
        backlog = self.backlog.take(tag)
        try:
            return self._link.send(tag, [*(owed.call for owed in backlog), call])
        except BaseException:
            self.backlog.add(tag, backlog)
            raise

    async def asend(self, tag: bytes, call: Call) -> Any:
        backlog = self.backlog.take(tag)
        try:
            return await self._link.asend(tag, [*(owed.call for owed in backlog), call])
        except BaseException:
            self.backlog.add(tag, backlog)
            raise


class _RedisHold(Hold):
    __slots__ = ("_free_lanes", "_reservation", "_store", "_turns")

    def __init__(self, store: RedisStore, limits: Limits, holder: str, tokens: int) -> None:
        session = store._session()
        lane, step = session.take_lane()
        self._store, self._free_lanes = store, session.free_lanes
        self._reservation = Reservation(holder_tag(holder), limits, lane, step, store._timeout)
        self._turns = itertools.count()
        self.tokens = tokens
        self._limit = self._remaining = self._reset = None

    def settle(self, tokens: int) -> None:
        call = self._reservation.settle_call(token_count(tokens))
        if next(self._turns) == 0:
            with self._settling(call):
                self._store._session().send(self._reservation.tag, call)

    async def asettle(self, tokens: int) -> None:
        call = self._reservation.settle_call(token_count(tokens))
        if next(self._turns) == 0:
            with self._settling(call):
                await self._store._session().asend(self._reservation.tag, call)

    @contextmanager
    def _reserving(self) -> Iterator[None]:
        try:
            yield
        except BudgetExceeded:
            self._free_lanes.append(self._reservation.lane)
            raise
        except BaseException as error:
            if self._store._fail_open and isinstance(error, StoreUnavailableError):
                _log.warning("%d tokens were let through unchecked: %s", self.tokens, error)
                return
            # The server may have taken the hold, or may yet, and nobody will settle it.
            self._owe(self._reservation.settle_call(0), time.monotonic())
            raise

    def _accept(self, reply: list[int]) -> None:
        if reply[0] < 0:
            raise self._reservation.refusal(self.tokens, reply)
        self.tokens = reply[0]
        self._remaining, self._limit, self._reset = self._reservation.least_left(reply)

    @contextmanager
    def _settling(self, call: Call) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except BaseException as error:
            self._owe(call, started)
            if not isinstance(error, StoreUnavailableError):
                raise
            _log.warning("a hold of %d tokens is not settled yet: %s", self.tokens, error)
        else:
            self._free_lanes.append(self._reservation.lane)

    def _owe(self, call: Call, since: float) -> None:
        owed = Owed(call, since + self._reservation.resend_for)
        self._store._session().backlog.add(self._reservation.tag, [owed])
