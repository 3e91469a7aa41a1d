"""The `genai-prices` package, read as plain figures. The core decides whose prices a name means."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from decimal import Context, Decimal
from typing import Any, NamedTuple

_EXACT = Context(prec=28)  # the caller may have lowered the precision of the current context
# For each of its keys: the name of the rate here, and how many of our units one of its own is.
_RATES = {
    "input_mtok": ("input", 1),
    "output_mtok": ("output", 1),
    "cache_read_mtok": ("cache_read", 1),
    "cache_write_mtok": ("cache_write", 1),
    "cache_write_1h_mtok": ("long_cache_write", 1),
    "input_audio_mtok": ("input_audio", 1),
    "input_image_mtok": ("input_image", 1),
    "input_video_mtok": ("input_video", 1),
    "cache_audio_read_mtok": ("cached_audio", 1),
    "cache_image_read_mtok": ("cached_image", 1),
    "output_reasoning_mtok": ("reasoning", 1),
    "output_audio_mtok": ("output_audio", 1),
    "output_image_mtok": ("output_image", 1),
    "output_video_mtok": ("output_video", 1),
    "web_searches_kcount": ("web_search", 1000),
    "storage_searches_kcount": ("file_search", 1000),
    "requests_kcount": ("request", 1000),
    "audio_hours": ("audio_second", 3600),
    "input_audio_hours": ("audio_second", 3600),
    "input_document_kpages": ("page", 1000),
}
# The context that selects each tier's prices.
_TIERS: dict[str | None, dict[str, str] | None] = {
    None: None,
    "batch": {"processing": "batch"},
    "fast_mode": {"speed": "fast"},
    **{tier: {"service_tier": tier} for tier in ("flex", "priority", "fast", "ultrafast")},
}


class Price(NamedTuple):
    """One figure of a price list, as the core takes it."""

    rate: str
    dollars: str
    """For a million tokens, or for one of any other unit."""
    tier: str | None = None
    above_tokens: int = 0


def snapshot_getter() -> Callable[[], Any]:
    """A function that gives the snapshot in use, which an updater may replace at any time."""
    try:
        from genai_prices.data_snapshot import get_snapshot
    except ImportError:
        return lambda: None
    return get_snapshot


# The snapshot's own look-ups are not used, since they remember every name that they are asked.


def provider_named(snapshot: Any, host: str) -> Any:
    from genai_prices.data_snapshot import find_provider_by_id

    return find_provider_by_id(snapshot.providers, host)


def provider_with_id(snapshot: Any, prefix: str) -> Any:
    return next((each for each in snapshot.providers if each.id == prefix), None)


def provider_at(snapshot: Any, domain: str) -> Any:
    origin = f"https://{domain}/"
    # Some patterns go on into the path, which is not known here.
    with_path = origin.replace(".", r"\.")
    for provider in snapshot.providers:
        if re.match(provider.api_pattern, origin) or provider.api_pattern.startswith(with_path):
            return provider
    return None


def maker_of(snapshot: Any, ids: list[str]) -> Any:
    makers = [each for each in snapshot.providers if each.model_match]
    return next((each for name in ids for each in makers if each.model_match.is_match(name)), None)


def prices(snapshot: Any, provider: Any, ids: list[str], unix_time: int) -> list[Price] | None:
    """The prices of the first of `ids` that `provider` lists or resells."""
    found = (provider.find_model(name, all_providers=snapshot.providers) for name in ids)
    if (model := next(filter(None, found), None)) is None:
        return None
    moment = datetime.fromtimestamp(unix_time, timezone.utc)
    standard = _listed(model.get_prices(moment))
    if standard and not standard.keys() & _RATES.keys():  # priced by a unit that no usage shows
        return None
    variants = [
        variant.when
        for variant in model.price_variants or ()
        if variant.constraint is None or variant.constraint.active(moment)
    ]
    return [
        price
        for tier, context in _TIERS.items()
        if context is None or context in variants
        for price in _figures(_listed(model.get_prices(moment, context)), tier)
    ]


def _listed(model_price: object) -> dict[str, Any]:
    return {key: price for key, price in vars(model_price).items() if price is not None}


def _figures(listed: dict[str, Any], tier: str | None) -> Iterator[Price]:
    """Each rate at each size of prompt at which any of them changes."""
    starts = {step.start for price in listed.values() for step in getattr(price, "tiers", ())}
    for key, (rate, units) in _RATES.items():
        for above in {0, *starts} if key in listed else ():
            yield Price(rate, str(_EXACT.divide(_at(listed[key], above), units)), tier, above)


def _at(price: Any, above: int) -> Decimal:
    """A listed price, which may have steps, for prompts of just over `above` tokens."""
    if isinstance(price, Decimal):
        return price
    reached = [step.price for step in price.tiers if step.start <= above]
    return Decimal(reached[-1] if reached else price.base)
