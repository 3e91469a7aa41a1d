"""Stand-ins for the unpublished vocabularies: blends of published ones, adjusted to known totals.

A blend gives each ingredient a share for each kind of byte.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from bills import Bill
from labels import ASCII_KINDS, INGREDIENTS, KINDS
from numpy.typing import NDArray

Array = NDArray[np.float64]
Kind = tuple[str, str]

LETTERS = ("lower", "upper")


def blend(shares_of: Callable[[Kind], dict[str, float]]) -> Array:
    return np.array([[shares_of(kind).get(name, 0.0) for name in INGREDIENTS] for kind in KINDS])


def only(name: str) -> Array:
    return blend(lambda kind: {name: 1})


def in_word(kind: Kind) -> bool:
    return kind[0] in LETTERS and kind[1] in LETTERS and kind != ("lower", "upper")


def is_wide(kind: Kind) -> bool:
    return kind[1].endswith("byte")


def gemma_prior(kind: Kind) -> dict[str, float]:
    if set(kind) <= set(LETTERS) or is_wide(kind):
        return {"o200k_by_script": 0.5, "llama4": 0.3, "tekken": 0.1, "qwen": 0.1}
    return {"o200k_by_script": 1}


def claude_prior(kind: Kind, newer: bool) -> dict[str, float]:
    """The bills hold almost no text outside ASCII, so there the prior stands."""
    if is_wide(kind) or "other" in kind:
        return {"cl100k_base": 0.65, "claude2": 0.25, "qwen": 0.1}
    if "digit" in kind:
        return {"cl100k_base": 1}
    if kind == ("lower", "upper"):
        return {"every byte": 1}
    if in_word(kind):
        return {"cl100k_small": 1.2} if newer else {"claude2": 0.8, "cl100k_small": 0.2}
    if kind == ("punctuation", "punctuation"):
        return {"claude2": 0.6, "o200k_by_script": 0.3, "every byte": 0.1}
    return {"claude2": 0.5, "o200k_by_script": 0.5}


def generic(kind: Kind) -> dict[str, float]:
    """Near the dearest of the current vocabularies, for every kind of text."""
    if kind[1] == "digit":
        return {"every byte": 1}
    if is_wide(kind):
        return {"cl100k_base": 0.7, "tekken": 0.3}
    return {"tekken": 0.4, "o200k_by_script": 0.35, "claude2": 0.3}


def robust_ridge(features: Array, targets: Array, noise: Array, spread: Array) -> Array:
    """Coefficients, each expected within its `spread` of 0. Far outliers lose their pull."""
    scaled, weights = features * spread, 1 / noise**2
    for _ in range(6):
        weighted = scaled.T * weights
        found = np.linalg.solve(weighted @ scaled + np.eye(len(spread)), weighted @ targets)
        weights = 1 / (noise**2 + (scaled @ found - targets) ** 2 / 4)
    return np.asarray(found * spread)


def fit_gemma(counts: Array, totals: Array) -> Array:
    """`counts` is each text's tokens by kind and ingredient, and `totals` its Gemma 3 count."""
    prior = blend(gemma_prior)
    features = counts.reshape(len(counts), -1)
    noise = np.sqrt(0.03 * totals + (0.01 * totals) ** 2)
    residual = totals - features @ prior.ravel()
    change = robust_ridge(features, residual, noise, np.full(prior.size, 0.07))
    return prior + change.reshape(prior.shape)


def claude_changes() -> list[Array]:
    """The few ways in which some hundreds of bills may move a blend."""

    def change(ingredient: str, applies: Callable[[Kind], bool], share: float = 1) -> Array:
        return blend(lambda kind: {ingredient: share} if applies(kind) else {})

    def between_words(kind: Kind) -> bool:
        return set(kind) <= set(ASCII_KINDS) - {"digit"} and not in_word(kind)

    marks = [("punctuation", "punctuation"), ("punctuation", "lower"), ("punctuation", "line end")]
    return [
        *(change(name, in_word) for name in ("claude2", "cl100k_small", "o200k_base")),
        change("every byte", in_word, 0.15),
        *(change("every byte", kind.__eq__) for kind in [("upper", "upper"), ("upper", "lower")]),
        *(change("cl100k_small", kind.__eq__) for kind in marks),
        change("claude2", between_words, 0.1),
        change("every byte", lambda kind: kind[0] != "digit" and kind[1] == "digit", 0.3),
    ]


def fit_claude(bills: Sequence[Bill], counts: Array, newer: bool) -> Array:
    """`counts` is each bill's tokens by kind and ingredient."""
    prior, changes = blend(lambda kind: claude_prior(kind, newer)), np.array(claude_changes())
    pieces = sorted({piece for bill in bills for piece in bill.framing})
    framing = np.array([[bill.framing[piece] for piece in pieces] for bill in bills])
    features = np.hstack([np.einsum("bki,cki->bc", counts, changes), framing])
    expected = np.einsum("bki,ki->b", counts, prior)
    separators = [bill.text.count("\0") for bill in bills]
    residual = np.array([bill.tokens for bill in bills]) + separators - expected
    # Bills that share their longest string are nearly one observation.
    longest = [max(bill.text.split("\0"), key=len)[-40:] for bill in bills]
    copies = np.array([longest.count(text) for text in longest])
    noise = np.sqrt(copies * (1 + 0.05 * expected + (0.03 * expected) ** 2))
    spread = np.array([0.15] * len(changes) + [1000] * len(pieces))
    found = robust_ridge(features, residual, noise, spread)
    return prior + np.tensordot(found[: len(changes)], changes, 1)
