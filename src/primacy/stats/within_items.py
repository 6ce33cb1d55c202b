"""Whether an item's answer follows the slots, given only the orders that it happened to be shown in."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import special

from primacy.stats.bias import ALPHA
from primacy.stats.slots import third_weights


def follows_slots(items: Iterable[Sequence[tuple[Sequence[int], int]]]) -> bool:
    """Each item is its trials, as (order, choice). Nothing is assumed of how the orders were drawn.

    If order did not matter, an item's choices could be dealt among its orders in any way. So each choice's third is
    set against the thirds that the same option has in all the item's orders, and the items' sums must average 0.
    """
    total, squares = np.zeros(3), np.zeros(3)
    for trials in items:
        orders, choices = zip(*trials, strict=True)
        if len(set(choices)) > 1:
            thirds = third_weights(len(orders[0]))[:, np.argsort(orders, axis=1)]  # [third, trial, option]
            moved = thirds[:, range(len(choices)), choices].sum(1) - thirds.mean(1)[:, choices].sum(1)
            total, squares = total + moved, squares + moved**2
    return bool((np.abs(total) > -special.ndtri(ALPHA / 6) * np.sqrt(squares) + 1e-9).any())
