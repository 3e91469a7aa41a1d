"""Requests and replies in each of the five APIs, as the providers write them."""

import base64
import json
import struct
import zlib
from dataclasses import dataclass

CHAT, RESPONSES, MESSAGES, GEMINI, CONVERSE = APIS = (
    "openai-chat",
    "openai-responses",
    "anthropic-messages",
    "gemini",
    "bedrock-converse",
)
MODELS = {
    CHAT: "gpt-4o",
    RESPONSES: "gpt-4o",
    MESSAGES: "claude-haiku-4-5",
    GEMINI: "gemini-2.5-flash",
    CONVERSE: "us.amazon.nova-lite-v1:0",
}
PATHS = {
    CHAT: "/v1/chat/completions",
    RESPONSES: "/v1/responses",
    MESSAGES: "/v1/messages",
    GEMINI: f"/v1beta/models/{MODELS[GEMINI]}:generateContent",
    CONVERSE: f"/model/{MODELS[CONVERSE]}/converse",
}


def request(api=CHAT, *turns, cap=100):
    """A request whose turns alternate between the user and the model."""
    other = "model" if api == GEMINI else "assistant"
    turns = [(other if i % 2 else "user", text) for i, text in enumerate(turns or ["Hello there"])]
    if api == GEMINI:
        contents = [{"role": role, "parts": [{"text": text}]} for role, text in turns]
        body, limit = {"contents": contents}, {"generationConfig": {"maxOutputTokens": cap}}
    elif api == CONVERSE:
        messages = [{"role": role, "content": [{"text": text}]} for role, text in turns]
        body, limit = {"messages": messages}, {"inferenceConfig": {"maxTokens": cap}}
    else:
        messages = [{"role": role, "content": text} for role, text in turns]
        body = {"model": MODELS[api], "input" if api == RESPONSES else "messages": messages}
        limit = {"max_output_tokens" if api == RESPONSES else "max_tokens": cap}
    return body if cap is None else body | limit


@dataclass
class Answer:
    """One reply. `input` includes `cached`, and `output` includes `reasoning`."""

    api: str = CHAT
    input: int = 12
    output: int = 30
    cached: int = 0
    reasoning: int = 0
    pieces: tuple = ("The train ", "leaves ", "at nine.")

    @property
    def text(self):
        return "".join(self.pieces)

    def usage(self):
        fresh, total = self.input - self.cached, self.input + self.output
        if self.api in (CHAT, RESPONSES):
            sent, made = ("prompt", "completion") if self.api == CHAT else ("input", "output")
            return {
                f"{sent}_tokens": self.input,
                f"{sent}_tokens_details": {"cached_tokens": self.cached},
                f"{made}_tokens": self.output,
                f"{made}_tokens_details": {"reasoning_tokens": self.reasoning},
                "total_tokens": total,
            }
        if self.api == MESSAGES:
            return {
                "input_tokens": fresh,
                "cache_read_input_tokens": self.cached,
                "output_tokens": self.output,
                "output_tokens_details": {"thinking_tokens": self.reasoning},
            }
        if self.api == GEMINI:
            return {
                "promptTokenCount": self.input,
                "cachedContentTokenCount": self.cached,
                "candidatesTokenCount": self.output - self.reasoning,
                "thoughtsTokenCount": self.reasoning,
                "totalTokenCount": total,
            }
        return {
            "inputTokens": fresh,
            "cacheReadInputTokens": self.cached,
            "outputTokens": self.output,
            "totalTokens": total,
        }

    def body(self):
        head = {"id": "r1", "model": MODELS[self.api], "usage": self.usage()}
        if self.api == CHAT:
            message = {"role": "assistant", "content": self.text}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            return head | {"object": "chat.completion", "created": 1, "choices": [choice]}
        if self.api == RESPONSES:
            part = {"type": "output_text", "text": self.text, "annotations": []}
            item = {"id": "m1", "type": "message", "role": "assistant", "content": [part]}
            return head | {"object": "response", "status": "completed", "output": [item]}
        if self.api == MESSAGES:
            content = [{"type": "text", "text": self.text}]
            return head | {"type": "message", "role": "assistant", "content": content}
        if self.api == GEMINI:
            return _candidate(self.text) | {"usageMetadata": self.usage()}
        message = {"role": "assistant", "content": [{"text": self.text}]}
        return {"output": {"message": message}, "stopReason": "end_turn", "usage": self.usage()}

    def events(self):
        """The stream's events. All the text comes before the last, which has the final usage."""
        if self.api == CHAT:
            head = {"id": "r1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
            deltas = [{"role": "assistant"}, *({"content": piece} for piece in self.pieces)]
            choices = [{"index": 0, "delta": delta} for delta in deltas]
            choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
            chunks = [head | {"choices": [choice], "usage": None} for choice in choices]
            return [*chunks, head | {"choices": [], "usage": self.usage()}]
        if self.api == RESPONSES:
            empty = self.body() | {"status": "in_progress", "output": [], "usage": None}
            [item] = self.body()["output"]
            part, at = item["content"][0] | {"text": ""}, {"output_index": 0, "content_index": 0}
            delta = at | {"type": "response.output_text.delta", "item_id": "m1", "logprobs": []}
            delta["sequence_number"] = 1
            return [
                {"type": "response.created", "response": empty},
                at | {"type": "response.output_item.added", "item": item | {"content": []}},
                at | {"type": "response.content_part.added", "part": part},
                *(delta | {"delta": piece} for piece in self.pieces),
                at | {"type": "response.output_item.done", "item": item},
                {"type": "response.completed", "response": self.body()},
            ]
        if self.api == MESSAGES:
            so_far = self.usage() | {"output_tokens": 1, "output_tokens_details": None}
            block = {"type": "text", "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in self.pieces]
            return [
                {
                    "type": "message_start",
                    "message": self.body() | {"content": [], "usage": so_far},
                },
                {"type": "content_block_start", "index": 0, "content_block": block},
                *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
                {"type": "content_block_stop", "index": 0},
                {
                    "type": "message_delta",
                    "delta": {"stop_reason": "end_turn"},
                    "usage": self.usage(),
                },
            ]
        if self.api == GEMINI:
            return [*map(_candidate, self.pieces), _candidate("") | {"usageMetadata": self.usage()}]
        deltas = [{"contentBlockIndex": 0, "delta": {"text": piece}} for piece in self.pieces]
        return [
            {"messageStart": {"role": "assistant"}},
            *({"contentBlockDelta": delta} for delta in deltas),
            {"messageStop": {"stopReason": "end_turn"}},
            {"metadata": {"usage": self.usage(), "metrics": {"latencyMs": 5}}},
        ]

    def chunks(self):
        """The stream on the wire, one event a chunk."""
        if self.api == CONVERSE:
            return [aws_frame(*pair) for event in self.events() for pair in event.items()]
        chunks = [sse(event) for event in self.events()]
        if self.api == CHAT:
            chunks[-1] += b"data: [DONE]\n\n"
        return chunks

    def wrapped_chunks(self):
        """The stream as Bedrock sends that of a hosted model."""
        encoded = [base64.b64encode(dumps(event)).decode() for event in self.events()]
        return [aws_frame("chunk", {"bytes": text, "p": "abc"}) for text in encoded]


def dumps(value):
    return json.dumps(value, ensure_ascii=False).encode()


def sse(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return name.encode() + b"data: " + dumps(event) + b"\n\n"


def aws_frame(name, payload):
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = dumps(payload)
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def _candidate(text):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]}
