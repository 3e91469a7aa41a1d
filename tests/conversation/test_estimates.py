"""With no bill, the meter reads what `tokguard.estimate` gives for the whole next request."""

import base64
import io
import random

import pytest
import tokguard
from anthropic.types import Message
from chat_shapes import ANSWER, CHAT, CONVERSE, GEMINI, MESSAGES, QUESTION, RESPONSES, SYSTEM
from google.genai import types as genai
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall, ResponseReasoningItem
from PIL import Image
from tokguard import Conversation, badge


def whole(shape, request):
    return tokguard.estimate(request, model=shape.model, api=shape.api).tokens


def without_reasoning(value):
    if isinstance(value, list):
        kept = (each for each in value if each.get("type") not in ("thinking", "reasoning"))
        return [without_reasoning(each) for each in kept if "reasoningContent" not in each]
    if isinstance(value, dict):
        return {
            k: without_reasoning(v)
            for k, v in value.items()
            if k not in ("reasoning_content", "thoughtSignature")
        }
    return value


def meter_of(shape, *messages, **options):
    chat = Conversation(shape.model, **options)
    for message in messages:
        chat.add(message)
    return chat.estimate("And the last one?")


def test_an_empty_conversation_is_exactly_zero():
    meter = Conversation("gpt-4o", system="", tools=[]).estimate()
    assert (meter.prompt_tokens, meter.history_exact) == (0, True)
    assert (meter.context_window, meter.max_output_tokens) == (128_000, 16_384)
    assert (meter.model, meter.tokenizer) == ("gpt-4o", tokguard.models.get("gpt-4o").family)


def test_the_first_draft_is_the_whole_request(shape):
    meter = Conversation(shape.model, api=shape.api).estimate(QUESTION)
    assert (meter.history_tokens, meter.history_exact) == (0, True)
    assert meter.prompt_tokens == meter.draft_tokens == whole(shape, [shape.user(QUESTION)])
    assert badge.text(meter).startswith("~")


def test_typing_one_word_adds_to_the_system_prompt_and_tools(shape):
    chat = Conversation(shape.model, system=SYSTEM, tools=shape.tools)
    idle, typing = chat.estimate(), chat.estimate("Hello")
    assert idle.history_tokens > tokguard.count(SYSTEM, shape.model) + 10
    assert not idle.history_exact
    assert typing.history_tokens == idle.history_tokens
    assert 0 < typing.draft_tokens < 12
    assert typing.prompt_tokens == whole(shape, shape.body([shape.user("Hello")]))


@pytest.mark.parametrize("thinks", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_every_request_of_a_growing_conversation(shape, seed, thinks):
    call = shape.call if thinks else without_reasoning(shape.call)
    choose = random.Random(seed)
    chat, said = Conversation(shape.model, system=SYSTEM, tools=shape.tools), []

    def add(*messages):
        said.extend(messages)
        for message in messages:
            chat.add(message)

    def tokens(*more):
        return whole(shape, shape.body([*said, *more]))

    for _ in range(6):
        draft = QUESTION[: choose.randrange(1, len(QUESTION))]
        expected = tokens(shape.user(draft))
        assert chat.estimate(draft).prompt_tokens == expected
        add(shape.user(draft))
        assert chat.estimate().prompt_tokens == expected
        for _ in range(choose.randrange(3)):
            add(*call, shape.result)
            assert chat.estimate().prompt_tokens == tokens()
        if choose.random() < 0.8:
            add(shape.answer)
            assert chat.estimate().prompt_tokens == tokens()


def test_responses_items_added_one_by_one_with_parallel_calls():
    reasoning, call = RESPONSES.call
    said = [reasoning, reasoning, RESPONSES.answer, *[call] * 5, *[RESPONSES.result] * 5]
    meter = meter_of(RESPONSES, *said, system=SYSTEM, tools=RESPONSES.tools)
    request = RESPONSES.body([*said, RESPONSES.user("And the last one?")])
    assert meter.prompt_tokens == whole(RESPONSES, request)


def test_the_messages_alone_tell_the_api(shape):
    said = [shape.user(QUESTION), *shape.call, shape.result, shape.answer]
    expected = whole(shape, [*said, shape.user("And the last one?")])
    assert meter_of(shape, *said).prompt_tokens == expected


def test_plain_messages_mix_with_a_providers_own(shape):
    mixed = meter_of(shape, CHAT.user(QUESTION), shape.answer, CHAT.user(QUESTION))
    pure = meter_of(shape, shape.user(QUESTION), shape.answer, shape.user(QUESTION))
    assert mixed.prompt_tokens == pytest.approx(pure.prompt_tokens, abs=3)


@pytest.mark.parametrize(
    ("shape", "system", "tools"),
    [
        (MESSAGES, [{"type": "text", "text": SYSTEM}], tuple(MESSAGES.tools)),
        (CONVERSE, [{"text": SYSTEM}], {"tools": CONVERSE.tools}),
        (GEMINI, genai.Content(parts=[genai.Part(text=SYSTEM)]), GEMINI.tools[0]),
    ],
)
def test_system_prompt_and_tools_as_the_api_has_them(shape, system, tools):
    assert meter_of(shape, system=system) == meter_of(shape, system=SYSTEM, api=shape.api)
    assert meter_of(shape, tools=tools) == meter_of(shape, tools=shape.tools)


def test_a_system_prompt_may_be_the_first_message():
    inside = meter_of(CHAT, {"role": "system", "content": SYSTEM}, tools=CHAT.tools)
    assert inside == meter_of(CHAT, system=SYSTEM, tools=CHAT.tools)


def test_a_deferred_tool_costs_from_the_message_that_loads_it():
    rare = {"name": "fares", "description": ANSWER * 30, "input_schema": {}, "defer_loading": True}
    reference = [{"type": "tool_reference", "tool_name": "fares"}]
    found = {"type": "tool_result", "tool_use_id": "c1", "content": reference}
    chat = Conversation(MESSAGES.model, tools=[*MESSAGES.tools, rare])
    chat.add(MESSAGES.user(QUESTION))
    chat.add(MESSAGES.call)
    before = chat.estimate().prompt_tokens
    chat.add({"role": "user", "content": [found]})
    assert chat.estimate().prompt_tokens - before > 400


def test_an_image_costs_what_the_model_is_billed_for_it():
    png = io.BytesIO()
    Image.new("1", (1024, 1024)).save(png, "PNG")
    url = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
    assert 765 < meter_of(CHAT, image).history_tokens < 780


@pytest.mark.parametrize(
    ("shape", "reply"),
    [
        (CHAT, ChatCompletionMessage(**CHAT.call[0])),
        (
            RESPONSES,
            [
                ResponseReasoningItem(**RESPONSES.call[0]),
                ResponseFunctionToolCall(**RESPONSES.call[1]),
            ],
        ),
        (
            MESSAGES,
            Message(
                id="m1",
                type="message",
                model=MESSAGES.model,
                usage={"input_tokens": 1, "output_tokens": 1},
                **MESSAGES.call[0],
            ),
        ),
        (GEMINI, genai.Content(**GEMINI.call[0])),
    ],
)
def test_sdk_objects_read_as_their_json_does(shape, reply):
    def meters(call):
        chat = Conversation(shape.model)
        chat.add(shape.user(QUESTION))
        chat.add(call, usage=tokguard.Usage(900, 500, reasoning_tokens=450))
        chat.add(shape.result)
        return chat.estimate(), chat.estimate("Thanks"), meter_of(shape, call, shape.result)

    assert meters(reply) == meters(shape.call)


@pytest.mark.parametrize("draft", [" ", "\ud83d", "<|endoftext|>", "[]", "\0"])
def test_any_draft_counts(draft):
    assert Conversation("gpt-4o").estimate(draft).prompt_tokens == whole(CHAT, [CHAT.user(draft)])
