"""A provider's error for a request that was too long."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import NamedTuple

from ._core import find_overflow
from ._errors import RequestTooLargeError

_RATE_LIMITED = 429
# How many exceptions to follow down a chain of `raise ... from`.
_MAX_CAUSES = 8


@dataclass(frozen=True)
class Overflow:
    """The figures of a too-long error. One that the error does not give is `None`."""

    tokens: int | None
    """The request's input, without its output cap wherever the error tells the two apart."""
    limit: int | None
    """The most that the model takes."""

    def to_dict(self) -> dict[str, int | None]:
        """The fields, ready for JSON."""
        return asdict(self)


class OverflowDetails(NamedTuple):
    tokens: int | None
    limit: int | None
    includes_output: bool
    """Whether `tokens` holds the request's output cap too."""
    shared: bool
    """Whether the error shows that `limit` is for input and output together."""


def read_overflow(error: object) -> Overflow | None:
    """The figures of an error that says a request was too long, or `None` for any other.

    `error` is an SDK's exception, an HTTP response that has been read, a body (bytes, a str or a
    dict) or the error's text.
    """
    found = _read(error)
    return None if found is None else Overflow(found.tokens, found.limit)


def overflow_details(error: object) -> OverflowDetails | None:
    """As `read_overflow`, with what a guard needs to learn from it. It never raises."""
    try:
        return _read(error)
    except RequestTooLargeError:
        return None


def _read(error: object) -> OverflowDetails | None:
    if isinstance(error, Overflow):
        return OverflowDetails(error.tokens, error.limit, False, False)
    found = (find_overflow(body) for body in _bodies(error))
    readings = [OverflowDetails(*fields) for fields in found if fields is not None]
    return min(readings, key=lambda each: each.count(None), default=None)


def _bodies(error: object) -> Iterator[object]:
    """Each place where `error` may hold the provider's words."""
    for _ in range(_MAX_CAUSES):
        response = getattr(error, "response", None)
        if _RATE_LIMITED in (_status(error), _status(response)):
            return
        if not isinstance(error, BaseException):
            yield _body(error)
            return
        # botocore has a parsed `response`, google-genai has `details`, and the others `body`.
        bodies = [_body(response), getattr(error, "body", None), getattr(error, "details", None)]
        yield from bodies
        # The text of an exception repeats a parsed body, with any prompt that the body quotes.
        if not any(isinstance(body, Mapping) and body for body in bodies[1:]):
            yield str(error)
        elif isinstance(message := getattr(error, "message", None), str) and "{" not in message:
            yield message
        yield type(error).__name__
        error = error.__cause__


def _status(value: object) -> object:
    return getattr(value, "status_code", None)


def _body(value: object) -> object:
    """`value`, or the body of the HTTP response that it is."""
    if isinstance(value, Mapping) or not isinstance(status := _status(value), int):
        return value
    try:
        body = getattr(getattr(value, "http_response", value), "content", None)
    except RuntimeError:  # a stream that has not been read
        return None
    # Plain text in a successful response is the model's, whatever it says.
    if status < 300 and isinstance(body, bytes) and b'"error"' not in body:
        return None
    return body
