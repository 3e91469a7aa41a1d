"""Lets the core hash a framework's messages as they are, so that they are translated only once.

Whatever a translation could depend on must be in that hash. An object that may keep some of its
state elsewhere is therefore refused, and a history that holds one is translated whole each time.
"""

from __future__ import annotations

import dataclasses
import itertools
from datetime import date, time
from decimal import Decimal
from enum import Enum
from types import MemberDescriptorType
from typing import Any
from uuid import UUID

from .._frameworks import framework_of_class
from . import models

# Fields of the frameworks' own classes that no model reads.
_NOT_SENT = ("timestamp", "artifact")
_CLASS_NUMBERS = itertools.count()


def plain(value: Any) -> Any:
    """The `repr` of a value that it describes in full. The core refuses any other value."""
    return {"repr": repr(value)} if isinstance(value, (date, time, Decimal, Enum, UUID)) else value


def field_names(cls: Any) -> dict[str, str] | None:
    """A name for each field that is unique to the class, or `None` if they cannot all be read."""
    is_own = framework_of_class(cls) is not None
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif hasattr(cls, "model_fields") and (is_own or models.field_names(cls) is not None):
        names = list(cls.model_fields)
    else:
        return None
    if any(isinstance(getattr(cls, name, None), MemberDescriptorType) for name in names):
        return None  # kept in a slot, and so not in `__dict__`
    number = next(_CLASS_NUMBERS)
    names = [name for name in names if not (is_own and name in _NOT_SENT)]
    return {name: f"{number}.{index}" for index, name in enumerate(names)}
