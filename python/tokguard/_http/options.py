"""The arguments that the middleware, the transports and the hook have in common."""

from __future__ import annotations

from collections.abc import Mapping

from .._budget import Holder
from .._guard import Guard

# What a `holder` function may return. Frameworks give a header's value as bytes, or `None`.
GivenHolder = str | bytes | Mapping[str, object] | None


def check_options(guard: object, holder: object, on_decision: object) -> None:
    if not isinstance(guard, Guard):
        raise TypeError(f"guard must be a Guard, not {type(guard).__name__}")
    if not (holder is None or isinstance(holder, (str, Mapping)) or callable(holder)):
        raise TypeError(
            f"holder must be a str, a mapping or a function, not {type(holder).__name__}"
        )
    if not (on_decision is None or callable(on_decision)):
        raise TypeError(f"on_decision must be a function, not {type(on_decision).__name__}")


def as_holder(given: GivenHolder) -> Holder:
    """Callers with no name share one budget, so that leaving out a key gains nothing."""
    if isinstance(given, str):
        return given
    if isinstance(given, bytes):
        return given.decode("latin-1")
    if isinstance(given, Mapping):
        return {
            name: value.decode("latin-1") if isinstance(value, bytes) else value
            for name, value in given.items()
        }
    return "default" if given is None else given
