"""The error against real bills of tokguard and its peers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from tools import corpus
from tools.accuracy.peers import PEERS, Counter
from tools.accuracy.runs import FAMILIES
from tools.accuracy.tables import Table, error, percentiles
from tools.framing.bills import Bill

#: The shapes that every peer reads.
APIS = {"openai-chat", "anthropic-messages"}
COLOURS = ["#0072b2", "#999999", "#56b4e9", "#009e73", "#d55e00", "#cc79a7"]

#: For each counter, each bill with the error on it, or `None` if the counter raised.
Errors = dict[str, list[tuple[Bill, float | None]]]


def errors(requests: Sequence[Bill], counters: dict[str, Counter]) -> Errors:
    """Media is left out, since a peer would download some of it."""

    def error_of(name: str, bill: Bill) -> float | None:
        try:
            return error(counters[name](bill.row), bill.tokens)
        except Exception:
            if name not in PEERS:
                raise
            return None

    bills = [b for b in requests if b.row["api"] in APIS and not corpus.has_media(b.row)]
    return {name: [(bill, error_of(name, bill)) for bill in bills] for name in counters}


def table(compared: Errors) -> Table:
    def row(name: str) -> list[str]:
        counted = [(bill, found) for bill, found in compared[name] if found is not None]
        gpt = [found for bill, found in counted if FAMILIES.get(bill.family) == "GPT"]
        return [
            name,
            f"{len(counted):,}",
            *percentiles([found for _, found in counted], 0.5, 0.95),
            *percentiles(gpt, 0.5, 0.95),
        ]

    header = ["", "Counted", "Median error", "p95", "GPT alone: median", "p95"]
    return Table(header, [row(name) for name in compared])


def draw(compared: Errors, path: Path) -> None:
    figure = Figure(figsize=(7.5, 4), dpi=130, layout="constrained")
    axes = figure.subplots()
    for (name, errors), colour in zip(compared.items(), COLOURS, strict=True):
        found = [100 * each for _, each in errors if each is not None]
        shares = [100 * (rank + 1) / len(found) for rank in range(len(found))]
        clipped = [max(each, 0.01) for each in sorted(found)]
        axes.step(clipped, shares, where="post", label=name, color=colour, linewidth=2)
    axes.set(xscale="log", xlim=(0.3, 200), ylim=(0, 100))
    axes.set(xlabel="Error against the bill", ylabel="Requests within that error, %")
    ticks = [0.5, 1, 2, 5, 10, 25, 50, 100]
    axes.set_xticks(ticks, [f"{tick}%" for tick in ticks])
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, metadata={"Software": None})
