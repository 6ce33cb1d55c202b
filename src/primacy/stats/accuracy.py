"""Agreement with gold: overall, in every order, by the gold's slot, and in the shipped order."""

import math
from typing import NamedTuple

import numpy as np

from primacy.stats.flips import Rate
from primacy.stats.intervals import Clusters, Interval
from primacy.stats.slots import scored, third_weights
from primacy.stats.trials import MISSING, Floats, Mask, Trials, sums


class Comparison(NamedTuple):
    """The shipped order against the average order."""

    items: int
    shipped: Interval
    average: Interval
    difference: Interval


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


def compare_shipped(shipped: Trials, others: Trials, shared: bool) -> Comparison | None:
    """Accuracy in the shipped order and in the average order, given the trials in it and those in other orders."""
    shipped, others = on_like_items(shipped.graded(), others.graded())
    if not len(shipped):
        return None
    own = shipped.item_mean(right(shipped))
    average = average_order(own, others, right(others))
    clusters = Clusters(others, shared, others.weight)
    return Comparison(
        shipped.items,
        Clusters(shipped, False, shipped.weight).estimate(right(shipped)),
        clusters.estimate(average),
        clusters.estimate(own[others.item_number] - average, (-1, 1)),
    )
