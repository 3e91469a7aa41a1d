"""Finds the requests in a file: one, one a line, or those of a provider's batch."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from .._core import find_route
from ._files import InputError, opened, place
from ._json import LINES_SUFFIXES, json_values

# The fields under which a batch of OpenAI, Anthropic, Gemini or Bedrock has an entry's request, and
# its id.
BATCH_REQUESTS = ("body", "params", "request", "modelInput")
BATCH_IDS = ("custom_id", "key", "recordId")
_REQUEST_FIELDS = frozenset({"messages", "input", "contents", "prompt"})
_NOT_A_REQUEST = "a request must be a JSON object or a list of messages"


class Record(NamedTuple):
    """A request and where it was found or, with `error`, why there is none."""

    file: str
    line: int | None
    request: Any = None
    text: str | None = None
    """The request's own JSON, which shows a repeated key that `request` has lost."""
    error: str | None = None
    id: str | None = None
    api: str | None = None
    entry: tuple[dict[str, Any], str] | None = None
    """The batch entry around the request, and the field that holds it."""

    @property
    def place(self) -> str:
        where = place(self.file, self.line)
        return where if self.id is None else f"{where} ({self.id})"

    @property
    def in_batch(self) -> bool:
        return self.id is not None or self.file.lower().endswith(LINES_SUFFIXES)

    def holding(self, request: object) -> object:
        """The record as its file has it, with another request."""
        return request if self.entry is None else {**self.entry[0], self.entry[1]: request}


def records(name: str) -> Iterator[Record]:
    """At least one record. JSON Lines are read one at a time, and go on past a bad line."""
    try:
        with opened(name) as reader:
            values = json_values(name, reader, "a JSON request")
            yield from _requests(Record(name, *value) for value in values)
    except InputError as error:
        yield Record(name, error.line, error=str(error))


def _requests(values: Iterator[Record]) -> Iterator[Record]:
    for record in values:
        value = record.request
        if record.error:
            yield record
        elif listed := _listed(value):
            for index, entry in enumerate(listed):
                yield _unwrap(Record(record.file, None, entry, id=f"[{index}]"))
        else:
            yield _unwrap(record)


def _listed(value: Any) -> list[Any] | None:
    """The entries of an array of requests, or of Anthropic's `{"requests": [...]}`."""
    if isinstance(value, dict) and _REQUEST_FIELDS.isdisjoint(value):
        value = value.get("requests")
    if not (value and isinstance(value, list) and isinstance(value[0], dict)):
        return None
    first = value[0].keys()
    is_request = first & {*_REQUEST_FIELDS, *BATCH_REQUESTS} and not first & {"role", "type"}
    return value if is_request else None


def _unwrap(record: Record) -> Record:
    entry = record.request
    if isinstance(entry, dict) and _REQUEST_FIELDS.isdisjoint(entry):
        if isinstance(log := entry.get("log"), dict) and "entries" in log:
            return record._replace(error="this is a HAR file; read it with `tokguard audit`")
        for field in BATCH_REQUESTS:
            if field in entry:
                return _from_batch(record, field)
    return record if isinstance(entry, (dict, list)) else record._replace(error=_NOT_A_REQUEST)


def _from_batch(record: Record, field: str) -> Record:
    """The request under `field` of a batch's entry, with the API that the entry's `url` names."""
    entry = record.request
    request, url = entry[field], entry.get("url")
    label = next((entry[name] for name in BATCH_IDS if name in entry), record.id)
    api = error = None
    if not isinstance(request, (dict, list)):
        error = _NOT_A_REQUEST
    elif isinstance(url, str) and (api := _api_at(url)) is None:
        error = "url: not a route whose requests can be counted"
    label = None if label is None else str(label)
    return Record(record.file, record.line, request, None, error, label, api, (entry, field))


@lru_cache(maxsize=16)
def _api_at(url: str) -> str | None:
    route = find_route(url.partition("?")[0].encode(errors="replace").decode(), b"{}")
    return None if route is None else route.api
