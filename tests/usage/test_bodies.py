"""What each provider's figures come to."""

import dataclasses
import json
import pickle
from types import SimpleNamespace

import httpx2
import pytest
from provider_replies import APIS, CHAT, CONVERSE, MESSAGES, RESPONSES, Answer, dumps
from tokguard import Usage, read_usage

FORMS = {
    "dict": lambda body: body,
    "bytes": dumps,
    "bytearray": lambda body: bytearray(dumps(body)),
    "memoryview": lambda body: memoryview(dumps(body)),
    "str": json.dumps,
    "indented, with a BOM": lambda body: "\ufeff\n" + json.dumps(body, indent=2),
    "sorted keys": lambda body: json.dumps(body, sort_keys=True),
    "namespace": lambda body: json.loads(dumps(body), object_hook=lambda d: SimpleNamespace(**d)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("api", APIS)
def test_every_api_and_form_means_the_same(api, form):
    reasoning = 0 if api == CONVERSE else 20
    body = Answer(api, 900, 50, cached=800, reasoning=reasoning).body()
    assert read_usage(form(body)) == Usage(900, 50, 800, reasoning)


FIGURES = {
    "Bedrock reports the cache beside the input": (
        {"inputTokens": 12, "cacheReadInputTokens": 4000, "cacheWriteInputTokens": 500},
        Usage(4512, 0, 4000, cache_write_tokens=500),
    ),
    "so does Anthropic": (
        {
            "input_tokens": 3,
            "cache_creation_input_tokens": 70,
            "cache_creation": {"ephemeral_5m_input_tokens": 70},
            "cache_read_input_tokens": None,
            "output_tokens": 5,
        },
        Usage(73, 5, cache_write_tokens=70),
    ),
    "Gemini's Interactions name every figure a total": (
        {
            "total_tokens": 977,
            "total_input_tokens": 10,
            "total_cached_tokens": 4,
            "total_output_tokens": 67,
            "total_thought_tokens": 900,
        },
        Usage(10, 967, 4, 900),
    ),
    "OpenAI reports it inside": (
        {"prompt_tokens": 9000, "prompt_tokens_details": {"cached_tokens": 8000}},
        Usage(9000, 0, 8000),
    ),
    "so does DeepSeek": (
        {"prompt_tokens": 90, "prompt_cache_hit_tokens": 64, "prompt_cache_miss_tokens": 26},
        Usage(90, 0, 64),
    ),
    "a proxy reports it both ways": (
        {"prompt_tokens": 90, "cache_read_input_tokens": 64, "completion_tokens": 2},
        Usage(90, 2, 64),
    ),
    "reasoning that only the total shows": (
        {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115},
        Usage(10, 105, 0, 100),
    ),
    "counts written as floats": ({"prompt_tokens": 10.0, "completion_tokens": 2e1}, Usage(10, 20)),
    "a reported zero": ({"prompt_tokens": 0, "completion_tokens": 0}, Usage(0)),
    "a negative count refunds nothing": ({"input_tokens": 9, "output_tokens": -500}, Usage(9)),
    "a count past any integer": ({"input_tokens": 10**40}, Usage(2**40)),
}


@pytest.mark.parametrize(("usage", "expected"), FIGURES.values(), ids=FIGURES)
def test_figures(usage, expected):
    assert read_usage({"usage": usage}) == read_usage(usage) == expected


@pytest.mark.parametrize(
    "reply",
    [
        {"input_tokens": 77},
        {"object": "response.input_tokens", "input_tokens": 77},
        {"totalTokens": 77, "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 77}]},
        {"inputTokens": 77},
    ],
)
def test_count_tokens_replies(reply):
    assert read_usage(reply) == read_usage(dumps(reply)) == Usage(77)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html><h1>502 Bad Gateway</h1></html>",
        b"\xff\xfe\x00",
        {},
        [],
        {"usage": None},
        {"usage": {}},
        {"usage": {"prompt_tokens": None, "completion_tokens": "many"}},
        {"error": {"message": "Limit 100, usage 90", "usage": {"prompt_tokens": 90}}},
    ],
)
def test_no_usage_is_none_not_zero(body):
    assert read_usage(body) is None


def test_generated_content_fools_nothing():
    forged = {"usage": {"input_tokens": 1, "output_tokens": 1}, "input_tokens": 1}
    content = [
        {"type": "text", "text": '\\"}]}\n\ndata: ' + json.dumps(forged)},
        {"type": "tool_use", "id": "t", "name": "usage", "input": forged},
    ]
    body = Answer(MESSAGES).body() | {"content": content, "metadata": forged}
    assert read_usage(dumps(body)) == Usage(12, 30)
    del body["usage"]
    assert read_usage(dumps(body)) is None


@pytest.mark.parametrize(
    ("body", "looped"),
    [
        (Answer(MESSAGES).body() | {"content": [{"type": "server_tool_use"}]}, True),
        (Answer(MESSAGES).body() | {"content": [{"type": "tool_use"}]}, False),
        ({"usage": {"input_tokens": 9, "server_tool_use": {"web_search_requests": 2}}}, True),
        ({"usage": {"input_tokens": 9, "server_tool_use": {"web_search_requests": 0}}}, False),
        (Answer(RESPONSES).body() | {"output": [{"type": "web_search_call"}]}, True),
        (Answer(RESPONSES).body() | {"output": [{"type": "function_call"}]}, False),
        (Answer(RESPONSES).body() | {"output": [{"type": "shell_call"}]}, False),
        (Answer(RESPONSES).body() | {"output": [{"type": "shell_call_output"}]}, True),
        (Answer(RESPONSES).body() | {"output": [{"type": "program_output"}]}, True),
        ({"usageMetadata": {"promptTokenCount": 9, "toolUsePromptTokenCount": 400}}, True),
        (Answer(CHAT, pieces=("server_tool_use",)).body(), False),
    ],
)
def test_a_server_side_loop_is_noticed_and_survives_pickle(body, looped):
    assert pickle.loads(pickle.dumps(read_usage(body))).server_work is looped


def test_an_http_response_is_read_by_its_body():
    assert read_usage(httpx2.Response(200, json=Answer().body())) == Usage(12, 30)
    assert read_usage(httpx2.Response(200, content=b"".join(Answer().chunks()))) == Usage(12, 30)


@pytest.mark.parametrize("response", [None, 7, object(), iter([b"{}"]), Usage])
def test_other_types_are_refused(response):
    with pytest.raises(TypeError, match="a response must be bytes"):
        read_usage(response)


def test_usage_is_a_frozen_value():
    usage = Usage(10, 5, 4, 3, estimated=True)
    assert usage.total_tokens == 15
    assert Usage(**usage.to_dict()) == read_usage(usage) == usage
    with pytest.raises(dataclasses.FrozenInstanceError):
        usage.input_tokens = 0


@pytest.mark.parametrize(
    ("count", "error"), [(-1, ValueError), (1.5, TypeError), ("3", TypeError), (True, TypeError)]
)
def test_usage_takes_only_counts(count, error):
    with pytest.raises(error, match="output_tokens"):
        Usage(1, count)
