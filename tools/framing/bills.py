"""Recorded requests, as the features that the core finds in them."""

from __future__ import annotations

import json
import lzma
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import tokguard
from numpy.typing import NDArray
from priors import BY_NAME, FEATURES, lineage
from tokguard import _core

Row = dict[str, Any]
Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Bill:
    row: Row
    profile: str
    tokens: int
    #: Each feature's amount by the fast table, and by the real vocabulary where there is one.
    fast: Vector
    best: Vector
    exact: bool
    #: The tokens and margin of media and allowances.
    allowed: int
    allowed_margin: int

    @property
    def family(self) -> str:
        return lineage(self.profile)[-1].name


def visible_rows(corpus: Path) -> list[Row]:
    """The requests whose bill follows from their body."""
    with lzma.open(corpus / "requests.jsonl.xz") as lines:
        return [row for row in map(json.loads, lines) if "hidden" not in row["tags"]]


def model_of(row: Row) -> str:
    return f"{row['provider']}/{row['model']}"


def itemise(row: Row) -> Bill:
    def features(method: str) -> tuple[list[str], Vector, int, int]:
        names, amounts, *allowed = _core.framing_features(
            row["request"], model_of(row), row["api"], method
        )
        if amounts.keys() != FEATURES.keys():
            raise SystemExit(f"the core and the priors differ on {amounts.keys() ^ FEATURES}")
        return names, np.array([amounts[name] for name in FEATURES]), allowed[0], allowed[1]

    names, fast, allowed, margin = features("fast")
    try:
        best = features("exact")[1]
    except tokguard.NoTokenizerError:
        best = fast
    profile = next(name for name in names if name in BY_NAME)
    return Bill(row, profile, row["prompt_tokens"], fast, best, best is not fast, allowed, margin)


def extends(later: Row, earlier: Row) -> bool:
    """Whether a request only adds to the lists of another."""

    def grown(new: object, old: object) -> bool:
        return isinstance(new, list) and isinstance(old, list) and new[: len(old)] == old

    return later.keys() == earlier.keys() and all(
        later[key] == old or grown(later[key], old) for key, old in earlier.items()
    )


def increments(bills: Sequence[Bill]) -> Iterator[Bill]:
    """What each turn of a run adds to the one before. The error in the text they share cancels."""
    for old, new in pairwise(bills):
        same_run = (old.row["path"], old.profile) == (new.row["path"], new.profile)
        if same_run and extends(new.row["request"], old.row["request"]):
            yield replace(
                new,
                tokens=new.tokens - old.tokens,
                fast=new.fast - old.fast,
                best=new.best - old.best,
                allowed=new.allowed - old.allowed,
            )
