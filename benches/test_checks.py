"""The per-send check beside the ways that it is done without tokguard."""

import json

import orjson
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
    race(f"{name}, {len(orjson.dumps(sample)):,} bytes, first seen", contenders, make)


@pytest.mark.parametrize("name", workloads.REQUESTS)
def test_wire(race, name):
    make = workloads.REQUESTS[name]
    sample = make()
    assert {formula(sample) for formula in FORMULAS.values()} == {context_guard(sample)}
    race(f"{name}, wire formula", {"context_guard": context_guard, **FORMULAS}, make)


@pytest.mark.parametrize("name", workloads.REQUESTS)
def test_raw(race, name):
    contenders = {"check": tokguard.check, "orjson.loads alone": orjson.loads}
    race(f"{name}, raw bytes", contenders, lambda: orjson.dumps(workloads.REQUESTS[name]()))


@pytest.mark.parametrize("name", ["20-round agent", "100-round agent"])
def test_resend(race, name):
    history = workloads.REQUESTS[name]()

    def one_round_more():
        request = {**history, "messages": history["messages"] + workloads.tool_round(2500)}
        return json.loads(orjson.dumps(request))

    race(
        f"{name}, sent again",
        {"check": tokguard.check, "tiktoken": tiktoken_counter()},
        one_round_more,
    )
