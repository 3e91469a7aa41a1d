"""Paths, open files and PIL images, which the SDKs take as media."""

from __future__ import annotations

import io
import os
import sys
from typing import IO, Any

from .._errors import NotJsonError, RequestTooLargeError, TokguardError

# The core's limit on a whole request.
_MAX_BYTES = 256 << 20


def is_file(value: object) -> bool:
    # `tempfile` wraps its files in a class that is no `IOBase`.
    return isinstance(value, (os.PathLike, io.IOBase)) or isinstance(
        getattr(value, "file", None), io.IOBase
    )


def file_bytes(file: Any) -> bytes:
    """What is at a path, or in the rest of an open file, which is left where it was."""
    try:
        if not isinstance(file, os.PathLike):
            return _rest(file)
        if not os.path.isfile(file):  # opening a pipe would wait for its writer
            raise NotJsonError("a path in the request is not that of a file")
        with open(file, "rb") as opened:
            return _rest(opened)
    except TokguardError:
        raise
    except (OSError, ValueError) as error:
        name = type(error).__name__
        raise NotJsonError(f"a file in the request cannot be read ({name})") from error


def _rest(file: IO[Any]) -> bytes:
    if not file.seekable():
        raise NotJsonError("counting a stream that cannot seek would use it up; pass bytes")
    start = file.tell()
    try:
        size = file.seek(0, os.SEEK_END) - start
        if size > _MAX_BYTES:
            raise RequestTooLargeError(f"a file in the request is over {_MAX_BYTES >> 20} MiB")
        file.seek(start)
        data = file.read(max(size, 0))
    finally:
        file.seek(start)
    return data.encode() if isinstance(data, str) else bytes(data)


def is_image(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def image_part(image: Any) -> dict[str, Any]:
    """The Gemini part for a PIL image. Only its size sets the price, so a blank one stands in,
    which is far quicker to encode."""
    blank = io.BytesIO()
    sys.modules["PIL.Image"].new("1", image.size).save(blank, "PNG", compress_level=1)
    return {"inlineData": {"mimeType": "image/png", "data": blank.getvalue()}}
