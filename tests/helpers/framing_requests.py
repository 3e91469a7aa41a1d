"""The same request in each API's shape."""

import json

import tokguard

MODELS = {
    "openai-chat": "gpt-4o",
    "openai-responses": "gpt-5",
    "anthropic-messages": "claude-sonnet-4-5",
    "gemini": "gemini-2.5-flash",
    "bedrock-converse": "us.amazon.nova-pro-v1:0",
}
QUESTION = "Which train leaves first?"
#: About 1,000 tokens in any vocabulary.
PROSE = "The night train to Vienna leaves from the second platform. " * 90


def user(text=QUESTION):
    return {"role": "user", "content": text}


def with_tool(api, schema, description="Finds trains.", name="trains"):
    named = {"name": name, "description": description}
    if api == "openai-chat":
        tool = {"type": "function", "function": {**named, "parameters": schema}}
        return {"messages": [user()], "tools": [tool]}
    if api == "openai-responses":
        return {"input": [user()], "tools": [{"type": "function", **named, "parameters": schema}]}
    if api == "anthropic-messages":
        return {"messages": [user()], "tools": [{**named, "input_schema": schema}]}
    if api == "gemini":
        tool = {"functionDeclarations": [{**named, "parametersJsonSchema": schema}]}
        return {"contents": [{"role": "user", "parts": [{"text": QUESTION}]}], "tools": [tool]}
    tool = {"toolSpec": {**named, "inputSchema": {"json": schema}}}
    return {"messages": [user([{"text": QUESTION}])], "toolConfig": {"tools": [tool]}}


def obj(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def chat_round(*arguments):
    """An assistant message with a call for each of `arguments`, and the results."""
    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": "trains", "arguments": text}}
        for n, text in enumerate(map(json.dumps, arguments))
    ]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "06:31"} for call in calls]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


def tokens(request, model, **options):
    return tokguard.estimate(request, model=model, **options).tokens
