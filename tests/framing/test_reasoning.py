"""Which reasoning is billed again when it is sent back."""

import base64

import pytest
import tokguard
from framing_requests import PROSE, tokens, user

SEALED = "Zm9v" * 2000
REPLY = {"role": "assistant", "content": "The 06:31."}
CALL = {"type": "function_call", "call_id": "c", "name": "trains", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "06:31"}


def responses(items, *after, **extra):
    return {"input": [user(), *items, CALL, OUTPUT, *after], **extra}


def claude(thinking, *after):
    call = {"type": "tool_use", "id": "c", "name": "trains", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "06:31"}
    return [user(), {"role": "assistant", "content": [*thinking, call]}, user([result]), *after]


def test_encrypted_reasoning_is_sized_by_its_length_and_dropped_at_the_next_turn():
    item = [{"type": "reasoning", "summary": [], "encrypted_content": SEALED}]
    added = tokens(responses(item), "gpt-5") - tokens(responses([]), "gpt-5")
    assert 950 < added < 1_400 < tokguard.count(SEALED, "gpt-5", method="exact")
    later = [responses(each, REPLY, user()) for each in (item, [])]
    assert tokguard.estimate(later[0], model="gpt-5") == tokguard.estimate(later[1], model="gpt-5")
    kept = responses(item, REPLY, user(), reasoning={"context": "all_turns"})
    assert tokens(kept, "gpt-5") - tokens(later[1], "gpt-5") == added


@pytest.mark.parametrize(
    ("model", "context", "kept"),
    [
        ("gpt-5.5", None, False),
        ("gpt-5.6", None, True),
        ("gpt-5.6", "auto", True),
        ("gpt-5.6", "current_turn", False),
        ("gpt-6", None, True),
    ],
)
def test_gpt_keeps_earlier_reasoning_from_5_6_on(model, context, kept):
    def cost(*items):
        return tokens(responses(items, REPLY, user(), reasoning={"context": context}), model)

    added = cost({"type": "reasoning", "summary": [], "encrypted_content": SEALED}) - cost()
    assert added == pytest.approx(1_100 * kept, rel=0.1)


def test_a_summary_is_not_billed_beside_its_ciphertext():
    def cost(summary):
        item = {"type": "reasoning", "summary": summary, "encrypted_content": SEALED}
        return tokens(responses([item]), "gpt-5")

    assert cost([{"type": "summary_text", "text": PROSE[:1000]}]) == pytest.approx(cost([]), abs=50)


def test_reasoning_given_by_id_gets_an_allowance_and_is_flagged():
    found = tokguard.estimate(responses([{"type": "reasoning", "id": "rs_1"}]), model="gpt-5")
    assert found.tokens > tokens(responses([]), "gpt-5") + 100
    assert [unknown.path for unknown in found.unknown] == ["input[1]"]


@pytest.mark.parametrize(
    ("model", "kept"),
    [("claude-sonnet-4-5", False), ("claude-opus-4-5", True), ("claude-sonnet-4-6", True)],
)
def test_claudes_thinking(model, kept):
    thinking = [{"type": "thinking", "thinking": PROSE, "signature": SEALED[:400]}]
    size = tokguard.count(PROSE, model)
    assert tokens(claude(thinking), model) - tokens(claude([]), model) == pytest.approx(
        size, abs=15
    )
    later = tokens(claude(thinking, REPLY, user()), model) - tokens(
        claude([], REPLY, user()), model
    )
    assert later == pytest.approx(size * kept, abs=15)


def test_claudes_omitted_thinking_is_sized_by_its_signature():
    thinking = [{"type": "thinking", "thinking": "", "signature": SEALED}]
    model = "claude-opus-4-7"
    assert 1_200 < tokens(claude(thinking), model) - tokens(claude([]), model) < 2_000


def signed(signature, model, *after):
    call = {"functionCall": {"name": "trains"}, "thoughtSignature": signature}
    result = {"functionResponse": {"name": "trains", "response": {"first": "06:31"}}}
    turns = ["When?", {"role": "model", "parts": [call]}, {"parts": [result]}, *after]
    return tokens({"contents": turns}, model)


@pytest.mark.parametrize(
    ("model", "in_the_turn", "afterwards"),
    [("gemini-2.5-flash", 0, 0), ("gemini-3-flash-preview", 1, 0), ("gemini-3.5-flash", 1, 1)],
)
def test_geminis_thought_signatures(model, in_the_turn, afterwards):
    def cost(signature, *after):
        return signed(signature, model, *after)

    assert cost(SEALED) - cost(None) == pytest.approx(1_650 * in_the_turn, abs=150)
    assert cost(SEALED, "Then?") - cost(None, "Then?") == pytest.approx(1_650 * afterwards, abs=150)


@pytest.mark.parametrize(
    "spell",
    [
        bytes,
        lambda raw: base64.b64encode(raw).decode(),
        lambda raw: base64.urlsafe_b64encode(raw).decode(),
    ],
    ids=["bytes", "base64", "url-safe"],
)
def test_gemini_2_5_bills_the_signature_of_a_streamed_reply_alone(spell):
    # 3,000 bytes each: one protobuf field of 2,997, or thirty of 98.
    whole = spell(b"\x0a\xb5\x17" + b"\xff" * 2997)
    pieces = spell((b"\x0a\x62" + b"\xff" * 98) * 30)
    model = "gemini/gemini-2.5-flash"
    assert signed(whole, model) == signed(None, model)
    assert signed(pieces, model) - signed(None, model) == pytest.approx(650, rel=0.1)
    assert signed(pieces, model, "Then?") == signed(None, model, "Then?")
    for other in ("vertex/gemini-2.5-flash", "gemini-3-flash-preview"):
        assert signed(pieces, other) == signed(whole, other)


def test_a_template_drops_an_earlier_think_element():
    thought = {"role": "assistant", "content": f"<think>{PROSE}</think>The 06:31."}
    assert tokens([user(), thought, user()], "qwen3-32b") < 60
    assert tokens([user(), thought, user()], "gpt-4o") > 900
    assert tokens([user(thought["content"]), REPLY, user()], "qwen3-32b") > 900


def test_echoed_reasoning_counts_once_and_cannot_hide_behind_an_empty_list():
    def cost(**fields):
        return tokens([user(), {**REPLY, **fields}], "deepseek-reasoner")

    once = cost(reasoning_content=PROSE)
    details = [{"type": "reasoning.text", "text": PROSE}]
    assert once > 900
    assert cost(reasoning=PROSE, reasoning_content=PROSE, reasoning_details=details) == once
    assert cost(reasoning_content=PROSE, reasoning_details=[]) == once


def test_dropped_reasoning_is_not_guessed_off_a_bill_when_an_earlier_bill_lacks_it():
    item = {"type": "reasoning", "summary": [], "encrypted_content": SEALED}
    first, second, third = {"input": [user()]}, responses([item]), responses([item], REPLY, user())
    added = tokens(third, "gpt-5") - tokens(first, "gpt-5")

    def after(*bills):
        guard = tokguard.Guard()
        for request, bill in bills:
            guard.record(request, tokguard.Usage(bill), model="gpt-5")
        return guard.estimate(third, model="gpt-5")

    # The reasoning was 300 tokens more than its length suggests.
    bill = tokens(second, "gpt-5") + 300
    both, latest = after((first, 12), (second, bill)), after((second, bill))
    assert both.tokens == 12 + added
    assert latest.tokens == tokens(third, "gpt-5") + 300
    assert both.upper - both.tokens < 30 < 300 < latest.upper - latest.tokens
