"""Token counts, context checks and budgets for LLM requests, in microseconds."""

from ._core import Estimate, Unknown, Verdict, check, count, estimate
from ._errors import (
    BudgetExceeded,
    ContextExceeded,
    InvalidRequestError,
    NoTokenizerError,
    RequestTooLargeError,
    StoreUnavailableError,
    TokguardError,
    UnknownModelError,
)

TYPE_CHECKING = False  # importing `typing` would be most of the package's import time
if TYPE_CHECKING:
    from . import asgi as asgi
    from . import badge as badge
    from . import chars as chars
    from . import models as models
    from . import redis as redis
    from . import transport as transport
    from . import wire as wire
    from ._budget import Budget
    from ._conversation import Conversation
    from ._fit import fit
    from ._guard import Guard
    from ._meter import Meter
    from ._overflow import Overflow, read_overflow
    from ._usage import Usage, UsageReader, read_usage

__all__ = [
    "Budget",
    "BudgetExceeded",
    "ContextExceeded",
    "Conversation",
    "Estimate",
    "Guard",
    "InvalidRequestError",
    "Meter",
    "NoTokenizerError",
    "Overflow",
    "RequestTooLargeError",
    "StoreUnavailableError",
    "TokguardError",
    "Unknown",
    "UnknownModelError",
    "Usage",
    "UsageReader",
    "Verdict",
    "check",
    "count",
    "estimate",
    "fit",
    "read_overflow",
    "read_usage",
]

# Everything but the per-send check loads on first use, to keep the import short.
_MODULE_OF = {
    "Budget": "_budget",
    "Conversation": "_conversation",
    "Guard": "_guard",
    "Meter": "_meter",
    "Overflow": "_overflow",
    "Usage": "_usage",
    "UsageReader": "_usage",
    "fit": "_fit",
    "read_overflow": "_overflow",
    "read_usage": "_usage",
}
_SUBMODULES = (
    "asgi",
    "badge",
    "chars",
    "langchain",
    "litellm",
    "models",
    "redis",
    "transport",
    "wire",
)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__} - {"TYPE_CHECKING"})


def _load(name: str) -> object:
    from importlib import import_module

    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
    return value


if not TYPE_CHECKING:  # a checker that saw this would accept any misspelt name
    __getattr__ = _load
