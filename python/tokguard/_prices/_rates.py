"""One model's rates, and what a usage comes to at them."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from .._usage import Usage

# Prices are worked out in integers of this many to the dollar, which is exact and quick.
UNITS_PER_DOLLAR = 10**21
_MILLION = 10**6


class Rates(NamedTuple):
    """Units for one token, one search or one request."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    long_cache_write: int
    input_audio: int
    input_image: int
    input_video: int
    cached_audio: int
    cached_image: int
    reasoning: int
    output_audio: int
    output_image: int
    output_video: int
    web_search: int
    file_search: int
    request: int

    def tokens(self, usage: Usage) -> int:
        """The price of the tokens. Each is priced once, at the most specific rate that it has."""
        cached = min(usage.cached_tokens, usage.input_tokens)
        written = min(usage.cache_write_tokens, usage.input_tokens - cached)
        fresh = (
            (usage.input_audio_tokens - usage.cached_audio_tokens, self.input_audio),
            (usage.input_image_tokens - usage.cached_image_tokens, self.input_image),
            (usage.input_video_tokens, self.input_video),
        )
        read = (
            (usage.cached_audio_tokens, self.cached_audio),
            (usage.cached_image_tokens, self.cached_image),
        )
        kept_long = ((usage.long_cache_write_tokens, self.long_cache_write),)
        generated = (
            (usage.output_audio_tokens, self.output_audio),
            (usage.output_image_tokens, self.output_image),
            (usage.output_video_tokens, self.output_video),
            (usage.reasoning_tokens, self.reasoning),
        )
        return (
            _price(usage.input_tokens - cached - written, self.input, fresh)
            + _price(cached, self.cache_read, read)
            + _price(written, self.cache_write, kept_long)
            + _price(usage.output_tokens, self.output, generated)
        )

    def fees(self, usage: Usage) -> int:
        """The price of what is not tokens."""
        searches = usage.web_searches * self.web_search + usage.file_searches * self.file_search
        return searches + self.request


# Rates that are given in dollars each, where the others are in dollars a million tokens.
PRICED_EACH = ("web_search", "file_search", "request")
# The rate that a missing one falls back to, each after its own fallback.
_FALLBACKS = {
    "cache_read": "input",
    "cache_write": "input",
    "long_cache_write": "cache_write",
    "input_audio": "input",
    "input_image": "input",
    "input_video": "input",
    "reasoning": "output",
    "output_audio": "output",
    "output_image": "output",
    "output_video": "output",
}


def rates_from(dollars: Mapping[str, Decimal]) -> Rates:
    """Rates from prices in dollars, named as the fields of `Rates` are."""
    units = {
        name: _units(price) // (1 if name in PRICED_EACH else _MILLION)
        for name, price in dollars.items()
    }
    for name, fallback in _FALLBACKS.items():
        units.setdefault(name, units.get(fallback, 0))
    for media in ("audio", "image"):
        fallback = "cache_read" if "cache_read" in dollars else f"input_{media}"
        units.setdefault(f"cached_{media}", units[fallback])
    return Rates(*(units.get(name, 0) for name in Rates._fields))


def _units(dollars: Decimal) -> int:
    numerator, denominator = dollars.as_integer_ratio()
    return numerator * UNITS_PER_DOLLAR // denominator


def _price(tokens: int, rate: int, parts: tuple[tuple[int, int], ...]) -> int:
    """`tokens` at `rate`, but for the `parts` of them that have a rate of their own."""
    price = 0
    for count, own_rate in parts:
        if count > 0:
            count = min(count, tokens)
            price += count * own_rate
            tokens -= count
    return price + tokens * rate
