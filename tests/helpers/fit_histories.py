"""Agent conversations, written in each API's shape. Every message is unlike every other."""

import itertools
import random
from typing import NamedTuple

MODELS = {
    "openai-chat": "gpt-4o",
    "openai-responses": "gpt-5",
    "anthropic-messages": "claude-sonnet-4-5",
    "gemini": "gemini-2.5-flash",
    "bedrock-converse": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
}
FIELDS = {**dict.fromkeys(MODELS, "messages"), "openai-responses": "input", "gemini": "contents"}
SYSTEM = "You are a careful engineer."
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
_WORDS = ("the", "cache", "was", "rebuilt", "after", "each", "failing", "test", "缓存", "naïve")


class Reply(NamedTuple):
    text: str
    thought: str | None = None
    results: tuple[tuple[str, str], ...] = ()
    """The id and output of each tool call."""


class Writer:
    """Makes the events of a conversation: a `str` is a user's message."""

    def __init__(self, seed=0):
        self.random = random.Random(seed)
        self._serial = itertools.count()

    def text(self, words):
        return " ".join([f"n{next(self._serial)}", *self.random.choices(_WORDS, k=words)])

    def reply(self, words, *, calls=0, thinks=False):
        results = tuple((f"call_{next(self._serial)}", self.text(words)) for _ in range(calls))
        return Reply(self.text(8 if calls else words), self.text(15) if thinks else None, results)

    def turn(self, rounds, *, words=40, thinking="never", finished=True):
        """`thinking` is `never`, `always`, `sometimes`, or `first`: in the first round alone."""
        between = self.random.randint
        events = [self.text(between(words // 2, words))]
        for number in range(rounds + finished):
            thinks = {"always": True, "first": number == 0, "sometimes": between(0, 1)}
            calls = between(1, 3) if number < rounds else 0
            size = between(words // 2, words)
            events.append(self.reply(size, calls=calls, thinks=thinks.get(thinking)))
        return events


def request(api, events):
    messages = [message for event in events for message in _WRITERS[api](event)]
    tool = {"name": "read", "description": "Reads a file."}
    match api:
        case "openai-chat":
            tools = [{"type": "function", "function": {**tool, "parameters": _SCHEMA}}]
            return {"messages": [{"role": "system", "content": SYSTEM}, *messages], "tools": tools}
        case "openai-responses":
            tools = [{"type": "function", **tool, "parameters": _SCHEMA}]
            return {"input": [{"role": "developer", "content": SYSTEM}, *messages], "tools": tools}
        case "anthropic-messages":
            tools = [{**tool, "input_schema": _SCHEMA}]
            return {"system": SYSTEM, "messages": messages, "tools": tools, "max_tokens": 100}
        case "gemini":
            tools = [{"functionDeclarations": [{**tool, "parameters": _SCHEMA}]}]
            system = {"parts": [{"text": SYSTEM}]}
            return {"systemInstruction": system, "contents": messages, "tools": tools}
    tools = [{"toolSpec": {**tool, "inputSchema": {"json": _SCHEMA}}}]
    return {"system": [{"text": SYSTEM}], "messages": messages, "toolConfig": {"tools": tools}}


def _chat(event):
    if isinstance(event, str):
        yield {"role": "user", "content": event}
        return
    message = {"role": "assistant", "content": event.text}
    if event.thought:
        message["reasoning_content"] = event.thought
    for id, _ in event.results:
        call = {"id": id, "type": "function", "function": {"name": "read", "arguments": "{}"}}
        message.setdefault("tool_calls", []).append(call)
    yield message
    for id, output in event.results:
        yield {"role": "tool", "tool_call_id": id, "content": output}


def _responses(event):
    if isinstance(event, str):
        yield {"role": "user", "content": event}
        return
    if event.thought:
        summary = [{"type": "summary_text", "text": event.thought}]
        yield {"type": "reasoning", "id": f"rs_{event.thought.split()[0]}", "summary": summary}
    content = [{"type": "output_text", "text": event.text}]
    yield {"type": "message", "role": "assistant", "content": content}
    for id, _ in event.results:
        yield {"type": "function_call", "call_id": id, "name": "read", "arguments": "{}"}
    for id, output in event.results:
        yield {"type": "function_call_output", "call_id": id, "output": output}


def _in_blocks(assistant, field, text, thought, call, result):
    def write(event):
        if isinstance(event, str):
            yield {"role": "user", field: [text(event)]}
            return
        thoughts = [thought(event.thought)] if event.thought else []
        calls = [call(id) for id, _ in event.results]
        yield {"role": assistant, field: [*thoughts, text(event.text), *calls]}
        if calls:
            yield {"role": "user", field: [result(*each) for each in event.results]}

    return write


_WRITERS = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic-messages": _in_blocks(
        "assistant",
        "content",
        lambda text: {"type": "text", "text": text},
        lambda text: {"type": "thinking", "thinking": text, "signature": "c2ln"},
        lambda id: {"type": "tool_use", "id": id, "name": "read", "input": {}},
        lambda id, output: {"type": "tool_result", "tool_use_id": id, "content": output},
    ),
    "gemini": _in_blocks(
        "model",
        "parts",
        lambda text: {"text": text},
        lambda text: {"text": text, "thought": True},
        lambda id: {"functionCall": {"id": id, "name": "read", "args": {}}},
        lambda id, out: {"functionResponse": {"id": id, "name": "read", "response": {"out": out}}},
    ),
    "bedrock-converse": _in_blocks(
        "assistant",
        "content",
        lambda text: {"text": text},
        lambda text: {"reasoningContent": {"reasoningText": {"text": text, "signature": "c2ln"}}},
        lambda id: {"toolUse": {"toolUseId": id, "name": "read", "input": {}}},
        lambda id, output: {"toolResult": {"toolUseId": id, "content": [{"text": output}]}},
    ),
}
