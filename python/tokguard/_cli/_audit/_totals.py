"""Sums up audited calls. Nothing here holds a request."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from decimal import Decimal
from heapq import nsmallest
from typing import Any, NamedTuple

from ..._explain._parts import TOOL_KINDS
from ._calls import BilledCall, Skipped
from ._misses import Misses

# A smaller bill counts as this, so that a token or two on a tiny prompt is not a large error.
SMALLEST_BILL = 100
TOP = 10
_MOST_RESULTS = 200_000


class Point(NamedTuple):
    """A call on the plot of errors. Calls too close to tell apart share one."""

    log_bill: float
    error: float
    """The estimate less the bill, as a share of the bill."""
    within_upper: bool


class Result(NamedTuple):
    """A tool's result. One that a history sends again is known by its place and size."""

    model: str
    tool: str
    path: str
    tokens: int


class CallTotals:
    """The totals of one model's calls, or of all calls."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._dollars = Decimal(0)
        self._errors = array("d")

    def add(self, call: BilledCall) -> None:
        counts, usage = self._counts, call.usage
        counts["calls"] += 1
        counts["input_tokens"] += usage.input_tokens
        counts["cached_tokens"] += usage.cached_tokens
        counts["output_tokens"] += usage.output_tokens
        if call.dollars is not None:
            counts["priced"] += 1
            self._dollars += call.dollars
        if (error := _error(call)) is not None:
            self._errors.append(abs(error))
            counts["within_upper"] += usage.input_tokens <= call.explanation.estimate.upper

    def to_dict(self) -> dict[str, Any]:
        counts, errors = self._counts, sorted(self._errors)
        return {
            "calls": counts["calls"],
            "compared": len(errors),
            "median_error": _quantile(errors, 0.5),
            "p95_error": _quantile(errors, 0.95),
            "within_upper": _share(counts["within_upper"], len(errors)),
            "input_tokens": counts["input_tokens"],
            "cached_tokens": counts["cached_tokens"],
            "cached_share": _share(counts["cached_tokens"], counts["input_tokens"]),
            "output_tokens": counts["output_tokens"],
            "priced": counts["priced"],
            "dollars": round(float(self._dollars), 6) if counts["priced"] else None,
        }


class Audit:
    def __init__(self) -> None:
        self.entries = 0
        self.points: set[Point] = set()
        self._skipped: Counter[Skipped] = Counter()
        self._total = CallTotals()
        self._misses = Misses()
        self._untimed = 0
        self._models: defaultdict[str, CallTotals] = defaultdict(CallTotals)
        self._tools: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._times_sent: Counter[Result] = Counter()

    def skip(self, why: Skipped, count: int = 1) -> None:
        self.entries += count
        self._skipped[why] += count

    def add(self, call: BilledCall | Skipped) -> None:
        if isinstance(call, Skipped):
            self.skip(call)
            return
        self.entries += 1
        self._total.add(call)
        self._untimed += not call.is_timed
        if call.miss is not None:
            self._misses.add(call.miss)
        self._models[call.model].add(call)
        if (error := _error(call)) is not None:
            bill, upper = call.usage.input_tokens, call.explanation.estimate.upper
            self.points.add(Point(round(math.log10(bill), 2), round(error, 3), bill <= upper))
        for part in call.explanation.parts:
            if part.kind in TOOL_KINDS and part.tokens:
                tool = part.name or "(no name)"
                self._tools[tool][part.kind] += part.tokens
                if part.kind == "result":
                    self._times_sent[Result(call.model, tool, part.path, part.tokens)] += 1
        if len(self._times_sent) > _MOST_RESULTS:
            self._times_sent = Counter(dict(self._costliest_results(_MOST_RESULTS // 2)))

    def to_dict(self) -> dict[str, Any]:
        """All the figures. Every list has its largest first."""
        models = [{"model": name, **each.to_dict()} for name, each in self._models.items()]
        models.sort(key=lambda row: (-row["input_tokens"] - row["output_tokens"], row["model"]))
        tools = nsmallest(TOP, self._tools.items(), key=lambda tool: (-tool[1].total(), tool[0]))
        return {
            "entries": self.entries,
            "skipped": {why.value: self._skipped[why] for why in Skipped if self._skipped[why]},
            "total": self._total.to_dict(),
            "models": models,
            "cache_misses": {**self._misses.to_dict(), "untimed_calls": self._untimed},
            "tools": [
                {
                    "tool": name,
                    "tokens": tokens.total(),
                    "definition": tokens["tool"],
                    "calls": tokens["call"],
                    "results": tokens["result"],
                }
                for name, tokens in tools
            ],
            "results": [
                {**result._asdict(), "times_sent": times, "total_tokens": result.tokens * times}
                for result, times in self._costliest_results(TOP)
            ],
        }

    def _costliest_results(self, count: int) -> list[tuple[Result, int]]:
        sent = self._times_sent.items()
        return nsmallest(count, sent, key=lambda each: (-each[0].tokens * each[1], each[0]))


def _error(call: BilledCall) -> float | None:
    """The estimate's relative error. `None` if the bill covers more than the body shows, because
    the request has `unknown` content or the server added work of its own."""
    estimate, usage = call.explanation.estimate, call.usage
    if estimate.unknown or usage.server_work or usage.estimated or not usage.input_tokens:
        return None
    return (estimate.tokens - usage.input_tokens) / max(usage.input_tokens, SMALLEST_BILL)


def _quantile(ordered: list[float], share: float) -> float | None:
    """The quantile by nearest rank."""
    return round(ordered[math.ceil(share * len(ordered)) - 1], 6) if ordered else None


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 6) if whole else None
