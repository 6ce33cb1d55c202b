"""Average each option's log-probability over balanced orders."""

import numpy as np

from primacy.fixes.base import Ask, Case, Fix, Steps
from primacy.fixes.combine import allowed, best, mean_shares


class Average(Fix):
    """With as many orders as options, each is in each slot once and an additive slot bias cancels exactly."""

    orders: int
    about = "log-probabilities averaged over balanced orders"

    @property
    def least_cost(self) -> float:
        return self.orders

    def decide(self, case: Case) -> Steps:
        options = allowed(case)
        answers = yield [Ask(order, scores=True) for order in case.orders(self.orders)]
        return best(mean_shares(answers, options), options)


class EarlyAverage(Fix):
    name: str = "average-early"
    orders: int = 3
    lead: float = 3.0  # nats, summed over the orders so far: odds of 20 to 1
    about = "an average that stops once one option is far ahead"

    def decide(self, case: Case) -> Steps:
        options, answers, scores = allowed(case), [], None
        for order in case.orders(self.orders):
            answers += yield [Ask(order, scores=True)]
            scores = mean_shares(answers, options)
            if scores is not None and np.ptp(np.sort(scores)[-2:]) * len(answers) >= self.lead:
                break
        return best(scores, options)
