"""The objects in a response, as the plain values that the core reads."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from enum import Enum
from types import SimpleNamespace
from typing import Any


def plain(value: Any) -> object:
    """One level of `value` as a built-in type.

    What has no JSON form gives `None`, where in a request it would be an error: a response may
    hold a stream or a parsed object beside its usage, and has been paid for all the same.
    """
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, type):
        return None
    if hasattr(value, "model_dump"):
        # Dumping would run serializers, which warn or fail on the partial events of a stream.
        return {**vars(value), **(getattr(value, "model_extra", None) or {})}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    # The body of an HTTP response, or of what an SDK's `with_raw_response` wraps one in.
    body = getattr(getattr(value, "http_response", value), "content", None)
    return body if isinstance(body, bytes) else None
