"""How the orders of a log made elsewhere were drawn, as far as the log shows."""

import math
from collections.abc import Mapping

import numpy as np
from scipy import special

from primacy.stats.redraws import DRAWS, permute_slots
from primacy.stats.trials import Ints, Square, Trials

EVIDENT = 0.001
MOST_ORDERS = 5000  # among more orders than this, squares are not looked for: their balance no longer matters
MOST_MISSES = 10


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
