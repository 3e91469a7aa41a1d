"""Asking for a Chat stream's usage on behalf of a client that did not, and hiding the answer."""

from __future__ import annotations

import json
import re

from .._errors import InvalidRequestError
from .._json_text import as_json_text, parsed

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_USAGE = re.compile(rb'"usage"\s*:\s*\{')
# The event with the usage is small, so the start of a longer one need not be kept back.
_LONGEST_EVENT = 16 << 10


def with_usage(body: bytes) -> bytes:
    """A valid request's JSON with `stream_options.include_usage` set."""
    if b'"stream_options"' not in body:  # as nearly always; a large body is then not parsed
        start = memoryview(body)[: body.rindex(b"}")]
        return b"".join((start, b',"stream_options":{"include_usage":true}}'))
    try:
        request = parsed(body)
    except InvalidRequestError:  # the provider will refuse it too
        return body
    given = request.get("stream_options")
    request["stream_options"] = (given if isinstance(given, dict) else {}) | {"include_usage": True}
    return as_json_text(request)


class UsageFilter:
    """Passes a stream of server-sent events on, less the event that only reports the usage."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, chunk: bytes) -> bytes:
        """The events that `chunk` completes."""
        data, start, kept = self._unfinished + chunk, 0, []
        for end in _EVENT_END.finditer(data):
            event, start = data[start : end.end()], end.end()
            if not _is_only_usage(event):
                kept.append(event)
        self._unfinished = data[start:]
        if len(self._unfinished) > _LONGEST_EVENT:
            # The last bytes stay, since they may be the first half of the event's end.
            kept.append(self._unfinished[:-3])
            self._unfinished = self._unfinished[-3:]
        return b"".join(kept)

    def flush(self) -> bytes:
        """What is left when the stream ends."""
        rest, self._unfinished = self._unfinished, b""
        return b"" if _is_only_usage(rest) else rest


def _is_only_usage(event: bytes) -> bool:
    if len(event) > _LONGEST_EVENT or not _USAGE.search(event):
        return False
    try:
        chunk = json.loads(b"\n".join(x[5:] for x in event.splitlines() if x.startswith(b"data:")))
        # Some servers give the added chunk a choice with an empty delta.
        return "error" not in chunk and not any(
            choice.get("finish_reason")
            or choice.get("text")
            or any((choice.get("delta") or {}).values())
            for choice in chunk.get("choices") or ()
        )
    except (ValueError, TypeError, AttributeError, RecursionError):
        return False
