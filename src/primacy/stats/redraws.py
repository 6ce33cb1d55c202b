"""Counts by slot as they might have come out if no slot were favoured.

Each way of re-drawing takes picks among one number of options, and returns an array [draws, slots].
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import optimize, special

from primacy.stats.trials import Floats, Ints, Mask, Square, Trials, sums

DRAWS = 999
FEWEST_DRAWS = 199
WORK = 30_000_000  # counts moved in all the draws, beyond which there are fewer draws
CELLS = 2_000_000  # draws times slots, likewise: several such arrays are held at once
BATCH = 100_000  # counts moved at a time, so that they stay in the cache
MANY_CLUSTERS = 1000
MANY_A_SLOT = 30
LIGHT = 1 / 200  # a cluster with less of the variance than this can go into a normal sum

EVIDENT = 0.001
MOST_ORDERS = 5000  # among more orders than this, squares are not looked for: their balance no longer matters
MOST_MISSES = 10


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


# How the orders of a log made elsewhere were drawn, as far as the log shows.


def orders_are_shared(trials: Trials) -> bool:
    """Whether some orders recur across items more than uniform draws from all K! would."""
    for options, group in trials.where(trials.opens_cell).by_options():
        uses = np.unique(group.order, return_counts=True)[1].astype(np.float64)
        draws, possible = len(group), float(math.factorial(min(options, 100)))
        if possible == 1 or uses.max() == 1:
            continue
        if draws >= 5 * possible:
            p_value = special.chdtrc(possible - 1, max(np.square(uses).sum() * possible / draws - draws, 0))
        else:
            collisions = (uses * (uses - 1)).sum() / 2
            p_value = special.pdtrc(collisions - 1, draws * (draws - 1) / 2 / possible)
        if p_value < EVIDENT:
            return True
    return False


def gold_is_placed(trials: Trials) -> bool:
    """Whether the gold is in some slots more than shuffling explains, so that a right answer looks like a bias."""
    rng = np.random.default_rng(0)
    observed, null = 0.0, np.zeros(DRAWS)
    for options, group in trials.where(trials.opens_cell & (trials.gold_slot >= 0)).by_options():
        even = len(group) / options
        observed += np.square(np.bincount(group.gold_slot, minlength=options) - even).sum()
        null += np.square(permute_slots(group.item_number, group.gold_slot, options, DRAWS, rng) - even).sum(axis=1)
    return bool(observed > null.max() + 1e-6)


def find_squares(orders: Mapping[int, tuple[int, ...]]) -> tuple[Square, ...]:
    """Whole Latin squares among numbered orders: rotations, with or without their columns and symbols shuffled."""
    squares, misses = [], 0
    left = {order: number for number, order in sorted(orders.items())}
    while left and misses < MOST_MISSES:
        first = next(iter(left))
        rows = _square_through(first, left)
        if rows is None:
            del left[first]
            misses += 1
        else:
            squares.append(square_of({left.pop(row): row for row in rows}))
    return tuple(squares)


def square_of(rows: Mapping[int, tuple[int, ...]]) -> Square:
    numbers = sorted(rows)
    table: Ints = np.array([rows[number] for number in numbers], dtype=np.int32)
    return Square(orders=np.array(numbers), rows=table)


def _square_through(first: tuple[int, ...], known: Mapping[tuple[int, ...], int]) -> list[tuple[int, ...]] | None:
    """In such a square, one renaming of the options leads from each row to the next and through all of them."""
    for second in known:
        if len(second) != len(first) or len(first) < 2 or second[0] == first[0]:
            continue
        rename, rows = dict(zip(first, second, strict=True)), [first, second]
        while len(rows) < len(first) and (row := tuple(map(rename.__getitem__, rows[-1]))) in known and row != first:
            rows.append(row)
        if len({row[0] for row in rows}) == len(first):
            return rows
    return None


# The test of "the depth makes no difference", for items that were each asked at every depth.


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
