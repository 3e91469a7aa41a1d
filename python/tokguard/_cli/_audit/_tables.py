"""An audit's figures in words and tables, for a terminal and for the page."""

from __future__ import annotations

from typing import Any

from ..._explain._table import Table, shown
from ..._text import printable
from .._output import plural

AuditDict = dict[str, Any]
_PRICES_FIX = "; for the rates, run pip install '.[prices]' in a clone of tokguard"

# For each cause of a miss: what happened, and what to do about it.
_CAUSES = {
    "changed": ("a part changed", "keep it the same, or move what varies to the end"),
    "expired": ("the cache expired", "call sooner, or ask for a longer lifetime"),
    "unmarked": ("a cache marker was missing", "mark the last message"),
    "unexplained": ("the cache missed for no visible reason", "look at routing and key order"),
}
_TRIM_FIX = "trim further, less often"


def summary(figures: AuditDict) -> list[str]:
    """How many entries were audited, and what was left out."""
    total, skipped = figures["total"], figures["skipped"]
    lines = [f"{plural(total['calls'], 'call')} audited."]
    if skipped:
        reasons = ", ".join(f"{count:,} {why}" for why, count in skipped.items())
        lines[0] += f" {sum(skipped.values()):,} skipped: {reasons}."
    if apart := total["calls"] - total["compared"]:
        lines.append(
            f"The errors leave out {plural(apart, 'call')} with content that the body does not"
            " show, or with work on the server."
        )
    if unpriced := total["calls"] - total["priced"]:
        fix = "" if total["priced"] else _PRICES_FIX
        lines.append(f"The dollars leave out {plural(unpriced, 'call')} with no known price{fix}.")
    misses = figures["cache_misses"]
    if misses["untimed_calls"] and any(row["cause"] == "unexplained" for row in misses["causes"]):
        untimed = plural(misses["untimed_calls"], "call")
        lines.append(f"With no time given for {untimed}, an expired cache counts as unexplained.")
    return lines


def losses(figures: AuditDict) -> list[tuple[str, AuditDict]]:
    """What went wrong with the cache, in words and with its figures, the costliest first."""
    misses = figures["cache_misses"]
    found = [
        (f"{row['path']} {'was trimmed' if row['trimmed'] else 'changed'}", row)
        for row in misses["parts"]
    ]
    others = (row for row in misses["causes"] if row["cause"] != "changed")
    found += ((_CAUSES[row["cause"]][0], row) for row in others)
    return sorted(found, key=lambda loss: (-(loss[1]["dollars"] or 0), -loss[1]["tokens"]))


def worst_miss(figures: AuditDict) -> str | None:
    """The costliest miss in a line, such as `system[0] changed on 412 calls: $38.20 lost.`"""
    if not (found := losses(figures)):
        return None
    what, row = found[0]
    return f"{printable(what)} on {plural(row['calls'], 'call')}: {lost(row)} lost."


def lost(row: AuditDict) -> str:
    return plural(row["tokens"], "token") if row["dollars"] is None else f"${money(row['dollars'])}"


def misses_table(figures: AuditDict) -> Table:
    """A row for each cause and, under `changed`, for each part."""

    def sums(row: AuditDict) -> tuple[str, ...]:
        return f"{row['calls']:,}", f"{row['tokens']:,}", money(row["dollars"])

    misses, rows = figures["cache_misses"], []
    for row in misses["causes"]:
        if row["cause"] != "changed":
            rows.append((row["cause"], "", *sums(row), _CAUSES[row["cause"]][1]))
            continue
        if len(misses["parts"]) > 1:
            rows.append(("changed", "(all)", *sums(row), ""))
        for part in misses["parts"]:
            fix = _TRIM_FIX if part["trimmed"] else _CAUSES["changed"][1]
            rows.append(("changed", shown(part["path"]), *sums(part), fix))
    if len(misses["causes"]) > 1:
        rows.append(("total", "", *sums(misses), ""))
    heading = ("cache miss", "part", "calls", "tokens", "dollars", "what to do")
    return Table("<<>>><", [heading, *rows])


def models_table(figures: AuditDict) -> Table:
    rows = [_model_row(shown(row["model"]), row) for row in figures["models"]]
    if len(rows) > 1:
        rows.append(_model_row("total", figures["total"]))
    errors = ("median error", "p95 error", "within upper")
    heading = ("model", "calls", *errors, "input", "cached", "output", "dollars")
    return Table("<>>>>>>>>", [heading, *rows])


def tools_table(figures: AuditDict) -> Table:
    columns = ("tokens", "definition", "calls", "results")
    rows = [(shown(row["tool"]), *(f"{row[key]:,}" for key in columns)) for row in figures["tools"]]
    return Table("<>>>>", [("tool", *columns), *rows])


def results_table(figures: AuditDict) -> Table:
    counts = ("total_tokens", "tokens", "times_sent")
    rows = [
        (shown(row["tool"]), *(f"{row[key]:,}" for key in counts), row["path"], shown(row["model"]))
        for row in figures["results"]
    ]
    return Table("<>>><<", [("result of", "tokens", "size", "times sent", "at", "model"), *rows])


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "-"
    return f"{dollars:,.2f}" if dollars >= 0.1 or not dollars else f"{dollars:.4f}"


def _model_row(name: str, row: AuditDict) -> tuple[str, ...]:
    return (
        name,
        f"{row['calls']:,}",
        *(percent(row[key]) for key in ("median_error", "p95_error", "within_upper")),
        f"{row['input_tokens']:,}",
        percent(row["cached_share"]),
        f"{row['output_tokens']:,}",
        money(row["dollars"]),
    )
