import dataclasses
import enum
import json
import random
import struct
from collections import OrderedDict

import orjson
import pytest
import tokguard
from core_shapes import agent_request
from hypothesis import given, settings
from hypothesis import strategies as st
from tokguard import wire

TEXT = st.text() | st.text(st.sampled_from('ab "\\\n\t\x00\x0b\x0c\x1f\x7f\x80é語😀'), max_size=200)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | TEXT,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(TEXT, inner),
)


def quarter(value):
    return -(-len(orjson.dumps(value)) // 4)


@settings(max_examples=400)
@given(VALUES)
def test_compact_json_is_orjsons(value):
    assert wire.compact_json(value) == orjson.dumps(value)
    assert wire.compact_json_len(value) == len(orjson.dumps(value))


def test_floats_are_written_as_orjson_writes_them():
    rng = random.Random(0)
    floats = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(50_000)]
    floats += [
        sign * lead * 10.0**power
        for power in range(-30, 30)
        for lead in (1, 1.5)
        for sign in (1, -1)
    ]
    assert wire.compact_json(floats) == orjson.dumps(floats)


@pytest.mark.parametrize("widest", ["a", "é", "語", "😀"])
@pytest.mark.parametrize("special", ['"', "\\", "\n", "\x0c", "\x01", "ÿ"])
def test_a_special_character_counts_at_every_offset(widest, special):
    for length in range(130):
        for offset in range(length + 1):
            text = "a" * offset + special + "a" * (length - offset) + widest
            assert wire.compact_json_len(text) == len(orjson.dumps(text))
            assert wire.compact_json(text) == orjson.dumps(text)
            assert wire.utf8_len(text) == len(text.encode())
    long_run = special * 100_000 + widest
    assert wire.compact_json_len(long_run) == len(orjson.dumps(long_run))


def test_a_surrogate_is_the_replacement_character():
    assert wire.utf8_len("a\ud83d") == 4
    assert wire.compact_json("a\ud83d\ude00") == '"a\ufffd\ufffd"'.encode()
    assert wire.compact_json_len("a\ud83d\ude00") == 9


def test_subclasses_are_their_values():
    class Role(str, enum.Enum):
        USER = "usér"

    class Level(enum.IntEnum):
        HIGH = 3

    moved = OrderedDict(a=Role.USER, b=Level.HIGH)
    moved.move_to_end("a")
    assert wire.compact_json(moved) == '{"b":3,"a":"usér"}'.encode()


@pytest.mark.parametrize("value", [object(), b"bytes", {1: 2}, 2**64, {1, 2}, iter([])])
def test_what_orjson_refuses_is_a_type_error(value):
    with pytest.raises(TypeError, match=r"^a\[0\]"):
        wire.compact_json({"a": [value]})


@given(st.lists(VALUES, max_size=4), st.none() | st.lists(VALUES, max_size=3), st.integers(0, 40))
def test_the_formulas(messages, tools, spare):
    view = sum(map(quarter, messages))
    total = view + (quarter(tools) if tools else 0)
    projected = -(-total * 5 // 4)
    assert wire.estimate_view_tokens(messages) == view
    assert wire.estimate_request_tokens(messages, tools) == total
    assert wire.with_guard_margin(total) == projected
    limit = wire.CONTEXT_RESPONSE_RESERVE_TOKENS + spare
    assert wire.context_guard(messages, tools, limit) == (projected <= spare, projected)


def test_text_and_bytes():
    assert [wire.estimate_tokens(text) for text in ("", "abcd", "abcde", "語語")] == [0, 1, 2, 2]
    assert wire.estimate_tokens(b"\xff" * 9) == wire.estimate_tokens(bytearray(9)) == 3


def test_deferred_schemas_save_the_difference():
    full, few = [{"name": "a" * 100}, {"name": "b"}], [{"name": "b"}]
    assert wire.estimate_deferred_schema_tokens(full, few) == quarter(full) - quarter(few)
    assert wire.estimate_deferred_schema_tokens(full, []) == quarter(full)
    assert wire.estimate_deferred_schema_tokens(few, full) == 0


def test_the_format():
    shown = [wire.fmt_approx_tokens(tokens) for tokens in (0, 999, 21_904, 1_000_005)]
    assert shown == ["~0 tok", "~999 tok", "~21,904 tok", "~1,000,005 tok"]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: wire.estimate_view_tokens("hello"), TypeError),
        (lambda: wire.estimate_request_tokens([], {"name": "x"}), TypeError),
        (lambda: wire.estimate_tokens(5), TypeError),
        (lambda: wire.utf8_len(b"x"), TypeError),
        (lambda: wire.with_guard_margin(1.5), TypeError),
        (lambda: wire.with_guard_margin(-1), ValueError),
        (lambda: wire.with_guard_margin(10**30), ValueError),
    ],
)
def test_wrong_arguments(call, error):
    with pytest.raises(error):
        call()


def test_the_wire_method_is_the_same_formula():
    request = agent_request("openai-chat")
    fits, projected = wire.context_guard(request["messages"], request["tools"], 16_500)
    for form in (request, json.dumps(request)):
        verdict = tokguard.check(form, method="wire", window=16_500, reserve=16_384)
        assert (verdict.fits, verdict.projected) == (fits, projected)


def test_the_wire_method_includes_a_separate_system_prompt():
    request = agent_request("anthropic-messages")
    expected = wire.estimate_request_tokens(
        [request["system"], *request["messages"]], request["tools"]
    )
    assert tokguard.estimate(request, method="wire").tokens == expected


def test_a_dataclass_is_written_as_orjson_writes_it():
    value = dataclasses.make_dataclass("Message", ["role", "name"])("user", None)
    assert wire.compact_json(value) == orjson.dumps(value)
