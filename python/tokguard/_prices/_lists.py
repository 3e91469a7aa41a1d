"""Where a model's prices come from: a registration, or the `genai-prices` package."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Mapping
from datetime import datetime, timezone
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from .._core import listed_names
from .._errors import UnknownModelError
from .._usage import checked_dollars
from ._rates import PRICED_EACH, Rates, rates_from

# Published prices change by date and by time of day, always on a quarter of an hour.
_SECONDS_VALID = 15 * 60
# Callers choose the names of models, so the cache of their rates is bounded.
_CACHED = 1024
_LONGEST_NAME = 512

_GENAI_NAMES = {
    "input_mtok": "input",
    "output_mtok": "output",
    "cache_read_mtok": "cache_read",
    "cache_write_mtok": "cache_write",
    "cache_write_1h_mtok": "long_cache_write",
    "input_audio_mtok": "input_audio",
    "input_image_mtok": "input_image",
    "input_video_mtok": "input_video",
    "cache_audio_read_mtok": "cached_audio",
    "cache_image_read_mtok": "cached_image",
    "output_reasoning_mtok": "reasoning",
    "output_audio_mtok": "output_audio",
    "output_image_mtok": "output_image",
    "output_video_mtok": "output_video",
    "web_searches_kcount": "web_search",
    "storage_searches_kcount": "file_search",
    "requests_kcount": "request",
}
_INSTALL = "install tokguard[prices]"
_REGISTER = 'give prices with tokguard.models.register(name, prices={"input": ..., "output": ...})'


class PriceList(NamedTuple):
    """A model's rates for one service tier and speed, by the size of the prompt."""

    starts: tuple[int, ...]
    """A prompt of more tokens than each of these has the next rates."""
    rates: tuple[Rates, ...]

    def at(self, input_tokens: int) -> Rates:
        return self.rates[bisect_left(self.starts, input_tokens)]


# By a registered name in lower case: its own prices, or the ids of the model that it is like.
_registered: dict[str, PriceList | list[str]] = {}


def own_prices(prices: object) -> PriceList:
    """The `prices` argument of `register`, checked."""
    if not isinstance(prices, Mapping):
        raise TypeError(f"prices must be a dict, not {type(prices).__name__}")
    for name in prices:
        if name not in Rates._fields:
            raise ValueError(f"prices has no {name!r}; use {', '.join(Rates._fields)}")
    for name in ("input", "output"):
        if name not in prices:
            raise ValueError(f"prices needs {name!r}, in dollars a million tokens; it may be 0")
    checked = {name: checked_dollars(price, f"prices[{name!r}]") for name, price in prices.items()}
    return PriceList((), (rates_from(checked),))


def prices_of(model: str) -> PriceList | list[str]:
    """The prices that were registered for `model`, or else the ids to look it up by."""
    _, ids = listed_names(model)
    names = (model.strip().lower(), *ids)
    return next((_registered[name] for name in names if name in _registered), ids)


def register(name: str, prices: PriceList | list[str] | None) -> None:
    """Give `name` these prices, in place of any that it was registered with."""
    if prices is None:
        _registered.pop(name.strip().lower(), None)
    else:
        _registered[name.strip().lower()] = prices
    _look_up.cache_clear()


def require_prices() -> None:
    """Raise `ValueError` if no model can have a price. Loads the published ones, which is slow."""
    if not _providers() and not any(isinstance(it, PriceList) for it in _registered.values()):
        raise ValueError(f"dollars need prices: {_INSTALL}, or first {_REGISTER}")


def price_list(model: str | None, tier: str | None = None, speed: str | None = None) -> PriceList:
    """The prices of `model` at this moment. Raises `UnknownModelError` if it has none."""
    if not model:
        raise UnknownModelError("a price needs a model; pass `model`")
    found = None
    if len(model) <= _LONGEST_NAME:
        found = _look_up(model, tier, speed, int(time.time()) // _SECONDS_VALID)
    if found is None:
        fix = _REGISTER if _providers() else f"{_INSTALL}, or {_REGISTER}"
        raise UnknownModelError(f"no price is on record for {model[:100]!r}; {fix}")
    return found


@lru_cache(_CACHED)
def _look_up(model: str, tier: str | None, speed: str | None, period: int) -> PriceList | None:
    found = prices_of(model)
    if isinstance(found, PriceList):
        return found
    if (entry := _find(listed_names(model)[0], found)) is None:
        return None
    provider, info = entry
    context = {"processing" if tier == "batch" else "service_tier": tier, "speed": speed}
    # A reseller that is listed with the maker's prices does not have the maker's tiers.
    has_tiers = any(info is own for own in provider.models)
    moment = datetime.fromtimestamp(period * _SECONDS_VALID, timezone.utc)
    listed = _converted(info.get_prices(moment, context if has_tiers else None))
    if listed is not None and provider.id == "openai":
        listed = listed._replace(rates=tuple(map(_with_twelve_hour_writes, listed.rates)))
    return listed


def _with_twelve_hour_writes(rates: Rates) -> Rates:
    """`genai-prices` lacks OpenAI's rate for these, which other price lists give as 2.5 times."""
    if rates.long_cache_write == rates.cache_write > rates.input:
        return rates._replace(long_cache_write=rates.input * 5 // 2)
    return rates


def _providers() -> list[Any]:
    """The providers that `genai-prices` lists; none if it is not installed."""
    try:
        from genai_prices.data_snapshot import get_snapshot
    except ImportError:
        return []
    return get_snapshot().providers


def _find(host: str | None, ids: list[str]) -> tuple[Any, Any] | None:
    """The provider and the model. `calc_price` would remember every name that it was asked."""
    if not (providers := _providers()):
        return None
    from genai_prices.data_snapshot import find_provider_by_id

    for name in ids:
        if host is None:
            makers = (it for it in providers if it.model_match and it.model_match.is_match(name))
            provider = next(makers, None)
        else:
            provider = find_provider_by_id(providers, host)
        if provider and (info := provider.find_model(name, all_providers=providers)):
            return provider, info
    return None


def _converted(model_price: object) -> PriceList | None:
    listed = {key: price for key, price in vars(model_price).items() if price is not None}
    prices = {_GENAI_NAMES[key]: price for key, price in listed.items() if key in _GENAI_NAMES}
    if listed and not prices:  # priced by the hour or the page, which a usage does not show
        return None
    starts = sorted({tier.start for it in prices.values() for tier in getattr(it, "tiers", ())})
    rates = (
        rates_from({name: _dollars(name, price, size) for name, price in prices.items()})
        for size in (0, *(start + 1 for start in starts))
    )
    return PriceList(tuple(starts), tuple(rates))


def _dollars(name: str, price: Any, input_tokens: int) -> Decimal:
    """A listed price, which may have tiers, for a prompt of this size."""
    if not isinstance(price, Decimal):
        reached = [tier.price for tier in price.tiers if input_tokens > tier.start]
        price = reached[-1] if reached else price.base
    return Decimal(price / 1000 if name in PRICED_EACH else price)
