"""The test of "the depth makes no difference", for items that were each asked at every depth."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from primacy.stats.redraws import BATCH, DRAWS
from primacy.stats.trials import Floats, Mask


def depth_p_value(hits: Floats, seed: int) -> float:
    """From [items, depths]. Each item's depths are permuted, and the statistic is the spread of the depths' means."""
    rng, varied = np.random.default_rng([seed, 2]), hits[np.ptp(hits, axis=1) > 0]
    if not len(varied):
        return 1.0
    observed, step = varied.sum(0).var(), max(1, BATCH // varied.size)
    batches = (np.broadcast_to(varied, (min(step, DRAWS - done), *varied.shape)) for done in range(0, DRAWS, step))
    null = np.concatenate([np.einsum("bid->bd", rng.permuted(batch, axis=2)).var(1) for batch in batches])
    return float((1 + np.count_nonzero(null >= observed - 1e-12)) / (DRAWS + 1))


def by_item(grid: Floats) -> Floats:
    """From [items, lengths, depths] to [items, depths]: the mean over the lengths, for the items that have any."""
    return np.asarray(np.nanmean(grid[~np.isnan(grid).all((1, 2))], axis=1))


def joint_p_value(grids: Sequence[Floats], seed: int) -> float:
    """From an [items, lengths, depths] for each number of depths. They share items, so Bonferroni's rule applies."""
    p_values = [depth_p_value(by_item(grid), seed) for grid in grids if not np.isnan(grid).all()]
    return min(1.0, len(p_values) * min(p_values)) if p_values else 1.0


def levelled(grid: Floats, unknown: Mask) -> Floats:
    """The grid, with its unknown trials as right or wrong as leaves the depths' accuracies closest together."""
    none, every = (by_item(np.where(unknown, value, grid)).sum(0) for value in (0.0, 1.0))
    # The spread is least where the level that every depth strives for is also their mean.
    level = optimize.brentq(lambda level: np.clip(level, none, every).mean() - level, none.min() - 1, every.max() + 1)
    if none.max() <= every.min():
        level = (none.max() + every.min()) / 2
    share = (np.clip(level, none, every) - none) / np.maximum(every - none, 1e-12)
    return np.where(unknown, share, grid)
