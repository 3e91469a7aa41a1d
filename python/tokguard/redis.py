"""Budgets that many processes share, on Redis, Valkey or Redis Cluster."""

from __future__ import annotations

import os
from datetime import timedelta

from ._arguments import seconds
from ._budget.hold import Hold
from ._budget.redis_store import scripts
from ._budget.store import Balance, Claim, Store
from ._budget.units import Demand
from ._errors import StoreUnavailableError

try:
    from ._budget.redis_store.hold import RedisHold
    from ._budget.redis_store.session import Session
    from ._budget.redis_store.settings import Client, Settings
except ModuleNotFoundError as error:
    raise ImportError("tokguard.redis needs redis-py: pip install 'tokguard[redis]'") from error

__all__ = ["RedisStore"]

_TIMEOUT = 2.0
_MOST_REFUSED = 1024


class RedisStore(Store):
    """Keeps budgets on a server. One store serves threads, event loops and forked children.

    `client_or_url` is a URL or any redis-py client, from which the store takes the address and
    the credentials for clients of its own. When the server is down, or silent for `timeout`
    seconds, reserving raises `StoreUnavailableError`; with `fail_open` it succeeds instead.
    `timeout` defaults to 2 seconds, or to the client's `socket_timeout` if that is less. After
    three timeouts in a row calls fail at once, and one at a time probes the server.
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
        self._refused: set[str] = set()  # accounts whose last reservation was refused

    def _split(self, claims: list[Claim]) -> list[list[Claim]]:
        if not self._session().sender.sharded:
            return [claims]
        by_account: dict[str, list[Claim]] = {}
        for claim in claims:
            by_account.setdefault(claim[1], []).append(claim)
        # An account that is out of room goes first, so that its callers' retries do not hold the
        # room of the other accounts even for a moment.
        return sorted(by_account.values(), key=lambda step: step[0][1] not in self._refused)

    async def _reserve(
        self, claims: list[Claim], demand: Demand, blocking: bool
    ) -> Hold | list[Balance]:
        hold = RedisHold(self._session, claims)
        outcome = await hold.take(demand, self._timeout, self._fail_open, blocking)
        if isinstance(outcome, list):
            if len(self._refused) >= _MOST_REFUSED:
                self._refused.clear()
            self._refused.add(claims[0][1])
        else:
            self._refused.discard(claims[0][1])
        return outcome

    async def _balances(self, claims: list[Claim], blocking: bool) -> list[Balance]:
        windows = scripts.windows_of(claims)
        reply = await self._session().send(scripts.balances(windows), windows, blocking)
        return scripts.read_balances(claims, reply)

    async def _credit(self, claim: Claim, amount: int | None, blocking: bool) -> None:
        session, windows = self._session(), scripts.windows_of([claim])
        step = session.take_step()
        command = scripts.credit(step, windows[0], amount, self._timeout)
        await session.send(command, windows, blocking)
        session.free_lane(step)

    async def _save_size(self, key: str, size: int, blocking: bool) -> None:
        await self._session().save_size(scripts.size_key(key), size, blocking)

    async def _load_size(self, key: str, blocking: bool) -> int | None:
        command = scripts.Command([scripts.size_key(key)])
        try:
            return scripts.read_size(await self._session().sender.send(command, blocking))
        except StoreUnavailableError:  # what an outage means is decided when a hold is taken
            return None

    async def _note(self, key: str, blocking: bool) -> bytes | None:
        command = scripts.Command([scripts.note_key(key)])
        note: bytes | None = await self._session().sender.send(command, blocking)
        return note

    async def _swap_note(self, key: str, note: bytes, blocking: bool) -> bytes | None:
        command = scripts.swap(scripts.note_key(key), note)
        old: bytes | None = await self._session().sender.send(command, blocking)
        return old

    def _session(self) -> Session:
        # A child leaves its parent's session alone: closing those sockets would harm the parent.
        pid = os.getpid()
        return self._sessions.get(pid) or self._sessions.setdefault(
            pid, Session(self._settings, self._timeout)
        )
