"""Counts by slot as they might have come out if no slot were favoured.

Each function takes picks among one number of options, and returns an array [draws, slots].
"""

from collections.abc import Iterator

import numpy as np

from primacy.stats.trials import Floats, Ints, Square, Trials, sums

DRAWS = 999
FEWEST_DRAWS = 199
WORK = 30_000_000  # counts moved in all the draws, beyond which there are fewer draws
CELLS = 2_000_000  # draws times slots, likewise: several such arrays are held at once
BATCH = 100_000  # counts moved at a time, so that they stay in the cache
MANY_CLUSTERS = 1000
MANY_A_SLOT = 30
LIGHT = 1 / 200  # a cluster with less of the variance than this can go into a normal sum


def draws_for(counts: int, options: int) -> int:
    """How many draws to make when each moves so many counts among so many slots."""
    return min(DRAWS, max(FEWEST_DRAWS, min(WORK // max(counts, 1), CELLS // options)))


def permute_slots(cluster: Ints, slot: Ints, options: int, draws: int, rng: np.random.Generator) -> Floats:
    """Give each cluster its own random permutation of the slots, which keeps the dependence inside it."""
    keys, count = np.unique(cluster.astype(np.int64) * options + slot, return_counts=True)
    owner = keys // options
    size = sums(owner, count)
    variance = sums(owner, count * count) - size**2 / options
    moves = variance > 1e-9  # a cluster that picked every slot equally is the same under any permutation
    if moves.sum() > max(MANY_CLUSTERS, MANY_A_SLOT * options):
        moves &= variance > LIGHT * variance.sum()
    result = _normal_sum(size[~moves].sum(), variance[~moves].sum(), options, draws, rng)
    filled = np.where(moves, np.bincount(owner), 0)
    for width in np.unique(filled[moves]).tolist():
        counts = count[filled[owner] == width].reshape(-1, width).T.astype(np.float64)  # [filled slots, clusters]
        for batch in _batches(draws, counts.size):
            places = _distinct_slots(options, width, (len(result[batch]), counts.shape[1]), rng)
            result[batch] += _tally(places, counts[:, None, :], options)
    return np.maximum(result, 0)


def redraw_orders(trials: Trials, options: int, squares: list[Square], draws: int, rng: np.random.Generator) -> Floats:
    """Draw the shared orders afresh, a square at a time, while every trial keeps the option that it chose."""
    by_order = np.argsort(trials.order, kind="stable")
    order, choice = trials.order[by_order], trials.choice[by_order]
    single = np.ones(len(order), dtype=bool)
    result = np.zeros((draws, options))
    for square in squares:
        starts, ends = np.searchsorted(order, square.orders), np.searchsorted(order, square.orders, side="right")
        members = np.concatenate([np.arange(start, end) for start, end in zip(starts, ends, strict=True)])
        single[members] = False
        row = np.repeat(np.arange(len(starts)), ends - starts)
        result += _redraw_square(row, choice[members], options, draws, rng)
    if single.any():
        result += permute_slots(order[single], choice[single], options, draws, rng)
    return result


def _redraw_square(row: Ints, choice: Ints, options: int, draws: int, rng: np.random.Generator) -> Floats:
    """A cyclic square with rows, columns and symbols shuffled, as the balanced design draws it."""
    keys, count = np.unique(row * options + choice, return_counts=True)
    row, choice = np.divmod(keys, options)
    rows, columns, symbols = (_permutations(options, draws, rng) for _ in range(3))
    result = np.zeros((draws, 2 * options))
    for batch in _batches(draws, len(keys)):
        places = np.take(rows[batch], row, axis=1) + np.take(symbols[batch], choice, axis=1)
        result[batch] = _tally(places, count.astype(np.float64), 2 * options)
    return np.take_along_axis(result[:, :options] + result[:, options:], columns, axis=1)


def _normal_sum(picks: float, variance: float, options: int, draws: int, rng: np.random.Generator) -> Floats:
    """The sum of many permuted clusters: normal, with their exact mean and covariance."""
    if variance < 1e-6:
        return np.full((draws, options), picks / options)
    noise = rng.normal(scale=np.sqrt(variance / (options - 1)), size=(draws, options))
    counts: Floats = picks / options + noise - noise.mean(axis=1, keepdims=True)
    return counts


def _distinct_slots(options: int, width: int, shape: tuple[int, int], rng: np.random.Generator) -> Ints:
    """[width, *shape]: the first `width` places of independent random permutations."""
    if width * width > 16 * options:
        return _permutations(options, shape[0] * shape[1], rng)[:, :width].T.reshape(width, *shape)
    # Decoding a Lehmer code costs width squared, however many options there are.
    places = np.stack([rng.integers(options - taken, size=shape, dtype=np.int32) for taken in range(width)])
    for taken in reversed(range(width - 1)):
        places[taken + 1 :] += places[taken + 1 :] >= places[taken]
    return places


def _permutations(options: int, count: int, rng: np.random.Generator) -> Ints:
    return rng.permuted(np.tile(np.arange(options, dtype=np.int32), (count, 1)), axis=1)


def _tally(places: Ints, counts: Floats, slots: int) -> Floats:
    """Add up `counts` by draw and slot, where `places` is [..., draws, entries]."""
    draws = places.shape[-2]
    index = places + np.arange(draws)[:, None] * slots
    return sums(index.ravel(), np.broadcast_to(counts, index.shape).ravel(), draws * slots).reshape(draws, slots)


def _batches(draws: int, entries: int) -> Iterator[slice]:
    step = max(1, BATCH // max(entries, 1))
    return (slice(start, start + step) for start in range(0, draws, step))
