"""What is found in a request, and what is said to be out of sight."""

import base64
import json
import random

import pytest
import tokguard
from core_shapes import APIS, MODELS, TEXTS, agent_request, chat

PROSE = "The night train crosses the border a little after two. " * 200
PROSE_TOKENS = 2200
BLOB = base64.b64encode(random.Random(0).randbytes(60_000)).decode()


def tokens(request, **options):
    return tokguard.estimate(request, **options).tokens


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("place", TEXTS)
def test_text_is_found_in_every_place(api, place):
    plain, full = (agent_request(api, **texts) for texts in ({}, {place: PROSE}))
    added = tokens(full, model=MODELS[api]) - tokens(plain, model=MODELS[api])
    assert 0.75 < added / PROSE_TOKENS < 1.6


@pytest.mark.parametrize("api", APIS)
def test_the_breakdown_and_the_output_cap(api):
    verdict = tokguard.check(agent_request(api, cap=777, system=PROSE), model=MODELS[api])
    shares = verdict.estimate.breakdown
    assert list(shares) == ["system", "messages", "tools", "media", "framing"]
    assert shares["system"] > 1800 > shares["tools"] > 0 == shares["media"]
    assert (verdict.reserve, verdict.estimate.unknown) == (777, ())


def test_the_model_settles_a_body_that_two_apis_take():
    assert tokguard.estimate(chat("hi", "claude-sonnet-4-5")).api == "anthropic-messages"
    assert tokguard.estimate(chat("hi", "gpt-4o")).api == "openai-chat"
    assert (
        tokguard.estimate(chat("hi", "claude-sonnet-4-5"), api="openai-chat").api == "openai-chat"
    )


@pytest.mark.parametrize("api", ["openai-chat", "anthropic-messages"])
def test_a_body_that_mixes_two_apis_is_counted_whole(api):
    mixed = agent_request("openai-chat", argument=PROSE) | {"system": PROSE}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": PROSE}
    mixed["messages"].append({"role": "user", "content": [result]})
    assert tokens(mixed, api=api) > 2.7 * PROSE_TOKENS


def test_an_unknown_block_is_counted_as_json_and_listed():
    found = tokguard.estimate(
        chat([{"type": "text", "text": "hi"}, {"type": "hologram", "script": PROSE}])
    )
    assert 0.9 < found.tokens / PROSE_TOKENS < 1.2
    assert [entry.path for entry in found.unknown] == ["messages[0].content[1]"]


@pytest.mark.parametrize("data", [BLOB, "data:image/png;base64," + BLOB], ids=["bare", "url"])
def test_base64_in_an_unknown_block_is_not_text(data):
    assert tokens(chat([{"type": "hologram", "data": data}])) < 4000


def test_a_text_file_counts_as_its_text():
    inline = {"mimeType": "text/plain", "data": base64.b64encode(PROSE.encode()).decode()}
    found = tokens({"contents": [{"parts": [{"inlineData": inline}]}]}, model="gemini-2.5-flash")
    assert 0.85 < found / PROSE_TOKENS < 1.2


@pytest.mark.parametrize(
    "prefix", ["", "data:application/x-python;base64,", "data:application/octet-stream;base64,"]
)
def test_a_document_of_no_known_type_that_is_text_counts_as_text(prefix):
    def found(prefix):
        data = prefix + base64.b64encode(("語" * 500 + PROSE).encode()).decode()
        return tokguard.estimate(chat([{"type": "input_file", "file_data": data}]))

    assert found(prefix) == found("data:text/plain;base64,")
    assert found(prefix).breakdown["messages"] > PROSE_TOKENS


def test_boto3_takes_a_text_file_as_a_plain_string():
    def found(source):
        document = {"format": "txt", "name": "notes", "source": {"bytes": source}}
        return tokguard.estimate([{"role": "user", "content": [{"document": document}]}])

    assert found("Note: " + PROSE) == found(b"Note: " + PROSE.encode())
    damaged = found("A=" + BLOB)
    assert (damaged.tokens < 4000, len(damaged.unknown)) == (True, 1)


def test_encrypted_reasoning_is_not_prose():
    reasoning = {"type": "reasoning", "id": "r1", "summary": [], "encrypted_content": BLOB[:8000]}
    request = agent_request("openai-responses")
    before = tokens(request)
    request["input"].insert(1, reasoning)
    assert 0 <= tokens(request) - before < tokguard.count(BLOB[:8000], "gpt-5") / 2


@pytest.mark.parametrize(
    ("request_", "path"),
    [
        ({"input": "hi", "previous_response_id": "resp_1"}, "previous_response_id"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]"),
        ({"input": "hi", "tools": [{"type": "web_search"}]}, "tools[0]"),
        ({"contents": "hi", "cachedContent": "cachedContents/1"}, "cachedContent"),
        (chat("hi", mcp_servers=[{"name": "docs"}]), "mcp_servers"),
        (chat([{"type": "file", "file": {"file_id": "file-1"}}]), "messages[0].content[0]"),
    ],
)
def test_content_out_of_sight_is_listed(request_, path):
    [entry] = tokguard.estimate(request_).unknown
    assert entry.path == path
    assert entry.reason


@pytest.mark.parametrize(
    "body",
    [
        '{"messages":[{"role":"user","content":@}],"messages":[]}',
        '{"messages":[],"messages":[{"role":"user","content":@}]}',
        '{"messages":[{"role":"user","content":@,"content":"hi"}]}',
        '{"messages":[{"role":"user","content":[{"type":"text","text":@,"text":"hi"}]}]}',
        '{"messages":[{"role":"user","content":[{"type":"text","text":@,"type":"image"}]}]}',
        '{"messages":[],"system":@,"system":null}',
        '{"messages":[],"tools":[{"name":"f","description":@,"description":""}]}',
        '{"messages":[],"tools":[{"name":"f","parameters":{"properties":{"a":{"description":@}},"properties":{}}}]}',
        '{"messages":[],"tools":[{"name":"f","parameters":{"properties":{"a":{"description":@,"description":""}}}}]}',
        '{"input":@,"\\u0069nput":"hi"}',
        '{"input":[{"type":"function_call","name":"f","arguments":@,"arguments":"{}"}]}',
        '{"contents":[{"parts":[{"text":@}],"parts":[]}]}',
        '{"contents":[],"system_instruction":@,"systemInstruction":"hi"}',
        '{"messages":[{"role":"user","content":[{"text":@,"text":"hi"}]}]}',
    ],
)
def test_every_occurrence_of_a_repeated_key_is_counted(body):
    assert tokens(body.replace("@", json.dumps(PROSE)), model="gpt-4o") > 0.9 * PROSE_TOKENS


def test_the_largest_of_several_output_caps_holds():
    body = '{"model":"gpt-4o","max_tokens":9000,"messages":[],"max_tokens":1}'
    assert tokguard.check(body).reserve == 9000
    assert tokguard.check(chat("hi", max_tokens=9000, max_completion_tokens=5)).reserve == 9000


def test_a_special_token_is_plain_text():
    assert tokguard.count("Stop at <|endoftext|> please.", "gpt-4o", method="exact") == 11


def test_chinese_is_not_a_quarter_of_its_length():
    assert 1200 < tokguard.count("明天早上的火车从二号站台出发。" * 100, "gpt-4o") < 1600


def test_a_bare_list_that_opens_with_added_tools_is_for_responses():
    tool = {"type": "function", "name": "look", "parameters": {}}
    items = [{"type": "additional_tools", "role": "developer", "tools": [tool]}]
    assert tokguard.estimate(items, model="gpt-5.4").api == "openai-responses"
