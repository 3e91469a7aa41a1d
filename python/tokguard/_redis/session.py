"""What one process has of a store: its connections, its lanes and the settlements that it owes."""

from __future__ import annotations

import asyncio
import itertools
import os
from contextlib import suppress
from typing import Any

from .._errors import StoreUnavailableError
from .backlog import Backlog
from .link import Link
from .scripts import Call


class Session:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._steps = itertools.count(2, 2)
        self.free_lanes: list[bytes] = []
        self.backlog = Backlog()
        self._tasks: set[asyncio.Task[None]] = set()  # a loop refers to its tasks only weakly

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

    def send_soon(self, tag: bytes, call: Call) -> None:
        """Make one attempt in a task of its own, for a caller who can no longer wait."""

        async def attempt() -> None:
            with suppress(StoreUnavailableError):
                await self._link.asend(tag, [call])

        self._tasks.add(task := asyncio.create_task(attempt()))
        task.add_done_callback(self._tasks.discard)
