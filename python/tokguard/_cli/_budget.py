"""`tokguard budget`: shows or mends a holder's accounts, through the application's own guard."""

from __future__ import annotations

import asyncio
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from decimal import Decimal, InvalidOperation
from pkgutil import resolve_name
from typing import Any

from .._budget import Budget, Holder, Status
from .._errors import StoreUnavailableError
from .._guard import Guard
from .._text import printable
from ._output import BAD_INPUT, OK, complain, print_json, print_table

# The field that stands for a holder that is a plain string.
_HOLDER = "holder"
_HEADING = ("budget", "unit", "limit", "spent", "held", "remaining", "period ends", "")
_FIGURES = ("limit", "spent", "held", "used", "remaining")


class _UsageError(Exception):
    """The command cannot do what it was asked. The message says what to change."""


@dataclass
class _Row:
    budget: Budget
    # One of: used, never_used, in_memory, needs_fields, failed.
    state: str
    remark: str = ""
    status: Status | None = None


def run(args: Namespace) -> int:
    try:
        fields = _fields(args.fields)
        budgets = _named(_budgets_of(args.guard), args.name)
        rows = asyncio.run(_mend_and_read(budgets, fields, args))
    except (_UsageError, StoreUnavailableError) as error:
        complain(str(error))
        return BAD_INPUT
    if args.json:
        for row in rows:
            print_json(_as_json(row))
    else:
        print_table([_HEADING, *map(_as_text, rows)], align="<<>>>><<")
    return BAD_INPUT if any(row.state == "failed" for row in rows) else OK


def _fields(words: Sequence[str]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for word in words:
        name, _, value = word.partition("=") if "=" in word else (_HOLDER, "", word)
        if fields.setdefault(name, value) != value:
            raise _UsageError(f"{name} is given twice; write each field once, as FIELD=VALUE")
    return fields


def _budgets_of(target: str) -> tuple[Budget, ...]:
    if ":" not in target:
        raise _UsageError(f"name the guard as MODULE:NAME, such as app:guard, not {target!r}")
    sys.path.insert(0, os.getcwd())
    try:
        with redirect_stdout(sys.stderr):  # what the application prints is no part of the answer
            found = resolve_name(target)
    except Exception as error:
        raise _UsageError(f"cannot import {target}: {type(error).__name__}: {error}") from error
    if isinstance(found, Budget):
        return (found,)
    if not isinstance(found, Guard):
        raise _UsageError(f"{target} is a {type(found).__name__}; name a Guard or a Budget")
    if not found.budgets:
        raise _UsageError(f"{target} has no budgets")
    return found.budgets


def _named(budgets: Sequence[Budget], name: str | None) -> list[Budget]:
    if chosen := [budget for budget in budgets if name in (None, budget.name)]:
        return chosen
    raise _UsageError(f"no budget is named {name!r}; there are {_names(budgets)}")


def _names(budgets: Sequence[Budget]) -> str:
    return ", ".join(repr(budget.name) for budget in budgets)


def _missing(budget: Budget, fields: dict[str, str]) -> list[str]:
    if budget.accounts.by is None:  # with no field at all, it is the guard's default holder
        return [_HOLDER] if fields and _HOLDER not in fields else []
    return [name for name in budget.accounts.by if name not in fields]


def _holder(budget: Budget, fields: dict[str, str]) -> Holder:
    return fields.get(_HOLDER, "default") if budget.accounts.by is None else fields


async def _mend_and_read(
    budgets: list[Budget], fields: dict[str, str], args: Namespace
) -> list[_Row]:
    # This is async because a budget's limit function may be async.
    if not (args.reset or args.credit is not None or args.charge is not None):
        return [await _read(budget, fields) for budget in budgets]
    budget = _one_to_mend(budgets, fields, args.reset)
    before, holder = await _read(budget, fields), _holder(budget, fields)
    if before.state == "failed" or (before.state == "never_used" and args.charge is None):
        raise _UsageError(f"nothing was changed in {budget.name!r}: {before.remark}")
    if args.reset:
        await budget.areset(holder)
    else:
        change = budget.acredit if args.charge is None else budget.acharge
        try:
            await change(holder, _amount(args.credit or args.charge or "", budget))
        except ValueError as error:
            raise _UsageError(str(error)) from error
    after = await _read(budget, fields)
    if after.state != "failed" and before.status is not None:
        after.state, after.remark = "used", f"spent was {_figure(before.status.spent)}"
        after.remark += ": it had never been used" if before.state == "never_used" else ""
    return [after]


def _one_to_mend(budgets: list[Budget], fields: dict[str, str], is_reset: bool) -> Budget:
    able = [
        budget
        for budget in budgets
        if not _missing(budget, fields)
        and budget.accounts.store.shared
        and (is_reset or budget.unit != "concurrent" or len(budgets) == 1)
    ]
    if len(able) > 1:
        raise _UsageError(f"say which budget to change, with --name: {_names(able)}")
    if able:
        return able[0]
    rows = [_unreadable(budget, fields) for budget in budgets]
    reasons = "; ".join(f"{row.budget.name!r} {row.remark}" for row in rows if row)
    raise _UsageError(f"nothing was changed: {reasons or 'concurrent calls have no spend'}")


def _amount(text: str, budget: Budget) -> Any:
    try:
        figure = Decimal(text.removeprefix("$") if budget.unit == "usd" else text)
    except InvalidOperation:
        raise ValueError(f"{text!r} is not a number, such as 5000 or 2.50") from None
    if budget.unit == "usd":
        return figure
    if not figure.is_finite() or figure != figure.to_integral_value() or figure > 10**18:
        raise ValueError(f"{budget.name!r} counts {budget.unit}, so give a whole number")
    return int(figure)


def _unreadable(budget: Budget, fields: dict[str, str]) -> _Row | None:
    if not budget.accounts.store.shared:
        return _Row(budget, "in_memory", "lives only in the memory of each worker; give it a store")
    if missing := _missing(budget, fields):
        return _Row(budget, "needs_fields", f"needs {' '.join(f'{it}=VALUE' for it in missing)}")
    return None


async def _read(budget: Budget, fields: dict[str, str]) -> _Row:
    if row := _unreadable(budget, fields):
        return row
    holder, accounts = _holder(budget, fields), budget.accounts
    try:
        status = await budget.astatus(holder)
        claim = await accounts.claim(holder, None, None, blocking=False, needs_limit=False)
        [balance] = await accounts.store.balances([claim], blocking=False)
    except StoreUnavailableError as error:
        return _Row(budget, "failed", str(error))
    except Exception as error:
        return _Row(budget, "failed", f"its limit function raised {error!r}")
    if balance.is_known:
        return _Row(budget, "used", "" if budget.enforce else "a dry run", status)
    remark = "this account has never been used, or has been idle until it was forgotten"
    return _Row(budget, "never_used", remark, status)


def _period_end(status: Status | None) -> datetime | None:
    if status is None or not status.resets_in:
        return None
    end = datetime.now(timezone.utc) + timedelta(seconds=status.resets_in + 0.5)
    return end.replace(microsecond=0)


def _figure(amount: int | Decimal | None) -> str:
    if amount is None:
        return "none"
    if isinstance(amount, int):
        return f"{amount:,}"
    text = f"${amount:,.6f}"
    return text[:-4] + text[-4:].rstrip("0")


def _as_text(row: _Row) -> tuple[str, ...]:
    names, end = ("limit", "spent", "held", "remaining"), _period_end(row.status)
    figures = [_figure(getattr(row.status, name)) if row.status else "-" for name in names]
    ends = f"{end:%Y-%m-%d %H:%M:%S} UTC" if end else "-"
    return (printable(row.budget.name), row.budget.unit, *figures, ends, printable(row.remark))


def _as_json(row: _Row) -> dict[str, object]:
    figures = {name: getattr(row.status, name, None) for name in _FIGURES}
    end = _period_end(row.status)
    return {
        "name": row.budget.name,
        "unit": row.budget.unit,
        "enforced": row.budget.enforce,
        "state": row.state,
        **{name: float(it) if isinstance(it, Decimal) else it for name, it in figures.items()},
        "resets_in": getattr(row.status, "resets_in", None),
        "period_ends": end and end.isoformat(),
        "remark": row.remark or None,
    }
