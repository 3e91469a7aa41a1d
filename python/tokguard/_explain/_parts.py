"""The parts of a request, and their totals."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

TOOL_KINDS = ("tool", "call", "result")


class Part(NamedTuple):
    """One piece of a request."""

    path: str
    """Its place, such as `messages[7].content[1]` or `tools[3]`."""
    kind: str
    """`system`, `tool`, `schema`, `text`, `call`, `result`, `reasoning`, `media`, `unknown` or
    `framing`."""
    name: str | None
    """The tool's for `tool`, `call` and `result`, and otherwise the role, or `None`."""
    tokens: int
    """Close to what removing it would save."""

    def to_dict(self) -> dict[str, str | int | None]:
        """The fields, ready for JSON."""
        return self._asdict()


def by_kind(parts: Sequence[Part]) -> list[tuple[str, list[Part]]]:
    """Each kind with its parts, the kind with the most tokens first."""
    kinds = defaultdict(list)
    for part in parts:
        kinds[part.kind].append(part)
    return sorted(kinds.items(), key=lambda kind: -total(kind[1]))


def by_tool(parts: Sequence[Part]) -> list[tuple[str, Counter[str]]]:
    """Each tool with the tokens of its definition, calls and results, the largest first."""
    tools: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for part in parts:
        if part.kind in TOOL_KINDS:
            tools[part.name or "(no name)"][part.kind] += part.tokens
    return sorted(tools.items(), key=lambda tool: -tool[1].total())


def largest(parts: Sequence[Part], count: int) -> list[Part]:
    return [part for part in nlargest(count, parts, key=lambda part: part.tokens) if part.tokens]


def total(parts: Sequence[Part]) -> int:
    return sum(part.tokens for part in parts)
