"""What each model accepts: look one up, or register your own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass

from . import _core

__all__ = ["Model", "get", "register"]


@dataclass(frozen=True, slots=True)
class Model:
    """A model's limits, in tokens. One that it lacks, or that is not on record, is `None`."""

    id: str
    """As its host lists it, or as it was registered."""
    provider: str | None
    """The host that the name gives or implies."""
    context_window: int | None
    """Shared by input and output."""
    max_input_tokens: int | None
    max_output_tokens: int | None
    family: str
    """The models that it shares a tokenizer and framing with."""

    def to_dict(self) -> dict[str, str | int | None]:
        """The fields, ready for JSON."""
        return asdict(self)


def get(name: str) -> Model:
    """The model that `name` means, however it is written. Raises `UnknownModelError`."""
    return Model(*_core.get_model(name))


def register(
    name: str,
    *,
    like: str | None = None,
    context_window: int | None = None,
    max_input_tokens: int | None = None,
    max_output_tokens: int | None = None,
    tokenizer: Callable[[str], int] | None = None,
) -> Model:
    """Make `name` known to this process, in place of any earlier registration of it.

    What is not given is copied from `like`, a known model, or else from the built-in table's row
    for `name`, if it has one. `tokenizer` returns the number of tokens in a string, and is what
    `method="exact"` then counts with.
    """
    if tokenizer is not None and not callable(tokenizer):
        raise TypeError(f"tokenizer must be a str -> int callable, not {type(tokenizer).__name__}")
    limits = (context_window, max_input_tokens, max_output_tokens)
    return Model(*_core.register_model(name, like, *limits, tokenizer))
