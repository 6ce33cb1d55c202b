"""Which heads have a sink, from their mean attention to each position (Gu et al. 2025)."""

import numpy as np

from primacy.stats.trials import Floats, Mask

THRESHOLD = 0.3
FEWEST_QUERIES = 16

LEAST_SINK_RATE = 0.1


def watched(keys: int, start: int, *, causal: bool) -> int:
    """How many positions can count as sinks. In a decoder the last have so few queries that any would pass for one."""
    return keys - max(min(FEWEST_QUERIES, (keys - start) // 2) - 1, 0) * causal


def sinks_of(mean: Floats, start: int = 0, *, causal: bool) -> Mask:
    """From [..., keys] of mean attention by the queries from `start` on."""
    sinks: Mask = (mean > THRESHOLD) & (np.arange(mean.shape[-1]) < watched(mean.shape[-1], start, causal=causal))
    return sinks
