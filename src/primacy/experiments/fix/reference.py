"""What stands in for gold where there is none: the model's own answer over many orders."""

import random
from dataclasses import replace

from primacy.data.items import Item
from primacy.errors import NotApplicableError
from primacy.experiments.fix.asker import Asker, failure
from primacy.experiments.fix.remedies.base import Ask, Case, Decision, Fix, Steps, vote
from primacy.experiments.fix.remedies.lists import Borda, OptionVote
from primacy.experiments.fix.remedies.orders import Average
from primacy.experiments.fix.remedies.spreads import POOL

DRAW = 2  # apart from the two that the fixes use


class _FairVote(Fix):
    def decide(self, case: Case) -> Steps:
        answers = yield [Ask(order) for order in case.orders(POOL)]
        random.Random(case._item.id).shuffle(answers)  # a level vote goes to the earliest, which no order may decide
        return vote(answers, ties=case.ties)


def with_reference(asker: Asker, items: list[Item], task: str) -> list[Item]:
    """An item with a failed call is left out, since the rest of its orders are not balanced."""
    voting = _FairVote(name="reference")
    combining = {"select": OptionVote, "rank": Borda}.get(task, Average)(name="reference", orders=POOL)
    try:
        outcomes = asker.decide(voting if task in ("examples", "answer") else combining, items, DRAW, watched=True)
    except NotApplicableError:
        outcomes = asker.decide(voting, items, DRAW, watched=True)
    if 2 * sum(bool(outcome.errors) for outcome in outcomes) > len(outcomes):
        errors = [error for outcome in outcomes for error in outcome.errors]
        raise failure(errors, f"Most items lack their many-order answer, as {len(errors):,} calls")
    whole = ((item, outcome.decision) for item, outcome in zip(items, outcomes, strict=True) if not outcome.errors)
    return [_graded(item, decision) for item, decision in whole if decision.answer is not None]


def _graded(item: Item, decision: Decision) -> Item:
    """In a ranking, an option's grade is the number of places from the end."""
    if decision.choices is None:
        return replace(item, gold=decision.choice, target=decision.label)
    if decision.choice is None:
        return replace(item, target=decision.choices)
    grades = {option: grade for grade, option in enumerate(reversed(decision.choices), 1)}
    return replace(item, target=tuple(grades.get(option, 0) for option in range(len(item.options))))
