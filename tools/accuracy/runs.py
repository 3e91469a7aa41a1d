"""The error and the margin on long agent runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tools import corpus
from tools.accuracy.estimators import Estimator
from tools.accuracy.tables import Table, error, percentiles, quantile, share_of
from tools.framing.bills import Bill, Run

#: Most transcripts lack the system prompt and the tools, so it is a run's growth that is scored.
STRETCH_TOKENS = 10_000
GROUPS = ("Claude", "Claude with thinking", "GPT", "Gemini")
FAMILIES = {"claude-4.5": "Claude", "gpt-4o": "GPT", "gemini-2.5": "Gemini"}


class Stretch(NamedTuple):
    #: How many messages come before it.
    start: int
    first: Bill
    last: Bill
    billed: int

    def estimated(self, estimate: Estimator, best: bool) -> int:
        return estimate(self.last, best)[0] - estimate(self.first, best)[0]


def stretches(run: Run) -> Iterator[Stretch]:
    """A gap ends a stretch, which is kept if it has a third of the usual length."""
    start, billed = run.row["steps"][0]["messages"], 0
    for before, step in pairwise(run.row["steps"]):
        added = corpus.growth(before, step)
        billed += added or 0
        if added is None and billed >= STRETCH_TOKENS / 3:
            yield Stretch(start, run.steps[start], run.steps[before["messages"]], billed)
        elif billed >= STRETCH_TOKENS:
            yield Stretch(start, run.steps[start], run.steps[step["messages"]], billed)
        elif added is not None:
            continue
        start, billed = step["messages"], 0


def group(last: Bill, start: int, tokens: int) -> str:
    """Messages are "with thinking" when they have a character of signature to five tokens."""
    if (family := FAMILIES[last.family]) != "Claude":
        return family
    blocks = (block for each in last.request["messages"][start:] for block in each["content"])
    signed = sum(len(block.get("signature") or "") for block in blocks)
    return "Claude with thinking" if 5 * signed > tokens else "Claude"


def errors(title: str, runs: Sequence[Run], estimate: Estimator) -> Table:
    groups = defaultdict(list)
    for stretch in (stretch for run in runs for stretch in stretches(run)):
        groups[group(stretch.last, stretch.start, stretch.billed)].append(stretch)

    def cells(name: str, best: bool) -> list[str]:
        if best and not groups[name][0].last.best.exact:
            return ["", ""]
        found = [error(each.estimated(estimate, best), each.billed) for each in groups[name]]
        return percentiles(found, 0.5, 0.8)

    return Table(
        [title, "Stretches", "`exact`: median", "p80", "`fast`: median", "p80"],
        [
            [name, str(len(groups[name])), *cells(name, True), *cells(name, False)]
            for name in GROUPS
        ],
    )


def is_covered(run: Run, last: Bill, estimate: Estimator) -> bool | None:
    """Whether `upper` is at or above a run's last bill. Where the transcript lacks part of the
    prompt, the run's median stretch stands for it; `None` if it has too few stretches."""
    tokens, upper = estimate(last, True)
    if run.row["complete"]:
        return upper >= last.tokens
    ratios = [each.billed / each.estimated(estimate, True) for each in stretches(run)]
    return upper / tokens >= quantile(ratios, 0.5) if len(ratios) >= 3 else None


def margins(runs: Sequence[Run], shipped: Estimator, held_out: Estimator) -> Table:
    groups = defaultdict(list)
    for run in runs:
        last = run.steps[max(run.steps)]
        groups[group(last, 0, shipped(last, True)[0])].append((run, last))

    def cells(name: str, estimate: Estimator) -> list[str]:
        widths = [upper / size - 1 for size, upper in (estimate(b, True) for _, b in groups[name])]
        covered = [is_covered(run, last, estimate) for run, last in groups[name]]
        return [*percentiles(widths, 0.5), share_of([flag for flag in covered if flag is not None])]

    return Table(
        ["", "Runs", "Median margin", "`upper` covers", "Held out: margin", "covers"],
        [
            [name, str(len(groups[name])), *cells(name, shipped), *cells(name, held_out)]
            for name in GROUPS
        ],
    )
