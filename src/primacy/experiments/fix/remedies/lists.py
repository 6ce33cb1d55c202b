"""Fixes that combine several orders' answers where an answer is no one option: selections, rankings and scores."""

from collections import Counter

import numpy as np

from primacy.data.task_items import levels_of
from primacy.experiments.fix.remedies.base import Ask, Case, Decision, Steps
from primacy.experiments.fix.remedies.orders import Vote
from primacy.stats.rankings import borda, kemeny, ranks
from primacy.stats.trials import Floats


class OptionVote(Vote):
    """An option that half the orders select goes as the first of them had it."""

    about = "each option is selected if most balanced orders select it"

    def decide(self, case: Case) -> Steps:
        answers = yield [Ask(order) for order in case.orders(self.orders)]
        if not (sets := [set(answer.choices) for answer in answers if answer.choices is not None]):
            return Decision(None)
        votes = Counter(option for chosen in sets for option in chosen)
        kept = {option for option, count in votes.items() if 2 * count + (option in sets[0]) > len(sets)}
        overlaps = [len(chosen & kept) / len(chosen | kept) if chosen | kept else 1 for chosen in sets]
        return Decision(None, sum(overlaps) / len(answers), choices=tuple(sorted(kept)))


class Borda(Vote):
    """Permutation self-consistency (Tang et al. 2024)."""

    about = "the options by their mean rank over balanced orders"

    def decide(self, case: Case) -> Steps:
        answers = yield [Ask(order) for order in case.orders(self.orders)]
        if not (rankings := [answer.choices for answer in answers if answer.choices]):
            return Decision(None)
        named = {option for ranking in rankings for option in ranking}  # the rest have only the user's order to go by
        places = np.array([ranks(ranking, len(case.options)) for ranking in rankings])
        merged = tuple(option for option in self._merged(places) if option in named)
        return Decision(merged[0], sum(ranking[0] == merged[0] for ranking in rankings) / len(answers), choices=merged)

    def _merged(self, places: Floats) -> list[int]:
        return borda(places)


class Kemeny(Borda):
    about = "the ranking that differs least from those of balanced orders"

    def _merged(self, places: Floats) -> list[int]:
        return kemeny(places)


class MeanScore(Vote):
    about = "the level nearest the mean score over balanced orders"

    def decide(self, case: Case) -> Steps:
        answers = yield [Ask(order) for order in case.orders(self.orders)]
        if not (picks := [answer.choice for answer in answers if answer.choice is not None]):
            return Decision(None)
        levels = np.array(levels_of(case.options), dtype=float)
        gaps = np.abs(levels - levels[picks].mean()).round(9)
        nearest = min([*picks, *case.order], key=gaps.__getitem__)  # of two as near, one that was given
        return Decision(nearest, picks.count(nearest) / len(answers))
