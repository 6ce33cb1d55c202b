"""Firth's regression, its diagnostics and Holm's correction, against closed forms and another implementation."""

import numpy as np
import pytest
from firthmodels import FirthLogisticRegression
from hypothesis import given
from hypothesis import strategies as st

from primacy.stats.regression import design_of, firth, holm, inflation, redundant, separation


def columns(**named):
    return {name: np.array(values, float).reshape(len(values), -1) for name, values in named.items()}


@pytest.mark.parametrize("table", [(5, 0, 0, 7), (3, 0, 4, 6), (9, 2, 4, 6)])
def test_a_two_by_two_table_gives_the_odds_ratio_with_a_half_added(table):
    a, b, c, d = table
    exposed, outcome = np.repeat([1, 1, 0, 0], table), np.repeat([True, False, True, False], table)
    intercept, slope = firth(design_of(columns(x=exposed), len(outcome)), outcome)
    assert intercept.interval.value == pytest.approx(np.log((c + 0.5) / (d + 0.5)), abs=1e-6)
    assert slope.interval.value == pytest.approx(np.log((a + 0.5) * (d + 0.5) / (b + 0.5) / (c + 0.5)), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("split", [True, False])
def test_estimates_intervals_and_tests_match_firthmodels(seed, split):
    rng = np.random.default_rng(seed)
    predictors = columns(size=rng.uniform(8, 11, 40), accuracy=rng.random(40), family=rng.random(40) < 0.4)
    outcome = predictors["size"][:, 0] + (0 if split else rng.logistic(size=40)) > 9.5
    design = design_of(predictors, 40)
    ours = firth(design, outcome)
    theirs = FirthLogisticRegression(fit_intercept=False, max_iter=500).fit(design, outcome).lrt()
    assert [coefficient.interval.value for coefficient in ours] == pytest.approx(theirs.coef_, abs=1e-3)
    assert [coefficient.p_value for coefficient in ours] == pytest.approx(theirs.lrt_pvalues_, abs=1e-4)
    ends = theirs.conf_int(method="pl", max_iter=500)
    # Under separation the profile has several peaks far out, and neither is sure of the highest. These two are inner.
    sure = ([0, 1], [1, 0]) if split else ...
    assert np.array([fit.interval[1:] for fit in ours])[sure] == pytest.approx(ends[sure], rel=2e-3, abs=2e-3)
    assert separation(predictors, outcome) == ((True, [("size",)]) if split else None)


def test_separation_names_the_fewest_predictors_and_tells_its_two_kinds():
    a, b = np.indices((4, 4)).reshape(2, -1)
    noise = np.random.default_rng(0).random(16)
    assert separation(columns(a=a, b=b), a + b > 3) == (True, [("a", "b")])
    assert separation(columns(noise=noise, rare=a == 0), (a == 0) | (b % 2 == 0)) == (False, [("rare",)])
    assert separation(columns(a=a, b=b), (a + b) % 2 == 0) is None


def test_a_predictor_that_others_determine_is_named_with_them():
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    assert redundant(columns(x=x, same=np.ones(30), y=y, sum=x + 2 * y + 1, twice=2 * x)) == {
        "same": (),
        "sum": ("x", "y"),
        "twice": ("x",),
    }
    near = x + 0.1 * y
    assert inflation(columns(x=x, near=near))["x"] == pytest.approx(1 / (1 - np.corrcoef(x, near)[0, 1] ** 2))


def test_holm_on_a_worked_example():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), max_size=12), st.floats(0.001, 0.999))
def test_holm_rejects_what_the_step_down_rule_does(p_values, level):
    rejected = 0
    while rejected < len(p_values) and sorted(p_values)[rejected] * (len(p_values) - rejected) <= level:
        rejected += 1
    assert np.count_nonzero(holm(np.array(p_values)) <= level) == rejected
