"""Reads the files that the commands are given."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

_MAX_BYTES = 256 << 20


class InputError(Exception):
    """A file cannot be read, or holds what it should not."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line


class Reader:
    """UTF-8 text, by line or all at once, with `\\n` line ends and no byte-order mark."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.line = 0
        """The number of the last line that was read."""

    def next_line(self) -> str | None:
        """The next line that is not blank."""
        while data := self._file.readline(_MAX_BYTES + 1):
            self.line += 1
            if (text := _decode(data, self.line)).strip():
                return text
        return None

    def rest(self) -> str:
        return _decode(self._file.read(_MAX_BYTES + 1), self.line + 1)


@contextmanager
def opened(name: str) -> Iterator[Reader]:
    try:
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
            yield Reader(file)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None


def place(name: str, line: int | None = None) -> str:
    """A place in a file, as editors and compilers write it."""
    shown = "<stdin>" if name == "-" else name
    return shown if line is None else f"{shown}:{line}"


def _decode(data: bytes, line: int) -> str:
    if len(data) > _MAX_BYTES:
        raise InputError(f"over the limit of {_MAX_BYTES >> 20} MiB")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
        raise InputError("not UTF-8 text; save the file as UTF-8", line) from None
