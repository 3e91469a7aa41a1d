"""The errors that tokguard raises. Each carries its figures as attributes, and no prompt text."""

from __future__ import annotations

TYPE_CHECKING = False  # importing `typing` would be most of the package's import time
if TYPE_CHECKING:
    from typing import Any

    from ._core import Verdict


class TokguardError(Exception):
    """The base of every error that tokguard raises."""


class InvalidRequestError(TokguardError, ValueError):
    """The request is malformed. `reason` says how, and `path` where: `messages[3].content`."""

    def __init__(self, reason: str, path: str = "") -> None:
        super().__init__(reason, path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path}: {self.args[0]}" if self.path else str(self.args[0])


class RequestTooLargeError(InvalidRequestError):
    """The request is over 256 MiB as JSON, or over 200 levels deep."""


class NotJsonError(InvalidRequestError, TypeError):
    """An object has no JSON form. Callers catch it as either of its bases."""


class UnknownModelError(TokguardError, LookupError):
    """No limit, or no price, is on record for the model."""


class NoTokenizerError(TokguardError):
    """An exact count was asked of a model whose vocabulary is not at hand."""


class ContextExceeded(TokguardError):
    """The request does not fit. `verdict` has the figures, and `detail` adds to the message."""

    status_code = 400
    code = "context_length_exceeded"

    def __init__(self, verdict: Verdict, detail: str = "") -> None:
        super().__init__(verdict, detail)
        self.verdict = verdict

    def __str__(self) -> str:
        return f"{self.verdict}; {self.args[1]}" if self.args[1] else str(self.verdict)


class InvalidHolderError(TokguardError, ValueError):
    """The holder lacks a field by which a budget picks its account."""


class BudgetExceeded(TokguardError):
    """The holder cannot afford the call. `retry_after` is `None` when waiting cannot help.

    `budget` is the name of the budget that refused. `needed`, `remaining` and `limit` are in its
    `unit`: `Decimal` for dollars, and otherwise `int`.
    """

    status_code = 429
    code = "ai_budget_exceeded"

    # The names of all the budgets that had no room, enforced or not, and the seconds of waiting.
    exceeded: tuple[str, ...] = ()
    waited = 0.0
    # `(budget name, share)` for each alert, if this refusal showed that an account has run out.
    alerts: tuple[tuple[str, float], ...] = ()

    def __init__(
        self,
        needed: Any,
        remaining: Any,
        limit: Any,
        retry_after: float | None,
        budget: str | None = None,
        unit: str = "tokens",
    ) -> None:
        super().__init__(needed, remaining, limit, retry_after)
        self.needed = needed
        self.remaining = remaining
        self.limit = limit
        self.retry_after = retry_after
        self.budget = budget
        self.unit = unit

    def __str__(self) -> str:
        needed, remaining, limit = map(self._figure, (self.needed, self.remaining, self.limit))
        needs = f"the request needs {needed}{_UNIT_WORDS[self.unit]}"
        budget = "the budget" if self.budget is None else f"the budget {self.budget!r}"
        if self.retry_after is None and self.needed > self.limit:
            return f"{needs} and can never fit {budget}, whose limit is {limit}"
        left = f"{needs} and {remaining} of {limit} remain in {budget}"
        if self.retry_after is None:
            return f"{left}, which does not reset"
        return f"{left}; retry in {_duration(self.retry_after)}"

    def _figure(self, amount: Any) -> str:
        if self.unit != "usd":
            return f"{amount:,}"
        text = f"${amount:,.6f}"
        return text[:-4] + text[-4:].rstrip("0")


_UNIT_WORDS = {
    "tokens": " tokens",
    "input": " input tokens",
    "uncached_input": " uncached input tokens",
    "output": " output tokens",
    "requests": " request",
    "concurrent": " slot",
    "usd": "",
}


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return (
                f"{-(-seconds // length):.0f} {unit}"  # rounded up, so that the retry is not early
            )
    return f"{seconds:.1f} s"


class StoreUnavailableError(TokguardError):
    """The budget's store did not answer in time."""

    status_code = 503
    code = "ai_budget_unavailable"
