"""Where the choices fell: shares by slot and by third, and what trials with no answer could be hiding."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace

import numpy as np
from scipy import special

from primacy.stats.intervals import Clusters, Interval
from primacy.stats.trials import MISSING, Floats, Ints, Sharing, Square, Trials, sums

Scores = Mapping[int, Floats]
"""For each number of options, a score for each slot."""

ALPHA = 0.01  # stricter than the verdict's, since it is a second way for one run to raise an alarm
STEPS = 2000  # in which hidden picks are dealt out

PARTS = 240  # that a summary is counted in
MOST_PARTS = 2_000_000  # of all the trials that share their choice between options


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
        uses = np.bincount(self.trials.order, minlength=max(int(square.orders.max()) for square in self.sharing) + 1)
        liking = {
            size: sums(group.choice, np.ones(len(group)), size) / len(group) - 1 / size
            for size, group in self.groups.items()
        }
        return [
            (square, liking[len(count)][square.rows] * (count.mean() / count)[:, None])
            for square in self.sharing
            if len(count := uses[square.orders]) == square.rows.shape[1] and count.all()
        ]


# Trials with no answer: the most even picks that they could be hiding, and whether they depend on the order.


def evenest_slots(counts: Floats, hidden: int, *, by_third: bool) -> Ints:
    """A slot for each hidden pick, so as to leave the counts as even as can be: the slots', or first the thirds'."""
    counts, weights, slots = counts.astype(np.float64), third_weights(len(counts)), list[int]()
    step = math.ceil(hidden / STEPS)
    while len(slots) < hidden:
        crowding = counts + (weights.T @ (weights @ counts) * len(counts) if by_third else 0)
        counts[emptiest := int(crowding.argmin())] += step
        slots += [emptiest] * step
    return np.array(slots[:hidden], dtype=np.int64)


def failure_by_third(trials: Trials, slot: Ints, shared: bool) -> list[Interval] | None:
    """How often a trial fails when a known option lies in each third, if that clearly differs; `slot` is its place."""
    known = (slot >= 0) & trials.opens_cell
    trials, slot = trials.where(known), slot[known]
    failed = trials.choice == MISSING
    if failed.all() or not failed.any():
        return None
    sizes, clusters = np.unique(trials.options).tolist(), Clusters(trials, shared)
    parts = [scored({size: third_weights(size)[third] for size in sizes}, trials.options, slot) for third in range(3)]
    if not all(part.any() for part in parts):
        return None

    def differs(part: Floats) -> bool:
        together = (failed - failed.mean()) * (part - part.mean())
        # A few failures can all miss one third by chance, and would then seem to have no variance.
        variance = max(clusters.variance(together), failed.var() * part.var() / len(trials))
        return bool(part.var() > 1e-12 and abs(together.mean()) > -special.ndtri(ALPHA / 6) * math.sqrt(variance))

    if not any(map(differs, parts)):
        return None
    return [Clusters(trials.where(part > 0), shared, part[part > 0]).estimate(failed[part > 0]) for part in parts]


# Each article's share of a summary, in a form that the statistics of choices can take.


def shares_of(scores: Floats) -> Floats:
    """Along the last axis: each score's excess over the median, as a share of all the excess.

    Unrelated texts already score about 0.8, so shares of the plain sum would be even whatever the summary held. Where
    none is above the median, those at it share equally.
    """
    excess = np.maximum(scores - (middle := np.median(scores, axis=-1, keepdims=True)), 0)
    excess = np.where(excess.any(-1, keepdims=True), excess, scores >= middle)
    return np.asarray(excess / excess.sum(-1, keepdims=True))


def in_parts(trials: Trials, scores: Floats, orders: Ints) -> Trials:
    """Each trial as `PARTS` choices, divided among its options as their shares are. The arrays are [trials, options].

    The parts of a trial belong to its item, which the test and the intervals keep whole, so they add no false
    certainty. The rounding goes by option, and so favours no slot.
    """
    counts = np.diff(np.rint(PARTS * shares_of(scores).cumsum(1)).astype(np.int64), axis=1, prepend=0).ravel()
    trial, option = (np.repeat(index.ravel(), counts) for index in np.indices(scores.shape))
    return _parts(trials, trial, option, orders.argsort(1)[trial, option])


def in_equal_parts(trials: Trials, credited: Ints, option: Ints, slot: Ints) -> Trials:
    """The same where each trial's choice is shared equally by `credited` options, which follow, trial after trial.

    There are as few parts as share out exactly, or as fit. Any rounding starts at a point that goes by the item.
    """
    parts = min(math.lcm(*np.unique(credited).tolist()), PARTS, max(MOST_PARTS // len(trials), 1))
    trial = np.repeat(np.arange(len(trials)), credited)
    rank = np.arange(len(trial)) - np.repeat(credited.cumsum() - credited, credited)
    start = np.random.default_rng(0).random(int(trials.item.max()) + 1)[trials.item[trial]]
    before, after = (np.floor(start + parts * done / credited[trial]).astype(np.int64) for done in (rank, rank + 1))
    return _parts(trials, *(np.repeat(column, after - before) for column in (trial, option, slot)))


def _parts(trials: Trials, trial: Ints, option: Ints, slot: Ints) -> Trials:
    parts = Trials(**{field.name: getattr(trials, field.name)[trial] for field in fields(trials)})
    return replace(parts, choice=option, slot=slot)
