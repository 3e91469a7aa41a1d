"""pydantic-ai's messages as those of Chat Completions: one for a response, and one for each part
of a request."""

from __future__ import annotations

import json
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

from pydantic_ai.messages import ModelRequest, ModelResponse, UserPromptPart
from pydantic_ai.tools import Tool, ToolDefinition
from pydantic_core import to_jsonable_python

from .._errors import InvalidRequestError
from . import Items, Json, Outcomes, Piece, aligned, changed_arguments, chat_call

NAME, API, MESSAGES_KEY = "pydantic-ai", "openai-chat", "messages"

# Parts that record the agent's state, and have no text for the model.
_RECORDS = ("capability-load-delta", "model-settings-delta", "instruction-baseline")
# The results from which pydantic-ai works out what has been loaded.
_LOADING_TOOLS = ("tool-search", "capability-load")
_LINKS = {"image-url": "image", "audio-url": "audio", "video-url": "video", "document-url": "file"}


def pieces(message: Any) -> list[Piece]:
    if isinstance(message, ModelResponse):
        return [_reply(message)]
    if not isinstance(message, ModelRequest):
        raise InvalidRequestError(f"a {type(message).__name__} is not a message")
    return [_request_piece(part, index) for index, part in _sent_parts(message)]


def instructions(message: object) -> Piece | None:
    if not (isinstance(message, ModelRequest) and message.instructions):
        return None
    return Piece({"role": "system", "content": message.instructions}, ".instructions")


def rebuilt(message: Any, outcomes: Outcomes, items: Items) -> object | None:
    if isinstance(message, ModelResponse):
        [(piece, new)] = outcomes
        return new and _edited_reply(message, piece.message, new)
    parts: list[Any] = list(message.parts)
    for (index, part), (piece, new) in zip(_sent_parts(message), outcomes, strict=True):
        if new is None:
            parts[index] = None
        elif new is not piece.message:
            parts[index] = _edited_part(part, new["content"], items)
    parts = [part for part in parts if part is not None]
    return replace(message, parts=parts) if parts else None


def user_message(text: str) -> object:
    # With the time of day, no two trims of one history would be equal.
    return ModelRequest([UserPromptPart(text, timestamp=datetime.fromtimestamp(0, timezone.utc))])


def tool(tool: Any) -> Json:
    if isinstance(tool, Tool):
        tool = tool.tool_def
    elif callable(tool):
        tool = Tool(tool).tool_def
    if not isinstance(tool, ToolDefinition):
        reason = f"a {type(tool).__name__} is not a Tool or a ToolDefinition"
        raise InvalidRequestError(reason, "tools")
    schema = tool.parameters_json_schema
    function = {"name": tool.name, "description": tool.description, "parameters": schema}
    return {"type": "function", "function": function}


def _sent_parts(request: ModelRequest) -> list[tuple[int, Any]]:
    return [(i, part) for i, part in enumerate(request.parts) if part.part_kind not in _RECORDS]


def _request_piece(part: Any, index: int) -> Piece:
    kind, call_id = part.part_kind, None
    content: Any
    if kind == "tool-return":
        role, call_id, content = "tool", part.tool_call_id, _result(part)
    elif kind in ("retry-prompt", "retry-feedback"):
        role, content = "user", part.model_response()
        if getattr(part, "tool_name", None):
            role, call_id = "tool", part.tool_call_id
    elif kind in ("user-prompt", "speech"):
        role, content = "user", part.content
    elif kind in ("system-prompt", "instruction-delta"):
        role, content = "system", part.content or ""
    elif kind == "capability":
        role, content = "system", part.model_content()
    else:
        role, content = "system", [part]

    piece = Piece({"role": role, "content": content}, f".parts[{index}]")
    if call_id is not None:
        piece.message["tool_call_id"] = call_id
    if not isinstance(content, str):
        piece.items = content if isinstance(content, (list, tuple)) else [content]
        piece.message["content"] = [_block(item) for item in piece.items]
    piece.is_pinned = getattr(part, "tool_kind", None) in _LOADING_TOOLS
    return piece


def _result(part: Any) -> object:
    if isinstance(part.content, str):
        return part.content
    return part.content_items(mode="str") if part.files else part.model_response_str()


def _reply(response: ModelResponse) -> Piece:
    piece = Piece({"role": "assistant", "content": [], "tool_calls": []})
    parts: Any = response.parts
    for index, part in enumerate(parts):
        key = "tool_calls" if part.part_kind == "tool-call" else "content"
        piece.inner_paths[f".{key}[{len(piece.message[key])}]"] = f".parts[{index}]"
        piece.message[key].append(_block(part) if key == "content" else _call(part))
    return piece


def _call(part: Any) -> Json:
    arguments = part.args if isinstance(part.args, str) else part.args_as_json_str()
    call = chat_call(part.tool_call_id, part.tool_name, arguments, part.id)
    if signature := (part.provider_details or {}).get("thought_signature"):
        call["extra_content"] = {"google": {"thought_signature": signature}}
    return call


def _block(item: Any) -> Json:
    """A part, or an item of a part's content."""
    if isinstance(item, str):
        return {"type": "text", "text": item}
    kind = getattr(item, "part_kind", None) or getattr(item, "kind", None)
    if kind == "text" and (citations := _web_citations(item)):
        return {**_block(item.content), "citations": citations}
    if kind in ("text", "text-content", "speech"):
        return _block(item.content)
    if kind == "structured-content":
        return _block(item.render())
    if kind == "cache-point":
        return _block("")
    if kind == "thinking":
        return {"type": "thinking", "thinking": item.content, "signature": item.signature}
    if kind == "file":
        return _block(item.content)
    if kind in ("binary", "uploaded-file") or kind in _LINKS:
        return _media(item, kind)
    if kind == "builtin-tool-call":
        id, name, arguments = item.tool_call_id, item.tool_name, item.args_as_dict()
        return {"type": "server_tool_use", "id": id, "name": name, "input": arguments}
    if kind == "builtin-tool-return":  # as a kind of result that trimming does not rewrite
        block = {"type": "web_search_tool_result", "tool_use_id": item.tool_call_id}
        return {**block, "content": _web_pages(item) or item.model_response_str()}
    if kind == "compaction":
        encrypted = getattr(item, "encrypted_content", None)
        return {"type": kind, "content": item.content, "encrypted_content": encrypted}
    # The core counts a block that it does not know as JSON, and lists it in `unknown`.
    return {"type": type(item).__name__, "value": to_jsonable_python(item, serialize_unknown=True)}


def _web_citations(part: Any) -> list[Json]:
    """Claude's citations of web pages, which are the only ones that pydantic-ai sends back."""
    return _of_type("web_search_result_location", (part.provider_details or {}).get("citations"))


def _web_pages(result: Any) -> list[Json]:
    """The pages that Claude's search found, in the form in which they are sent back."""
    return _of_type("web_search_result", result.content)


def _of_type(kind: str, items: object) -> list[Json]:
    found = items if isinstance(items, list) else []
    return [each for each in found if isinstance(each, dict) and each.get("type") == kind]


def _media(item: Any, kind: str) -> Json:
    block = {"type": _LINKS.get(kind, "file"), "detail": (item.vendor_metadata or {}).get("detail")}
    if kind in _LINKS:
        return block | {"url": item.url}
    return block | {"media_type": item.media_type, "data": getattr(item, "data", None)}


def _edited_part(part: Any, content: Any, items: Items) -> object:
    if not isinstance(content, str):  # an edit only ever writes text
        content = [items[id(each)] if id(each) in items else each["text"] for each in content]
    if part.part_kind == "speech":
        return UserPromptPart(content)
    return replace(part, content=content)


def _edited_reply(response: ModelResponse, old: Json, new: Json) -> ModelResponse:
    parts: list[Any] = list(response.parts)
    calls = [index for index, part in enumerate(parts) if part.part_kind == "tool-call"]
    others = [index for index, part in enumerate(parts) if part.part_kind != "tool-call"]
    for number, text in changed_arguments(old, new).items():
        call = parts[calls[number]]
        arguments = text if isinstance(call.args, str) else json.loads(text)
        parts[calls[number]] = replace(call, args=arguments)
    blocks = aligned(old["content"], new["content"])
    for index, was, now in zip(others, old["content"], blocks, strict=True):
        if now is None:
            parts[index] = None
        elif now.get("citations") != was.get("citations"):
            details = {**parts[index].provider_details, "citations": now.get("citations")}
            parts[index] = replace(parts[index], provider_details=details)
    return replace(response, parts=[part for part in parts if part is not None])
