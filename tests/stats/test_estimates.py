import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import jensenshannon

from primacy.stats.bias import divergence
from primacy.stats.intervals import Clusters
from primacy.stats.redraws import find_squares, permute_slots, redraw_orders, square_of
from primacy.stats.slots import third_weights
from primacy.stats.trials import Trials
from primacy.tasks.orders import latin_square


def trials_of(item, order, choice=None):
    zeros = np.zeros(len(item), dtype=int)
    choice = zeros if choice is None else choice
    return Trials(item=item, order=order, options=zeros, choice=choice, slot=zeros, gold=zeros, gold_slot=zeros)


@given(st.integers(1, 200))
def test_thirds_split_every_slot_and_are_equally_large(options):
    weights = third_weights(options)
    assert weights.sum(axis=0) == pytest.approx(np.ones(options))
    assert weights.sum(axis=1) == pytest.approx([options / 3] * 3)


@given(st.lists(st.integers(0, 50), min_size=2, max_size=80).filter(any))
def test_the_divergence_is_the_square_of_scipys_distance(counts):
    shares = np.array(counts) / sum(counts)
    expected = 0 if len(set(counts)) == 1 else jensenshannon(shares, np.ones(len(counts))) ** 2
    assert divergence(shares) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("right", [0, 100, 1000, 1990, 2000])
def test_independent_trials_get_the_exact_binomial_interval(right):
    interval = Clusters(trials_of(np.arange(2000), np.arange(2000)), False).estimate(np.arange(2000) < right)
    assert interval[1:] == pytest.approx(tuple(stats.binomtest(right, 2000).proportion_ci()), abs=1e-4)


def test_a_figure_that_depends_on_the_order_alone_has_the_orders_as_its_sample():
    trials = trials_of(np.arange(6000), np.arange(6000) % 60)
    interval = Clusters(trials, True).estimate(trials.order < 30)
    assert interval[1:] == pytest.approx(tuple(stats.binomtest(30, 60).proportion_ci()), abs=0.01)


@pytest.mark.parametrize("counts", [(1, 2, 3, 0, 0), (1, 2, 3, 4)])
def test_permuting_slots_gives_every_arrangement_equally_often(counts):
    slot = np.repeat(np.arange(len(counts)), counts)
    draws = permute_slots(np.zeros_like(slot), slot, len(counts), 6000, np.random.default_rng(0))
    seen = Counter(map(tuple, draws.tolist()))
    assert set(seen) == set(itertools.permutations(counts))
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


@pytest.mark.parametrize(("clusters", "picks"), [(50, 2), (20, 19), (5000, 2)])
def test_permuted_counts_have_the_hypergeometric_variance(clusters, picks):
    cluster, slot = np.divmod(np.arange(clusters * picks), picks)
    draws = permute_slots(cluster, slot, 20, 2000, np.random.default_rng(0))
    assert draws.sum(axis=1) == pytest.approx(clusters * picks)
    assert draws.var() == pytest.approx(clusters * picks / 20 * (1 - picks / 20), rel=0.05)


def test_squares_are_redrawn_as_the_design_draws_them():
    rng = np.random.default_rng(0)
    row, choice = np.arange(4), np.array([0, 0, 1, 2])
    square = square_of(dict(enumerate(latin_square(4, rng))))
    ours = redraw_orders(trials_of(row, row, choice), 4, [square], 4000, rng)
    slots = (
        [order.index(option) for order, option in zip(latin_square(4, rng), choice, strict=True)] for _ in range(4000)
    )
    designs = [np.bincount(picked, minlength=4) for picked in slots]
    first, second = (Counter(map(tuple, np.asarray(draws).tolist())) for draws in (ours, designs))
    assert set(first) == set(second)
    assert stats.chi2_contingency([[first[key], second[key]] for key in first]).pvalue > 0.001


@given(st.integers(8, 30), st.integers(0, 1000))
def test_squares_are_found_among_other_orders(options, seed):
    rng = np.random.default_rng(seed)
    squares = [latin_square(options, rng) for _ in range(3)]
    orders = [*itertools.chain(*squares), tuple(rng.permutation(options).tolist())]
    recovered = find_squares(dict(zip(rng.permutation(len(orders)).tolist(), orders, strict=True)))
    assert {frozenset(map(tuple, square.rows.tolist())) for square in recovered} == set(map(frozenset, squares))
