"""The margin on each feature, chosen on sources that were left out of the fit of its weight."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tools.framing.bills import Amounts, Bill, Vector
from tools.framing.priors import MARGINS, TABLE, lineage
from tools.framing.weights import IS_INFERRED, IS_TEXT, NAMES, Weights, by_family, predict

REQUEST = NAMES.index("Request")
#: Missing 1% of bills is as bad as being this many percent wider on all.
MISS_COST = 12
SLACKS = (12, 16, 24, 32, 48, 64, 96)
SHARES = (0.04, 0.06, 0.08, 0.1, 0.15, 0.2, 0.3)
#: These get no share, so that an exact count of a history stays tight.
HISTORY_TEXT = ["Text", "ResultText", "ReasoningText", "OldReasoningText"]
UNSCALED = IS_INFERRED | np.isin(NAMES, [*HISTORY_TEXT, "Message", "System", "Assistant", "Repeat"])


class Width(NamedTuple):
    """What a family's margin has beyond that in the priors."""

    #: Tokens for each request.
    slack: float
    #: A share of the weights that were fitted.
    share: float


class Margins(NamedTuple):
    #: On each token that a table counts.
    table: float
    features: Vector


def margins(profile: str, weights: Vector, width: Width) -> Margins:
    stated = dict(MARGINS)
    for ancestor in reversed(lineage(profile)):
        stated |= ancestor.margins
    found = np.array([stated.get(name, 0.0) for name in NAMES])
    found += np.where(UNSCALED, 0, width.share * abs(weights))
    found[REQUEST] += width.slack
    return Margins(stated[TABLE], np.round(found, 3))


def upper(amounts: Amounts, weights: Vector, margin: Margins) -> float:
    """As the core has it, for a model that is on record."""
    features = amounts.features
    table = 0 if amounts.exact else (features * weights)[IS_TEXT].sum() * margin.table
    return (
        predict(amounts, weights) + float(features @ margin.features + table) + amounts.other_margin
    )


def calibrate(requests: Sequence[Bill], folds: dict[str, Weights]) -> dict[str, Width]:
    """Each family's width. `folds` has, for each source, the weights fitted without it."""
    return {family: narrowest(own, folds) for family, own in by_family(requests).items()}


def narrowest(requests: Sequence[Bill], folds: dict[str, Weights]) -> Width:
    """The width that serves a family's bills best, by the fast and the best method alike."""
    cases = [(bill, amounts) for bill in requests for amounts in (bill.fast, bill.best)]
    billed = np.array([bill.tokens for bill, _ in cases])

    def uppers(share: float) -> Vector:
        keys = {(bill.row["source"], bill.profile) for bill in requests}
        weights = {(source, profile): folds[source][profile] for source, profile in keys}
        priced = {key: (own, margins(key[1], own, Width(0, share))) for key, own in weights.items()}
        return np.array(
            [upper(amounts, *priced[bill.row["source"], bill.profile]) for bill, amounts in cases]
        )

    # `upper` is linear in the slack and the share, so two shares give it for every candidate.
    least, most = uppers(0), uppers(1)

    def cost(width: Width) -> float:
        found = least + width.slack + width.share * (most - least)
        return float((MISS_COST * (found < billed) + found / np.maximum(billed, 200)).sum())

    return min(itertools.starmap(Width, itertools.product(SLACKS, SHARES)), key=cost)
