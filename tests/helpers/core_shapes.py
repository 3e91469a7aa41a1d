"""One agent request in each of the five shapes, with every place for text filled by name."""

import json

APIS = ("openai-chat", "openai-responses", "anthropic-messages", "gemini", "bedrock-converse")
MODELS = dict(
    zip(
        APIS,
        (
            "gpt-4o",
            "gpt-5",
            "claude-sonnet-4-5",
            "gemini-2.5-flash",
            "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        ),
        strict=True,
    )
)
TEXTS = {
    "system": "You answer questions about trains.",
    "user": "When does the next one leave for Zürich?",
    "description": "Looks a departure up.",
    "parameter": "Where the train goes.",
    "referenced": "A day of the week.",
    "argument": "Zürich HB",
    "result": 'Platform 2 at 09:15, "on time".\n',
}


def agent_request(api, *, cap=300, data=None, **texts):
    text = {**TEXTS, **texts}
    schema = {
        "type": "object",
        "properties": {
            "to": {"type": "string", "description": text["parameter"]},
            "when": {"$ref": "#/$defs/When"},
        },
        "required": ["to"],
        "$defs": {
            "When": {
                "type": "object",
                "properties": {"day": {"type": "string", "description": text["referenced"]}},
            }
        },
    }
    tool = {"name": "departures", "description": text["description"]}
    arguments = {"to": text["argument"], "extra": data}
    return _SHAPES[api](text, tool, schema, arguments, cap)


def _chat(text, tool, schema, arguments, cap):
    function = {"name": tool["name"], "arguments": json.dumps(arguments)}
    return {
        "model": MODELS["openai-chat"],
        "max_completion_tokens": cap,
        "tools": [{"type": "function", "function": {**tool, "parameters": schema}}],
        "messages": [
            {"role": "system", "content": text["system"]},
            {"role": "user", "content": text["user"]},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "c1", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": "c1", "content": text["result"]},
        ],
    }


def _responses(text, tool, schema, arguments, cap):
    call = {"call_id": "c1", "name": tool["name"], "arguments": json.dumps(arguments)}
    return {
        "model": MODELS["openai-responses"],
        "max_output_tokens": cap,
        "instructions": text["system"],
        "tools": [{"type": "function", **tool, "parameters": schema}],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": text["user"]}]},
            {"type": "function_call", **call},
            {"type": "function_call_output", "call_id": "c1", "output": text["result"]},
        ],
    }


def _messages(text, tool, schema, arguments, cap):
    call = {"type": "tool_use", "id": "c1", "name": tool["name"], "input": arguments}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": text["result"]}
    return {
        "model": MODELS["anthropic-messages"],
        "max_tokens": cap,
        "system": [{"type": "text", "text": text["system"]}],
        "tools": [{**tool, "input_schema": schema}],
        "messages": [
            {"role": "user", "content": text["user"]},
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ],
    }


def _gemini(text, tool, schema, arguments, cap):
    result = {"name": tool["name"], "response": {"output": text["result"]}}
    return {
        "generationConfig": {"maxOutputTokens": cap},
        "systemInstruction": {"parts": [{"text": text["system"]}]},
        "tools": [{"functionDeclarations": [{**tool, "parametersJsonSchema": schema}]}],
        "contents": [
            {"role": "user", "parts": [{"text": text["user"]}]},
            {
                "role": "model",
                "parts": [{"functionCall": {"name": tool["name"], "args": arguments}}],
            },
            {"role": "user", "parts": [{"functionResponse": result}]},
        ],
    }


def _converse(text, tool, schema, arguments, cap):
    call = {"toolUseId": "c1", "name": tool["name"], "input": arguments}
    result = {"toolUseId": "c1", "content": [{"text": text["result"]}]}
    return {
        "inferenceConfig": {"maxTokens": cap},
        "system": [{"text": text["system"]}],
        "toolConfig": {"tools": [{"toolSpec": {**tool, "inputSchema": {"json": schema}}}]},
        "messages": [
            {"role": "user", "content": [{"text": text["user"]}]},
            {"role": "assistant", "content": [{"toolUse": call}]},
            {"role": "user", "content": [{"toolResult": result}]},
        ],
    }


_SHAPES = dict(zip(APIS, (_chat, _responses, _messages, _gemini, _converse), strict=True))


def chat(content, model="gpt-4o", **fields):
    return {"model": model, "messages": [{"role": "user", "content": content}], **fields}
