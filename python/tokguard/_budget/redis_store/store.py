"""Budgets on a Redis server: one script to take a hold, and one to settle it."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from ..._arguments import seconds
from ..._core import Balance, Claim, Demand, Grant
from ..._errors import StoreUnavailableError
from ..store import (
    NOTE_SECONDS,
    Adjustment,
    Alert,
    NotAtomicError,
    Reservation,
    Store,
    StoredSize,
    flush_at_exit,
    lets_through,
)
from . import scripts
from .backlog import Settlement
from .scripts import Command, Size, Step
from .sender import NotSentError
from .session import Session
from .settings import Client, Settings

_TIMEOUT = 2.0
_MOST_REFUSED = 1024
_stores: weakref.WeakValueDictionary[str, RedisStore] = weakref.WeakValueDictionary()


def store_at(url: str) -> RedisStore:
    """The store of all the budgets that give this URL, so that they share their connections."""
    return _stores.get(url) or _stores.setdefault(url, RedisStore(url))


class RedisStore(Store):
    """Keeps budgets on a server. One store serves threads, event loops and forked children.

    Args:
        client_or_url: A URL, or any redis-py client, from which the store takes the address and
            the credentials for clients of its own.
        timeout: How long the server may be silent. The default is 2 seconds, or the client's
            `socket_timeout` if that is less. After three timeouts in a row, calls fail at once,
            and one at a time probes the server.
        fail_open: Whether a call goes ahead when the server is away, to be charged later. If not,
            reserving raises `StoreUnavailableError`.
    """

    has_former_keys = True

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
        self.timeout = seconds(timeout, "timeout")
        self.fail_open = fail_open
        self.place = self._settings.place
        self._sessions: dict[int, Session] = {}
        self._refused: set[str] = set()  # accounts whose last reservation was refused

    def session(self) -> Session:
        # A child leaves its parent's session alone: closing those sockets would harm the parent.
        pid = os.getpid()
        return self._sessions.get(pid) or self._sessions.setdefault(
            pid, Session(self._settings, self.timeout)
        )

    def split(self, claims: list[Claim]) -> list[list[Claim]]:
        if not self.session().sender.sharded:
            return [claims]
        by_account: dict[str, list[Claim]] = {}
        for claim in claims:
            by_account.setdefault(claim.account, []).append(claim)
        # An account that is out of room goes first, so that its callers' retries do not hold the
        # room of the other accounts even for a moment.
        return sorted(by_account.values(), key=lambda step: step[0].account not in self._refused)

    async def reserve(
        self, claims: list[Claim], demand: Demand, blocking: bool
    ) -> Reservation | list[Balance]:
        session = self.session()
        step = session.take_step()
        command = scripts.reserve(step, claims, demand, self.timeout)
        try:
            reply = await session.send(command, claims, blocking)
        except BaseException as error:
            may_hold = not isinstance(error, (NotSentError, NotAtomicError))
            if isinstance(error, StoreUnavailableError) and lets_through(claims, demand, error):
                return _Reservation(self, claims, None, session, step, may_hold)
            if may_hold:  # the server may have taken a hold that no call will settle
                flush_at_exit(self)
                session.defer(Settlement(step, claims, [0] * len(claims), True), error)
            else:
                session.free_channel(step)
            raise
        if isinstance(reply, list):
            session.free_channel(step)
            if len(self._refused) >= _MOST_REFUSED:
                self._refused.clear()
            self._refused.add(claims[0].account)
            return list(map(Balance, claims, reply))
        if self._refused:
            self._refused.discard(claims[0].account)
        grant = Grant(claims, scripts.after_step(reply))
        return _Reservation(self, claims, grant, session, step, may_hold=True)

    async def balances(self, claims: list[Claim], blocking: bool) -> list[Balance]:
        reply = await self.session().send(scripts.balances(claims), claims, blocking)
        return list(map(Balance, claims, reply))

    async def adjust(self, claim: Claim, amount: float, blocking: bool) -> Adjustment:
        session = self.session()
        step = session.take_step()
        command = scripts.settle(step, [claim], [amount], self.timeout, is_adjustment=True)
        receipt = await session.send(command, [claim], blocking)
        session.free_channel(step)
        return scripts.read_adjustment(claim, receipt)

    async def amend(self, claims: list[Claim], amounts: list[float], blocking: bool) -> list[Alert]:
        session = self.session()
        unheld = _Reservation(self, claims, None, session, session.take_step(), may_hold=False)
        return await unheld.settle(amounts, None, blocking)

    async def note(self, key: str, blocking: bool) -> bytes | None:
        return await self._ask(Command([scripts.note_key(key)]), blocking)

    async def swap_note(self, key: str, note: bytes, blocking: bool) -> bytes | None:
        return await self._ask(scripts.swap(scripts.note_key(key), note, NOTE_SECONDS), blocking)

    async def save_size(self, key: str, size: int, blocking: bool) -> None:
        await self._ask(scripts.save_size(Size(scripts.size_key(key), size)), blocking)

    async def load_size(self, key: str, blocking: bool) -> int | None:
        return scripts.read_size(await self._ask(Command([scripts.size_key(key)]), blocking))

    async def flush(self, blocking: bool) -> None:
        await self.session().flush(blocking)

    async def _ask(self, command: Command, blocking: bool) -> bytes | None:
        value: bytes | None = await self.session().sender.send(command, blocking)
        return value


@dataclass
class _Reservation(Reservation):
    store: RedisStore
    claims: Sequence[Claim]
    grant: Grant | None
    # The session whose channel it has. A forked child sends through its own.
    owner: Session
    step: Step
    may_hold: bool

    async def renew(self, demand: Demand, blocking: bool) -> None:
        if self.grant is not None:
            command = scripts.renew(self.step, self.claims, demand, self.store.timeout)
            await self.store.session().sender.send(command, blocking)

    async def settle(
        self, amounts: list[float], size: StoredSize | None, blocking: bool
    ) -> list[Alert]:
        settlement = Settlement(self.step, self.claims, amounts, self.may_hold)
        stored = Size(scripts.size_key(size[0]), size[1]) if size else None
        alerts = None
        try:
            alerts = await self.store.session().settle(settlement, stored, blocking)
        finally:
            if alerts is None:
                flush_at_exit(self.store)
            else:
                self.owner.free_channel(self.step)
        return alerts or []
