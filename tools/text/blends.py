"""Stand-ins for the unpublished vocabularies: blends of published ones, adjusted to known totals.

A blend gives each ingredient a share for each kind of byte.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tools.text.labels import INGREDIENTS, KINDS

Array = NDArray[np.float64]
Kind = tuple[str, str]

LETTERS = ("lower", "upper")


def blend(shares_of: Callable[[Kind], dict[str, float]]) -> Array:
    return np.array([[shares_of(kind).get(name, 0.0) for name in INGREDIENTS] for kind in KINDS])


def only(name: str) -> Array:
    return blend(lambda kind: {name: 1})


def is_wide(kind: Kind) -> bool:
    return kind[1].endswith("byte")


def gemma_prior(kind: Kind) -> dict[str, float]:
    if set(kind) <= set(LETTERS) or is_wide(kind):
        return {"o200k_by_script": 0.5, "llama4": 0.3, "tekken": 0.1, "qwen": 0.1}
    return {"o200k_by_script": 1}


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
