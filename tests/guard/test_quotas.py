"""A quota is never passed: what a guard holds, and the output cap that it writes."""

import json
from contextlib import ExitStack, suppress
from decimal import Decimal

import httpx2
import pytest
import tokguard
from provider_replies import (
    APIS,
    CHAT,
    CONVERSE,
    GEMINI,
    MESSAGES,
    MODELS,
    RESPONSES,
    dumps,
    request,
)
from tokguard import Budget, BudgetExceeded, Guard, UnknownModelError, Usage


def total(limit, unit="output", **options):
    return Budget(limit, unit=unit, per=None, **options)


def admitted(guard, body, **options):
    with guard.admit(body, **options) as call:
        return call


def test_sixty_uncapped_calls_at_once_spend_no_more_than_is_left():
    budget = total(Decimal("0.50"), "usd")
    guard, body = Guard(budget=budget), request(cap=None) | {"model": "gpt-5"}
    with ExitStack() as in_flight:
        for _ in range(60):
            with suppress(BudgetExceeded):
                call = in_flight.enter_context(guard.admit(body))
                call.feed(Usage(call.estimate.tokens, call.request["max_completion_tokens"]))
    assert Decimal("0.49") < budget.status("default").spent <= Decimal("0.50")


@pytest.mark.parametrize(
    ("model", "largest"), [("gpt-4o", 16_384), ("gpt-5", 128_000), ("our-own-model", 32_768)]
)
def test_with_room_the_largest_output_is_held_and_nothing_is_edited(model, largest):
    budget, body = total(10**6), request(cap=None) | {"model": model}
    with Guard(budget=budget).admit(body) as call:
        assert (call.request, call.edits) == (body, ())
        assert budget.status("default").held == largest


def test_the_window_bounds_the_output_that_is_held():
    budget, body = total(10**6), request(CHAT, " word" * 125_000, cap=None)
    with Guard(budget=budget).admit(body) as call:
        assert budget.status("default").held == 128_000 - call.estimate.tokens


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("form", [dict, dumps, json.dumps], ids=["dict", "bytes", "str"])
def test_half_of_what_is_left_is_written_where_each_api_reads_it(api, form):
    body = form(request(api, cap=None))
    call = admitted(Guard(budget=total(5000)), body, model=MODELS[api])
    assert type(call.request) is type(body)
    expected = request(api, cap=2500)
    if api == CHAT:
        expected["max_completion_tokens"] = expected.pop("max_tokens")
    assert (call.request if form is dict else json.loads(call.request)) == expected
    assert body == form(request(api, cap=None))
    assert [edit.action for edit in call.edits] == ["capped"]
    assert call.verdict.reserve == 2500


HI = [{"role": "user", "content": "Hi"}]
PLACES = {
    "another host": ({"model": "deepseek-chat", "messages": HI}, {"max_tokens": 2500}),
    "a null": (
        {"model": "gpt-5", "messages": HI, "max_tokens": None},
        {"max_completion_tokens": 2500},
    ),
    "no limit": ({"model": "local", "messages": HI, "max_tokens": -1}, {"max_tokens": 2500}),
    "Ollama": (
        {"model": "qwen3:8b", "messages": HI, "options": {"num_ctx": 32_000}},
        {"options": {"num_ctx": 32_000, "num_predict": 2500}},
    ),
    "Gemini's SDK": (
        {"model": "gemini-2.5-flash", "contents": "Hi"},
        {"config": {"max_output_tokens": 2500}},
    ),
}


@pytest.mark.parametrize(("body", "written"), PLACES.values(), ids=PLACES)
def test_the_cap_has_the_name_that_the_server_knows(body, written):
    assert admitted(Guard(budget=total(5000)), body).request == body | written


@pytest.mark.parametrize(
    ("cap", "written"), [({"max_output_tokens": 7}, 7), ({"max_tokens": 0}, 2500)]
)
def test_a_cap_that_the_server_may_ignore_does_not_lower_the_hold(cap, written):
    body = {"model": "deepseek-chat", "messages": HI} | cap
    budget = total(5000)
    with Guard(budget=budget).admit(body, api=CHAT) as call:
        assert call.request["max_tokens"] == written <= budget.status("default").held


def test_a_cap_is_written_into_a_copy_of_an_sdks_config():
    from google.genai.types import GenerateContentConfig

    config = GenerateContentConfig(temperature=0.5)
    body = {"model": "gemini-2.5-flash", "contents": "Hi", "config": config}
    sent = admitted(Guard(budget=total(5000)), body).request["config"]
    assert (sent.max_output_tokens, sent.temperature, config.max_output_tokens) == (2500, 0.5, None)


def test_the_last_of_a_quota_goes_to_one_call_and_is_shared_by_its_choices():
    body = request(RESPONSES, cap=None)
    assert admitted(Guard(budget=total(1500)), body).request["max_output_tokens"] == 1500
    body = request(cap=None) | {"n": 3}
    assert admitted(Guard(budget=total(1500)), body).request["max_completion_tokens"] == 500


def test_a_request_with_no_place_for_a_cap_is_held_whole_or_refused():
    assert admitted(Guard(budget=total(20_000)), HI, model="gpt-4o").request is HI
    with pytest.raises(BudgetExceeded):
        admitted(Guard(budget=total(16_000)), HI, model="gpt-4o")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("per", [None, 60], ids=["quota", "rate"])
def test_a_cap_that_is_too_dear_is_refused_or_clamped(api, per):
    body, budget = request(api, cap=4000), Budget(700, unit="output", per=per)
    with pytest.raises(BudgetExceeded):
        admitted(Guard(budget=budget), body, model=MODELS[api])
    call = admitted(Guard(budget=budget, on_shortfall="clamp"), body, model=MODELS[api])
    assert call.request == request(api, cap=700)
    assert [(edit.action, edit.tokens) for edit in call.edits] == [("clamped", 3300)]


THINKING = {
    "Anthropic": (MESSAGES, {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
    "DashScope": (CHAT, {"enable_thinking": True, "thinking_budget": 2048}),
    "DashScope through an SDK": (CHAT, {"extra_body": {"thinking_budget": 2048}}),
    "OpenRouter": (CHAT, {"reasoning": {"max_tokens": 2048}}),
    "Bedrock": (CONVERSE, {"additionalModelRequestFields": {"thinking": {"budget_tokens": 2048}}}),
    "Gemini": (
        GEMINI,
        {"generationConfig": {"maxOutputTokens": 4000, "thinkingConfig": {"thinkingBudget": 2048}}},
    ),
}


@pytest.mark.parametrize(("api", "thinking"), THINKING.values(), ids=THINKING)
def test_a_clamped_cap_stays_above_the_thinking_budget(api, thinking):
    def admit(left):
        guard = Guard(budget=total(left), on_shortfall="clamp")
        return admitted(guard, request(api, cap=4000) | thinking, model=MODELS[api])

    assert admit(2049).edits[0].tokens == 4000 - 2049
    with pytest.raises(BudgetExceeded):
        admit(2048)


def test_a_run_under_clamp_spends_nearly_all_of_its_quota_and_no_more():
    budget = total(1, "usd")
    guard, body = Guard(budget=budget, on_shortfall="clamp"), request(MESSAGES, cap=64_000)
    with suppress(BudgetExceeded):
        while True:
            with guard.admit(body) as call:
                call.feed(Usage(call.estimate.tokens, min(call.request["max_tokens"], 9000)))
    assert Decimal("0.999") < budget.status("default").spent <= 1


def test_dense_text_is_counted_exactly_under_a_quota():
    text = ("Приходите завтра утром. " * 300).encode("utf-16").decode("utf-8", "replace")
    budget, body = total(10**6, "input"), request(CHAT, text)
    with Guard(budget=budget).admit(body) as call:
        assert call.estimate == tokguard.estimate(body, method="exact")
        assert budget.status("default").held >= tokguard.count(text, "gpt-4o", method="exact")
    assert admitted(Guard(budget=total(10**6)), request(GEMINI), model="gemini-2.5-pro").verdict


def held_dollars(body):
    budget = total(1000, "usd")
    with Guard(budget=budget).admit(body):
        return budget.status("default").held


@pytest.mark.parametrize("cap", [None, 50, 9000])
def test_fallbacks_are_held_for_the_dearest(cap):
    body, dear = request(MESSAGES, cap=1000), {"model": "claude-opus-4-1"}
    held = held_dollars(body | {"fallbacks": [dear | {"max_tokens": cap}]})
    alone = held_dollars(body | dear | {"max_tokens": cap or 1000})
    assert held == pytest.approx(max(alone, held_dollars(body)), rel=Decimal("0.1"))


@pytest.mark.parametrize("in_extra_body", [False, True])
def test_openrouters_other_models_are_held_for_the_dearest(in_extra_body):
    body = request(CHAT, cap=1000) | {"model": "openrouter/openai/gpt-4o-mini"}
    others = {"models": ["openai/gpt-4o", "anthropic/claude-opus-4.1"]}
    held = held_dollars(body | ({"extra_body": others} if in_extra_body else others))
    assert held >= tokguard.cost(Usage(0, 1000), "anthropic/claude-opus-4.1")


def test_more_fallbacks_than_are_priced_cannot_hide_a_dear_one():
    def body(cheap):
        return request(CHAT, cap=1000) | {"models": ["gpt-4o-mini"] * cheap + ["claude-opus-4-1"]}

    assert held_dollars(body(15)) >= tokguard.cost(Usage(0, 1000), "claude-opus-4-1")
    with pytest.raises(tokguard.InvalidRequestError, match="at most 16"):
        held_dollars(body(16))
    assert admitted(Guard(budget=total(1, "usd", enforce=False)), body(16)).estimate


def test_a_model_in_extra_body_is_held_for():
    body = request(CHAT, cap=1000) | {"model": "gpt-4o-mini", "extra_body": {"model": "gpt-4o"}}
    assert held_dollars(body) >= tokguard.cost(Usage(0, 1000), "gpt-4o")


def test_what_an_sdk_merges_from_extra_body_cannot_pass_the_quota():
    extra = {"n": 8, "max_completion_tokens": None}
    body = request(CHAT, cap=None) | {"extra_body": extra}
    sent = admitted(Guard(budget=total(800)), body).request
    assert (sent | sent["extra_body"])["max_completion_tokens"] == 100
    assert extra["max_completion_tokens"] is None


def test_a_tier_in_the_metadata_changes_neither_the_hold_nor_the_estimate():
    labels = {"metadata": {"service_tier": "flex"}}
    body = request(CHAT, cap=1000) | {"model": "gpt-5", "service_tier": "priority"}
    assert held_dollars(labels | body) == held_dollars(body)
    guard = Guard(budget=total(5, "usd"))
    assert admitted(guard, labels | request(CHAT)).usage.service_tier is None


def test_a_predicted_output_gets_its_cap_under_the_name_that_openai_takes():
    body = request(CHAT, cap=None) | {"prediction": {"type": "content", "content": "Hi"}}
    assert admitted(Guard(budget=total(800)), body).request == body | {"max_tokens": 800}


def test_a_request_whose_fallback_has_its_own_cap_is_not_clamped():
    fallbacks = [{"model": "claude-opus-4-1", "max_tokens": 4000}]
    guard = Guard(budget=total(700), on_shortfall="clamp")
    with pytest.raises(BudgetExceeded):
        admitted(guard, request(MESSAGES, cap=4000) | {"fallbacks": fallbacks})


def test_a_long_lived_cache_marker_in_an_old_message_is_held_for_each_time():
    marker = {"type": "ephemeral", "ttl": "1h"}
    body = request(MESSAGES, *[" word" * 2000] * 21, cap=1)
    body["messages"][0]["content"] = [{"type": "text", "text": "Hi", "cache_control": marker}]
    written = Usage(40_000, cache_write_tokens=40_000, long_cache_write_tokens=40_000)
    for _ in range(4):
        assert held_dollars(body) > tokguard.cost(written, body["model"])


def test_a_background_response_keeps_the_room_for_its_bill():
    budget, body = total(10**6), request(RESPONSES, cap=None) | {"background": True}
    with Guard(budget=budget).admit(body) as call:
        call.feed({"id": "r1", "object": "response", "background": True, "usage": None})
    assert budget.status("default").used == 16_384


def lookup(city: str) -> str:
    """The weather in a city."""


@pytest.mark.parametrize("extra", [{"tools": [lookup]}, {"timeout": httpx2.Timeout(5)}])
def test_dollars_admit_whatever_tokens_admit(extra):
    body = request() | extra
    by_tokens = admitted(Guard(budget=total(1000)), body)
    assert admitted(Guard(budget=total(1, "usd")), body).estimate == by_tokens.estimate


def test_a_free_model_is_served_to_an_account_in_debt():
    tokguard.models.register("free-for-quotas", like="gpt-4o", prices={"input": 0, "output": 0})
    budget = total(1, "usd")
    budget.charge("default", 5)
    body = request(cap=None) | {"model": "free-for-quotas"}
    assert admitted(Guard(budget=budget), body).request is body


def test_a_model_with_no_price_is_refused_only_where_there_is_a_limit():
    budget = total({"search": 5, "research": None}.get, "usd", by="team", name="teams")
    guard, body = Guard(budget=budget), request() | {"model": "our-own-model"}
    assert admitted(guard, body, holder={"team": "research"}).cost is None
    with pytest.raises(UnknownModelError, match="no price"):
        admitted(guard, body, holder={"team": "search"})


@pytest.mark.parametrize(
    "limit", [1, lambda team: 1 / 0], ids=["a limit", "a function that raises"]
)
@pytest.mark.parametrize("holder", [{"team": "t"}, {"key": "k"}, "k"])
def test_a_dry_run_neither_raises_nor_edits(limit, holder):
    guard = Guard(budget=total(limit, by="team", enforce=False, name="trial"), on_shortfall="clamp")
    for body in request(), request(cap=None):
        assert admitted(guard, body, holder=holder).request is body


@pytest.mark.parametrize("name", ["GPT-4o", "openai/gpt-4o", "gpt-4o-2024-08-06"])
def test_a_model_has_one_account_however_it_is_spelt(name):
    guard = Guard(budget=total(150, by="model"))
    with guard.admit(request()) as call:
        call.feed(Usage(10, 100))
    with pytest.raises(BudgetExceeded):
        admitted(guard, request() | {"model": name})
    admitted(guard, request() | {"model": "azure/gpt-4o"})
