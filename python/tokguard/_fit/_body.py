"""The list of messages in a request that the core has accepted, in any of its forms."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from .._errors import InvalidRequestError
from .._objects import plain

Request = dict[str, Any] | list[Any]

_FIELD = {"openai-responses": "input", "gemini": "contents"}
_GEMINI_WRAPPERS = ("generateContentRequest", "generate_content_request")


class Body:
    def __init__(self, request: object, api: str) -> None:
        self.request = _parsed(request)
        self.field = _FIELD.get(api, "messages")
        self._path: list[tuple[dict[str, Any], str]] = []
        value = self.request
        while isinstance(value, dict) and (key := self._key(value)):
            self._path.append((value, key))
            value = plain(value[key])
            if key == self.field:
                break
        self.messages: Sequence[Any] = value if isinstance(value, (list, tuple)) else ()
        """Empty for a single prompt, where there is nothing to drop."""

    def having(self, messages: Sequence[Any]) -> Request:
        """A new request, with these messages in place of its own."""
        if not self.messages:
            return dict(self.request) if isinstance(self.request, dict) else []
        value: Request = list(messages)
        for holder, key in reversed(self._path):
            value = {**holder, key: value}
        return value

    def _key(self, holder: dict[str, Any]) -> str | None:
        return next((key for key in (self.field, *_GEMINI_WRAPPERS) if holder.get(key)), None)


def _parsed(request: object) -> Any:
    if not isinstance(request, (str, bytes, bytearray, memoryview)):
        return plain(request)
    try:
        return json.loads(request.lstrip("\ufeff") if isinstance(request, str) else bytes(request))
    except ValueError as error:  # the core does not decode what it does not count
        raise InvalidRequestError(f"not valid JSON ({type(error).__name__})") from None
