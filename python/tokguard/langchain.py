"""A `token_counter` for LangChain's `trim_messages`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    FunctionMessage,
    MessageLikeRepresentation,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)

from . import estimate

__all__ = ["token_counter"]

_MEDIA = {"image": "image", "audio": "input_audio", "video": "input_video", "file": "file"}


def token_counter(
    model: str | None = None, *, method: str = "auto"
) -> Callable[[Iterable[MessageLikeRepresentation]], int]:
    """A function from messages to their estimate's `upper`, the figure that `check` goes by."""

    def count(messages: Iterable[MessageLikeRepresentation]) -> int:
        if isinstance(messages, (str, BaseMessage)):  # either would be iterated in pieces
            messages = [messages]
        chat = [_message(message) for message in convert_to_messages(messages)]
        return estimate(chat, model=model, api="openai-chat", method=method).upper if chat else 0

    count(["?"])  # so that a bad argument is reported here, and not from deep inside a chain
    return count


# LangChain's `convert_to_openai_messages` refuses what OpenAI would, such as a video or a linked
# file, and repeats some tool calls.
def _message(message: BaseMessage) -> dict[str, Any]:
    blocks = [_block(block) for block in message.content_blocks]
    fields: dict[str, Any] = {"role": "user", "name": message.name, "content": blocks}
    if isinstance(message, SystemMessage):
        fields["role"] = "system"
    elif isinstance(message, (ToolMessage, FunctionMessage)):
        fields |= {
            "role": "tool",
            "name": None,
            "tool_call_id": getattr(message, "tool_call_id", ""),
        }
    elif isinstance(message, AIMessage):
        calls = [_call(call) for call in (*message.tool_calls, *message.invalid_tool_calls)]
        ids = {call["id"] for call in calls} - {None}
        rest = [block for block in blocks if block.get("call_id", block.get("id")) not in ids]
        fields |= {"role": "assistant", "content": rest, "tool_calls": calls}
        if not calls:  # some integrations repeat a tool call in the older field
            fields["function_call"] = message.additional_kwargs.get("function_call")
    return fields


def _call(call: Mapping[str, Any]) -> dict[str, Any]:
    arguments = call["args"]
    if isinstance(arguments, dict):
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    return {"id": call["id"], "function": {"name": call["name"], "arguments": arguments}}


def _block(block: Mapping[str, Any]) -> Mapping[str, Any]:
    """One of LangChain's standard blocks, as a provider spells it."""
    kind, extras = block["type"], block.get("extras") or {}
    if kind == "non_standard":
        original: Mapping[str, Any] = block["value"]
        if original.get("type") == "media":  # Gemini's
            return {
                "type": "file",
                "media_type": original.get("mime_type"),
                "data": original.get("data"),
            }
        return original
    if kind == "reasoning" and extras.get("encrypted_content"):
        return {"type": "redacted_thinking", "data": extras["encrypted_content"]}
    if kind == "reasoning":
        return {"type": "thinking", "thinking": block.get("reasoning")}
    if kind == "text-plain" and "text" in block:
        return {"type": "text", "text": block["text"]}
    if kind in _MEDIA or kind == "text-plain":
        return {
            "type": _MEDIA.get(kind, "file"),
            "media_type": block.get("mime_type"),
            "data": block.get("base64"),
            "url": block.get("url"),
            "detail": extras.get("detail"),
        }
    return block
