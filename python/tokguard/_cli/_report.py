"""How verdicts look."""

from __future__ import annotations

from collections.abc import Mapping

from .._core import Verdict
from .._room import nearest_limit
from .._text import printable
from ._output import Colour, at_terminal, paint, plural

_BAR = 48
_SHORT_BAR = 12
_NEARLY_FULL = 0.8
_UNSEEN_SHOWN = 10


def print_verdict(verdict: Verdict) -> None:
    """The verdict, a bar of how full the window is, and what fills it."""
    estimate = verdict.estimate
    print(paint(printable(verdict), _colour(verdict)))
    print(f"\n  {_bar(verdict, _BAR)}  {_percent(verdict)} of {nearest_limit(verdict):,}\n")

    for part, tokens in estimate.breakdown.items():
        if tokens:
            _print_row(" ", part, f"{tokens:,}", f"{tokens / estimate.tokens:4.0%}")
    counted = f"{estimate.api}, counted by {estimate.method}"
    _print_row(" ", "estimate", f"~{estimate.tokens:,}", counted)

    print()
    used, held, free = _swatches(verdict, 1, 1, 1)
    _print_row(used, "input", f"{verdict.projected:,}", "the estimate with its margin")
    if _filled(verdict) > verdict.projected:
        _print_row(held, "reserve", f"{verdict.reserve:,}", "kept for the reply")
    _print_row(free, "headroom", f"{verdict.headroom:,}", "")

    if estimate.unknown:
        print(paint("\n  Not in plain sight, so the bill may differ:", "yellow"))
    for unseen in estimate.unknown[:_UNSEEN_SHOWN]:
        print(printable(f"    {unseen.path}: {unseen.reason}"))
    if len(estimate.unknown) > _UNSEEN_SHOWN:
        print(f"    and {len(estimate.unknown) - _UNSEEN_SHOWN:,} more, which --json lists")


def print_line(place: str, verdict: Verdict) -> None:
    """One request of many."""
    estimate = verdict.estimate
    word = paint("fits" if verdict else "OVER", _colour(verdict))
    notes = [estimate.model] if estimate.model else []
    if not verdict:
        notes.append(f"{-verdict.headroom:,} over")
    if estimate.unknown:
        notes.append(f"{plural(len(estimate.unknown), 'part')} not in sight")
    figures = f"{estimate!s:>14}  {_bar(verdict, _SHORT_BAR)} {_percent(verdict):>4}"
    about = paint(printable(", ".join(notes)), "dim")
    print(f"{word}{figures}  {printable(place)}  {about}".rstrip())


def print_total(total: Mapping[str, int]) -> None:
    counts = [f"{total['fit']:,} fit", f"{total['over']:,} over"]
    if total["errors"]:
        counts.append(f"{total['errors']:,} not checked")
    tokens = f"~{total['tokens']:,} tok"
    summary = f"{plural(total['requests'], 'request')}: {', '.join(counts)}"
    print(paint(f"total{tokens:>13}  {summary}", "bold"))


def _print_row(swatch: str, label: str, figure: str, note: str) -> None:
    print(f"  {swatch} {label:<9}{figure:>10}  {paint(note, 'dim')}".rstrip())


def _filled(verdict: Verdict) -> int:
    return nearest_limit(verdict) - verdict.headroom


def _colour(verdict: Verdict) -> Colour:
    if not verdict:
        return "red"
    return "yellow" if _filled(verdict) >= nearest_limit(verdict) * _NEARLY_FULL else "green"


def _percent(verdict: Verdict) -> str:
    """Rounded up, so that a request that is over never shows 100%."""
    return f"{-(-100 * _filled(verdict) // nearest_limit(verdict)):,}%"


def _bar(verdict: Verdict, width: int) -> str:
    whole = max(nearest_limit(verdict), _filled(verdict))
    filled = max(1, round(width * _filled(verdict) / whole))
    used = max(1, round(width * verdict.projected / whole))
    bar = "".join(_swatches(verdict, used, filled - used, width - filled))
    return bar if at_terminal() else f"[{bar}]"


def _swatches(verdict: Verdict, used: int, held: int, free: int) -> tuple[str, str, str]:
    full, half, empty = "█▒░" if at_terminal() else "#=."
    colour = _colour(verdict)
    return paint(full * used, colour), paint(half * held, colour), paint(empty * free, "dim")
