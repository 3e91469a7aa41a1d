"""Converts one object for the core, unless its meaning depends on the rest of the request."""

from __future__ import annotations

from typing import Any

from .._frameworks import framework_of_class
from . import values

# These have a JSON form of their own, but it is not what their SDK sends.
_REWRITTEN = {("google", "GenerateContentConfig"), ("mcp", "Tool"), ("mcp_types", "Tool")}


def plain(value: Any) -> Any:
    """As `values.plain`. If `value` is returned, the core has the whole request translated."""
    return value if needs_context(type(value)) else values.plain(value)


def needs_context(cls: Any) -> bool:
    """Whether what is sent for an object of this class depends on where it stands in a request."""
    is_rewritten = (cls.__module__.partition(".")[0], cls.__name__) in _REWRITTEN
    return is_rewritten or issubclass(cls, type) or framework_of_class(cls) is not None
