"""Two ways to get the `tokens` and `upper` of a recorded request."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import tokguard

from tools import corpus
from tools.framing import margins, weights
from tools.framing.bills import Bill, Evidence, Vector

#: Given a bill and whether to use the family's vocabulary, it returns `tokens` and `upper`.
Estimator = Callable[[Bill, bool], tuple[int, int]]


def shipped(bill: Bill, best: bool) -> tuple[int, int]:
    """The installed tokguard, which was fitted to this bill among the others."""
    method = "exact" if best and bill.best.exact else "fast"
    found = tokguard.estimate(bill.request, **corpus.target(bill.row), method=method)
    return found.tokens, found.upper


def held_out(evidence: Evidence) -> Estimator:
    """Prices each bill with weights and margins that were fitted without its source."""
    folds = weights.fit_without_each_source(evidence.bills())

    @functools.cache
    def widths(source: str) -> dict[str, margins.Width]:
        others = [bill for bill in evidence.requests if bill.row["source"] != source]
        return margins.calibrate(others, folds)

    @functools.cache
    def prices(source: str, family: str, profile: str) -> tuple[Vector, margins.Margins]:
        own = folds[source][profile]
        return own, margins.margins(profile, own, widths(source)[family])

    def estimate(bill: Bill, best: bool) -> tuple[int, int]:
        amounts = bill.best if best else bill.fast
        own, margin = prices(bill.row["source"], bill.family, bill.profile)
        return round(weights.predict(amounts, own)), math.ceil(margins.upper(amounts, own, margin))

    return estimate
