"""Streams in every framing, split anywhere."""

import json
import random
import subprocess
import sys

import pytest
from provider_replies import APIS, CHAT, GEMINI, MESSAGES, Answer, dumps, request, sse
from tokguard import Guard, Usage, UsageReader, read_usage

PIECES = ("明天 🚆 ", '"usage": {"prompt_tokens": 1}\n\n', 'data: {"usage":{"input_tokens":2}}\\')
EXPECTED = Usage(2040, 30, 2000)


def answer(api):
    return Answer(api, 2040, 30, cached=2000, pieces=PIECES)


STREAMS = {api: b"".join(answer(api).chunks()) for api in APIS} | {
    "CRLF": b"".join(answer(MESSAGES).chunks()).replace(b"\n", b"\r\n"),
    "CR": b"".join(answer(MESSAGES).chunks()).replace(b"\n", b"\r"),
    "no space after the colon": b"".join(answer(CHAT).chunks()).replace(b"data: ", b"data:"),
    "comments": b': data: {"usage": {"prompt_tokens": 5\n'.join([b"", *answer(CHAT).chunks()]),
    "data over several lines": b"".join(
        b"".join(b"data: %s\n" % line for line in json.dumps(event, indent=1).encode().splitlines())
        + b"\n"
        for event in answer(GEMINI).events()
    ),
    "no final blank line": b"".join(answer(GEMINI).chunks()).rstrip(),
    "JSON array": json.dumps(answer(GEMINI).events(), indent=1).encode(),
    "JSON lines": b"\n".join(map(dumps, answer(CHAT).events())),
    "Claude on Bedrock": b"".join(answer(MESSAGES).wrapped_chunks()),
}


def read(chunks):
    reader = UsageReader()
    for chunk in chunks:
        reader.feed(chunk)
    return reader


@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
def test_a_split_at_any_byte_changes_nothing(stream):
    for cut in range(len(stream) + 1):
        assert read([stream[:cut], stream[cut:]]).usage == EXPECTED, cut
    assert read(bytes([byte]) for byte in stream).usage == EXPECTED


@pytest.mark.parametrize("api", APIS)
def test_parsed_events(api):
    assert read(answer(api).events()).usage == read_usage(answer(api).events()) == EXPECTED


@pytest.mark.parametrize("api", [CHAT, MESSAGES])
def test_lines_without_their_ends(api):
    assert read(STREAMS[api].decode().splitlines()).usage == EXPECTED


@pytest.mark.parametrize("api", [api for api in APIS if api != MESSAGES])
def test_a_stream_cut_before_its_usage_has_none(api):
    assert read(answer(api).chunks()[:-1]).usage is None


def test_anthropic_reports_the_input_first():
    assert read(answer(MESSAGES).chunks()[:1]).usage == Usage(2040, 1, 2000)


@pytest.mark.parametrize("last", [{"output_tokens": 30}, {"input_tokens": 0, "output_tokens": 30}])
def test_a_last_report_that_leaves_out_the_input_keeps_it(last):
    chunks = [*answer(MESSAGES).chunks()[:-1], sse({"type": "message_delta", "usage": last})]
    assert read(chunks).usage == EXPECTED


def test_a_figure_cut_in_half_is_not_read():
    assert read_usage(b'data: {"usage": {"prompt_tokens": 900, "completion_tokens": 12') is None


def test_a_broken_event_does_not_hide_the_next():
    assert read_usage(b'data: {"choices": [{"delta": "un\n\n' + STREAMS[CHAT]) == EXPECTED


@pytest.mark.parametrize("name", STREAMS)
def test_damaged_streams_read_the_same_however_split(name):
    rng = random.Random(name)
    for _ in range(200):
        stream = bytearray(STREAMS[name])
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(stream))
            stream[at : at + rng.randint(0, 3)] = rng.choices(b'{}[]",:\\\n\r\0\xffu9-', k=2)
        step = rng.randint(1, 40)
        pieces = [stream[at : at + step] for at in range(0, len(stream), step)]
        assert read(pieces).usage == read_usage(stream)


def members(value):
    """Each dict in `value`, once with each of its keys."""
    if isinstance(value, dict):
        yield from ((value, key) for key in value)
    if isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from members(inner)


@pytest.mark.parametrize("api", APIS)
def test_jumbled_events_read_the_same_as_objects_and_as_json(api):
    rng = random.Random(api)
    donors = [each for other in APIS for each in members(answer(other).events())]
    for _ in range(300):
        events = json.loads(json.dumps(answer(api).events()))
        for _ in range(rng.randint(1, 5)):
            (target, key), (donor, name) = rng.choice([*members(events)]), rng.choice(donors)
            value = rng.choice([donor[name], [donor[name]], None, True, -1, 2.5, "7"])
            target[rng.choice([key, name])] = json.loads(json.dumps(value))
        assert read(events).usage == read(map(sse, events)).usage, events


ENDLESS = """
import pathlib, tokguard

def resident():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1])

for start, filler in [
    (b'data: {"choices": [{"delta": {"content": "', b"word "),
    (b'{"', b"k"),
    (b'{"usage": {"prompt_tokens": ', b"9"),
    (b'{"choices": ', b"["),
    (b": ", b"x"),
    (b'\\x01\\xff\\xff\\xff\\0\\0\\0\\0\\0\\0\\0\\0{"bytes": "', b"AAAA"),
]:
    reader, chunk = tokguard.UsageReader(), filler * (2**16 // len(filler))
    reader.feed(start + chunk)
    before = resident()
    for _ in range(400):
        reader.feed(chunk)
    print(resident() / before)
"""


def test_memory_does_not_grow_with_an_endless_event():
    run = subprocess.run([sys.executable, "-c", ENDLESS], capture_output=True, check=True)
    growth = [float(line) for line in run.stdout.split()]
    assert len(growth) == 6
    assert max(growth) < 1.1


def test_a_stream_that_is_cut_short_is_charged_alike_in_every_form():
    from openai.types.chat import ChatCompletionChunk

    rng = random.Random(1)
    words = [" word", " another", "\n", ' "quoted"', " 明天", ""]
    events = [
        {
            "id": "c1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "gpt-4o",
            # The SDK's class does not declare `reasoning_content`.
            "choices": [{"index": 0, "delta": {key: rng.choice(words)}}],
            "obfuscation": "x" * rng.randrange(9),
        }
        for key in ["reasoning_content"] * 150 + ["content"] * 150
    ]

    def charged(chunks):
        with Guard().admit(request()) as call:
            for chunk in chunks:
                call.feed(chunk)
        return call.usage

    whole = b"".join(map(sse, events))
    parsed = charged(whole[at : at + 7] for at in range(0, len(whole), 7))
    assert parsed.estimated
    assert 200 < parsed.output_tokens < 600
    chunks = [ChatCompletionChunk.model_validate(event) for event in events]
    assert charged(map(sse, events)) == charged([whole]) == parsed
    assert charged(events) == charged(chunks) == parsed


@pytest.mark.parametrize(
    "event",
    [
        {"message": {"role": "assistant", "content": " word"}},
        {"message": {"role": "assistant", "content": "", "thinking": " word"}},
        {"response": " word"},
        {"response": "", "thinking": " word"},
    ],
)
def test_an_ollama_stream_that_is_cut_short_is_charged_for_its_text_alone(event):
    event = {"model": "llama3.2", "created_at": "2026-01-01T00:00:00Z", **event, "done": False}
    for chunk in (event, dumps(event) + b"\n"):
        with Guard().admit(request(cap=5000)) as call:
            for _ in range(1000):
                call.feed(chunk)
        assert call.usage.output_tokens == pytest.approx(1000, rel=0.2)
