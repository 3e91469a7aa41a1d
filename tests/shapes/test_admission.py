"""What the provider would serve is admitted, and what it will not read costs nothing."""

import json
import pickle

import pytest
from core_shapes import chat
from tokguard import Budget, ContextExceeded, Guard, Usage, check, estimate

CLAUDE = "claude-sonnet-4-5"
SUMMARY = {"type": "compaction", "content": "They talked about trains."}


def words(count):
    return " word" * count


def user(content):
    return {"role": "user", "content": content}


def reply(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def held(request):
    budget = Budget(10**9)
    with Guard(budget=budget, default_output=0).admit(request):
        return 10**9 - budget.remaining("default")


LONG = [user(words(1000))] * 140


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"input": LONG, "truncation": "auto"}, "truncation"),
        ({"messages": LONG, "transforms": ["middle-out"]}, "transforms"),
        ({"messages": LONG, "plugins": [{"id": "context-compression"}]}, "plugins[0]"),
        ({"messages": LONG, "truncate_prompt_tokens": -1}, "truncate_prompt_tokens"),
        ({"messages": LONG, "extra_body": {"transforms": ["middle-out"]}}, "extra_body.transforms"),
    ],
)
def test_a_prompt_that_the_server_will_cut_is_admitted(fields, path):
    request = {"model": "gpt-4o", **fields}
    assert held(request) == 128_000
    assert [entry.path for entry in estimate(request).unknown] == [path]
    assert not check(request)


@pytest.mark.parametrize(
    "fields",
    [
        {"input": LONG, "truncation": "disabled"},
        {"messages": LONG, "transforms": []},
        {"messages": LONG, "plugins": [{"id": "context-compression", "enabled": False}]},
    ],
)
def test_a_prompt_that_the_server_will_not_cut_is_refused(fields):
    with pytest.raises(ContextExceeded):
        held({"model": "gpt-4o", **fields})


def test_all_before_the_last_compaction_block_is_ignored():
    text = {"type": "text", "text": words(5000)}
    after = [reply(SUMMARY), user("And then?")]
    history = [user(words(10**6)), reply(SUMMARY, text), user(words(5000))]
    whole = {"model": "claude-opus-4-6", "messages": [*history, reply(text, SUMMARY), after[1]]}
    assert estimate(whole) == estimate(json.dumps(whole)) == estimate(whole | {"messages": after})
    assert held(whole) < 1000


def test_a_failed_compaction_changes_nothing():
    messages = [user(words(5000)), reply(SUMMARY | {"content": None}), user("And then?")]
    assert estimate(messages, model=CLAUDE).tokens > 4500


def test_all_before_the_last_compaction_item_is_ignored():
    after = [{"type": "compaction", "encrypted_content": "Ab1" * 900}, user("And then?")]
    whole = {"model": "gpt-4o", "instructions": words(100), "input": LONG + after}
    assert estimate(whole).tokens == estimate(whole | {"input": after}).tokens


def test_a_system_message_is_free_once_it_has_expired():
    note = {"role": "system", "content": words(2000), "clear_at": "next_user_message"}
    before, after = [user("Hello")], [reply({"type": "text", "text": "Hi"}), user("And then?")]

    def tokens(messages):
        return estimate(messages, model=CLAUDE).tokens

    assert tokens([*before, note, *after]) == tokens(before + after)
    assert tokens([*before, note]) > 1900
    assert tokens([*before, note | {"clear_at": "never"}, *after]) > 1900


def agent(rounds, **edit):
    """Each round has 1,000 tokens of arguments and 10,000 of result."""
    messages = [user("Go")]
    for number in range(rounds):
        call = {"id": f"c{number}", "name": f"f{number % 2}", "input": {"q": words(1000)}}
        result = {"tool_use_id": call["id"], "content": words(10_000)}
        messages += [reply(call | {"type": "tool_use"}), user([result | {"type": "tool_result"}])]
    edits = [{"type": "clear_tool_uses_20250919", **edit}]
    return {"model": CLAUDE, "messages": messages, "context_management": {"edits": edits}}


def tool_uses(value):
    return {"type": "tool_uses", "value": value}


def input_tokens(value):
    return {"type": "input_tokens", "value": value}


@pytest.mark.parametrize(
    ("rounds", "edit", "arguments", "results"),
    [
        (22, {}, 22, 3),
        (22, {"keep": tool_uses(6)}, 22, 6),
        (22, {"clear_tool_inputs": True}, 3, 3),
        (22, {"clear_tool_inputs": ["f0"]}, 12, 3),
        (22, {"exclude_tools": ["f0"]}, 22, 13),
        (22, {"clear_at_least": input_tokens(500_000)}, 22, 22),
        (22, {"clear_at_least": input_tokens(5000)}, 22, 3),
        (22, {"trigger": input_tokens(500_000)}, 22, 22),
        (6, {}, 6, 6),
        (6, {"trigger": input_tokens(30_000)}, 6, 3),
        (6, {"trigger": tool_uses(5)}, 6, 3),
        (6, {"trigger": tool_uses(6)}, 6, 6),
    ],
)
def test_a_context_edit_clears_old_tool_results(rounds, edit, arguments, results):
    tokens = estimate(agent(rounds, **edit), method="exact").tokens
    assert tokens == pytest.approx(1000 * arguments + 10_000 * results, abs=2500)


def test_a_request_that_fits_once_it_is_cleared_is_admitted():
    assert held(agent(22)) < 100_000


def test_a_context_edit_works_through_converse():
    messages = []
    for number in range(22):
        call = {"toolUseId": f"c{number}", "name": "f", "input": {}}
        result = {"toolUseId": call["toolUseId"], "content": [{"text": words(10_000)}]}
        messages += [reply({"toolUse": call}), user([{"toolResult": result}])]
    fields = {"context_management": agent(0)["context_management"]}
    request = {"messages": messages, "additionalModelRequestFields": fields}
    assert estimate(request, model=CLAUDE).tokens == pytest.approx(32_000, rel=0.2)


@pytest.mark.parametrize(("keep", "turns"), [(None, 1), ({"value": 2}, 2), ("all", 4)])
def test_a_context_edit_keeps_the_thinking_of_the_last_turns(keep, turns):
    turn = [reply({"type": "thinking", "thinking": words(5000)}), user("And then?")]
    edits = [{"type": "clear_thinking_20251015", "keep": keep}]
    request = {"messages": [user("Go"), *turn * 4], "context_management": {"edits": edits}}
    assert estimate(request, model=CLAUDE).tokens == pytest.approx(5000 * turns, rel=0.2)


def test_a_cap_may_pass_the_window_only_where_the_provider_allows_it():
    request = chat(words(140_000), "claude-haiku-4-5", max_tokens=64_000)
    assert not check(request)
    assert held(request) > 200_000
    with pytest.raises(ContextExceeded):
        held(chat(words(120_000), max_tokens=16_000))


def test_nothing_is_reserved_at_admission_for_a_cap_that_was_not_asked_for():
    request = chat(words(120_000))
    assert not check(request)
    assert held(request) < 128_000


@pytest.mark.parametrize(
    ("body", "cap"),
    [
        (chat("Hello", max_tokens="100"), 100),
        (chat("Hello", max_tokens=100.0), 100),
        (chat("Hello", max_tokens=-1, max_completion_tokens=100), 100),
        (chat("Hello", n_predict=100), 100),
        (chat("Hello", extra_body={"max_tokens": 100}), 100),
        ({"contents": "Hello", "generationConfig": {"maxOutputTokens": "100"}}, 100),
        (chat("Hello", max_tokens=-1), None),
        (chat("Hello", max_tokens="inf"), None),
    ],
)
def test_a_cap_is_read_as_servers_take_it(body, cap):
    assert check(body, window=8000).reserve == (cap or 2000)


def test_a_cap_above_the_largest_output_does_not_fit():
    assert check(chat("Hello", max_tokens=16_384))
    verdict = check(chat("Hello", max_tokens=100_000))
    assert (verdict.fits, verdict.max_output) == (False, 16_384)
    assert "above the model's largest output of 16,384" in str(verdict)
    assert str(pickle.loads(pickle.dumps(verdict))) == str(verdict)
    with pytest.raises(ContextExceeded):
        held(chat("Hello", max_tokens=100_000))


@pytest.mark.parametrize("in_blocks", [True, False])
def test_a_billing_line_does_not_hide_a_recorded_bill(in_blocks):
    def request(nonce, rules="Be brief. 😀"):
        lines = [f"x-anthropic-billing-header: cc_version=2.1; cch={nonce};", rules]
        blocks = [{"type": "text", "text": line} for line in lines]
        return chat("Hello", CLAUDE, system=blocks if in_blocks else "\n".join(lines))

    guard = Guard()
    guard.record(request("11111"), Usage(input_tokens=5000, output_tokens=1))
    assert guard.estimate(request("22222")).tokens == pytest.approx(5000, abs=3)
    assert guard.estimate(request("11111", "Be long.")).tokens < 100
