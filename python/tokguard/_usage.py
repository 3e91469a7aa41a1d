"""What a provider says a call cost, read from its response."""

from __future__ import annotations

import dataclasses
import json
import operator
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from ._core import UsageScanner

_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
# boto3 hands over each event as `{its name: its payload}`.
_BOTO_EVENTS = frozenset({"chunk", "contentBlockDelta", "metadata"})
# The SDKs' `stream()` helpers add events of these types, which repeat a raw one.
_ECHOES = ("content.", "refusal.", "tool_calls.", "logprobs.")


@dataclasses.dataclass(frozen=True)
class Usage:
    """The tokens of one call, with the same meaning for every provider.

    `input_tokens` includes cache reads (`cached_tokens`) and cache writes. `output_tokens` includes
    `reasoning_tokens`. `estimated` is true when the provider did not report the whole figure.
    """

    input_tokens: int
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    estimated: bool = False

    # True when the provider ran tools itself. The figures then add up several model calls, and are
    # not the size of any context. Not a field, so it stays out of equality, repr and `to_dict`.
    _server_loop = False

    def __post_init__(self) -> None:
        for name in _COUNTS:
            count = getattr(self, name)
            if type(count) is not int:
                if isinstance(count, bool) or not hasattr(count, "__index__"):
                    raise TypeError(f"{name} must be an int, not {type(count).__name__}")
                object.__setattr__(self, name, operator.index(count))
            if count < 0:
                raise ValueError(f"{name} must not be negative, but is {count}")

    @property
    def total_tokens(self) -> int:
        """Input plus output."""
        return self.input_tokens + self.output_tokens

    def to_dict(self) -> dict[str, int]:
        """The fields, such that `Usage(**usage.to_dict()) == usage`."""
        return dataclasses.asdict(self)


class UsageReader:
    """Reads the usage of one response as it arrives, in bounded memory."""

    __slots__ = ("_scanner",)

    def __init__(self) -> None:
        self._scanner = UsageScanner()

    def feed(self, chunk: object) -> None:
        """Take the next piece: bytes or text split anywhere, or one event as a dict or object."""
        scan(self._scanner, chunk)

    @property
    def usage(self) -> Usage | None:
        """The latest figures reported, or `None` when there were none."""
        return reported_usage(self._scanner)


def read_usage(response: object) -> Usage | None:
    """The usage that a response reports, or `None` when it reports none.

    `response` is a JSON body, a whole stream or a count-tokens reply, as bytes, a str, a dict, an
    SDK object, an HTTP response or a list of a stream's events.
    """
    if isinstance(response, Usage):
        return response
    reader = UsageReader()
    reader.feed(response)
    return reader.usage


def scan(scanner: UsageScanner, chunk: object) -> None:
    if isinstance(chunk, bytes):
        scanner.feed(chunk)
    elif isinstance(chunk, (bytearray, memoryview)):
        scanner.feed(bytes(chunk))
    elif isinstance(chunk, str):
        scanner.feed(chunk.encode(errors="replace"))
    elif isinstance(chunk, (list, tuple)):
        for piece in chunk:
            scan(scanner, piece)
    elif (event := _fields(chunk)) is not None:
        scanner.feed_event(_event_json(event))
    elif isinstance(body := getattr(getattr(chunk, "http_response", chunk), "content", 0), bytes):
        scanner.feed(body)  # of an HTTP response, or of what `with_raw_response` wraps one in
    else:
        raise TypeError(
            "a response must be bytes, a str, a dict or an SDK's response or event, "
            f"not {type(chunk).__name__}"
        )


def reported_usage(scanner: UsageScanner) -> Usage | None:
    if (counts := scanner.usage) is None:
        return None
    usage = object.__new__(Usage)  # the scanner's counts need none of the constructor's checks
    fields = usage.__dict__
    fields["input_tokens"], fields["output_tokens"], cached, reasoning = counts
    fields["cached_tokens"], fields["reasoning_tokens"] = cached, reasoning
    fields["estimated"], fields["_server_loop"] = False, scanner.server_loop
    return usage


def _fields(value: Any) -> dict[str, Any] | None:
    """The fields of a mapping or an SDK object; `None` for anything else."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type):
        return None
    if hasattr(value, "model_dump"):
        # Dumping would run serializers, which warn or fail on the partial events of a stream.
        return {**vars(value), **(getattr(value, "model_extra", None) or {})}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return vars(value) if isinstance(value, SimpleNamespace) else None


_to_json = json.JSONEncoder(default=_fields, skipkeys=True).encode


def _event_json(event: dict[str, Any]) -> bytes:
    kind = event.get("type")
    if kind == "chunk":
        return _to_json(event.get("chunk")).encode()
    if isinstance(kind, str) and kind.startswith(_ECHOES):
        return b""
    if "snapshot" in event:  # all the text so far, which would make a stream's cost quadratic
        event = {**event, "snapshot": None}
    if len(event) == 1 and event.keys() <= _BOTO_EVENTS:
        [payload] = event.values()
        if isinstance(payload, dict):
            wrapped = payload.get("bytes")
            return wrapped if isinstance(wrapped, bytes) else _to_json(payload).encode()
    return _to_json(event).encode()
