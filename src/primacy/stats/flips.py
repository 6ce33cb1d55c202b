"""How often an item's answer changes: between its orders, and between repeats of one order."""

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


def excess_flip_rate(trials: Trials, shared: bool) -> Interval | None:
    """The flip rate less the repeat flip rate, on the items that have both."""
    paired = _paired(trials.answered())
    repeated = _repeated(paired)
    if not len(repeated):
        return None
    both = paired.where(np.isin(paired.item, repeated.item))
    noise = repeated.item_mean(_repeat_flips(repeated))[both.item_number]
    return Clusters(both, shared, both.weight, reach=2).estimate(_flips(both) - noise, (-1, 1))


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
