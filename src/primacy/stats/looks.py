"""Stopping early: where a run looks at its figures, and how its 5% of errors is spent over those looks.

The sizes are fixed before the first answer. Each look has its own part of the 5%, so the test and every interval hold
at all the looks together, and therefore at whichever one the run stops.
"""

import math
from collections.abc import Sequence

from primacy.stats.intervals import ALPHA

FEWEST_ITEMS = 48
GROWTH = 3


def look_sizes(items: int, options: int, block: int) -> tuple[int, ...]:
    """The items answered by each look, all of them at the last. The others fall after whole blocks of the design."""
    size, sizes = block * math.ceil(max(FEWEST_ITEMS, 2 * options) / block), []
    while 2 * size <= items:  # a later look would save less than it takes from the last one's power
        sizes.append(size)
        size *= GROWTH
    return (*sizes, items)


def error_rate_at(looks: Sequence[int], items: int) -> float:
    """The last look has half, and the early ones share the other half."""
    if len(looks) < 2:
        return ALPHA
    return ALPHA / 2 if items > looks[-2] else ALPHA / 2 / (len(looks) - 1)
