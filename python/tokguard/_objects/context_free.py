"""The core's first try at an object: convert it, unless that takes the rest of the request."""

from __future__ import annotations

from typing import Any

from .._frameworks import framework_of
from . import values

# These have a JSON form of their own, but it is not what their SDK sends.
_REWRITTEN = {("google", "GenerateContentConfig"), ("mcp", "Tool"), ("mcp_types", "Tool")}


def plain(value: Any) -> Any:
    """As `values.plain`. The core has the whole request translated if `value` comes back."""
    cls = type(value)
    is_rewritten = (cls.__module__.partition(".")[0], cls.__name__) in _REWRITTEN
    if is_rewritten or isinstance(value, type) or framework_of(value) is not None:
        return value
    return values.plain(value)
