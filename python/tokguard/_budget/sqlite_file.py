"""A SQLite file of checksummed entries, which all of a host's workers share.

SQLite is never left to wait for a lock, because that would stall an event loop. A transaction
that finds the file busy fails at once, and is tried again after a pause.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

from .._errors import StoreUnavailableError
from .blocking import pause, run_blocking

_APPLICATION_ID = int.from_bytes(b"tokg", "big")
_VERSION = 1
_NEW_FILE = f"""
    PRAGMA journal_mode = OFF;
    BEGIN;
    CREATE TABLE entries (
        key BLOB PRIMARY KEY, value BLOB NOT NULL, expires REAL NOT NULL, checksum INTEGER NOT NULL
    ) WITHOUT ROWID;
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {_VERSION};
    COMMIT;
"""
_HEADER_BYTES = 100
_TIMEOUT = 2.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.0002, 0.01
# After this many writes, a process deletes what has expired among some entries, and looks at the
# size of the write-ahead log.
_WRITES_PER_TIDY, _ENTRIES_PER_TIDY = 32, 256
_LOG_BYTES = 1 << 20
# SQLite would apply the old file's log to a backup that is put in its place, and so corrupt it.
_RESTORE = "stop the workers, delete its -wal and -shm files, and then restore a backup"

_Result = TypeVar("_Result")


class DamagedEntryError(StoreUnavailableError):
    """One entry is damaged. The others may be sound."""


class _BusyError(Exception):
    """Another thread or process is writing."""


class Entries:
    """The file's entries, within one transaction."""

    def __init__(self, connection: sqlite3.Connection | None, path: str) -> None:
        self._connection, self._path = connection, path

    def get(self, key: bytes, *, if_expired: bool = True) -> bytes | None:
        if self._connection is None:
            return None
        rows = self._rows("key >= ? ORDER BY key", key)
        if rows and rows[0][0] == key:
            _, value, expires = rows[0]
            return value if if_expired or _now() < expires else None
        # An account whose key is damaged must not pass for a new one. Its entry would still be
        # where this key belongs, so the checksums of the entries on both sides are checked.
        self._rows("key < ? ORDER BY key DESC", key)
        return None

    def put(self, key: bytes, value: bytes, seconds: float) -> None:
        assert self._connection is not None
        row = key, value, _now() + seconds, zlib.crc32(key + value)
        self._connection.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", row)

    def delete(self, key: bytes) -> None:
        assert self._connection is not None
        self._connection.execute("DELETE FROM entries WHERE key = ?", (key,))

    def _rows(self, where: str, key: bytes) -> list[tuple[bytes, bytes, float]]:
        assert self._connection is not None
        query = f"SELECT key, value, expires, checksum FROM entries WHERE {where} LIMIT 1"
        rows = self._connection.execute(query, (key,)).fetchall()
        for found, value, expires, checksum in rows:
            is_whole = type(found) is type(value) is bytes and type(expires) is float
            if not is_whole or zlib.crc32(found + value) != checksum:
                raise DamagedEntryError(f"the budget file {self._path} has a damaged entry")
        return [row[:3] for row in rows]


class SQLiteFile:
    """One process's connection, which its threads and event loops take in turn."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        # The inode of the file that was opened first. No other file is used or made after that.
        self._inode: int | None = None
        # Re-entrant, because the garbage collector can settle a hold at any allocation.
        self._lock = threading.RLock()
        self._in_use = False
        self._writes = 0
        # Keys begin with a hash. A random start lets short-lived processes tidy different entries.
        self._tidy_from = os.urandom(4).hex().encode()
        self._log_is_long = False
        _files.add(self)

    async def run(
        self, work: Callable[[Entries], _Result], blocking: bool, *, writes: bool = True
    ) -> _Result:
        """Run `work` in one transaction, with no pause between its commit and its return."""
        if self._log_is_long and writes:
            await self._checkpoint(blocking)
        return await self._persist(work, blocking, writes)

    def before_fork(self) -> None:
        """A child that inherits an open connection believes that it has its parent's locks."""
        self._lock.acquire()
        self._close()

    def after_fork(self) -> None:
        self._lock.release()

    async def _persist(
        self, work: Callable[[Entries], _Result], blocking: bool, writes: bool
    ) -> _Result:
        # Only the pauses are counted, so that a stalled event loop does not use up the timeout.
        waited, seconds = 0.0, _FIRST_PAUSE
        while True:
            try:
                return self._try(work, writes, _TIMEOUT - waited if blocking else 0)
            except _BusyError:
                if waited >= _TIMEOUT:
                    raise self._unavailable(f"stayed locked for {_TIMEOUT:g} s") from None
            await pause(seconds, blocking)
            waited, seconds = waited + seconds, min(seconds * 1.5, _LONGEST_PAUSE)

    def _try(self, work: Callable[[Entries], _Result], writes: bool, patience: float) -> _Result:
        if not self._lock.acquire(timeout=max(patience, 0)):
            raise _BusyError
        try:
            if self._in_use:
                raise self._unavailable("is in use further up this thread")
            self._in_use = True
            try:
                return self._transact(work, writes)
            except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
                # Python 3.10 has no error codes. These are SQLITE_BUSY and SQLITE_PROTOCOL.
                if str(error) in ("database is locked", "locking protocol"):
                    raise _BusyError from None
                self._close()
                raise self._unavailable(f"cannot be used: {error}") from error
            finally:
                self._in_use = False
        finally:
            self._lock.release()

    def _transact(self, work: Callable[[Entries], _Result], writes: bool) -> _Result:
        if (connection := self._connect(writes)) is None:
            return work(Entries(None, self._path))
        connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        with connection:
            if writes and self._writes % _WRITES_PER_TIDY == 0:
                self._tidy(connection)
            self._writes += writes
            return work(Entries(connection, self._path))

    def _connect(self, writes: bool) -> sqlite3.Connection | None:
        """`None` if there is no file yet and nothing is to be written."""
        try:
            found = os.stat(self._path)
        except FileNotFoundError:
            if self._inode is not None:
                self._close()
                raise self._unavailable(f"has been deleted: {_RESTORE}") from None
            if not writes:
                return None
            self._create()
            found = os.stat(self._path)
        # SQLite would take a file that has been cut to less than its header for a new one.
        if found.st_size < _HEADER_BYTES:
            self._close()
            raise self._unavailable(f"is empty: {_RESTORE}, or delete it to start afresh")
        if self._inode not in (None, found.st_ino):
            self._close()
            raise self._unavailable(f"has been replaced while in use: {_RESTORE}")
        if self._connection is None:
            connection = self._open()
            try:
                self._prepare(connection)
            except BaseException:
                connection.close()
                raise
            self._connection, self._inode = connection, found.st_ino
        return self._connection

    def _open(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)

    def _create(self) -> None:
        """The file gets its name only once it is whole, so an empty one is always damage."""
        if _size(f"{self._path}-wal") and not os.path.exists(self._path):
            raise self._unavailable(f"is missing, though its log is there: {_RESTORE}")
        draft = f"{self._path}-new-{os.urandom(4).hex()}"
        try:
            with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
                connection.executescript(_NEW_FILE)
            with suppress(FileExistsError):  # another worker was first
                os.link(draft, self._path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)

    def _prepare(self, connection: sqlite3.Connection) -> None:
        def ask(query: str) -> object:
            return connection.execute(query).fetchall()[0][0]

        if ask("PRAGMA application_id") != _APPLICATION_ID:
            raise self._unavailable(
                "is another program's database: give budgets a file of their own"
            )
        if (version := ask("PRAGMA user_version")) != _VERSION:
            raise self._unavailable(f"has format {version}, and this tokguard reads {_VERSION}")
        # With a write-ahead log, a commit survives a killed process without waiting for the disk.
        ask("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        ask("PRAGMA wal_autocheckpoint = 0")  # see `_checkpoint`
        ask(f"PRAGMA journal_size_limit = {_LOG_BYTES}")

    def _tidy(self, connection: sqlite3.Connection) -> None:
        # Each tidy goes on where the last one stopped, so that no index of expiry times is needed.
        stretch = self._tidy_from, _ENTRIES_PER_TIDY
        following = "SELECT key FROM entries WHERE key >= ? ORDER BY key LIMIT 1 OFFSET ?"
        found = connection.execute(following, stretch).fetchall()
        self._tidy_from = found[0][0] if found else b""
        connection.execute(
            "DELETE FROM entries WHERE key IN (SELECT key FROM (SELECT key, expires FROM entries "
            "WHERE key >= ? ORDER BY key LIMIT ?) WHERE expires < ?)",
            (*stretch, _now()),
        )
        self._log_is_long = _size(f"{self._path}-wal") > _LOG_BYTES

    async def _checkpoint(self, blocking: bool) -> None:
        """Move the log into the file. That waits for the disk, so an async call uses a thread.

        Before release 3.51.3, SQLite can lose commits if a checkpoint starts just as another
        connection writes (its "WAL-reset bug"). No mode of checkpoint rules that out, since each
        goes ahead without the write lock if the lock is taken. So a transaction holds the lock,
        and a second connection does the checkpoint meanwhile.
        """
        self._log_is_long = False

        def while_locked(_: Entries) -> None:
            with closing(self._open()) as second:
                second.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

        def checkpoint() -> None:
            run_blocking(self._persist(while_locked, blocking=True, writes=True))

        if blocking:
            checkpoint()
        else:
            from asyncio import to_thread

            await to_thread(checkpoint)

    def _close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def __del__(self) -> None:
        self._close()

    def _unavailable(self, reason: str) -> StoreUnavailableError:
        return StoreUnavailableError(f"the budget file {self._path} {reason}")


def _now() -> float:
    return time.time_ns() / 1e9


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


_files: weakref.WeakSet[SQLiteFile] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.files = sorted(_files, key=id)  # one order, in case two threads fork at once
    for file in _forking.files:
        file.before_fork()


def _after_fork() -> None:
    for file in _forking.__dict__.pop("files", ()):
        file.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
