"""SDK objects as the plain values that their SDK would send."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, MutableSequence
from datetime import date, time
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from .._errors import RequestTooLargeError
from .media import file_bytes, image_part, is_file, is_image

_MAX_DEPTH = 200
_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_BUILT_IN = (dict, list, tuple, str, bytes, int, float, type(None))
# What the SDKs pass for an argument that was left out.
_ABSENT = ("NotGiven", "Omit", "Unset")


def plain(value: Any) -> Any:
    """One level of `value` as a built-in type, or `value` itself if it has no JSON form.

    An iterator has none: reading it would use it up before the caller's SDK could.
    """
    converted = _converted(value.value if isinstance(value, Enum) else value)
    if isinstance(converted, dict) and type(converted) is not dict:
        return dict(converted.items())
    return converted if isinstance(converted, _BUILT_IN) else value


def snapshot(value: object, depth: int = 0) -> Any:
    """A copy as plain dicts and lists, which later changes to `value` do not reach."""
    if type(value) in _SCALARS:
        return value
    if depth > _MAX_DEPTH:
        raise RequestTooLargeError(f"the request is over {_MAX_DEPTH} levels deep, or has a cycle")
    value = plain(value)
    if isinstance(value, dict):
        return {name: snapshot(item, depth + 1) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [snapshot(item, depth + 1) for item in value]
    return value


def key(value: object) -> str | None:
    """A key that is not a `str` as `json.dumps` writes it, or `None` if it cannot."""
    return json.dumps(value) if isinstance(value, (int, float, type(None))) else None


def _converted(value: Any) -> Any:
    if isinstance(value, _BUILT_IN):
        return value
    if isinstance(value, type):
        return value.model_json_schema() if hasattr(value, "model_json_schema") else value
    if hasattr(value, "model_dump"):
        if hasattr(type(value), "model_fields"):
            return value.model_dump(by_alias=True, exclude_none=True, warnings=False)
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, MutableSequence):
        return list(value)
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (UUID, Decimal)):
        return str(value)
    if is_file(value):
        return file_bytes(value)
    if is_image(value):
        return image_part(value)
    return None if type(value).__name__ in _ABSENT else value
