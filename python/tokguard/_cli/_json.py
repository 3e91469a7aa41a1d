"""Reads JSON as people save it: one value, several in a row, or one a line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._files import InputError, NotUtf8, Reader

LINES_SUFFIXES = (".jsonl", ".ndjson")
_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder()


class JsonValue(NamedTuple):
    """A value and the line where it begins or, with `error`, why there is none."""

    line: int
    value: Any = None
    text: str | None = None
    error: str | None = None


def json_values(name: str, reader: Reader, expected: str) -> Iterator[JsonValue]:
    """At least one value. JSON Lines are read one at a time, and go on past a bad line."""
    by_name = name.lower().endswith(LINES_SUFFIXES)
    try:
        line = reader.next_line()
    except NotUtf8 as error:
        # In a file of UTF-16 no later line is UTF-8 either, though some would decode.
        if not by_name or reader.holds_nul():
            raise
        yield JsonValue(reader.line, error=str(error))
    else:
        if line is None:
            raise InputError(f"empty; expected {expected}")
        first = list(_values(line.rstrip(), reader.line))
        # A first line that is not whole JSON begins a value of many lines. In a file that is named
        # as JSON Lines it is a bad line instead, unless it is a lone bracket.
        if first[0].error and not (by_name and line.strip() not in ("{", "[")):
            yield from _values(line + reader.rest(), reader.line)
            return
        yield from first
    yield from _later_lines(reader)


def _later_lines(reader: Reader) -> Iterator[JsonValue]:
    while True:
        try:
            if (line := reader.next_line()) is None:
                return
        except NotUtf8 as error:
            yield JsonValue(reader.line, error=str(error))
        else:
            yield from _values(line.rstrip(), reader.line)


def _values(text: str, line: int) -> Iterator[JsonValue]:
    """The JSON values in a text that begins on `line`, up to the first that is malformed."""
    first_line, start, end = line, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            reason = f"not valid JSON at column {error.colno}: {json_fault(error)}"
            yield JsonValue(first_line + error.lineno - 1, error=reason)
        except (RecursionError, ValueError) as error:
            yield JsonValue(line, error=json_fault(error))
        else:
            yield JsonValue(line, value, text[start:end])
            continue
        return


def json_fault(error: RecursionError | ValueError) -> str:
    """Why Python's decoder refused a text, in words that name the fix."""
    if isinstance(error, RecursionError):
        return "nested more than 200 levels deep"
    if not isinstance(error, json.JSONDecodeError):
        return "holds a number with too many digits"
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not after:
        return "it ends too soon"
    if after.startswith("```"):
        return "remove the Markdown fence"
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if before.endswith(",") and after.startswith(("}", "]")):
        return "a trailing comma"
    message = re.sub(r"( starting)? at$", "", error.msg)
    return message[0].lower() + message[1:]
