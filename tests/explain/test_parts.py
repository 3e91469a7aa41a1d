"""The parts sum to the estimate, and each is close to what removing it saves."""

import copy
import json
import pickle
import re

import pytest
import tokguard
from chat_shapes import MESSAGES, QUESTION, SHAPES, THINKING
from fit_histories import MODELS, Writer, request

SCHEMA = {"type": "object", "properties": {"path": {"type": "string", "description": "A file."}}}


def steps(path):
    return [key or int(index) for key, index in re.findall(r"([^.\[\]]+)|\[(\d+)\]", path)]


def without(body, path):
    body = holder = copy.deepcopy(body)
    *way, last = steps(path)
    for step in way:
        holder = holder[step]
    del holder[last]
    return body


def agent(api):
    """With three tools, so that removing one leaves the preamble."""
    writer = Writer()
    body = request(api, [e for _ in range(3) for e in writer.turn(2, words=300, thinking="always")])
    tools = body.get("toolConfig", body)["tools"]
    tools = tools[0]["functionDeclarations"] if api == "gemini" else tools
    for words in (5, 400):
        tool = json.dumps(tools[0]).replace('"read"', f'"tool_{words}"')
        tools.append(json.loads(tool.replace("Reads a file.", writer.text(words))))
    return body


@pytest.mark.parametrize(("api", "model"), MODELS.items())
@pytest.mark.parametrize("method", ["auto", "wire", "chars"])
def test_parts_sum_to_the_estimate_and_show_what_removing_them_saves(api, model, method):
    body, options = agent(api), {"model": model, "api": api, "method": method}
    found = tokguard.explain(body, **options)
    assert found.estimate == tokguard.estimate(body, **options)
    assert found == tokguard.explain(json.dumps(body, sort_keys=True), **options)
    assert sum(part.tokens for part in found.parts) == found.estimate.tokens
    assert {part.kind for part in found.parts} >= {"system", "tool", "text", "call", "result"}
    assert [p.name for p in found.parts if p.kind == "tool"] == ["read", "tool_5", "tool_400"]
    for part in found.parts:
        smaller = without(body, part.path)
        if part.kind in ("call", "result"):
            assert part.name == "read"
        if part.kind in ("tool", "result") and method == "auto":
            saved = found.estimate.tokens - tokguard.estimate(smaller, **options).tokens
            assert part.tokens == pytest.approx(saved, rel=0.05, abs=10)


def test_paths_kinds_and_names():
    shape = MESSAGES
    body = shape.body([shape.user(QUESTION), *shape.call, shape.result])
    body["tools"] = [{"type": "web_search_20250305", "name": "web_search"}, *shape.tools]
    body["output_config"] = {"format": {"type": "json_schema", "schema": SCHEMA}}
    parts = tokguard.explain(body, model=shape.model).parts
    assert [part[:3] for part in parts if part.kind != "framing"] == [
        ("tools[0]", "tool", "web_search_20250305"),
        ("tools[1]", "tool", "timetable"),
        ("output_config.format", "schema", None),
        ("system", "system", "system"),
        ("messages[0].content", "text", "user"),
        ("messages[1].content[0]", "reasoning", "assistant"),
        ("messages[1].content[1]", "call", "timetable"),
        ("messages[2].content[0]", "result", "timetable"),
    ]
    assert next(part.tokens for part in parts if part.path == "tools") > 200


def test_a_deferred_tool_counts_where_it_is_loaded_under_its_own_name():
    tool = {"name": "read", "input_schema": SCHEMA, "defer_loading": True}
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "read"}}
    messages = [MESSAGES.user(QUESTION), {"role": "system", "content": [addition]}]
    found = tokguard.explain({"messages": messages, "tools": [tool]}, model=MESSAGES.model)
    defined, loaded = (part for part in found.parts if part.kind == "tool")
    assert defined == ("tools[0]", "tool", "read", 0)
    assert loaded[:3] == ("messages[1].content[0]", "tool", "read")
    assert loaded.tokens > 20


@pytest.mark.parametrize(("names", "name"), [(["read"], "read"), (["read", "write"], None)])
def test_an_item_that_adds_tools_is_never_named_for_its_role(names, name):
    tools = [{"type": "function", "name": each, "parameters": SCHEMA} for each in names]
    item = {"type": "additional_tools", "role": "developer", "tools": tools}
    parts = tokguard.explain({"model": "gpt-5.4", "input": [item]}).parts
    assert [part[:3] for part in parts if part.kind == "tool"] == [("input[0]", "tool", name)]


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.api)
def test_reasoning_from_an_earlier_turn_is_a_part_of_next_to_nothing(shape):
    def reasoning(*messages):
        parts = tokguard.explain(shape.body(list(messages)), model=shape.model).parts
        return [part.tokens for part in parts if part.kind == "reasoning"]

    turn = [shape.user(QUESTION), *shape.call, shape.result]
    [now], [later] = reasoning(*turn), reasoning(*turn, shape.answer, shape.user("Thanks"))
    assert later <= 2 < 100 < now


def test_history_before_a_compaction_is_parts_of_no_tokens():
    reply = {
        "role": "assistant",
        "content": [{"type": "compaction", "content": "So far."}, THINKING],
    }
    parts = tokguard.explain([MESSAGES.user(QUESTION), reply], model="claude-opus-4-6").parts
    assert ("[0].content", "text", "user", 0) in parts


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_mcp_servers_list_of_tools(wrapped):
    tools = [
        {"name": name, "description": name * 40, "inputSchema": SCHEMA} for name in ("a ", "b")
    ]
    reply = {"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}} if wrapped else {"tools": tools}
    found = [p for p in tokguard.explain(reply, model=MESSAGES.model).parts if p.kind == "tool"]
    defined = [{**tool, "input_schema": SCHEMA} for tool in tools]
    sent = tokguard.explain({"messages": [], "tools": defined}, model=MESSAGES.model)
    assert [part[1:] for part in found] == [part[1:] for part in sent.parts if part.kind == "tool"]
    assert found[1].path == ("result.tools[1]" if wrapped else "tools[1]")


def test_an_explanation_is_a_value_with_no_prompt_text():
    found = tokguard.explain(agent("anthropic-messages"), model=MESSAGES.model)
    assert pickle.loads(pickle.dumps(found)) == found
    for shown in (str(found), repr(found), found.html(), json.dumps(found.to_dict())):
        assert "tool_400" in shown
        assert "rebuilt" not in shown
    assert len(str(found).splitlines()) < 35
