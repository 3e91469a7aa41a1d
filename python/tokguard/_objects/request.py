"""A request whose objects mean different things in different places, as it would be sent."""

from __future__ import annotations

from typing import Any

from .._frameworks import Framework, framework_of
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


def translated_history(history: History) -> Any:
    """The request that holds `history`, with none of the framework's objects left in it."""
    request = history.holding([piece.message for piece in history.pieces])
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
            value = schemas.output_format(name, value, is_chat="messages" in body)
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
