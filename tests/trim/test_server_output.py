"""The output of a tool that the provider ran is shortened and cleared, in its own form."""

import json

import pytest
import tokguard

LOG = "".join(f'line {number}: "the cache" was rebuilt\n' for number in range(5000))


def responses(**item):
    reply = [{"id": "s", **item}, {"role": "assistant", "content": "Said."}]
    return "gpt-5", "input", reply, {"role": "user", "content": "Go on."}


def claude(kind, **content):
    call = {"type": "server_tool_use", "id": "s", "name": "run", "input": {}}
    result = {"type": f"{kind}_tool_result", "tool_use_id": "s", "content": content}
    reply = [{"role": "assistant", "content": [call, result, {"type": "text", "text": "Said."}]}]
    return "claude-opus-4-6", "messages", reply, {"role": "user", "content": "Go on."}


def gemini(**part):
    reply = [{"role": "model", "parts": [part, {"text": "Said."}]}]
    return "gemini-2.5-pro", "contents", reply, {"role": "user", "parts": [{"text": "Go on."}]}


def interactions(**step):
    said = [{"type": "text", "text": "Said."}]
    reply = [{"call_id": "s", **step}, {"type": "model_output", "content": said}]
    return "gemini-2.5-pro", "input", reply, {"type": "user_input", "content": said}


def page(text):
    return {
        "type": "document",
        "source": {"type": "text", "media_type": "text/plain", "data": text},
    }


TOOLS = {
    "mcp": lambda text: responses(type="mcp_call", name="f", arguments="{}", output=text),
    "interpreter": lambda text: responses(
        type="code_interpreter_call", code="f()", outputs=[{"type": "logs", "logs": text}]
    ),
    "files": lambda text: responses(type="file_search_call", results=[{"text": text}]),
    "program": lambda text: responses(type="program_output", call_id="c", result=text),
    "bash": lambda text: claude(
        "bash_code_execution", type="bash_code_execution_result", stdout=text, stderr=""
    ),
    "editor": lambda text: claude(
        "text_editor_code_execution",
        type="text_editor_code_execution_view_result",
        file_type="text",
        content=text,
    ),
    "fetch": lambda text: claude("web_fetch", type="web_fetch_result", url="u", content=page(text)),
    "advisor": lambda text: claude("advisor", type="advisor_result", text=text),
    "gemini": lambda text: gemini(codeExecutionResult={"outcome": "OUTCOME_OK", "output": text}),
    "code step": lambda text: interactions(type="code_execution_result", result=text),
    "mcp step": lambda text: interactions(
        type="mcp_server_tool_result", result=[{"type": "text", "text": text}]
    ),
}


def history(model, key, reply, user, rounds=1):
    return {"model": model, "store": False, key: [user, *[*reply, user] * rounds]}


def form(value):
    """A value without its strings."""
    if isinstance(value, dict):
        return {key: each if key == "type" else form(each) for key, each in value.items()}
    return [form(each) for each in value] if isinstance(value, list) else type(value)


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
@pytest.mark.parametrize(
    ("text", "rounds", "action"),
    [(LOG, 1, "shortened"), (LOG[:5000], 20, "cleared")],
    ids=["1", "20"],
)
def test_the_round_stays(tool, text, rounds, action):
    request = history(*tool(text), rounds)
    trimmed = tokguard.trim(request, window=20_000, reserve=0)
    assert {edit.action for edit in trimmed.edits} == {action}
    assert form(trimmed.request) == form(request)
    assert "line 0" in json.dumps(trimmed.request)
    saved = tokguard.estimate(request).tokens - trimmed.verdict.estimate.tokens
    assert sum(edit.tokens for edit in trimmed.edits) == pytest.approx(saved, rel=0.1)


@pytest.mark.parametrize("name", ["mcp", "interpreter", "files", "program"])
def test_output_that_openai_has_stored_is_whole_or_gone(name):
    request = history(*TOOLS[name](LOG[:5000]), 20) | {"store": True}
    trimmed = tokguard.trim(request, window=20_000, reserve=0)
    assert {edit.action for edit in trimmed.edits} == {"dropped"}


def test_signed_output_is_whole_or_gone():
    step = interactions(type="code_execution_result", result=LOG, signature="c2ln")
    trimmed = tokguard.trim(history(*step), window=20_000, reserve=0)
    assert {edit.action for edit in trimmed.edits} == {"dropped"}
