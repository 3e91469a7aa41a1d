"""Print the error against real bills of tokguard and its peers, and draw it."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from corpus import Row, arguments, error, spread, visible_rows
from matplotlib.figure import Figure
from rivals import COUNTERS, library, with_method

PLOT = Path(__file__).parents[2] / "docs" / "img" / "accuracy.png"
#: The shapes that every peer reads, and the content that they all count without a download.
APIS = {"openai-chat", "anthropic-messages"}
MEDIA = {"image", "image_url", "pdf", "document", "audio", "video"}
COLOURS = ["#0072b2", "#999999", "#56b4e9", "#009e73", "#d55e00", "#cc79a7"]


def errors(name: str, rows: list[Row]) -> list[float]:
    """Leaves out the requests on which a peer raises."""
    found = []
    for row in rows:
        with contextlib.suppress(*(() if name == "tokguard" else (Exception,))):
            found.append(error(row, COUNTERS[name](row)))
    return found


def draw(curves: dict[str, list[float]], path: Path) -> None:
    figure = Figure(figsize=(7.5, 4), dpi=130, layout="constrained")
    axes = figure.subplots()
    for (name, found), colour in zip(curves.items(), COLOURS, strict=True):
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


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--plot", type=Path, default=PLOT)
    args = parser.parse_args()
    library("litellm")
    rows = [r for r in visible_rows(args.corpus) if r["api"] in APIS and not MEDIA & {*r["tags"]}]
    gpt = [row for row in rows if re.search(r"gpt-\d|^o\d", row["model"])]
    print(f"{len(rows):,} requests, {len(gpt):,} of them to GPT\n")
    print("| | All: median | p95 | GPT alone: median | p95 | Raised |")
    print("| --- " + "| ---: " * 5 + "|")
    curves = {name: errors(name, rows) for name in COUNTERS}
    for name, found in curves.items():
        raised = len(rows) - len(found)
        print(f"| {name} | {spread(found)} | {spread(errors(name, gpt))} | {raised} |")
    exact = [error(row, with_method("exact")(row)) for row in gpt]
    print(f'| tokguard, `method="exact"` | | | {spread(exact)} | 0 |')
    draw(curves, args.plot)


if __name__ == "__main__":
    main()
