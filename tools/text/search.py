"""Searches for text that costs far more tokens than the installed tokguard estimates."""

from __future__ import annotations

import argparse
import itertools
import random
from collections.abc import Callable, Iterator
from functools import partial

import tokguard

from tools.text import claude
from tools.text.synthetic import ALPHABETS, draw, noise, span
from tools.text.vocabularies import MODELS, vocabulary

Ratio = Callable[[str], float]

EVERY_MODEL = {**MODELS, **claude.MODELS}
# Shorter strings gain a caller nothing, and their ratios are mostly rounding.
CHARACTERS = 240
CLIMBED = [
    *(ALPHABETS[name] for name in ("lower", "letters", "punctuation", "ascii", "whitespace")),
    *(ALPHABETS[name] for name in ("cyrillic", "thai", "kana", "emoji")),
    ALPHABETS["control"] + ALPHABETS["cyrillic"],
]


def repeat(unit: str) -> str:
    return unit * (CHARACTERS // len(unit))


def random_text(rng: random.Random, ratio: Ratio, effort: int) -> Iterator[str]:
    for alphabet in ALPHABETS.values():
        yield from (noise(rng, alphabet) for _ in range(effort // 100))


def one_character(rng: random.Random, ratio: Ratio, effort: int) -> Iterator[str]:
    yield from map(repeat, span(0, 0x7F))
    for alphabet in ALPHABETS.values():
        yield from map(repeat, sorted(set(rng.choices(alphabet, k=effort // 10))))


def short_units(rng: random.Random, ratio: Ratio, effort: int) -> Iterator[str]:
    yield from (repeat(a + b) for a, b in itertools.combinations(span(0, 0x7F), 2))
    for alphabet in ALPHABETS.values():
        yield from (repeat(draw(rng, alphabet, 2, 5)) for _ in range(effort // 10))


def climbed(rng: random.Random, ratio: Ratio, effort: int) -> Iterator[str]:
    """What a caller who has the tables can reach: a unit mutated while its ratio mostly grows."""
    for alphabet in CLIMBED:
        unit, score = draw(rng, alphabet, 6, 6), 0.0
        for _ in range(effort):
            at = rng.randrange(len(unit))
            rival = unit[:at] + draw(rng, alphabet, 0, 2) + unit[at + rng.randint(0, 2) :]
            if 2 <= len(rival) <= 16 and (found := ratio(repeat(rival))) > 0.95 * score:
                unit, score = rival, found
                yield repeat(unit)


def undercount(tokenizer: str, figure: str) -> Ratio:
    """The true count of a message's text, over what the text adds to the estimate's `figure`."""
    model = EVERY_MODEL[tokenizer]
    if tokenizer in claude.MODELS:
        count: Callable[[str], int] = partial(tokguard.count, model=model, method="exact")
    else:
        count = vocabulary(tokenizer).count

    def estimate(text: str) -> int:
        found = tokguard.estimate([{"role": "user", "content": text}], model=model, method="fast")
        return int(getattr(found, figure))

    framing = estimate("a") - 1
    return lambda text: count(text) / (estimate(text) - framing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", nargs="*", default=list(EVERY_MODEL))
    parser.add_argument("--effort", type=int, default=2000, help="steps in each climb")
    parser.add_argument("--figure", choices=["tokens", "upper"], default="upper")
    args = parser.parse_args()
    for tokenizer in args.tokenizers:
        ratio = undercount(tokenizer, args.figure)
        for search in random_text, one_character, short_units, climbed:
            texts = search(random.Random(1), ratio, args.effort)
            found = sorted(((ratio(text), text[:16]) for text in texts), reverse=True)
            worst = ", ".join(f"{value:.2f} {text!r}" for value, text in found[:3])
            p99 = found[len(found) // 100][0]
            print(f"{tokenizer:12} {search.__name__:14} p99 {p99:.2f}, worst {worst}")


if __name__ == "__main__":
    main()
