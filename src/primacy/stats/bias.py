"""The test of "no slot is favoured", SPEM, and the smallest bias that a run could detect.

The test and SPEM both compare the counts by slot with re-drawn counts.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from primacy.stats.intervals import ALPHA, Interval, Verdict, error_rate
from primacy.stats.redraws import draws_for, permute_slots, redraw_orders
from primacy.stats.slots import Picks, third_weights
from primacy.stats.trials import Floats, Ints

TOLERANCE = 0.05  # how near 1/3 every third's interval must lie for "no bias found"
EFFECT_SHARE = 0.4

Counts = Mapping[int, Floats]
"""For each number of options, counts by slot: [slots], or [draws, slots]."""

POWER_Z = 0.8416  # 80%
# Critical values in standard errors. Beyond two options the test also looks at the other thirds and at single slots.
PAIR_Z, LIST_Z = 1.96, 2.46


class Bias(NamedTuple):
    p_value: float
    raw: float  # SPEM before its floor is taken off
    spem: Interval


def measure_bias(picks: Picks, seed: int, fewest_draws: int = 0) -> Bias:
    """Test against each way of re-drawing that applies, and keep the larger p-value.

    At one of several looks the p-value is scaled by that look's part of the 5%, so it is always held against 5%.
    """
    fewest_draws = max(fewest_draws, math.ceil(5 / error_rate()))
    rng = np.random.default_rng([abs(seed), 0, 1])  # a stream that no design draws its orders from
    observed = _statistics({size: count[None].astype(np.float64) for size, count in picks.counts.items()})
    nulls = []
    for redraw in (_by_item,) if picks.sharing is None else (_by_item, _by_order):
        batches = [_statistics(redraw(picks, rng))]
        while sum(batch.shape[1] for batch in batches) < fewest_draws:
            batches.append(_statistics(redraw(picks, rng)))
        nulls.append(np.concatenate(batches, axis=1))
    raw = float(observed[0, 0])
    p_value = min(max(_min_p(observed, null) for null in nulls) * (ALPHA / error_rate()), 1.0)
    return Bias(p_value, raw, _spem(picks, raw, [null[0] for null in nulls]))


def verdict(p_value: float | None, thirds: list[Interval]) -> Verdict:
    if p_value is None:
        return "inconclusive"
    if p_value <= ALPHA:
        return "biased"
    level = all(third.low >= 1 / 3 - TOLERANCE and third.high <= 1 / 3 + TOLERANCE for third in thirds)
    return "no_bias_found" if level else "inconclusive"


def divergence(shares: Floats) -> Floats:
    """The Jensen-Shannon divergence from uniform along the last axis, in nats."""
    size = shares.shape[-1]
    mixed = special.entr((shares + 1 / size) / 2).sum(axis=-1)
    result: Floats = np.maximum(mixed - (special.entr(shares).sum(axis=-1) + math.log(size)) / 2, 0)
    return result


def _by_item(picks: Picks, rng: np.random.Generator) -> Counts:
    draws = draws_for(0, max(picks.groups))
    return {
        size: permute_slots(group.item_number, group.slot, size, draws, rng) for size, group in picks.groups.items()
    }


def _by_order(picks: Picks, rng: np.random.Generator) -> Counts:
    squares = picks.sharing or ()
    in_use = np.count_nonzero(np.bincount(picks.trials.order))
    draws = draws_for(min(len(picks.trials), int(in_use) * max(picks.groups)), max(picks.groups))
    return {
        size: redraw_orders(group, size, [square for square in squares if square.rows.shape[1] == size], draws, rng)
        for size, group in picks.groups.items()
    }


def _statistics(counts: Counts) -> Floats:
    """[2, draws]: the divergence, which finds a spike in one slot, and the thirds' spread, which finds a trend."""
    totals = {size: count.sum(axis=1) for size, count in counts.items()}
    total = sum(totals.values())
    spiked = sum(totals[size] * divergence(count / totals[size][:, None]) for size, count in counts.items())
    thirds = sum(third_weights(size) @ count.T for size, count in counts.items())
    return np.stack([np.asarray(spiked / total), np.square(thirds / total - 1 / 3).sum(axis=0)])


def _min_p(observed: Floats, null: Floats) -> float:
    """The share of draws, the observed among them, whose more extreme statistic is as extreme as the observed one."""
    ranks = np.minimum(*(_at_least(values) for values in np.concatenate([observed, null], axis=1)))
    return float(np.mean(ranks <= ranks[0]))


def _at_least(values: Floats) -> Ints:
    """For each value, how many are as large. Values that differ only by rounding are equal."""
    return len(values) - np.searchsorted(np.sort(values), values - 1e-13)


def _spem(picks: Picks, raw: float, nulls: list[Floats]) -> Interval:
    """The divergence less its floor, with an interval for the true divergence.

    The floor is the sampling bias of a fair chooser, and overstates that of a biased one. So the lower end takes off
    the largest floor, and the upper end no more than the bias that the observed shares imply.
    """
    total, unseen = len(picks.trials), picks.clusters.unseen
    shares = {size: count / count.sum() for size, count in picks.counts.items()}
    floor = float(nulls[-1].mean())
    ceiling = max(float(np.quantile(null, 1 - error_rate() / 2)) for null in nulls)
    implied = sum(float(((p > 0) * (1 - p) / (size * p + 1)).sum()) for size, p in shares.items()) / (4 * total)
    # The error along the bias itself, one of the K - 1 directions, is left to the margin below.
    implied = min(floor, implied) * (1 - 1 / max(max(shares) - 1, 1))

    # The delta method, on the scale of the square root, where the error hardly depends on the divergence.
    slope = picks.estimate({size: slopes(count) for size, count in picks.counts.items()})
    scale = 0.5 / math.sqrt(raw) if raw > 1e-12 else 0.0
    down, up = scale * (slope.value - slope.low), scale * (slope.high - slope.value)
    excess = raw - ceiling
    low = (math.sqrt(down**2 + excess) - down) ** 2 if excess > 0 else excess
    high = raw - implied + up**2 + math.hypot(2 * up * math.sqrt(raw), ceiling - floor)

    # Clusters that the sample missed could be spread evenly, or all in the commonest slot.
    flatter = sharper = most = 0.0
    for size, p in shares.items():
        weight, peak = picks.counts[size].sum() / total, np.arange(size) == p.argmax()
        flatter += weight * float(divergence((1 - unseen) * p + unseen / size))
        sharper += weight * float(divergence((1 - unseen) * p + unseen * peak))
        most += weight * float(divergence(peak.astype(np.float64)))
    value = raw - floor
    return Interval(value, float(min(low, flatter, value)), float(max(min(max(high, sharper - implied), most), value)))


def slopes(counts: Ints) -> Floats:
    """The divergence's derivative in each slot's share. An empty slot, where it is infinite, gets half a count."""
    share = np.maximum(counts, 0.5) / counts.sum()
    gradient: Floats = np.log(2 * share / (share + 1 / len(counts))) / 2
    return gradient


def follows_slots(items: Iterable[Sequence[tuple[Sequence[int], int]]]) -> bool:
    """Whether answers follow the slots, given only the orders that each item happened to be shown in.

    Each item is its trials, as (order, choice). Nothing is assumed of how the orders were drawn. If order did not
    matter, an item's choices could be dealt among its orders in any way. So each choice's third is set against the
    thirds that the same option has in all the item's orders, and the items' sums must average 0.
    """
    total, squares = np.zeros(3), np.zeros(3)
    for trials in items:
        orders, choices = zip(*trials, strict=True)
        if len(set(choices)) > 1:
            thirds = third_weights(len(orders[0]))[:, np.argsort(orders, axis=1)]  # [third, trial, option]
            moved = thirds[:, range(len(choices)), choices].sum(1) - thirds.mean(1)[:, choices].sum(1)
            total, squares = total + moved, squares + moved**2
    return bool((np.abs(total) > -special.ndtri(ALPHA / 6) * np.sqrt(squares) + 1e-9).any())


def detectable_first_third(options: int, items: int, orders: int) -> float | None:
    """The least share of choices in the first third that the test finds 80% of the time; None if no share would do.

    With two options it is the first slot's rate. The chooser is taken to pick at random but for that bias, so this is
    a guide: a model that mostly ignores order shows a bias sooner, and one with quirks for whole orders later.
    """
    if options < 2 or orders < 1 or items < 6:  # five items can all agree by chance more often than 5%
        return None
    trials = items * min(orders, math.factorial(min(options, 20)))
    score = np.array([1.0, 0.0]) if options == 2 else third_weights(options)[0]
    # Slot shares [steps, slots], from uniform to all in the first third.
    pull = np.linspace(0, 1, 2001)[:, None]
    shares = (1 - pull) / options + pull * score / score.sum()
    mean = shares @ score
    spread = np.sqrt(np.maximum(shares @ score**2 - mean**2, 0))
    # The re-draws keep an item's picks together, so a bias widens them too.
    together = (trials / items - 1) * (np.square(shares).sum(axis=1) * options - 1) / (options - 1)
    critical = (PAIR_Z if options == 2 else LIST_Z) * spread[0] * np.sqrt(1 + np.maximum(together, 0))
    detected = mean - mean[0] >= (critical + POWER_Z * spread) / math.sqrt(trials) + 0.5 / trials
    return float(mean[detected.argmax()]) if detected.any() else None
