"""LangChain's messages as those of Chat Completions, one for one.

LangChain's `convert_to_openai_messages` refuses what OpenAI would, such as a video or a linked
file, repeats some tool calls, and has no way back.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    FunctionMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.utils.function_calling import convert_to_openai_tool

from .._errors import InvalidRequestError
from . import Items, Json, Outcomes, Piece, aligned, changed_arguments, chat_call
from .langchain_blocks import edited_item, translated_block

NAME, API, MESSAGES_KEY = "LangChain", "openai-chat", "messages"

# Integrations repeat a call as a block of the content. Each kind has its own key for the arguments.
_ARGUMENTS_KEYS = {
    "tool_use": "input",
    "function_call": "arguments",
    "custom_tool_call": "input",
    "tool_call": "args",
    "tool_call_chunk": "args",
    "invalid_tool_call": "args",
}
# The members of `additional_kwargs` that are sent as those of a Chat message.
_SENT_AS_THEY_ARE = (
    "refusal",
    "audio",
    "reasoning_content",
    "reasoning_details",
    "thinking_blocks",
)
_ROLES = {
    AIMessage: "assistant",
    HumanMessage: "user",
    SystemMessage: "system",
    FunctionMessage: "function",
}
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode
_OPENAI_ITEM_IDS = "__openai_function_call_ids__"
_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"


def pieces(given: Any) -> list[Piece]:
    message = _as_message(given)
    piece = Piece({**_speaker(message), "content": message.content})
    piece.inner_paths[".content"] = ".content"
    if isinstance(message.content, list):
        places = _places(message)
        piece.items = [message.content[place] for place in places]
        piece.message["content"] = [translated_block(item) for item in piece.items]
        piece.inner_paths |= {f".content[{i}]": f".content[{at}]" for i, at in enumerate(places)}
    if isinstance(message, AIMessage):
        _add_reply(piece, message)
    return [piece]


def instructions(message: object) -> None:
    return None


def rebuilt(given: Any, outcomes: Outcomes, items: Items) -> BaseMessage | None:
    [(piece, new)] = outcomes
    if new is None:
        return None
    message, old = _as_message(given), piece.message
    if new["content"] is not old["content"]:
        content = _content(message, old["content"], new["content"], items)
        message = message.model_copy(update={"content": content})
    if isinstance(message, AIMessage):
        for index, arguments in changed_arguments(old, new).items():
            message = _with_arguments(message, index, arguments)
        if new.get("function_call") is not old.get("function_call"):
            extra = {**message.additional_kwargs, "function_call": new["function_call"]}
            message = message.model_copy(update={"additional_kwargs": extra})
        if removed := old.keys() - new.keys():  # reasoning
            extra = {k: v for k, v in message.additional_kwargs.items() if k not in removed}
            message = message.model_copy(update={"additional_kwargs": extra})
    return message


def user_message(text: str) -> BaseMessage:
    return HumanMessage(text)


def tool(tool: Any) -> Json:
    try:
        return convert_to_openai_tool(tool)
    except ValueError as error:
        raise InvalidRequestError(f"a {type(tool).__name__} is not a tool", "tools") from error


def _as_message(given: Any) -> BaseMessage:
    """LangChain also takes a string, a dict or a pair of a role and a text."""
    try:
        return given if isinstance(given, BaseMessage) else convert_to_messages([given])[0]
    except (ValueError, NotImplementedError):  # their texts quote the message
        raise InvalidRequestError(f"a {type(given).__name__} is not a message") from None


def _speaker(message: BaseMessage) -> Json:
    if isinstance(message, ToolMessage):
        return {"role": "tool", "tool_call_id": message.tool_call_id}
    role = _role_of(type(message))
    if role is None and isinstance(message, ChatMessage):
        role = {"human": "user", "ai": "assistant"}.get(message.role, message.role)
    if role is None:
        raise InvalidRequestError(f"a {type(message).__name__} is not a message for a model")
    name = message.name or message.additional_kwargs.get("name")
    return {"role": role, "name": name} if name else {"role": role}


@lru_cache(maxsize=64)
def _role_of(cls: type) -> str | None:
    return next((role for kind, role in _ROLES.items() if issubclass(cls, kind)), None)


def _calls(message: BaseMessage) -> list[Mapping[str, Any]]:
    if isinstance(message, AIMessage):
        return [*message.tool_calls, *message.invalid_tool_calls]
    return []


def _call_id(item: object) -> object:
    """The id of the call that an item of a message's content repeats."""
    if isinstance(item, dict) and item.get("type") in _ARGUMENTS_KEYS:
        return item.get("call_id", item.get("id"))
    return None


def _places(message: BaseMessage) -> list[int]:
    """The indices of the content's items, but for those that repeat a call."""
    ids = {call["id"] for call in _calls(message)} - {None}
    return [index for index, item in enumerate(message.content) if _call_id(item) not in ids]


def _item_ids(message: AIMessage) -> dict[object, str | None]:
    """The id under which OpenAI stored each call. Each of LangChain's formats has its own place."""
    ids = dict(message.additional_kwargs.get(_OPENAI_ITEM_IDS, ()))
    content: list[Any] = message.content if isinstance(message.content, list) else []
    for item in content:
        if (call_id := _call_id(item)) is not None:
            extras = item.get("extras") or {}
            ids[call_id] = item.get("id") if "call_id" in item else extras.get("item_id")
    return ids


def _add_reply(piece: Piece, message: AIMessage) -> None:
    fields, extra = piece.message, message.additional_kwargs
    item_ids = _item_ids(message)
    for index, call in enumerate(_calls(message)):
        arguments = call["args"]
        if isinstance(arguments, dict):
            arguments = _as_json(arguments)
        sent = chat_call(call["id"], call["name"], arguments, item_ids.get(call["id"]))
        if signature := extra.get(_GEMINI_SIGNATURES, {}).get(call["id"]):
            sent["extra_content"] = {"google": {"thought_signature": signature}}
        fields.setdefault("tool_calls", []).append(sent)
        invalid = index - len(message.tool_calls)
        own = f".tool_calls[{index}]" if invalid < 0 else f".invalid_tool_calls[{invalid}]"
        piece.inner_paths[f".tool_calls[{index}]"] = own
    if not extra:
        return
    fields |= {key: extra[key] for key in _SENT_AS_THEY_ARE if extra.get(key)}
    if "tool_calls" not in fields and extra.get("function_call"):  # else it repeats a call
        fields["function_call"] = extra["function_call"]
    # LangChain's first format for the Responses API has these items beside the content.
    reasoning = extra.get("reasoning")
    if isinstance(reasoning, str):
        fields["reasoning"] = reasoning
    beside = [{"type": "reasoning", **reasoning}] if isinstance(reasoning, dict) else []
    if beside := [*beside, *extra.get("tool_outputs", ())]:
        fields["thinking_blocks"] = [translated_block(item) for item in beside]


def _content(message: BaseMessage, old: Any, new: Any, items: Items) -> Any:
    if isinstance(new, str):
        return new
    if isinstance(message, AIMessage):
        new = list(aligned(old, new))
    elif isinstance(old, str) or len(old) != len(new):  # it has taken in another message
        return [items.get(id(block), block) for block in new]
    content: list[Any] = list(message.content)
    for place, was, now in zip(_places(message), old, new, strict=True):
        if now is not was:
            content[place] = None if now is None else edited_item(content[place], was, now)
    return [item for item in content if item is not None]


def _with_arguments(message: AIMessage, index: int, text: str) -> AIMessage:
    """Sets a call's arguments in every place that has them, since integrations differ in which
    they send."""
    call = _calls(message)[index]
    value = json.loads(text) if isinstance(call["args"], dict) else text

    def edited(holder: Any, key: str) -> Any:
        new = {key: text if isinstance(holder.get(key), str) else value}
        return {**holder, **new, **({"partial_json": text} if "partial_json" in holder else {})}

    def is_copy(id: object) -> bool:
        return id is not None and id == call["id"]

    update: Json = {
        name: [
            edited(each, "args") if each is call or is_copy(each["id"]) else each
            for each in getattr(message, name)
        ]
        for name in ("tool_calls", "invalid_tool_calls", "tool_call_chunks")
        if hasattr(message, name)
    }
    if isinstance(message.content, list):
        content: list[Any] = message.content
        update["content"] = [
            edited(item, _ARGUMENTS_KEYS[item["type"]]) if is_copy(_call_id(item)) else item
            for item in content
        ]
    extra = update["additional_kwargs"] = dict(message.additional_kwargs)
    if extra.get("tool_calls"):
        extra["tool_calls"] = [
            {**each, "function": edited(each["function"], "arguments")}
            if is_copy(each.get("id")) and "function" in each
            else each
            for each in extra["tool_calls"]
        ]
    if (extra.get("function_call") or {}).get("name") == call["name"]:
        extra["function_call"] = edited(extra["function_call"], "arguments")
    return message.model_copy(update=update)
