"""Which reasoning is billed again when it is sent back."""

import base64

import pytest
import tokguard
from framing_requests import PROSE, obj, tokens, user, with_tool

CIPHERTEXT = "Zm9v" * 2000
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
    item = [{"type": "reasoning", "summary": [], "encrypted_content": CIPHERTEXT}]
    added = tokens(responses(item), "gpt-5") - tokens(responses([]), "gpt-5")
    assert 950 < added < 1_400 < tokguard.count(CIPHERTEXT, "gpt-5", method="exact")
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

    added = cost({"type": "reasoning", "summary": [], "encrypted_content": CIPHERTEXT}) - cost()
    assert added == pytest.approx(1_100 * kept, rel=0.1)


def test_a_summary_is_not_billed_beside_its_ciphertext():
    def cost(summary):
        item = {"type": "reasoning", "summary": summary, "encrypted_content": CIPHERTEXT}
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
    thinking = [{"type": "thinking", "thinking": PROSE, "signature": CIPHERTEXT[:400]}]
    size = tokguard.count(PROSE, model) + 15  # and the frame of a thinking block
    assert tokens(claude(thinking), model) - tokens(claude([]), model) == pytest.approx(size, abs=5)
    later = tokens(claude(thinking, REPLY, user()), model) - tokens(
        claude([], REPLY, user()), model
    )
    assert later == pytest.approx(size * kept, abs=5)


def test_claudes_omitted_thinking_is_sized_by_its_signature():
    thinking = [{"type": "thinking", "thinking": "", "signature": CIPHERTEXT}]
    model = "claude-opus-4-7"
    assert 2_000 < tokens(claude(thinking), model) - tokens(claude([]), model) < 2_400


def protobuf(field, content):
    length, digits = len(content), []
    while length > 127:
        length, low = divmod(length, 128)
        digits.append(low | 128)
    return bytes([field << 3 | 2, *digits, length]) + content


def signature(text_bytes, header=70, version=b""):
    """Shaped as Claude's: a header, two nonces, a key, and the text with a tag of 16 bytes."""
    sizes = [header, 12, 12, 48, text_bytes + 16]
    body = b"".join(protobuf(field, b"\xa7" * size) for field, size in enumerate(sizes, 1))
    return base64.b64encode(version + protobuf(2, body) + b"\x18\x01").decode()


def thinking_cost(model, shown, signed):
    block = {"type": "thinking", "thinking": shown, "signature": signed}
    return tokens(claude([block]), model, method="exact") - tokens(
        claude([]), model, method="exact"
    )


@pytest.mark.parametrize(("header", "version"), [(99, b""), (147, b""), (136, b"\x08\x02")])
def test_the_header_of_a_signature_is_not_thinking(header, version):
    cost = thinking_cost("claude-opus-4-8", "", signature(280, header, version))
    assert cost == pytest.approx(thinking_cost("claude-opus-4-8", "", signature(280)), abs=1)
    assert cost == pytest.approx(105, abs=8)


def test_thinking_cannot_hide_in_the_header():
    assert thinking_cost("claude-opus-4-8", "", signature(0, header=28_000)) > 9_000


def test_a_signature_adds_only_the_thinking_that_is_not_shown():
    model, size = "claude-opus-4-6", len(PROSE)
    whole = thinking_cost(model, PROSE, signature(size))
    assert whole - tokguard.count(PROSE, model, method="exact") == pytest.approx(15, abs=5)
    summarised = thinking_cost(model, PROSE, signature(size + 4_000))
    assert summarised - whole == pytest.approx(1_100, rel=0.1)


@pytest.mark.parametrize(
    ("model", "tools", "kept"),
    [
        ("deepseek-v4-pro", True, True),
        ("deepseek-reasoner", True, True),
        ("deepseek-v4-pro", False, False),
        ("deepseek-v3.2", True, False),
        ("kimi-k2.6", True, False),
        ("kimi-k2.7-code", False, True),
        ("kimi-k3", False, True),
    ],
)
def test_open_models_that_keep_earlier_reasoning(model, tools, kept):
    def cost(reasoning):
        request = with_tool("openai-chat", obj()) if tools else {}
        turns = [user(), {**REPLY, "reasoning_content": reasoning}] * 5
        return tokens({**request, "messages": [*turns, user()]}, model)

    expected = 5 * tokguard.count(PROSE, model) * kept
    assert cost(PROSE) - cost("") == pytest.approx(expected, abs=20)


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

    assert cost(CIPHERTEXT) - cost(None) == pytest.approx(1_650 * in_the_turn, abs=150)
    assert cost(CIPHERTEXT, "Then?") - cost(None, "Then?") == pytest.approx(
        1_650 * afterwards, abs=150
    )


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
    item = {"type": "reasoning", "summary": [], "encrypted_content": CIPHERTEXT}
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
