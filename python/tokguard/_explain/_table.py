"""An explanation as three short tables, for a terminal and for the page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._core import Estimate
from .._text import columns, printable
from ._parts import TOOL_KINDS, Part, by_kind, by_tool, largest, total

_ROWS_AT_A_TERMINAL = 8
_LONGEST_NAME = 48


class Table(NamedTuple):
    align: str
    """`<` or `>` for each column."""
    rows: list[tuple[str, ...]]
    """The first is the heading."""


def table(estimate: Estimate, parts: Sequence[Part]) -> str:
    found = tables(estimate, parts, _ROWS_AT_A_TERMINAL)
    return "\n\n".join([heading(estimate), *("\n".join(columns(t.rows, t.align)) for t in found)])


def heading(estimate: Estimate) -> str:
    model = f" for {shown(estimate.model)}" if estimate.model else ""
    return f"{estimate}{model} ({estimate.api}, counted by {estimate.method})"


def tables(estimate: Estimate, parts: Sequence[Part], most_rows: int) -> Iterator[Table]:
    """Totals by kind, totals by tool if there are tools, and the largest parts."""

    def size(tokens: int) -> tuple[str, str]:
        return f"{tokens:,}", share(tokens, estimate)

    kinds = [(kind, *size(total(found)), f"{len(found):,}") for kind, found in by_kind(parts)]
    yield Table("<>>>", [("kind", "tokens", "share", "parts"), *kinds])

    if tools := by_tool(parts):
        if rest := tools[most_rows:]:
            others = sum((tokens for _, tokens in rest[1:]), rest[0][1])
            tools[most_rows:] = [(f"{len(rest):,} more" if rest[1:] else rest[0][0], others)]
        rows = [
            (shown(name), *size(tokens.total()), *(f"{tokens[kind]:,}" for kind in TOOL_KINDS))
            for name, tokens in tools
        ]
        yield Table(
            "<>>>>>", [("tool", "tokens", "share", "definition", "calls", "results"), *rows]
        )

    rows = [
        (part.path, *size(part.tokens), part.kind, shown(part.name or ""))
        for part in largest(parts, most_rows)
    ]
    yield Table("<>><<", [("largest parts", "tokens", "share", "kind", "name"), *rows])


def share(tokens: int, estimate: Estimate) -> str:
    return f"{tokens / max(estimate.tokens, 1):.1%}"


def shown(name: str) -> str:
    return printable(name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}...")
