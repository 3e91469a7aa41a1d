"""The per-send check beside the ways that it is done without tokguard."""

import json

import orjson
import page
import peers
import pytest
import tokguard
import workloads
from tokguard import wire

LIMIT = 200_000


def python_dumps(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def formula_on(dumps):
    def guard(request):
        tools = [request["tools"]] if request["tools"] else []
        tokens = sum([(len(dumps(part)) + 3) // 4 for part in request["messages"] + tools])
        projected = (tokens * 5 + 3) // 4
        return projected + 16_384 <= LIMIT, projected

    return guard


def context_guard(request):
    return wire.context_guard(request["messages"], request["tools"], LIMIT)


def tiktoken_counter():
    encode = peers.encoding("o200k_base").encode_ordinary

    def count(request):
        texts = [message["content"] for message in request["messages"]]
        return sum(len(encode(text)) for text in [*texts, orjson.dumps(request["tools"]).decode()])

    return count


FORMULAS = {
    "the formula on orjson": formula_on(orjson.dumps),
    "the formula in Python": formula_on(python_dumps),
}


def publish(row, name, ours, theirs):
    page.put(
        "Whole requests", row, name, f"{page.microseconds(ours)} ({page.number(theirs / ours)})"
    )


@pytest.mark.parametrize("name", workloads.REQUESTS)
def test_check(race, name):
    make, tiktoken = workloads.REQUESTS[name], tiktoken_counter()
    sample = make()
    assert 0.8 < tokguard.check(sample).estimate.tokens / tiktoken(sample) < 1.3
    contenders = {
        "check": tokguard.check,
        "check, exact": lambda request: tokguard.check(request, method="exact"),
        **FORMULAS,
        "tiktoken": tiktoken,
    }
    seconds = race(f"{name}, {len(orjson.dumps(sample)):,} bytes, first seen", contenders, make)
    page.put("Whole requests", "KB of JSON", name, f"{len(orjson.dumps(sample)) / 1000:.0f}")
    publish("`check`, against tiktoken", name, seconds["check"], seconds["tiktoken"])
    publish("The same, exact", name, seconds["check, exact"], seconds["tiktoken"])


@pytest.mark.parametrize("name", workloads.REQUESTS)
def test_wire(race, name):
    make = workloads.REQUESTS[name]
    sample = make()
    assert {formula(sample) for formula in FORMULAS.values()} == {context_guard(sample)}
    seconds = race(f"{name}, wire formula", {"context_guard": context_guard, **FORMULAS}, make)
    row = "`wire.context_guard`, against its formula on orjson"
    publish(row, name, seconds["context_guard"], seconds["the formula on orjson"])


@pytest.mark.parametrize("name", workloads.REQUESTS)
def test_raw(race, name):
    contenders = {"check": tokguard.check, "orjson.loads alone": orjson.loads}
    make = workloads.REQUESTS[name]
    seconds = race(f"{name}, raw bytes", contenders, lambda: orjson.dumps(make()))
    publish("Raw JSON, against `orjson.loads` alone", name, *seconds.values())


@pytest.mark.parametrize("name", ["20-round agent", "100-round agent"])
@pytest.mark.parametrize("raw", [False, True])
def test_resend(race, name, raw):
    history = workloads.REQUESTS[name]()

    def one_round_more():
        request = {**history, "messages": history["messages"] + workloads.tool_round(2500)}
        body = orjson.dumps(request)
        return body if raw else json.loads(body)

    label, peer = ("`orjson.loads`", orjson.loads) if raw else ("tiktoken", tiktoken_counter())
    row = f"Sent again{' as raw JSON' if raw else ''}, against {label}"
    seconds = race(f"{name}: {row}", {"check": tokguard.check, label: peer}, one_round_more)
    publish(row, name, *seconds.values())
