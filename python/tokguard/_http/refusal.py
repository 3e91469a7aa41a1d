"""A refusal as the caller's own API would word it, so that its SDK raises the usual error."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, NamedTuple

from .._errors import (
    BudgetExceeded,
    ContextExceeded,
    RequestTooLargeError,
    StoreUnavailableError,
    TokguardError,
    UnknownModelError,
)
from .._room import input_room, nearest_limit
from .coding import UnreadableCoding
from .rate_limits import Headers, Standing, rate_limit_headers

if TYPE_CHECKING:
    from .._core import Verdict

# The `anthropic` SDK sleeps through any `Retry-After`. `openai` gives up past this many seconds.
_LONGEST_RETRY = 120

_INVALID = {
    "openai": "invalid_request_error",
    "anthropic": "invalid_request_error",
    "google": "INVALID_ARGUMENT",
    "aws": "ValidationException",
}
_KINDS = {
    403: {
        "openai": "permission_error",
        "anthropic": "permission_error",
        "google": "PERMISSION_DENIED",
        "aws": "AccessDeniedException",
    },
    413: {**_INVALID, "anthropic": "request_too_large"},
    429: {
        "openai": "rate_limit_error",
        "anthropic": "rate_limit_error",
        "google": "RESOURCE_EXHAUSTED",
        "aws": "ThrottlingException",
    },
    503: {
        "openai": "server_error",
        "anthropic": "api_error",
        "google": "UNAVAILABLE",
        "aws": "ServiceUnavailableException",
    },
}

# Clients know a too-long error by the provider's own words. Each pair is for an input that is over
# the limit by itself, and for one that is over it with its output cap.
_OPENAI_TOO_LONG = (
    "This model's maximum context length is {limit} tokens. "
    "However, your messages resulted in {input} tokens.",
    "This model's maximum context length is {limit} tokens. However, you requested {total} tokens "
    "({input} in the messages, {output} in the completion).",
)
_CLAUDE_TOO_LONG = "prompt is too long: {input} tokens > {limit} maximum."
_CLAUDE_WITH_CAP = (
    "prompt is too long: input length and `max_tokens` exceed context limit: "
    "{input} + {output} > {limit}."
)
_GEMINI_TOO_LONG = (
    "The input token count ({input}) exceeds the maximum number of tokens allowed ({room})."
)
_BEDROCK = "Input is too long for requested model: "
_TOO_LONG = {
    "anthropic": (_CLAUDE_TOO_LONG, _CLAUDE_WITH_CAP),
    "google": (_GEMINI_TOO_LONG, _GEMINI_TOO_LONG),
    "aws": (_BEDROCK + _CLAUDE_TOO_LONG, _BEDROCK + _CLAUDE_WITH_CAP),
}


class UnmeteredRoute(TokguardError):
    """The route is paid, and its cost cannot be told from the request."""

    def __str__(self) -> str:
        return "this route cannot be charged to a budget, so the gateway does not serve it"


class Refusal(NamedTuple):
    status: int
    headers: Headers
    body: bytes


def refuse(error: TokguardError, dialect: str) -> Refusal:
    """The response that stands for `error`."""
    status, code = _status_and_code(error)
    message, wait = str(error), None
    headers = rate_limit_headers(standings_of(error), dialect)
    if isinstance(error, BudgetExceeded):
        wait = error.retry_after
    elif isinstance(error, ContextExceeded) and code == error.code:
        message = f"{_too_long(error.verdict, dialect)} ({message})"
    elif isinstance(error, ContextExceeded):
        most = error.verdict.max_output
        message = f"max_tokens is too large: this model can write at most {most:,} tokens here"
    elif isinstance(error, StoreUnavailableError):
        message, wait = "the token budget cannot be checked just now", 1.0  # names no server
    seconds = None if wait is None else max(math.ceil(wait), 1)

    kind = _KINDS.get(status, _INVALID).get(dialect, "")
    fields: dict[str, object]
    if dialect == "openai":
        fields = {"error": {"message": message, "type": kind, "param": None, "code": code}}
    elif dialect == "anthropic":
        fields = {"type": "error", "error": {"type": kind, "message": message, "code": code}}
    elif dialect == "google":
        details = _google_details(code, seconds)
        fields = {"error": {"code": status, "message": message, "status": kind, "details": details}}
    elif dialect == "aws":
        fields = {"message": message, "code": code}
        headers.append((b"x-amzn-errortype", kind.encode()))
    else:
        fields = {"error": message, "code": code}
    body = json.dumps(fields).encode()

    if seconds is not None:
        headers.append((b"retry-after", b"%d" % seconds))
    if seconds is None or seconds > _LONGEST_RETRY:
        headers.append((b"x-should-retry", b"false"))
    headers += (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))
    return Refusal(status, headers, body)


def standings_of(error: TokguardError) -> list[Standing]:
    """The budget that refused, if it was one that headers can describe."""
    if isinstance(error, BudgetExceeded) and error.unit != "usd":
        return [(error.unit, int(error.limit), int(error.remaining), error.retry_after)]
    return []


def _too_long(verdict: Verdict, dialect: str) -> str:
    size, output = verdict.projected, verdict.reserve
    room, limit = input_room(verdict), nearest_limit(verdict)
    alone, with_cap = _TOO_LONG.get(dialect, _OPENAI_TOO_LONG)
    wording = alone if size > limit else with_cap
    return wording.format(
        input=size, output=output, total=size + output, limit=limit, room=max(room, 0)
    )


def _status_and_code(error: TokguardError) -> tuple[int, str]:
    # A cap above the model's largest output is not cured by a shorter prompt or a larger window.
    if isinstance(error, ContextExceeded) and error.verdict.headroom >= 0:
        return 400, "invalid_request"
    if isinstance(error, (BudgetExceeded, ContextExceeded, StoreUnavailableError)):
        return error.status_code, error.code
    if isinstance(error, RequestTooLargeError):
        return 413, "request_too_large"
    if isinstance(error, UnreadableCoding):
        return 415, "unsupported_content_encoding"
    if isinstance(error, UnmeteredRoute):
        return 403, "unmetered_route"
    return 400, "model_not_priced" if isinstance(error, UnknownModelError) else "invalid_request"


def _google_details(code: str, seconds: int | None) -> list[dict[str, str]]:
    rpc = "type.googleapis.com/google.rpc."
    details = [{"@type": rpc + "ErrorInfo", "reason": code, "domain": "tokguard"}]
    if seconds is not None:
        details.append({"@type": rpc + "RetryInfo", "retryDelay": f"{seconds}s"})
    return details
