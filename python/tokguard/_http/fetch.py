"""A stored response that a client fetches later, which may be the first sight of its bill."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable
from typing import Any

from .._core import UsageScanner, fetches_stored_response
from .._errors import InvalidRequestError
from .._guard import Guard
from .._guard.late_bills import charge_late_bill, final_bill
from .coding import Inflater, is_identity

_log = logging.getLogger("tokguard")


def is_fetch(guard: Guard, method: str, path: str) -> bool:
    return guard._budgets is not None and fetches_stored_response(method.upper(), path)


class Fetch:
    """Reads the response as it goes by. A fetch is free, so nothing here may make it fail.

    `holder_of` is asked only once there is a bill, since the path may be the application's own.
    """

    def __init__(self, guard: Guard, holder_of: Callable[[], Any], coding: str) -> None:
        self._guard = guard
        self._holder_of = holder_of
        self._coding = coding
        self._inflater: Inflater | None = None
        self._scanner: UsageScanner | None = UsageScanner()

    def feed(self, chunk: bytes) -> bytes:
        if (scanner := self._scanner) is None:
            return chunk
        try:
            if self._inflater is None and not is_identity(self._coding):
                self._inflater = Inflater(self._coding)
            for piece in (chunk,) if self._inflater is None else self._inflater.feed(chunk):
                scanner.feed(piece)
        except InvalidRequestError:
            self._scanner = None
        return chunk

    async def end(self, blocking: bool) -> None:
        """Charge the bill, if there was one. Only the first call does anything."""
        scanner, self._scanner, budgets = self._scanner, None, self._guard._budgets
        if scanner is None or budgets is None or (bill := final_bill(scanner)) is None:
            return
        try:
            if inspect.isawaitable(holder := self._holder_of()):
                holder = await holder
            memory = self._guard._memories.of(holder)
            await charge_late_bill(budgets, memory, holder, *bill, blocking)
        except Exception:
            _log.exception("the bill of a fetched response is not charged")
