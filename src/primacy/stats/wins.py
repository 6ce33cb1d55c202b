"""A judge's win rates by candidate. A tie is shared equally, and a candidate that an item lacks does not win it."""

import numpy as np

from primacy.stats.accuracy import average_order, on_like_items
from primacy.stats.intervals import Clusters, Interval
from primacy.stats.trials import TIE, Floats, Trials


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
        own = shipped.item_mean(wins(shipped, candidate))
        as_shipped.append(float(own.mean()))
        corrected.append(float(others.item_mean(average_order(own, others, wins(others, candidate))).mean()))
    return winner(as_shipped), winner(corrected)
