"""The rarer fields of the SDKs' request types, and bodies that mix two APIs."""

import base64
import json
import random

import pytest
import tokguard
from core_shapes import chat
from tokguard.chars import estimate_prompt_tokens

PROSE = "The night train crosses the border a little after two. " * 200
PROSE_TOKENS = 2200
BLOB = base64.b64encode(random.Random(0).randbytes(60_000)).decode()
CLAUDE = "claude-sonnet-4-5"
PROMPT_ARN = "arn:aws:bedrock:us-east-1:123456789012:prompt/ABCDEFGHIJ:1"
TOOL = {"name": "f", "input_schema": {"type": "object"}}
CHAT_TOOLS = [{"type": "function", "function": {"name": "f", "description": "@"}}]
CONVERSE = {"messages": [{"role": "user", "content": [{"text": "hi"}]}]}


def said(role="assistant", **fields):
    return {"model": "gpt-4o", "messages": [{"role": role, **fields}]}


def called(**fields):
    return said(tool_calls=[{"id": "c", "function": {"name": "f", "arguments": "{}"}, **fields}])


def responses(**fields):
    return {"model": "gpt-5", "input": "hi", **fields}


def filled(request, text):
    return json.dumps(request).replace("@", text)


ADDITION = {
    "type": "tool_addition",
    "tool": {"type": "tool_definition", "definition": TOOL | {"description": "@"}},
}
COUNTED = {
    "input examples": chat("hi", CLAUDE, tools=[TOOL | {"input_examples": [{"q": "@"}]}]),
    "a loaded tool's examples": chat(
        [{"type": "tool_reference", "tool_name": "f"}],
        CLAUDE,
        tools=[TOOL | {"defer_loading": True, "input_examples": [{"q": "@"}]}],
    ),
    "a result's schema": responses(tools=[{"name": "f", "output_schema": {"description": "@"}}]),
    "compaction instructions": chat("hi", CLAUDE, compaction={"instructions": "@"}),
    "a compaction's tools": chat([{"type": "compaction", "tool_changes": [ADDITION]}], CLAUDE),
    "a format with no schema": chat(
        "hi", response_format={"json_schema": {"name": "a", "description": "@"}}
    ),
    "a class that is a list": responses(text_format={"items": {"description": "@"}}),
    "a call's id": called(id="@"),
    "an id with a false signature": called(id="c__thought__@"),
    "a result's id": said("tool", tool_call_id="@", content="ok"),
    "a namespace": responses(input=[{"type": "function_call", "name": "f", "namespace": "@"}]),
    "a server's name": chat([{"type": "mcp_tool_use", "name": "f", "server_name": "@"}], CLAUDE),
    "a file's name": chat([{"type": "file", "file": {"file_id": "f", "filename": "@"}}]),
    "a chosen tool's name": chat("hi", tool_choice={"function": {"name": "@"}}),
    "a format passed through Converse": {
        "modelId": CLAUDE,
        **CONVERSE,
        "additionalModelRequestFields": {"output_config": {"format": {"schema": {"title": "@"}}}},
    },
    "a wrapped body beside contents": {"contents": [], "generateContentRequest": {"contents": "@"}},
    "an extra body that is merged": chat("hi", tools=CHAT_TOOLS, extra_body={"tools": CHAT_TOOLS}),
    "Chat's tools beside a guardrail": chat("hi", guardrailConfig={}, tools=CHAT_TOOLS),
}
STRAY = {
    "instructions": chat("hi", instructions="@"),
    "documents": chat("hi", documents=[{"text": "@"}]),
    "extra_body.tools": chat("hi", extra_body={"top_k": 5, "tools": CHAT_TOOLS}),
    "system": responses(system="@"),
    "system_instruction": responses(system_instruction="@"),
    "functions": {"contents": "hi", "functions": [{"description": "@"}]},
    "tools": CONVERSE | {"tools": [{"toolSpec": {"description": "@"}}]},
    "additionalModelRequestFields.system": CONVERSE
    | {"additionalModelRequestFields": {"system": "@"}},
    "messages[0].output": said("tool", tool_call_id="c", output="@"),
    "messages[0].thinking": said(content="hi", thinking="@"),
    "messages[0].note": said(content=[{"text": "hi"}], note="@"),
    "contents[0].text": {"contents": [{"parts": [], "text": "@"}]},
}


def added(request):
    full, bare = (tokguard.estimate(filled(request, text)) for text in (PROSE, "a"))
    return (full.tokens - bare.tokens) / PROSE_TOKENS


@pytest.mark.parametrize("place", COUNTED)
def test_text_is_counted_once(place):
    assert 0.85 < added(COUNTED[place]) < 1.5


@pytest.mark.parametrize("path", STRAY)
def test_a_prompt_in_a_place_that_its_api_lacks_is_counted_and_listed(path):
    assert 0.85 < added(STRAY[path]) < 1.5
    assert [entry.path for entry in tokguard.estimate(STRAY[path]).unknown] == [path]


def test_a_gemini_turn_with_no_parts_is_not_a_small_number():
    with pytest.raises(tokguard.InvalidRequestError) as raised:
        tokguard.estimate({"contents": [{"role": "user", "text": PROSE}]})
    assert raised.value.path == "contents[0].parts"


def test_converse_settings_do_not_make_chat_messages_converse():
    request = called() | {"guardrailConfig": {}, "max_tokens": 77}
    verdict = tokguard.check(request)
    assert (verdict.estimate.api, verdict.reserve) == ("openai-chat", 77)
    assert tokguard.estimate(CONVERSE | {"modelId": "m", "n": 1}).api == "bedrock-converse"


def test_a_system_message_may_only_change_a_setting():
    request = chat("hi", CLAUDE)
    before = tokguard.estimate(request).tokens
    request["messages"].append({"role": "system", "output_config": {"effort": "low"}})
    found = tokguard.estimate(request)
    assert (0 <= found.tokens - before < 20, found.unknown) == (True, ())


@pytest.mark.parametrize(
    ("request_", "path"),
    [
        (chat("hi", CLAUDE, thread={"previous_message_id": "m"}), "thread.previous_message_id"),
        (chat("hi", CLAUDE, resumption={"type": "enabled", "token": "t"}), "resumption.token"),
        (
            chat([{"type": "compaction", "encrypted_content": "eA=="}], CLAUDE),
            "messages[0].content[0].encrypted_content",
        ),
        ({"contents": "hi", "continuationToken": "eA=="}, "continuationToken"),
        ({"contents": [{"name": "f", "uri": "files/f", "mime_type": "audio/wav"}]}, "contents[0]"),
        ({"modelId": PROMPT_ARN}, "modelId"),
        (CONVERSE | {"modelId": PROMPT_ARN}, "modelId"),
    ],
)
def test_content_out_of_sight_is_listed(request_, path):
    assert [entry.path for entry in tokguard.estimate(request_).unknown] == [path]


def test_starting_a_thread_hides_nothing():
    request = chat("hi", CLAUDE, thread={"type": "create"}, resumption={"type": "enabled"})
    assert tokguard.estimate(request) == tokguard.estimate(chat("hi", CLAUDE))


def test_the_bill_of_a_model_that_searches_is_not_remembered():
    guard, request = tokguard.Guard(), chat("hi", "gpt-4o-search-preview")
    guard.record(request, tokguard.Usage(9000))
    assert guard.estimate(request) == tokguard.estimate(request)


def test_base64_in_a_hosted_tool_is_not_text():
    def tokens(mask):
        tool = {"type": "image_generation", "input_image_mask": {"image_url": mask}}
        return tokguard.estimate(responses(tools=[tool])).tokens

    assert tokens("data:image/png;base64," + BLOB) == tokens("")


def test_a_signature_in_an_id_is_not_text():
    assert tokguard.estimate(called(id="c__thought__" + BLOB)) == tokguard.estimate(called())


def test_a_gemini_signature_costs_the_same_through_chat():
    signed = called(extra_content={"google": {"thought_signature": BLOB}})
    native = {"contents": [{"role": "model", "parts": [{"text": "", "thoughtSignature": BLOB}]}]}
    through_chat, direct = (
        tokguard.estimate(each, model="gemini-3-flash-preview").tokens for each in (signed, native)
    )
    assert through_chat == pytest.approx(direct, rel=0.05)
    assert direct > 10_000


def test_text_that_looks_like_base64_is_counted_under_a_repeated_type():
    body = '{"messages":[{"role":"user","content":[{"type":"text","type":"text","text":"@"}]}]}'
    assert tokguard.estimate(body.replace("@", BLOB)).tokens > tokguard.count(BLOB)


def test_the_chars_formula_has_no_place_for_examples():
    examples = TOOL | {"input_examples": [{"q": PROSE}]}
    assert estimate_prompt_tokens(chat("hi", tools=[examples])) == estimate_prompt_tokens(
        chat("hi", tools=[TOOL])
    )
