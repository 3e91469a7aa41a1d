"""The messages and tools of agent frameworks, translated into a provider's shape and back.

Each framework has a module here, which is imported only once one of its objects has been seen.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from typing import Any, Protocol, cast

Json = dict[str, Any]

# Each framework's package, and its module here.
MODULES = {"langchain_core": "langchain", "pydantic_ai": "pydantic_ai", "agents": "openai_agents"}
# The blocks that the core reads as reasoning.
_REASONING = (
    "thinking",
    "redacted_thinking",
    "thought",
    "reasoning.text",
    "reasoning.summary",
    "reasoning.encrypted",
)


@dataclass(slots=True)
class Piece:
    """One message in a provider's shape, made from all or part of a framework's message."""

    message: Json
    path: str = ""
    """Where it is from inside that message, such as `.parts[1]`."""
    inner_paths: dict[str, str] = field(default_factory=dict)
    """Where each of its members is from, by that member's path here, such as `.content[0]`."""
    items: Sequence[object] = ()
    """The caller's object for each block of its content."""
    is_pinned: bool = False
    """Whether trimming must leave it as it is, because the framework reads it again."""


# Each piece of a message, and what trimming left of it: the same dict, a new one or nothing.
Outcomes = list[tuple[Piece, Json | None]]
# The caller's object for each translated block, by the block's `id`.
Items = Mapping[int, object]


class Framework(Protocol):
    """What each of the modules provides."""

    NAME: str
    API: str
    """The shape that its messages are translated into."""
    MESSAGES_KEY: str

    def pieces(self, message: Any) -> list[Piece]:
        """A message in the provider's shape."""

    def instructions(self, message: Any) -> Piece | None:
        """A system prompt that a message carries, of which only the latest is sent."""

    def rebuilt(self, message: Any, outcomes: Outcomes, items: Items) -> object | None:
        """A copy of an edited message, or `None` if nothing is left of it."""

    def user_message(self, text: str) -> object:
        """A new message from the user."""

    def tool(self, tool: Any) -> Json:
        """The definition of one of its tools, or of a function."""


def framework_of(value: object) -> Framework | None:
    """The framework that defines the class of `value`, or one of its bases."""
    return framework_of_class(cast("Hashable", type(value)))


@lru_cache(maxsize=1024)
def framework_of_class(cls: type) -> Framework | None:
    for base in cls.__mro__:
        package = base.__module__.partition(".")[0]
        # Many applications have a package of their own that is called `agents`.
        if package == "agents" and not hasattr(sys.modules.get(package), "RunContextWrapper"):
            continue
        if package in MODULES:
            return cast("Framework", import_module(f".{MODULES[package]}", __name__))
    return None


def chat_call(id: str | None, name: str | None, arguments: object, item_id: str | None) -> Json:
    """A tool call as Chat Completions has it.

    `item_id` is the id under which the Responses API stored it. Trimming leaves such a call whole.
    """
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {**call, "item_id": item_id} if item_id else call


def changed_arguments(old: Json, new: Json) -> dict[int, str]:
    """The new arguments of each call that differs between two Chat messages, by its index."""
    calls = zip(old.get("tool_calls", ()), new.get("tool_calls", ()), strict=True)
    return {i: now["function"]["arguments"] for i, (was, now) in enumerate(calls) if now is not was}


def aligned(old: list[Any], new: list[Any]) -> Iterator[Any]:
    """What trimming left of each block of a reply: itself, an edited one, or `None`.

    Only reasoning is ever removed, and all of a reply's reasoning goes at once.
    """
    left = iter(new)
    for block in old:
        is_reasoning = isinstance(block, dict) and block.get("type") in _REASONING
        yield None if is_reasoning and len(new) < len(old) else next(left)
