"""A message as a conversation keeps it. What it costs is the core's business."""

from __future__ import annotations

from ._objects import Json
from ._roles import Kind, classify, parts_of, without_reasoning

# A label is the `type` of a message or block, or one of its keys: lower case, with no underscores.
_TOOL_CALL_ENDINGS = ("call", "calls", "tooluse")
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
        roles = [classify(item) for item in items]
        self.items = items
        self.is_reply = roles[-1].kind is Kind.REPLY
        self.opens_turn = roles[-1].kind is Kind.USER
        self.reasons = any(role.reasons for role in roles)
        labels = _labels(items)
        self.calls_tool = any(each.endswith(_TOOL_CALL_ENDINGS) for each in labels - _SERVER_TOOLS)
        self.ran_tools = not labels.isdisjoint(_SERVER_TOOLS)

    def without_reasoning(self) -> list[Json]:
        return without_reasoning(self.items) if self.reasons else self.items


def _labels(items: list[Json]) -> set[str]:
    return {
        str(value if key == "type" else key).replace("_", "").lower()
        for item in items
        for part in parts_of(item)
        for key, value in part.items()
        if value
    }
