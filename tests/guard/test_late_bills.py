"""A background response is charged an estimate, and then its bill when it is fetched."""

import asyncio
import gzip
import json
import time
from decimal import Decimal

import httpx2
import openai
import pytest
from asgi_driver import Gateway, replying
from provider_replies import dumps, sse
from redis_server import RedisServer
from tokguard import Budget, Guard
from tokguard.redis import RedisStore
from tokguard.transport import AsyncGuardTransport, GuardTransport

REQUEST = {"model": "gpt-5", "input": "Prove it.", "background": True}
QUEUED = {"id": "r1", "object": "response", "background": True, "output": [], "usage": None}
DONE = QUEUED | {"usage": {"input_tokens": 10, "output_tokens": 50_000}}


def create(guard, body=REQUEST, reply=QUEUED, path="/v1/responses", **options):
    Gateway(replying(dumps(reply)), guard=guard, **options).post(body, path)


def fetch(guard, reply=DONE, path="/v1/responses/r1", method="GET", headers=(), **options):
    body = reply if isinstance(reply, bytes) else dumps(reply)
    gateway = Gateway(replying(body, headers=headers), guard=guard, **options)
    assert b"".join(gateway.post(b"", path, method=method).chunks) == body


FETCHES = {
    "polled": {},
    "cancelled": {"path": "/v1/responses/r1/cancel", "method": "POST"},
    "resumed": {"reply": sse({"type": "response.completed", "response": DONE})},
    "gzip": {"reply": gzip.compress(dumps(DONE)), "headers": [(b"content-encoding", b"gzip")]},
}


@pytest.mark.parametrize("how", FETCHES.values(), ids=FETCHES)
@pytest.mark.parametrize("cap", [None, 100_000])
def test_the_bill_replaces_the_estimate_once(how, cap):
    budgets = [Budget(10**6, unit=unit, per=None) for unit in ("tokens", "requests", "usd")]
    guard = Guard(budget=budgets)
    create(guard, REQUEST | {"max_output_tokens": cap})
    fetch(guard, QUEUED)
    assert budgets[0].status("default").used == pytest.approx(cap or 128_000, abs=20)
    for _ in range(2):
        fetch(guard, **how)
        used = [budget.status("default").used for budget in budgets]
        assert used == [50_010, 1, Decimal("0.5000125")]


def test_an_interaction_in_the_background():
    guard = Guard(budget=(budget := Budget(5000)))
    body = REQUEST | {"model": "gemini-2.5-pro"}
    create(guard, body, {"id": "i1", "status": "in_progress"}, "/v1beta/interactions")
    done = {"id": "i1", "usage": {"total_input_tokens": 10, "total_output_tokens": 9000}}
    fetch(guard, done, "/v1beta/interactions/i1")
    assert budget.status("default").used == 9010


def test_a_response_that_was_billed_at_once_is_free_to_fetch():
    guard = Guard(budget=(budget := Budget(10**6)))
    create(guard, reply=DONE)
    fetch(guard)
    fetch(guard, holder="bo")
    assert (budget.status("default").used, budget.status("bo").used) == (50_010, 0)


@pytest.mark.parametrize("cap", [1000, 100_000], ids=["a further charge", "a refund"])
def test_another_key_of_the_team_may_fetch_and_the_decisions_sum_to_the_balance(cap):
    budgets = [Budget(10**6, unit=unit, per=None, by="team") for unit in ("tokens", "usd")]
    guard, log = Guard(budget=budgets), []
    options = {"on_decision": log.append}
    create(guard, REQUEST | {"max_output_tokens": cap}, holder={"team": "t", "key": "a"}, **options)
    for _ in range(2):
        fetch(guard, holder={"team": "t", "key": "b"}, **options)
    _, late = log
    assert (late.late_bill.output_tokens, late.model) == (50_000, "gpt-5")
    logged = [sum(it.usage.total_tokens for it in log), sum(it.cost for it in log)]
    assert logged == [it.status("t").spent for it in budgets] == [50_010, Decimal("0.5000125")]
    assert Decimal(json.loads(json.dumps(late.to_dict()))["cost"]) == late.cost


def test_the_accounts_that_paid_the_estimate_pay_the_bill_whoever_fetches():
    guard = Guard(budget=(budget := Budget(10**6)))
    create(guard, holder="ada")
    fetch(guard, holder="bo")
    assert (budget.status("ada").used, budget.status("bo").used) == (50_010, 0)


@pytest.mark.parametrize("payer", ["team-search", "sk-" + "secret" * 5])
def test_a_late_bill_is_logged_under_its_payer_whom_the_store_does_not_name(payer, tmp_path):
    budget, log = Budget(5, unit="usd", per=None, name="n", store=tmp_path / "budgets.db"), []
    create(Guard(budget=budget), holder=payer, on_decision=log.append)
    fetch(Guard(budget=budget), holder="poller", on_decision=log.append)
    first, late = (decision.to_dict() for decision in log)
    assert late["holder"] == first["holder"]
    assert Decimal(first["cost"]) + Decimal(late["cost"]) == budget.status(payer).spent
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert payer.encode() not in stored
    assert payer.encode().hex().encode() not in stored


def test_each_holder_of_stacked_middlewares_is_charged_the_bill():
    guard, log = Guard(budget=(budget := Budget(10**6))), []
    inner = Gateway(replying(dumps(QUEUED)), guard=guard, holder="user")

    async def app(scope, receive, send):
        async def again():
            return {"type": "http.request", "body": dumps(REQUEST)}

        await inner.middleware(scope, again, send)

    Gateway(app, guard=guard, holder="key").post(REQUEST, "/v1/responses")
    for _ in range(2):
        fetch(guard, on_decision=log.append)
        assert [budget.status(holder).spent for holder in ("key", "user")] == [50_010] * 2
    assert sorted(decision.holder for decision in log) == ["key", "user"]


def test_a_response_that_failed_with_no_bill_is_refunded():
    guard = Guard(budget=(budget := Budget(10**6, per=None)))
    create(guard)
    fetch(guard, QUEUED | {"status": "failed", "error": {"code": "server_error", "message": "No"}})
    assert budget.status("default").used == 0


def test_a_response_that_was_cancelled_with_no_bill_is_charged_for_its_time(monkeypatch):
    guard, now = Guard(budget=(budget := Budget(10**6, unit="output", per=None))), time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    create(guard)
    for seconds in 100.3, 5000:
        monkeypatch.setattr(time, "time", lambda seconds=seconds: now + seconds)
        fetch(guard, QUEUED | {"status": "cancelled"}, "/v1/responses/r1/cancel", "POST")
        assert budget.status("default").used == pytest.approx(8000, abs=5)


def test_an_estimate_that_has_aged_out_is_not_refunded():
    guard = Guard(budget=(budget := Budget(10**6, per=0.5)))
    create(guard, REQUEST | {"max_output_tokens": 100_000})
    time.sleep(0.55)
    budget.reserve("default", 70).settle(70)
    fetch(guard)
    assert budget.status("default").used == 70


def test_another_worker_charges_the_bill_and_learns_the_size():
    with RedisServer() as server:
        store = RedisStore(server.client())
        budgets = [Budget(10**6, store=store, by=("key", "model")) for _ in range(3)]
        guards, holder = [Guard(budget=budget) for budget in budgets], {"key": "k"}
        create(guards[0], holder=holder)
        for guard in guards[1], guards[0]:
            fetch(guard, DONE | {"model": "gpt-5-2025-08-07"}, holder=holder)
            assert budgets[0].status(holder | {"model": "gpt-5"}).used == 50_010
        follow_up = {"model": "gpt-5", "input": "Why?", "previous_response_id": "r1"}
        assert guards[2].estimate(follow_up, holder=holder).tokens > 50_000


def test_record_takes_the_bill():
    guard = Guard(budget=(budget := Budget(10**6)))
    with guard.admit(REQUEST) as call:
        call.feed(QUEUED)
    guard.record(REQUEST, DONE)
    assert budget.status("default").used == 50_010


def test_record_refunds_a_response_that_failed_with_no_bill():
    guard = Guard(budget=(budget := Budget(10**6, per=None)))
    create(guard)
    guard.record(REQUEST, QUEUED)
    assert budget.status("default").used > 0
    guard.record(REQUEST, QUEUED | {"status": "failed", "error": {"code": "server_error"}})
    assert budget.status("default").used == 0


def test_an_applications_own_route_needs_no_holder():
    fetch(Guard(budget=Budget(1)), {"id": 7}, "/surveys/responses/7", holder=lambda scope: 1 / 0)


@pytest.mark.parametrize("streamed", [False, True])
def test_the_transports(streamed):
    def answer(request):
        body = dumps(QUEUED if request.method == "POST" else DONE)
        content = {"stream": httpx2.ByteStream(body)} if streamed else {"content": body}
        return httpx2.Response(200, headers={"content-type": "application/json"}, **content)

    guard, inner = Guard(budget=(budget := Budget(10**6))), httpx2.MockTransport(answer)
    http = httpx2.Client(transport=GuardTransport(guard, transport=inner))
    responses = openai.OpenAI(api_key="k", http_client=http).responses
    responses.retrieve(responses.create(**REQUEST).id)

    async def run():
        http = httpx2.AsyncClient(transport=AsyncGuardTransport(guard, transport=inner))
        responses = openai.AsyncOpenAI(api_key="k", http_client=http).responses
        await responses.retrieve((await responses.create(**REQUEST)).id)

    asyncio.run(run())
    assert budget.status("default").used == 2 * 50_010


def test_an_estimate_that_release_0_1_noted_is_replaced_by_the_bill():
    key = "tokguard:v1:{6232771e787da10e675aa5a875bacbc0}:note"
    note = ["gpt-5", [1033, 9, 9, 1024, 1, 0], time.time(), 0]
    with RedisServer() as server:
        server.client().set(key, json.dumps(note))
        budget = Budget(10**6, per=3600, by="team", name="teams", store=server.url)
        budget.charge("t", 1033)
        for _ in range(2):
            fetch(Guard(budget=budget), holder={"team": "t"})
            assert budget.status("t").used == 50_010
