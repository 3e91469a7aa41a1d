"""The commands and their options."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable, Sequence

from .._arguments import METHODS
from .._core import APIS, __version__

_TOKENS = re.compile(r"(\d{1,9}|\d{1,3}(?:[,_]\d{3}){1,2})([km]?)", re.ASCII | re.IGNORECASE)
_SCALE = {"": 1, "k": 1_000, "m": 1_000_000}
_MOST_TOKENS = 1_000_000_000
_REQUESTS = "a JSON request, JSON Lines of requests, or a batch file"
_TRAFFIC = 'a HAR file, JSON Lines of {"request", "response"}, or both files of a batch'
_PIPED = "; - or none for standard input"


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    args = _parser().parse_args(argv)
    if "files" in args:
        args.files = [args.files] if isinstance(args.files, str) else args.files
        if not args.files and (sys.stdin is None or sys.stdin.isatty()):
            args.command.error("give a FILE, or pipe one in")
        args.files = args.files or ["-"]
    return args


def _parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="tokguard",
        description="Count the tokens in LLM requests, and check them against the model's window.",
        epilog="Exit status: 0 when all fits, 1 when a request does not, 2 on bad input.",
    )
    top.add_argument("--version", action="version", version=f"tokguard {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        """`module` has the command's `run`, and is imported only when it is chosen."""
        added = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        added.add_argument(
            "--models",
            action="append",
            default=[],
            metavar="FILE",
            help="load limits and prices from a list of models; NAME=FILE for one model's own",
        )
        added.set_defaults(module=module, command=added)
        return added

    check = command("check", "_check", "say whether requests fit the model's window")
    explain = command("explain", "_explain", "show what fills a request")
    trim = command("trim", "_trim", "shorten, clear and drop until a request fits, and print it")
    fit = command("fit", "_trim", "drop a request's oldest turns until it fits, and print it")
    audit = command("audit", "_audit", "show what recorded traffic cost, and why")
    count = command("count", "_count", "count the tokens in text files")
    models = command("models", "_models", "show the limits of models")
    budget = command("budget", "_budget", "show or mend a holder's accounts")

    check.add_argument("files", nargs="*", metavar="FILE", help=_REQUESTS + _PIPED)
    for each in (explain, trim, fit):
        each.add_argument("files", nargs="?", metavar="FILE", help=_REQUESTS + _PIPED)
    explain.add_argument("--html", metavar="OUT", help="also write a page that shows the parts")
    trim.add_argument(
        "--steps",
        type=_steps,
        default="shorten,clear,drop",
        help="what may be done; by default, %(default)s",
    )
    trim.add_argument("--summary", metavar="TEXT", help="stands where the dropped turns were")
    trim.add_argument(
        "--target",
        type=_tokens(least=1),
        metavar="TOKENS",
        help="trim towards this many input tokens; only the window is a hard limit",
    )
    trim.add_argument(
        "--note",
        metavar="TEXT",
        help="stands for a cleared part; {path}, {kind}, {name} and {tokens} are filled in",
    )
    fit.set_defaults(steps=["drop"], summary=None, target=None, note=None)
    audit.add_argument("files", nargs="*", metavar="FILE", help=_TRAFFIC + _PIPED)
    audit.add_argument("--html", metavar="OUT", help="also write a page with plots")
    count.add_argument("files", nargs="*", metavar="FILE", help="UTF-8 text" + _PIPED)
    models.add_argument(
        "name", nargs="?", metavar="NAME", help="an id such as azure/gpt-4o, or a word to look for"
    )
    _add_budget_arguments(budget)

    for each in (check, explain, trim, fit, audit, count):
        each.add_argument("-m", "--model", help="the model; overrides one that a request names")
        each.add_argument("--method", choices=METHODS, default="auto", help="how text is counted")
    for each in (check, explain, trim, fit):
        each.add_argument(
            "--api",
            choices=APIS,
            metavar="API",
            help=f"{', '.join(APIS)}; by default, told from the request",
        )
    for each in (check, trim, fit):
        each.add_argument(
            "--window",
            type=_tokens(least=1),
            metavar="TOKENS",
            help="replaces the model's limits; such as 32768 or 200k",
        )
        each.add_argument(
            "--reserve",
            type=_tokens(least=0),
            metavar="TOKENS",
            help="room to keep for the output; by default, the request's output cap",
        )
    for each in (check, explain, audit, count, models, budget):
        each.add_argument("--json", action="store_true", help="print JSON, one object a line")
    return top


def _add_budget_arguments(budget: argparse.ArgumentParser) -> None:
    budget.add_argument(
        "guard", metavar="APP:GUARD", help="the application's guard, such as app:guard"
    )
    budget.add_argument(
        "fields",
        nargs="*",
        metavar="FIELD=VALUE",
        help="the holder, such as team=search; holder=ada for a string",
    )
    budget.add_argument("--name", help="only the budget of this name")
    change = budget.add_mutually_exclusive_group()
    change.add_argument(
        "--credit", metavar="N", help="take N, in the budget's unit, off what is spent"
    )
    change.add_argument("--charge", metavar="N", help="add N to what is spent")
    change.add_argument("--reset", action="store_true", help="forget all that the account has used")


def _steps(text: str) -> list[str]:
    # At the top of the file, this import would double the start-up time of every other command.
    from .._trim import STEPS

    steps = text.replace(",", " ").split()
    if not steps or not set(steps) <= set(STEPS):
        raise argparse.ArgumentTypeError(f"{text!r} is not some of {','.join(STEPS)}")
    return steps


def _tokens(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if found := _TOKENS.fullmatch(text.strip()):
            tokens = int(found[1].replace(",", "")) * _SCALE[found[2].lower()]
            if least <= tokens <= _MOST_TOKENS:
                return tokens
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a whole number from {least} to {_MOST_TOKENS:,}, such as 8192 or 128k"
        )

    return convert
