"""`tokguard explain` and `tokguard trim` print what the functions return."""

from pathlib import Path

import tokguard


def history(rounds):
    messages = [{"role": "user", "content": "Read the logs."}]
    for number in range(rounds):
        function = {"name": "read_log", "arguments": "{}"}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": " line" * 300})
    return {"model": "gpt-4o", "messages": messages}


def test_explain_as_text_json_and_a_page(run, write):
    name, expected = write("a.json", history(2)), tokguard.explain(history(2))
    assert run("explain", name, "--html", "a.html") == (0, f"{expected}\n", "")
    assert Path("a.html").read_text(encoding="utf-8") == expected.html()
    assert run("explain", name, "--json").objects == [expected.to_dict()]


def test_explain_takes_an_mcp_servers_list_of_tools(run, write):
    tools = [{"name": "search", "description": "Find a page.", "inputSchema": {"type": "object"}}]
    name = write("a.json", {"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}})
    [found] = run("explain", name, "--json", "-m", "gpt-4o").objects
    assert [part["name"] for part in found["parts"] if part["kind"] == "tool"] == ["search"]


def test_a_page_that_cannot_be_made_is_an_error(run, write):
    several = run("explain", write("a.jsonl", history(1), history(2)), "--html", "a.html")
    assert (several.status, "several requests" in several.err) == (2, True)
    nowhere = run("explain", write("a.json", history(1)), "--html", "missing/a.html")
    assert (nowhere.status, "cannot write it" in nowhere.err) == (2, True)


def test_trim_with_all_steps_or_some(run, write):
    name = write("a.json", history(20))
    result = run("trim", name, "--window", "3k")
    assert result.objects == [tokguard.trim(history(20), window=3000).request]
    assert "cleared" in result.err
    result = run("trim", name, "--window=3k", "--steps", "drop", "--summary", "Nothing so far.")
    expected = tokguard.trim(history(20), window=3000, steps=["drop"], summary="Nothing so far.")
    assert result.objects == [expected.request]
    assert run("trim", name, "--window", "5").status == 1
    assert run("trim", name, "--steps", "squash").status == 2
