"""What fills a request."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .. import _core
from .._frameworks.history import history_of
from ._parts import Part
from ._table import table

__all__ = ["Explanation", "Part", "explain"]


@dataclass(frozen=True)
class Explanation:
    """A request's estimate, part by part. It holds no prompt text beyond the names of tools."""

    estimate: _core.Estimate
    parts: tuple[Part, ...]
    """In the order that the model reads them. They sum to `estimate.tokens`."""

    def __str__(self) -> str:
        return table(self.estimate, self.parts)

    def html(self) -> str:
        """One self-contained page, in which each part's area shows its size."""
        from ._page import page

        return page(self.estimate, self.parts)

    def to_dict(self) -> dict[str, Any]:
        """The estimate and the parts, ready for JSON."""
        return {"estimate": self.estimate.to_dict(), "parts": [p.to_dict() for p in self.parts]}


def explain(
    request: object, *, model: str | None = None, api: str | None = None, method: str = "auto"
) -> Explanation:
    """The tokens of each tool, message, call and result in `request`.

    `request`, `model`, `api` and `method` are as for `estimate`. `request` may also be an MCP
    server's reply to `tools/list`.
    """
    estimate, parts = _core.explain(request, model, api, method)
    if (history := history_of(request)) is not None:
        parts = [(history.own_path(path), kind, name, size) for path, kind, name, size in parts]
    return Explanation(estimate, tuple(map(Part._make, parts)))
