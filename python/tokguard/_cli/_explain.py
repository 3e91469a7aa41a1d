"""`tokguard explain`."""

from __future__ import annotations

from argparse import Namespace
from itertools import islice

from .._errors import TokguardError
from .._explain import explain
from .._text import printable
from ._output import BAD_INPUT, OK, complain, describe, print_json, write_page
from ._records import Record, records


def run(args: Namespace) -> int:
    found = records(args.files[0])
    if args.html is None:
        return max(_explain_one(record, args) for record in found)
    first, *more = islice(found, 2)
    if more:
        complain(f"{first.place}: the file holds several requests, and --html shows one")
        return BAD_INPUT
    return _explain_one(first, args)


def _explain_one(record: Record, args: Namespace) -> int:
    if record.error:
        complain(f"{record.place}: {record.error}")
        return BAD_INPUT
    try:
        found = explain(
            record.text or record.request,
            model=args.model,
            api=args.api or record.api,
            method=args.method,
        )
    except TokguardError as error:
        complain(f"{record.place}: {describe(error)}")
        return BAD_INPUT
    if args.html is not None and not write_page(args.html, found.html()):
        return BAD_INPUT
    if args.json:
        print_json(found.to_dict())
    else:
        print(f"{printable(record.place)}: {found}\n" if record.in_batch else found)
    return OK
