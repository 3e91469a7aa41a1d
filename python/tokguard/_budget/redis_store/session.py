"""What one process has of a store: its clients, its lanes and its pending settlements."""

from __future__ import annotations

import asyncio
import itertools
import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..._errors import StoreUnavailableError
from ..store import NotAtomicError
from . import scripts
from .backlog import Backlog, Settlement
from .scripts import Command, Step, Window
from .sender import NotSentError, Sender
from .settings import Settings

# How much of the backlog one call sends: for its own accounts, and for others.
_MOST_OWN, _MOST_OTHERS = 256, 8
_log = logging.getLogger("tokguard")


class Session:
    def __init__(self, settings: Settings, timeout: float) -> None:
        self.sender = Sender(settings, timeout)
        self._timeout = timeout
        self._step_numbers = itertools.count(2, 2)
        self._free_lanes: list[bytes] = []
        self._backlog = Backlog()
        self._tasks: set[asyncio.Task[None]] = set()  # a loop refers to its tasks only weakly

    def take_step(self) -> Step:
        """A lane, and a step beyond any that was taken on it."""
        try:
            lane = self._free_lanes.pop()
        except IndexError:
            lane = os.urandom(8).hex().encode()
        return Step(lane, next(self._step_numbers))

    def free_lane(self, step: Step) -> None:
        self._free_lanes.append(step.lane)

    async def send(self, command: Command, windows: Sequence[Window], blocking: bool) -> Any:
        """Send a command about `windows`, after the settlements that are pending on them."""
        if self._backlog:
            await self._catch_up(windows, blocking)
        return await self.sender.send(command, blocking)

    async def settle(
        self, settlement: Settlement, size: tuple[bytes, int] | None, blocking: bool
    ) -> bool:
        """Whether the settlement arrived. If not, it is kept to be sent again."""
        try:
            if self._backlog:
                await self._catch_up(settlement.windows, blocking)
            await self._deliver(settlement, size, blocking)
        except StoreUnavailableError as error:
            self.defer(settlement, error)
            _log.warning("a hold is not settled yet: %s", error)
            return False
        except BaseException as error:
            self.defer(settlement, error)
            raise
        return True

    async def save_size(self, key: bytes, size: int, blocking: bool) -> None:
        with suppress(StoreUnavailableError):  # without it a follow-up is only held for less
            await self.sender.send(scripts.save_size(key, size), blocking)

    def defer(self, settlement: Settlement, cause: BaseException) -> None:
        if not isinstance(cause, asyncio.CancelledError):
            self._backlog.add(settlement)
            return

        # A cancellation says nothing against the server, so another task tries at once. The
        # settlement stays in the backlog too, in case the event loop is about to stop.
        async def attempt() -> None:
            with suppress(StoreUnavailableError):
                await self._deliver(settlement, None, blocking=False)

        settlement.sent_at = settlement.sent_at or time.monotonic()
        self._backlog.add(settlement)
        self._tasks.add(task := asyncio.create_task(attempt()))
        task.add_done_callback(self._tasks.discard)

    async def _deliver(
        self, settlement: Settlement, size: tuple[bytes, int] | None, blocking: bool
    ) -> None:
        step, sent_at, timeout = settlement.step, settlement.sent_at, self._timeout
        command = scripts.settle(step, settlement.windows, settlement.spent, size, timeout)
        settlement.sent_at = sent_at or time.monotonic()
        try:
            await self.sender.send(command, blocking)
        except NotSentError:
            settlement.sent_at = sent_at
            raise
        except NotAtomicError:
            for part in settlement.by_tag():
                command = scripts.settle(step, part.windows, part.spent, None, timeout)
                await self.sender.send(command, blocking)
            if size:
                await self.save_size(*size, blocking)

    async def _catch_up(self, windows: Sequence[Window], blocking: bool) -> None:
        tags = [window[0] for window in windows]
        if self._backlog.has(tags):
            try:
                await self._send_backlog(tags, _MOST_OWN, blocking)
            except StoreUnavailableError as error:
                raise NotSentError(*error.args) from error.__cause__
        elif not self.sender.is_failing(tags[0]) and (oldest := self._backlog.oldest()):
            # An account may never be seen again in this process, so others carry its settlements.
            tag = oldest.windows[0][0]
            if not self.sender.is_failing(tag):
                with suppress(StoreUnavailableError):
                    await self._send_backlog([tag], _MOST_OTHERS, blocking)

    async def _send_backlog(self, tags: Sequence[bytes], most: int, blocking: bool) -> None:
        # A settlement that was sent once can be repeated only while its receipt lasts. So a read
        # goes first, and no settlement is tried on a server that is still away.
        await self.sender.send(Command(tags[:1]), blocking)
        for _ in range(most):
            if (settlement := self._backlog.take(tags)) is None:
                return
            try:
                await self._deliver(settlement, None, blocking)
            except BaseException:
                self._backlog.put_back(settlement)
                raise
