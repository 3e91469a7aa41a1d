"""What the body does not show is listed, and is never free."""

import pytest
import tokguard
from framing_requests import user


def claude_tool(kind):
    request = {"messages": [user()], "tools": [{"type": kind}]}
    return tokguard.estimate(request, model="claude-opus-4-8", api="anthropic-messages")


@pytest.mark.parametrize(
    ("kind", "documented"),
    [
        ("computer_toolset_20260801", 4_520),
        ("browser_toolset_20260801", 6_610),
        ("bash_20250124", 290 + 325),
        ("text_editor_20250728", 290 + 974),
    ],
)
def test_claudes_own_tools_cost_what_anthropic_says(kind, documented):
    found = claude_tool(kind)
    assert found.tokens == pytest.approx(documented, abs=50)
    assert found.upper > documented


def test_pro_mode():
    plain = {"model": "gpt-5.6", "input": "Which train leaves first?"}
    base, pro = map(tokguard.estimate, (plain, {**plain, "reasoning": {"mode": "pro"}}))
    assert 1_500 <= pro.tokens - base.tokens <= 2_000 <= pro.upper - base.tokens


@pytest.mark.parametrize(
    ("model", "key", "extra"),
    [
        ("gpt-5", "input", {"previous_response_id": "resp_1"}),
        ("gpt-5", "input", {"conversation": "conv_1"}),
        ("gpt-5", "input", {"input": [user(), {"type": "item_reference", "id": "msg_1"}]}),
        ("gpt-5", "input", {"multi_agent": {"enabled": True}}),
        ("grok-4.3", "input", {"tools": [{"type": "x_search"}]}),
        ("gpt-4o", "messages", {"web_search_options": {}}),
        ("gpt-4o", "messages", {"model": "openrouter/openai/gpt-4o:online"}),
        ("qwen3-32b", "messages", {"chat_template": "{{ messages }}"}),
        ("gemini-2.5-flash", "contents", {"cachedContent": "cachedContents/1"}),
        ("gemini-2.5-flash", "contents", {"tools": [{"googleSearch": {}}]}),
    ],
)
def test_whatever_is_listed_has_an_allowance(model, key, extra):
    plain = {"model": model, key: "Hi" if key == "contents" else [user()]}
    base, found = tokguard.estimate(plain), tokguard.estimate({**plain, **extra})
    assert found.unknown
    assert found.tokens > base.tokens
    assert found.upper > base.upper + 200
