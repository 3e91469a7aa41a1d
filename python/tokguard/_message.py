"""What part a message plays in a conversation, in any of the five APIs' shapes.

What it costs is the core's business.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ._errors import RequestTooLargeError
from ._objects import plain

Json = dict[str, Any]

_MAX_DEPTH = 200
_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_BLOCK_LISTS = ("content", "parts")

# A kind is the `type` of a message or block, or one of its keys: lower case, with no underscores.
_REASONING_BLOCKS = frozenset(
    {"thinking", "redactedthinking", "reasoning", "reasoningcontent", "thought"}
)
_REASONING_KEYS = frozenset(
    {"reasoning", "reasoningcontent", "reasoningdetails", "thinkingblocks", "thoughtsignature"}
)
_TOOL_CALL_ENDINGS = ("call", "calls", "tooluse")
_TOOL_RESULTS = frozenset({"toolresult", "functionresponse"})
_SERVER_TOOLS = frozenset(
    {
        "codeexecutionresult",
        "codeinterpretercall",
        "executedtools",
        "filesearchcall",
        "imagegenerationcall",
        "mcpcall",
        "mcptooluse",
        "servertooluse",
        "websearchcall",
    }
)


class Message:
    """One message, or the items of one Responses reply, as plain data."""

    __slots__ = ("calls_tool", "is_reply", "items", "opens_turn", "ran_tools", "reasons")

    def __init__(self, items: list[Json]) -> None:
        kinds = set(_all_kinds(items))
        role = _role(items[-1])
        self.items = items
        self.is_reply = role == "assistant"
        self.opens_turn = role == "user" and kinds.isdisjoint(_TOOL_RESULTS)
        self.calls_tool = any(kind.endswith(_TOOL_CALL_ENDINGS) for kind in kinds - _SERVER_TOOLS)
        self.ran_tools = not kinds.isdisjoint(_SERVER_TOOLS)
        self.reasons = not kinds.isdisjoint(_REASONING_BLOCKS | _REASONING_KEYS)

    def without_reasoning(self) -> list[Json]:
        if not self.reasons:
            return self.items
        return [_bare(item) for item in self.items if item.get("type") != "reasoning"]


def snapshot(value: object, depth: int = 0) -> Any:
    """A copy as plain dicts and lists, which later changes to `value` do not reach."""
    if type(value) in _SCALARS:
        return value
    if depth > _MAX_DEPTH:
        raise RequestTooLargeError(f"the request is over {_MAX_DEPTH} levels deep, or has a cycle")
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    if not isinstance(value, (dict, list, tuple, str, int, float)):
        value = plain(value)
    if isinstance(value, dict):
        return {key: snapshot(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [snapshot(item, depth + 1) for item in value]
    return value


def _role(item: Json) -> object:
    role, kind = item.get("role"), item.get("type")
    if role:
        return "assistant" if role == "model" else role
    if not isinstance(kind, str):
        return "user"  # Gemini's default
    return "tool" if kind.endswith(("_output", "_response")) else "assistant"


def _kind(name: object) -> str:
    return str(name).replace("_", "").lower()


def _kinds(block: object) -> set[str]:
    if not isinstance(block, dict):
        return set()
    return {_kind(value if key == "type" else key) for key, value in block.items() if value}


def _all_kinds(items: list[Json]) -> Iterator[str]:
    for item in items:
        yield from _kinds(item)
        for key in _BLOCK_LISTS:
            if isinstance(item.get(key), list):
                for block in item[key]:
                    yield from _kinds(block)


def _bare(item: Json) -> Json:
    bare = {key: value for key, value in item.items() if _kind(key) not in _REASONING_KEYS}
    for key in _BLOCK_LISTS:
        if isinstance(bare.get(key), list):
            kept = (block for block in bare[key] if _kinds(block).isdisjoint(_REASONING_BLOCKS))
            bare[key] = [_unsigned(block) for block in kept]
    return bare


def _unsigned(block: object) -> object:
    if not isinstance(block, dict):
        return block
    return {key: value for key, value in block.items() if _kind(key) != "thoughtsignature"}
