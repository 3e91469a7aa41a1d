"""Seeded dense text: what programs emit, and what a caller might send to be undercounted."""

from __future__ import annotations

import base64
import json
import random
import re
import string
import unicodedata
import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from urllib.parse import quote

from tools.text.sources import Doc

Maker = Callable[[random.Random], str]


def span(first: int, last: int) -> str:
    return "".join(map(chr, range(first, last + 1)))


ALPHABETS = {
    "lower": string.ascii_lowercase,
    "upper": string.ascii_uppercase,
    "letters": string.ascii_letters,
    "alphanumeric": string.ascii_letters + string.digits,
    "base36": string.ascii_lowercase + string.digits,
    "base32": string.ascii_uppercase + "234567",
    "hex": "0123456789abcdef",
    "upper hex": "0123456789ABCDEF",
    "dna": "ACGT",
    "lower dna": "acgt",
    "digits": string.digits,
    "punctuation": string.punctuation,
    "printable": span(0x20, 0x7E),
    "ascii": span(0, 0x7F),
    "control": span(0, 0x1F) + "\x7f",
    "whitespace": " \t\n\r",
    "latin-1": span(0x80, 0xFF),
    "accents": span(0xC0, 0x24F),
    "combining": span(0x300, 0x36F) + "aeiou" * 4,
    "greek": span(0x3B1, 0x3C9),
    "cyrillic": span(0x430, 0x44F),
    "hebrew": span(0x5D0, 0x5EA),
    "arabic": span(0x621, 0x64A),
    "devanagari": span(0x905, 0x94D),
    "thai": span(0xE01, 0xE39),
    "invisible": span(0x2000, 0x200F) + "\xa0\u2028\u2060\u3000\ufe0f\ufeff\ufffd",
    "symbols": span(0x2010, 0x2BFF),
    "kana": span(0x3041, 0x30FF),
    "han": span(0x4E00, 0x9FFF),
    "hangul": span(0xAC00, 0xD7A3),
    "any script": span(0x80, 0xD7FF) + span(0xE000, 0xFFFF),
    "emoji": span(0x1F300, 0x1F64F) + span(0x1F680, 0x1F6C5) + span(0x1F90C, 0x1F9FF),
    "bengali": span(0x985, 0x9CD),
    "tamil": span(0xB85, 0xBCD),
    "astral": span(0x10000, 0x2A6DF) + span(0xE0000, 0xE01EF),
}


def draw(rng: random.Random, alphabet: str, least: int, most: int) -> str:
    return "".join(rng.choices(alphabet, k=rng.randint(least, most)))


def noise(rng: random.Random, alphabet: str) -> str:
    """Random characters, as words of some typical length or as a few long lines."""
    longest, gap = rng.choice([4, 8, 12, 40, 300]), rng.choice("   \n")
    return gap.join(draw(rng, alphabet, 1, longest) for _ in range(600 // longest))


def number(rng: random.Random) -> Maker:
    scale, places = 10 ** rng.randint(0, 10), rng.choice([0, 0, 0, 1, 2, 3, 4, 6, 8, 15])
    style, low = rng.choice(["", "", "", ","]), rng.choice([0, 0, -1])
    return lambda rng: f"{rng.uniform(low, 1) * scale:{style}.{places}f}"


def moment(rng: random.Random) -> Maker:
    day = rng.choice(
        ["%Y-%m-%dT", "%Y-%m-%d ", "%b %d ", "%d/%b/%Y:", "%a, %d %b %Y ", "%m/%d/%y "]
    )
    form = day + rng.choice(["%H:%M:%S", "%H:%M:%S.%fZ", "%H:%M:%S +0000", "%H:%M"])
    return lambda rng: (datetime(2010, 1, 1) + timedelta(rng.uniform(0, 6000))).strftime(form)


def records(rng: random.Random, words: Sequence[str]) -> str:
    """A table of typed columns, written as JSON, delimited text or a log."""
    levels = [
        "INFO",
        "DEBUG",
        "WARN",
        "WARNING",
        "ERROR",
        "GET",
        "POST",
        "HTTP/1.1",
        "true",
        "null",
    ]
    kinds: list[Maker] = [
        number(rng),
        number(rng),
        number(rng),
        moment(rng),
        lambda rng: str(uuid.UUID(int=rng.getrandbits(128))),
        lambda rng: ".".join(str(rng.randrange(256)) for _ in range(4)),
        lambda rng: rng.choice(levels),
        lambda rng: rng.choice(words),
        lambda rng: " ".join(rng.choices(words, k=4)),
        lambda rng: "/" + "/".join(rng.choices(words, k=3)),
        lambda rng: "https://{}.com/{}?{}={}".format(*rng.choices(words, k=4)),
        lambda rng: "{}.{}@{}.org".format(*rng.choices(words, k=3)),
    ]
    columns = {
        "_".join(rng.choices(words, k=rng.randint(1, 2))): kind for kind in rng.sample(kinds, 4)
    }
    table = [{name: make(rng) for name, make in columns.items()} for _ in range(5)]
    gap, end = (
        rng.choice([",", ",", "\t", ";", " ", " | ", " - ", ", "]),
        rng.choice(["\n", "\n", "\r\n"]),
    )
    delimited = "".join(gap.join(row.values()) + end for row in table)
    return rng.choice(
        [
            delimited,
            delimited,
            json.dumps(table, indent=rng.choice([None, 2, 4])),
            json.dumps(table, separators=(",", ":")),
            json.dumps(json.dumps(table)),
            "\n".join(" ".join(f"{key}={cell}" for key, cell in row.items()) for row in table),
        ]
    )


def spaced(rng: random.Random, words: Sequence[str]) -> str:
    blanks = [" ", " ", " ", "\n", "\t", "\r\n", " \n"]
    runs = (rng.choice(blanks) * rng.randint(1, rng.choice([4, 20, 100])) for _ in range(20))
    return "".join(run + rng.choice(words) * (rng.random() < 0.7) for run in runs)


def encoded(rng: random.Random, text: str) -> str:
    """Natural text after an encoding, or a change of case or line ends."""
    return rng.choice(
        [
            base64.b64encode(text[:300].encode()).decode(),
            base64.encodebytes(rng.randbytes(300)).decode(),
            text[:150].encode().hex(),
            quote(text[:150]),
            json.dumps(text[:300]),
            json.dumps(text, ensure_ascii=False),
            text.upper(),
            text.title(),
            text.replace("\n", "\r\n"),
        ]
    )


def repeated(rng: random.Random, alphabet: str) -> str:
    unit = draw(rng, alphabet, 1, 6) + rng.choice(["", "", " "])
    return unit * rng.randint(3, 12)


def runs(rng: random.Random) -> Iterator[str]:
    """Rules, padding and indentation: each character that gets repeated, at many lengths."""
    for unit in [*span(0, 0x7F), *"─━═█░·•…—–　。、！\xa0\ufffd\u200b", "\r\n", " \n", ". ", "- "]:
        for longest in (8, 8, 30, 100, 300):
            yield "".join(unit * rng.randint(2, longest) + rng.choice(" \n") for _ in range(6))


def tripled(docs: Sequence[Doc]) -> Iterator[Doc]:
    """Long runs of each character that `docs` repeat. Three may be one token when sixty are not."""
    for char in sorted({c for doc in docs for c in re.findall(r"([^\0-\x7f])\1\1", doc.text)}):
        yield from (Doc("synthetic", "random run", char * length) for length in range(30, 70, 5))


def generate(natural: Sequence[Doc], seed: int) -> Iterator[Doc]:
    rng = random.Random(seed)
    prose = " ".join(doc.text for doc in natural if doc.domain == "english")
    words = [word for word in prose.split() if word.isascii() and word.isalpha() and len(word) > 3]
    for name, alphabet in ALPHABETS.items():
        for _ in range(300 if name in ("lower", "printable", "emoji") else 80):
            yield Doc("synthetic", f"random {name}", noise(rng, alphabet))
    for _ in range(1500):
        yield Doc("synthetic", "records", records(rng, words))
    for _ in range(300):
        yield Doc("synthetic", "spacing", spaced(rng, words))
    for alphabet in ALPHABETS.values():
        for _ in range(150):
            yield Doc("synthetic", "random units", repeated(rng, alphabet))
    for _ in range(1000):
        yield Doc("synthetic", "random blanks", repeated(rng, ALPHABETS["whitespace"]))
    for text in runs(rng):
        yield Doc("synthetic", "spacing", text)
    # Astral characters other than emoji share weights, so a sample of them will do.
    astral = span(0x10000, 0x1F2FF)[::61] + span(0x1FB00, 0x10FFFF)[::997]
    for char in ALPHABETS["any script"] + span(0x1F300, 0x1FAFF) + astral:
        yield Doc("synthetic", "random character", char)
    for doc in rng.sample(natural, 3000):
        yield Doc("synthetic", "encoded", encoded(rng, doc.text))


def every_script(seed: int) -> Iterator[Doc]:
    """Random words from each stretch of the alphabets, which no natural text here covers."""
    rng = random.Random(seed)
    for first in [*range(0x80, 0x3400, 64), *range(0xA000, 0xAC00, 64), *range(0xFB00, 0xFFFF, 64)]:
        alphabet = "".join(c for c in span(first, first + 63) if unicodedata.category(c) != "Cn")
        for _ in range(6 if alphabet else 0):
            words = (draw(rng, alphabet, 1, 9) for _ in range(60))
            yield Doc("synthetic", "random script", " ".join(words))


def mixtures(seed: int) -> Iterator[Doc]:
    """Alphabets that meet with no space between, where Claude marks the edge of each word."""
    rng = random.Random(seed)
    for _ in range(2000):
        alphabets, longest = rng.sample(list(ALPHABETS.values()), 2), rng.choice([1, 3, 8])
        parts = (draw(rng, rng.choice(alphabets), 1, longest) for _ in range(300 // longest))
        yield Doc("synthetic", "random mixture", "".join(parts))
