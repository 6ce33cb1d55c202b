"""Confidence and abstention, on decisions whose true chance of being right is known."""

import numpy as np
import pytest
from scipy import special

from primacy.stats import confidence


def test_a_confidence_curve_recovers_the_planted_one():
    rng = np.random.default_rng(0)
    support = rng.random(20_000)
    right = (rng.random(20_000) < special.expit(4 * support - 2)).astype(float)
    assert confidence.fit_confidence(support, right) == pytest.approx((-2, 4), abs=0.15)
    assert 0.9 < special.expit(sum(confidence.fit_confidence(np.ones(50), np.ones(50)))) < 1


def test_a_threshold_keeps_the_true_error_rate_under_its_limit_and_answers_most_of_what_it_could():
    """A decision is right with the chance that is its support. So from 0.8 up, a tenth are wrong."""
    rng, thresholds = np.random.default_rng(0), []
    for _ in range(200):
        support = rng.random(2000) ** 0.25
        thresholds.append(confidence.least_support(support, (rng.random(2000) < support).astype(float), 0.1))
    wrong = [1 - 0.8 * (1 - least**5) / (1 - least**4) for least in thresholds]
    assert np.mean(np.array(wrong) > 0.1) <= 0.05
    assert np.mean(wrong) > 0.06


def test_a_support_that_says_nothing_gives_all_or_no_answers():
    right = (np.arange(400) % 10 > 0).astype(float)
    assert [confidence.least_support(np.zeros(400), right, limit) for limit in (0.05, 0.2)] == [None, 0]


@pytest.mark.parametrize("gap", [0, 0.15])
def test_the_calibration_error_s_interval_covers_a_planted_gap(gap):
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        stated = rng.uniform(0.3, 0.9, 500)
        right = (rng.random(500) < stated - gap).astype(float)
        error = confidence.calibration_error(stated, right, confidence.bins(stated))
        covered.append(error.low <= gap <= error.high and error.high - error.low < 0.2)
    assert np.mean(covered) >= 0.9
