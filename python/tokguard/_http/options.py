"""The arguments that the middleware, the transports and the hook have in common."""

from __future__ import annotations

import inspect
import logging
import time
from collections.abc import Mapping
from typing import Any

from .._arguments import one_of
from .._budget import Holder
from .._errors import InvalidHolderError, TokguardError, UnknownModelError
from .._guard import Guard, Listener

_log = logging.getLogger("tokguard")
# Callers choose the names of models, so the number and the length of log lines are bounded.
_MOST_LOGGED, _LONGEST_LOGGED = 100, 400

# What a `holder` function may return. Frameworks give a header's value as bytes, or `None`.
GivenHolder = str | bytes | Mapping[str, object] | None


class UnmeteredRoute(TokguardError):
    """The route is paid, and neither its request nor its reply shows the cost."""

    def __str__(self) -> str:
        return 'the cost of this route cannot be seen; unmetered="pass" would serve it uncharged'


class ClientLeft(TokguardError):
    """The client hung up before its request was sent."""

    def __str__(self) -> str:
        return "the client hung up while its request waited for room in a budget"


class Options:
    """One adapter's checked arguments, and what it has learnt about its hosts."""

    __slots__ = (
        "_holder",
        "_logged",
        "guard",
        "include_usage",
        "on_decision",
        "refuses_doubtful",
        "refuses_unmetered",
        "trims",
        "without_usage",
    )

    def __init__(
        self,
        guard: Guard,
        holder: Any,
        on_decision: Listener | None,
        include_usage: bool,
        unmetered: str | None,
    ) -> None:
        if not isinstance(guard, Guard):
            raise TypeError(f"guard must be a Guard, not {type(guard).__name__}")
        if not (holder is None or isinstance(holder, (str, Mapping)) or callable(holder)):
            raise TypeError(
                f"holder must be a str, a mapping or a function, not {type(holder).__name__}"
            )
        if not (on_decision is None or callable(on_decision)):
            raise TypeError(f"on_decision must be a function, not {type(on_decision).__name__}")
        if (on_decision := guard.listener_with(on_decision)) is not None:
            guard.load_prices()  # for `Decision.cost`, and too slow to leave to the first request
        if unmetered is not None:
            one_of(("pass", "refuse"), unmetered, "unmetered")
        self.guard = guard
        self._holder = holder
        self.on_decision = on_decision
        self.include_usage = bool(include_usage) and (guard.uses_usage or on_decision is not None)
        self.refuses_unmetered = unmetered == "refuse" or (not unmetered and guard.enforces_quota)
        # A route that may be the application's own is closed only when the operator asks for that.
        self.refuses_doubtful = unmetered == "refuse"
        self.trims = guard.on_overflow == "trim"
        self.without_usage = Rejections()
        self._logged: set[str] = set()

    async def holder_of(self, source: object) -> Holder:
        """Who pays. Callers with no name share one account, so leaving out a key gains nothing."""
        holder = self._holder(source) if callable(self._holder) else self._holder
        if not isinstance(holder, (str, bytes, dict)) and inspect.isawaitable(holder):
            holder = await holder
        if isinstance(holder, (str, bytes)) or holder is None:
            return "default" if holder is None else _as_text(holder)
        if isinstance(holder, Mapping):
            return {name: _as_text(value) for name, value in holder.items()}
        given: Holder = holder  # the guard raises an error that says what is wrong with it
        return given

    def log_refusal(self, error: TokguardError) -> None:
        """Tell the operator, once, of a refusal that only the operator can cure."""
        if isinstance(error, (InvalidHolderError, UnknownModelError, UnmeteredRoute)):
            reason = str(error)[:_LONGEST_LOGGED]
            if reason not in self._logged and len(self._logged) < _MOST_LOGGED:
                self._logged.add(reason)
                _log.warning("a request was refused: %s", reason)


def _as_text(value: Any) -> Any:
    return value.decode("latin-1") if isinstance(value, bytes) else value


class Rejections:
    """The hosts that have lately rejected a request for a stream's usage, each with the model.

    The model counts because one host may pass different models on to different servers.
    """

    # A host may add support for the option, so it is tried again after an hour.
    _SECONDS = 3600
    _MOST, _LONGEST_NAME = 1024, 256

    def __init__(self) -> None:
        self._until: dict[str, float] = {}

    def add(self, host: str | None, model: str | None) -> None:
        if len(self._until) >= self._MOST:
            self._until.clear()
        if len(key := f"{host} {model}") <= self._LONGEST_NAME:
            self._until[key] = time.monotonic() + self._SECONDS

    def has(self, host: str | None, model: str | None) -> bool:
        return time.monotonic() < self._until.get(f"{host} {model}", 0.0)
