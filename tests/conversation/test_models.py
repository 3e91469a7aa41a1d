import pytest
import tokguard
from chat_shapes import CHAT, QUESTION
from tokguard import Conversation, Usage, badge, models


def billed(model, usage, text=QUESTION):
    chat = Conversation(model)
    chat.add(CHAT.user(text))
    chat.add(CHAT.answer, usage=usage)
    return chat


def test_the_window_is_the_shared_one_else_the_input_limit_else_none():
    models.register("meter-unlimited")
    assert Conversation("gpt-5").estimate().context_window == 400_000
    assert Conversation("gemini-2.5-flash").estimate().context_window == 1_048_576
    meter = Conversation("meter-unlimited").estimate("Hello")
    assert (meter.context_window, meter.max_output_tokens) == (None, None)
    assert badge.text(meter) == f"~{meter.prompt_tokens}"


def test_an_unknown_model_raises():
    with pytest.raises(tokguard.UnknownModelError, match="gpt-4oh"):
        Conversation("gpt-4oh")
    with pytest.raises(tokguard.UnknownModelError, match="gpt-4oh"):
        Conversation("gpt-4o").estimate(models=["gpt-4o", "gpt-4oh"])


def test_of_several_models_the_meter_is_the_one_with_the_least_room():
    models.register("meter-unlimited")
    chat = billed("gpt-4.1", Usage(5000, 20))
    names = ["meter-unlimited", "gemini-2.5-flash", "gpt-4o", "claude-haiku-4-5"]
    alone = chat.estimate("Hi", models="gpt-4o")
    assert alone.model == "gpt-4o"
    assert chat.estimate("Hi", models=names) == chat.estimate("Hi", models=names[::-1]) == alone
    assert chat.estimate("Hi", models=[]) == chat.estimate("Hi")


def test_room_depends_on_the_tokenizer_and_on_an_input_cap():
    models.register("meter-thrifty", like="gpt-4o", context_window=10_000)
    models.register("meter-wasteful", like="gpt-4", context_window=11_000)
    pair = ["meter-thrifty", "meter-wasteful"]
    chat = Conversation("gpt-4o")
    assert chat.estimate("Hello", models=pair).model == "meter-thrifty"
    assert chat.estimate("पहली ट्रेन कब छूटती है? " * 200, models=pair).model == "meter-wasteful"

    models.register("meter-300k", like="gpt-4o", context_window=300_000)
    assert chat.estimate(models=["meter-300k", "gpt-5"]).model == "gpt-5"


def test_a_bill_holds_for_the_same_family():
    models.register("meter-deployment", like="gpt-4o", context_window=8000)
    meter = billed("gpt-4o", Usage(5000, 20)).estimate(models=["meter-deployment"])
    assert badge.text(meter) == "5,020 / 8,000"


@pytest.mark.parametrize("surprise", [0.5, 1, 3])
def test_a_bill_is_converted_for_another_tokenizer(surprise):
    text = "पहली ट्रेन कब छूटती है? " * 200
    unbilled = billed("gpt-4o", None, text)
    own, other = (unbilled.estimate(models=[name]).prompt_tokens for name in ("gpt-4o", "gpt-4"))
    assert other == tokguard.estimate([CHAT.user(text), CHAT.answer], model="gpt-4").tokens
    assert other > 2 * own

    meter = billed("gpt-4o", Usage(int(own * surprise)), text).estimate(models=["gpt-4"])
    expected = {0.5: other / 2, 1: other, 3: other + 2 * own}[surprise]
    assert meter.history_tokens == pytest.approx(expected, abs=3)
    assert not meter.history_exact


def test_registering_a_model_again_reaches_a_live_conversation():
    models.register("meter-moving", like="gpt-4o", context_window=1000)
    chat = billed("meter-moving", Usage(900))
    assert badge.text(chat.estimate()) == "900 / 1,000"
    models.register("meter-moving", like="gpt-4o", context_window=2000)
    assert badge.text(chat.estimate()) == "900 / 2,000"
