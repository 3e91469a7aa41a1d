"""Tables of errors, and their place in a Markdown page."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """A row is known by its first cell, and a table by its header."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        rule = ["---", *["---:"] * (len(self.header) - 1)]
        return "".join(map(line, [self.header, rule, *self.rows]))

    def find_in(self, page: str) -> re.Match[str]:
        found = re.search(re.escape(line(self.header)) + r"(\|.*\n)*", page)
        if found is None:
            raise SystemExit(f"the page has no table headed {line(self.header)}")
        return found

    def written_into(self, page: str) -> str:
        found = self.find_in(page)
        return page[: found.start()] + str(self) + page[found.end() :]

    def worse_than(self, page: str) -> Iterator[str]:
        """Describes each figure that is worse than the page says."""
        lines = self.find_in(page)[0].splitlines()[2:]
        documented = {row[0]: row for row in (text[2:-2].split(" | ") for text in lines)}
        for name, *cells in self.rows:
            if name not in documented:
                yield f"{name}: not in the page"
                continue
            for title, now, was in zip(self.header[1:], cells, documented[name][1:], strict=True):
                if is_worse(title, now, was):
                    yield f"{name}, {title}: {now}, but the page says {was}"


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def is_worse(title: str, now: str, was: str) -> bool:
    """A share that `upper` covers should be high, and any other percentage low."""
    if not (now.endswith("%") and was.endswith("%")):
        return now != was
    rise = float(now[:-1]) - float(was[:-1])
    return rise < 0 if "covers" in title else rise > 0


def error(tokens: float, bill: int) -> float:
    """A bill under 100 counts as 100: a token or two on a tiny prompt is no fault."""
    return abs(tokens - bill) / max(bill, 100)


def quantile(values: Iterable[float], share: float) -> float:
    ordered = sorted(values)
    return ordered[int(share * len(ordered))]


def percentiles(values: Sequence[float], *shares: float) -> list[str]:
    return [f"{quantile(values, share):.1%}" for share in shares]


def share_of(flags: Sequence[bool]) -> str:
    return f"{sum(flags) / len(flags):.1%}"
