import numpy as np

from primacy.stats.paired import mean_size, size_ratio


def test_intervals_cover_the_mean_and_the_ratio_of_skewed_samples():
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        shared = rng.lognormal(0, 0.5, 16)
        top, bottom = 3 * shared * rng.lognormal(0, 0.3, 16), shared * rng.lognormal(0, 0.3, 16)
        mean, ratio = mean_size(shared), size_ratio(top, bottom)
        covered.append([mean.low <= np.exp(0.125) <= mean.high, ratio.low <= 3 <= ratio.high])
    assert all(0.92 < rate < 0.97 for rate in np.mean(covered, axis=0))


def test_zeros_have_a_mean_and_no_ratio():
    assert mean_size(np.zeros(3)) == (0, 0, 0) and size_ratio(np.ones(3), np.zeros(3)) is None
