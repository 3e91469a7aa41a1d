"""The settings of a framework's call that bear on its size or its price."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from . import Json

# Each provider and integration has its own name for the cap.
OUTPUT_CAPS = ("max_completion_tokens", "max_tokens", "max_output_tokens", "num_predict")
# The settings that change a call's rates. `Usage` has a field of each name.
RATES = ("service_tier", "speed", "inference_geo")
# Each other setting that the core reads, with the type that it has in a provider's request. A
# framework may have a setting of the same name that means something else.
SETTINGS: dict[str, type] = {
    **dict.fromkeys(RATES, str),
    "n": int,
    "store": bool,
    "thinking": dict,
    "thinking_budget": int,
}


def request_settings(*layers: object, cap_name: str = "max_tokens") -> Json:
    """The members of a request for layers of settings, each of which overrides those before it."""
    found: Json = {}
    for layer in layers:
        if isinstance(layer, Mapping):
            found |= {
                name: layer[name]
                for name, kind in SETTINGS.items()
                if isinstance(layer.get(name), kind)
            }
            if names := caps_in(layer):
                found[cap_name] = layer[names[0]]
    return found


def caps_in(layer: Any) -> list[str]:
    """The names under which a layer of settings has an output cap."""
    names = OUTPUT_CAPS if isinstance(layer, Mapping) else ()
    return [name for name in names if isinstance(layer.get(name), int)]


def with_lower_caps(layer: Any, cap: int) -> Any:
    """A layer such as `extra_body`, with `cap` in place of each output cap that it has."""
    names = caps_in(layer)
    return {**layer, **dict.fromkeys(names, cap)} if names else layer


def domain_of(base_url: object) -> str | None:
    """The domain that a client sends its requests to, which decides their price."""
    return urlsplit(str(base_url)).hostname if base_url else None
