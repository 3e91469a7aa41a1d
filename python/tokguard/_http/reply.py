"""A provider's HTTP response, on its way to the caller."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .._errors import InvalidRequestError
from .._guard import Call
from .coding import Inflater, UnreadableCoding, is_identity
from .stream_usage import UsageFilter

# No too-long error is longer than this, even after opening events that repeat the request's tools.
_LONGEST_ERROR = 1 << 20
# A Responses stream has status 200 even for a prompt that is too long. Its error follows events
# that only say that the response exists.
_OPENING = re.compile(
    rb'\s*(event:|data:\s*\{\s*"type"\s*:)\s*"?(response\.(created|queued)|error)'
)
_OUTPUT = re.compile(rb"response\.(output_|content_|reasoning|completed|incomplete)")
_ENOUGH_TO_MATCH = 48


class Reply:
    """Feeds a response's body to its call.

    Attributes:
        may_be_overflow: Whether the body so far could still be a too-long error.
        rewrites: Whether `feed` returns other bytes than it takes, and never compressed ones.
    """

    __slots__ = (
        "_call",
        "_filter",
        "_inflater",
        "_readable",
        "_start",
        "may_be_overflow",
        "ok",
        "rewrites",
        "status",
    )

    def __init__(
        self, call: Call, status: int, coding: str, hides_usage: bool, peeks: bool
    ) -> None:
        self.status = status
        self.ok = 200 <= status < 300
        self.may_be_overflow = peeks if self.ok else status >= 400 and status != 429
        self.rewrites = False
        self._call = call
        self._inflater: Inflater | None = None
        self._filter: UsageFilter | None = None
        self._start = bytearray()
        self._readable = True
        if coding and not is_identity(coding):
            try:
                self._inflater = Inflater(coding)
            except UnreadableCoding:
                self._lose_track()
        if hides_usage and self.ok and self._readable:
            self._filter, self.rewrites = UsageFilter(), True

    def feed(self, chunk: bytes) -> bytes:
        """Read the next chunk, and return what the caller gets of it."""
        if not self._readable:
            return b"" if self.rewrites else chunk
        if self._inflater is None:
            return self._read(chunk)
        kept = []
        try:
            for piece in self._inflater.feed(chunk):
                piece = self._read(piece)
                if self.rewrites:
                    kept.append(piece)
        except InvalidRequestError:
            self._lose_track()
        return b"".join(kept) if self.rewrites else chunk

    def feed_headers(self, headers: Iterable[tuple[bytes, bytes]]) -> None:
        """Read the usage that Bedrock reports only in headers."""
        for name, value in headers if self.ok else ():
            self._call._scanner.feed_header(name.decode("latin-1").lower(), value.decode("latin-1"))

    def end(self) -> bytes:
        """Take the end of the body, and return what the caller has yet to get."""
        if self.may_be_overflow and (not self.ok or self._call._scanner.error):
            self._call._read_error(bytes(self._start))
        self.may_be_overflow = False
        return b"" if self._filter is None else self._filter.flush()

    def _read(self, piece: bytes) -> bytes:
        if self.ok and not self._call._ended:
            self._call._scanner.feed(piece)
        if self.may_be_overflow:
            self._keep(piece)
        return piece if self._filter is None else self._filter.feed(piece)

    def _keep(self, piece: bytes) -> None:
        start = self._start
        new = max(len(start) - _ENOUGH_TO_MATCH, 0)
        start += piece
        answering = self.ok and (
            _OUTPUT.search(start, new)
            or (len(start) >= _ENOUGH_TO_MATCH and not _OPENING.match(start))
        )
        if answering or len(start) > _LONGEST_ERROR:
            self.may_be_overflow = False
            start.clear()

    def _lose_track(self) -> None:
        self._readable = self.may_be_overflow = False
        self._call._unreadable = self.ok
