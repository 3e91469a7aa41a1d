"""Writes for a person at a terminal, and plain text for anything else."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from typing import Literal

from .._errors import NoTokenizerError, TokguardError, UnknownModelError
from .._text import columns, printable

OK, TOO_LARGE, BAD_INPUT = 0, 1, 2

Colour = Literal["bold", "dim", "red", "green", "yellow"]
_CODES: dict[Colour, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}


def at_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def paint(text: str, colour: Colour) -> str:
    if text and at_terminal() and not os.environ.get("NO_COLOR"):
        return f"\x1b[{_CODES[colour]}m{text}\x1b[0m"
    return text


def print_json(value: object, indent: int | None = None) -> None:
    print(json.dumps(value, indent=indent, ensure_ascii=False))


def print_table(rows: Sequence[Sequence[str]], align: str) -> None:
    """Columns under a heading, each aligned by its `<` or `>` in `align`."""
    for number, line in enumerate(columns(rows, align)):
        print(line if number else paint(line, "dim"))


def complain(message: str) -> None:
    print(f"tokguard: {printable(message)}", file=sys.stderr)


def explain(error: TokguardError) -> str:
    """An error's message, with the command line's remedy in place of the library's."""
    if isinstance(error, UnknownModelError):
        return f"{str(error).rsplit('; ', 1)[0]}; pass --model or --window"
    if isinstance(error, NoTokenizerError):
        return f"{str(error).rsplit('; ', 1)[0]}; leave out --method"
    return str(error)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
