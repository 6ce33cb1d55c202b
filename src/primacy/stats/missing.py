"""Trials with no answer: the most even picks that they could be hiding, and whether they depend on the order."""

import math

import numpy as np
from scipy import special

from primacy.stats.intervals import Clusters, Interval
from primacy.stats.slots import scored, third_weights
from primacy.stats.trials import MISSING, Floats, Ints, Trials

ALPHA = 0.01  # stricter than the verdict's, since it is a second way for one run to raise an alarm
STEPS = 2000  # in which hidden picks are dealt out


def evening(counts: Floats, hidden: int, *, by_third: bool) -> Ints:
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
