"""How often answers agree: between orders (flips), with the gold (accuracy), and with a candidate (wins)."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from primacy.stats.intervals import Clusters, Interval, error_rate
from primacy.stats.slots import scored, third_weights
from primacy.stats.trials import MISSING, TIE, Floats, Ints, Mask, Trials, sums


class Rate(NamedTuple):
    interval: Interval | None
    items: int


class ShippedComparison(NamedTuple):
    """The shipped order against the average order."""

    items: int
    shipped: Interval
    average: Interval
    difference: Interval


def flip_rate(trials: Trials, shared: bool) -> Rate:
    """The share of an item's pairs of distinct orders that got different answers, averaged over items."""
    paired = _paired(trials.answered())
    if not len(paired):
        return Rate(None, 0)
    return Rate(Clusters(paired, shared, paired.weight, reach=2).estimate(_flips(paired)), paired.items)


def flip_change(after: Trials, before: Trials, shared: bool) -> Interval | None:
    """For two runs whose answered trials are the same, one for one."""
    after, before = _paired(after), _paired(before)
    if not len(after):
        return None
    return Clusters(after, shared, after.weight, reach=2).estimate(_flips(after) - _flips(before), (-1, 1))


def repeat_flip_rate(trials: Trials, shared: bool) -> Rate:
    """The same between repeats of one order."""
    repeated = _repeated(trials.answered())
    if not len(repeated):
        return Rate(None, 0)
    return Rate(Clusters(repeated, shared, repeated.weight).estimate(_repeat_flips(repeated)), repeated.items)


def excess_flip_rate(drawn: Trials, repeated: Trials, shared: bool) -> Interval | None:
    """The flip rate less the noise. `repeated` holds the same trials, and further repeats of some items' trials.

    The repeated items give the excess. The rest correct it by their flips, as far as flips foretell the excess among
    the repeated: fully if there is no noise, and not at all if there is nothing else (a regression estimator).
    """
    paired = _paired(drawn.answered())
    sample = _paired(repeated.answered())
    sample = sample.where(np.isin(sample.item, np.intersect1d(_repeated(sample).item, paired.item)))
    if not len(sample):
        return None
    again = _repeated(sample)
    by_trial = _flips(sample) - again.item_mean(_repeat_flips(again))[sample.item_number]
    if sample.items == paired.items:
        return Clusters(sample, shared, sample.weight, reach=2).estimate(by_trial, (-1, 1))
    flips, is_repeated = _flips(paired), np.isin(np.unique(paired.item), sample.item)
    excess, seen = sample.item_mean(by_trial), paired.item_mean(flips)[is_repeated]
    slope = float(np.clip(np.cov(excess, seen)[0, 1] / seen.var(ddof=1), 0, 1)) if np.ptp(seen) > 1e-9 else 1.0
    residual, rest = excess - slope * seen, np.zeros(paired.items)
    rest[is_repeated] = (residual - residual.mean()) * paired.items / sample.items
    values = slope * flips + residual.mean() + rest[paired.item_number]
    value, low, high = Clusters(paired, shared, paired.weight, reach=2).estimate(values, (-1, 1))
    unseen = Clusters(sample, False).unseen  # so small a sample can miss either noise or order in this share of items
    low, high = value - math.hypot(value - low, slope * unseen), value + math.hypot(high - value, (1 - slope) * unseen)
    return Interval(value, max(low, -1), min(high, 1))


def consistent_items(trials: Trials) -> int:
    """The number of items whose trials all gave one answer."""
    if not len(trials):
        return 0
    return int(np.count_nonzero(np.bincount(np.unique(_keys(trials.item_number, trials)) // _answers(trials)) == 1))


def _paired(answered: Trials) -> Trials:
    return answered.where(answered.orders > 1)


def _repeated(answered: Trials) -> Trials:
    return answered.where(answered.repeats > 1)


def _flips(trials: Trials) -> Floats:
    """For each trial, the chance of another answer in another of its item's orders."""
    part = 1.0 / trials.repeats
    in_own_order = part if trials.repeats.max() == 1 else _alike(trials.cell, trials, part)
    flips: Floats = 1 - (_alike(trials.item_number, trials, part) - in_own_order) / (trials.orders - 1)
    return flips


def _repeat_flips(trials: Trials) -> Floats:
    """For each trial, the share of its repeats that gave another answer."""
    flips: Floats = 1 - (_alike(trials.cell, trials, np.ones(len(trials))) - 1) / (trials.repeats - 1)
    return flips


def _alike(group: Ints, trials: Trials, weight: Floats) -> Floats:
    """For each trial, the weight of the trials in its group that gave its answer, itself included."""
    _, answer = np.unique(_keys(group, trials), return_inverse=True)
    return sums(answer, weight)[answer]


def _keys(group: Ints, trials: Trials) -> Ints:
    return group.astype(np.int64) * _answers(trials) + (trials.choice - TIE)


def _answers(trials: Trials) -> int:
    return max(int(trials.options.max()), int(trials.choice.max()) + 1) + 1  # a tie is an answer too


# Agreement with gold: overall, in every order, by the gold's slot, and in the shipped order.


def accuracy(trials: Trials, shared: bool) -> Interval | None:
    graded = trials.graded()
    return Clusters(graded, shared).estimate(right(graded)) if len(graded) else None


def right(trials: Trials) -> Mask:
    return np.asarray((trials.choice == trials.gold) & (trials.choice != MISSING))


def complete(trials: Trials) -> Trials:
    """The answered trials of the items that got an answer in each of their orders."""
    unanswered = sums(trials.cell, trials.choice != MISSING)[trials.cell] == 0
    return trials.where(sums(trials.item_number, unanswered)[trials.item_number] == 0).answered()


def always_right(graded: Trials) -> Mask:
    """For each item, whether all its trials were right."""
    return np.asarray(sums(graded.item_number, ~right(graded)) == 0)


def accuracy_every_order(trials: Trials, shared: bool) -> Rate:
    graded = complete(trials).graded()
    if not len(graded):
        return Rate(None, 0)
    clusters = Clusters(graded, shared, graded.weight, reach=graded.orders)
    return Rate(clusters.estimate(always_right(graded)[graded.item_number]), graded.items)


def accuracy_by_third(trials: Trials, shared: bool) -> list[Interval] | None:
    """By the third that the gold was in; None unless each third held it."""
    placed = trials.where((trials.choice != MISSING) & (trials.gold_slot >= 0))
    if not len(placed):
        return None
    sizes = np.unique(placed.options).tolist()
    intervals = []
    for third in range(3):
        weight = scored({size: third_weights(size)[third] for size in sizes}, placed.options, placed.gold_slot)
        within = placed.where(weight > 0)
        if not len(within):
            return None
        intervals.append(Clusters(within, shared, weight[weight > 0]).estimate(right(within)))
    return intervals


def accuracy_by_slot(graded: Trials, options: int, shared: bool) -> list[tuple[Interval | None, int]]:
    """For each slot, the accuracy when the gold was there, and the number of trials behind it."""
    within = (graded.where(np.flatnonzero(graded.gold_slot == slot)) for slot in range(options))
    return [(accuracy(trials, shared), len(trials)) for trials in within]


def on_like_items(shipped: Trials, others: Trials) -> tuple[Trials, Trials]:
    """Both sets of trials, cut to the items that they have in common."""
    return shipped.where(np.isin(shipped.item, others.item)), others.where(np.isin(others.item, shipped.item))


def average_order(shipped: Floats, others: Trials, values: Floats | Mask) -> Floats:
    """For each trial in another order, an estimate of its item's mean over all K! orders, given the shipped one's.

    The shipped order gets a weight of 1/K!. These items were chosen for having it, so a plain mean would overrate it.
    """
    weight = np.array([1 / math.factorial(min(size, 20)) for size in range(int(others.options.max()) + 1)])
    mixed: Floats = values + weight[others.options] * (shipped[others.item_number] - values)
    return mixed


def compare_shipped(shipped: Trials, others: Trials, shared: bool) -> ShippedComparison | None:
    """Accuracy in the shipped order and in the average order, given the trials in it and those in other orders."""
    shipped, others = on_like_items(shipped.graded(), others.graded())
    if not len(shipped):
        return None
    as_shipped = shipped.item_mean(right(shipped))
    average = average_order(as_shipped, others, right(others))
    clusters = Clusters(others, shared, others.weight)
    return ShippedComparison(
        shipped.items,
        Clusters(shipped, False, shipped.weight).estimate(right(shipped)),
        clusters.estimate(average),
        clusters.estimate(as_shipped[others.item_number] - average, (-1, 1)),
    )


# A judge's win rates by candidate. A tie is shared equally, and a candidate that an item lacks does not win it.


def wins(answered: Trials, candidate: int) -> Floats:
    tied = (answered.choice == TIE) & (candidate < answered.options)
    return np.asarray((answered.choice == candidate) + tied / np.maximum(answered.options, 1))


def win_rates(answered: Trials, candidates: int, shared: bool) -> list[Interval]:
    """Each candidate's mean over an item's orders, and then over items."""
    clusters = Clusters(answered, shared, answered.weight)
    return [clusters.estimate(wins(answered, candidate)) for candidate in range(candidates)]


def lead(answered: Trials, leader: int, runner_up: int, shared: bool) -> Interval:
    margin = wins(answered, leader) - wins(answered, runner_up)
    return Clusters(answered, shared, answered.weight).estimate(margin, (-1, 1))


def winner(rates: list[float]) -> int | None:
    """The candidate with the highest rate, or None when the leaders are level."""
    best = max(rates, default=0.0)
    leaders = [candidate for candidate, rate in enumerate(rates) if rate > best - 1e-9]
    return leaders[0] if len(leaders) == 1 else None


def like_winners(shipped: Trials, others: Trials, candidates: int) -> tuple[int | None, int | None]:
    """The winner in the shipped order and in the average order, on the items answered in it and in another."""
    shipped, others = on_like_items(shipped.answered(), others.answered())
    if not len(shipped):
        return None, None
    as_shipped, corrected = [], []
    for candidate in range(candidates):
        by_item = shipped.item_mean(wins(shipped, candidate))
        as_shipped.append(float(by_item.mean()))
        corrected.append(float(others.item_mean(average_order(by_item, others, wins(others, candidate))).mean()))
    return winner(as_shipped), winner(corrected)


def accuracy_spread(graded: Trials) -> Interval | None:
    """The standard deviation of accuracy between orders that items share, less what sampling the items adds.

    Without that, a few items an order would make any model's orders look far apart. It is a one-way analysis of
    variance, with an F interval.
    """
    _, order, counts = np.unique(graded.order, return_inverse=True, return_counts=True)
    groups, total, hits = len(counts), len(graded), right(graded).astype(np.float64)
    if groups < 2 or total < 2 * groups:
        return None
    means = sums(order, hits) / counts
    between = float((counts * (means - hits.mean()) ** 2).sum()) / (groups - 1)
    within = float(((hits - means[order]) ** 2).sum()) / (total - groups)
    size = (total - float((counts**2).sum()) / total) / (groups - 1)
    critical = (special.fdtri(groups - 1, total - groups, level) for level in (1 - error_rate() / 2, error_rate() / 2))
    return Interval(*(min(math.sqrt(max(between / f - within, 0) / size), 0.5) for f in (1, *critical)))
