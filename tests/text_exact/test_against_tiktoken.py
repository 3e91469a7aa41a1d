"""`method="exact"` gives tiktoken's count, whatever the text."""

import random
import string
import sys
import sysconfig
from pathlib import Path

import peers
import pytest
import tokguard
from hypothesis import given, seed, settings
from hypothesis import strategies as st

MODELS = {"o200k_base": "gpt-4o", "cl100k_base": "gpt-4"}

# One or more of each kind of character that the regexes tell apart.
FRAGMENTS = [
    *" \t\n\r\x0b\x0c\x1c\x85\xa0\u2028\u3000\u200b\0\x7f/'’.(-_=aestAST19",
    *"éÉǅſKʰ\u0301²٣Ⅷ。中文の한龘😀𝒜\ufffd\ud83d\ude00",
    *[
        "  ",
        "\r\n",
        "'s",
        "'LL",
        "'re",
        "'Ve",
        "'d",
        "'m",
        "the",
        "Word",
        "234",
        "ไทย",
        "हिन्दी",
        "дом",
    ],
    *["<|endoftext|>", "<|im_start|>", "<|endofprompt|>"],
]
SCRIPTS = {
    "latin": range(0xC0, 0x180),
    "cyrillic": range(0x410, 0x450),
    "arabic": range(0x621, 0x653),
    "devanagari": range(0x900, 0x970),
    "thai": range(0xE01, 0xE4F),
    "kana": range(0x3041, 0x30FF),
    "han": range(0x4E00, 0xA000),
    "hangul": range(0xAC00, 0xD7A4),
    "emoji": range(0x1F300, 0x1F650),
}


@pytest.fixture(scope="module", params=MODELS)
def encoding(request):
    return peers.encoding(request.param)


@pytest.fixture(scope="module")
def words(encoding):
    """Every token that is whole characters."""
    tokens = (token.decode(errors="replace") for token in encoding.token_byte_values())
    return [token for token in tokens if "\ufffd" not in token]


def assert_same(encoding, texts):
    model = MODELS[encoding.name]
    compared = 0
    for text in texts:
        counted = tokguard.count(text, model, method="exact")
        assert counted == len(encoding.encode_ordinary(text)), ascii(text[:500])
        compared += 1
    assert compared


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(st.text(st.characters(exclude_categories=())) | st.sampled_from(FRAGMENTS)))
def test_any_text(encoding, parts):
    assert_same(encoding, ["".join(parts)])


def test_every_code_point(encoding):
    # The neighbours cost a different number of tokens beside a letter, a digit, a blank or a sign.
    def surroundings(code):
        if 0x40000 <= code < 0xE0000 or code >= 0xF0000:  # unassigned or private
            return f"{code:c}'s"
        return f"{code:c}'s {code:c}123 th{code:c}Ab  {code:c}"

    starts = range(0, sys.maxunicode + 1, 64)
    assert_same(encoding, ("".join(map(surroundings, range(at, at + 64))) for at in starts))


def test_kinds_of_character_meeting_in_every_order(encoding):
    rng = random.Random(2)

    def text():
        few = rng.sample(FRAGMENTS, rng.randint(1, 8))
        return "".join(rng.choices(few, k=rng.choice([2, 5, 20, 100])))

    assert_same(encoding, (text() for _ in range(20_000)))


def test_every_token_alone(encoding, words):
    assert_same(encoding, words)


def test_tokens_run_together(encoding, words):
    """Neighbours in byte order share a script, so they compete for each other's bytes."""
    rng = random.Random(3)

    def text():
        at = rng.randrange(len(words))
        near = words[at : at + 2000]
        return "".join(word.lstrip(" ") for word in rng.choices(near, k=rng.randint(2, 20)))

    assert_same(encoding, (text() for _ in range(20_000)))


@pytest.mark.parametrize("script", SCRIPTS)
def test_random_letters_of_a_script(encoding, script):
    rng = random.Random(script)
    letters = [*map(chr, SCRIPTS[script]), " "]
    assert_same(encoding, ("".join(rng.choices(letters, k=size)) for size in range(300)))


@pytest.mark.parametrize("unit", [" ", "\n", "a", "A", "ab", "-", "=", "0", "\0", "é", "的", "😀"])
def test_runs_of_every_length(encoding, unit):
    sizes = [*range(300), 1023, 1024, 1025, 5000]
    assert_same(encoding, (unit * size + end for size in sizes for end in ("", "x")))


@pytest.mark.parametrize("alphabet", [string.ascii_lowercase, "ACGT", " \t\n", "-=*", "的一是不了"])
def test_long_text_with_no_break(encoding, alphabet):
    assert_same(encoding, ["".join(random.Random(4).choices(alphabet, k=100_000))])


def test_random_bytes(encoding):
    data = random.Random(5).randbytes(200_000)
    assert_same(encoding, [data.decode("latin-1"), data.decode(errors="surrogateescape")])


def test_source_code(encoding):
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-d]*.py"))
    assert_same(encoding, (file.read_text("utf-8") for file in files))


def test_a_special_token_is_plain_text():
    assert tokguard.count("Stop at <|endoftext|> please.", "gpt-4o", method="exact") == 11


def test_gpt_oss_uses_o200k():
    text = "明天早上的火车从二号站台出发。<|start|>"
    expected = len(peers.encoding("o200k_base").encode_ordinary(text))
    assert tokguard.count(text, "gpt-oss-120b", method="exact") == expected


def test_a_million_spaces(encoding):
    """tiktoken's regex overflows its stack here, so the whole is held to its parts."""
    longest = len(encoding.encode_ordinary(" " * 128))
    counted = tokguard.count(" " * 128 * 8000, MODELS[encoding.name], method="exact")
    assert counted == longest * 8000
