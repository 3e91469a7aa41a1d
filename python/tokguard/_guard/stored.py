"""Responses that the provider stores: their sizes, and the bills that arrive after their calls.

A call that ends with no final bill, as a background one does, is charged an estimate, and a note of
that charge is kept in the budgets' store. When the response is fetched with its usage, by any
process and any holder, the accounts that paid the estimate move by the difference.
"""

from __future__ import annotations

import hashlib
import json
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from .._budget import dollars
from .._core import Spend, account_name, late_price, usually_written
from .._errors import StoreUnavailableError
from .._usage import Usage, last_pass
from .decision import Decision, Loggable, logged_holder

if TYPE_CHECKING:
    from .._budget import Budgets, Holder
    from .._core import CallCore, Checker, UsageScanner

_log = logging.getLogger("tokguard")

# Version 1 was a JSON list under the holder's key. Version 2 is an object under the response's id.
_NOTE_VERSION = 2
# Stacked adapters charge one response to a holder each, such as a key and its user.
_MOST_PAYERS = 8


def holders_key(holder: Holder, response_id: str) -> str:
    """The name of a holder's stored response, the same in every process."""
    if isinstance(holder, Mapping):
        fields = sorted((str(name), str(value)) for name, value in holder.items())
        return ascii((tuple(fields), response_id))
    return ascii((str.__str__(holder), response_id))  # the text of a subclass, such as an enum


async def load_size(
    budgets: Budgets | None, checker: Checker, holder: Holder, response_id: str, blocking: bool
) -> bool:
    """Ask the store for the size of a response that another process saw. True if it knew."""
    if budgets is None or not budgets.shared:
        return False
    if (size := await budgets.load_size(holders_key(holder, response_id), blocking)) is not None:
        checker.take_size(response_id, size)
    return size is not None


class Note(NamedTuple):
    """What a stored response has been charged so far."""

    accounts: str
    model: str | None
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    price: int | None  # in billionths of a dollar
    time: float  # by the wall clock, which processes share
    # The instructions and tools, which are billed but not stored with the response.
    preamble_tokens: int
    api: str | None = None
    host: str | None = None
    domain: str | None = None
    sent_at: float | None = None
    # The holder who made the call: its logged form, passed through `_masked` and written in hex.
    payer: str | None = None

    def spend(self) -> Spend:
        return Spend(self.input_tokens, self.cached_tokens, self.output_tokens, self.price or 0)

    def encoded(self) -> bytes:
        return json.dumps({"version": _NOTE_VERSION, **self._asdict()}).encode()

    @classmethod
    def decoded(cls, stored: bytes, accounts: str = "") -> Note:
        """`accounts` is for a note of version 1, which has none."""
        fields = json.loads(stored)
        if isinstance(fields, dict):
            return cls(**{name: fields[name] for name in cls._fields if name in fields})
        model, (_, sent, uncached, output, _, price), charged_at, preamble = fields
        return cls(accounts, model, sent, sent - uncached, output, price, charged_at, preamble)


def _masked(text: bytes, response_id: str) -> bytes:
    """Hide `text` from anyone who lacks the response's id, or reveal it again.

    A store must not name its holders, and it sees only a hash of the id.
    """
    mask = hashlib.shake_256(f"payer of {response_id!a}".encode()).digest(len(text))
    return bytes(a ^ b for a, b in zip(text, mask, strict=True))


def _payer(note: Note, response_id: str, fetcher: Holder) -> Holder:
    """The holder who pays a late bill. Only the logged form is known of anyone but the fetcher."""
    if note.payer is None:
        return fetcher
    payer: Holder = json.loads(_masked(bytes.fromhex(note.payer), response_id))
    if isinstance(payer, str):
        payer = Loggable(payer)
    else:
        payer = {name: Loggable(it) if isinstance(it, str) else it for name, it in payer.items()}
    return fetcher if payer == logged_holder(fetcher) else payer


async def note_charge(budgets: Budgets, call: CallCore, blocking: bool) -> None:
    """Note what a call was charged without its final bill."""
    usage, found, response_id = call.usage, call.assessment, call.scanner.response_id
    assert response_id is not None
    assert usage is not None
    assert found is not None
    note = Note(
        accounts=call.hold.accounts(),
        model=call.model,
        input_tokens=usage.input_tokens,
        cached_tokens=usage.cached_tokens,
        output_tokens=usage.output_tokens,
        price=call.price(False),
        time=time.time(),
        preamble_tokens=found.preamble_tokens,
        api=found.estimate.api,
        host=call.host,
        domain=call.domain,
        sent_at=call.sent_at,
        payer=_masked(json.dumps(logged_holder(call.holder)).encode(), response_id).hex(),
    )
    with suppress(StoreUnavailableError):  # the estimate then stands
        for key in _note_keys(response_id):  # another payer's note moves on to the next key
            replaced = await budgets.swap_note(key, note.encoded(), blocking)
            if replaced is None or (earlier := Note.decoded(replaced)).accounts == note.accounts:
                break
            note = earlier


def _note_keys(response_id: str) -> Iterator[str]:
    return (ascii(response_id) + "+" * place for place in range(_MOST_PAYERS))


async def charge_late_bill(
    budgets: Budgets, checker: Checker, holder: Holder, reply: UsageScanner, blocking: bool
) -> list[Decision]:
    """Replace what a response was charged by the bill in `reply`, however often that is seen."""
    response_id, decisions = reply.response_id, []
    if response_id is None or (reply.final_usage is None and not (reply.error or reply.cancelled)):
        return []
    try:
        for key, note in await _find_notes(budgets, holder, response_id, blocking):
            if decision := await _correct(budgets, checker, holder, reply, key, note, blocking):
                decisions.append(decision)
    except StoreUnavailableError as error:
        _log.warning("the bill of a fetched response is not charged: %s", error)
    return decisions


async def _correct(
    budgets: Budgets,
    checker: Checker,
    holder: Holder,
    reply: UsageScanner,
    key: str,
    before: Note,
    blocking: bool,
) -> Decision | None:
    """Move one payer's accounts from what its note says to the bill."""
    bill, response_id = reply.final_usage or _without_bill(reply, before), reply.response_id
    assert response_id is not None
    price = late_price(bill, reply.model, before.model, before.domain, budgets.priced)
    after = before._replace(
        input_tokens=bill.input_tokens,
        cached_tokens=bill.cached_tokens,
        output_tokens=bill.output_tokens,
        price=before.price if price is None else price,
    )
    if _has_same_tokens(before, after):
        return None
    # If two workers see the bill at once, the swap gives the old figures to only one of them.
    replaced = await budgets.swap_note(key, after.encoded(), blocking)
    if replaced is None or _has_same_tokens(before := Note.decoded(replaced), after):
        return None
    age = time.time() - after.time
    alerts = await budgets.amend(after.accounts, before.spend(), after.spend(), age, blocking)
    if not bill.estimated and (last := last_pass(bill)) is not None:
        size = max(last.total_tokens - after.preamble_tokens, 0)
        checker.take_size(response_id, size)
        await budgets.save_size(holders_key(holder, response_id), size, blocking)
    return Decision(
        _payer(after, response_id, holder),
        after.api,
        None,
        None,
        usage=_difference(before, bill),
        model=after.model,
        cost=None if after.price is None else dollars(after.price) - dollars(before.price or 0),
        alerts=alerts,
        host=after.host,
        late_bill=bill,
    )


async def _find_notes(
    budgets: Budgets, holder: Holder, response_id: str, blocking: bool
) -> list[tuple[str, Note]]:
    """Each payer's note, with its key."""
    notes = []
    for key in _note_keys(response_id):
        if (stored := await budgets.note(key, blocking)) is None:
            break
        notes.append((key, Note.decoded(stored)))
    if notes:
        return notes
    key = holders_key(holder, response_id)
    if (stored := await budgets.note(key, blocking)) is None:
        return []
    model = Note.decoded(stored).model
    claims = await budgets.claims(holder, model and account_name(model), model, blocking)
    return [(key, Note.decoded(stored, claims.accounts()))]


def _without_bill(reply: UsageScanner, charged: Note) -> Usage:
    """The charge for a response that ended with no usage. A bill that does come replaces it."""
    if reply.error and not reply.has_output:
        return Usage(0, estimated=True)
    # The first estimate may be the whole cap, which a cancelled response had no time to write.
    written = usually_written(time.time() - (charged.sent_at or charged.time))
    output = min(max(written, reply.unbilled_output or 0), charged.output_tokens)
    return Usage(charged.input_tokens, output, charged.cached_tokens, estimated=True)


def _has_same_tokens(one: Note, other: Note) -> bool:
    """Prices are left out, since they can change between two fetches of one bill."""
    counts = "input_tokens", "cached_tokens", "output_tokens"
    return all(getattr(one, name) == getattr(other, name) for name in counts)


def _difference(charged: Note, bill: Usage) -> Usage:
    change = Usage(0, reasoning_tokens=bill.reasoning_tokens)
    # A refund has negative counts, which no provider reports and the constructor refuses.
    vars(change).update(
        input_tokens=bill.input_tokens - charged.input_tokens,
        cached_tokens=bill.cached_tokens - charged.cached_tokens,
        output_tokens=bill.output_tokens - charged.output_tokens,
    )
    return change
