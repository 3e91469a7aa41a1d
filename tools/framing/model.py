"""A robust, hierarchical regression of bills on features, and the margins around it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from bills import Bill, Vector, increments
from priors import FEATURES, MARGINS, PROFILES, lineage

Weights = dict[str, Vector]

NAMES = list(FEATURES)
ROOTS = [profile.name for profile in PROFILES if not profile.parent]
TEXT, REQUEST = NAMES.index("Text"), NAMES.index("Request")
IS_TEXT = np.array([name.endswith("Text") for name in NAMES])
#: A profile strays from its parent by this share of what a family strays from the usual.
CHILD_SPREAD = 0.4
#: In choosing margins, missing 1% of bills is as bad as being this many percent wider on all.
MISS_COST = 12
#: The candidates for the margin: tokens a request, and a share of all else but the messages' text.
SLACKS = (12, 16, 24, 32, 48, 64, 96)
SHARES = (0.06, 0.08, 0.1, 0.15, 0.2, 0.3)
#: The margin of these is never scaled, so that an exact count of plain messages stays tight.
UNSCALED = np.isin(NAMES, ["Text", "Message", "System", "Assistant", "Repeat"])
#: Families with a real vocabulary, whose framing is a whole number of tokens.
EXACT = {"gpt-4o", "gpt-oss"}
NEVER_NEGATIVE = {"Message", "Block", "Document", "Call", "Argument", "Thought", "OldThought"}
NEVER_NEGATIVE |= {"Load", "Type", "Object", "Deferred", "Quoted"}


def belief(profile: str, feature: str) -> tuple[float, list[str]]:
    """A weight's prior, and the profiles whose fitted changes to that feature it takes on."""
    chain = lineage(profile)
    stated = next((at for at, each in enumerate(chain) if feature in each.weights), len(chain) - 1)
    usual, spread = FEATURES[feature]
    prior = chain[stated].weights.get(feature, usual)
    switched_off = feature.endswith("Text") and prior == 0
    if not spread or switched_off or any(feature in each.pinned for each in chain):
        return prior, []
    return prior, [each.name for each in chain[: stated + 1]]


def fit(bills: Sequence[Bill]) -> Weights:
    weights: Weights = {}
    for root in ROOTS:
        weights |= fit_family(root, [bill for bill in bills if bill.family == root])
    return weights


def fit_family(root: str, bills: Sequence[Bill]) -> Weights:
    profiles = [each.name for each in PROFILES if lineage(each.name)[-1].name == root]
    beliefs = {name: [belief(name, feature) for feature in NAMES] for name in profiles}
    changes = [(name, at) for name in profiles for at in range(len(NAMES)) if beliefs[name][at][1]]
    priors = {name: np.array([prior for prior, _ in beliefs[name]], float) for name in profiles}
    # Each profile's weights are its priors plus this matrix times the standardised changes.
    effects = {name: np.zeros((len(NAMES), len(changes))) for name in profiles}
    for (column, (owner, at)), name in itertools.product(enumerate(changes), profiles):
        if owner in beliefs[name][at][1]:
            inherits = len(beliefs[owner][at][1]) > 1
            effects[name][at, column] = FEATURES[NAMES[at]][1] * (CHILD_SPREAD if inherits else 1)

    evidence = [*bills, *increments(bills)]
    distinct = list({(b.profile, b.tokens, b.best.tobytes()): b for b in evidence}.values())
    design = np.array([b.best @ effects[b.profile] for b in distinct])
    unexplained = np.array([b.tokens - b.allowed - b.best @ priors[b.profile] for b in distinct])
    change = solve(
        design.reshape(len(distinct), len(changes)), unexplained, np.array([*map(noise, distinct)])
    )
    return {name: tidy(priors[name] + effects[name] @ change, root in EXACT) for name in profiles}


def noise(bill: Bill) -> float:
    """How far a bill may well lie from a right model of its framing."""
    counted = float(abs(bill.best[IS_TEXT]).sum())
    text = 0.002 * counted if bill.exact else 0.3 * counted**0.5 + 0.03 * counted
    return 0.7 + float(text) + 0.01 * abs(bill.allowed)


def solve(design: Vector, target: Vector, scale: Vector) -> Vector:
    """Ridge regression under Cauchy errors. Their scale shrinks by steps, so that a prior that is
    far off is not mistaken for a run of edited recordings."""
    change = np.zeros(design.shape[1])
    for widening in np.repeat([16, 8, 4, 2, 1, 1, 1], 3):
        trust = 1 / ((widening * scale) ** 2 + (target - design @ change) ** 2)
        weighted = design.T * trust
        change = np.linalg.solve(weighted @ design + np.eye(len(change)), weighted @ target)
    return change


def tidy(weights: Vector, whole: bool) -> Vector:
    """Rounds the weights, and leaves nothing that more of would make a request cheaper."""
    found = dict(zip(NAMES, weights.tolist(), strict=True))
    if whole:
        # Most rounds have one call, so a round takes up what rounding takes from a call.
        found["Round"] += found["Call"] - round(found["Call"])
    for name, weight in found.items():
        found[name] = round(weight, 2 if name.endswith("Text") else 0 if whole else 1)
    for name in NAMES:
        if name.endswith("Text") or name in NEVER_NEGATIVE:
            found[name] = max(found[name], 0)
    for name in ("Tool", "Property", "Description", "Entry"):
        found[name] = max(found[name], -1)  # takes back the newline after a schema's word
    for name in ("System", "Assistant"):
        found[name] = max(found[name], -found["Message"])
    found["Repeat"] = max(found["Repeat"], -found["Message"] - min(found["Assistant"], 0))
    found["Round"] = max(found["Round"], -found["Call"])
    found["Parallel"] = max(found["Parallel"], -found["Call"])
    return np.array([round(weight, 2) + 0.0 for weight in found.values()])


def left_out(bills: Sequence[Bill]) -> dict[str, Weights]:
    """For each source, the weights that all the other sources give."""
    sources = sorted({bill.row["source"] for bill in bills})
    return {out: fit([bill for bill in bills if bill.row["source"] != out]) for out in sources}


def margin(profile: str, weights: Vector, slack: float, share: float) -> Vector:
    stated = dict(MARGINS)
    for ancestor in reversed(lineage(profile)):
        stated |= ancestor.margins
    margins = np.array([stated.get(name, 0.0) for name in NAMES])
    margins += np.where(UNSCALED, 0, share * abs(weights))
    margins[REQUEST] += slack
    return np.round(margins, 2)


def predict(bill: Bill, weights: Vector) -> float:
    return float(bill.fast @ weights + bill.allowed)


def upper(bill: Bill, weights: Vector, margins: Vector) -> float:
    """As the core's ledger has it for `fast`, on a model that is on record."""
    own = bill.fast @ margins - bill.fast[TEXT] * margins[TEXT]
    table = (bill.fast * weights)[IS_TEXT].sum() * margins[TEXT]
    return predict(bill, weights) + float(own + table) + bill.allowed_margin


def calibrate(bills: Sequence[Bill], folds: dict[str, Weights]) -> dict[str, tuple[float, float]]:
    """Each family's slack and share."""
    return {root: narrowest([b for b in bills if b.family == root], folds) for root in ROOTS}


def narrowest(bills: Sequence[Bill], folds: dict[str, Weights]) -> tuple[float, float]:
    """The best slack and share for a family's bills, each on weights fitted without its source."""
    held = [(bill, folds[bill.row["source"]][bill.profile]) for bill in bills]
    billed = np.array([bill.tokens for bill in bills])
    # `upper` is linear in the slack and the share, so two shares give it for every candidate.
    least, most = (
        np.array([upper(bill, own, margin(bill.profile, own, 0, share)) for bill, own in held])
        for share in (0, 1)
    )

    def cost(candidate: tuple[float, float]) -> float:
        uppers = least + candidate[0] + candidate[1] * (most - least)
        return float((MISS_COST * (uppers < billed) + uppers / np.maximum(billed, 200)).sum())

    return min(itertools.product(SLACKS, SHARES), key=cost)
