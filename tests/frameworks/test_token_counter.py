import base64
import io
import random

import pytest
import tokguard
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_messages,
    trim_messages,
)
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from PIL import Image
from tokguard.langchain import token_counter

MODEL = "gpt-4o"
CALL = {"id": "call_1", "name": "timetable", "args": {"from": "Lyon", "to": "Turin " * 50}}
count = token_counter(MODEL)


def history(turns):
    messages = [SystemMessage("You book trains.")]
    for turn in range(turns):
        messages += [
            HumanMessage(f"第{turn}天早上的火车从几号站台出发？" * 10, name="ada"),
            AIMessage("", tool_calls=[CALL]),
            ToolMessage("09:14 platform 2; " * 20, tool_call_id="call_1"),
            AIMessage("It leaves from platform 2."),
        ]
    return messages


def projected(messages):
    return tokguard.estimate(convert_to_openai_messages(messages), model=MODEL).upper


def test_the_count_is_that_of_the_request_that_would_be_sent():
    assert count(history(3)) == projected(history(3))
    assert count([("human", "Hello")]) == projected([HumanMessage("Hello")])
    assert count([]) == 0


@pytest.mark.parametrize("strategy", ["first", "last"])
@pytest.mark.parametrize("limit", [600, 2000, 5000])
def test_what_trim_messages_keeps_passes_check_and_wastes_less_than_a_turn(strategy, limit):
    options = {"include_system": True, "start_on": "human"} if strategy == "last" else {}
    kept = trim_messages(
        history(30), max_tokens=limit, token_counter=count, strategy=strategy, **options
    )
    assert tokguard.check(convert_to_openai_messages(kept), model=MODEL, window=limit, reserve=0)
    assert count(kept) > limit - count(history(1))


def test_part_of_a_message_can_be_kept():
    log = HumanMessage("".join(f"line {number}\n" for number in range(500)))
    (kept,) = trim_messages([log], max_tokens=200, token_counter=count, allow_partial=True)
    assert kept.content.endswith("line 499\n")
    assert 180 < count([kept]) <= 200


def noisy_png():
    pixels, file = random.Random(1).randbytes(512 * 512), io.BytesIO()
    Image.frombytes("L", (512, 512), pixels).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


PNG = noisy_png()
URL = f"data:image/png;base64,{PNG}"


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "base64": PNG, "mime_type": "image/png"},
        {"type": "image", "source_type": "base64", "data": PNG, "mime_type": "image/png"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"type": "image_url", "image_url": {"url": URL}},
        {"type": "image_url", "image_url": URL},
        {"type": "input_image", "image_url": URL},
        {"type": "media", "mime_type": "image/png", "data": base64.b64decode(PNG)},
        {"image": {"format": "png", "source": {"bytes": base64.b64decode(PNG)}}},
    ],
    ids=range(8),
)
def test_an_image_is_counted_by_its_size_in_any_spelling(block):
    plain = HumanMessage([{"type": "image_url", "image_url": {"url": URL}}])
    assert count([HumanMessage([block])]) == projected([plain])
    assert 255 < projected([plain]) < 400


def test_low_detail_is_cheaper():
    low = HumanMessage([{"type": "image_url", "image_url": {"url": URL, "detail": "low"}}])
    assert count([low]) == projected([low]) < 150


@pytest.mark.parametrize(
    "block",
    [
        {"type": "video", "url": "https://example.com/a.mp4"},
        {"type": "file", "url": "https://example.com/a.pdf"},
        {"type": "audio", "file_id": "file-1"},
        {"type": "text-plain", "text": "word " * 100, "mime_type": "text/plain"},
        {"type": "hologram", "caption": "word " * 100},
    ],
)
def test_a_block_that_openai_would_refuse_is_allowed_for(block):
    assert count([HumanMessage([block])]) > count([HumanMessage("")]) + 80


@pytest.mark.parametrize(
    ("provider", "block"),
    [
        (None, {"type": "tool_call", **CALL}),
        (None, {"type": "tool_use", "id": "call_1", "name": "timetable", "input": CALL["args"]}),
        ("anthropic", {"type": "tool_use", "id": "call_1", "name": "timetable", "input": {}}),
        ("openai", {"type": "function_call", "call_id": "call_1", "name": "f", "arguments": "{}"}),
    ],
)
def test_a_tool_call_that_is_also_in_the_content_counts_once(provider, block):
    message = AIMessage([block], tool_calls=[CALL], response_metadata={"model_provider": provider})
    assert count([message]) == count([AIMessage("", tool_calls=[CALL])])


def test_a_legacy_function_call_counts_once():
    legacy = {"function_call": {"name": "timetable", "arguments": "Turin " * 50}}
    assert count([AIMessage("", additional_kwargs=legacy)]) > count([AIMessage("")]) + 50
    both = AIMessage("", additional_kwargs=legacy, tool_calls=[CALL])
    assert count([both]) == count([AIMessage("", tool_calls=[CALL])])


def test_a_string_or_a_message_alone_is_one_message():
    assert count("Hello") == count(HumanMessage("Hello")) == count([HumanMessage("Hello")])


def test_encrypted_reasoning_is_not_counted_as_prose():
    block = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": PNG[:8000]}
    message = AIMessage([block], response_metadata={"model_provider": "openai"})
    assert token_counter("gpt-5")([message]) < tokguard.count(PNG[:8000], "gpt-5") / 2


def test_a_bad_argument_is_reported_at_once():
    with pytest.raises(ValueError, match="method"):
        token_counter(MODEL, method="quick")


WORDS = "word " * 200


@pytest.mark.parametrize(
    "message",
    [
        HumanMessage([{"type": "text-plain", "text": "x", "context": WORDS}]),
        HumanMessage([{"type": "text-plain", "text": "x", "title": WORDS}]),
        HumanMessage([{"type": "text-plain", "text": "x", "extras": {"context": WORDS}}]),
        HumanMessage([{"type": "file", "source_type": "text", "text": WORDS}]),
        HumanMessage([{"type": "non_standard", "value": {"type": "text", "text": WORDS}}]),
        HumanMessage([{"text": WORDS}]),
        HumanMessage([WORDS]),
        AIMessage("", additional_kwargs={"refusal": WORDS}),
        AIMessage("", additional_kwargs={"tool_outputs": [{"type": "mcp_call", "output": WORDS}]}),
        AIMessage([{"type": "refusal", "refusal": WORDS}]),
        AIMessage("", invalid_tool_calls=[{"id": "1", "name": "f", "args": WORDS, "error": None}]),
    ],
    ids=range(11),
)
def test_text_counts_wherever_a_message_holds_it(message):
    assert 200 < count([message]) < 480


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage("", additional_kwargs={"reasoning_content": WORDS}),
        AIMessage([{"type": "reasoning", "reasoning": WORDS}]),
        AIMessage([{"type": "thinking", "thinking": WORDS}]),
        AIMessage([{"type": "reasoning_content", "reasoning_content": {"text": WORDS}}]),
    ],
    ids=range(4),
)
def test_reasoning_counts_in_any_spelling(reply):
    reply = reply.model_copy(update={"tool_calls": [CALL]})
    turn = [HumanMessage("Go"), reply, ToolMessage("ok", tool_call_id="call_1")]
    without = [turn[0], AIMessage("", tool_calls=[CALL]), turn[2]]
    count = token_counter("claude-sonnet-4-5")
    assert 190 < count(turn) - count(without) < 300


def test_tools_are_counted_as_they_are_bound():
    def timetable(station: str, day: int = 0) -> str:
        """List the trains that leave a station."""

    body = {"messages": convert_to_openai_messages(history(1))}
    body["tools"] = [convert_to_openai_tool(timetable)]
    with_tools = token_counter(MODEL, tools=iter([tool(timetable)]))
    assert with_tools(history(1)) == tokguard.estimate(body, model=MODEL).upper > count(history(1))
    assert token_counter(MODEL, tools=[timetable])(history(1)) == with_tools(history(1))
