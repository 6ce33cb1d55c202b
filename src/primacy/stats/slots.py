"""Where the choices fell: shares by slot and by third, with intervals that allow for the design's balance."""

from collections.abc import Mapping

import numpy as np

from primacy.stats.intervals import Clusters, Interval
from primacy.stats.trials import Floats, Ints, Sharing, Square, Trials, sums

Scores = Mapping[int, Floats]
"""For each number of options, a score for each slot."""


def third_weights(options: int) -> Floats:
    """[3, slots]: the part of each slot that lies in each third."""
    slot, third = 3 * np.arange(options), options * np.arange(3)[:, None]  # in thirds of a slot, to stay exact
    overlap: Floats = np.maximum(np.minimum(slot + 3, third + options) - np.maximum(slot, third), 0) / 3
    return overlap


def scored(scores: Scores, options: Ints, slot: Ints) -> Floats:
    """The score of each trial's slot."""
    start = np.zeros(max(scores) + 1, dtype=np.int64)
    start[list(scores)] = np.cumsum([0, *scores])[:-1]
    return np.concatenate(list(scores.values()))[slot if len(scores) == 1 else start[options] + slot]


class Picks:
    """The trials that picked a slot, at least one."""

    def __init__(self, trials: Trials, sharing: Sharing) -> None:
        self.trials, self.sharing = trials, sharing
        self.groups = dict(trials.by_options())
        self.counts = {size: np.bincount(group.slot, minlength=size) for size, group in self.groups.items()}
        self.clusters = Clusters(trials, sharing is not None)
        self._balance = self._balanced_squares()

    def thirds(self) -> list[Interval]:
        return [self.estimate({size: third_weights(size)[third] for size in self.groups}) for third in range(3)]

    def shares(self) -> list[Interval]:
        """The share of each slot, where all the items have as many options."""
        (size,) = self.groups
        return [self.estimate({size: (np.arange(size) == slot).astype(np.float64)}) for slot in range(size)]

    def estimate(self, scores: Scores) -> Interval:
        """The mean score of the picked slots."""
        every = np.concatenate(list(scores.values()))
        values = scored(scores, self.trials.options, self.trials.slot)
        return self.clusters.estimate(values, (float(every.min()), float(every.max())), self._explained(scores))

    def noise(self, scores: Scores) -> Floats:
        """Each trial's score, less the part that cancels by design."""
        values, explained = scored(scores, self.trials.options, self.trials.slot), self._explained(scores)
        return values if explained is None else values - explained

    def _explained(self, scores: Scores) -> Floats | None:
        """The part of each trial's score that comes from liking some options, which cancels over a whole square."""
        if not self._balance:
            return None
        by_order = np.zeros(int(self.trials.order.max()) + 1)
        for square, liking in self._balance:
            by_order[square.orders] = (liking * scores[liking.shape[1]]).sum(axis=1)
        return by_order[self.trials.order]

    def _balanced_squares(self) -> list[tuple[Square, Floats]]:
        """Each square shown whole, with [rows, slots]: how far the option there is chosen above chance.

        A row's entries are scaled by the square's mean count over its own, so that they sum to zero over the trials.
        """
        if not self.sharing:
            return []
        uses = np.bincount(self.trials.order, minlength=max(int(each.orders.max()) for each in self.sharing) + 1)
        liking = {
            size: sums(group.choice, np.ones(len(group)), size) / len(group) - 1 / size
            for size, group in self.groups.items()
        }
        return [
            (square, liking[len(count)][square.rows] * (count.mean() / count)[:, None])
            for square in self.sharing
            if len(count := uses[square.orders]) == square.rows.shape[1] and count.all()
        ]
