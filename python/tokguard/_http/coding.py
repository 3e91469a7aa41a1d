"""Compressed bodies, inflated in bounded steps."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator

from .._core import inflate_zstd
from .._errors import InvalidRequestError, RequestTooLargeError

_ZLIB_CODINGS = ("gzip", "x-gzip", "deflate")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_STEP_IN, _STEP_OUT = 1 << 14, 1 << 16
# Past its first `_FREE_BYTES`, a body may inflate at most `_MAX_RATIO` times, which is more than
# real requests do. That keeps the work in proportion to the bytes that were sent.
_FREE_BYTES, _MAX_RATIO = 16 << 20, 200
# An empty gzip member is only 20 bytes, but opening it takes as long as inflating this many.
_MEMBER_COST = 8 << 10
_CORRUPT = "the body is not what its Content-Encoding says"
_TOO_DENSE = f"the body inflates over {_MAX_RATIO} times"


class UnreadableCoding(InvalidRequestError):
    """The body's `Content-Encoding` is not one that can be inflated here."""


class Inflater:
    """Undoes gzip or deflate, a chunk at a time."""

    def __init__(self, coding: str) -> None:
        if coding.strip().lower() not in _ZLIB_CODINGS:
            raise UnreadableCoding("Content-Encoding must be gzip, deflate, zstd or identity")
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
        self._allowed = _FREE_BYTES

    @property
    def complete(self) -> bool:
        return self._member.eof

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """What `chunk` inflates to, in small pieces. Raises `InvalidRequestError`."""
        for start in range(0, len(chunk), _STEP_IN):
            rest, piece = chunk[start : start + _STEP_IN], b""
            self._allowed += _MAX_RATIO * len(rest)
            # A full piece may have left output behind in zlib, though all the input is used.
            while rest or (len(piece) == _STEP_OUT and not self.complete):
                yield (piece := self._step(rest))
                rest = self._member.unused_data or self._member.unconsumed_tail

    def _step(self, data: bytes) -> bytes:
        if self.complete:
            self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
            self._allowed -= _MEMBER_COST
        try:
            piece = self._member.decompress(data, _STEP_OUT)
        except zlib.error:
            raise InvalidRequestError(_CORRUPT) from None
        self._allowed -= len(piece)
        if self._allowed < 0:
            raise RequestTooLargeError(_TOO_DENSE)
        return piece


def too_large(limit: int) -> RequestTooLargeError:
    return RequestTooLargeError(f"the request body is over the limit of {limit:,} bytes")


def inflate_request(body: bytes, coding: str, limit: int) -> bytes:
    """The request's body as its reader will see it, if that is at most `limit` bytes."""
    if coding.strip().lower() == "zstd":
        return _inflate_zstd(body, limit)
    inflater, inflated = Inflater(coding), io.BytesIO()
    for piece in inflater.feed(body):
        inflated.write(piece)
        if inflated.tell() > limit:
            raise too_large(limit)
    if not inflater.complete:
        raise InvalidRequestError("the compressed body is cut short")
    return inflated.getvalue()


def _inflate_zstd(body: bytes, limit: int) -> bytes:
    most = min(limit, _FREE_BYTES + _MAX_RATIO * len(body))
    try:
        inflated = inflate_zstd(body, most)
    except ValueError:
        raise InvalidRequestError(_CORRUPT) from None
    if inflated is None:
        raise too_large(limit) if most == limit else RequestTooLargeError(_TOO_DENSE)
    return inflated
