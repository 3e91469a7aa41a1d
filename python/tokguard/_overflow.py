"""A provider's error for a request that was too long."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from ._core import OverflowDetails, find_overflow
from ._errors import RequestTooLargeError

# How many exceptions to follow down a chain of `raise ... from`.
_MAX_CAUSES = 8


@dataclass(frozen=True)
class Overflow:
    """The figures of a too-long error. One that the error does not give is `None`."""

    tokens: int | None
    """The request's input, without its output cap wherever the error tells the two apart."""
    limit: int | None
    """The most that the model takes."""
    at_least: bool = field(default=False, compare=False, kw_only=True)
    """Whether `tokens` is only a lower bound, because the server stopped counting."""

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.to_dict().items())
        return f"Overflow({fields})"

    def to_dict(self) -> dict[str, int | None]:
        """The fields, ready for JSON. `at_least` is left out unless it is true."""
        fields = {"tokens": self.tokens, "limit": self.limit}
        return {**fields, "at_least": True} if self.at_least else fields


def read_overflow(error: object) -> Overflow | None:
    """The figures of an error that says a request was too long, or `None` for any other.

    `error` is an SDK's exception, an HTTP response that has been read, a body (bytes, a str or a
    dict) or the error's text.
    """
    found = _read(error, None)
    return None if found is None else Overflow(found.tokens, found.limit, at_least=found.at_least)


def overflow_details(error: object, status: int | None = None) -> OverflowDetails | None:
    """As `read_overflow`, with what a guard needs to learn from it. It never raises.

    `status` is that of the HTTP response whose body `error` is.
    """
    try:
        return _read(error, status)
    except RequestTooLargeError:
        return None


def _read(error: object, status: int | None) -> OverflowDetails | None:
    if isinstance(error, Overflow):
        return OverflowDetails(error.tokens, error.limit, error.at_least)
    found: list[OverflowDetails] = []
    for _ in range(_MAX_CAUSES):
        own_status = _status(error) or _status(getattr(error, "response", None))
        # An SDK raises a stream's error event with the status of the stream, which says nothing.
        if not (isinstance(error, BaseException) and own_status and own_status < 300):
            status = own_status or status
        readings = [find_overflow(body, status) for body in _bodies(error)]
        # Under status 413, any text reads as an overflow unless it speaks of a rate limit. So if
        # one of the bodies does not, the error is about a rate.
        if status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE or all(readings):
            found += filter(None, readings)
        if not isinstance(error, BaseException) or (error := error.__cause__) is None:
            break
    return min(found, key=_unknowns, default=None)


def _unknowns(found: OverflowDetails) -> int:
    return (found.tokens is None) + (found.limit is None) + found.bytes


def _bodies(error: object) -> Iterator[object]:
    """Each place where `error` may hold the provider's words."""
    if not isinstance(error, BaseException):
        yield _body(error)
        return
    # botocore has a parsed `response`, google-genai has `details`, and the others `body`.
    parsed = [getattr(error, "body", None), getattr(error, "details", None)]
    response = getattr(error, "response", None)
    if (_status(response) or 400) >= 300:
        yield _body(response)
    yield from parsed
    # The text of an exception repeats a parsed body, with any prompt that the body quotes.
    if not any(isinstance(body, Mapping) and body for body in parsed):
        yield str(error)
    elif isinstance(message := getattr(error, "message", None), str) and "{" not in message:
        yield message
    yield type(error).__name__


def _status(value: object) -> int | None:
    status = getattr(value, "status_code", None)
    return status if isinstance(status, int) and 100 <= status < 600 else None


def _body(value: object) -> object:
    """`value`, or the body of the HTTP response that it is."""
    if isinstance(value, Mapping) or _status(value) is None:
        return value
    try:
        return getattr(getattr(value, "http_response", value), "content", None)
    except RuntimeError:  # a stream that has not been read
        return None
