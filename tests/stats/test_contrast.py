import math

import numpy as np
import pytest
from phi_calibration import covered
from scipy import stats

from primacy.stats.intervals import Interval
from primacy.stats.paired import Linearised, Pairing, plain_mean
from primacy.stats.trials import Trials


def test_paired_intervals_cover_the_truth():
    assert np.nanmean([covered(8, 120, 0.5, seed) for seed in range(30)], axis=0).min() >= 0.86


@pytest.mark.parametrize("sign", [1, -1])
def test_a_ratio_of_independent_figures_has_fiellers_interval(sign):
    number = np.arange(10)
    trials = Trials(**dict.fromkeys(("item", "order", "options", "choice", "slot", "gold", "gold_slot"), number))
    top, bottom = (
        Linearised(Interval(sign * v, sign * v - m, sign * v + m), np.zeros(10)) for v, m in ((1, 2), (4, 1))
    )
    # The roots of (1 - 4r)^2 = 2^2 + r^2
    low, high = ((8 + side * math.sqrt(64 + 4 * 15 * 3)) / 30 for side in (-1, 1))
    assert Pairing(trials, False).removed(top, bottom) == pytest.approx((0.75, 1 - high, 1 - low))
    assert Pairing(trials, False).removed(bottom, top) is None


def test_a_plain_mean_has_students_interval():
    values = np.array([1.0, 4, 2, 8])
    assert plain_mean(values)[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
