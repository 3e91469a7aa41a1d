"""Text that is cheap to make must not be estimated at a small part of what it costs."""

import itertools
import random
import string

import pytest
import tokguard
from peers import encoding

MODELS = {"gpt-4o": "o200k_base", "gpt-4": "cl100k_base"}
EVERY_FAMILY = [
    *MODELS,
    "gemini-2.5-flash",
    "claude-sonnet-4-5",
    "claude-opus-4-7",
    "qwen3-32b",
    "deepseek-chat",
    "mistral-small-latest",
    "llama-3.3-70b",
    None,
]


def span(first, last):
    return "".join(map(chr, range(first, last + 1)))


ALPHABETS = {
    "lower": string.ascii_lowercase,
    "upper": string.ascii_uppercase,
    "mixed": string.ascii_letters + string.digits,
    "consonants": "qxzjvkw",
    "dna": "ACGT",
    "digits": string.digits,
    "punctuation": string.punctuation,
    "control": span(0, 0x1F),
    "whitespace": " \t\r\n",
    "combining": span(0x300, 0x36F),
    "cyrillic": span(0x430, 0x44F),
    "thai": span(0xE01, 0xE2E),
    "cherokee": span(0x13A0, 0x13F4),
    "invisible": span(0x200B, 0x200F),
    "kana": span(0x3041, 0x30FA),
    "han": span(0x4E00, 0x9FFF),
    "hangul": span(0xAC00, 0xD7A3),
    "private use": span(0xE000, 0xF8FF),
    "cuneiform": span(0x12000, 0x12399),
    "emoji": span(0x1F300, 0x1F64F),
    "tags": span(0xE0020, 0xE007E),
}


@pytest.fixture(scope="module", params=MODELS)
def ratio(request):
    count = encoding(MODELS[request.param]).encode_ordinary
    return lambda text: len(count(text)) / tokguard.count(text, request.param, method="fast")


@pytest.mark.parametrize("name", ALPHABETS)
@pytest.mark.parametrize("spaces", [0, 0.2])
def test_random_text(ratio, name, spaces):
    rng = random.Random(name)
    chars = (" " if rng.random() < spaces else rng.choice(ALPHABETS[name]) for _ in range(3000))
    assert 0.7 < ratio("".join(chars)) < 1.35


def test_runs_of_one_character(ratio):
    chars = span(0, 0x31FF) + span(0x4E00, 0xD7A3)[::7] + span(0x1F300, 0x1FAFF)
    worst = max(chars, key=lambda char: ratio(char * 120))
    assert ratio(worst * 120) <= 2.5, hex(ord(worst))


def test_every_repeated_ascii_pair(ratio):
    found = sorted(ratio((a + b) * 60) for a, b in itertools.combinations(span(0, 0x7F), 2))
    assert found[len(found) * 99 // 100] < 2.5
    assert found[-1] <= 7


@pytest.mark.parametrize("model", EVERY_FAMILY)
@pytest.mark.parametrize("filler", ["word ", "foo bar ", "token ", "a ", "hello world ", "test "])
def test_filler_costs_a_token_for_each_word(model, filler):
    words = 50_000 * len(filler.split())
    assert words <= tokguard.count(filler * 50_000, model, method="fast") < 2.5 * words


def test_filler_past_the_window_is_refused():
    request = {"model": "gpt-4o", "messages": [{"role": "user", "content": "word " * 130_000}]}
    assert not tokguard.check(request, reserve=0)


@pytest.mark.parametrize("model", EVERY_FAMILY)
@pytest.mark.parametrize("char", [" ", "\n", "\t", "\0", "*", "-", "\xa0", "\u200b", "─"])
def test_no_run_is_free(model, char):
    assert tokguard.count(char * 640_000, model, method="fast") >= 10_000


@pytest.mark.parametrize("model", ["claude-opus-4-6", "claude-opus-4-7"])
@pytest.mark.parametrize("letter", "aexA")
def test_a_run_of_one_letter_costs_what_claude_bills(model, letter):
    exact = tokguard.count(letter * 90_000, model, method="exact")
    assert tokguard.count(letter * 90_000, model) >= 0.85 * exact
