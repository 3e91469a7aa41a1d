"""Sends calls over pooled connections, blocking or on an event loop, within a timeout."""

from __future__ import annotations

import asyncio
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

import redis
import redis.asyncio

from .routing import Routes, Trip
from .scripts import Call
from .settings import Address, Settings

_FAILURES = (redis.RedisError, OSError)
_CONNECTIONS_PER_LOOP = 32  # to each node; a burst beyond that queues


class _AsyncPool:
    def __init__(self) -> None:
        self.idle: list[redis.asyncio.Connection] = []
        self.turns = asyncio.Semaphore(_CONNECTIONS_PER_LOOP)


_AsyncPools = defaultdict[Address, _AsyncPool]


async def _until_shutdown(pools: _AsyncPools) -> AsyncIterator[None]:
    """A loop finishes its generators before it closes, which is the last chance to disconnect."""
    try:
        yield
    finally:
        for pool in list(pools.values()):
            while pool.idle:
                with suppress(*_FAILURES):
                    await pool.idle.pop().disconnect(nowait=True)


class Link:
    """One process's connections."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout
        self._routes = Routes(settings)
        self._idle: defaultdict[Address, list[redis.Connection]] = defaultdict(list)
        self._loops: dict[asyncio.AbstractEventLoop, tuple[_AsyncPools, AsyncIterator[None]]] = {}

    def send(self, tag: bytes, calls: Sequence[Call]) -> Any:
        """Run one holder's calls in one round trip, and return the last reply."""
        return self._block_on(Trip(self._routes, tag, calls, self._timeout))

    async def asend(self, tag: bytes, calls: Sequence[Call]) -> Any:
        trip = Trip(self._routes, tag, calls, self._timeout)
        try:
            if sys.version_info >= (3, 11):  # spares a task
                async with asyncio.timeout(self._timeout):
                    return await self._persist(trip)
            else:
                return await asyncio.wait_for(self._persist(trip), self._timeout)
        except asyncio.TimeoutError:
            raise trip.timed_out() from None

    async def _persist(self, trip: Trip) -> Any:
        if not self._settings.awaitable:
            return await asyncio.to_thread(self._block_on, trip)
        pools = await self._pools()
        while True:
            try:
                async with pools[trip.node].turns:
                    return trip.result(await self._aexchange(trip, pools[trip.node].idle))
            except _FAILURES as error:
                await asyncio.sleep(trip.recover(error))

    def _block_on(self, trip: Trip) -> Any:
        while True:
            try:
                return trip.result(self._exchange(trip))
            except _FAILURES as error:
                time.sleep(trip.recover(error))

    def _exchange(self, trip: Trip) -> list[Any]:
        idle, commands = self._idle[trip.node], trip.commands()
        reused = _reuse(idle, trip)
        connection = reused or self._settings.connection(trip.node, self._timeout)
        try:
            if not reused:  # sending would connect too, but without asking a Sentinel where
                connection.connect()
            connection.send_packed_command([b"".join(commands)], check_health=False)
            replies = [connection.read_response() for _ in commands]
        except BaseException:
            connection.disconnect()
            raise
        idle.append(connection)
        return replies

    async def _aexchange(self, trip: Trip, idle: list[redis.asyncio.Connection]) -> list[Any]:
        commands = trip.commands()
        connection = _reuse(idle, trip) or self._settings.async_connection(trip.node)
        try:
            if not connection.is_connected:
                await connection.connect()
            await connection.send_packed_command(b"".join(commands), check_health=False)
            replies = [await connection.read_response() for _ in commands]
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        idle.append(connection)
        return replies

    async def _pools(self) -> _AsyncPools:
        loop = asyncio.get_running_loop()
        if loop not in self._loops:
            for other in list(self._loops):
                if other.is_closed():
                    self._loops.pop(other, None)
            pools: _AsyncPools = defaultdict(_AsyncPool)
            self._loops[loop] = pools, _until_shutdown(pools)
            await anext(self._loops[loop][1])
        return self._loops[loop][0]


def _reuse(idle: list[Any], trip: Trip) -> Any:
    try:
        return None if trip.reconnect else idle.pop()
    except IndexError:
        return None
