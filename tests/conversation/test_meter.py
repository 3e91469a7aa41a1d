"""The meter agrees with `estimate` and `check` on the request that it stands for."""

import json
import random
from unittest import mock

import pytest
import tokguard
from chat_shapes import CHAT, MESSAGES, QUESTION, RESPONSES, SYSTEM
from tokguard import Conversation, Meter, Usage, badge, models
from tokguard._conversation._checkpoints import Checkpoints

PICTURE = {"type": "image_url", "image_url": {"url": "https://example.com/map.png"}}


def words(count):
    return " word" * count


def say(role, content):
    return {"role": role, "content": content}


def assert_equal_at_every_message(model, messages, method="auto"):
    chat = Conversation(model, method=method)
    for count, message in enumerate(messages, 1):
        expected = tokguard.estimate(messages[:count], model=model, method=method)
        drafted = chat.estimate(message)
        chat.add(message)
        for meter in (drafted, chat.estimate()):
            assert meter.prompt_tokens == expected.tokens
            assert meter.breakdown == expected.breakdown
    return chat.estimate().prompt_tokens


def test_reasoning_in_think_tags_goes_with_its_turn():
    messages = [say("user", "2+2?"), say("assistant", f"<think>{words(2000)}</think>4.")]
    assert assert_equal_at_every_message("groq/qwen/qwen3-32b", [*messages, say("user", "Ok")]) < 50


@pytest.mark.parametrize("method", ["auto", "fast", "exact", "wire", "chars"])
def test_every_method(method):
    messages = [say("system", SYSTEM), CHAT.user(QUESTION), *CHAT.call, CHAT.result, CHAT.answer]
    assert assert_equal_at_every_message("gpt-4o", messages, method) > 50


def test_a_system_message_that_expires():
    note = {**say("system", words(500)), "clear_at": "next_user_message"}
    messages = [say("user", "a"), note, say("assistant", "b"), say("user", "c"), MESSAGES.answer]
    assert assert_equal_at_every_message("claude-opus-4-8", messages) < 100


NOTE = {**say("system", words(50)), "clear_at": "next_user_message"}
FOUND_AGAIN = say("user", [{"type": "tool_reference", "tool_name": "never_deferred"}])
SUMMARY = say("assistant", [{"type": "compaction", "content": "So far: trains."}])


@pytest.mark.parametrize("seed", range(10))
def test_messages_that_depend_on_each_other_in_any_order(seed):
    kinds = [say("user", words(9)), say("assistant", words(20)), NOTE, NOTE, FOUND_AGAIN, SUMMARY]
    messages = [say("user", "a"), NOTE, *random.Random(seed).choices(kinds, k=30)]
    assert_equal_at_every_message("claude-opus-4-8", messages)


@pytest.mark.parametrize("first", [NOTE, FOUND_AGAIN], ids=["expiry", "reference"])
def test_the_history_is_not_read_again_for_each_later_message(first):
    chat = Conversation("claude-opus-4-8")
    chat.add(say("user", "a"))
    chat.add(first)
    with mock.patch.object(Checkpoints, "_after_all") as read_whole:
        for message in [say("user", "b"), NOTE, say("assistant", "c")] * 5:
            chat.add(message)
    assert not read_whole.called


def test_a_draft_with_more_images_than_the_provider_takes_cannot_be_sent():
    chat, pictures = Conversation("claude-haiku-4-5"), say("user", [PICTURE] * 50)
    chat.add(pictures)
    chat.add(say("assistant", "Seen."))
    assert chat.estimate(pictures).headroom > 0
    meter = chat.estimate(say("user", [PICTURE] * 51))
    assert (meter.headroom, badge.tier(meter)) == (-1, "critical")


def test_a_tokenizer_that_is_registered_later_counts_the_whole_history():
    models.register("test-later", context_window=4096, tokenizer=len)
    chat, message = Conversation("test-later"), say("user", words(100))
    chat.add(message)
    models.register("test-later", context_window=4096, tokenizer=lambda text: len(text.split()))
    assert chat.estimate().prompt_tokens == tokguard.estimate([message], model="test-later").tokens


@pytest.mark.parametrize(
    ("model", "compaction"),
    [
        (
            "claude-opus-4-6",
            say("assistant", [{"type": "compaction", "content": "So far: trains."}]),
        ),
        ("gpt-5", {"type": "compaction", "encrypted_content": "c2ln" * 50}),
    ],
)
def test_the_meter_falls_at_a_compaction(model, compaction):
    before = [say("user", words(50_000)), say("assistant", "Read."), say("user", "Go on.")]
    after = [compaction, say("user", "And now?"), say("assistant", "Done.")]
    assert assert_equal_at_every_message(model, before + after) < 5000

    chat = Conversation(model)
    for message in before + after:
        chat.add(message, usage=Usage(50_010, 2) if message is before[1] else None)
    assert chat.estimate().prompt_tokens < 5000


def test_a_bill_with_a_compaction_gives_the_size_of_its_last_pass():
    passes = [
        {"type": "compaction", "input_tokens": 60_000, "output_tokens": 500},
        {"type": "message", "input_tokens": 600, "output_tokens": 20},
    ]
    chat = Conversation("claude-opus-4-6")
    chat.add(say("user", words(60_000)))
    reply = say(
        "assistant", [{"type": "compaction", "content": "So far."}, *MESSAGES.answer["content"]]
    )
    chat.add(
        reply, usage={"usage": {"input_tokens": 600, "output_tokens": 20, "iterations": passes}}
    )
    assert chat.estimate().prompt_tokens == 620


@pytest.mark.parametrize("kind", ["web_search_call", "x_search_call", "mcp_call"])
def test_a_stored_bill_of_any_server_tool_is_not_the_size_of_the_context(kind):
    chat = Conversation("xai/grok-4")
    chat.add(RESPONSES.user(QUESTION))
    chat.add([{"type": kind, "id": "s1"}, RESPONSES.answer], usage=Usage(50_000, 10).to_dict())
    meter = chat.estimate()
    assert meter.prompt_tokens < 5000
    assert not meter.history_exact


def test_a_draft_may_have_attachments():
    chat = Conversation("gpt-4o")
    chat.add(CHAT.user(QUESTION))
    chat.add(CHAT.answer, usage=Usage(2300, 45))
    meter = chat.estimate(CHAT.user([{"type": "text", "text": "Here"}, PICTURE]))
    assert meter.draft_tokens > chat.estimate("Here").draft_tokens + 80
    assert (meter.history_tokens, meter.history_exact) == (2345, True)
    assert sum(meter.breakdown.values()) == meter.prompt_tokens
    assert Meter(**json.loads(json.dumps(meter.to_dict()))) == meter
    assert hash(meter) == hash(Meter(**meter.to_dict()))


def test_the_badge_measures_against_the_nearer_limit():
    chat = Conversation("gpt-5")
    chat.add(CHAT.user(QUESTION))
    chat.add(CHAT.answer, usage=Usage(289_990, 10))
    meter = chat.estimate()
    assert (meter.max_input_tokens, meter.headroom) == (272_000, -18_000)
    assert (badge.tier(meter), badge.text(meter)) == ("critical", "290,000 / 272,000")
    assert "18,000 over" in badge.html(meter)


@pytest.mark.parametrize("like", ["gpt-4o", "claude-haiku-4-5", "gemini-2.5-flash"])
def test_the_badge_and_check_agree_on_what_can_be_sent(like):
    tokguard.models.register("meter-small", like=like, context_window=4000)
    chat, verdicts = Conversation("meter-small"), set()
    for count in range(1500, 4200, 90):
        verdict = tokguard.check([say("user", words(count))], model="meter-small")
        meter = chat.estimate(words(count))
        assert meter.headroom == verdict.headroom
        assert ("too long to send" in badge.html(meter)) == (not verdict.fits)
        assert verdict.fits or badge.tier(meter) == "critical"
        verdicts.add(verdict.fits)
    assert verdicts == {True, False}
