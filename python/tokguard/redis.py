"""Budgets that many processes share, on Redis, Valkey or Redis Cluster."""

from __future__ import annotations

import asyncio
import itertools
import logging
import os
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from ._errors import BudgetExceeded, StoreUnavailableError
from ._redis.backlog import Owed
from ._redis.scripts import Call, Reservation, holder_tag, used_call
from ._store import Hold, Limits, Store, seconds, token_count

try:
    from ._redis.link import Link
    from ._redis.session import Session
    from ._redis.settings import Client, Settings
except ModuleNotFoundError as error:
    raise ImportError("tokguard.redis needs redis-py: pip install 'tokguard[redis]'") from error

if TYPE_CHECKING:
    from ._budget import Budget

__all__ = ["RedisStore"]

_TIMEOUT = 2.0
_log = logging.getLogger("tokguard")


class RedisStore(Store):
    """Keeps budgets on a server. One store serves threads, event loops and forked children.

    `client_or_url` is a URL or any redis-py client, from which the store takes the address and
    the credentials for connections of its own. When the server is down, or silent for `timeout`
    seconds, reserving raises `StoreUnavailableError`; with `fail_open` it succeeds instead.
    `timeout` defaults to 2 seconds, or to the client's `socket_timeout` if that is less.
    """

    def __init__(
        self,
        client_or_url: Client | str,
        *,
        timeout: float | timedelta | None = None,
        fail_open: bool = False,
    ) -> None:
        if not isinstance(fail_open, bool):
            raise TypeError(f"fail_open must be a bool, not {type(fail_open).__name__}")
        self._settings = Settings(client_or_url)
        if timeout is None:
            timeout = min(self._settings.socket_timeout or _TIMEOUT, _TIMEOUT)
        self._timeout = seconds(timeout, "timeout")
        self._fail_open = fail_open
        self._sessions: dict[int, Session] = {}

    def _reserve(self, limits: Limits, holder: str, tokens: int, optional: int) -> Hold:
        hold = _RedisHold(self, limits, holder, tokens)
        call = hold._reservation.reserve_call(tokens, optional)
        try:
            hold._accept(self._session().send(hold._reservation.tag, call))
        except BaseException as error:
            if not hold._survives_reserving(error):
                raise
        return hold

    async def _areserve(self, limits: Limits, holder: str, tokens: int, optional: int) -> Hold:
        hold = _RedisHold(self, limits, holder, tokens)
        call = hold._reservation.reserve_call(tokens, optional)
        try:
            hold._accept(await self._session().asend(hold._reservation.tag, call))
        except BaseException as error:
            if not hold._survives_reserving(error):
                raise
        return hold

    def _used(self, budget: Budget, holder: str) -> int:
        tag = holder_tag(holder)
        return int(self._session().send(tag, used_call(tag, budget)))

    async def _aused(self, budget: Budget, holder: str) -> int:
        tag = holder_tag(holder)
        return int(await self._session().asend(tag, used_call(tag, budget)))

    def _session(self) -> Session:
        # A child leaves its parent's session alone: closing those sockets would harm the parent.
        pid = os.getpid()
        return self._sessions.get(pid) or self._sessions.setdefault(
            pid, Session(Link(self._settings, self._timeout))
        )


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
        call, started = self._reservation.settle_call(token_count(tokens)), time.monotonic()
        if next(self._turns) == 0:
            try:
                self._store._session().send(self._reservation.tag, call)
                self._free_lanes.append(self._reservation.lane)
            except BaseException as error:
                if not self._survives_settling(error, call, started):
                    raise

    async def asettle(self, tokens: int) -> None:
        call, started = self._reservation.settle_call(token_count(tokens)), time.monotonic()
        if next(self._turns) == 0:
            try:
                await self._store._session().asend(self._reservation.tag, call)
                self._free_lanes.append(self._reservation.lane)
            except BaseException as error:
                if not self._survives_settling(error, call, started):
                    raise

    def _accept(self, reply: list[int]) -> None:
        if reply[0] < 0:
            raise self._reservation.refusal(self.tokens, reply)
        self.tokens = reply[0]
        self._remaining, self._limit, self._reset = self._reservation.least_left(reply)

    def _survives_reserving(self, error: BaseException) -> bool:
        if self._store._fail_open and isinstance(error, StoreUnavailableError):
            _log.warning("%d tokens were let through unchecked: %s", self.tokens, error)
            return True
        if isinstance(error, BudgetExceeded):
            self._free_lanes.append(self._reservation.lane)
        else:  # the server may have taken the hold, or may yet, and nobody will settle it
            self._owe(self._reservation.settle_call(0), time.monotonic(), error)
        return False

    def _survives_settling(self, error: BaseException, call: Call, started: float) -> bool:
        self._owe(call, started, error)
        if unavailable := isinstance(error, StoreUnavailableError):
            _log.warning("a hold of %d tokens is not settled yet: %s", self.tokens, error)
        return unavailable

    def _owe(self, call: Call, since: float, cause: BaseException) -> None:
        session, tag = self._store._session(), self._reservation.tag
        session.backlog.add(tag, [Owed(call, since + self._reservation.resend_for)])
        if isinstance(cause, asyncio.CancelledError):  # which says nothing against the server
            session.send_soon(tag, call)
