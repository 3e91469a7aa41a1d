"""The limit behind a verdict's headroom."""

from __future__ import annotations

from ._core import Verdict


def input_room(verdict: Verdict) -> int:
    """The most input that would fit. It is negative when the reserve alone is too large."""
    return verdict.projected + verdict.headroom


def reserve_takes_room(verdict: Verdict) -> bool:
    """Whether the room is what the reserve leaves of the window, and not a cap on input alone."""
    return input_room(verdict) + verdict.reserve == verdict.window


def nearest_limit(verdict: Verdict) -> int:
    """The window or the cap on input, whichever the headroom was taken from."""
    return verdict.window if reserve_takes_room(verdict) else input_room(verdict)
