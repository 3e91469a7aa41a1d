"""The arguments that the middleware and the transports have in common."""

from __future__ import annotations

from .._guard import Guard

# What a `holder` function may return: a header's value as a framework gives it, or its absence.
Holder = str | bytes | None


def check_options(guard: object, holder: object, on_decision: object) -> None:
    if not isinstance(guard, Guard):
        raise TypeError(f"guard must be a Guard, not {type(guard).__name__}")
    if not (holder is None or isinstance(holder, str) or callable(holder)):
        raise TypeError(f"holder must be a str or a function, not {type(holder).__name__}")
    if not (on_decision is None or callable(on_decision)):
        raise TypeError(f"on_decision must be a function, not {type(on_decision).__name__}")


def holder_name(holder: Holder) -> str:
    """Callers with no name share one budget, so that leaving out a key gains nothing."""
    if isinstance(holder, bytes):
        return holder.decode("latin-1")
    return "default" if holder is None else holder
