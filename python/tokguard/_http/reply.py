"""The body of one response, which is read for its bill on its way to the client."""

from __future__ import annotations

from collections.abc import Callable

from .._core import Shortcut, UsageFilter
from .._errors import InvalidRequestError
from .._guard import Call
from .coding import Inflater

# No error is longer than this, even after opening events that repeat the request's tools.
_LONGEST_ERROR = 1 << 20


class Reply:
    """Gives each chunk to `read`, inflated, and passes it on.

    Args:
        read: Takes each piece of the inflated body.
        call: The call that is charged its cap if the body turns out to be unreadable.
    """

    __slots__ = ("_call", "_filter", "_inflater", "_peeked", "_read", "error", "keeps_back")

    def __init__(
        self, read: Callable[[bytes], object] | None = None, call: Call | None = None
    ) -> None:
        self._read = read
        self._call = call
        self._inflater: Inflater | None = None
        self._filter: UsageFilter | None = None
        self._peeked = 0
        # The body so far, if the response is an error that may teach something.
        self.error: bytearray | None = None
        # Whether the client must not see the response yet, since it may be a reason to send again.
        self.keeps_back = False

    # How the body is to be read. The exchange chooses this before the first chunk.

    def collect_error(self, keep_back: bool) -> None:
        """Collect the body in `error`."""
        self.error, self._read, self.keeps_back = bytearray(), self._add_to_error, keep_back

    def keep_back_until_output(self) -> None:
        """For a stream that may turn out to be a too-long error, although its status is 200."""
        self._read, self.keeps_back = self._peek, True

    def inflate(self, coding: str) -> None:
        try:
            self._inflater = Inflater(coding)
        except InvalidRequestError:
            self.lose_track()

    def hide_usage(self) -> bool:
        """Leave out the event with the usage. False if the body is an error, or is not read."""
        if self.error is None and self._read is not None:
            self._filter = UsageFilter()
        return self._filter is not None

    # Reading it

    def feed(self, chunk: bytes) -> bytes:
        """Read the next chunk, and return what the client gets of it."""
        if self._inflater is not None:
            return self._feed_compressed(self._inflater, chunk)
        if self._read is not None:
            self._read(chunk)
        return chunk if self._filter is None else self._filter.feed(chunk)

    def flush(self) -> bytes:
        """What the client has yet to get once the body has ended."""
        return b"" if self._filter is None else self._filter.finish()

    def delegate(self, shortcut: Shortcut) -> None:
        """Let `shortcut` take the place of `feed`, if a chunk is only fed and filtered."""
        if self._read is not None and self._inflater is None and self.error is None:
            shortcut.open(self._filter)

    def stop_reading(self) -> None:
        """The call has been settled, so any further chunks are only passed on."""
        self._read = None

    def lose_track(self) -> None:
        """The rest of the body cannot be read. A successful response is then charged its cap."""
        if self._call is not None and self._read is not None:
            self._call.lose_track()
        self.keeps_back, self._read = False, None

    def _feed_compressed(self, inflater: Inflater, chunk: bytes) -> bytes:
        passed = []
        try:
            for piece in inflater.feed(chunk) if self._read is not None else ():
                if self._read is not None:
                    self._read(piece)
                if self._filter is not None:
                    passed.append(self._filter.feed(piece))
        except InvalidRequestError:
            self.lose_track()
        return chunk if self._filter is None else b"".join(passed)

    def _peek(self, piece: bytes) -> None:
        call = self._call
        assert call is not None
        call.feed(piece)
        self._peeked += len(piece)
        if call.scanner.has_output or self._peeked > _LONGEST_ERROR:
            self.keeps_back, self._read = False, call.feed

    def _add_to_error(self, piece: bytes) -> None:
        assert self.error is not None
        self.error += piece
        if len(self.error) > _LONGEST_ERROR:
            self.lose_track()


# Stands for a response that has not begun, or that nobody reads. Feeding it changes nothing.
UNREAD = Reply()
