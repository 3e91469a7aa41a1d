"""What a conversation stores: its setup and its messages, as plain copies."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from .. import _core
from .._errors import InvalidRequestError
from .._frameworks.history import history_of
from .._objects import plain, snapshot
from .._objects.request import with_plain_setup
from .._usage import Usage


class DetectedApi(NamedTuple):
    """The API that a history is written for."""

    api: str
    is_certain: bool
    """If false, `api` is a guess, which a later message may overrule."""


class Setup(NamedTuple):
    """What comes before the first message."""

    given: dict[str, Any]
    """`system` and `tools`, each only if there is one."""
    api: str | None
    """The API that the caller named, if any."""
    model: str
    usual_api: str
    """The API that the model's messages are taken to be for when they show no sign of any."""


class Node(NamedTuple):
    """A stored message. It holds only its parent's id, so that no copy or pickle has to recurse."""

    items: list[Any]
    """One message, or the items of one reply."""
    parent: Hashable | None
    usage: Usage | None
    own_api: str | None
    """The API that only this message could be for, if there is one."""
    shape: DetectedApi
    """The API of the history, up to and including this message."""


def setup_of(
    system: object, tools: object, api: str | None, model: str
) -> tuple[Setup, DetectedApi]:
    system, tools = with_plain_setup({"system": system, "tools": tools}).values()
    tools = plain(tools)
    listed = tools if isinstance(tools, (list, tuple)) else [] if tools is None else [tools]
    if not all(isinstance(plain(tool), dict) for tool in listed):
        raise TypeError("tools must be a list of tool definitions, each a dict or an SDK object")
    given = {key: value for key, value in (("system", system), ("tools", tools)) if plain(value)}
    shown = _core.apis_of_setup(given, model)  # refuses oversize input before it is copied
    certain = shown.get("tools") if api is None else api
    usual_api = _core.api_of_messages([], model)[0]
    guess = shown.get("system") or usual_api
    shape = DetectedApi(guess, False) if certain is None else DetectedApi(certain, True)
    return Setup(snapshot(given), api, model, usual_api), shape


def node_of(
    message: object, parent: Hashable | None, usage: Usage | None, before: DetectedApi, setup: Setup
) -> Node:
    """`before` is the API of the history up to `parent`."""
    items = [message] if type(message) is dict else _items_of(message, parent)
    api, is_certain = _core.api_of_messages(items, setup.model)  # also refuses oversize input
    shape = before
    if not before.is_certain and (is_certain or api != setup.usual_api):
        shape = DetectedApi(api, is_certain)
    return Node(snapshot(items), parent, usage, api if is_certain else None, shape)


def _items_of(message: object, parent: Hashable | None) -> list[Any]:
    if (history := history_of(message)) is not None:
        # Instructions are sent once, however many messages repeat them.
        pieces = history.pieces if parent is None else history.pieces[history.first_piece :]
        message = [piece.message for piece in pieces]
    message = plain(message)
    items = list(message) if isinstance(message, (list, tuple)) else [message]
    if not all(isinstance(plain(item), dict) for item in items):
        raise TypeError(
            "a message must be a dict, such as {'role': 'user', 'content': 'Hi'}, an SDK object "
            "or a list of those"
        )
    if not items:
        raise InvalidRequestError("the list of items is empty", "message")
    return items
