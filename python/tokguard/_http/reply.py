"""A provider's HTTP response, on its way to the caller."""

from __future__ import annotations

import zlib

from .._guard import Call
from .._usage import Usage
from .coding import Inflater, UnreadableCoding, is_identity


class Reply:
    """Feeds a response's body to its call."""

    def __init__(self, call: Call, status: int, coding: str) -> None:
        self.status = status
        self.ok = self._reading = 200 <= status < 300
        self._call = call
        self._inflater = None
        if self.ok and not is_identity(coding):
            try:
                self._inflater = Inflater(coding)
            except UnreadableCoding:
                self._assume_the_most()

    def feed(self, chunk: bytes) -> None:
        if not self._reading or self._call._ended:
            return
        try:
            for piece in (chunk,) if self._inflater is None else self._inflater.feed(chunk):
                self._call.feed(piece)
        except zlib.error:
            self._assume_the_most()

    def _assume_the_most(self) -> None:
        """Output that cannot be read must not be free, so it is taken to fill its cap."""
        self._reading = False
        call = self._call
        if call.usage is None or call._reader._scanner.unbilled_output:
            call.feed(Usage(call.estimate.tokens, call._output_allowance(), estimated=True))
