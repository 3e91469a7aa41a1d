"""The record of one guarded request, for logs and metrics."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .._errors import TokguardError
from .._usage import Usage

if TYPE_CHECKING:
    from decimal import Decimal

    from .._core import Estimate
    from .._trim import Edit

_log = logging.getLogger("tokguard")


@dataclass(frozen=True)
class Decision:
    """What became of one guarded request."""

    # Often an API key, so it stays out of `repr` and of any log line made from that.
    holder: str | Mapping[str, object] = field(repr=False)
    # `None` for a route that cannot be metered.
    api: str | None
    # `None` when there was no response.
    status_code: int | None
    # `None` when the body could not be read.
    estimate: Estimate | None
    # What was charged; `None` when nothing was.
    usage: Usage | None = None
    # Why the request was refused.
    error: TokguardError | None = None
    # The model's name as the request or its path gave it.
    model: str | None = None
    # The names of the budgets that refused the request, or would have if they were enforced.
    exceeded: tuple[str, ...] = ()
    # Whether a budget went unchecked because its store was away.
    unchecked: bool = False
    # The seconds spent waiting for room in a budget.
    waited: float = 0.0
    # What `on_overflow` changed in the request.
    edits: tuple[Edit, ...] = ()
    # The dollars charged; `None` unless a budget is in dollars.
    cost: Decimal | None = None

    @property
    def admitted(self) -> bool:
        """Whether the request was sent on."""
        return self.error is None


def decision_of(**fields: object) -> Decision:
    """A `Decision` with every field given, made without the frozen constructor's cost."""
    decision = object.__new__(Decision)
    decision.__dict__.update(fields)
    return decision


Listener = Callable[[Decision], object]


def report(listener: Listener | None, decision: Decision) -> object:
    """Call `listener`. A fault in it is logged, since it must not cost the caller its reply."""
    try:
        return None if listener is None else listener(decision)
    except Exception:
        _log.exception("on_decision raised")
        return None


async def areport(listener: Listener | None, decision: Decision) -> None:
    """`report`, for a listener that may be async."""
    if (result := report(listener, decision)) is not None and inspect.isawaitable(result):
        try:
            await result
        except Exception:
            _log.exception("on_decision raised")
