"""Fixes that choose an order, combine several, or take a slot's prior off the scores."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from pydantic import Field
from scipy import special

from primacy.errors import NotApplicableError
from primacy.experiments.fix.remedies.base import (
    Ask,
    AskAll,
    Case,
    Fix,
    Steps,
    allowed,
    best,
    log_shares,
    mean_shares,
    taken,
    tally,
    vote,
)
from primacy.experiments.fix.remedies.spreads import POOL
from primacy.stats.trials import Floats
from primacy.tasks.orders import Order

FEWEST_ITEMS = 2
MOST_ROTATIONS = 500
KNOTS = (0, 0.015, 0.05, 0.15, 0.33, 0.5, 0.67, 0.85, 0.95, 0.985, 1)  # dense at the ends, where the curve is steep


class BestOrder(Fix):
    """Always showing one order hides flips and keeps the bias, so its flips are taken between two searches."""

    name: str = "best-order"
    candidates: int = 5
    labels: tuple[str, ...] = ()  # in the order found
    about = "the fixed order that did best, of yours and a few others"
    sorts = rewrites = True
    fitting_items = 100

    def fit(self, cases: Sequence[Case], ask: AskAll) -> Self:
        first = cases[0]
        if not first.shared:
            raise NotApplicableError("it needs one list of labels for all items")
        shipped = tuple(range(len(first.options)))
        orders = first.orders(self.candidates)
        if self.labels:  # the second search: finding the first one's order again would pass for having no flips
            orders = [order for order in orders if tuple(first.options[option] for option in order) != self.labels]
        else:
            orders = [shipped, *(order for order in orders if order != shipped)][: self.candidates]

        answers = {order: ask([(case, Ask(order)) for case in cases]) for order in orders}
        whole = [at for at in range(len(cases)) if all(answers[order][at].status != "error" for order in orders)]
        if not whole:
            raise NotApplicableError("no item was answered in all the orders that its fit needs")

        def right(order: Order) -> float:
            return sum(cases[at].merit(taken(answers[order][at])) for at in whole)

        return self.model_copy(update={"labels": tuple(first.options[option] for option in max(orders, key=right))})

    def decide(self, case: Case) -> Steps:
        slots = {label: slot for slot, label in enumerate(self.labels)}
        order = sorted(range(len(case.options)), key=lambda option: slots.get(case.options[option], len(slots)))
        (answer,) = yield [Ask(tuple(order))]
        return taken(answer)


class Vote(Fix):
    """It needs only text replies."""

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


class SlotPrior(Fix):
    """PriDe (Zheng et al. 2023): the liking for each slot is estimated without gold, and taken off a call's scores."""

    name: str = "slot-prior"
    calls: int = 160  # about this many for the fit, for each number of options
    log_prior: dict[int, tuple[float, ...]] = Field(default_factory=dict)  # by number of options, then by slot
    about = "one call, less the model's liking for each slot"

    def fit(self, cases: Sequence[Case], ask: AskAll) -> Self:
        priors = {}
        for size in sorted({len(case.options) for case in cases}):
            if tables := list(self._tables([case for case in cases if len(case.options) == size], ask)):
                priors[size] = tuple(self._estimate(tables).tolist())
        if not priors:
            raise NotApplicableError("no item was answered in all the orders that its fit needs")
        return self.model_copy(update={"log_prior": priors})

    def decide(self, case: Case) -> Steps:
        order = case.order
        (answer,) = yield [Ask(order, scores=True)]
        if (scores := log_shares(answer, allowed(case, order))) is not None and len(order) in self.log_prior:
            prior = np.array(self.log_prior[len(order)])
            scores[: len(order)] -= prior - prior.mean()  # centred, so that a tie is neither helped nor hurt
        return best(scores, allowed(case, order))

    def _tables(self, cases: list[Case], ask: AskAll) -> Iterator[tuple[list[Order], Floats]]:
        """For each item used: its orders, and its log shares by order and slot."""
        count = len(self._orders(cases[0]))
        plan = [(case, self._orders(case)) for case in cases[: max(FEWEST_ITEMS, self.calls // count)]]
        answers = iter(ask([(case, Ask(order, scores=True)) for case, orders in plan for order in orders]))
        for _, orders in plan:
            rows = [row for order in orders if (row := log_shares(next(answers), order)) is not None]
            if len(rows) == len(orders):
                yield orders, np.array(rows)

    def _orders(self, case: Case) -> list[Order]:
        shipped = tuple(range(len(case.options)))
        if len(shipped) > MOST_ROTATIONS:
            raise NotApplicableError(f"it is for up to {MOST_ROTATIONS} options; slot-prior-smooth serves longer lists")
        return [shipped[shift:] + shipped[:shift] for shift in shipped]

    def _estimate(self, tables: list[tuple[list[Order], Floats]]) -> Floats:
        return np.asarray(np.log(np.mean([special.softmax(table.mean(axis=0)) for _, table in tables], axis=0)))


class SmoothSlotPrior(SlotPrior):
    """A piecewise-linear curve over the slots, which a dozen orders determine however long the list is."""

    name: str = "slot-prior-smooth"
    calls: int = 48
    about = "the same with a smooth curve over the slots, fitted on far fewer calls"

    def _orders(self, case: Case) -> list[Order]:
        if len(case.options) <= POOL:
            raise NotApplicableError(f"it is for lists of over {POOL} options; slot-prior serves shorter ones")
        return case.orders(POOL)

    def _estimate(self, tables: list[tuple[list[Order], Floats]]) -> Floats:
        place = np.linspace(0, 1, tables[0][1].shape[1])
        basis = np.stack([np.interp(place, KNOTS, hat) for hat in np.eye(len(KNOTS))], axis=1)  # [slots, knots]
        inputs, outputs = [], []
        for orders, table in tables:
            slot_of = np.argsort(orders, axis=1)  # [orders, options]
            inputs.append(_centred(basis[slot_of]).reshape(-1, len(KNOTS)))
            outputs.append(_centred(np.take_along_axis(table, slot_of, axis=1)).ravel())
        heights = np.linalg.lstsq(np.concatenate(inputs), np.concatenate(outputs), rcond=1e-8)[0]
        return np.asarray(special.log_softmax(basis @ heights))


def _centred(values: Floats) -> Floats:
    """Less what belongs to an option in every order, and to an order for every option."""
    values = values - values.mean(axis=0, keepdims=True)
    return np.asarray(values - values.mean(axis=1, keepdims=True))
