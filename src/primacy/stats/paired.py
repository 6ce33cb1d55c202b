"""Two runs on the same items: their difference and their ratio, also as a mean over training seeds."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from primacy.stats.agreement import right
from primacy.stats.bias import divergence, measure_bias, slopes
from primacy.stats.intervals import Clusters, Interval, error_rate
from primacy.stats.slots import Picks, third_weights
from primacy.stats.trials import MISSING, Floats, Ints, Mask, Sharing, Trials, sums

BOOTSTRAP = 200

DOUBT = 4  # items that might have been answered differently, although all those in the sample agree

SHARE, SIGNED, ANY = (0.0, 1.0), (-1.0, 1.0), (-math.inf, math.inf)  # bounds


def item_mean(values: Floats, bounds: tuple[float, float] = (0, 1)) -> Interval:
    """The mean of one value an item."""
    number, nothing = np.arange(len(values)), np.full(len(values), MISSING)
    items = Trials(
        item=number, order=number, options=nothing, choice=nothing, slot=nothing, gold=nothing, gold_slot=nothing
    )
    return Clusters(items, shared=False).estimate(values, bounds)


def plain_mean(values: Floats) -> Interval:
    """A t interval, for independent values without bounds. One value alone gets none."""
    mean = float(values.mean())
    if len(values) < 2:
        return Interval(mean, mean, mean)
    margin = float(special.stdtrit(len(values) - 1, 1 - error_rate() / 2) * values.std(ddof=1)) / math.sqrt(len(values))
    return Interval(mean, mean - margin, mean + margin)


def standard_error(differences: Floats) -> float:
    """Of a mean of paired differences, plus one item's worth of doubt, so that a few equal results prove nothing."""
    return math.sqrt(float(np.square(differences - differences.mean()).sum()) + 1) / len(differences)


def clearly_above_zero(differences: Floats, risk: float = 0.05) -> bool:
    """One-sided."""
    critical = float(special.stdtrit(max(len(differences) - 1, 1), 1 - risk))
    return float(differences.mean()) > critical * standard_error(differences)


def difference(first: Interval, second: Interval, correlation: float) -> Interval:
    """`first` less `second`, from their own intervals and how their errors go together (Zou and Donner 2008)."""

    def margin(a: float, b: float) -> float:
        return math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0))

    value = first.value - second.value
    below, above = (
        margin(first.value - first.low, second.high - second.value),
        margin(first.high - first.value, second.value - second.low),
    )
    return Interval(value, value - below, value + above)


def divergence_correlation(first: Ints, second: Ints, options: Ints) -> float:
    """How two SPEMs move together when items are resampled. The slots are [items, draws], negative for no pick."""
    rng, divergences = np.random.default_rng(0), np.zeros((2, BOOTSTRAP))
    for draw in range(BOOTSTRAP):
        items = rng.integers(len(options), size=len(options))
        for size in np.unique(options).tolist():
            group = items[options[items] == size]
            for row, slots in enumerate((first[group], second[group])):
                if picks := np.count_nonzero(slots >= 0):
                    divergences[row, draw] += picks * divergence(np.bincount(slots[slots >= 0], minlength=size) / picks)
    return float(np.asarray(np.corrcoef(divergences))[0, 1]) if divergences.std(axis=1).min() > 1e-12 else 0.0


# Two runs on the same items in the same orders. Each run's own interval is combined with the correlation between their
# errors (Zou and Donner 2008). The correlation allows for items and for shared orders, as the intervals do.


class Linearised(NamedTuple):
    estimate: Interval
    influence: Floats  # each trial's part in its error


class Paired(NamedTuple):
    after: Interval
    before: Interval
    correlation: float  # of their errors


class Figures(NamedTuple):
    """None where no trial bears on it."""

    shift: Linearised | None  # the first third's share less the last's
    spem: Linearised | None
    accuracy: Linearised | None


def figures(trials: Trials, sharing: Sharing, shared: bool, seed: int) -> Figures:
    shift = spem = accuracy = None
    if (picked := trials.slot >= 0).any():
        picks = Picks(trials.picked(), sharing)
        ends = {size: third_weights(size)[0] - third_weights(size)[2] for size in picks.groups}
        shift = Linearised(picks.estimate(ends), _spread(picks.noise(ends), picked))
        gradient = {size: slopes(count) for size, count in picks.counts.items()}
        spem = Linearised(measure_bias(picks, seed).spem, _spread(picks.noise(gradient), picked))
    if (graded := (trials.choice != MISSING) & (trials.gold != MISSING)).any():
        hits = right(trials)[graded].astype(np.float64)
        accuracy = Linearised(Clusters(trials.where(graded), shared).estimate(hits), _spread(hits, graded))
    return Figures(shift, spem, accuracy)


def slot_bias(trials: Trials, picks: Picks, seed: int) -> Linearised:
    """SPEM, where a trial may be no pick or several. A cell's part in the error is put on its first trial."""
    noise = picks.noise({size: slopes(count) for size, count in picks.counts.items()})
    width = int(trials.order.max()) + 1
    cells, picked = (some.item.astype(np.int64) * width + some.order for some in (trials, picks.trials))
    owner = np.searchsorted(cells, picked).clip(max=len(trials) - 1)
    return Linearised(measure_bias(picks, seed).spem, sums(owner, noise - noise.mean(), len(trials)))


class Pairing:
    """For runs whose trials are these, one for one."""

    def __init__(self, trials: Trials, shared: bool) -> None:
        self._clusters, self._items = Clusters(trials, shared), trials.items

    def change(self, after: Linearised | None, before: Linearised | None) -> Interval | None:
        if after is None or before is None:
            return None
        return difference(after.estimate, before.estimate, self.correlation(after, before))

    def removed(self, after: Linearised | None, before: Linearised | None) -> Interval | None:
        if after is None or before is None:
            return None
        return removed(
            [Paired(after.estimate, before.estimate, self.correlation(after, before))], lambda intervals: intervals[0]
        )

    def correlation(self, first: Linearised, second: Linearised) -> float:
        errors = [math.sqrt(self._clusters.variance(figure.influence)) for figure in (first, second)]
        if min(errors) < 1e-12:
            return 0.0
        apart = self._clusters.variance(first.influence / errors[0] - second.influence / errors[1])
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
            rest = mean([difference(pair.after, _times(pair.before, ratio), pair.correlation * turn) for pair in pairs])
            return -rest.high if side * bottom.value > 0 else rest.low

        reach = 1.0
        while gap(value + side * reach) < 0 and reach < 1e12:
            reach *= 2
        if gap(far := value + side * reach) < 0:
            return far
        return float(optimize.brentq(gap, value, far)) if gap(value) < 0 else value

    return Interval(1 - value, 1 - limit(1), 1 - limit(-1))


def _spread(values: Floats, among: Mask) -> Floats:
    influence = np.zeros(len(among))
    influence[among] = values - values.mean()
    return influence


def _times(interval: Interval, factor: float) -> Interval:
    low, high = sorted((interval.low * factor, interval.high * factor))
    return Interval(interval.value * factor, low, high)


# Means over a few training seeds, with intervals that cover the seeds as well as the trials.


def mean_of(parts: Sequence[Interval]) -> Interval:
    """The mean of fixed figures, such as one a data set, whose errors are independent."""
    value, low, high = np.array(parts, dtype=np.float64).T
    mean, below, above = value.mean(), np.linalg.norm(value - low), np.linalg.norm(high - value)
    return Interval(float(mean), float(mean - below / len(parts)), float(mean + above / len(parts)))


def over_seeds(figures: Sequence[Interval]) -> Interval:
    """A t interval, never narrower than the trials alone allow, since a few seeds can agree by chance.

    Each seed must have its own sample of trials. Their error is then part of the spread between the seeds.
    """
    within, between = mean_of(figures), plain_mean(np.array([figure.value for figure in figures]))
    return Interval(within.value, min(within.low, between.low), max(within.high, between.high))


def on_same_text(seeds: Sequence[Interval], bounds: tuple[float, float]) -> Interval:
    """Where the seeds may share their passages or items, that error does not average out. It is added to theirs."""
    value, low, high = np.mean(seeds, axis=0)
    between = plain_mean(np.array([seed.value for seed in seeds])).high - value
    ends = value, value - math.hypot(value - low, between), value + math.hypot(high - value, between)
    return Interval(*np.clip(ends, *bounds).tolist())


def over_seeds_and_sets(figures: Sequence[Interval], sets: int) -> Interval:
    """The same for the mean over some data sets. The figures run through the sets for one seed after another."""
    return over_seeds([mean_of(figures[start : start + sets]) for start in range(0, len(figures), sets)])


# Means and ratios of sizes, which cannot be negative. Their t intervals are taken on the logarithm's scale.


def mean_size(values: Floats) -> Interval:
    mean = float(values.mean())
    return _around(mean, values / mean) if mean > 0 else Interval(0.0, 0.0, 0.0)


def size_ratio(top: Floats, bottom: Floats) -> Interval | None:
    """Of the means of paired values, by the delta method."""
    if not bottom.mean() > 0:
        return None
    if not top.mean() > 0:
        return mean_size(top)
    return _around(float(top.mean() / bottom.mean()), top / top.mean() - bottom / bottom.mean())


def _around(value: float, relative_errors: Floats) -> Interval:
    errors = plain_mean(relative_errors)
    factor = math.exp(errors.high - errors.value)
    return Interval(value, value / factor, value * factor)
