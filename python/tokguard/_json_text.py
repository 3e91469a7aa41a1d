"""Editing a request that was given as JSON text."""

from __future__ import annotations

import json
from typing import Any

from ._errors import InvalidRequestError

_JSON_TEXT = (str, bytes, bytearray, memoryview)


def parsed(request: object) -> Any:
    """A request as objects that can be edited."""
    if not isinstance(request, _JSON_TEXT):
        return request
    try:
        return json.loads(request.lstrip("\ufeff") if isinstance(request, str) else bytes(request))
    except ValueError as error:  # the core does not decode what it does not count
        raise InvalidRequestError(f"not valid JSON ({type(error).__name__})") from None


def as_json_text(request: object) -> bytes:
    text = json.dumps(request, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


def in_form_of(original: object, edited: object) -> object:
    """An edited request as JSON text again, if the original was."""
    if not isinstance(original, _JSON_TEXT):
        return edited
    return as_json_text(edited).decode() if isinstance(original, str) else as_json_text(edited)
