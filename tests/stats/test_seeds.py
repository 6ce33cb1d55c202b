"""Intervals over training seeds, against Fieller's closed form and simulated truths."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from primacy.stats.intervals import Interval
from primacy.stats.paired import Paired, over_seeds, over_seeds_and_sets, removed


def pairs(after, before, margin):
    around = [[Interval(value, value - margin, value + margin) for value in side] for side in (after, before)]
    return [Paired(*two, 0.0) for two in zip(*around, strict=True)]


@pytest.mark.parametrize("sign", [1, -1])
def test_without_error_in_the_trials_it_is_fiellers_interval(sign):
    after, before = sign * np.array([0.3, 0.5, 0.35, 0.2]), sign * np.array([1.0, 1.2, 0.9, 0.95])
    (a, b), spread = (after.mean(), before.mean()), np.cov(after, before) / 4 * stats.t.ppf(0.975, 3) ** 2
    low, high = sorted(np.roots([b * b - spread[1, 1], -2 * (a * b - spread[0, 1]), a * a - spread[0, 0]]))
    assert removed(pairs(after, before, 0), over_seeds) == pytest.approx((1 - a / b, 1 - high, 1 - low))


def test_a_baseline_that_may_be_zero_gives_no_ratio():
    assert removed(pairs([0.1, 0.1, 0.1], [0.1, 0.5, 0.9], 0), over_seeds) is None


@pytest.mark.parametrize(("by_seed", "by_trials"), [(0.15, 0.02), (0.0, 0.15), (0.1, 0.1)])
def test_three_seeds_on_two_sets_cover_the_truth(by_seed, by_trials):
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        truths = np.array([[0.2, 0.6], [0.5, 1.5]])[:, None] + rng.normal(0, by_seed, (2, 3, 1))
        after, before = (truths + rng.normal(0, by_trials, (2, 3, 2))).reshape(2, -1)
        if share := removed(pairs(after, before, 1.96 * by_trials), partial(over_seeds_and_sets, sets=2)):
            covered.append(share.low <= 0.6 <= share.high)
    assert len(covered) > 190 and np.mean(covered) >= 0.92
