"""What a guard learns belongs to one holder, and what it holds follows the budgets' rules."""

import asyncio
from decimal import Decimal

import pytest
import tokguard
from asgi_driver import Gateway, replying
from provider_replies import CHAT, MESSAGES, RESPONSES, Answer, dumps, request
from redis_server import RedisServer
from tokguard import Budget, BudgetExceeded, ContextExceeded, Guard, Usage
from tokguard.redis import RedisStore

TOO_LONG = "prompt is too long: 9000 tokens > 8000 maximum"
FOLLOW_UP = request(RESPONSES, "And then?") | {"previous_response_id": "r1"}


@pytest.mark.parametrize("lesson", [Usage(127_990), TOO_LONG], ids=["a bill", "an error"])
@pytest.mark.parametrize(
    ("ada", "same", "bo"),
    [
        ("ada", "ada", "default"),
        ({"key": "a", "team": "t"}, {"team": "t", "key": "a"}, {"key": "b", "team": "t"}),
    ],
)
def test_another_holder_does_not_see_what_was_learnt(lesson, ada, same, bo):
    guard, body = Guard(), request(CHAT, "word " * 9000)
    guard.record(body, lesson, holder=ada)
    with pytest.raises(ContextExceeded), guard.admit(body, holder=same):
        pass
    with guard.admit(body, holder=bo) as call:
        assert call.verdict == guard.check(body, holder=bo) == tokguard.check(body)


def test_another_holders_traffic_evicts_nothing():
    guard, body = Guard(), request()
    guard.record(body, Usage(77), holder="ada")
    for index in range(40_000):
        guard.record(request(CHAT, str(index)), Usage(50), holder="bo")
    assert guard.estimate(body, holder="ada").tokens == 77
    assert guard.estimate(request(CHAT, "39999"), holder="bo").tokens == 50
    assert guard.estimate(request(CHAT, "0"), holder="bo") == tokguard.estimate(request(CHAT, "0"))


def stored(guard, size, body=None, holder="ada"):
    with guard.admit(body or request(RESPONSES), holder=holder) as call:
        call.feed(Answer(RESPONSES, input=size - 30).chunks())


def test_a_follow_up_is_the_stored_response_plus_the_new_part():
    guard = Guard()
    stored(guard, 50_000)
    estimate = guard.estimate(FOLLOW_UP, holder="ada")
    assert (estimate.tokens, estimate.unknown) == (pytest.approx(50_010, abs=10), ())
    assert sum(estimate.breakdown.values()) == estimate.tokens
    assert estimate.upper - estimate.tokens < 50
    assert guard.estimate(FOLLOW_UP, holder="bo") == tokguard.estimate(FOLLOW_UP)


def test_instructions_are_not_counted_twice():
    guard, instructions = Guard(), {"instructions": " word" * 5000}
    stored(guard, 50_000, request(RESPONSES) | instructions)
    for body, tokens in ((FOLLOW_UP | instructions, 50_000), (FOLLOW_UP, 45_000)):
        assert guard.estimate(body, holder="ada").tokens == pytest.approx(tokens, rel=0.01)


def test_record_learns_a_stored_response():
    guard = Guard()
    guard.record(request(RESPONSES), Answer(RESPONSES, input=50_000).body())
    assert guard.estimate(FOLLOW_UP).tokens == pytest.approx(50_040, abs=10)


def test_the_size_of_a_stored_response_reaches_other_workers():
    def worker():
        return Guard(budget=Budget(150_000, per=3600, store=RedisStore(redis.url, timeout=60)))

    async def follow_up():
        async with worker().admit(FOLLOW_UP, holder="ada"):
            pass

    with RedisServer() as redis:
        stored(worker(), 100_000)
        with pytest.raises(BudgetExceeded) as raised, worker().admit(FOLLOW_UP, holder="ada"):
            pass
        assert raised.value.needed > 100_000
        with pytest.raises(BudgetExceeded):
            asyncio.run(follow_up())
        assert worker().estimate(FOLLOW_UP, holder="ada").tokens > 100_000
        assert worker().estimate(FOLLOW_UP, holder="bo") == tokguard.estimate(FOLLOW_UP)
        worker().record(request(RESPONSES), Answer(RESPONSES, input=7000).body(), holder="cy")
        assert worker().check(FOLLOW_UP, holder="cy").projected > 7000


def test_a_cached_agent_that_sends_the_largest_cap_gets_every_turn():
    budgets = [Budget(100_000, unit="uncached_input"), Budget(16_000, unit="output")]
    guard, turns = Guard(budget=budgets, max_output_hold=4096), [" word" * 60_000]
    for turn in range(20):
        size = 60_000 + 600 * turn
        with guard.admit(request(MESSAGES, *turns, cap=32_000)) as call:
            usage = Answer(
                MESSAGES, input=size, output=300, cached=size - 600 if turn else 0
            ).body()
            if not turn:
                usage["usage"] |= {"input_tokens": 0, "cache_creation_input_tokens": size}
            call.feed(usage)
        turns += [" word" * 300] * 2
    assert [budget.status("default").used for budget in budgets] == [60_000 + 19 * 600, 6000]


def test_a_mapping_holder_a_dry_run_and_dollars_through_the_middleware():
    tokguard.models.register("priced-for-guard", like="gpt-4o", prices={"input": 2, "output": 10})
    dollars = Budget(1, unit="usd", per=None, by="team", name="monthly")
    trial = Budget(10, by=("key", "model"), enforce=False, name="trial")
    gateway = Gateway(
        replying(dumps(Answer(input=1000, output=500).body())),
        guard=Guard(budget=[dollars, trial]),
        holder=lambda scope: {"key": "k", "team": dict(scope["headers"]).get(b"x-team")},
    )
    body, team = request() | {"model": "priced-for-guard"}, {"x-team": "blue"}
    assert gateway.post(body, headers=team).status == 200
    assert dollars.status("blue").used == Decimal("0.007")
    assert gateway.post(body | {"max_tokens": 10_000, "n": 10}, headers=team).status == 429
    unpriced = gateway.post(body | {"model": "our-own-model"}, headers=team)
    assert (unpriced.status, unpriced.json()["error"]["code"]) == (400, "model_not_priced")
    assert gateway.post(body).status == 400

    served, refused, *_ = gateway.decisions
    assert (served.model, served.cost) == ("priced-for-guard", Decimal("0.007"))
    assert (served.exceeded, served.unchecked, served.edits) == (("trial",), False, ())
    assert set(refused.exceeded) == {"monthly", "trial"}
    assert len(gateway.reached) == 1


def test_a_call_waits_for_room_and_says_how_long():
    budget = Budget(200, per=0.5)
    call = Guard(budget=budget, wait=60).admit(request())
    budget.charge("default", 200)
    with call:
        pass
    assert call.decision().waited > 0


def test_a_decision_says_when_the_store_was_away():
    with RedisServer() as redis:
        store = RedisStore(redis.url, fail_open=True)
    gateway = Gateway(guard=Guard(budget=Budget(1000, store=store)))
    assert gateway.post().status == 200
    assert gateway.decisions[0].unchecked


def test_a_dry_run_in_dollars_reports_a_model_with_no_price_and_lets_it_through(caplog):
    dollars = Budget(5, unit="usd", per=None, name="monthly", enforce=False)
    reply = replying(dumps(Answer().body() | {"model": "unpriced"}))
    gateway = Gateway(reply, guard=Guard(budget=dollars))
    assert [gateway.post(request() | {"model": "unpriced"}).status for _ in range(2)] == [200, 200]
    assert (gateway.decisions[0].exceeded, gateway.decisions[0].cost) == (("monthly",), None)
    assert caplog.text.count("no price is on record") == 1
    enforced = Gateway(guard=Guard(budget=[dollars, Budget(5, unit="usd", per=None)]))
    assert enforced.post(request() | {"model": "unpriced"}).status == 400


def test_a_trim_is_spared_no_count_by_what_another_holder_had_trimmed():
    counted = []
    tokguard.models.register(
        "counting-for-trims",
        context_window=3000,
        tokenizer=lambda text: counted.append(text) or len(text.split()),
    )
    turns = [f"turn {number} " + "word " * 500 for number in range(11)]
    guard, body = Guard(method="exact"), request(CHAT, *turns) | {"model": "counting-for-trims"}

    def long_texts_counted(holder):
        counted.clear()
        assert guard.trim(body, holder=holder).edits
        return [text for text in counted if len(text) > 1000]

    assert long_texts_counted("ada") == long_texts_counted("bo") != []
