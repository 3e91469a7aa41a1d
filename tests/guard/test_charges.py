"""What a call is charged, and what its `Decision` says."""

import asyncio
import base64
import json
import logging
import pickle
import random
import time
import uuid
from contextlib import suppress
from decimal import Decimal

import httpx2
import openai
import pytest
import tokguard
from provider_replies import CHAT, MESSAGES, RESPONSES, Answer, request, sse
from tokguard import Budget, BudgetExceeded, Guard, Usage

SENT = httpx2.Request("POST", "http://127.0.0.1/v1/chat/completions")


def caused(error, cause):
    error.__cause__ = cause
    return error


def status_error(status):
    return openai.APIStatusError("", response=httpx2.Response(status, request=SENT), body=None)


ERRORS = {
    "asyncio's timeout": (TimeoutError(), True),
    "a read timeout": (caused(openai.APITimeoutError(SENT), httpx2.ReadTimeout("")), True),
    "a 504": (status_error(504), True),
    "a connect timeout": (caused(openai.APITimeoutError(SENT), httpx2.ConnectTimeout("")), False),
    "a 503": (status_error(503), False),
}


@pytest.mark.parametrize(("error", "is_charged"), ERRORS.values(), ids=ERRORS)
def test_a_timeout_is_charged_if_the_provider_had_the_request(error, is_charged):
    budget = Budget(1000, unit="input")
    with pytest.raises(type(error)), Guard(budget=budget).admit(request()) as call:
        raise error
    assert budget.status("default").used == (call.estimate.tokens if is_charged else 0)


def test_a_call_cut_short_is_charged_for_the_time_that_the_model_worked():
    guard, body = Guard(), request(cap=50_000) | {"model": "gpt-5", "stream": True}

    def hang_up():
        with suppress(GeneratorExit), guard.admit(body) as call:
            time.sleep(0.5)
            raise GeneratorExit
        return call.usage

    untimed = hang_up()
    with guard.admit(body) as call:
        time.sleep(0.5)
        call.feed(Answer(output=20_000, reasoning=19_000).body())
    assert untimed.estimated
    assert 20 <= untimed.output_tokens < 1000 < hang_up().output_tokens <= 50_000


def test_a_call_that_is_never_fed_is_charged_for_its_time():
    with Guard().admit(request(cap=5000)) as call:
        time.sleep(0.5)
    assert call.usage.output_tokens >= 20


def test_a_slow_stream_with_no_usage_is_charged_for_its_text():
    with Guard().admit(request(cap=5000) | {"stream": True}) as call:
        started = time.monotonic()
        call.feed(sse({"choices": [{"index": 0, "delta": {"content": "One two three."}}]}))
        wait = time.monotonic() - started
        time.sleep(1)
        call.feed(sse({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}))
    assert 3 <= call.usage.output_tokens < 40 + 80 * wait


def test_a_stream_that_is_left_between_items_is_charged_for_reasoning_after_its_text():
    reasoning = {"id": "r", "type": "reasoning", "summary": []}
    with Guard().admit(request(RESPONSES, cap=5000) | {"stream": True}) as call:
        for event in Answer(RESPONSES).events()[:-1]:
            call.feed(event)
        call.feed({"type": "response.output_item.added", "item": reasoning})
        time.sleep(1)
        call.feed({"type": "response.output_item.done", "item": reasoning})
    assert call.usage.output_tokens >= 60


def test_a_call_cut_short_is_charged_as_the_cache_would_have_served_it():
    guard, turns = Guard(), [" word" * 20_000]
    with guard.admit(request(CHAT, *turns)) as call:
        call.feed(Answer(input=20_007, cached=19_968).body())
    with suppress(GeneratorExit), guard.admit(request(CHAT, *turns, "Yes", "Go on")) as call:
        raise GeneratorExit
    assert call.usage.cached_tokens > 19_000
    assert call.cost < tokguard.cost(Usage(call.usage.input_tokens), "gpt-4o") * Decimal("0.6")


def test_closing_a_guard_lets_the_calls_that_were_cancelled_settle():
    guard = Guard(budget=(budget := Budget(1000)))

    async def serve():
        async with guard.admit(request()):
            await asyncio.Event().wait()

    async def shut_down():
        task = asyncio.create_task(serve())
        await asyncio.sleep(0)
        task.cancel()
        await guard.aclose()
        return budget.status("default")

    status = asyncio.run(shut_down())
    assert (status.held, status.spent > 0) == (0, True)


def test_an_estimate_is_priced_at_the_tier_that_was_asked_for():
    guard = Guard(budget=Budget(5, unit="usd", per=60))
    with guard.admit(request() | {"model": "gpt-5", "service_tier": "priority"}) as call:
        pass
    assert call.cost == 2 * tokguard.cost(Usage(call.estimate.tokens), "gpt-5")


@pytest.mark.parametrize(
    ("asked", "given", "named", "served"),
    [
        ("gpt-4o-mini", None, "gpt-5", "gpt-5"),
        ("gpt-5", None, "gpt-4o-mini-2024-07-18", "gpt-4o-mini"),
        ("gpt-5", None, "no-such-model", "gpt-5"),
        ("gpt-5", "gpt-4o-mini", "gpt-5", "gpt-4o-mini"),
    ],
)
def test_the_price_is_that_of_the_model_that_served(asked, given, named, served):
    budget = Budget(5, unit="usd", per=60)
    with Guard(budget=budget).admit(request() | {"model": asked}, model=given) as call:
        call.feed(Answer(input=1000, output=100).body() | {"model": named})
    assert budget.status("default").spent == call.cost == tokguard.cost(Usage(1000, 100), served)


@pytest.mark.parametrize("store", ["memory", "budgets.db"])
def test_a_call_that_is_fed_keeps_its_hold_past_the_lease(store, tmp_path):
    store = store if store == "memory" else tmp_path / store
    budget = Budget(1000, unit="output", per=None, name="lease", store=store, lease=1)
    guard, deadline = Guard(budget=budget), time.monotonic() + 30
    with guard.admit(request(), holder="fed") as fed, guard.admit(request(), holder="silent"):
        while budget.status("silent").used and time.monotonic() < deadline:
            fed.feed(sse({"choices": [{"delta": {"content": "word"}}]}))
            time.sleep(0.02)
        fed.feed(b"\n")
        assert (budget.status("silent").used, budget.status("fed").used) == (0, 100)


@pytest.mark.parametrize("limit", [1000, lambda holder: 1000], ids=["in the core", "in Python"])
def test_an_alert_goes_to_the_call_whose_spend_crossed_it_and_to_the_log(limit, caplog):
    guard = Guard(budget=Budget(limit, per=None, name="run", alerts=(0.5, 0.8)))
    alerts = []
    with caplog.at_level(logging.WARNING, "tokguard"):
        for spend in 100, 750, 10:
            with guard.admit(request(cap=10)) as call:
                call.feed(Usage(5, spend))
            alerts.append(call.alerts)
            assert call.decision().alerts == call.alerts
    assert alerts == [(), (("run", 0.5), ("run", 0.8)), ()]
    assert len(caplog.records) == 2


def test_a_decision_is_json_with_no_prompt_text_and_no_api_key():
    key, before = "sk-proj-" + "k" * 40, time.time()
    holder = {"team": b"search", "key": key, "user": 7}
    guard = Guard(budget=Budget(5000, per=None, by="team"))
    with guard.admit(
        request(MESSAGES, "The password is swordfish", cap=None), holder=holder
    ) as call:
        call.feed(Answer(MESSAGES, input=1000, output=100).body())
    decision = call.decision()
    line = json.dumps(decision.to_dict())
    assert "swordfish" not in line
    assert key not in line
    fields = json.loads(line)
    assert (fields["holder"]["team"], fields["holder"]["user"]) == ("search", 7)
    assert (fields["model"], fields["host"]) == ("claude-haiku-4-5", "anthropic")
    assert Decimal(fields["cost"]) == decision.cost == Decimal("0.0015")
    assert Usage(**fields["usage"]) == decision.usage
    assert [edit["action"] for edit in fields["edits"]] == ["capped"]
    assert before <= fields["time"] <= time.time()
    assert pickle.loads(pickle.dumps(decision)) == decision


def logged(holder):
    return Guard().admit(request(), holder=holder).decision().to_dict()["holder"]


def test_a_home_made_key_is_not_logged():
    draw = random.Random(1)
    for _ in range(200):
        secret = draw.randbytes(32)
        text = base64.urlsafe_b64encode(secret).decode()
        as_uuid = str(uuid.UUID(bytes=secret[:16]))
        for key in secret.hex(), secret[:16].hex(), text, text[:22], f"acme_{as_uuid}":
            assert logged(key) == logged({"key": key})["key"] != key
        for key in secret[:12].hex(), as_uuid:  # these are ids, unless a field says otherwise
            assert logged({"key": key})["key"] != key
    for name in "api_key", "x-api-key", "Authorization", "access_token", "secret":
        assert logged({name: "open sesame"})[name].startswith("sha256:")


def test_names_and_ids_are_logged_as_they_are():
    for name in "ada-1", "customer-support-team-2", "CustomerSupportTeam", "a1b2c3d4@example.com":
        assert logged(name) == name
    holder = dict.fromkeys(["user", "team", "key_id"], str(uuid.UUID(int=3**80)))
    assert logged(holder) == holder


@pytest.mark.parametrize(
    "tenant",
    [
        "2fc3e701-c6c7-4910-8aac-ba0246491bf4",
        "2FC3E701-C6C7-4910-8AAC-BA0246491BF4",
        "01ARZ3NDEKTSV4RRFFQ69G5FAV",
        "507f1f77bcf86cd799439011",
        "108234567890123456789",
        "user_2NNEqL2nrIRdJ194ndJqAHwEfxC",
        "cus_NffrFeUfNV2Hib",
        "team-eu1-prod2-v3-k8s",
    ],
)
def test_a_plain_holder_in_a_common_form_of_id_stays_readable(tenant):
    assert logged(tenant) == tenant


def test_a_refusal_has_a_decision_that_names_its_budget():
    call = Guard(budget=Budget(50, name="chat")).admit(request(RESPONSES))
    with pytest.raises(BudgetExceeded, match="the budget 'chat'") as raised, call:
        pass
    fields = call.decision(429, raised.value).to_dict()
    assert (fields["admitted"], fields["exceeded"], fields["cost"]) == (False, ["chat"], None)
    assert (fields["error"]["type"], fields["error"]["budget"]) == ("BudgetExceeded", "chat")


@pytest.mark.parametrize(
    ("retry_after", "ending"),
    [(1.25, "retry in 1.2 s"), (2_523_269.7, "retry in 30 days"), (None, "which does not reset")],
)
def test_a_refusal_gives_the_wait_in_words(retry_after, ending):
    assert str(BudgetExceeded(10, 5, 100, retry_after, "monthly")).endswith(ending)
