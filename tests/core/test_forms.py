"""A request gives one answer, however it is written down."""

import copy
import dataclasses
import json
import random
import re
import sys
from types import MappingProxyType

import pytest
import tokguard
from core_shapes import APIS, MODELS, TEXTS, agent_request, chat
from hypothesis import given, settings
from hypothesis import strategies as st

TEXT = st.text() | st.text(st.sampled_from('ab "\\/\n\x01é語😀\ud83d'), max_size=700)
DATA = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=12), inner, max_size=4)
    ),
    max_leaves=8,
)


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


def forms(request):
    compact = json.dumps(request, separators=(",", ":")).encode()
    yield from (compact, bytearray(compact), memoryview(compact), b"\xef\xbb\xbf" + compact)
    yield memoryview(bytes(byte for byte in compact for _ in "ab"))[::2]
    yield json.dumps(request, ensure_ascii=False, indent="\t").replace("\n", "\r\n")
    yield compact.replace(b"/", b"\\/").replace(b'"role"', b'"r\\u006fle"')
    yield MappingProxyType(request)
    yield shuffled(request, random.Random(0))


@pytest.mark.parametrize("api", APIS)
@settings(max_examples=40)
@given(texts=st.fixed_dictionaries(dict.fromkeys(TEXTS, TEXT)), data=DATA)
def test_every_form_gives_one_answer(api, texts, data):
    request = agent_request(api, data=data, **texts)
    untouched = copy.deepcopy(request)
    for method in ("fast", "wire", "chars", *(["exact"] if "openai" in api else [])):
        found = tokguard.estimate(request, model=MODELS[api], method=method)
        assert found.api == api
        assert found.upper >= found.tokens == sum(found.breakdown.values()) > 0
        for form in forms(request):
            assert tokguard.estimate(form, model=MODELS[api], method=method) == found
    assert request == untouched


@pytest.mark.parametrize("method", ["fast", "exact"])
@pytest.mark.parametrize("unit", ["word ", "café ", "語", "a😀\n", "\ud83d"])
def test_long_text_gives_one_answer(method, unit):
    request = chat(unit * 70_000)
    found = tokguard.estimate(request, method=method)
    assert tokguard.estimate(json.dumps(request), method=method) == found
    assert tokguard.estimate(json.dumps(request, ensure_ascii=False), method=method) == found


@pytest.mark.parametrize("word", ["é", "語", "a\nb", "x" * 65, ""])
@pytest.mark.parametrize("api", APIS)
def test_a_word_that_is_no_keyword_gives_one_answer(api, word):
    def outcome(request):
        try:
            return tokguard.estimate(request, model=MODELS[api], api=api)
        except tokguard.InvalidRequestError as error:
            return error.path

    text = json.dumps(agent_request(api, data=1))
    places = list(re.finditer(r'"\w+"(?=:)|(?<="type": |"role": )"\w+"', text))
    assert places
    for place in places:
        request = json.loads(text[: place.start()] + json.dumps(word) + text[place.end() :])
        assert {outcome(form) for form in forms(request)} == {outcome(request)}


def test_sdk_objects_count_as_what_they_send():
    import openai
    from openai.types.chat import ChatCompletionMessage

    @dataclasses.dataclass
    class Message:
        role: str
        content: str
        name: str | None = None

    request = agent_request("openai-chat")
    system, user, assistant, result = request["messages"]
    messages = (Message(**system), user, ChatCompletionMessage(**assistant), result)
    mixed = {**request, "messages": messages, "n": openai.NOT_GIVEN, "logit_bias": {50256: -100}}
    assert tokguard.estimate(mixed) == tokguard.estimate(request)


def test_anthropic_blocks_count_as_what_they_send():
    from anthropic.types import ToolUseBlock

    request = agent_request("anthropic-messages", data=1)
    expected = tokguard.estimate(request)
    blocks = request["messages"][1]["content"]
    blocks[0] = ToolUseBlock(**blocks[0])
    assert tokguard.estimate(request) == expected


def test_gemini_in_snake_case_and_in_the_sdks_types():
    from google.genai import types

    request = agent_request("gemini", data=1)
    snake = json.dumps(request)
    for name in (
        "generationConfig",
        "maxOutputTokens",
        "systemInstruction",
        "functionDeclarations",
        "parametersJsonSchema",
        "functionCall",
        "functionResponse",
    ):
        snake = snake.replace(name, "".join(f"_{c.lower()}" if c.isupper() else c for c in name))
    config = types.GenerateContentConfig(
        max_output_tokens=300, system_instruction=TEXTS["system"], tools=request["tools"]
    )
    typed = {"contents": [types.Content(**each) for each in request["contents"]], "config": config}
    verdicts = {tokguard.check(form, model="gemini-2.5-flash") for form in (request, snake, typed)}
    assert len(verdicts) == 1


@pytest.mark.parametrize("api", APIS)
def test_a_bare_list_is_a_request(api):
    request = agent_request(api)
    [key] = request.keys() & {"messages", "input", "contents"}
    found = tokguard.estimate(request[key], model=MODELS[api])
    assert found == tokguard.estimate({key: request[key]}, model=MODELS[api], api=api)


def test_nothing_is_left_on_the_callers_strings():
    text = "".join(["語"] * 5000)
    before = sys.getsizeof(text), sys.getrefcount(text)
    for method in ("fast", "exact", "wire", "chars"):
        tokguard.check(chat(text), method=method)
        tokguard.count(text, "gpt-4o", method=method)
    tokguard.wire.compact_json(text)
    assert (sys.getsizeof(text), sys.getrefcount(text)) == before
