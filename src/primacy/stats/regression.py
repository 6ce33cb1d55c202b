"""Logistic regression that survives few rows, and p-values corrected for their number."""

import itertools
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from primacy.stats.intervals import Interval, Z
from primacy.stats.trials import Floats, Mask

Predictors = Mapping[str, Floats]
"""Each one's [rows, columns]. A category has a column for every level but the first."""


def holm(p_values: Floats) -> Floats:
    """Holm (1979). It bounds the chance of any false finding, however the tests depend on each other."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return corrected


class Coefficient(NamedTuple):
    interval: Interval
    p_value: float


def firth(design: Floats, outcome: Mask) -> list[Coefficient]:
    """Logistic regression with Firth's (1993) penalty, which keeps estimates finite when the outcome is separated.

    Intervals and tests come from the profile of the penalised likelihood (Heinze and Schemper 2002). There is one
    coefficient a column. The design must have full rank, and hold its own column for the intercept.
    """
    best, top = _maximised(design, outcome, np.zeros(len(design)), np.eye(design.shape[1]), [np.zeros(len(design))])
    return [_profiled(design, outcome, best, top, column) for column in range(len(best))]


def _maximised(
    design: Floats, outcome: Mask, offset: Floats, free: Floats, starts: list[Floats]
) -> tuple[Floats, float]:
    """Over the directions that are the columns of `free`, in an orthonormal basis, where any scale converges alike.

    The search begins as near as it can to each of `starts`, which are logits.
    """
    basis, scale = np.linalg.qr(design @ free)

    def loss(point: Floats) -> tuple[float, Floats]:
        logits = offset + basis @ point
        chance = special.expit(logits)
        root = np.exp((special.log_expit(logits) + special.log_expit(-logits)) / 2) + 1e-150
        hat, information = np.linalg.qr(root[:, None] * design)
        penalty = np.log(np.abs(information.diagonal()) + 1e-300).sum()
        slope = outcome - chance + np.square(hat).sum(1) * (0.5 - chance)
        return -special.log_expit(np.where(outcome, logits, -logits)).sum() - penalty, -basis.T @ slope

    if not free.size:
        return np.zeros(0), -loss(np.zeros(0))[0]
    points = (basis.T @ (start - offset) for start in starts)
    tries = (optimize.minimize(loss, point, jac=True, method="BFGS", options={"gtol": 1e-8}) for point in points)
    best = min(tries, key=lambda result: result.fun)
    return np.linalg.solve(scale, best.x), -float(best.fun)


def _profiled(design: Floats, outcome: Mask, best: Floats, top: float, column: int) -> Coefficient:
    others, value = np.delete(np.eye(len(best)), column, axis=1), float(best[column])

    @cache
    def deviance(fixed: float) -> float:
        # Under separation the profile has several peaks, and the highest may lie along the best fit made steeper.
        starts = [times * design @ best for times in (0, 4)]
        return max(2 * (top - _maximised(design, outcome, fixed * design[:, column], others, starts)[1]), 0)

    def end(step: float) -> float:
        inner = 0.0
        while deviance(value + step) < Z**2:
            inner, step = step, 2 * step
        return float(optimize.brentq(lambda at: deviance(at) ** 0.5 - Z, value + inner, value + step, xtol=1e-6))

    # No standard error is smaller than this one, which holds where every chance is a half.
    step = 2 * Z * float(np.linalg.norm(np.linalg.pinv(design)[column]))
    return Coefficient(Interval(value, end(-step), end(step)), float(special.chdtrc(1, deviance(0.0))))


# What can spoil a logistic regression: predictors that repeat each other, and those that split the outcome.


class Separation(NamedTuple):
    complete: bool  # else some rows lie on the dividing line
    by: list[tuple[str, ...]]  # each smallest set of predictors that does it


def design_of(predictors: Predictors, rows: int) -> Floats:
    return np.column_stack([np.ones(rows), *predictors.values()])


def redundant(predictors: Predictors) -> dict[str, tuple[str, ...]]:
    """Those that earlier ones determine, each with the fewest that do. One that never varies has none."""
    kept: dict[str, Floats] = {}
    determined = {}
    for name, columns in predictors.items():
        sets = (names for size in range(len(kept) + 1) for names in itertools.combinations(kept, size))
        by = next((names for names in sets if _unexplained(columns, _pick(kept, names)) < 1e-10), None)
        if by is None:
            kept[name] = columns
        else:
            determined[name] = by
    return determined


def inflation(predictors: Predictors) -> dict[str, float]:
    """Each one's variance inflation factor; for a category, its largest level's. None may be redundant."""
    return {
        name: 1 / max(_unexplained(columns, _pick(predictors, tuple(predictors.keys() - {name}))), 1e-10)
        for name, columns in predictors.items()
    }


def separation(predictors: Predictors, outcome: Mask) -> Separation | None:
    """Whether plain maximum likelihood runs off to infinity, by linear programming (Konis 2007)."""

    def signed(names: tuple[str, ...]) -> Floats:
        basis = np.linalg.qr(design_of(_pick(predictors, names), len(outcome)))[0]
        return np.asarray(np.where(outcome[:, None], basis, -basis))

    separating: list[tuple[str, ...]] = []
    for names in (subset for size in range(len(predictors)) for subset in itertools.combinations(predictors, size + 1)):
        if not any(set(smaller) <= set(names) for smaller in separating):
            rows = signed(names)
            if -optimize.linprog(-rows.sum(0), -rows, np.zeros(len(rows)), bounds=(-1, 1)).fun > 1e-6:
                separating.append(names)
    if not separating:
        return None
    rows = signed(tuple(predictors))
    strict = optimize.linprog(np.zeros(rows.shape[1]), -rows, -np.ones(len(rows)), bounds=(-1e7, 1e7))
    return Separation(bool(strict.success), separating)


def _pick(predictors: Predictors, names: tuple[str, ...]) -> Predictors:
    return {name: predictors[name] for name in names}


def _unexplained(columns: Floats, others: Predictors) -> float:
    """The least share of a column's variance that is left after regressing it on the others."""
    if not columns.size or not np.ptp(columns, axis=0).min() > 1e-12:
        return 0.0
    design = design_of(others, len(columns))
    left = columns - design @ np.linalg.lstsq(design, columns, rcond=None)[0]
    return float((left.var(0) / columns.var(0)).min())
