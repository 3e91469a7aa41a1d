"""Finds the requests in a file: one, one a line, or those of a provider's batch."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ._files import InputError, Reader, opened, place

# The field that holds the request in an entry of a batch: OpenAI, Anthropic, Gemini, Bedrock.
_ENVELOPES = ("body", "params", "request", "modelInput")
_LABELS = ("custom_id", "key", "recordId")
_REQUEST_FIELDS = frozenset({"messages", "input", "contents"})
_API_OF_URL = {"/chat/completions": "openai-chat", "/responses": "openai-responses"}
_LINES_SUFFIXES = (".jsonl", ".ndjson")
_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class Record:
    """A request and where it was found or, with `error`, what was found in its stead."""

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
        return self.id is not None or self.file.lower().endswith(_LINES_SUFFIXES)

    def holding(self, request: object) -> object:
        """The record as its file has it, with another request."""
        return request if self.entry is None else {**self.entry[0], self.entry[1]: request}


def records(name: str) -> Iterator[Record]:
    """At least one record. JSON Lines are read one at a time, and go on past a bad line."""
    try:
        with opened(name) as reader:
            yield from _read(name, reader)
    except InputError as error:
        yield Record(name, error.line, error=str(error))


def _read(name: str, reader: Reader) -> Iterator[Record]:
    line = reader.next_line()
    if line is None:
        raise InputError("empty; expected a JSON request")
    first = list(_values(name, line.rstrip(), reader.line))
    # A first line that is not JSON begins a longer value, unless the name says that it cannot.
    by_line = name.lower().endswith(_LINES_SUFFIXES) and line.strip() not in ("{", "[")
    if first[0].error and not by_line:
        yield from _requests(_values(name, line + reader.rest(), reader.line))
        return
    yield from _requests(iter(first))
    while line := reader.next_line():
        yield from _requests(_values(name, line.rstrip(), reader.line))


def _values(name: str, text: str, line: int) -> Iterator[Record]:
    """The JSON values in a text that begins on `line`, up to the first that is malformed."""
    first_line, start, end = line, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            reason = f"not valid JSON at column {error.colno}: {_reason(error)}"
            yield Record(name, first_line + error.lineno - 1, error=reason)
        except RecursionError:
            yield Record(name, line, error="nested more than 200 levels deep")
        except ValueError:
            yield Record(name, line, error="holds a number with too many digits")
        else:
            yield Record(name, line, value, text[start:end])
            continue
        return


def _reason(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not after:
        return "it ends too soon"
    if after.startswith("```"):
        return "remove the Markdown fence"
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if before.endswith(",") and after.startswith(("}", "]")):
        return "a trailing comma"
    message = re.sub(r"( starting)? at$", "", error.msg)
    return message[0].lower() + message[1:]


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
    if isinstance(value, dict) and not _REQUEST_FIELDS & value.keys():
        value = value.get("requests")
    if not (value and isinstance(value, list) and isinstance(value[0], dict)):
        return None
    first = value[0].keys()
    is_request = first & {*_REQUEST_FIELDS, *_ENVELOPES} and not first & {"role", "type"}
    return value if is_request else None


def _unwrap(record: Record) -> Record:
    entry = record.request
    if isinstance(entry, dict) and not _REQUEST_FIELDS & entry.keys():
        for field in _ENVELOPES:
            if field in entry:
                label = next((entry[name] for name in _LABELS if name in entry), record.id)
                label = None if label is None else str(label)
                record = replace(
                    record, request=entry[field], text=None, id=label, entry=(entry, field)
                )
                return _addressed(record, entry.get("url"))
    return _addressed(record, None)


def _addressed(record: Record, url: object) -> Record:
    """The record with the API that its entry's `url` names, if it can be a request at all."""
    if not isinstance(record.request, (dict, list)):
        return replace(record, error="a request must be a JSON object or a list of messages")
    if not isinstance(url, str):
        return record
    for ending, api in _API_OF_URL.items():
        if url.partition("?")[0].rstrip("/").endswith(ending):
            return replace(record, api=api)
    return replace(record, error="url: only /v1/chat/completions and /v1/responses can be checked")
