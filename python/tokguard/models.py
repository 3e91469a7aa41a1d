"""What each model accepts: look one up, or register your own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from decimal import Decimal

from . import _core
from ._tokenizer import TokenizerLike, as_counter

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
    tokenizer: TokenizerLike | None = None,
    prices: Mapping[str, float | Decimal] | None = None,
) -> Model:
    """Make `name` known to this process, in place of any earlier registration of it.

    Args:
        name: The name that requests will use. It may be 512 bytes.
        like: A known model to copy whatever is not given from. By default that is the built-in
            table's row for `name`, if it has one.
        context_window: The tokens that input and output share.
        max_input_tokens: A limit on input alone.
        max_output_tokens: The largest output.
        tokenizer: What the methods `auto` and `exact` then count with: a `tokenizers.Tokenizer`,
            the path of a `tokenizer.json`, or a function from a string to its number of tokens.
        prices: US dollars a million tokens, in place of any published ones: `input`, `output`
            and, where they differ from `input`, `cache_read` and `cache_write`.
    """
    from ._prices import _lists

    own = None if prices is None else _lists.own_prices(prices)
    copied = _lists.prices_of(like) if isinstance(like, str) else None
    count = None if tokenizer is None else as_counter(tokenizer)
    limits = (context_window, max_input_tokens, max_output_tokens)
    model = Model(*_core.register_model(name, like, *limits, count))
    _lists.register(name, own or copied)
    return model
