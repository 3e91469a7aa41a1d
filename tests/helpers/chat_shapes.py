"""One short agent conversation, written in each API's shape."""

from collections.abc import Callable
from typing import NamedTuple

SYSTEM = "You are a travel agent. Answer in one short paragraph, and never guess a timetable."
QUESTION = "When does the first train leave Lyon for Turin tomorrow? 明天早上的火车 🚆"
THOUGHT = "The user wants a departure time, so I should look the route up before I answer. " * 20
SIGNATURE = "c2lnbmVkIHRob3VnaHRz" * 150
RESULT = "06:31 from Part-Dieu, change at Chambéry, arrives 11:17."
ANSWER = "The first train leaves at 06:31, with one change, and reaches Turin at 11:17."
ARGUMENTS = {"route": "Lyon-Turin"}
ARGUMENTS_JSON = '{"route":"Lyon-Turin"}'
SCHEMA = {"type": "object", "properties": {"route": {"type": "string"}}, "required": ["route"]}
TOOL = {"name": "timetable", "description": "Lists tomorrow's departures on a route."}
CALL = {"name": "timetable", "arguments": ARGUMENTS_JSON}


class Shape(NamedTuple):
    api: str
    model: str
    tools: list
    user: Callable
    answer: dict
    call: list
    """A reply that thinks, and then calls the tool."""
    result: dict
    body: Callable
    """The request for some messages, with the system prompt and the tools."""


def _plain(text):
    return {"role": "user", "content": text}


CHAT = Shape(
    "openai-chat",
    "gpt-4o",
    [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}],
    _plain,
    {"role": "assistant", "content": ANSWER},
    [
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": THOUGHT,
            "tool_calls": [{"id": "c1", "type": "function", "function": CALL}],
        }
    ],
    {"role": "tool", "tool_call_id": "c1", "content": RESULT},
    lambda said: {"messages": [{"role": "system", "content": SYSTEM}, *said], "tools": CHAT.tools},
)
RESPONSES = Shape(
    "openai-responses",
    "gpt-5",
    [{"type": "function", **TOOL, "parameters": SCHEMA}],
    _plain,
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
    [
        {"type": "reasoning", "id": "r1", "summary": [], "encrypted_content": SIGNATURE},
        {"type": "function_call", "call_id": "c1", **CALL},
    ],
    {"type": "function_call_output", "call_id": "c1", "output": RESULT},
    lambda said: {"instructions": SYSTEM, "input": said, "tools": RESPONSES.tools},
)
THINKING = {"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE}
MESSAGES = Shape(
    "anthropic-messages",
    "claude-sonnet-4-5",
    [{**TOOL, "input_schema": SCHEMA}],
    _plain,
    {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]},
    [
        {
            "role": "assistant",
            "content": [
                THINKING,
                {"type": "tool_use", "id": "c1", "name": "timetable", "input": ARGUMENTS},
            ],
        }
    ],
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": RESULT}]},
    lambda said: {"system": SYSTEM, "messages": said, "tools": MESSAGES.tools},
)
GEMINI = Shape(
    "gemini",
    "gemini-3-flash-preview",
    [{"functionDeclarations": [{**TOOL, "parameters": SCHEMA}]}],
    lambda text: {"role": "user", "parts": [{"text": text}]},
    {"role": "model", "parts": [{"text": ANSWER}]},
    [
        {
            "role": "model",
            "parts": [
                {
                    "functionCall": {"name": "timetable", "args": ARGUMENTS},
                    "thoughtSignature": SIGNATURE,
                }
            ],
        }
    ],
    {
        "role": "user",
        "parts": [{"functionResponse": {"name": "timetable", "response": {"text": RESULT}}}],
    },
    lambda said: {
        "systemInstruction": {"parts": [{"text": SYSTEM}]},
        "contents": said,
        "tools": GEMINI.tools,
    },
)
CONVERSE = Shape(
    "bedrock-converse",
    "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    [{"toolSpec": {**TOOL, "inputSchema": {"json": SCHEMA}}}],
    lambda text: {"role": "user", "content": [{"text": text}]},
    {"role": "assistant", "content": [{"text": ANSWER}]},
    [
        {
            "role": "assistant",
            "content": [
                {"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": SIGNATURE}}},
                {"toolUse": {"toolUseId": "c1", "name": "timetable", "input": ARGUMENTS}},
            ],
        }
    ],
    {
        "role": "user",
        "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": RESULT}]}}],
    },
    lambda said: {
        "system": [{"text": SYSTEM}],
        "messages": said,
        "toolConfig": {"tools": CONVERSE.tools},
    },
)
SHAPES = [CHAT, RESPONSES, MESSAGES, GEMINI, CONVERSE]
