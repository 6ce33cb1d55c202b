"""How often an item's answer changes: between its orders, and between repeats of one order."""

import math
from typing import NamedTuple

import numpy as np

from primacy.stats.intervals import Clusters, Interval
from primacy.stats.trials import TIE, Floats, Ints, Trials, sums


class Rate(NamedTuple):
    interval: Interval | None
    items: int


def flip_rate(trials: Trials, shared: bool) -> Rate:
    """The share of an item's pairs of distinct orders that got different answers, averaged over items."""
    paired = _paired(trials.answered())
    if not len(paired):
        return Rate(None, 0)
    return Rate(Clusters(paired, shared, paired.weight, reach=2).estimate(_flips(paired)), paired.items)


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
    own = _flips(sample) - again.item_mean(_repeat_flips(again))[sample.item_number]
    if sample.items == paired.items:
        return Clusters(sample, shared, sample.weight, reach=2).estimate(own, (-1, 1))
    flips, is_repeated = _flips(paired), np.isin(np.unique(paired.item), sample.item)
    excess, seen = sample.item_mean(own), paired.item_mean(flips)[is_repeated]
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
    return int(trials.options.max()) + 1  # a tie is an answer too
