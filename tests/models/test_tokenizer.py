"""Counting with a registered callable."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import tokguard
from tokguard import models

EXAMPLE = Path(__file__).parents[2] / "examples/custom_tokenizer.py"


def words(text):
    return len(text.split())


def ask(text):
    return [{"role": "user", "content": text}]


def test_exact_counts_text_and_requests_with_the_callable():
    models.register("test-words", context_window=1_000, tokenizer=words)
    assert tokguard.count("one two three", "test-words", method="exact") == 3
    short, long = (
        tokguard.estimate(ask("antidisestablishment " * n), model="test-words", method="exact")
        for n in (100, 600)
    )
    assert (long.tokens - short.tokens, long.method) == (500, "exact")


def test_the_callable_replaces_a_built_in_vocabulary_and_is_copied_by_like():
    models.register("test-gpt-words", like="gpt-4o", tokenizer=words)
    models.register("test-gpt-copy", like="test-gpt-words")
    assert tokguard.count("antidisestablishment", "test-gpt-copy", method="exact") == 1


def test_a_new_callable_is_not_given_the_old_ones_counts():
    text = "word " * 2_000
    for tokenizer, expected in ((words, 2_000), (len, 10_000)):
        models.register("test-swapped", tokenizer=tokenizer)
        assert tokguard.count(text, "test-swapped", method="exact") == expected


@pytest.mark.parametrize("error", [KeyError("vocabulary"), KeyboardInterrupt()])
def test_an_error_in_the_callable_reaches_the_caller_unchanged(error):
    def broken(text):
        raise error

    models.register("test-broken", context_window=1_000, tokenizer=broken)
    for request in (ask("hello"), b'[{"role": "user", "content": "hello"}]'):
        with pytest.raises(type(error)) as caught:
            tokguard.check(request, model="test-broken", method="exact")
        assert caught.value is error


@pytest.mark.parametrize(
    ("result", "error"),
    [
        ([1, 2], TypeError),
        (2.0, TypeError),
        (True, TypeError),
        (-1, ValueError),
        (2**64, ValueError),
    ],
)
def test_the_callable_must_return_a_count(result, error):
    models.register("test-not-a-count", tokenizer=lambda text: result)
    with pytest.raises(error, match="a tokenizer must return"):
        tokguard.count("hello", "test-not-a-count", method="exact")


def test_the_callable_may_use_tokguard():
    models.register("test-nested", tokenizer=lambda text: tokguard.estimate(ask(text)).tokens)
    inner = tokguard.estimate(ask("hello")).tokens
    assert tokguard.count("hello", "test-nested", method="exact") == inner
    assert tokguard.estimate(ask("hello"), model="test-nested", method="exact").tokens > inner


def test_a_model_with_no_limits_is_known_but_has_no_window_to_check():
    assert models.register("test-unbounded").context_window is None
    with pytest.raises(tokguard.UnknownModelError, match="no window"):
        tokguard.check(ask("hello"), model="test-unbounded")


def test_the_example_counts_with_a_tokenizer_json(tmp_path):
    settings = {
        "version": "1.0",
        "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"},
        "pre_tokenizer": {"type": "Whitespace"},
        "truncation": {"max_length": 3, "strategy": "LongestFirst", "stride": 0},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(settings))
    output = subprocess.check_output([sys.executable, EXAMPLE, tmp_path / "tokenizer.json"])
    assert output.startswith(b"7 tokens in the question")
    assert b"32,768" in output
