"""An explanation as one web page, which needs no script and fetches nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from string import Template

from .._core import Estimate
from .._text import printable
from ._parts import Part, by_kind, largest, total
from ._table import Table, heading, share, tables
from ._treemap import Box, divide

# As the style sheet's `aspect-ratio`.
_WIDTH, _HEIGHT = 200, 100
# Of one kind. Smaller ones could not be seen, and share one cell.
_MOST_CELLS = 1000
_ROWS = 20


def page(estimate: Estimate, parts: Sequence[Part]) -> str:
    kinds = [(kind, found) for kind, found in by_kind(parts) if total(found)]
    boxes = divide(Box(0, 0, _WIDTH, _HEIGHT), [total(found) for _, found in kinds])
    cells = (
        cell
        for (_, found), box in zip(kinds, boxes, strict=True)
        for cell in _cells(found, box, estimate)
    )
    legend = (
        f'<li><i class="{kind}"></i>{kind} {share(total(found), estimate)}</li>'
        for kind, found in kinds
    )
    template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.substitute(
        heading=escape(heading(estimate)),
        legend="".join(legend),
        cells="\n".join(cells),
        tables="\n".join(map(table_html, tables(estimate, parts, _ROWS))),
    )


def _cells(parts: list[Part], box: Box, estimate: Estimate) -> Iterator[str]:
    shown = largest(parts, _MOST_CELLS)
    if rest := total(parts) - total(shown):
        shown.append(Part("", parts[0].kind, f"{len(parts) - len(shown):,} smaller parts", rest))
        shown.sort(key=lambda part: -part.tokens)
    for part, cell in zip(shown, divide(box, [part.tokens for part in shown]), strict=True):
        name, path = escape(printable(part.name or part.kind)), escape(part.path)
        size = f"{part.tokens:,} tok, {share(part.tokens, estimate)}"
        place = (
            f"left:{cell.left / _WIDTH:.3%};top:{cell.top / _HEIGHT:.3%};"
            f"width:{cell.width / _WIDTH:.3%};height:{cell.height / _HEIGHT:.3%}"
        )
        yield (
            f'<div class="{part.kind}" style="{place}" title="{part.kind}: {name}\n{size}\n{path}">'
            f"<p><b>{name}</b><span>{size}</span><small>{path}</small></p></div>"
        )


def table_html(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        classes = (' class="figure"' if side == ">" else "" for side in table.align)
        pairs = zip(cells, classes, strict=True)
        return "<tr>" + "".join(f"<{tag}{how}>{escape(c)}</{tag}>" for c, how in pairs) + "</tr>"

    body = "".join(row(cells, "td") for cells in table.rows[1:])
    return f"<section><table>{row(table.rows[0], 'th')}{body}</table></section>"
