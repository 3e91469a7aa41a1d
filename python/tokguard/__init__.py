"""Token counts, context checks and budgets for LLM requests, in microseconds."""

from ._core import CacheMiss, Estimate, Quote, Unknown, Verdict, check, count, estimate, shorten
from ._core import __version__ as __version__
from ._errors import (
    BudgetExceeded,
    ContextExceeded,
    InvalidHolderError,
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
    from . import otel as otel
    from . import redis as redis
    from . import transport as transport
    from . import wire as wire
    from ._budget import Budget
    from ._conversation import Conversation
    from ._explain import Explanation, Part, explain
    from ._guard import Decision, Guard
    from ._meter import Meter
    from ._overflow import Overflow, read_overflow
    from ._prices import cost
    from ._trim import Edit, Trimmed, fit, trim
    from ._usage import Usage, UsageReader, read_usage

__all__ = [
    "Budget",
    "BudgetExceeded",
    "CacheMiss",
    "ContextExceeded",
    "Conversation",
    "Decision",
    "Edit",
    "Estimate",
    "Explanation",
    "Guard",
    "InvalidHolderError",
    "InvalidRequestError",
    "Meter",
    "NoTokenizerError",
    "Overflow",
    "Part",
    "Quote",
    "RequestTooLargeError",
    "StoreUnavailableError",
    "TokguardError",
    "Trimmed",
    "Unknown",
    "UnknownModelError",
    "Usage",
    "UsageReader",
    "Verdict",
    "check",
    "cost",
    "count",
    "estimate",
    "explain",
    "fit",
    "read_overflow",
    "read_usage",
    "shorten",
    "trim",
]

# Everything but the per-send check loads on first use, to keep the import short.
_MODULE_OF = {
    "Budget": "_budget",
    "Conversation": "_conversation",
    "Decision": "_guard",
    "Edit": "_trim",
    "Explanation": "_explain",
    "Guard": "_guard",
    "Meter": "_meter",
    "Overflow": "_overflow",
    "Part": "_explain",
    "Trimmed": "_trim",
    "Usage": "_usage",
    "UsageReader": "_usage",
    "cost": "_prices",
    "explain": "_explain",
    "fit": "_trim",
    "read_overflow": "_overflow",
    "read_usage": "_usage",
    "trim": "_trim",
}
_SUBMODULES = (
    "asgi",
    "badge",
    "chars",
    "langchain",
    "litellm",
    "models",
    "openai_agents",
    "otel",
    "pydantic_ai",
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
