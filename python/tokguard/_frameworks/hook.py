"""What the hooks in the frameworks' agent loops have in common."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from .._overflow import read_overflow
from .._trim import trim
from .._usage import Usage
from . import Json

if TYPE_CHECKING:
    from .._budget import Holder
    from .._guard import Guard

# An error with no figures lowers the limit by a guess, so it can take several to find the real one.
_MAX_ATTEMPTS = 5


class Hook:
    """Trims each request with the same options, through a guard if there is one."""

    def __init__(
        self, model: str | None, guard: Guard | None, holder: Holder, options: dict[str, Any]
    ) -> None:
        inspect.signature(trim).bind(None, **options)  # to report a misspelt option at once
        if not isinstance(options.get("steps", ""), str):
            options["steps"] = tuple(options["steps"])  # it is read on every call
        self._model, self._guard, self._holder, self._options = model, guard, holder, options

    def trimmed(self, request: Json) -> Json:
        """`request`, made to fit."""
        request = self._with_model(request)
        if self._guard is None:
            return dict(trim(request, **self._options).request)
        return dict(self._guard.trim(request, holder=self._holder, **self._options).request)

    def record(self, sent: Json, input_tokens: int | None) -> None:
        """Teach the guard the bill for a request as it was sent."""
        if self._guard is not None and input_tokens:
            self._guard.record(self._with_model(sent), Usage(input_tokens), holder=self._holder)

    def should_resend(self, sent: Json, error: Exception, attempt: int) -> bool:
        """Whether the provider found the request too long, and the guard will now trim further.

        `attempt` counts from 1.
        """
        if self._guard is None:
            return False
        # A framework may wrap the SDK's error in one of its own.
        for cause in (error, error.__cause__):
            if cause is not None and read_overflow(cause) is not None:
                self._guard.record(self._with_model(sent), cause, holder=self._holder)
                return attempt < _MAX_ATTEMPTS
        return False

    def _with_model(self, request: Json) -> Json:
        return {**request, "model": self._model} if self._model else request
