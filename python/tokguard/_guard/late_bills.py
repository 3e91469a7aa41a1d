"""Bills that arrive after their call has ended, as that of a background response does.

Such a call is charged an estimate, and a note of that charge is kept in the budgets' store. When
the response is fetched with its usage, by any process, the accounts move by the difference.
"""

from __future__ import annotations

import json
import logging
import time
from typing import TYPE_CHECKING, NamedTuple

from .._budget.units import Amounts, call_spend
from .._errors import StoreUnavailableError, UnknownModelError
from .._prices import real_price
from .._usage import Usage, last_pass, reported_usage
from .charge import is_final

if TYPE_CHECKING:
    from .._budget import BudgetGroup, Holder
    from .._core import UsageScanner
    from .memory import Memory

_log = logging.getLogger("tokguard")


class Charge(NamedTuple):
    """What a stored response has been charged so far."""

    model: str | None
    spent: Amounts
    time: float  # by the wall clock, which processes share
    # The instructions and tools, which are billed but not stored with the response.
    preamble_tokens: int

    def encoded(self) -> bytes:
        return json.dumps(self).encode()

    @classmethod
    def decoded(cls, note: bytes) -> Charge:
        model, spent, charged_at, preamble_tokens = json.loads(note)
        return cls(model, tuple(spent), charged_at, preamble_tokens)


def note_of(model: str | None, usage: Usage, price: int, preamble_tokens: int) -> bytes:
    """The note to keep for a call that has just been charged without its final bill."""
    return Charge(model, call_spend(usage, price), time.time(), preamble_tokens).encoded()


def final_bill(scanner: UsageScanner) -> tuple[str, Usage] | None:
    """A response's id and usage, if it shows both."""
    usage = reported_usage(scanner)
    if usage is None or scanner.response_id is None or not is_final(usage, scanner):
        return None
    return scanner.response_id, usage


async def charge_late_bill(
    budgets: BudgetGroup,
    memory: Memory,
    holder: Holder,
    response_id: str,
    usage: Usage,
    blocking: bool,
) -> None:
    """Replace what a response was charged by `usage`, however often the same bill is seen."""
    key = memory.store_key(response_id)
    try:
        if (note := await budgets.note(key, blocking)) is None:
            return
        before = Charge.decoded(note)
        price = _price(before, usage) if budgets.priced else 0
        after = before._replace(spent=call_spend(usage, price))
        if after == before:
            return
        # Of two fetches at once, only one gets the old figures back.
        if (note := await budgets.swap_note(key, after.encoded(), blocking)) is not None:
            spent, age = Charge.decoded(note).spent, time.time() - after.time
            await budgets.amend(holder, after.model, spent, after.spent, age, blocking)
        if (last := last_pass(usage)) is not None:
            size = max(last.total_tokens - after.preamble_tokens, 0)
            memory.bills.record_response(response_id, size, last.cached_tokens)
            await budgets.share_size(key, size, blocking)
    except StoreUnavailableError as error:
        _log.warning("the bill of a fetched response is not charged: %s", error)


def _price(charge: Charge, usage: Usage) -> int:
    try:
        return real_price(charge.model, usage)
    except UnknownModelError:
        return charge.spent[-1]
