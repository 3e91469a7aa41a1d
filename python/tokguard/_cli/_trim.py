"""`tokguard fit`."""

from __future__ import annotations

from argparse import Namespace

from .._core import check
from .._errors import ContextExceeded, TokguardError
from .._fit import fit
from .._fit._body import Body
from ._check import options
from ._output import BAD_INPUT, OK, TOO_LARGE, at_terminal, complain, explain, plural, print_json
from ._records import Record, records


def run(args: Namespace) -> int:
    return max(_fit_one(record, args) for record in records(args.files[0]))


def _fit_one(record: Record, args: Namespace) -> int:
    if record.error:
        complain(f"{record.place}: {record.error}")
        return BAD_INPUT
    given = options(record, args)
    try:
        fitted = fit(record.request, **given)
    except TokguardError as error:
        complain(f"{record.place}: {explain(error)}")
        return TOO_LARGE if isinstance(error, ContextExceeded) else BAD_INPUT
    print_json(record.holding(fitted), 2 if at_terminal() and not record.in_batch else None)
    if fitted != record.request:
        verdict = check(fitted, **given)
        api = given["api"] or verdict.estimate.api
        kept, had = (len(Body(each, api).messages) for each in (fitted, record.request))
        complain(f"{record.place}: kept {kept:,} of {plural(had, 'message')}; {verdict}")
    return OK
