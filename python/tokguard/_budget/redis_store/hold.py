"""A hold on a Redis server: one script to take it, and one to settle it."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable

from ..._errors import StoreUnavailableError
from .. import waiting
from ..hold import Hold, StoredSize
from ..store import Balance, Claim, NotAtomicError
from ..units import Amounts, Demand
from . import scripts
from .backlog import Settlement
from .sender import NotSentError
from .session import Session

_log = logging.getLogger("tokguard")


class RedisHold(Hold):
    def __init__(self, current_session: Callable[[], Session], claims: list[Claim]) -> None:
        self._current_session = current_session  # a forked child settles through its own
        self._session = current_session()
        self._claims = claims
        self._step = self._session.take_step()
        self._reserved = True
        self._settlements = itertools.count()

    async def take(
        self, demand: Demand, timeout: float, fail_open: bool, blocking: bool
    ) -> Hold | list[Balance]:
        """This hold or, if a budget refuses it, each account's balance."""
        session, claims = self._session, self._claims
        windows = scripts.windows_of(claims)
        command = scripts.reserve(self._step, windows, claims, demand, timeout)
        try:
            reply = await session.send(command, windows, blocking)
        except BaseException as error:
            self._reserved = not isinstance(error, (NotSentError, NotAtomicError))
            may_pass = fail_open or not any(budget._enforce for budget, _, _ in claims)
            if may_pass and isinstance(error, StoreUnavailableError):
                return self._pass_unchecked(demand, error)
            if self._reserved:  # the server may have the hold, and nobody else will settle it
                session.defer(Settlement(self._step, windows, [0] * len(windows), True), error)
            else:
                session.free_lane(self._step)
            raise
        if isinstance(reply, list):
            session.free_lane(self._step)
            return scripts.read_balances(claims, reply)
        self._shares = scripts.read_receipt(claims, reply)
        return self

    def _pass_unchecked(self, demand: Demand, error: StoreUnavailableError) -> Hold:
        self.unchecked = True
        required, _, _ = demand
        self._shares = [
            (claim, required[claim[0]._unit_index], None, None) for claim in self._claims
        ]
        unit = self._first_budget().unit
        _log.warning("%s %s were let through unchecked: %s", self.tokens, unit, error)
        return self

    async def _settle(self, spent: Amounts, stored: StoredSize | None, blocking: bool) -> None:
        if next(self._settlements):
            return
        amounts = [spent[budget._unit_index] for budget, _, _ in self._claims]
        # Found afresh, since a call that ends in a new calendar period is charged to that one.
        windows = scripts.windows_of(self._claims)
        settlement = Settlement(self._step, windows, amounts, self._reserved)
        size = (scripts.size_key(stored[0]), stored[1]) if stored else None
        if await self._current_session().settle(settlement, size, blocking):
            self._session.free_lane(self._step)
        if waiting.queues:
            waiting.wake(self._claims)
