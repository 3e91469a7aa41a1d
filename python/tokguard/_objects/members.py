"""Reads and replaces the members of the caller's objects, by the names that the core sees."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from .values import key, plain


def member(holder: Any, step: str | int) -> Any:
    """The caller's own object at `step`, which is a key or an index of `plain(holder)`."""
    if isinstance(step, int):
        return (holder if isinstance(holder, (list, tuple)) else plain(holder))[step]
    if isinstance(holder, Mapping):
        return each_member(holder, [step])[0]
    name = _attribute(holder, step)
    return plain(holder)[step] if name is None else getattr(holder, name)


def each_member(holder: Any, steps: Collection[str | int]) -> list[Any]:
    """`member` for each of `steps`, in time linear in their number."""
    if type(holder) is list:
        return [holder[int(step)] for step in steps]
    if not isinstance(holder, Mapping):
        return [member(holder, step) for step in steps]
    own = {} if all(step in holder for step in steps) else _own_keys(holder)
    return [holder[own.get(step, step)] for step in steps]


def with_members(holder: Any, new: Mapping[Any, object]) -> Any:
    """A copy of `holder`, of its own type where that can be made, with these members or items."""
    if type(holder) is dict and new.keys() <= holder.keys():  # by far the usual case
        return {**holder, **new}
    if isinstance(holder, Mapping):
        own = {} if all(step in holder for step in new) else _own_keys(holder)
        return {**holder, **{own.get(step, step): value for step, value in new.items()}}
    if isinstance(next(iter(new)), int):
        return [new.get(index, item) for index, item in enumerate(holder)]
    named = {_attribute(holder, step) or step: value for step, value in new.items()}
    if hasattr(type(holder), "model_fields"):
        edited = holder.model_copy(update=named)
        for name, value in named.items():
            # This turns a dict into the field's own class. SDKs also build objects that their
            # classes would refuse, and those stay as they are.
            with suppress(ValueError):
                edited.__pydantic_validator__.validate_assignment(edited, name, value)
        return edited
    if dataclasses.is_dataclass(holder) or isinstance(holder, SimpleNamespace):
        edited = copy.copy(holder)
        for name, value in named.items():
            object.__setattr__(edited, name, value)
        return edited
    return {**plain(holder), **new}


def _own_keys(holder: Mapping[Any, Any]) -> dict[Any, Any]:
    """The keys that the core reads by another name: numbers, and those with a lone surrogate."""

    def as_read(own: object) -> str | None:
        if not isinstance(own, str):
            return key(own)
        return own.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    return {name: own for own in holder if (name := as_read(own)) not in holder}


def _attribute(holder: Any, name: str) -> str | None:
    """The attribute of an SDK object that is sent as `name`."""
    for attribute, field in getattr(type(holder), "model_fields", {}).items():
        if field.serialization_alias == name:
            return str(attribute)
    return name if hasattr(holder, name) else None
