"""Two ways of answering, compared on the same items."""

import math

import numpy as np
from scipy import special

from primacy.stats.bias import divergence
from primacy.stats.intervals import Clusters, Interval
from primacy.stats.trials import MISSING, Floats, Ints, Trials

BOOTSTRAP = 200


def item_mean(values: Floats, bounds: tuple[float, float] = (0, 1)) -> Interval:
    """The mean of one value an item."""
    number, nothing = np.arange(len(values)), np.full(len(values), MISSING)
    items = Trials(
        item=number, order=number, options=nothing, choice=nothing, slot=nothing, gold=nothing, gold_slot=nothing
    )
    return Clusters(items, shared=False).estimate(values, bounds)


def standard_error(differences: Floats) -> float:
    """Of a mean of paired differences, plus one item's worth of doubt, so that a few equal results prove nothing."""
    return math.sqrt(float(np.square(differences - differences.mean()).sum()) + 1) / len(differences)


def clearly_above_zero(differences: Floats) -> bool:
    """One-sided, at 5%."""
    critical = float(special.stdtrit(max(len(differences) - 1, 1), 0.95))
    return float(differences.mean()) > critical * standard_error(differences)


def difference(one: Interval, other: Interval, correlation: float) -> Interval:
    """`one` less `other`, from their own intervals and how their errors go together (Zou and Donner 2008)."""

    def margin(a: float, b: float) -> float:
        return math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0))

    value = one.value - other.value
    below, above = (
        margin(one.value - one.low, other.high - other.value),
        margin(one.high - one.value, other.value - other.low),
    )
    return Interval(value, value - below, value + above)


def divergence_correlation(one: Ints, other: Ints, options: Ints) -> float:
    """How two SPEMs move together when items are resampled. The slots are [items, draws], negative for no pick."""
    rng, found = np.random.default_rng(0), np.zeros((2, BOOTSTRAP))
    for draw in range(BOOTSTRAP):
        items = rng.integers(len(options), size=len(options))
        for size in np.unique(options).tolist():
            group = items[options[items] == size]
            for row, slots in enumerate((one[group], other[group])):
                if picks := np.count_nonzero(slots >= 0):
                    found[row, draw] += picks * divergence(np.bincount(slots[slots >= 0], minlength=size) / picks)
    return float(np.asarray(np.corrcoef(found))[0, 1]) if found.std(axis=1).min() > 1e-12 else 0.0


def fit_confidence(support: Floats, right: Floats) -> tuple[float, float]:
    """The intercept and slope of a logistic curve from a fix's support to its being right, by Newton's method."""
    inputs, weights = np.stack([np.ones(len(support)), support], axis=1), np.zeros(2)
    ridge = np.diag([0.1, 0.1])  # keeps the curve finite when every answer is right
    for _ in range(30):
        chance = special.expit(inputs @ weights)
        curvature = (inputs.T * (chance * (1 - chance))) @ inputs + ridge
        weights += np.linalg.solve(curvature, inputs.T @ (right - chance) - ridge @ weights)
    return float(weights[0]), float(weights[1])
