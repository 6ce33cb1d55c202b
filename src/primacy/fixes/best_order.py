"""Always show the one order that did best.

That hides flips and keeps the bias, so its flips are taken between two searches.
"""

from collections.abc import Sequence
from typing import Self

from primacy.design.orders import Order
from primacy.errors import NotApplicableError
from primacy.fixes.base import Ask, AskAll, Case, Fix, Steps
from primacy.fixes.combine import taken


class BestOrder(Fix):
    name: str = "best-order"
    candidates: int = 5
    labels: tuple[str, ...] = ()  # in the order found
    about = "the fixed order that did best, of yours and a few others"
    sorts = True

    def fit(self, cases: Sequence[Case], ask: AskAll) -> Self:
        first = cases[0]
        if not first.shared:
            raise NotApplicableError("it needs one list of labels for all items")
        own = tuple(range(len(first.options)))
        orders = first.orders(self.candidates)
        if self.labels:  # the second search: finding the first one's order again would pass for having no flips
            orders = [order for order in orders if tuple(first.options[option] for option in order) != self.labels]
        else:
            orders = [own, *(order for order in orders if order != own)][: self.candidates]

        answers = {order: ask([(case, Ask(order)) for case in cases]) for order in orders}
        whole = [at for at in range(len(cases)) if all(answers[order][at].status != "error" for order in orders)]
        if not whole:
            raise NotApplicableError("no item was answered in all the orders that its fit needs")

        def right(order: Order) -> int:
            return sum(taken(answers[order][at]).choice == cases[at].gold for at in whole)

        return self.model_copy(update={"labels": tuple(first.options[option] for option in max(orders, key=right))})

    def decide(self, case: Case) -> Steps:
        slots = {label: slot for slot, label in enumerate(self.labels)}
        order = sorted(range(len(case.options)), key=lambda option: slots.get(case.options[option], len(slots)))
        (answer,) = yield [Ask(tuple(order))]
        return taken(answer)
