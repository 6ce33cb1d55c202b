"""Measures of a ranking, which may be partial, and of a selection."""

import itertools
import math
from collections.abc import Collection, Sequence

import numpy as np

from primacy.stats.trials import Floats

DEPTH = 10
EXACT_UP_TO = 8  # options, for Kemeny's ranking


def ndcg(ranking: Sequence[int], grades: Sequence[float]) -> float:
    """At `DEPTH`, with trec_eval's linear gains. An option that was not ranked gains nothing."""

    def gain(ordered: Sequence[float]) -> float:
        return sum(grade / math.log2(place + 2) for place, grade in enumerate(ordered[:DEPTH]))

    ideal = gain(sorted(grades, reverse=True))
    return gain([grades[option] for option in ranking]) / ideal if ideal else 0.0


def ranks(ranking: Sequence[int], options: int) -> Floats:
    """By option, from 1. Those left out share the places that remain, so that the order shown has no say."""
    places = np.full(options, (len(ranking) + 1 + options) / 2)
    places[list(ranking)] = np.arange(1, len(ranking) + 1)
    return places


def kendall_distance(first: Floats, second: Floats) -> float:
    """The share of pairs that two lists of ranks put the other way round, among those that either tells apart.

    A pair that only one tells apart counts half (Fagin et al. 2006).
    """
    told = np.flatnonzero((first < first.max()) | (second < second.max()))  # the rest are level in both
    a, b = (np.sign(places[told, None] - places) for places in (first, second))
    once = np.where(np.isin(np.arange(len(first)), told), 0.5, 1.0)  # a pair of two such options is met twice
    pairs = float((((a != 0) | (b != 0)) * once).sum())
    return float((np.abs(a - b) / 2 * once).sum()) / pairs if pairs else 0.0


def borda(places: Floats) -> list[int]:
    """The options by their mean rank. `places` is [rankings, options], and the first ranking settles level ones."""
    return list(np.lexsort((places[0], places.sum(axis=0))).tolist())


def kemeny(places: Floats) -> list[int]:
    """The ranking with the fewest pairs against these. On a long list, one that no move of one option improves."""
    ranking = borda(places)
    against = (places[:, :, None] > places[:, None, :]).sum(axis=0)  # [a, b]: the rankings that put b before a
    if len(ranking) <= EXACT_UP_TO:
        tries, (first, second) = np.array(list(itertools.permutations(ranking))), np.triu_indices(len(ranking), 1)
        return list(tries[against[tries[:, first], tries[:, second]].sum(axis=1).argmin()].tolist())
    before = None
    while ranking != before:
        before = list(ranking)
        for option in before:
            ranking.pop(at := ranking.index(option))
            costs = np.append(0, np.cumsum(against[ranking, option] - against[option, ranking]))  # by its new place
            ranking.insert(at if costs[at] == costs.min() else int(costs.argmin()), option)
    return ranking


def f1(chosen: Collection[float], right: Collection[float]) -> float:
    """Choosing none where none is right scores 1."""
    return 2 * len(set(chosen) & set(right)) / (len(chosen) + len(right)) if chosen or right else 1.0
