"""Budgets in a SQLite file. Each operation is one transaction, in which the core runs the rules.

An open hold has a receipt in the file. Settling deletes it, so a hold is never settled twice.
"""

from __future__ import annotations

import logging
import math
import os
import struct
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from .._core import Balance, Claim, Demand, Grant, StoredAccounts, account_id
from .._errors import StoreUnavailableError
from .sqlite_file import DamagedEntryError, Entries, SQLiteFile
from .store import (
    MOST_OWED,
    NOTE_SECONDS,
    RECEIPT_SECONDS,
    SIZE_SECONDS,
    Adjustment,
    Alert,
    Reservation,
    Store,
    StoredSize,
    flush_at_exit,
    lets_through,
    without_alerts,
)

if TYPE_CHECKING:
    from asyncio import Task

_SIZE = struct.Struct(">d")
_MOST_PAID_BY_ONE_CALL = 256
_log = logging.getLogger("tokguard")
_stores: weakref.WeakValueDictionary[str, SQLiteStore] = weakref.WeakValueDictionary()

_Result = TypeVar("_Result")


def store_in(path: str | os.PathLike[str]) -> SQLiteStore:
    """The one store of a file, however its path is spelt. The file is made on first use."""
    path = os.path.realpath(os.path.expanduser(path))
    if os.path.isdir(path):
        raise ValueError(f"store must be a file, such as {os.path.join(path, 'budgets.db')!r}")
    if not os.path.isdir(folder := os.path.dirname(path)):
        raise ValueError(f"store is in a folder that does not exist: make {folder!r}")
    return _stores.get(path) or _stores.setdefault(path, SQLiteStore(path))


@dataclass(slots=True)
class _Settlement:
    claims: Sequence[Claim]
    amounts: list[float]
    # The key of the hold's receipt, if there is a hold.
    receipt_key: bytes | None
    size: StoredSize | None = None

    def apply(self, entries: Entries) -> list[Alert]:
        receipt = None
        if self.receipt_key is not None:
            if (receipt := entries.get(self.receipt_key)) is None:
                return []  # it was settled before, perhaps by a forked copy of this process
            entries.delete(self.receipt_key)
        accounts = _load(entries, self.claims)
        alerts = accounts.settle(receipt, self.amounts)
        _save(entries, self.claims, accounts)
        if self.size:
            entries.put(_key(self.size[0], "size"), _SIZE.pack(self.size[1]), SIZE_SECONDS)
        return alerts


class SQLiteStore(Store):
    def __init__(self, path: str) -> None:
        self.place = path
        self._file = SQLiteFile(path)
        self._owed_by: dict[int, deque[_Settlement]] = {}
        self._tasks: set[Task[None]] = set()  # a loop refers to its tasks only weakly

    async def reserve(
        self, claims: list[Claim], demand: Demand, blocking: bool
    ) -> Reservation | list[Balance]:
        # The receipt sorts beside its first account, so that one page of the file usually has both.
        receipt_key = b"%b:hold:%b" % (claims[0].key, os.urandom(8).hex().encode())

        def reserve(entries: Entries) -> Reservation | list[Balance]:
            accounts = _load(entries, claims)
            receipt = accounts.reserve(demand)
            if receipt is not None or accounts.stepped_back:
                _save(entries, claims, accounts)
            if receipt is None:
                return accounts.balances()
            entries.put(receipt_key, receipt, RECEIPT_SECONDS)
            return _Reservation(self, claims, Grant(claims, receipt), receipt_key)

        try:
            return await self.run(reserve, blocking)
        except StoreUnavailableError as error:
            if lets_through(claims, demand, error):
                return _Reservation(self, claims, None, None)
            raise

    async def balances(self, claims: list[Claim], blocking: bool) -> list[Balance]:
        return await self.run(lambda it: _load(it, claims).balances(), blocking, writes=False)

    async def adjust(self, claim: Claim, amount: float, blocking: bool) -> Adjustment:
        def adjust(entries: Entries) -> Adjustment:
            [before] = _load(entries, [claim]).balances()
            return Adjustment(before.spent, _Settlement([claim], [amount], None).apply(entries))

        return await self.run(adjust, blocking)

    async def amend(self, claims: list[Claim], amounts: list[float], blocking: bool) -> list[Alert]:
        return await self.settle(_Settlement(claims, amounts, None), blocking)

    async def note(self, key: str, blocking: bool) -> bytes | None:
        return await self._read(_key(key, "note"), blocking)

    async def swap_note(self, key: str, note: bytes, blocking: bool) -> bytes | None:
        def swap(entries: Entries) -> bytes | None:
            old = entries.get(_key(key, "note"), if_expired=False)
            entries.put(_key(key, "note"), note, NOTE_SECONDS)
            return old

        return await self.run(swap, blocking)

    async def save_size(self, key: str, size: int, blocking: bool) -> None:
        await self.run(_Settlement([], [], None, (key, size)).apply, blocking)

    async def load_size(self, key: str, blocking: bool) -> int | None:
        value = await self._read(_key(key, "size"), blocking)
        return None if value is None else int(_SIZE.unpack(value)[0])

    async def flush(self, blocking: bool) -> None:
        with suppress(StoreUnavailableError):
            await self._pay(math.inf, blocking)
        if owed := len(self._owed()):
            _log.error("%s is still owed the spend of %d call(s)", self.place, owed)

    async def run(
        self, work: Callable[[Entries], _Result], blocking: bool, *, writes: bool = True
    ) -> _Result:
        """Run `work` in a transaction, after the settlements that the file is owed."""
        if self._owed_by:
            await self._pay(_MOST_PAID_BY_ONE_CALL, blocking)
        return await self._file.run(work, blocking, writes=writes)

    async def settle(self, settlement: _Settlement, blocking: bool) -> list[Alert]:
        try:
            return await self.run(settlement.apply, blocking)
        except StoreUnavailableError as error:
            self._owe(settlement)
            _log.warning("a hold is not settled yet: %s", error)
            return []
        except BaseException:
            self._owe(settlement)
            if not blocking:  # the task was cancelled and the file may be sound, so retry now
                self._flush_in_a_task()
            raise

    async def _read(self, key: bytes, blocking: bool) -> bytes | None:
        return await self.run(lambda it: it.get(key, if_expired=False), blocking, writes=False)

    def _owed(self) -> deque[_Settlement]:
        # A forked child must not send the settlements that its parent still owes.
        return self._owed_by.get(os.getpid(), deque())

    def _owe(self, settlement: _Settlement) -> None:
        flush_at_exit(self)
        owed = self._owed_by.setdefault(os.getpid(), deque())
        if settlement.receipt_key is None and len(owed) >= MOST_OWED:
            _log.error("a settlement is lost: %d others are waiting for %s", MOST_OWED, self.place)
        else:
            settlement.claims = without_alerts(settlement.claims)
            owed.append(settlement)

    async def _pay(self, most: float, blocking: bool) -> None:
        owed = self._owed()
        for _ in range(int(min(most, len(owed)))):
            try:
                settlement = owed.popleft()
            except IndexError:  # another thread or task has paid the rest
                return
            try:
                await self._file.run(settlement.apply, blocking)
            except DamagedEntryError:  # one damaged account must not stop calls on the others
                owed.append(settlement)
            except BaseException:
                owed.appendleft(settlement)
                raise

    def _flush_in_a_task(self) -> None:
        from asyncio import get_running_loop

        with suppress(RuntimeError):  # the loop has stopped, so the exit will do it
            self._tasks.add(task := get_running_loop().create_task(self.flush(blocking=False)))
            task.add_done_callback(self._tasks.discard)


@dataclass
class _Reservation(Reservation):
    store: SQLiteStore
    claims: Sequence[Claim]
    grant: Grant | None
    receipt_key: bytes | None

    async def renew(self, demand: Demand, blocking: bool) -> None:
        def renew(entries: Entries, key: bytes) -> None:
            if (receipt := entries.get(key)) is not None:
                accounts = _load(entries, self.claims)
                entries.put(key, accounts.renew(receipt, demand), RECEIPT_SECONDS)
                _save(entries, self.claims, accounts)

        if (key := self.receipt_key) is not None:
            await self.store.run(lambda entries: renew(entries, key), blocking)

    async def settle(
        self, amounts: list[float], size: StoredSize | None, blocking: bool
    ) -> list[Alert]:
        settlement = _Settlement(self.claims, amounts, self.receipt_key, size)
        return await self.store.settle(settlement, blocking)


def _load(entries: Entries, claims: Sequence[Claim]) -> StoredAccounts:
    return StoredAccounts(claims, [entries.get(claim.key) for claim in claims])


def _save(entries: Entries, claims: Sequence[Claim], accounts: StoredAccounts) -> None:
    for claim, (value, seconds) in zip(claims, accounts.to_save(), strict=True):
        entries.put(claim.key, value, seconds)


def _key(name: str, kind: str) -> bytes:
    return f"{account_id(name)}:{kind}".encode()
