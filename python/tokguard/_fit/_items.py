"""What part each message plays in a conversation. The five APIs' field names do not collide."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto
from typing import Any, NamedTuple

from .._objects import plain

_REASONING_FIELDS = frozenset(
    {
        *("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks"),  # Chat
        *("thought", "thoughtSignature", "thought_signature"),  # Gemini
        "reasoningContent",  # Converse
    }
)
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
_CALL_FIELDS = frozenset({"functionCall", "function_call"})
_RESULT_FIELDS = frozenset({"functionResponse", "function_response", "toolResult"})


class Kind(Enum):
    PINNED = auto()
    """Never dropped: instructions, or a summary that stands for earlier turns."""
    USER = auto()
    REPLY = auto()
    """Anything that the model wrote: text, reasoning or a tool call."""
    RESULT = auto()
    """Holds a tool's result, whatever its role."""


class Item(NamedTuple):
    kind: Kind
    reasons: bool = False
    call_ids: tuple[str, ...] = ()
    """The calls that it makes or answers, in the APIs that let other messages come between."""


def fields(value: object) -> dict[str, Any]:
    """The fields of a dict or an SDK object; any other value has none."""
    found = value if isinstance(value, dict) else plain(value)
    return found if isinstance(found, dict) else {}


def classify(message: object) -> Item:
    """The part that a message plays. The core has already found it well formed."""
    own = fields(message)
    content = plain(own.get("content") or own.get("parts"))
    listed = content if isinstance(content, (list, tuple)) else [content]
    parts = [own, *map(fields, listed)]
    given = {name for part in parts for name, value in part.items() if value}
    types = [part.get("type") for part in parts]
    return Item(
        _kind(own, given, types),
        reasons=bool(given & _REASONING_FIELDS) or any(t in _REASONING_TYPES for t in types),
        call_ids=tuple(found for found in _call_ids(parts) if isinstance(found, str)),
    )


def _kind(own: dict[str, Any], given: set[str], types: list[object]) -> Kind:
    role, kind = plain(own.get("role")), str(own.get("type"))
    if role in ("system", "developer") or kind == "compaction":
        return Kind.PINNED
    if role in ("assistant", "model"):
        return Kind.REPLY
    if role in ("tool", "function") or "tool_result" in types or given & _RESULT_FIELDS:
        return Kind.RESULT
    if role or "parts" in given:
        return Kind.USER
    if kind.endswith(("_output", "_response")) and own.get("execution") != "server":
        return Kind.RESULT
    if given & {"type", "id", *_CALL_FIELDS}:
        return Kind.REPLY
    return Kind.PINNED  # Gemini's SDK joins bare strings and parts into one user message


def _call_ids(parts: list[dict[str, Any]]) -> Iterable[object]:
    for part in parts:
        if str(part.get("type")).endswith(("tool_use", "approval_request")):
            yield part.get("id")
        else:
            yield part.get("call_id") or part.get("tool_use_id") or part.get("approval_request_id")
