"""Checks of the arguments that users pass. Each error names the argument."""

from __future__ import annotations

import operator
from datetime import timedelta
from numbers import Real
from typing import Any

METHODS = ("auto", "fast", "exact", "wire", "chars")


def token_count(value: Any, what: str = "tokens") -> int:
    """`value` as a plain `int`, or an error that names `what`."""
    if type(value) is not int:
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise TypeError(f"{what} must be an int, not {type(value).__name__}")
        value = operator.index(value)
    count: int = value
    if count < 0:
        raise ValueError(f"{what} must not be negative")
    return count


def seconds(span: float | timedelta, what: str) -> float:
    """`span` in seconds, or an error that names `what`."""
    if isinstance(span, timedelta):
        span = span.total_seconds()
    if isinstance(span, bool) or not isinstance(span, (float, Real)):
        raise TypeError(f"{what} must be seconds or a timedelta, not {type(span).__name__}")
    if not 0.001 <= span <= 3660 * 86400:
        raise ValueError(f"{what} must be between a millisecond and ten years, not {span} s")
    return float(span)


def one_of(choices: tuple[str, ...], value: str, what: str) -> str:
    """`value` if it is among `choices`, or an error that names `what`."""
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {type(value).__name__}")
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}, not {value!r}")
    return value
