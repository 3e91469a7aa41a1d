"""Each provider's rule for input and output, as `check` applies it."""

import pytest
import tokguard


def checked(model, projected, **fields):
    """The verdict on a request that, by the wire formula and its margin, is `projected` tokens."""
    envelope = len('{"role":"user","content":""}')
    text = "a" * (projected * 4 // 5 * 4 - envelope)
    request = {"model": model, "messages": [{"role": "user", "content": text}], **fields}
    verdict = tokguard.check(request, method="wire")
    assert verdict.projected == projected
    return verdict


def test_the_output_cap_comes_off_a_shared_window():
    assert checked("claude-sonnet-4-5", 195_000, max_tokens=8_192).headroom == -3_192


def test_an_input_cap_holds_apart_from_the_window():
    assert checked("gpt-5", 300_000, max_completion_tokens=32_000).headroom == -28_000


@pytest.mark.parametrize("model", ["gpt-5.4", "gpt-5.5", "gpt-6.3-astra"])
def test_input_stops_short_of_a_window_of_a_million(model):
    assert checked(model, 950_000).headroom == -28_000


def test_a_subscription_has_a_smaller_window_than_the_api():
    assert checked("gpt-5.5", 495_000).fits
    assert not checked("chatgpt/gpt-5.5", 495_000).fits


def test_geminis_output_takes_nothing_from_its_input():
    assert checked("gemini-2.5-flash", 1_040_000, max_tokens=65_536).headroom == 8_576


def test_no_window_is_invented_for_an_unknown_model():
    with pytest.raises(tokguard.UnknownModelError):
        checked("test-unheard-of", 37_000)
    tokguard.models.register("test-unheard-of", context_window=64_000)
    assert checked("test-unheard-of", 37_000).fits


def test_a_family_is_shared_by_a_models_names_and_by_those_like_it():
    def family(name):
        return tokguard.models.get(name).family

    assert family("gpt-4o") == family("ft:gpt-4o-2024-08-06:org::id") != family("gpt-4")
    assert family("gpt-4o") != family("claude-sonnet-4-5") != family("gemini-2.5-flash")
    assert tokguard.models.register("test-family", like="gpt-4").family == family("gpt-4")
