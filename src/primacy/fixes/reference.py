"""What stands in for gold where there is none: the model's own answer over many orders."""

import random
from dataclasses import replace

from primacy.data.items import Item
from primacy.design.pools import POOL
from primacy.errors import NotApplicableError
from primacy.fixes.asker import Asker, failure
from primacy.fixes.average import Average
from primacy.fixes.base import Ask, Case, Fix, Steps
from primacy.fixes.combine import vote

DRAW = 2  # apart from the two that the fixes use


class _FairVote(Fix):
    def decide(self, case: Case) -> Steps:
        answers = yield [Ask(order) for order in case.orders(POOL)]
        random.Random(case._item.id).shuffle(answers)  # a level vote goes to the earliest, which no order may decide
        return vote(answers, ties=case.ties)


def with_reference(asker: Asker, items: list[Item]) -> list[Item]:
    """An item with a failed call is left out, since the rest of its orders are not balanced."""
    try:
        outcomes = asker.decide(Average(name="reference", orders=POOL), items, DRAW, watched=True)
    except NotApplicableError:
        outcomes = asker.decide(_FairVote(name="reference"), items, DRAW, watched=True)
    if 2 * sum(bool(outcome.errors) for outcome in outcomes) > len(outcomes):
        errors = [error for outcome in outcomes for error in outcome.errors]
        raise failure(errors, f"Most items lack their many-order answer, as {len(errors):,} calls")
    whole = (
        (item, outcome.decision.choice) for item, outcome in zip(items, outcomes, strict=True) if not outcome.errors
    )
    return [replace(item, gold=choice) for item, choice in whole if choice is not None]
