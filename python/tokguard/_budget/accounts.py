"""From a holder to its claim on a budget: which account, and with what limit."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any, TypeAlias

from .. import _core
from .._core import Claim, Rule, account_id
from .._errors import InvalidHolderError
from .store import Store
from .units import as_double, to_limit

Holder: TypeAlias = str | Mapping[str, Any]
Figure: TypeAlias = float | Decimal
LimitFunction: TypeAlias = Callable[[Any], Awaitable[Figure | None] | Figure | None]


@dataclass(frozen=True, slots=True)
class Accounts:
    """One budget's accounts: their rule, where they are kept, and how a holder picks one."""

    rule: Rule
    store: Store
    by: tuple[str, ...] | None
    # An amount, or the user's function that gives a figure.
    limit: int | LimitFunction
    alerts: tuple[float, ...]
    # The budget's key, before and after the place where version 1 put a period's first day.
    key_parts: tuple[bytes, bytes]

    def __post_init__(self) -> None:
        if self.by_model and self.store.has_former_keys:
            _spellings()  # builds the table now, so that the first call need not wait for it

    @property
    def by_model(self) -> bool:
        return "model" in (self.by or ())

    def fields(self, holder: Holder, model: str | None = None) -> dict[str, Any]:
        """A holder's fields. A call's `model` wins over one that the holder names."""
        if type(holder) is dict or isinstance(holder, Mapping):
            fields = {**holder}
        elif isinstance(holder, str):
            fields = {}
        else:
            raise TypeError(f"holder must be a str or a mapping, not {type(holder).__name__}")
        if model is not None:
            fields["model"] = model
        elif self.by_model and isinstance(fields.get("model"), str):
            fields["model"] = _core.account_name(fields["model"])
        return fields

    async def limit_for(self, holder: Holder, fields: Mapping[str, Any], blocking: bool) -> float:
        """The holder's limit as an amount, which is infinite if the holder has no limit."""
        if not callable(self.limit):
            return self.limit
        if self.by and len(self.by) == 1:
            limit = self.limit(fields[self.by[0]])
        else:
            limit = self.limit(holder if isinstance(holder, str) else fields)
        if isinstance(limit, Awaitable):
            if blocking:
                getattr(limit, "close", lambda: None)()  # or Python warns that it was not awaited
                raise TypeError(
                    f"the limit function of budget {self.rule.name!r} is async, so the call must "
                    "be too: use `async with guard.admit(...)`, `areserve` or `astatus`"
                )
            limit = await limit
        if limit is None or limit == math.inf:
            return math.inf
        return to_limit(limit, self.rule.unit, "the limit function's result")

    async def claim(
        self,
        holder: Holder,
        model: str | None,
        requested: str | None,
        blocking: bool,
        needs_limit: bool = True,
    ) -> Claim:
        """`model` is the shared name of a call's model, and `requested` is how it was spelt."""
        fields = self.fields(holder, model)
        account = account_id(account_of(self.by, holder, fields))
        limit = (
            as_double(await self.limit_for(holder, fields, blocking)) if needs_limit else math.inf
        )
        if self.store.has_former_keys and self.by_model:
            if model is None and isinstance(holder, Mapping):
                requested = _text(holder["model"], "model")
            return Claim(self.rule, account, limit, self._former_accounts(fields, requested))
        return Claim(self.rule, account, limit)

    def _former_accounts(self, fields: Mapping[str, Any], requested: str | None) -> list[str]:
        """Version 1 of the Redis format has an account for each spelling of a model's name."""
        model = _text(fields["model"], "model")
        # A rate's spend is gone within the hour, so only a quota looks under every spelling.
        names = {*(_spellings().get(model, ()) if self.rule.is_quota else ()), requested or model}
        return [
            account_id(account_of(self.by, fields, {**fields, "model": name}))
            for name in sorted(names - {model})
        ]


@cache
def _spellings() -> dict[str, list[str]]:
    """The names in the model table, with and without their hosts, by their accounts' names."""
    names = _core.model_names()
    found: dict[str, list[str]] = {}
    for name in {*names, *(name.partition("/")[2] or name for name in names)}:
        found.setdefault(_core.account_name(name), []).append(name)
    return found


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
