"""A stored response that a client fetches later, which may be the first sight of its bill."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from .._core import Refusal, ResponseHead, UsageScanner, fetches_stored_response
from .._guard import report
from .exchange import Exchange, HangUp, Headers
from .options import Options
from .reply import Reply

_log = logging.getLogger("tokguard")
# A fetch has no route, and overrides each method that would look at one.
_NO_ROUTE: Any = None


def is_fetch(options: Options, method: str, path: str) -> bool:
    return options.guard.has_budgets and fetches_stored_response(method.upper(), path)


class Fetch(Exchange):
    """Reads the response as it goes by. A fetch is free, so nothing here may make it fail.

    The holder is asked for only once there is a bill, since the path may be the application's own.
    """

    def __init__(self, options: Options, holder_source: object) -> None:
        super().__init__(options, _NO_ROUTE, b"", "default")
        self._holder_source = holder_source
        self._scanner = UsageScanner()

    async def run(
        self, send: Callable[[], Awaitable[bool]], hang_up: HangUp | None = None
    ) -> Refusal | None:
        await send()
        return None

    def start(self, status: int, headers: Iterable[Any], inflated: bool = False) -> Headers:
        head = ResponseHead(headers, None)
        self.status, self.length, self.reply = status, head.length, Reply(self._scanner.feed)
        if head.coding is not None and not inflated:
            self.reply.inflate(head.coding)
        return head.headers

    async def end(
        self, *, complete: bool = False, hung_up: bool = False, error: BaseException | None = None
    ) -> None:
        if self.ended:
            return
        self.ended, options, scanner = True, self.options, self._scanner
        is_over = scanner.final_usage is not None or scanner.error or scanner.cancelled
        if scanner.response_id is None or not is_over:
            return
        try:
            holder = await options.holder_of(self._holder_source)
            decisions = await options.guard.settle_late(scanner, holder, self.blocking)
        except Exception:
            _log.exception("the bill of a fetched response is not charged")
        else:
            if options.on_decision is not None:
                for decision in decisions:
                    await report(options.on_decision, decision)

    async def report(self) -> None:
        """A fetch has a decision only if it changes a balance, and `end` reports that."""
