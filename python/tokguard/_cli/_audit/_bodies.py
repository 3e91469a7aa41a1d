"""The body of a recorded request or response, however the recorder stored it."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from typing import Any

from ..._errors import InvalidRequestError
from ..._http.coding import inflate_request
from .._files import MAX_BYTES, InputError


def headers_of(message: Mapping[str, Any]) -> dict[str, str]:
    """The headers by their names in lower case. HAR has a list of them, and logs have an object."""
    headers = message.get("headers")
    if isinstance(headers, list):
        pairs = [(it.get("name"), it.get("value")) for it in headers if isinstance(it, dict)]
    else:
        pairs = list(headers.items()) if isinstance(headers, dict) else []
    return {str(name).lower(): str(value) for name, value in pairs}


def body_of(message: Mapping[str, Any]) -> Any:
    """Text, bytes or parsed JSON; `None` if there is no body, or it cannot be decoded."""
    content = message.get("postData", message.get("content"))
    if not isinstance(content, dict):  # claude-trace keeps a stream under `body_raw`
        return message.get("body") or message.get("body_raw")
    if not isinstance(text := content.get("text"), str):
        return None
    if content.get("encoding") == "base64":
        decode: Any = base64.b64decode
    elif content.get("_isBinary"):  # Polly.JS before version 6
        decode = bytes.fromhex
    else:
        return text
    try:
        # Polly.JS stores a JSON list of the chunks as they arrived, still compressed.
        data = b"".join(map(decode, json.loads(text) if text.startswith("[") else [text]))
    except (ValueError, TypeError, RecursionError):
        return None
    return _inflated(data, headers_of(message).get("content-encoding", ""))


def _inflated(data: bytes, coding: str) -> bytes:
    """Browsers store a body inflated and leave its header as it was, so the header may be stale."""
    if coding.strip().lower() == "br":
        return data if data.lstrip().startswith((b"{", b"data:", b"event:")) else _unbrotli(data)
    try:
        return inflate_request(data, coding, MAX_BYTES)
    except InvalidRequestError:  # there is no coding, or the body is not in it
        return data


def _unbrotli(data: bytes) -> bytes:
    try:
        import brotli

        return bytes(brotli.Decompressor().process(data, output_buffer_limit=MAX_BYTES))
    except (ModuleNotFoundError, TypeError):  # before 1.2, it could not limit its output
        raise InputError("a body is compressed with Brotli; run: pip install -U brotli") from None
    except brotli.error:
        return data
