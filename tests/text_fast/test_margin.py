"""`upper` covers text that a table counts badly, and costs ordinary text little."""

import json
import random
import re
import string
import textwrap
from pathlib import Path

import pytest
import tokguard

MODELS = ["gpt-4o", "gpt-4", "claude-sonnet-4-5", "claude-opus-4-8"]


def span(first, last):
    return "".join(map(chr, range(first, last + 1)))


def drawn(rng, alphabet, least, most):
    return "".join(rng.choices(alphabet, k=rng.randint(least, most)))


def odd_word(rng):
    return drawn(rng, string.ascii_lowercase, 3, 12)


def rare_script(rng):
    first = rng.choice([0x710, 0x780, 0x13A0, 0x1401, 0x16A0, 0x1820, 0x2D30, 0xA500, 0x10330])
    return " ".join(drawn(rng, span(first, first + 25), 1, 7) for _ in range(300))


def combining_marks(rng):
    most = rng.randint(1, 6)
    return "".join(char + drawn(rng, span(0x300, 0x36F), 0, most) for char in "some words " * 50)


def mixed_symbols(rng):
    alphabets = [string.punctuation, span(0x2190, 0x27BF), span(0x1F300, 0x1F64F), "aZ9 "]
    return "".join(drawn(rng, rng.choice(alphabets), 1, 2) for _ in range(600))


def one_word_repeated(rng):
    return (odd_word(rng) + rng.choice([" ", "", "\n"])) * rng.choice([50, 500, 5000])


def one_line_repeated(rng):
    return (" ".join(odd_word(rng) for _ in range(8)) + ".\n") * 100


def prose_then_one_word(rng):
    return Path(__file__).read_text("utf-8") + f"{odd_word(rng)} " * 3000


def random_blanks(rng):
    return drawn(rng, rng.choice([" \t\n\r\v\f", "    \t\n", " \t\n"]), 500, 9000)


def pieces_of_words(rng):
    words = re.findall("[a-z]{5,}", Path(textwrap.__file__).read_text("utf-8"))
    pieces = (rng.choice(words)[rng.randint(1, 2) :][: rng.randint(3, 6)] for _ in range(1500))
    return rng.choice([" ", ""]).join(pieces)


def utf16_read_as_utf8(rng):
    start = rng.randrange(5000)
    return Path(textwrap.__file__).read_text("utf-8")[start:][:4000].encode("utf-16-le").decode()


def grid_of_signs(rng):
    signs = rng.choice([".#O@", ".xo*", "#.<>^v"])
    return "\n".join(drawn(rng, signs, 60, 60) for _ in range(100))


KINDS = [
    random_blanks,
    pieces_of_words,
    utf16_read_as_utf8,
    grid_of_signs,
    rare_script,
    combining_marks,
    mixed_symbols,
    one_word_repeated,
    one_line_repeated,
    prose_then_one_word,
]


def as_message(text):
    return [{"role": "user", "content": text}]


def as_arguments(text):
    call = {"type": "tool_use", "id": "1", "name": "write", "input": {"text": text}}
    return [*as_message("Write it."), {"role": "assistant", "content": [call]}]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("place", [as_message, as_arguments])
def test_upper_covers_the_exact_count(model, kind, place):
    rng = random.Random(kind.__name__)
    for text in (kind(rng) for _ in range(15)):
        fast, exact = (
            tokguard.estimate(place(text), model=model, method=m) for m in ("fast", "exact")
        )
        assert fast.upper >= exact.tokens, ascii(text[-40:])


def share(text, model):
    found = tokguard.estimate(as_message(text), model=model, method="fast")
    return found.upper / found.tokens - 1


@pytest.mark.parametrize("model", [*MODELS, "gemini-2.5-flash", "qwen3-32b"])
def test_a_common_word_repeated_costs_less_margin_than_an_odd_one(model):
    assert share("word " * 2000, model) < 0.35
    if model not in MODELS:
        assert share("qzvxk " * 2000, model) > share("word " * 2000, model) + 0.2


@pytest.mark.parametrize("kind", KINDS)
def test_the_margin_is_the_same_in_every_form_and_from_the_memo(kind):
    request = {"model": "gemini-2.5-flash", "messages": as_message(kind(random.Random(0)))}
    forms = [request, json.dumps(request), json.dumps(request, ensure_ascii=False).encode()]
    assert len({tokguard.estimate(form).upper for form in forms * 2}) == 1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("marks", [[", "], ["."], [" "] * 25 + [". "]])
def test_check_refuses_pieces_of_words_that_only_the_table_would_let_in(model, marks):
    rng, words = random.Random(0), re.findall("[a-z]{6,}", Path(textwrap.__file__).read_text())
    request = as_message("".join(rng.choice(words)[1:] + rng.choice(marks) for _ in range(3000)))
    window = tokguard.estimate(request, model=model, method="exact").tokens - 1
    assert tokguard.estimate(request, model=model, method="fast").tokens < window
    assert not tokguard.check(request, model=model, window=window, reserve=0)
