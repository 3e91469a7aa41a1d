"""Translates a request whose objects mean different things in different places."""

from __future__ import annotations

from typing import Any

from .._frameworks import Framework, Piece, framework_of, framework_of_class
from .._frameworks.history import History, history_of
from . import schemas, tools
from .members import member
from .values import plain

# Options of the SDK's HTTP client, which are not sent.
_CLIENT_OPTIONS = ("timeout", "httpOptions", "http_options")


def translated(request: object) -> tuple[object, str | None]:
    """What the core can read in place of `request`, and its API if a framework decides that."""
    if (history := history_of(request)) is not None:
        return translated_history(history), history.framework.API
    body = plain(request)
    return with_plain_setup(body) if isinstance(body, dict) else request, None


class Translator:
    """Translates a request that holds a framework's history, from any of its messages on."""

    def __init__(self, framework: Framework, body: Any, messages: list[Any]) -> None:
        self._framework, self._body, self._messages = framework, body, messages
        self.api = framework.API
        self._instructions = next(filter(None, map(framework.instructions, messages[::-1])), None)
        instructions = self._instructions and self._instructions.message["content"]
        self.context = f"{framework.NAME} {instructions}"
        """Everything but the messages themselves that their translation depends on."""

    def translate(self, start: int, cut: int) -> tuple[object, int]:
        """Translates the messages from `start` on. Also returns where the one at `cut` landed."""
        before = History(self._framework, self._body, self._messages[start:cut])
        after = History(self._framework, self._body, self._messages[cut:])
        pieces = [self._instructions] if self._instructions and start == 0 else []
        pieces += before.pieces[before.first_piece :]
        index = len(pieces)
        pieces += after.pieces[after.first_piece :]
        return _holding(after, pieces), index


def translator_of(request: Any, key: str | None) -> Translator | None:
    """`key` is that of the request's list of messages, or `None` if the request is that list."""
    messages = list(request if key is None else request[key])
    frameworks = {*map(framework_of_class, {*map(type, messages)})}
    match [framework for framework in frameworks if framework is not None]:
        case [framework] if key in (None, framework.MESSAGES_KEY):
            return Translator(framework, None if key is None else request, messages)
    return None


def translated_history(history: History) -> Any:
    """The request that holds `history`, with none of the framework's objects left in it."""
    return _holding(history, history.pieces)


def _holding(history: History, pieces: list[Piece]) -> Any:
    request = history.holding([piece.message for piece in pieces])
    return with_plain_setup(request, history.framework) if isinstance(request, dict) else request


def with_plain_setup(body: dict[str, Any], framework: Framework | None = None) -> dict[str, Any]:
    """`body` with its tools, schemas and system prompt as plain values."""
    is_gemini = "contents" in body
    found = {}
    for name, value in body.items():
        if name in _CLIENT_OPTIONS:
            continue
        if name == "tools":
            value = tools.definitions(value, framework, is_gemini)
        elif name in ("config", "generationConfig", "generation_config"):
            value = _gemini_config(value)
        elif name == "system" and (maker := framework_of(value)) is not None:
            value = [block for piece in maker.pieces(value) for block in _blocks(piece.message)]
        elif schemas.is_type(value):
            value = schemas.output_format(name, value, "messages" in body)
        found[name] = value
    return found


def _blocks(message: dict[str, Any]) -> list[Any]:
    content = message["content"]
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _gemini_config(config: object) -> object:
    members = plain(config)
    if not isinstance(members, dict):
        return config
    found = {name: value for name, value in members.items() if name not in _CLIENT_OPTIONS}
    for name in found.keys() & {"tools", "responseSchema", "response_schema"}:
        own = member(config, name)
        if name == "tools":
            found[name] = tools.definitions(own, None, is_gemini=True)
        elif schemas.is_type(own):
            found[name] = schemas.gemini_schema(own)
    return found
