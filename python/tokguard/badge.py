"""A context meter as a tier, a line of text or a piece of HTML, derived from the `Meter` alone."""

from __future__ import annotations

from html import escape as _escape
from typing import Literal

from ._meter import Meter

__all__ = ["html", "text", "tier"]

_WARN_PERCENT = 80
_CRITICAL_PERCENT = 95

# Each has a contrast of 3:1 or more on white and on near-black, so one set serves both schemes.
_RING_COLOURS = {"ok": "#808080", "unknown": "#808080", "warn": "#d27d00", "critical": "#e5393c"}
_SPOKEN = {"ok": "", "unknown": "", "warn": ", nearly full", "critical": ", at its limit"}

# `:where` has no specificity, so any rule of the page overrides these.
_STYLE = """<style>
:where(.tokguard-badge) { display: inline-block; font-variant-numeric: tabular-nums }
:where(.tokguard-badge summary) {
  display: flex; align-items: center; gap: .5em; cursor: pointer; white-space: nowrap
}
.tokguard-badge summary::-webkit-details-marker { display: none }
:where(.tokguard-badge svg) { flex: none; width: 1.35em; height: 1.35em }
:where(.tokguard-badge dl) {
  display: grid; grid-template-columns: auto auto; gap: .35em 2em; margin: .6em 0 0
}
:where(.tokguard-badge dd) { margin: 0; text-align: end; overflow-wrap: anywhere }
:where(.tokguard-badge p) { margin: .6em 0 0; font-size: .9em; opacity: .7 }
:where(.tokguard-badge small) {
  margin-inline-start: .25em; padding: .1em .55em; border-radius: 1em; background: #8883
}
</style>"""


def tier(meter: Meter) -> Literal["ok", "warn", "critical", "unknown"]:
    """`ok`, `warn` from 80% of the limit, `critical` from 95%, or `unknown` with no limit.

    `meter` is what `Conversation.estimate` gave. The limit is the window or the cap on input,
    whichever is nearer. A draft that `check` would refuse is always `critical`.
    """
    if not (limit := _limit(meter)):
        return "unknown"
    if _is_too_long(meter) or meter.prompt_tokens * 100 >= limit * _CRITICAL_PERCENT:
        return "critical"
    if meter.prompt_tokens * 100 >= limit * _WARN_PERCENT:
        return "warn"
    return "ok"


def text(meter: Meter, *, percent: bool = False) -> str:
    """`meter` as `2,345 / 128,000`, led by `~` unless the provider reported the whole figure.

    `percent` appends `(1.8%)`. With no limit there is only the left-hand side.
    """
    used = _figure(meter.prompt_tokens, exact=_reported(meter))
    if not (limit := _limit(meter)):
        return used
    share = f" ({meter.prompt_tokens / limit:.1%})" if percent else ""
    return f"{used} / {limit:,}{share}"


def html(meter: Meter) -> str:
    """`meter` as a ring and the badge's text, which open the breakdown on a click or a key press.

    The fragment needs no script, style sheet or image, and takes its font and text colour from
    the page.
    """
    level = tier(meter)
    warning = ", too long to send" if _is_too_long(meter) else _SPOKEN[level]
    spoken = f"Context: {text(meter, percent=True)}{warning}"
    spoken = spoken.replace("~", "about ").replace(" / ", " of ")
    return (
        f'<div class="tokguard-badge" data-tier="{level}">{_STYLE}<details>'
        f'<summary aria-label="{spoken}">{_ring(meter)}<span>{text(meter)}</span></summary>'
        f"{_breakdown(meter)}</details></div>"
    )


def _ring(meter: Meter) -> str:
    limit = _limit(meter)
    filled = min(meter.prompt_tokens, limit) * 100 / limit if limit else 0
    circle = 'circle cx="10" cy="10" r="8" pathLength="100"'
    track = "" if limit else ' stroke-dasharray="7.5 5"'
    return (
        '<svg viewBox="0 0 20 20" fill="none" stroke-width="3.5" aria-hidden="true">'
        f'<{circle} stroke="#8884"{track}/>'
        f'<{circle} class="tokguard-fill" stroke="{_RING_COLOURS[tier(meter)]}"'
        f' stroke-dasharray="{filled:.1f} 100" transform="rotate(-90 10 10)"/></svg>'
    )


def _breakdown(meter: Meter) -> str:
    tag = "exact" if meter.history_exact else "estimated"
    rows = {
        f"History <small>{tag}</small>": _figure(meter.history_tokens, exact=meter.history_exact),
        "New input": _figure(meter.draft_tokens, exact=not meter.draft_tokens),
        "Headroom": _headroom(meter),
        "Model": _escape(meter.model),
    }
    listed = "".join(f"<dt>{name}</dt><dd>{figure}</dd>" for name, figure in rows.items())
    shares = " · ".join(f"{name} ~{tokens:,}" for name, tokens in meter.breakdown.items() if tokens)
    return f"<div><dl>{listed}</dl>{shares and f'<p>{shares}</p>'}</div>"


def _headroom(meter: Meter) -> str:
    if (room := _room(meter)) is None:
        return "unknown"
    return _figure(abs(room), exact=_reported(meter)) + (" over" if room < 0 else "")


def _limit(meter: Meter) -> int | None:
    return min(filter(None, (meter.context_window, meter.max_input_tokens)), default=None)


def _room(meter: Meter) -> int | None:
    """A meter that was stored by an older release, or made by hand, has no headroom of its own."""
    limit = _limit(meter)
    return limit - meter.prompt_tokens if limit and meter.headroom is None else meter.headroom


def _is_too_long(meter: Meter) -> bool:
    return (_room(meter) or 0) < 0


def _reported(meter: Meter) -> bool:
    return meter.history_exact and not meter.draft_tokens


def _figure(tokens: int, *, exact: bool) -> str:
    return f"{tokens:,}" if exact else f"~{tokens:,}"
