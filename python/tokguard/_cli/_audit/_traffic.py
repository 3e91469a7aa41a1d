"""Recorded traffic, from HAR files and JSON Lines, as one kind of record."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._files import InputError, Reader, opened
from .._json import JsonValue, json_values
from ._har import HAR_START, har_entries

_EXPECTED = 'a HAR file, or JSON Lines of {"request", "response"}'


class Exchange(NamedTuple):
    """One request and its response. A body is text, bytes or parsed JSON."""

    request: Any = None
    response: Any = None
    url: str | None = None
    method: str = "POST"
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()
    """Of the response."""


def exchanges(name: str) -> Iterator[Exchange | InputError]:
    """The entries of a file, with an error in place of each that is malformed."""
    found = others = 0
    try:
        with opened(name) as reader:
            for entry in _entries(name, reader):
                if entry.error:
                    yield InputError(entry.error, entry.line)
                    continue
                exchange = _exchange(entry.value)
                found += exchange is not None
                others += exchange is None
                yield exchange or Exchange()
    except InputError as error:
        yield error
    if others and not found:
        yield InputError(f'no entry has a "request"; expected {_EXPECTED}')


def _entries(name: str, reader: Reader) -> Iterator[JsonValue]:
    if reader.starts_with(HAR_START):
        with reader.as_text() as text:
            yield from har_entries(text)
        return
    for found in json_values(name, reader, _EXPECTED):
        listed = _get(found.value, "log", "entries") or found.value
        if isinstance(listed, list):
            yield from (JsonValue(found.line, entry) for entry in listed)
        else:
            yield found


def _exchange(entry: object) -> Exchange | None:
    request, response = _get(entry, "request"), _get(entry, "response")
    if request is None:
        return None
    method, url = _get(request, "method"), _get(request, "url")
    if not (isinstance(method, str) and isinstance(url, str)):
        url = _get(entry, "url")
        return Exchange(request, response, url if url and isinstance(url, str) else None)
    status, headers = _get(response, "status"), _get(response, "headers")
    return Exchange(
        _har_body(_get(request, "postData")),
        _har_body(_get(response, "content")),
        url,
        method.upper(),
        status if isinstance(status, int) else 200,
        tuple(
            (str(_get(header, "name")), str(_get(header, "value")))
            for header in (headers if isinstance(headers, list) else ())
        ),
    )


def _har_body(content: object) -> str | bytes | None:
    if not isinstance(text := _get(content, "text"), str):
        return None
    try:
        return base64.b64decode(text) if _get(content, "encoding") == "base64" else text
    except ValueError:
        return None


def _get(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
