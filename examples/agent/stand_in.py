"""A scripted model and its tools, so that the loop runs offline."""

import json
from typing import Any

import tokguard

Json = dict[str, Any]


def _tool(name: str, description: str, parameters: dict[str, str]) -> Json:
    properties = {key: {"type": "string", "description": text} for key, text in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


_SUBJECTS = ("logs", "traces", "metrics", "alerts", "deploys", "queries", "flags", "incidents")
_SEARCH = {
    "service": "The service's name, as the service directory lists it.",
    "since": "The earliest time to include, in 24-hour UTC, such as 12:00.",
}
CATALOGUE = {
    f"search_{subject}": _tool(
        f"search_{subject}", f"Search a service's {subject} and return the first page.", _SEARCH
    )
    for subject in _SUBJECTS
}
LOAD_TOOL = _tool("load_tool", "Load a tool before using it.", {"name": ", ".join(CATALOGUE)})

_SCRIPT = iter(
    [
        ("load_tool", {"name": "search_logs"}),
        *(("search_logs", {"service": "checkout", "since": f"12:{m:02}"}) for m in range(0, 60, 4)),
        ("load_tool", {"name": "search_deploys"}),
        ("search_deploys", {"service": "checkout", "since": "11:55"}),
    ]
)


def complete(request: Json) -> Json:
    """Answers as Chat Completions does, and bills by the model's real vocabulary."""
    message: Json = {"role": "assistant", "content": "The noon deploy shrank the connection pool."}
    if step := next(_SCRIPT, None):
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        call_id = "call_" + "_".join(step[1].values())
        message["content"] = None
        message["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
    usage = {
        "prompt_tokens": tokguard.estimate(request, method="exact").tokens,
        "completion_tokens": tokguard.count(json.dumps(message), request["model"]),
    }
    return {"object": "chat.completion", "choices": [{"message": message}], "usage": usage}


def run_tool(call: Json, offered: list[Json]) -> str:
    """`load_tool` adds to the tools on offer."""
    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
    if name == "load_tool":
        offered.append(CATALOGUE[arguments["name"]])
        return "Loaded."
    if name == "search_deploys":
        return "11:58 checkout 4.2.0: pool_size 50 -> 5"
    line = "{}:{:02} WARN checkout waited {} ms for a database connection"
    lines = 3_000 if arguments["since"] == "12:20" else 30  # one result is larger than the window
    return "\n".join(line.format(arguments["since"], n % 60, 900 + 37 * n) for n in range(lines))
