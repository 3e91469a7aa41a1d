"""`tokguard check`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

from .._core import Verdict, check
from .._errors import TokguardError
from ._files import place
from ._output import BAD_INPUT, OK, TOO_LARGE, complain, describe, print_json
from ._records import Record, records
from ._report import print_line, print_total, print_verdict


def run(args: Namespace) -> int:
    found = chain.from_iterable(map(records, args.files))
    first = next(found)
    more = [] if first.in_batch else list(islice(found, 1))
    if more or first.in_batch:
        return _check_all(chain([first], more, found), args)

    verdict = _verdict(first, args)
    if isinstance(verdict, str):
        complain(f"{first.place if first.error else place(first.file)}: {verdict}")
        return BAD_INPUT
    if args.json:
        print_json(verdict.to_dict())
    else:
        print_verdict(verdict)
    return OK if verdict else TOO_LARGE


def options(record: Record, args: Namespace) -> dict[str, Any]:
    """The arguments that `check` and `fit` take."""
    given = {name: getattr(args, name) for name in ("model", "method", "window", "reserve")}
    return {**given, "api": args.api or record.api}


def _verdict(record: Record, args: Namespace) -> Verdict | str:
    """The verdict, or why there is none."""
    try:
        return record.error or check(record.text or record.request, **options(record, args))
    except TokguardError as error:
        return describe(error)


def _check_all(found: Iterable[Record], args: Namespace) -> int:
    total = dict.fromkeys(("requests", "fit", "over", "errors", "tokens", "upper"), 0)
    for record in found:
        verdict = _verdict(record, args)
        where = {"file": record.file, "line": record.line, "id": record.id}
        total["requests"] += 1
        if isinstance(verdict, str):
            total["errors"] += 1
            complain(f"{record.place}: {verdict}")
            if args.json:
                print_json({**where, "error": verdict})
            continue
        total["fit" if verdict else "over"] += 1
        total["tokens"] += verdict.estimate.tokens
        total["upper"] += verdict.estimate.upper
        if args.json:
            print_json({**where, **verdict.to_dict()})
        else:
            print_line(record.place, verdict)
    if args.json:
        print_json({"total": total})
    else:
        print_total(total)
    return BAD_INPUT if total["errors"] else TOO_LARGE if total["over"] else OK
