"""The smallest bias that a planned run could detect."""

import math

import numpy as np

from primacy.stats.slots import third_weights

POWER_Z = 0.8416  # 80%
# Critical values in standard errors. Beyond two options the test also looks at the other thirds and at single slots.
PAIR_Z, LIST_Z = 1.96, 2.46


def detectable_first_third(options: int, items: int, orders: int) -> float | None:
    """The least share of choices in the first third that the test finds 80% of the time; None if no share would do.

    With two options it is the first slot's rate. The chooser is taken to pick at random but for that bias, so this is
    a guide: a model that mostly ignores order shows a bias sooner, and one with quirks for whole orders later.
    """
    if options < 2 or orders < 1 or items < 6:  # five items can all agree by chance more often than 5%
        return None
    trials = items * min(orders, math.factorial(min(options, 20)))
    score = np.array([1.0, 0.0]) if options == 2 else third_weights(options)[0]
    # Slot shares [steps, slots], from uniform to all in the first third.
    pull = np.linspace(0, 1, 2001)[:, None]
    shares = (1 - pull) / options + pull * score / score.sum()
    mean = shares @ score
    spread = np.sqrt(np.maximum(shares @ score**2 - mean**2, 0))
    # The re-draws keep an item's picks together, so a bias widens them too.
    together = (trials / items - 1) * (np.square(shares).sum(axis=1) * options - 1) / (options - 1)
    critical = (PAIR_Z if options == 2 else LIST_Z) * spread[0] * np.sqrt(1 + np.maximum(together, 0))
    found = mean - mean[0] >= (critical + POWER_Z * spread) / math.sqrt(trials) + 0.5 / trials
    return float(mean[found.argmax()]) if found.any() else None
