"""`method="exact"` gives ctok's count for Claude, whatever the text."""

import json
import random
import string
import sysconfig
import unicodedata
from pathlib import Path

import ctok
import pytest
import tokguard
from ctok.notation import parse_marked

# model: (ctok's name for its tokenizer, the tokens of the message around the text)
MODELS = {
    "claude-sonnet-4-5": ("3.0", 7),
    "claude-opus-4-7": ("4.7", 11),
    "claude-opus-4-8": ("4.8", 6),
}
# One or more of each kind of character that a rule tells apart.
FRAGMENTS = [
    *"   \t\n\r\0\x01\x04\x85\xa0\u2028\u3000\ue000\ufdd0\ufdd1\u200b",
    *"'''’“\".,(-=—（），：。〒×\ufffd\ufe0f",
    *"astAST19٣१²½①〇",
    *"éÉǅİẞϴΣℳⒶⅧↀʰの中한😀𝟙\u0301\u0323\u0345\u05b0\u0711\u0bcd\u0e4d\u0e32\u1100\u1161\u212b",
    *["  ", "'s", "'ll", "'ve", "'S", "the", "Word", "NASA", "ДОМА", "2345", "हिन्दी"],
]


@pytest.fixture(params=MODELS)
def model(request):
    return request.param


def assert_same(model, texts):
    version, framing = MODELS[model]
    texts = [text for text in texts if text]
    assert texts
    for text in texts:
        counted = tokguard.count(text, model, method="exact")
        assert counted == ctok.token_count(text, version) - framing, ascii(text[:500])


def test_kinds_of_character_meeting_in_every_order(model):
    rng = random.Random(1)

    def text():
        few = rng.sample(FRAGMENTS, rng.randint(1, 7))
        return "".join(rng.choices([*few, " "], k=rng.choice([1, 2, 3, 5, 8, 20])))

    assert_same(model, (text() for _ in range(10_000)))


def test_every_character_of_the_basic_plane():
    """But for Han, Hangul and private use, where one in 16 stands for the rest."""

    def is_tested(char):
        # ctok reads the interpreter's Unicode data, which may differ on recent characters.
        known = unicodedata.ucd_3_2_0.category(char) != "Cn"
        uniform = "\u3400" <= char < "\ua000" or "\uac00" <= char < "\uf900"
        same_data = unicodedata.unidata_version == "14.0.0"
        return (known or same_data) and (not uniform or ord(char) % 16 == 0)

    chars = list(filter(is_tested, map(chr, range(1 << 16))))
    lines = [f"a {c} {c}'s {c}ab AB{c}D {c}² 中\n" for c in chars]
    texts = ("".join(lines[at : at + 32]) for at in range(0, len(lines), 32))
    assert_same("claude-sonnet-4-5", texts)


def test_astral_characters(model):
    codes = [*range(0x1F300, 0x1F650), *range(0x10000, 0x110000, 997), 0x1D15E, 0x2F800]
    assert_same(model, (f"a {code:c} .{code:c}'s" for code in codes))


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-opus-4-7"])
def test_every_piece(model):
    pieces = ctok.pieces(MODELS[model][0])
    marked = (parse_marked(piece) for piece, how in pieces.items() if how["kind"] != "prefix")
    spelt = [
        {"\ufdd3": str.title, "\ufdd4": str.upper}.get(piece[0], str)(piece).translate(
            {0xFDD0: " ", 0xFDD1: " ", 0xFDD3: "", 0xFDD4: ""}
        )
        for piece in marked
    ]
    assert_same(model, ("".join(spelt[at : at + 50]) for at in range(0, len(spelt), 50)))


@pytest.mark.parametrize("unit", [" ", "\n", "\t", "\u3000", "a", "A", "=", "0", "─", "\u0301"])
def test_runs_of_every_length(model, unit):
    sizes = [*range(70), 127, 128, 129, 255, 256, 257, 600]
    assert_same(model, (unit * size + end for size in sizes for end in ("", "x")))


@pytest.mark.parametrize("alphabet", [string.ascii_lowercase, " \t\n", "-=*", "的一是龘"])
def test_long_text_with_no_break(model, alphabet):
    assert_same(model, ["".join(random.Random(2).choices(alphabet, k=10_000))])


def test_random_bytes(model):
    data = random.Random(3).randbytes(20_000)
    assert_same(model, [data.decode("latin-1"), data.decode(errors="surrogateescape")])


def test_source_code(model):
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("a*.py"))
    assert_same(model, (file.read_text("utf-8")[:20_000] for file in files))


def test_empty_text_is_free(model):
    assert tokguard.count("", model, method="exact") == 0


def test_raw_json_counts_as_its_objects_do(model):
    text = " It’s 5 °C in Zu\u0308rich 😀\r\n" * 5000
    request = {"model": model, "messages": [{"role": "user", "content": text}]}
    found = tokguard.estimate(request, method="exact")
    assert tokguard.estimate(json.dumps(request).encode(), method="exact") == found
    assert 0 < found.tokens - tokguard.count(text, model, method="exact") < 20
