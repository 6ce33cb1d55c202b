"""Whether two models can both do their task. One that guesses has no bias to show, and would pass for a cure."""

import numpy as np

from primacy.stats.intervals import Interval
from primacy.stats.trials import TIE, Trials

LEAST_KEPT = 0.75  # of the first model's lead over chance, that the second must keep


def lead_over_chance(accuracy: Interval, trials: Trials, *, labelled: bool) -> Interval:
    """Among `labelled` options, chance is what the same choices would score if dealt out to the items at random.

    So always naming the commonest label is no skill.
    """
    graded = trials.graded()
    if labelled:
        choices, golds = (
            np.bincount(x - TIE, minlength=graded.options.max() + 1) for x in (graded.choice, graded.gold)
        )
        chance = float(choices @ golds) / len(graded) ** 2
    else:
        chance = float(np.mean(1 / graded.options))
    return Interval(*(end - chance for end in accuracy))


def lack_of_skill(first: Interval | None, second: Interval | None, names: tuple[str, str]) -> str | None:
    """From each one's lead over chance. None if both have the skill."""
    if first is None or second is None:
        return "no right answers show that both can do the task. Give data with a gold column"
    for name, lead in zip(names, (first, second), strict=True):
        if lead.low <= 0:
            return f"{name} is not clearly above chance"
    if second.value < LEAST_KEPT * first.value:
        return f"{names[1]} keeps only {second.value / first.value:.0%} of the lead over chance, under {LEAST_KEPT:.0%}"
    return None
