import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau
from sklearn.metrics import f1_score, ndcg_score

from primacy.stats.rankings import f1, kendall_distance, ndcg, ranks

SIZES = st.shared(st.integers(2, 25))
RANKINGS = SIZES.flatmap(lambda size: st.permutations(range(size)))
GRADES = SIZES.flatmap(lambda size: st.lists(st.integers(0, 3), min_size=size, max_size=size))


@given(RANKINGS, GRADES)
def test_ndcg_equals_scikit_learns(ranking, grades):
    assert ndcg(ranking, grades) == pytest.approx(ndcg_score([grades], [-np.argsort(ranking)], k=10))


@given(RANKINGS, RANKINGS)
def test_the_distance_of_whole_rankings_follows_from_kendalls_tau(first, second):
    first, second = (ranks(ranking, len(ranking)) for ranking in (first, second))
    assert kendall_distance(first, second) == pytest.approx((1 - kendalltau(first, second).statistic) / 2, abs=1e-9)


def test_partial_rankings_differ_only_in_the_pairs_that_they_tell_apart():
    assert kendall_distance(ranks([2], 4), ranks([2], 4)) == 0
    # Of five pairs, 0 and 1 are the other way round, and four are told apart by one ranking alone.
    assert kendall_distance(ranks([0], 4), ranks([1], 4)) == pytest.approx(3 / 5)


@given(st.sets(st.integers(0, 7)), st.sets(st.integers(0, 7)))
def test_f1_equals_scikit_learns(chosen, right):
    marked = ([option in options for option in range(8)] for options in (right, chosen))
    assert f1(chosen, right) == pytest.approx(f1_score(*marked, zero_division=1))
