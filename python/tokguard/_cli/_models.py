"""`tokguard models`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from .. import _core, models
from .._errors import UnknownModelError
from .._text import printable
from ._output import BAD_INPUT, OK, complain, print_json, print_table

_HEADING = ("provider", "window", "max input", "max output", "family", "id")


def run(args: Namespace) -> int:
    try:
        found = _matching("") if args.name is None else [models.get(args.name)]
    except UnknownModelError as error:
        if not (found := _matching(args.name)):
            complain(str(error))
            return BAD_INPUT
    if args.json:
        for model in found:
            print_json(model.to_dict())
    else:
        print_table([_HEADING, *map(_row, found)], align="<>>><<")
    return OK


def load_lists(arguments: list[str]) -> bool:
    """Loads each `--models FILE` or `NAME=FILE`, or says why it cannot."""
    for argument in arguments:
        name, _, file = ("", "", argument) if Path(argument).exists() else argument.rpartition("=")
        try:
            models.load(Path(file), name=name or None)
        except OSError as error:
            complain(f"{file}: cannot read it: {error.strerror}")
            return False
        except ValueError as error:
            complain(f"{file}: {error}")
            return False
    return True


def _matching(words: str) -> list[models.Model]:
    """The models that have each of the words in their host or their id."""
    wanted = words.lower().split()
    every = []
    for name in _core.model_names():
        with suppress(UnknownModelError):  # a loaded list may have an id that no name can reach
            every.append(models.get(name))
    return [it for it in every if all(word in f"{it.provider}/{it.id}".lower() for word in wanted)]


def _row(model: models.Model) -> tuple[str, ...]:
    limits = (model.context_window, model.max_input_tokens, model.max_output_tokens)
    figures = ("-" if limit is None else f"{limit:,}" for limit in limits)
    return (model.provider or "-", *figures, model.family, printable(model.id))
