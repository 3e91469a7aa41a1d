"""A robust, hierarchical regression of bills on features."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tools.framing.bills import Amounts, Bill, Vector
from tools.framing.priors import FEATURES, INFERRED, OCCURRENCES, PROFILES, TEXTS, lineage

#: Each profile's weight for each feature.
Weights = dict[str, Vector]

NAMES = list(FEATURES)
FAMILIES = [profile.name for profile in PROFILES if not profile.parent]
IS_TEXT, IS_INFERRED = np.isin(NAMES, list(TEXTS)), np.isin(NAMES, list(INFERRED))
CALL = NAMES.index("Call")
#: The tokens by which a family's calls vary for reasons that no feature shows, such as the mark of
#: a failed result. These add up over a run, so the fit must find their mean and not their mode.
CALL_NOISE = {"claude-4.5": 30}
#: A profile strays from its parent by this share of what a family strays from the usual.
CHILD_SPREAD = 0.4
#: Families whose framing is known to be a whole number of tokens.
WHOLE = {"gpt-4o", "gpt-oss"}
NEVER_NEGATIVE = {"Message", "Block", "Document", "Call", "Argument", "Reasoning", "OldReasoning"}
NEVER_NEGATIVE |= {"Load", "Type", "Object", "Deferred", "Quoted", *TEXTS, *INFERRED}


@dataclass(frozen=True)
class Observations:
    """One profile's bills."""

    features: Vector
    #: What the priors leave unexplained of each bill.
    residuals: Vector
    noise: Vector


class Change(NamedTuple):
    """One unknown of the regression: how far a profile and its descendants stray on one feature."""

    profile: str
    feature: int


def predict(amounts: Amounts, weights: Vector) -> float:
    return float(amounts.features @ weights + amounts.other_tokens)


def fit(bills: Sequence[Bill]) -> Weights:
    weights: Weights = {}
    for family, own in by_family(bills).items():
        weights |= fit_family(family, own)
    return weights


def by_family(bills: Sequence[Bill]) -> dict[str, list[Bill]]:
    groups: dict[str, list[Bill]] = {family: [] for family in FAMILIES}
    for bill in bills:
        groups[bill.family].append(bill)
    return groups


def fit_without_each_source(bills: Sequence[Bill]) -> dict[str, Weights]:
    """For each source, the weights that all the other sources give."""
    sources = sorted({bill.row["source"] for bill in bills})
    return {out: fit([bill for bill in bills if bill.row["source"] != out]) for out in sources}


@functools.cache
def belief(profile: str, feature: str) -> tuple[float, list[str]]:
    """A weight's prior, and the profiles whose fitted changes to that feature it takes on."""
    chain = lineage(profile)
    stated = next((at for at, each in enumerate(chain) if feature in each.weights), len(chain) - 1)
    usual, spread = FEATURES[feature]
    prior = chain[stated].weights.get(feature, usual)
    unread = feature not in OCCURRENCES and prior == 0
    if not spread or unread or any(feature in each.pinned for each in chain):
        return prior, []
    return prior, [each.name for each in chain[: stated + 1]]


def fit_family(family: str, bills: Sequence[Bill]) -> Weights:
    profiles = [each.name for each in PROFILES if lineage(each.name)[-1].name == family]
    groups = [observe(name, [bill for bill in bills if bill.profile == name]) for name in profiles]
    # A change that no bill bears on would come out as zero, so it is left out of the regression.
    changes = sorted(
        {
            Change(owner, int(at))
            for name, group in zip(profiles, groups, strict=True)
            for at in np.flatnonzero(group.features.any(axis=0))
            for owner in belief(name, NAMES[at])[1]
        }
    )
    effects = [effects_on(name, changes) for name in profiles]
    fitted = solve(groups, effects, len(changes))
    return {
        name: tidy(priors_of(name) + effect @ fitted, family in WHOLE)
        for name, effect in zip(profiles, effects, strict=True)
    }


def priors_of(profile: str) -> Vector:
    return np.array([belief(profile, feature)[0] for feature in NAMES], float)


def effects_on(profile: str, changes: Sequence[Change]) -> Vector:
    """A profile's weights are its priors plus this matrix times the standardised changes."""
    effects = np.zeros((len(NAMES), len(changes)))
    for column, (owner, at) in enumerate(changes):
        if owner in belief(profile, NAMES[at])[1]:
            inherits = len(belief(owner, NAMES[at])[1]) > 1
            effects[at, column] = FEATURES[NAMES[at]][1] * (CHILD_SPREAD if inherits else 1)
    return effects


def observe(profile: str, bills: Sequence[Bill]) -> Observations:
    priors = priors_of(profile)
    distinct = {(bill.tokens, bill.best.features.tobytes()): bill for bill in bills}.values()
    features = np.array([bill.best.features for bill in distinct]).reshape(-1, len(NAMES))
    billed = np.array([bill.tokens for bill in distinct])
    other = np.array([bill.best.other_tokens for bill in distinct])
    exact = np.array([bill.best.exact for bill in distinct], bool)
    text = abs(features) @ IS_TEXT
    # How far a bill may well lie from a right model of its framing.
    noise = 0.7 + np.where(exact, 0.002 * text, 0.3 * text**0.5 + 0.03 * text)
    noise += 1.5 * (abs(features) @ (IS_INFERRED * priors)) ** 0.5 + 0.01 * abs(other)
    noise += CALL_NOISE.get(lineage(profile)[-1].name, 0) * abs(features[:, CALL]) ** 0.5
    return Observations(features, billed - other - features @ priors, noise)


def solve(groups: Sequence[Observations], effects: Sequence[Vector], size: int) -> Vector:
    """Ridge regression under Cauchy errors. Their scale shrinks by steps, so that a prior that is
    far off is not mistaken for a run of edited recordings."""
    change: Vector = np.zeros(size)
    for widening in np.repeat([16, 8, 4, 2, 1, 1, 1], 3):
        normal, moment = np.eye(size), np.zeros(size)
        for group, effect in zip(groups, effects, strict=True):
            errors = group.residuals - group.features @ (effect @ change)
            weighted = group.features.T / ((widening * group.noise) ** 2 + errors**2)
            normal += effect.T @ (weighted @ group.features) @ effect
            moment += effect.T @ (weighted @ group.residuals)
        change = np.asarray(np.linalg.solve(normal, moment), np.float64)
    return change


def tidy(weights: Vector, whole: bool) -> Vector:
    """Rounds the weights, and makes sure that adding a part never makes a request cheaper."""
    found = dict(zip(NAMES, weights.tolist(), strict=True))
    if whole:
        # Most rounds have one call, so what rounding takes from a call is added to the round.
        found["Round"] += found["Call"] - round(found["Call"])
    for name, weight in found.items():
        found[name] = round(weight, 2 if name not in OCCURRENCES else 0 if whole else 1)
    for name in NEVER_NEGATIVE:
        found[name] = max(found[name], 0)
    for name in ("Tool", "Property", "Description", "Entry"):
        found[name] = max(found[name], -1)  # takes back the newline after a schema's word
    for name in ("System", "Assistant"):
        found[name] = max(found[name], -found["Message"])
    found["Repeat"] = max(found["Repeat"], -found["Message"] - min(found["Assistant"], 0))
    found["CallAfterText"] = max(found["CallAfterText"], -found["Message"] - found["Assistant"])
    for name in ("Round", "Parallel"):
        found[name] = max(found[name], -found["Call"])
    return np.array([round(weight, 2) + 0.0 for weight in found.values()])
