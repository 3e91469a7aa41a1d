"""The record of one guarded request, for logs and metrics."""

from __future__ import annotations

import hashlib
import inspect
import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from .._errors import BudgetExceeded, TokguardError
from .._usage import Usage

if TYPE_CHECKING:
    from .._budget import Change
    from .._core import CacheMiss, Estimate
    from .._trim import Edit

_log = logging.getLogger("tokguard")

# The format of `to_dict()`, which applications keep in their logs.
_FORMAT_VERSION = 1
# An Authorization header, or text that starts as a JWT or a provider's API key does.
_CREDENTIAL = re.compile(r"(?i:bearer|basic) +\S+|(sk[-_]|gsk_|xai-|pplx-|hf_|AIza|eyJ)\S{16,}")
# The names of fields that always hold a secret, and of those that may hold a secret or its id.
_SECRET_FIELD = re.compile(r"(?i)(api[-_ ]?key|authorization|credential|password|secret|token)$")
_KEY_FIELD = re.compile(r"(?i)(auth|key)$")
# Random text often changes between lower case, upper case and digits, or has a long unbroken run.
_CHANGE_OF_CLASS = re.compile(r"(?=[a-z][A-Z]|[A-Za-z][0-9]|[0-9][A-Za-z])")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{24}|[A-Za-z0-9]{15}[0-9]|[0-9][A-Za-z0-9]{15}")
_SHORTEST_KEY, _FEWEST_CHANGES = 16, 4
# These look random too, but a plain holder in such a form names a user or a tenant.
_ID = re.compile(
    r"(?i:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})"  # a UUID
    r"|0[0-9A-Z]{25}"  # a ULID
    r"|[0-9a-f]{24}"  # MongoDB's ObjectId
    r"|[0-9]{1,21}"
    r"|(user|org|team|tenant|cus|acct)[-_:][-0-9A-Za-z]{1,36}"
)


class Loggable(str):
    """A holder, or a field of one, that is known not to be a secret, however random it looks."""


class Secret(str):
    """A holder that is known to be a secret, however it looks."""


@dataclass(frozen=True)
class Decision:
    """What became of a guarded request, a late bill, or a change that was made to a balance."""

    # It is often an API key, so it stays out of `repr` and of any log line made from that.
    holder: str | Mapping[str, object] = field(repr=False)
    """Who pays."""
    api: str | None
    """The request's shape; `None` for a route whose requests are not read."""
    status_code: int | None
    """The response's status; `None` when there was no response."""
    estimate: Estimate | None
    """`None` when the request was not read."""
    usage: Usage | None = None
    """What was charged; `None` when nothing was."""
    error: TokguardError | None = None
    """Why the request was refused."""
    model: str | None = None
    """The model's name as the request, its path or the `model` argument gave it."""
    exceeded: tuple[str, ...] = ()
    """The names of the budgets that refused the request, or would have if they were enforced."""
    unchecked: bool = False
    """Whether a budget went unchecked because its store was away."""
    waited: float = 0.0
    """The seconds spent waiting for room in a budget."""
    edits: tuple[Edit, ...] = ()
    """What the guard changed in the request."""
    cost: Decimal | None = None
    """The price of `usage` in dollars; `None` when there is no usage or no known price."""
    time: float = field(default_factory=time.time)
    """When the decision was made, in Unix time."""
    alerts: tuple[tuple[str, float], ...] = ()
    """The name of the budget and the share, for each of its `alerts` that this set off."""
    cache_miss: CacheMiss | None = None
    """Why the provider's prompt cache missed, if it did."""
    host: str | None = None
    """Who serves the model, such as `openai` or `bedrock`, where that is known."""
    late_bill: Usage | None = None
    """The whole bill, when it corrects what an earlier decision charged. `usage` and `cost` are
    then the difference, which is negative for a refund."""
    budget: str | None = None
    """For `Budget.charge`, `credit` and `reset`, the name of the one budget that was changed."""
    amount: int | Decimal | None = None
    """That change, in the budget's unit. It is negative for a credit or a reset."""

    @property
    def admitted(self) -> bool:
        """Whether the request was sent on."""
        return self.error is None

    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for JSON. It holds no prompt text, and dollars are decimal strings.

        A holder or a field of one that looks like a credential is replaced by its hash.
        """
        return {
            "version": _FORMAT_VERSION,
            "time": self.time,
            "holder": logged_holder(self.holder),
            "api": self.api,
            "model": self.model,
            "host": self.host,
            "status_code": self.status_code,
            "admitted": self.admitted,
            "error": None if self.error is None else _logged_error(self.error),
            "estimate": None if self.estimate is None else self.estimate.to_dict(),
            "usage": None if self.usage is None else self.usage.to_dict(),
            "cost": None if self.cost is None else f"{self.cost:f}",
            "late_bill": None if self.late_bill is None else self.late_bill.to_dict(),
            "budget": self.budget,
            "amount": self.amount if isinstance(self.amount, int | None) else f"{self.amount:f}",
            "exceeded": list(self.exceeded),
            "unchecked": self.unchecked,
            "waited": self.waited,
            "edits": [edit.to_dict() for edit in self.edits],
            "alerts": [list(alert) for alert in self.alerts],
            "cache_miss": None if self.cache_miss is None else self.cache_miss.to_dict(),
        }


def logged_holder(holder: str | Mapping[str, object]) -> object:
    """The holder as JSON values, with a hash in place of each credential."""
    if isinstance(holder, Mapping):
        return {str(name): _logged_field(str(name), value) for name, value in holder.items()}
    # Any other plain string is often an API key.
    is_id = isinstance(holder, str) and _ID.fullmatch(holder)
    return _logged_field("id" if is_id else "key", holder)


def _logged_field(name: str, value: object) -> object:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, bytes):  # as ASGI gives a header
        value = value.decode("latin-1")
    text = str.__str__(value) if isinstance(value, str) else str(value)
    if isinstance(value, Loggable) or not (isinstance(value, Secret) or _may_be_secret(name, text)):
        return text
    return "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _may_be_secret(name: str, text: str) -> bool:
    if _CREDENTIAL.fullmatch(text) or _SECRET_FIELD.search(name):
        return True
    if not _KEY_FIELD.search(name) or len(text) < _SHORTEST_KEY or "@" in text:
        return False
    return bool(_LONG_RUN.search(text)) or len(_CHANGE_OF_CLASS.findall(text)) >= _FEWEST_CHANGES


def _logged_error(error: TokguardError) -> dict[str, str | None]:
    budget = error.budget if isinstance(error, BudgetExceeded) else None
    return {"type": type(error).__name__, "message": str(error), "budget": budget}


Listener = Callable[[Decision], object]


@dataclass(frozen=True)
class OnDecision:
    """A guard's own listener. It is never async, since blocking calls report to it too."""

    function: Listener

    def report(self, decision: Decision) -> None:
        """A fault in the listener is logged, since it must not cost the caller its reply."""
        try:
            self.function(decision)
        except Exception:
            _log.exception("on_decision raised")

    def __call__(self, change: Change) -> None:
        self.report(
            Decision(
                change.holder,
                None,
                None,
                None,
                model=_model_in(change.holder),
                cost=Decimal(change.amount) if change.unit == "usd" else None,
                alerts=change.alerts,
                budget=change.budget,
                amount=change.amount,
            )
        )


def _model_in(holder: str | Mapping[str, object]) -> str | None:
    model = holder.get("model") if isinstance(holder, Mapping) else None
    return model if isinstance(model, str) else None


async def report(listener: Listener, decision: Decision) -> None:
    """`OnDecision.report` for an adapter's listener, which may be async."""
    try:
        if (result := listener(decision)) is not None and inspect.isawaitable(result):
            await result
    except Exception:
        _log.exception("on_decision raised")
