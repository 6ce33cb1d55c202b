"""Let the model narrow the list, then ask again about the few that are left, with each in each slot once."""

from collections.abc import Sequence

import numpy as np

from primacy.design.orders import Order
from primacy.errors import NotApplicableError
from primacy.fixes.base import Ask, Case, Fix, Steps
from primacy.fixes.combine import allowed, best, log_shares, mean_shares, tally, vote


def rotations(case: Case, options: Sequence[int]) -> list[Order]:
    """Each rotation of these options, starting from the order that the plain call has them in."""
    order = tuple(option for option in case.order if option in options)
    return [order[shift:] + order[:shift] for shift in range(len(order))]


def check_long(case: Case, size: int) -> None:
    """Where items have their own options, a few short lists among them do not rule a fix out."""
    if len(case.options) <= (size if case.shared else 2):
        raise NotApplicableError(f"it is for lists of over {size} options")


class Runoff(Fix):
    name: str = "shortlist-runoff"
    orders: int = 3
    about = "the winners of three orders meet in a balanced vote"

    @property
    def least_cost(self) -> float:
        return self.orders

    def decide(self, case: Case) -> Steps:
        check_long(case, self.orders)
        answers = yield [Ask(order) for order in case.orders(self.orders)]
        winners = [option for option in tally(answers) if isinstance(option, int)]
        if len(winners) > 1:
            answers += yield [Ask(order) for order in rotations(case, winners)]
        return vote(answers, ties=case.ties)


class ScoredShortlist(Fix):
    name: str = "shortlist-scored"
    size: int = 3
    about = "one call's three best options, averaged over balanced orders"

    def decide(self, case: Case) -> Steps:
        check_long(case, self.size)
        options = range(len(case.options))
        (answer,) = yield [Ask(case.order, scores=True)]
        if (scores := log_shares(answer, options)) is None:
            return best(None, options)
        kept = np.argsort(-scores)[: self.size].tolist()
        answers = yield [Ask(order, scores=True) for order in rotations(case, kept)]
        return best(mean_shares(answers, allowed(case, kept)), allowed(case, kept))
