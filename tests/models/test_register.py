"""Registration lasts for the process, so each test has names of its own."""

import pickle
import subprocess
import sys

import pytest
from tokguard import UnknownModelError, models


def test_a_registered_model_is_found_in_any_case_and_behind_a_host():
    model = models.register("test-Local", context_window=32_768, max_output_tokens=4_096)
    assert (model.id, model.context_window, model.max_input_tokens) == ("test-Local", 32_768, None)
    assert models.get("TEST-local") == model
    assert models.get("hosted_vllm/test-local").context_window == 32_768


def test_like_copies_what_is_not_given():
    model = models.register("test-deployment", like="azure/gpt-5", max_output_tokens=1_000)
    assert model.to_dict() == {
        **models.get("azure/gpt-5").to_dict(),
        "id": "test-deployment",
        "max_output_tokens": 1_000,
    }


def test_registering_again_starts_afresh():
    models.register("test-twice", context_window=1_000, max_output_tokens=100)
    models.register("test-twice", context_window=2_000)
    model = models.get("test-twice")
    assert (model.context_window, model.max_output_tokens) == (2_000, None)


def test_registering_replaces_what_was_looked_up_before():
    with pytest.raises(UnknownModelError):
        models.get("ollama/test-late:8b")
    for window in (1_000, 2_000):
        models.register("test-late:8b", context_window=window)
        assert models.get("ollama/test-late:8b").context_window == window


def test_a_registered_name_lends_nothing_to_a_longer_one():
    models.register("test-short", context_window=1_000)
    with pytest.raises(UnknownModelError, match="near matches: test-short"):
        models.get("test-short-xl")


def test_a_registered_name_holds_behind_a_proxy_and_takes_a_stated_window():
    models.register("test-proxied", context_window=1_000)
    assert models.get("litellm_proxy/test-proxied").context_window == 1_000
    assert models.get("test-proxied[1m]").context_window == 1_000_000


def test_an_unknown_like_registers_nothing():
    with pytest.raises(UnknownModelError, match="gpt4o"):
        models.register("test-orphan", like="gpt4o")
    with pytest.raises(UnknownModelError):
        models.get("test-orphan")


def test_a_built_in_model_can_be_overridden_and_keeps_its_other_limits():
    code = (
        "from tokguard import models;"
        "models.register('claude-sonnet-4-5', context_window=1_000_000);"
        "model = models.get('anthropic/claude-sonnet-4-5');"
        "print(model.context_window, model.max_output_tokens)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"1000000", b"64000"]


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("test-bad", {"context_window": 0}, ValueError),
        ("test-bad", {"max_input_tokens": -1}, ValueError),
        ("test-bad", {"max_output_tokens": 2**70}, ValueError),
        ("test-bad", {"context_window": "8k"}, TypeError),
        ("test-bad", {"context_window": True}, TypeError),
        ("test-bad", {"tokenizer": 3}, TypeError),
        ("test-bad", {"like": 4}, TypeError),
        (" ", {}, ValueError),
        ("x" * 513, {}, ValueError),
        (None, {}, TypeError),
    ],
)
def test_bad_arguments(name, options, error):
    with pytest.raises(error):
        models.register(name, **options)


def test_a_model_is_a_frozen_value():
    model = models.get("gpt-4o")
    assert pickle.loads(pickle.dumps(model)) == model
    with pytest.raises(AttributeError):
        model.context_window = 1
