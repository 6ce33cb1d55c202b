"""Paired comparisons, against closed forms and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from primacy.stats import paired
from primacy.stats.intervals import Interval


@pytest.mark.parametrize("items", [30, 500])
def test_the_interval_of_a_paired_change_covers_the_truth(items):
    rng = np.random.default_rng(0)
    draws = (rng.choice([-1.0, 0, 1], items, p=[0.05, 0.8, 0.15]) for _ in range(300))
    intervals = [paired.item_mean(draw, (-1, 1)) for draw in draws]
    assert np.mean([interval.low <= 0.1 <= interval.high for interval in intervals]) >= 0.92


@given(st.lists(st.sampled_from([-1.0, -0.5, 0.0, 0.5, 1.0]), min_size=2, max_size=40))
def test_reversing_a_comparison_mirrors_it(values):
    forward, backward = (paired.item_mean(sign * np.array(values), (-1, 1)) for sign in (1, -1))
    assert (forward.value, forward.low, forward.high) == pytest.approx((-backward.value, -backward.high, -backward.low))


def test_on_many_items_the_standard_error_is_the_usual_one_and_only_many_wins_are_clear():
    values = np.random.default_rng(0).choice([-1.0, 0, 1], 2000)
    assert paired.standard_error(values) == pytest.approx(stats.sem(values), rel=1e-2)
    one_win, many_wins = np.array([1.0, 0, 0, 0]), np.tile([1.0, 0, 0, 0], 10)
    assert [paired.clearly_above_zero(wins) for wins in (one_win, many_wins, -many_wins)] == [False, True, False]


@pytest.mark.parametrize(("correlation", "margin"), [(0, 5), (1, 1), (-1, 7)])
def test_the_margin_of_a_difference_follows_the_law_of_cosines(correlation, margin):
    change = paired.difference(Interval(10, 7, 13), Interval(4, 0, 8), correlation)
    assert change == pytest.approx((6, 6 - margin, 6 + margin))
