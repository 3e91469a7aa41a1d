"""`tokguard count`."""

from __future__ import annotations

from argparse import Namespace

from .._core import count
from .._errors import TokguardError
from .._text import printable
from ._files import InputError, opened, place
from ._output import BAD_INPUT, OK, complain, describe, paint, print_json


def run(args: Namespace) -> int:
    total, status = 0, OK
    for name in args.files:
        try:
            with opened(name) as reader:
                tokens = count(reader.rest(), args.model, method=args.method)
        except InputError as error:
            complain(f"{place(name, error.line)}: {error}")
            status = BAD_INPUT
            continue
        except TokguardError as error:
            complain(describe(error))
            return BAD_INPUT
        total += tokens
        if args.json:
            print_json({"file": name, "tokens": tokens})
        else:
            print(_line(tokens, printable(place(name)), args.method))
    if len(args.files) > 1:
        if args.json:
            print_json({"total": {"tokens": total}})
        else:
            print(paint(_line(total, "total", args.method), "bold"))
    return status


def _line(tokens: int, label: str, method: str) -> str:
    figure = f"{'' if method == 'exact' else '~'}{tokens:,} tok"
    return f"{figure:>14}  {label}"
