"""Ask in several balanced orders, and take the commonest answer. It needs only text replies."""

from primacy.fixes.base import Ask, Case, Fix, Steps
from primacy.fixes.combine import tally, vote


class Vote(Fix):
    orders: int
    about = "a vote over balanced orders"

    @property
    def least_cost(self) -> float:
        return self.orders

    def decide(self, case: Case) -> Steps:
        answers = yield [Ask(order) for order in case.orders(self.orders)]
        return vote(answers, ties=case.ties)


class EarlyVote(Fix):
    name: str = "vote-early"
    orders: int = 5
    lead: int = 2
    about = "a vote that stops once one answer is two ahead"

    @property
    def least_cost(self) -> float:
        return self.lead

    def decide(self, case: Case) -> Steps:
        orders = case.orders(self.orders)
        answers = yield [Ask(order) for order in orders[: self.lead]]
        while left := orders[len(answers) :]:
            first, second, *_ = [*sorted(tally(answers).values(), reverse=True), 0, 0]
            if first - second >= min(self.lead, len(left) + 1):
                break
            answers += yield [Ask(left[0])]
        return vote(answers, ties=case.ties)
