"""From a decision's support to its chance of being right, and which decisions to withhold to keep errors rare."""

import numpy as np
from scipy import special

from primacy.stats.intervals import Interval
from primacy.stats.trials import Floats, Mask

FOLDS = 5
BINS = 5
BOOTSTRAP = 200
THRESHOLDS = 10  # that are tried, and which share the 5% risk that the error rate is over its limit


def fit_confidence(support: Floats, right: Floats) -> tuple[float, float]:
    """The intercept and slope of a logistic curve from a fix's support to its being right, by Newton's method."""
    inputs, weights = np.stack([np.ones(len(support)), support], axis=1), np.zeros(2)
    ridge = np.diag([0.1, 0.1])  # keeps the curve finite when every answer is right
    for _ in range(30):
        chance = special.expit(inputs @ weights)
        curvature = (inputs.T * (chance * (1 - chance))) @ inputs + ridge
        weights += np.linalg.solve(curvature, inputs.T @ (right - chance) - ridge @ weights)
    return float(weights[0]), float(weights[1])


def unseen_confidence(support: Floats, right: Floats) -> Floats:
    """Each decision's confidence, from a curve that was fitted without it."""
    fold, confidence = np.arange(len(support)) % FOLDS, np.zeros(len(support))
    for own in (fold == number for number in range(FOLDS)):
        intercept, slope = fit_confidence(support[~own], right[~own])
        confidence[own] = special.expit(intercept + slope * support[own])
    return confidence


def bins(support: Floats) -> list[Mask]:
    """Of about equal size, from the least support up. Decisions with the same support stay together."""
    edges = np.unique(np.quantile(support, np.arange(1, BINS) / BINS, method="lower"))
    place = np.searchsorted(edges, support)
    return [place == number for number in np.unique(place)]


def calibration_error(confidence: Floats, right: Floats, groups: list[Mask]) -> Interval:
    """The mean gap between a bin's confidence and its accuracy.

    Chance alone makes gaps, so the interval is the value give or take the most by which resampling moves the gaps.
    """
    gaps, rng = np.array(groups) * (confidence - right) / len(right), np.random.default_rng(0)
    value = float(np.abs(gaps.sum(axis=1)).sum())
    counts = rng.multinomial(len(right), np.full(len(right), 1 / len(right)), BOOTSTRAP)
    margin = float(np.quantile(np.abs(gaps @ (counts - 1).T).sum(axis=0), 0.95))
    return Interval(value, max(value - margin, 0), min(value + margin, 1))


def least_support(support: Floats, right: Floats, error: float, risk: float = 0.05 / THRESHOLDS) -> float | None:
    """The lowest threshold from which decisions are wrong at most so often, by Clopper and Pearson's bound."""
    if not len(support):
        return None
    for threshold in np.unique(np.quantile(support, np.arange(THRESHOLDS) / THRESHOLDS, method="lower")):
        kept = right[support >= threshold]
        if kept.any() and special.betaincinv(len(kept) - kept.sum() + 1, kept.sum(), 1 - risk) <= error:
            return float(threshold)
    return None
