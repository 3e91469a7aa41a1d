"""Compressed bodies, inflated in bounded steps."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from functools import lru_cache

from .._errors import InvalidRequestError, RequestTooLargeError

_ZLIB_CODINGS = ("gzip", "x-gzip", "deflate")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_STEP_IN, _STEP_OUT = 1 << 14, 1 << 16
# Each gzip member costs a call from Python, and an empty one takes only 20 bytes to send.
_MAX_REQUEST_MEMBERS = 1024


class UnreadableCoding(InvalidRequestError):
    """The body's `Content-Encoding` is not one that can be inflated here."""


class Inflater:
    """Undoes a `Content-Encoding`, a chunk at a time."""

    def __init__(self, coding: str) -> None:
        if coding.strip().lower() not in _ZLIB_CODINGS:
            raise UnreadableCoding("Content-Encoding must be gzip, deflate or identity")
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
        self.members = 1
        self.bytes_in = self.bytes_out = 0

    @property
    def complete(self) -> bool:
        return self._member.eof

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """What `chunk` inflates to, in small pieces. Raises `zlib.error` if it is corrupt."""
        for start in range(0, len(chunk), _STEP_IN):
            rest, piece = chunk[start : start + _STEP_IN], b""
            self.bytes_in += len(rest)
            # A full piece may have left output behind in zlib, though all the input is used.
            while rest or (len(piece) == _STEP_OUT and not self.complete):
                if self.complete:
                    self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
                    self.members += 1
                piece = self._member.decompress(rest, _STEP_OUT)
                rest = self._member.unused_data or self._member.unconsumed_tail
                self.bytes_out += len(piece)
                yield piece


def is_identity(coding: str) -> bool:
    return coding.strip().lower() in ("", "identity")


def too_large(limit: int) -> RequestTooLargeError:
    return RequestTooLargeError(f"the request body is over the limit of {limit:,} bytes")


def inflate_request(body: bytes, coding: str, limit: int) -> bytes:
    """The request's body as its reader will see it, if that is at most `limit` bytes."""
    if is_identity(coding):
        return body
    inflater, pieces = Inflater(coding), []
    try:
        for piece in inflater.feed(body):
            if inflater.bytes_out > limit:
                raise too_large(limit)
            if inflater.members > _MAX_REQUEST_MEMBERS:
                raise RequestTooLargeError(f"the body has over {_MAX_REQUEST_MEMBERS} gzip members")
            pieces.append(piece)
    except zlib.error:
        raise InvalidRequestError("the body is not what its Content-Encoding says") from None
    if not inflater.complete:
        raise InvalidRequestError("the compressed body is cut short")
    return b"".join(pieces)


@lru_cache(maxsize=32)
def readable_codings(accepted: str) -> str:
    """An `Accept-Encoding` less the codings that would hide a response's usage."""
    offers = accepted.split(",")
    readable = (*_ZLIB_CODINGS, "identity")
    kept = [offer for offer in offers if offer.partition(";")[0].strip().lower() in readable]
    return ",".join(kept).strip() or "identity"
