"""Recorded traffic, from HAR files, logs and batches, as one kind of record."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._files import InputError, Reader, opened
from .._json import JsonValue, json_values
from .._records import BATCH_IDS, BATCH_REQUESTS
from ._bodies import body_of, headers_of
from ._har import HAR_START, har_entries
from ._times import time_in, time_of_response

_EXPECTED = 'a HAR file, JSON Lines of {"request", "response"}, or the two files of a batch'
# The fields under which a batch of OpenAI, Anthropic, Gemini or Bedrock has an entry's result.
_BATCH_RESULTS = ("response", "result", "modelOutput", "error")


class Recorded(NamedTuple):
    """One request and its response. A body is text, bytes or parsed JSON."""

    request: Any = None
    response: Any = None
    url: str | None = None
    method: str = "POST"
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()
    """The response's headers."""
    time: float | None = None
    """When the call began, in Unix time."""
    in_batch: bool = False


class Traffic:
    """Reads files in turn, and joins each request of a batch to its result, which may be in any
    of the files."""

    def __init__(self) -> None:
        self._requests: defaultdict[str, deque[Recorded]] = defaultdict(deque)
        self._results: defaultdict[str, deque[Recorded]] = defaultdict(deque)

    def read(self, name: str) -> Iterator[Recorded | InputError]:
        """The entries of a file, with an error in place of each that is malformed."""
        found = others = 0
        try:
            with opened(name) as reader:
                for entry in _entries(name, reader):
                    if entry.error:
                        yield InputError(entry.error, entry.line)
                    elif (label := _batch_label(entry.value)) is not None:
                        found += 1
                        yield from self._joined(label, entry.value)
                    else:
                        recorded = _recorded(entry.value)
                        found += recorded is not None
                        others += recorded is None
                        yield recorded or Recorded()
        except InputError as error:
            yield error
        if others and not found:
            yield InputError(f'no entry has a "request"; expected {_EXPECTED}')

    def unmatched(self) -> tuple[int, int]:
        """How many requests of batches have had no result, and how many results no request."""
        return sum(map(len, self._requests.values())), sum(map(len, self._results.values()))

    def _joined(self, label: str, entry: dict[str, Any]) -> Iterator[Recorded]:
        requests, results = self._requests[label], self._results[label]
        if (field := _first_field(entry, BATCH_REQUESTS)) is not None:
            requests.append(Recorded(entry[field], url=_text(entry.get("url"))))
        if _first_field(entry, _BATCH_RESULTS) is not None:
            results.append(_batch_result(entry))
        if requests and results:
            sent = requests.popleft()
            yield results.popleft()._replace(request=sent.request, url=sent.url)
        if not (requests or results):
            del self._requests[label], self._results[label]


def _entries(name: str, reader: Reader) -> Iterator[JsonValue]:
    if reader.starts_with(HAR_START):
        with reader.as_text() as text:
            yield from har_entries(text)
        return
    for found in json_values(name, reader, _EXPECTED):
        value = found.value
        listed = _get(value, "log", "entries") or _get(value, "requests") or value
        if isinstance(listed, list):
            yield from (JsonValue(found.line, entry) for entry in listed)
        else:
            yield found


def _batch_label(entry: object) -> str | None:
    """The id of a batch's entry. An entry with both `request` and `response` is from a log."""
    if not isinstance(entry, dict) or (field := _first_field(entry, BATCH_IDS)) is None:
        return None
    has_request = _first_field(entry, BATCH_REQUESTS) is not None
    has_result = _first_field(entry, _BATCH_RESULTS) is not None
    is_log = "request" in entry and "response" in entry
    return str(entry[field]) if (has_request or has_result) and not is_log else None


def _batch_result(entry: dict[str, Any]) -> Recorded:
    response = entry.get("response")
    body = _get(response, "body") or _get(entry, "result", "message") or entry.get("modelOutput")
    body = body or response
    status = _get(response, "status_code")
    if not isinstance(status, int):
        status = 200 if body else 500
    return Recorded(response=body, status=status, time=time_of_response(body, {}), in_batch=True)


def _recorded(entry: Any) -> Recorded | None:
    request, response = _get(entry, "request"), _get(entry, "response")
    if request is None:
        return None
    time, url = time_in(entry), _text(_get(request, "url"))
    if url is None or not (_text(request.get("method")) or "body" in request):
        time = time or time_of_response(response, {})
        return Recorded(request, response, _text(entry.get("url")), time=time)
    # The request and the response are HTTP messages, as in HAR and in claude-trace's log.
    response = response if isinstance(response, dict) else {}
    method = (_text(request.get("method")) or "POST").upper()
    if method != "POST":
        return Recorded(url=url, method=method)
    body, headers = body_of(response), headers_of(response)
    status = response.get("status", response.get("status_code"))
    return Recorded(
        body_of(request),
        body,
        url,
        method,
        status if isinstance(status, int) else 200,
        tuple(headers.items()),
        time_in(request) or time or time_of_response(body, headers),
    )


def _first_field(entry: dict[str, Any], fields: tuple[str, ...]) -> str | None:
    return next((field for field in fields if entry.get(field) is not None), None)


def _text(value: object) -> str | None:
    return (value.strip() or None) if isinstance(value, str) else None


def _get(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
