"""Estimates, as every summary gives them, and their 95% intervals."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import special

from primacy.stats.trials import Floats, Ints, Mask, Trials, sums

# 95% intervals for a bounded mean, when trials depend on each other by item and by order.
# The variance is two-way cluster-robust (Cameron, Gelbach and Miller 2011). It becomes a Clopper-Pearson interval at
# the effective sample size (Korn and Graubard 1998), which stays inside the bounds and keeps its coverage near them.

ALPHA = 0.05
Z = 1.959963984540054

_ERROR_RATE = ContextVar("error_rate", default=ALPHA)


@contextmanager
def at_error_rate(rate: float) -> Iterator[None]:
    """Within this, tests and intervals err only so often, as one of a run's several looks must."""
    before = _ERROR_RATE.set(rate)
    try:
        yield
    finally:
        _ERROR_RATE.reset(before)


def error_rate() -> float:
    return _ERROR_RATE.get()


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class Clusters:
    """How some trials, at least one, hang together: built once, and used for every figure on them.

    `reach` is the number of orders that one value depends on: 2 for a flip, which belongs to both of its orders.
    """

    def __init__(self, trials: Trials, shared: bool, weight: Floats | None = None, reach: Ints | int = 1) -> None:
        weight = np.ones(len(trials)) if weight is None else weight
        self._trials, self._shared, self._reach = trials, shared, reach
        self._weight = weight / weight.sum()
        self._items = _effective_count(trials.item_number, self._weight)
        self._orders = _effective_count(trials.order, self._weight) if shared else math.inf
        count = min(self._items, self._orders)
        self._tail = error_rate() / 2
        self._z = float(special.ndtri(1 - self._tail))
        self._t = float(special.stdtrit(max(count - 1, 1), 1 - self._tail))
        # The share of the population that so few clusters could have missed altogether: a rule of three.
        self.unseen = 1 - self._tail ** (1 / count)

    def _mean(self, values: Floats | Mask) -> float:
        return float((self._weight * values).sum())

    def variance(self, values: Floats | Mask) -> float:
        """The variance of the mean of `values`."""
        residual = self._weight * (values - self._mean(values))
        by_item = _spread(self._trials.item_number, residual) * _small_sample(self._items)
        if not self._shared:
            return by_item
        order, cell, factor = self._trials.order, self._trials.cell, _small_sample(self._orders)
        by_order = _spread(order, residual) * factor
        reaching = residual * self._reach
        across = by_order if np.all(self._reach == 1) else _spread(order, reaching) * factor
        # The two-way estimate alone can fall below either one-way estimate, or below zero.
        return max(by_item + across - _spread(cell, reaching), by_item, by_order)

    def estimate(
        self, values: Floats | Mask, bounds: tuple[float, float] = (0, 1), explained: Floats | None = None
    ) -> Interval:
        """The mean of `values`. `explained` is a part of them that the design makes sum to zero, so it is no noise."""
        least, width = bounds[0], bounds[1] - bounds[0]
        if width < 1e-12:
            return Interval(least, least, least)
        value = min(max(round(self._mean(values), 14), least), bounds[1])  # all right is 1, not 0.9999999999999997
        variance = self.variance(values if explained is None else values - explained)
        share, variance = (value - least) / width, variance / width**2 * (self._t / self._z) ** 2
        below, above = self._margin(share, variance), self._margin(1 - share, variance)
        return Interval(value, max(least, value - width * below), min(bounds[1], value + width * above))

    def _margin(self, share: float, variance: float) -> float:
        """How far below `share` the truth may lie."""
        margin = 0.0
        if variance > 1e-18 and 1e-12 < share < 1 - 1e-12:
            size = max(share * (1 - share) / variance, 1e-3)
            margin = self._z * math.sqrt(variance)
            if size < 1e7:  # beyond that the two agree, and the beta quantile gets slow and inexact
                margin = share - float(special.betaincinv(size * share, size * (1 - share) + 1, self._tail))
        # A variance that rests on a few odd clusters, or on none, is itself too small to trust.
        return max(math.hypot(margin, self.unseen * min(share, 1 - share)), self.unseen * share)


def _spread(group: Ints, residual: Floats) -> float:
    return float(np.square(sums(group, residual)).sum())


def _effective_count(group: Ints, weight: Floats) -> float:
    """Kish's count, by which a few large clusters among many small ones are few."""
    return 1 / _spread(group, weight)


def _small_sample(count: float) -> float:
    return count / max(count - 1, 0.5)


# The forms in which every summary gives its figures.

Verdict = Literal["biased", "no_bias_found", "inconclusive"]
Effect = Literal["primacy", "middle", "recency"]

MOST_FAILED = 0.1


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Estimate(Frozen):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class Spem(Estimate):
    """The Jensen-Shannon divergence of the slot shares from uniform, in nats, less its sampling floor."""

    raw: float


class Thirds(Frozen):
    first: Estimate
    middle: Estimate
    last: Estimate


class Doubt(Frozen):
    """Why a run is inconclusive although its test gave a verdict."""

    kind: str  # pattern, order, inferred, content or failures
    reason: str  # a clause
    remedy: str


def estimate(interval: Interval) -> Estimate:
    return Estimate(value=interval.value, low=interval.low, high=interval.high)


def optional(interval: Interval | None) -> Estimate | None:
    return None if interval is None else estimate(interval)


def sign(figure: Estimate | None) -> int:
    """The side of zero on which the whole interval lies, if either."""
    return 0 if figure is None else (figure.low > 0) - (figure.high < 0)
