"""The core's first try at an object: convert it, unless that takes the rest of the request."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from .._frameworks import framework_of
from . import values

# These have a JSON form of their own, but it is not what their SDK sends.
_REWRITTEN = {("google", "GenerateContentConfig"), ("mcp", "Tool"), ("mcp_types", "Tool")}


def plain(value: Any) -> Any:
    """As `values.plain`. The core has the whole request translated if `value` comes back."""
    return value if _needs_context(type(value)) else values.plain(value)


@lru_cache(maxsize=1024)
def _needs_context(cls: type) -> bool:
    name = cls.__module__.partition(".")[0], cls.__name__
    return issubclass(cls, type) or name in _REWRITTEN or framework_of(cls) is not None
