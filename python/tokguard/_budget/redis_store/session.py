"""What one process has of a store: its clients, its channels and the settlements that it owes."""

from __future__ import annotations

import asyncio
import itertools
import logging
import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..._core import Claim
from ..._errors import StoreUnavailableError
from ..admission import announce
from ..store import MOST_OWED, Alert, NotAtomicError, without_alerts
from . import scripts
from .backlog import Backlog, Settlement
from .scripts import Command, Size, Step
from .sender import NotSentError, Sender
from .settings import Settings

# How much of the backlog one call sends: for its own accounts, and for others.
_MOST_OWN, _MOST_OTHERS = 256, 8
# Workers of release 0.1.0 may still be spending, so their keys are read again this often.
_READOPT_SECONDS = 10.0
_MOST_FORMER_KEYS = 100_000
_log = logging.getLogger("tokguard")


class Session:
    def __init__(self, settings: Settings, timeout: float) -> None:
        self.sender = Sender(settings, timeout)
        self._timeout = timeout
        self._step_numbers = itertools.count(2, 2)
        self._free_channels: list[bytes] = []
        self._backlog = Backlog()
        self._tasks: set[asyncio.Task[None]] = set()  # a loop refers to its tasks only weakly
        # For the hash of each key of version 1 that has been read, when to read it again.
        self._read_again: dict[int, float] = {}

    def take_step(self) -> Step:
        """A channel, and a step beyond any that was taken on it."""
        try:
            channel = self._free_channels.pop()
        except IndexError:
            channel = os.urandom(8).hex().encode()
        return Step(channel, next(self._step_numbers))

    def free_channel(self, step: Step) -> None:
        self._free_channels.append(step.channel)

    async def send(self, command: Command, claims: Sequence[Claim], blocking: bool) -> Any:
        """Send a command about `claims`, after any settlements and old spend that they lack."""
        if self._backlog:
            await self._catch_up(claims, blocking)
        for claim in claims:
            for account in claim.former_accounts:
                await self._adopt(claim, scripts.former_key(claim, account), blocking)
        return await self.sender.send(command, blocking)

    async def settle(
        self, settlement: Settlement, size: Size | None, blocking: bool
    ) -> list[Alert] | None:
        """Its alerts, or `None` if it did not arrive. It is then kept, to be sent again."""
        try:
            if self._backlog:
                await self._catch_up(settlement.claims, blocking)
            return await self._deliver(settlement, size, blocking)
        except StoreUnavailableError as error:
            self.defer(settlement, error)
            _log.warning("a hold is not settled yet: %s", error)
            return None
        except BaseException as error:
            self.defer(settlement, error)
            raise

    def defer(self, settlement: Settlement, cause: BaseException) -> None:
        settlement.claims = without_alerts(settlement.claims)
        if not isinstance(cause, asyncio.CancelledError):
            self._backlog.add(settlement)
            return

        # The task was cancelled and the server may be up, so another task tries at once. The
        # settlement stays in the backlog too, in case the event loop is about to stop.
        async def attempt() -> None:
            with suppress(StoreUnavailableError):
                await self._deliver_late(settlement, blocking=False)

        settlement.sent_at = settlement.sent_at or time.monotonic()
        self._backlog.add(settlement)
        self._tasks.add(task := asyncio.create_task(attempt()))
        task.add_done_callback(self._tasks.discard)

    async def flush(self, blocking: bool) -> None:
        """Send the whole backlog. This may be its last chance, so every node is asked afresh."""
        if not self._backlog:
            return
        self.sender.forget_failures()
        for account in self._backlog.accounts():
            if not self.sender.is_failing(scripts.tag_of(account)):
                # An asyncio client with no blocking twin raises `TypeError` at exit.
                with suppress(StoreUnavailableError, TypeError):
                    await self._send_backlog([account], MOST_OWED, blocking)
        if unsent := self._backlog.with_spend():
            _log.error("Redis is away, and is still owed the spend of %d call(s)", unsent)

    async def _deliver(
        self, settlement: Settlement, size: Size | None, blocking: bool
    ) -> list[Alert]:
        sent_at, only_if_open = settlement.sent_at, settlement.has_outlived_receipt()

        async def send(part: Settlement, size: Size | None) -> list[Alert]:
            command = scripts.settle(
                part.step,
                part.claims,
                part.amounts,
                self._timeout,
                size=size,
                only_if_open=only_if_open,
            )
            return scripts.read_alerts(part.claims, await self.sender.send(command, blocking))

        settlement.sent_at = sent_at or time.monotonic()
        try:
            return await send(settlement, size)
        except NotSentError:
            settlement.sent_at = sent_at
            raise
        except NotAtomicError:
            alerts = []
            for part in settlement.by_account():
                alerts += await send(part, None)
            if size:
                with suppress(StoreUnavailableError):  # a follow-up is then held for too little
                    await self.sender.send(scripts.save_size(size), blocking)
            return alerts

    async def _deliver_late(self, settlement: Settlement, blocking: bool) -> None:
        # It has alerts only if it did arrive the first time, and the reply was lost.
        alerts = await self._deliver(settlement, None, blocking)
        announce([claim.key for claim in settlement.claims], alerts)

    async def _catch_up(self, claims: Sequence[Claim], blocking: bool) -> None:
        accounts, is_failing = [claim.account for claim in claims], self.sender.is_failing
        if self._backlog.has(accounts):
            try:
                await self._send_backlog(accounts, _MOST_OWN, blocking)
            except StoreUnavailableError as error:
                raise NotSentError(*error.args) from error.__cause__
        elif not is_failing(scripts.tag_of(accounts[0])) and (oldest := self._backlog.oldest()):
            # This process may never use that account again, so calls on others send its backlog.
            account = oldest.claims[0].account
            if not is_failing(scripts.tag_of(account)):
                with suppress(StoreUnavailableError):
                    await self._send_backlog([account], _MOST_OTHERS, blocking)

    async def _send_backlog(self, accounts: Sequence[str], most: int, blocking: bool) -> None:
        # A settlement with no hold can be repeated only while its receipt lasts. So a read goes
        # first, and no settlement is tried on a server that is still away.
        await self.sender.send(Command([scripts.tag_of(accounts[0])]), blocking)
        for _ in range(most):
            if (settlement := self._backlog.take(accounts)) is None:
                return
            try:
                await self._deliver_late(settlement, blocking)
            except BaseException:
                self._backlog.put_back(settlement)
                raise

    async def _adopt(self, claim: Claim, former_key: bytes, blocking: bool) -> None:
        if time.monotonic() < self._read_again.get(hash(former_key), -math.inf):
            return
        try:
            if value := await self.sender.send(Command([former_key]), blocking):
                await self.sender.send(scripts.adopt(claim, former_key, value), blocking)
        except StoreUnavailableError as error:
            raise NotSentError(*error.args) from error.__cause__
        if len(self._read_again) >= _MOST_FORMER_KEYS:
            self._read_again.clear()
        pause = _READOPT_SECONDS if value else math.inf
        self._read_again[hash(former_key)] = time.monotonic() + pause
