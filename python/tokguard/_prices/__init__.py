"""What a call costs in US dollars."""

from __future__ import annotations

from decimal import Decimal
from typing import NamedTuple

from .._core import surcharges
from .._errors import InvalidRequestError
from .._usage import Usage, read_usage
from ._lists import price_list, require_prices
from ._rates import UNITS_PER_DOLLAR, Rates

__all__ = ["cost", "real_price", "require_prices", "worst_price"]

_UNITS_PER_BILLIONTH = UNITS_PER_DOLLAR // 10**9
# Anthropic's pricing page: inference in the United States alone costs 1.1 times, on all tokens.
_US_ONLY_PERCENT = 110


class Surcharges(NamedTuple):
    """What a request asks for that can raise its rates."""

    service_tier: str | None = None
    fast: bool = False
    us_only: bool = False
    long_cache: bool = False
    audio_in: bool = False
    audio_out: bool = False


def cost(usage: object, model: str) -> Decimal:
    """The price of one call in US dollars, unrounded, at today's rates.

    `usage` is a `Usage`, or anything that `read_usage` takes. `model` is the model that was called,
    with its host if that is not its maker, as in `azure/gpt-5`. A cost that the provider reported
    wins. Otherwise a model with no known price raises `UnknownModelError`.
    """
    if not isinstance(model, str):
        raise TypeError(f"model must be a str, not {type(model).__name__}")
    if (bill := read_usage(usage)) is None:
        raise InvalidRequestError("the response reports no usage, so its cost is not known")
    if bill.reported_cost is not None:
        return bill.reported_cost
    whole, fraction = divmod(_price(model, bill), UNITS_PER_DOLLAR)
    digits = str(UNITS_PER_DOLLAR + fraction)[1:].rstrip("0")
    return Decimal(f"{whole}.{digits}")


def real_price(model: str | None, usage: Usage) -> int:
    """`cost` in billionths of a dollar, rounded up so that small calls are not free."""
    if usage.reported_cost is not None:
        numerator, denominator = usage.reported_cost.as_integer_ratio()
        return -(-numerator * 10**9 // denominator)
    return -(-_price(model, usage) // _UNITS_PER_BILLIONTH)


def worst_price(model: str | None, request: object, input_tokens: int, output_tokens: int) -> int:
    """The most that these tokens can cost for `request`, in billionths of a dollar."""
    rates = price_list(model).at(input_tokens)
    asked = Surcharges() if request is None else Surcharges._make(surcharges(request))
    price = _worst(rates, asked, input_tokens, output_tokens)
    if asked.service_tier or asked.fast:
        # The provider may serve the call at the standard tier after all.
        speed = "fast" if asked.fast else None
        rates = price_list(model, asked.service_tier, speed).at(input_tokens)
        price = max(price, _worst(rates, asked, input_tokens, output_tokens))
    if asked.us_only:
        price = price * _US_ONLY_PERCENT // 100
    return -(-price // _UNITS_PER_BILLIONTH)


def _worst(rates: Rates, asked: Surcharges, input_tokens: int, output_tokens: int) -> int:
    read = max(rates.input, rates.cache_write, rates.input_image)
    if asked.long_cache:
        read = max(read, rates.long_cache_write)
    if asked.audio_in:
        read = max(read, rates.input_audio, rates.input_video)
    # A model that has a price for images or video makes them without being asked.
    written = max(rates.output, rates.reasoning, rates.output_image, rates.output_video)
    if asked.audio_out:
        written = max(written, rates.output_audio)
    return input_tokens * read + output_tokens * written + rates.request


def _price(model: str | None, usage: Usage) -> int:
    rates = price_list(model, usage.service_tier, usage.speed).at(usage.input_tokens)
    if usage.passes:
        price = sum(_pass_price(model, usage, each) for each in usage.passes)
        # Output that was estimated for a stream that was cut short is in no pass.
        unlisted = usage.output_tokens - sum(each.output_tokens for each in usage.passes)
        price += max(unlisted, 0) * rates.output
    else:
        price = rates.tokens(usage)
    if usage.inference_geo == "us":
        price = price * _US_ONLY_PERCENT // 100
    return price + rates.fees(usage)


def _pass_price(model: str | None, call: Usage, each: Usage) -> int:
    is_advisor = each.server_work and each.model is not None
    speed = None if is_advisor else call.speed
    prices = price_list(each.model or model, call.service_tier, speed)
    return prices.at(each.input_tokens).tokens(each)
