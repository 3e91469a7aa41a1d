"""What `Guard.quote` expects of each provider, and what the bill then shows."""

import json
import pickle
from decimal import Decimal

import pytest
import tokguard
from cache_requests import CLAUDE, CONVERSE, MARKER, PRICES, START, Agent, bill, send, size
from fit_histories import MODELS, Writer
from tokguard import Budget, Guard, Usage

CHAT, RESPONSES = "openai-chat", "openai-responses"
HOUR = 3600


@pytest.fixture
def priced():
    tokguard.models.register("cached-and-priced", like=MODELS[CLAUDE], prices=PRICES)
    return Agent(model="cached-and-priced")


def dollars(**tokens):
    return sum(count * Decimal(str(PRICES[rate])) for rate, count in tokens.items()) / 10**6


def test_the_figures_of_a_first_call_a_hit_and_a_miss(priced):
    guard, first, second = Guard(), priced.request(), priced.step()
    quote = guard.quote(first, at=START)
    assert quote.estimate == guard.estimate(first)
    assert (quote.cached_tokens, quote.cache_write_tokens, quote.miss) == (0, size(first), None)
    assert quote.cost == dollars(cache_write=size(first))
    assert quote.worst_cost >= quote.cost + dollars(output=first["max_tokens"])

    send(guard, first)
    hit, new = guard.quote(second, at=START + 300), size(second) - size(first)
    assert (hit.cached_tokens, hit.cache_write_tokens, hit.miss) == (size(first), new, None)
    assert hit.cost == dollars(cache_read=size(first), cache_write=new)

    late = guard.quote(second, at=START + 301)
    assert (late.cached_tokens, late.miss.cause, late.miss.path) == (0, "expired", None)
    assert (late.miss.tokens, late.miss.cost) == (size(first), late.cost - hit.cost)
    assert send(guard, second, 301) == late.miss


def test_a_quote_is_one_line_and_can_be_stored(priced):
    guard, body = Guard(), priced.request()
    guard.record(body, Usage(20_000, cache_write_tokens=20_000), at=START)
    hit = str(guard.quote(body, at=START))
    assert hit.startswith("~20,000 tok, ~20,000 cached: ~$0.0080 (at worst $")
    quote = guard.quote(body | {"tool_choice": {"type": "any"}}, at=START)
    assert "paid for again: tool_choice changed" in str(quote)
    assert "\n" not in str(quote)
    assert pickle.loads(pickle.dumps(quote)) == quote
    stored = json.loads(json.dumps(quote.to_dict()))
    assert (Decimal(stored["cost"]), stored["miss"]["path"]) == (quote.cost, "tool_choice")


def test_a_model_with_no_price_has_no_cost():
    quote = Guard().quote(Agent(CHAT, model="nobody-sells-this").request())
    assert (quote.cost, quote.worst_cost) == (None, None)
    assert "$" not in str(quote)


@pytest.mark.parametrize("at", [float("nan"), float("inf")])
def test_a_time_must_be_finite(at):
    with pytest.raises(ValueError, match="at"):
        Guard().quote(Agent().request(), at=at)


@pytest.mark.parametrize(
    ("api", "model", "options", "lifetime"),
    [
        (CLAUDE, "claude-sonnet-4-5", {}, 300),
        (CLAUDE, "vertex_ai/claude-sonnet-4-5@20250929", {}, 300),
        (CHAT, "openrouter/anthropic/claude-sonnet-4.5", {"cache_control": MARKER}, 300),
        (CHAT, "claude-opus-4-8", {"cache_control": MARKER | {"ttl": "1h"}}, HOUR),
        (CONVERSE, MODELS[CONVERSE], {}, 300),
        (CONVERSE, "us.amazon.nova-lite-v1:0", {}, 300),
        (CHAT, "gpt-4o", {}, 600),
        (CHAT, "gpt-4.1", {}, 1800),
        (CHAT, "gpt-4.1", {"prompt_cache_retention": "in_memory"}, 600),
        (CHAT, "gpt-4.1-mini", {}, 600),
        (CHAT, "azure/gpt-4.1", {}, 600),
        (CHAT, "azure/gpt-4.1", {"prompt_cache_retention": "24h"}, 1800),
        (RESPONSES, "gpt-5", {}, 1800),
        (RESPONSES, "gpt-5-nano", {}, 600),
        (RESPONSES, "gpt-5.1-codex-mini", {}, 1800),
        (RESPONSES, "o3", {}, 600),
        (RESPONSES, "gpt-5.5", {}, 1800),
        (RESPONSES, "gpt-5.6", {}, 1800),
        (RESPONSES, "gpt-5.6", {"prompt_cache_retention": "24h"}, 1800),
        (RESPONSES, "gpt-5.6", {"prompt_cache_options": {"ttl": "12h"}}, 12 * HOUR),
        ("gemini", "vertex_ai/gemini-2.5-pro", {}, 600),
        (CHAT, "deepseek/deepseek-chat", {}, 3 * HOUR),
    ],
)
def test_each_providers_lifetime(api, model, options, lifetime):
    guard, agent = Guard(), Agent(api, model=model)
    first, second = agent.request() | options, agent.step() | options
    send(guard, first, written=size(first) if "claude" in model or "nova" in model else 0)
    unread = size(first) - guard.quote(second, at=START + lifetime).cached_tokens
    assert 0 <= unread < (2048 if model == "gpt-5.5" else 128)
    late = guard.quote(second, at=START + lifetime + 1)
    assert (late.cached_tokens, late.miss.cause) == (0, "expired")


@pytest.mark.parametrize(
    ("model", "least"),
    [
        ("claude-opus-5", 512),
        ("claude-sonnet-5", 1024),
        ("claude-opus-4-7", 2048),
        ("claude-haiku-4-5", 4096),
        ("us.anthropic.claude-opus-4-6-v1", 4096),
        ("gpt-4o", 1024),
        ("gemini-2.5-flash", 2048),
        ("gemini-3.5-flash", 4096),
    ],
)
def test_each_providers_least_size(model, least):
    body = {"model": model, "messages": [{"role": "user", "content": "Hi"}]}
    body["cache_control"] = MARKER
    for tokens, kept in ((least - 1, 0), (least, least)):
        guard = Guard()
        guard.record(body, Usage(tokens), at=START)
        quote = guard.quote(body, at=START)
        assert quote.cached_tokens + quote.cache_write_tokens == kept


def test_a_read_renews_an_entry_for_every_conversation():
    guard, agents = Guard(), [Agent(seed=seed, rounds=0) for seed in range(4)]
    bodies = [agent.request(marked=False) for agent in agents]
    for body in bodies:
        body["system"][-1]["cache_control"] = MARKER
    send(guard, bodies[0], written=5000)
    for step, body in enumerate(bodies[1:], 1):
        quote = guard.quote(body, at=START + 200 * step)
        assert (quote.cached_tokens, quote.cache_write_tokens) == (5000, 0)
        send(guard, body, 200 * step, 5000, written=0)


@pytest.mark.parametrize("api", [CLAUDE, CONVERSE])
def test_a_history_with_no_marker(api):
    guard, agent = Guard(), Agent(api)
    first, second = agent.request(marked=False), agent.step(marked=False)
    assert send(guard, first, written=0) is None
    quote = guard.quote(second, at=START)
    assert (quote.cached_tokens, quote.cache_write_tokens) == (0, 0)
    assert (quote.miss.cause, quote.miss.tokens) == ("unmarked", size(first))
    assert send(guard, second, written=0) == quote.miss


def test_a_marker_on_the_system_prompt_alone_leaves_the_history_unmarked():
    guard, agent = Guard(), Agent()
    first, second = agent.request(marked=False), agent.step(marked=False)
    for body in (first, second):
        body["system"][-1]["cache_control"] = MARKER
    send(guard, first, written=5000)
    quote = guard.quote(second, at=START)
    assert quote.cached_tokens == 5000
    assert (quote.miss.cause, quote.miss.tokens) == ("unmarked", size(first) - 5000)


def test_a_marker_inside_a_message_keeps_the_blocks_before_it():
    guard, document = Guard(), {"type": "text", "text": Writer().text(3000)}

    def ask(question):
        content = [document | {"cache_control": MARKER}, {"type": "text", "text": question}]
        return {"model": MODELS[CLAUDE], "messages": [{"role": "user", "content": content}]}

    send(guard, ask("Who?"), written=3000)
    quote = guard.quote(ask("When?"), at=START)
    assert (quote.cached_tokens, quote.miss) == (3000, None)


def test_a_marker_looks_back_twenty_blocks_and_parallel_calls_are_one():
    guard, agent = Guard(), Agent()
    send(guard, first := agent.request())
    far = agent.step(calls=30)
    assert guard.quote(far, at=START).cached_tokens == size(first)
    far["messages"][-1]["content"][-1].pop("cache_control")
    far["messages"][-1]["content"] += [{"type": "text", "text": f"{n}"} for n in range(20)]
    quote = guard.quote(far | {"cache_control": MARKER}, at=START)
    assert (quote.cached_tokens, quote.miss.cause) == (0, "unmarked")


@pytest.mark.parametrize(("api", "model"), [(CLAUDE, None), (CHAT, "groq/openai/gpt-oss-120b")])
def test_a_bill_is_believed_over_the_rules(api, model):
    guard, agent = Guard(), Agent(api, model=model)
    first, second = agent.request(marked=False), agent.step(marked=False)
    send(guard, first, cached=size(first) - 100, written=0)
    quote = guard.quote(second, at=START)
    assert (quote.cached_tokens, quote.miss) == (size(first) - 100, None)


def test_a_host_that_keeps_missing_is_expected_to_until_it_hits():
    guard, agent = Guard(), Agent("gemini")
    send(guard, agent.request())
    assert [send(guard, agent.step()).cause for _ in "ab"] == ["unexplained"] * 2
    cached = size(agent.request())
    quote = guard.quote(agent.step(), at=START)
    assert (quote.cached_tokens, quote.miss) == (0, None)
    send(guard, agent.request(), cached=cached)
    assert guard.quote(agent.step(), at=START).cached_tokens > cached


def test_a_late_hit_shows_a_longer_lifetime():
    guard, agent = Guard(), Agent(CHAT)
    send(guard, first := agent.request())
    assert send(guard, agent.step(), HOUR, size(first)) is None
    assert guard.quote(agent.step(), at=START + 2 * HOUR).miss is None


def test_a_shorter_lifetime_does_not_cut_a_longer_one_short():
    guard, body = Guard(), Agent().request(marked=False)
    send(guard, body | {"cache_control": MARKER | {"ttl": "1h"}})
    send(guard, short := body | {"cache_control": MARKER}, 10, size(body))
    assert guard.quote(short, at=START + HOUR).cached_tokens == size(body)


def test_gpt_5_5_is_not_blamed_for_what_lies_past_its_last_breakpoint():
    guard, agent = Guard(), Agent(RESPONSES, model="gpt-5.5", rounds=2)
    send(guard, first := agent.request())
    quote = guard.quote(second := agent.step(), at=START)
    assert quote.cached_tokens == size(first) // 2048 * 2048
    assert send(guard, second, cached=quote.cached_tokens - 1536) is None


@pytest.mark.parametrize("form", [dict, json.dumps])
@pytest.mark.parametrize(("api", "rereads"), [(RESPONSES, True), (CHAT, True), (CLAUDE, False)])
def test_a_new_turn_after_reasoning_that_the_provider_drops(api, rereads, form):
    guard, agent, writer = Guard(), Agent(api, rounds=0), Writer(7)

    def request():
        body = agent.request()
        for item in body.get("input", ()):
            if item.get("type") == "reasoning":
                item["encrypted_content"] = "abcd" * 300
        return form(body)

    send(guard, before := request())
    for _ in range(4):
        cached = size(request())
        agent.events.append(writer.reply(900, calls=1, thinks=True))
        last = request()
        assert guard.quote(last, at=START).cached_tokens > cached - 128
        send(guard, last, cached=cached)
    agent.events += [writer.reply(200), "And then?"]
    quote = guard.quote(turn := request(), at=START)
    assert quote.cached_tokens == pytest.approx(size(before if rereads else last), abs=128)
    assert quote.miss is None
    assert guard.quote(turn, at=START + HOUR).miss.cause == "expired"
    assert send(guard, turn, cached=quote.cached_tokens) is None
    agent.step()
    assert guard.quote(request(), at=START).cached_tokens > size(turn) - 128


def test_a_large_file_out_of_sight_does_not_make_new_messages_look_cached():
    guard, agent = Guard(), Agent()
    first, second = agent.request(), agent.step()
    for body in (first, second):
        file = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
        body["messages"][0]["content"].append(file)
    guard.record(first, Usage(150_000, cache_write_tokens=150_000), at=START)
    quote = guard.quote(second, at=START)
    assert quote.cached_tokens == pytest.approx(size(first), abs=5)
    assert quote.cache_write_tokens == pytest.approx(size(second) - size(first), abs=5)
    assert quote.miss is None


def test_a_worker_claims_nothing_about_calls_that_it_has_not_seen():
    workers, agent, cached = [Guard(), Guard()], Agent(), 0
    for step in range(8):
        guard, body = workers[step % 2], agent.step()
        assert guard.quote(body, at=START + 250 * step).miss is None
        assert send(guard, body, 250 * step, cached) is None
        cached = size(body)
    assert send(workers[0], agent.step(), 250 * 8).cause == "unexplained"


def test_a_stored_response_is_read_from_the_cache():
    guard, first = Guard(), {"model": "gpt-5", "instructions": "Be brief.", "input": "Go."}
    usage = {"input_tokens": 12_800, "output_tokens": 100}
    guard.record(first, {"object": "response", "id": "resp_1", "usage": usage}, at=START)
    follow_up = first | {"previous_response_id": "resp_1", "input": "And then?"}
    assert guard.quote(follow_up, at=START).cached_tokens == 12_800
    assert guard.quote(follow_up, at=START + HOUR).cached_tokens == 0


def test_a_rate_of_uncached_input_holds_by_the_forecast():
    budget = Budget(100_000, unit="uncached_input")
    guard, agent = Guard(budget=budget), Agent()
    guard.record(first := agent.request(), bill(first))
    second = agent.step()
    changed = second | {"system": "Other"}
    for body, cached in ((second, size(first)), (changed, 0)):
        with guard.admit(body) as call:
            assert budget.status("default").held == call.estimate.upper - cached


def test_a_call_that_is_cut_short_is_charged_by_the_forecast():
    guard, agent = Guard(), Agent()
    guard.record(first := agent.request(), bill(first))
    with pytest.raises(TimeoutError), guard.admit(second := agent.step()) as call:
        raise TimeoutError
    assert call.usage.estimated
    assert call.usage.cached_tokens == size(first)
    assert call.usage.cache_write_tokens == size(second) - size(first)
    assert call.cache_miss is None
