"""Two runs on the same items in the same orders: their difference and their ratio, with paired 95% intervals.

Each run's own interval is combined with the correlation between their errors (Zou and Donner 2008). The correlation
allows for items and for shared orders, as the intervals do.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from primacy.stats.accuracy import right
from primacy.stats.bias import measure_bias, slopes
from primacy.stats.intervals import Clusters, Interval
from primacy.stats.paired import difference
from primacy.stats.slots import Picks, third_weights
from primacy.stats.trials import MISSING, Floats, Mask, Sharing, Trials

DOUBT = 4  # items that might have been answered differently, although all those in the sample agree


class Figure(NamedTuple):
    estimate: Interval
    influence: Floats  # each trial's part in its error


class Paired(NamedTuple):
    after: Interval
    before: Interval
    correlation: float  # of their errors


class Figures(NamedTuple):
    """None where no trial bears on it."""

    shift: Figure | None  # the first third's share less the last's
    spem: Figure | None
    accuracy: Figure | None


def figures(trials: Trials, sharing: Sharing, shared: bool, seed: int) -> Figures:
    shift = spem = accuracy = None
    if (picked := trials.slot >= 0).any():
        picks = Picks(trials.picked(), sharing)
        ends = {size: third_weights(size)[0] - third_weights(size)[2] for size in picks.groups}
        shift = Figure(picks.estimate(ends), _spread(picks.noise(ends), picked))
        gradient = {size: slopes(count) for size, count in picks.counts.items()}
        spem = Figure(measure_bias(picks, seed).spem, _spread(picks.noise(gradient), picked))
    if (graded := (trials.choice != MISSING) & (trials.gold != MISSING)).any():
        hits = right(trials)[graded].astype(np.float64)
        accuracy = Figure(Clusters(trials.where(graded), shared).estimate(hits), _spread(hits, graded))
    return Figures(shift, spem, accuracy)


class Pairing:
    """For runs whose trials are these, one for one."""

    def __init__(self, trials: Trials, shared: bool) -> None:
        self._clusters, self._items = Clusters(trials, shared), trials.items

    def change(self, after: Figure | None, before: Figure | None) -> Interval | None:
        if after is None or before is None:
            return None
        return difference(after.estimate, before.estimate, self.correlation(after, before))

    def removed(self, after: Figure | None, before: Figure | None) -> Interval | None:
        if after is None or before is None:
            return None
        return removed([Paired(after.estimate, before.estimate, self.correlation(after, before))], lambda one: one[0])

    def correlation(self, one: Figure, other: Figure) -> float:
        errors = [math.sqrt(self._clusters.variance(figure.influence)) for figure in (one, other)]
        if min(errors) < 1e-12:
            return 0.0
        apart = self._clusters.variance(one.influence / errors[0] - other.influence / errors[1])
        return max(1 - apart / 2 - DOUBT / self._items, -1.0)


def removed(pairs: Sequence[Paired], mean: Callable[[list[Interval]], Interval]) -> Interval | None:
    """One less the ratio of two means, by Fieller's argument. None where `before` could be zero, which unbounds it."""
    bottom = mean([pair.before for pair in pairs])
    if bottom.low <= 0 <= bottom.high:
        return None
    value = mean([pair.after for pair in pairs]).value / bottom.value

    def limit(side: int) -> float:
        def gap(ratio: float) -> float:  # negative while this ratio is still plausible
            turn = math.copysign(1, ratio)
            rest = mean([difference(one.after, _times(one.before, ratio), one.correlation * turn) for one in pairs])
            return -rest.high if side * bottom.value > 0 else rest.low

        reach = 1.0
        while gap(value + side * reach) < 0 and reach < 1e12:
            reach *= 2
        if gap(far := value + side * reach) < 0:
            return far
        return float(optimize.brentq(gap, value, far)) if gap(value) < 0 else value

    return Interval(1 - value, 1 - limit(1), 1 - limit(-1))


def plain_mean(values: Floats) -> Interval:
    """A t interval, for independent values without bounds. One value alone gets none."""
    mean = float(values.mean())
    if len(values) < 2:
        return Interval(mean, mean, mean)
    margin = float(special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1)) / math.sqrt(len(values))
    return Interval(mean, mean - margin, mean + margin)


def _spread(values: Floats, among: Mask) -> Floats:
    influence = np.zeros(len(among))
    influence[among] = values - values.mean()
    return influence


def _times(interval: Interval, factor: float) -> Interval:
    low, high = sorted((interval.low * factor, interval.high * factor))
    return Interval(interval.value * factor, low, high)
