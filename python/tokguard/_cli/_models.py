"""`tokguard models`."""

from __future__ import annotations

from argparse import Namespace

from .. import _core, models
from .._errors import UnknownModelError
from .._text import printable
from ._output import BAD_INPUT, OK, complain, print_json, print_table

_HEADING = ("provider", "window", "max input", "max output", "family", "id")


def run(args: Namespace) -> int:
    try:
        names = _core.model_names() if args.name is None else [args.name]
        found = [models.get(name) for name in names]
    except UnknownModelError as error:
        complain(str(error))
        return BAD_INPUT
    if args.json:
        for model in found:
            print_json(model.to_dict())
    else:
        print_table([_HEADING, *map(_row, found)], align="<>>><<")
    return OK


def _row(model: models.Model) -> tuple[str, ...]:
    limits = (model.context_window, model.max_input_tokens, model.max_output_tokens)
    figures = ("-" if limit is None else f"{limit:,}" for limit in limits)
    return (model.provider or "-", *figures, model.family, printable(model.id))
