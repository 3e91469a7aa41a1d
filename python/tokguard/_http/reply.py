"""A provider's HTTP response, on its way to the caller."""

from __future__ import annotations

from contextlib import suppress

from .._errors import InvalidRequestError
from .._guard import Call
from .._usage import scan
from .coding import Inflater, UnreadableCoding, is_identity


class Reply:
    """Feeds a response's body to its call."""

    def __init__(self, call: Call, status: int, coding: str) -> None:
        self.status = status
        self.ok = 200 <= status < 300
        self._call = call
        self._inflater = None
        if coding and self.ok and not is_identity(coding):
            with suppress(UnreadableCoding):
                self._inflater = Inflater(coding)
            call._unreadable = self._inflater is None

    def feed(self, chunk: bytes) -> None:
        call, inflater = self._call, self._inflater
        if not self.ok or call._unreadable or call._ended:
            return
        if inflater is None:
            return scan(call._scanner, chunk)
        try:
            for piece in inflater.feed(chunk):
                scan(call._scanner, piece)
        except InvalidRequestError:
            call._unreadable = True
