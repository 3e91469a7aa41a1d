"""Labels text for Claude's tables, with the installed tokguard's exact counter as the teacher."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import regex
import tokguard
from numpy.typing import NDArray

from tools.text.labels import byte_offsets

MODELS = {"claude_old": "claude-sonnet-4-5", "claude_new": "claude-opus-4-8"}
# The counter gives no token boundaries, so a row ends only where a token does, and is labelled
# with what it adds to the text before it: blanks, then signs, then a word or a number.
ROW = regex.compile(
    r"""(?=(?s:.)) \s*
    (?: (?P<sign>[^\p{Alphabetic}\d\s\x21-\x7e]) (?P=sign)* | [!-/:-@\[-`{-~]*+ )
    (?: [\p{Han}\p{Hangul}]{1,3} | [\p{Alphabetic}--[\p{Han}\p{Hangul}]]+ | \d+ )?""",
    regex.VERBOSE | regex.VERSION1,
)


def counter(model: str) -> Callable[[str], int]:
    return functools.lru_cache(1 << 20)(lambda text: tokguard.count(text, model, method="exact"))


def character_cost(char: str, count: Callable[[str], int]) -> int:
    """Its cost among its own kind, without the markers that a lone letter would take."""
    return min(count(side + char + side) - count(side + side) for side in "ᛒ中")


def row_costs(rows: Sequence[str], count: Callable[[str], int]) -> list[int]:
    if len(rows[0]) == len(rows) == 1 and not rows[0].isascii():
        return [character_cost(rows[0], count)]
    # Whether a row takes a marker depends on one character before it. All letters act alike.
    ends = ("a" if row[-1].isalpha() and row[-1] < "\u3000" else row[-1] for row in rows)
    added = (count(end + row) - count(end) for end, row in zip(ends, rows[1:], strict=False))
    return [count(rows[0]), *added]


def label(texts: Sequence[str], cache: Path) -> NDArray[np.int32]:
    """For each row of the texts, its length in bytes and its tokens for each of MODELS."""
    digest = hashlib.sha256(repr((MODELS, ROW.pattern, texts)).encode()).hexdigest()
    saved = cache / "labels" / f"{digest}.npy"
    if not saved.exists():
        counters = [counter(model) for model in MODELS.values()]
        tables = []
        for text in texts:
            rows = [found[0] for found in ROW.finditer(text)]
            lengths = [len(row.encode()) for row in rows]
            assert sum(lengths) == len(text.encode())
            costs = (row_costs(rows, count) for count in counters)
            tables.append(np.array([lengths, *costs], np.int32).T)
        saved.parent.mkdir(parents=True, exist_ok=True)
        np.save(saved, np.concatenate(tables))
    loaded: NDArray[np.int32] = np.load(saved)
    return loaded


def scaled_to_totals(
    family: str, costs: NDArray[np.int32], texts: Sequence[str], starts: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Makes the rows of each text sum to its exact count, which they miss by up to 2%."""
    first_rows = np.searchsorted(starts, byte_offsets(texts))
    sums = np.add.reduceat(costs, first_rows[:-1])
    totals = [
        tokguard.count(text, MODELS[family], method="exact") if len(text) > 1 else alone
        for text, alone in zip(texts, sums, strict=True)
    ]
    return np.asarray(costs * np.repeat(totals / np.maximum(sums, 1), np.diff(first_rows)))
