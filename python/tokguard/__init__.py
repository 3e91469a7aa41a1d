"""Token counts, context checks and budgets for LLM requests, in microseconds."""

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

# Everything but the per-send check loads on first use, to keep the import short.
_MODULE_OF = {
    "Budget": "_budget",
    "Conversation": "_conversation",
    "Guard": "_guard",
    "Meter": "_meter",
    "Usage": "_usage",
    "UsageReader": "_usage",
    "fit": "_fit",
    "read_usage": "_usage",
}
_SUBMODULES = ("asgi", "badge", "chars", "models", "redis", "transport", "wire")


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
    return value
