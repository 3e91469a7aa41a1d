"""What part each message plays in a conversation. The five APIs' field names do not collide."""

from __future__ import annotations

from collections.abc import Sequence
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
_REPLY_FIELDS = frozenset({"type", "id", "functionCall", "function_call"})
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
    reasons: bool
    call_ids: Sequence[str]
    """The calls that it makes or answers, in the APIs that let other messages come between."""


def fields(value: object) -> dict[str, Any]:
    """The fields of a dict or an SDK object; any other value has none."""
    found = value if isinstance(value, dict) else plain(value)
    return found if isinstance(found, dict) else {}


def classify(message: object) -> Item:
    """The part that a message plays. The core has already found it well formed."""
    own = fields(message)
    content = own.get("content") or own.get("parts") or ()
    parts = [own]
    if not isinstance(content, str):
        content = plain(content)
        parts += map(fields, content if isinstance(content, (list, tuple)) else [content])

    reasons = answers = False
    call_ids = []
    for part in parts:
        kind = str(part.get("type"))
        reasons = reasons or kind in _REASONING_TYPES or _has(part, _REASONING_FIELDS)
        answers = answers or kind == "tool_result" or _has(part, _RESULT_FIELDS)
        found = part.get("call_id") or part.get("tool_use_id") or part.get("approval_request_id")
        if kind.endswith(("tool_use", "approval_request")):
            found = part.get("id")
        if isinstance(found, str):
            call_ids.append(found)
    return Item(_kind(own, answers), reasons, call_ids)


def _kind(own: dict[str, Any], answers: bool) -> Kind:
    role, kind = own.get("role"), str(own.get("type"))
    if isinstance(role, Enum):
        role = role.value
    if role in ("system", "developer") or kind == "compaction":
        return Kind.PINNED
    if role in ("assistant", "model"):
        return Kind.REPLY
    if answers or role in ("tool", "function"):
        return Kind.RESULT
    if role or own.get("parts"):
        return Kind.USER
    if kind.endswith(("_output", "_response")) and own.get("execution") != "server":
        return Kind.RESULT
    if _has(own, _REPLY_FIELDS):
        return Kind.REPLY
    return Kind.PINNED  # Gemini's SDK joins bare strings and parts into one user message


def _has(part: dict[str, Any], names: frozenset[str]) -> bool:
    return not names.isdisjoint(part) and any(map(part.get, names))
