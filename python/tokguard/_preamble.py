"""A conversation's system prompt and tools, and the request bodies that carry them."""

from __future__ import annotations

from typing import Any

from ._objects import Json, snapshot

# The first of these keys that a tool has tells its API.
_API_OF_KEY = {
    "functionDeclarations": "gemini",
    "function_declarations": "gemini",
    "toolSpec": "bedrock-converse",
    "function": "openai-chat",
    "input_schema": "anthropic-messages",
}


class Preamble:
    """What comes before the first message. `api` is `None` when only the messages can tell."""

    def __init__(self, system: object, tools: object, api: str | None) -> None:
        self.system = snapshot(system)
        self.tools = _tool_list(snapshot(tools))
        self.api = (_api_of_tools(self.tools) or _api_of(self.system)) if api is None else api
        self.defers_tools = any(tool.get("defer_loading") for tool in self.tools)

    def __bool__(self) -> bool:
        return bool(self.system or self.tools)

    def request(self, api: str, messages: list[Json]) -> Json:
        system, tools = self.system or None, self.tools or None
        if api == "gemini":
            body = {"systemInstruction": system, "tools": tools, "contents": messages}
        elif api == "bedrock-converse":
            system = [{"text": system}] if isinstance(system, str) else system
            body = {
                "system": system,
                "toolConfig": tools and {"tools": tools},
                "messages": messages,
            }
        elif api == "openai-responses":
            body = {"instructions": system, "tools": tools, "input": messages}
        elif api == "openai-chat" and system:
            body = {"tools": tools, "messages": [{"role": "system", "content": system}, *messages]}
        else:
            body = {"system": system, "tools": tools, "messages": messages}
        return {key: value for key, value in body.items() if value is not None}


def text_message(api: str, text: str, role: str = "user") -> Json:
    """A message of plain text in the API's shape."""
    if api == "gemini":
        return {"role": "model" if role == "assistant" else role, "parts": [{"text": text}]}
    return {"role": role, "content": [{"text": text}] if api == "bedrock-converse" else text}


def _tool_list(tools: Any) -> list[Json]:
    if isinstance(tools, dict):
        tools = tools.get("tools", [tools])  # a Converse `toolConfig`, or one tool
    if tools is None:
        return []
    if not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        raise TypeError("tools must be a list of tool definitions, each a dict or an SDK object")
    return tools


def _api_of_tools(tools: list[Json]) -> str | None:
    for tool in tools:
        for key, api in _API_OF_KEY.items():
            if tool.get(key):
                return api
        if tool.get("type") == "function":
            return "openai-responses"
    return None


def _api_of(system: object) -> str | None:
    if isinstance(system, dict) and "parts" in system:
        return "gemini"
    if isinstance(system, list) and any(isinstance(b, dict) and "type" not in b for b in system):
        return "bedrock-converse"
    return None
