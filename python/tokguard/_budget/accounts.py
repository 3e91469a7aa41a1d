"""From a holder to the account that a budget charges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from .._errors import InvalidHolderError

Holder: TypeAlias = str | Mapping[str, Any]


def field_names(by: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """`by` in one order, so that every way to write it gives the same accounts."""
    if by is None:
        return None
    names = (by,) if isinstance(by, str) else by
    if not isinstance(names, (tuple, list)) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"by must be the name of a field or a tuple of names, not {by!r}")
    if not all(names):
        raise ValueError("by must not have an empty name; by=() is one account for everyone")
    return tuple(sorted(set(names)))


def fields_of(holder: Holder, model: str | None) -> dict[str, Any]:
    """A holder's fields, with the call's model. A string has no others."""
    if type(holder) is dict or isinstance(holder, Mapping):
        fields = {**holder}
    elif isinstance(holder, str):
        fields = {}
    else:
        raise TypeError(f"holder must be a str or a mapping, not {type(holder).__name__}")
    if model is not None:
        fields["model"] = model
    return fields


def account_of(by: tuple[str, ...] | None, holder: Holder, fields: Mapping[str, Any]) -> str:
    """The account's name. Different values of the fields never give the same one."""
    if by is None:
        if not isinstance(holder, str):
            raise InvalidHolderError(
                'the holder is a mapping, so each budget needs `by`: name a field, as in by="key", '
                "or give by=() for one account for everyone"
            )
        return holder
    if len(by) == 1:
        return _text(fields.get(by[0]), by[0])
    account = ""
    for name in by:
        text = _text(fields.get(name), name)
        account += f"{len(text)}:{text}"
    return account


def _text(value: object, name: str) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        raise InvalidHolderError(
            f"the holder has no {name!r}, by which a budget picks its account; "
            f"give a mapping such as {{{name!r}: ...}}"
        )
    if isinstance(value, bytes):  # as ASGI gives a header
        return value.decode("latin-1")
    from uuid import UUID

    if isinstance(value, bool) or not isinstance(value, (int, UUID)):
        kind = type(value).__name__
        raise TypeError(f"the holder's {name!r} must be a str, bytes, an int or a UUID, not {kind}")
    return str(value)
