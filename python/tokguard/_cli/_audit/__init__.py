"""`tokguard audit`: what recorded traffic cost and why, and how close its estimates were."""

from __future__ import annotations

from argparse import Namespace

from ..._errors import TokguardError
from ..._guard import Guard
from .._files import InputError, place
from .._output import (
    BAD_INPUT,
    OK,
    Progress,
    complain,
    describe,
    paint,
    print_json,
    print_table,
    write_page,
)
from ._calls import Skipped, audited
from ._page import page
from ._tables import (
    AuditDict,
    misses_table,
    models_table,
    results_table,
    summary,
    tools_table,
    worst_miss,
)
from ._totals import Audit
from ._traffic import Traffic


def run(args: Namespace) -> int:
    audit, traffic, guard, status = Audit(), Traffic(), Guard(), OK
    try:
        with Progress() as progress:
            for name in args.files:
                for entry in traffic.read(name):
                    if isinstance(entry, InputError):
                        progress.clear()
                        complain(f"{place(name, entry.line)}: {entry}")
                        status = BAD_INPUT
                    else:
                        audit.add(audited(entry, guard, args.model, args.method))
                        progress.show(audit.entries, "entries read")
    except TokguardError as error:
        complain(describe(error))
        return BAD_INPUT
    requests, results = traffic.unmatched()
    audit.skip(Skipped.NO_RESULT, requests)
    audit.skip(Skipped.NO_REQUEST, results)
    figures = audit.to_dict()
    if not figures["total"]["calls"]:
        if status == OK:
            complain(summary(figures)[0])
            if args.json:
                print_json(figures)
        return BAD_INPUT
    if args.html is not None and not write_page(args.html, page(figures, audit.points)):
        status = BAD_INPUT
    if args.json:
        print_json(figures)
    else:
        _print(figures)
    return status


def _print(figures: AuditDict) -> None:
    # A terminal shows the end of the output, so the table that says what to fix comes last.
    for make in (models_table, tools_table, results_table, misses_table):
        if (table := make(figures)).rows[1:]:
            print_table(table.rows, table.align)
            print()
    print(*summary(figures), sep="\n")
    if (worst := worst_miss(figures)) is not None:
        print(paint(worst, "bold"))
