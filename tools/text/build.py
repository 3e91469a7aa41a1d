"""Gathers and labels the training text, fits every table, and writes them to data/text."""

from __future__ import annotations

import argparse
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import blends
import numpy as np
import sources
import synthetic
from bills import claude_bills
from labels import Labelled
from numpy.typing import NDArray
from sources import Doc

HERE = Path(__file__).parent
OUTPUT = HERE.parents[1] / "data" / "text"
PUBLISHED = {
    "o200k": "o200k_base",
    "cl100k": "cl100k_base",
    "qwen": "qwen",
    "deepseek": "deepseek",
    "mistral": "tekken",
    "llama": "llama3",
}
# Claude was billed a token for each three of 100,000 `a`s. The published vocabularies, which its
# tables are blended from, have far longer runs.
CLAUDE_RUN = np.float32(1 / 3)
# By the first word of a domain: the weight of its n-grams in the contest for slots, and how many
# times each pass of the fit sees it. What requests mostly hold comes first.
EMPHASIS = {
    "prompts": (2.0, 4),
    "english": (2.0, 4),
    "prose": (1.5, 1),
    "code": (2.0, 3),
    "html": (2.0, 2),
    "json": (2.0, 3),
    "text": (5.0, 5),
    "data": (3.0, 3),
    "lang": (3.0, 4),
    "dense": (0.5, 3),
    "words": (1.2, 3),
    "languages": (0.7, 1),
    "records": (1.0, 2),
    "spacing": (10.0, 4),
    "encoded": (0.3, 1),
    "random": (0.0, 2),
}


def families(
    docs: Sequence[Doc], labelled: Labelled, args: argparse.Namespace
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Each family's name, and the tokens that it starts at each byte."""
    for family, name in PUBLISHED.items():
        yield family, labelled.blend(blends.only(name))
    yield "generic", labelled.blend(blends.blend(blends.generic))

    totals = {
        index: doc.gemma3
        for index, doc in enumerate(docs)
        if doc.gemma3 and doc.source not in args.leave_out
    }
    counts = np.array([labelled.counts(index) for index in totals])
    gemma = labelled.blend(blends.fit_gemma(counts, np.array(list(totals.values()), float)))
    for index, total in totals.items():
        span = gemma[labelled.offsets[index] : labelled.offsets[index + 1]]
        span *= total / span.sum()
    yield "gemini", gemma

    known = [bill for bill in claude_bills(args.corpus) if bill.source not in args.leave_out]
    for family, newer in ("claude_old", False), ("claude_new", True):
        bills = [bill for bill in known if bill.newer == newer]
        billed = Labelled([[bill.text for bill in bills]], args.cache)
        counts = np.array([billed.counts(index) for index in range(len(bills))])
        starts = labelled.blend(blends.fit_claude(bills, counts, newer))
        yield family, np.maximum(starts, CLAUDE_RUN * in_letter_run(labelled.data))


def in_letter_run(data: NDArray[np.uint8]) -> NDArray[np.bool_]:
    letter = (data | 32) - np.uint8(97) < 26
    return np.asarray(letter & (data == np.roll(data, 1)) & (data == np.roll(data, 2)))


def row_starts(labelled: Labelled) -> NDArray[np.int64]:
    """Cuts text into the rows that are fitted: words, and a few characters of longer runs."""
    data = labelled.data
    before = np.roll(data, 1)
    letter = ((data | 32) - np.uint8(97) < 26) | (data >= 0x80)
    cut = (data == 32) & (before != 32) & (before != 10) | np.roll(letter, 1) & ~letter
    cut[labelled.offsets[:-1]] = True
    crowded = cut.copy()
    for distance in range(1, 4):
        crowded |= np.roll(cut, distance) | np.roll(cut, -distance)
    chance = np.random.default_rng(0).integers(0, 24, len(data), np.uint8)
    cut |= ~crowded & ((data >= 0xC0) & (chance < 5) | ~letter & (chance < 2))
    return np.flatnonzero(cut)


def fit(batches: list[list[Doc]], args: argparse.Namespace, folder: Path) -> None:
    docs = [doc for batch in batches for doc in batch]
    labelled = Labelled([[doc.text for doc in batch] for batch in batches], args.cache)
    starts = row_starts(labelled)
    labels = {name: np.add.reduceat(at, starts) for name, at in families(docs, labelled, args)}
    emphasis = [
        (0, 0) if doc.source in args.leave_out else EMPHASIS[re.split("[/ ]", doc.domain)[0]]
        for doc in docs
    ]
    priorities, visits = zip(*emphasis, strict=True)
    labelled.data.tofile(folder / "text")
    np.append(starts, len(labelled.data)).astype("<u4").tofile(folder / "cuts")
    np.searchsorted(starts, labelled.offsets).astype("<u4").tofile(folder / "first_rows")
    np.stack(list(labels.values()), axis=1, dtype="<f4").tofile(folder / "labels")
    np.array(priorities, "<f4").tofile(folder / "priorities")
    np.array(visits, "<u4").tofile(folder / "visits")
    cargo = ["cargo", "run", "--release", "--target-dir", str(args.cache / "target")]
    subprocess.run([*cargo, "--", folder, OUTPUT, *labels], cwd=HERE / "fit", check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="holds text.jsonl.xz and requests.jsonl.xz")
    parser.add_argument("cache", type=Path, help="keeps packages and labels between runs")
    parser.add_argument("--leave-out", nargs="+", default=[], metavar="SOURCE")
    args = parser.parse_args()
    args.cache = args.cache.resolve()
    packaged, salad = list(sources.debian(args.cache)), list(sources.word_salad())
    batches = [
        [*sources.texts(args.corpus), *sources.prompts(args.corpus)],
        packaged,
        salad,
        list(synthetic.generate(salad, seed=0)),
    ]
    batches.append(list(synthetic.tripled([doc for batch in batches for doc in batch])))
    with tempfile.TemporaryDirectory() as folder:
        fit([[doc for doc in batch if doc.text] for batch in batches], args, Path(folder))


if __name__ == "__main__":
    main()
