"""What part each message plays in a conversation. The five APIs' field names do not collide."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from ._objects import Json, fields, plain

# A block that is reasoning has one of these types, or one of Gemini's and Converse's marks.
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
_REASONING_MARKS = frozenset({"thought", "reasoningContent"})
# Reasoning beside other content, in a Chat message or a Gemini part.
_REASONING_FIELDS = frozenset(
    {
        *("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks"),
        *("thoughtSignature", "thought_signature"),
    }
)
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


def classify(message: object) -> Item:
    """The part that a message plays. Whether it is well formed is the core's business."""
    own, *_ = parts = parts_of(message)
    reasons = answers = False
    call_ids = []
    for part in parts:
        kind = str(part.get("type"))
        reasons = reasons or _is_reasoning(part) or _has(part, _REASONING_FIELDS)
        answers = answers or kind == "tool_result" or _has(part, _RESULT_FIELDS)
        found = part.get("call_id") or part.get("tool_use_id") or part.get("approval_request_id")
        if kind.endswith(("tool_use", "approval_request")):
            found = part.get("id")
        if isinstance(found, str):
            call_ids.append(found)
    return Item(_kind(own, answers), reasons, call_ids)


def parts_of(message: object) -> list[Json]:
    """The fields of a message, then those of each of its blocks."""
    own = fields(message)
    content = own.get("content") or own.get("parts") or ()
    if isinstance(content, str):
        return [own]
    content = plain(content)
    return [own, *map(fields, content if isinstance(content, (list, tuple)) else [content])]


def without_reasoning(parts: list[Any]) -> list[Any]:
    """Messages or blocks, as plain data, less all the reasoning in them."""
    return [_bare(part) for part in parts if not _is_reasoning(fields(part))]


def _bare(part: object) -> object:
    if not isinstance(part, dict):
        return part
    bare = {key: value for key, value in part.items() if key not in _REASONING_FIELDS}
    for key in ("content", "parts"):
        if isinstance(bare.get(key), list):
            bare[key] = without_reasoning(bare[key])
    return bare


def _is_reasoning(part: Json) -> bool:
    return part.get("type") in _REASONING_TYPES or _has(part, _REASONING_MARKS)


def _kind(own: Json, answers: bool) -> Kind:
    role, kind = own.get("role"), str(own.get("type"))
    if isinstance(role, Enum):
        role = role.value
    if role in ("system", "developer") or kind == "compaction":
        return Kind.PINNED
    # A result in an assistant's message is a server tool's, but Gemini takes one in any role.
    if role == "assistant" or (role == "model" and not answers):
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


def _has(part: Json, names: frozenset[str]) -> bool:
    return not names.isdisjoint(part) and any(map(part.get, names))
