"""A refusal as the caller's own API would word it, so that its SDK raises the usual error."""

from __future__ import annotations

import json
import math
from typing import NamedTuple

from .._errors import (
    BudgetExceeded,
    ContextExceeded,
    RequestTooLargeError,
    StoreUnavailableError,
    TokguardError,
)
from .coding import UnreadableCoding

Headers = list[tuple[bytes, bytes]]

_LIMIT, _REMAINING, _RESET = RATE_LIMIT_HEADERS = (
    b"x-ratelimit-limit-tokens",
    b"x-ratelimit-remaining-tokens",
    b"x-ratelimit-reset-tokens",
)

_INVALID = {
    "openai": "invalid_request_error",
    "anthropic": "invalid_request_error",
    "google": "INVALID_ARGUMENT",
    "aws": "ValidationException",
}
_KINDS = {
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

# These APIs have no code for a full window, so their clients look for the provider's own words.
_TOO_LONG = {
    "anthropic": "prompt is too long: ",
    "google": "The input token count exceeds the maximum number of tokens allowed: ",
}


class Refusal(NamedTuple):
    status: int
    headers: Headers
    body: bytes


def refuse(error: TokguardError, dialect: str) -> Refusal:
    """The response that stands for `error`."""
    status, code = _status_and_code(error)
    kind = _KINDS.get(status, _INVALID)[dialect]
    message, wait, headers = str(error), None, []
    if isinstance(error, BudgetExceeded):
        wait = error.retry_after
        headers = rate_limit_headers(error.limit, error.remaining, wait)
    elif isinstance(error, ContextExceeded):
        message = _TOO_LONG.get(dialect, "") + message
    elif isinstance(error, StoreUnavailableError):
        message, wait = "the token budget cannot be checked just now", 1.0  # names no server
    seconds = None if wait is None else max(math.ceil(wait), 1)

    fields: dict[str, object]
    if dialect == "openai":
        fields = {"error": {"message": message, "type": kind, "param": None, "code": code}}
    elif dialect == "anthropic":
        fields = {"type": "error", "error": {"type": kind, "message": message, "code": code}}
    elif dialect == "google":
        details = _google_details(code, seconds)
        fields = {"error": {"code": status, "message": message, "status": kind, "details": details}}
    else:
        fields = {"message": message, "code": code}
        headers.append((b"x-amzn-errortype", kind.encode()))
    body = json.dumps(fields).encode()

    headers += [
        (b"x-should-retry", b"false") if seconds is None else (b"retry-after", b"%d" % seconds),
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(body)),
    ]
    return Refusal(status, headers, body)


def rate_limit_headers(limit: int | None, remaining: int | None, reset: float | None) -> Headers:
    """OpenAI's `x-ratelimit-*-tokens` headers, for the figures that are known."""
    if limit is None or remaining is None:
        return []
    headers = [(_LIMIT, b"%d" % limit), (_REMAINING, b"%d" % remaining)]
    if reset is not None:
        headers.append((_RESET, b"%ds" % math.ceil(reset)))
    return headers


def _status_and_code(error: TokguardError) -> tuple[int, str]:
    if isinstance(error, (BudgetExceeded, ContextExceeded, StoreUnavailableError)):
        return error.status_code, error.code
    if isinstance(error, RequestTooLargeError):
        return 413, "request_too_large"
    if isinstance(error, UnreadableCoding):
        return 415, "unsupported_content_encoding"
    return 400, "invalid_request"


def _google_details(code: str, seconds: int | None) -> list[dict[str, str]]:
    rpc = "type.googleapis.com/google.rpc."
    details = [{"@type": rpc + "ErrorInfo", "reason": code, "domain": "tokguard"}]
    if seconds is not None:
        details.append({"@type": rpc + "RetryInfo", "retryDelay": f"{seconds}s"})
    return details
