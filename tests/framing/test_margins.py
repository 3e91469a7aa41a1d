"""The margin follows from the method and from what the request holds."""

import pytest
import tokguard
from framing_requests import PROSE, chat_round, obj, user, with_tool


def margin(request, model, method):
    found = tokguard.estimate(request, model=model, method=method)
    return found.upper / found.tokens - 1


def agent_history():
    call, result = chat_round({"city": "Lyon"})
    return [user(), *[call, {**result, "content": PROSE}] * 50]


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-5.5", "claude-sonnet-4-5", "claude-opus-4-8"])
def test_exact_text_has_next_to_none(model):
    chat = [user(PROSE * 50)]
    assert margin(chat, model, "exact") < 0.001 < 0.05 < margin(chat, model, "fast")


@pytest.mark.parametrize(
    ("model", "widest"),
    [
        ("gpt-5.5", 0.01),
        ("claude-sonnet-4-5", 0.03),
        ("claude-opus-4-8", 0.03),
    ],
)
def test_an_agents_history_is_tight(model, widest):
    assert 0 < margin(agent_history(), model, "exact") < widest


def test_many_copies_of_a_message_get_no_credit_for_their_number():
    few, many = (margin([user(PROSE)] * n, "gemini-2.5-flash", "fast") for n in (10, 500))
    assert many == pytest.approx(few, abs=0.003)


def test_only_the_thinking_that_is_not_shown_widens_an_exact_count():
    thinking = {"type": "thinking", "thinking": "", "signature": "Zm9v" * 10_000}
    reply = {"role": "assistant", "content": [thinking]}
    alone = margin([user(), reply], "claude-opus-4-8", "exact")
    diluted = margin([user(PROSE * 80), reply], "claude-opus-4-8", "exact")
    assert diluted < 0.02 < 0.08 < alone


def test_a_model_that_is_not_on_record_may_have_another_vocabulary():
    assert margin([user(PROSE * 50)], "claude-opus-9", "exact") > 0.1


def test_dense_text_has_its_margin_in_a_tool_too():
    dense = "".join(chr(0x10A0 + n * 37 % 900) + "\u0301" for n in range(3_000))
    request = with_tool("openai-chat", obj(), dense)
    fast, exact = (tokguard.estimate(request, model="gpt-4o", method=m) for m in ("fast", "exact"))
    assert fast.upper >= exact.tokens
    assert margin(request, "gpt-4o", "fast") >= margin([user(dense)], "gpt-4o", "fast")
