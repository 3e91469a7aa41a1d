"""The errors that tokguard raises. Each carries its figures as attributes, and no prompt text."""

from __future__ import annotations

TYPE_CHECKING = False  # importing `typing` would be most of the package's import time
if TYPE_CHECKING:
    from ._core import Verdict


class TokguardError(Exception):
    """The base of every error that tokguard raises."""


class InvalidRequestError(TokguardError, ValueError):
    """The request is malformed. `path` names the place, such as `messages[3].content`."""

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
    """No limit is on record for the model."""


class NoTokenizerError(TokguardError):
    """An exact count was asked of a model whose vocabulary is not at hand."""


class ContextExceeded(TokguardError):
    """The request does not fit the model's window."""

    status_code = 400
    code = "context_length_exceeded"

    def __init__(self, verdict: Verdict, detail: str = "") -> None:
        super().__init__(verdict, detail)
        self.verdict = verdict

    def __str__(self) -> str:
        return f"{self.verdict}; {self.args[1]}" if self.args[1] else str(self.verdict)


class BudgetExceeded(TokguardError):
    """The holder cannot afford the call. `retry_after` is `None` when waiting cannot help."""

    status_code = 429
    code = "ai_budget_exceeded"

    def __init__(self, needed: int, remaining: int, limit: int, retry_after: float | None) -> None:
        super().__init__(needed, remaining, limit, retry_after)
        self.needed = needed
        self.remaining = remaining
        self.limit = limit
        self.retry_after = retry_after

    def __str__(self) -> str:
        needs = f"the request needs {self.needed:,} tokens"
        if self.retry_after is None:
            return f"{needs} and can never fit a budget of {self.limit:,}"
        left = f"{self.remaining:,} of {self.limit:,} remain"
        return f"{needs} and {left}; retry in {self.retry_after:.1f} s"


class StoreUnavailableError(TokguardError):
    """The budget's store did not answer in time."""

    status_code = 503
    code = "ai_budget_unavailable"
