"""Fixes for a retrieval pipeline: how many passages to keep, in which order, and how to ask.

An item's own order is the retriever's ranking. A fix's name lists its parts, as `top-10+edges+question-both` does.
"""

import re
from collections.abc import Sequence
from typing import Literal, Self

from primacy.experiments.fix.remedies.base import Ask, Case, Fix, Steps, taken, vote
from primacy.tasks.orders import Order, best_at_the_edges

LENGTHS = (3, 5, 10, 20)
PARTS = "top-K, reversed or edges, question-both, vote-N"
_NAME = re.compile(r"(?:\+top-([1-9]\d{0,4}))?(?:\+(reversed|edges))?(\+question-both)?(?:\+vote-([2-9]|[1-9]\d))?")
_LAYOUTS = {"ranked": "in the retriever's order", "reversed": "the best last", "edges": "the best at both ends"}


class Arrangement(Fix):
    top: int | None = None
    layout: Literal["ranked", "reversed", "edges"] = "ranked"
    question_both: bool = False
    orders: int = 1
    sorts = True

    @classmethod
    def named(cls, name: str) -> Self | None:
        if not (parts := _NAME.fullmatch(f"+{name}")):
            return None
        top, layout, both, orders = parts.groups()
        fields = {"top": top, "layout": layout, "question_both": both and True, "orders": orders}
        return cls.model_validate({"name": name} | {key: value for key, value in fields.items() if value})

    @property
    def about(self) -> str:  # type: ignore[override]
        parts = [f"the top {self.top:,} passages" if self.top else "all the passages", _LAYOUTS[self.layout]]
        parts += ["with the question before them too"] * self.question_both
        return ", ".join(parts + [f"in a vote over {self.orders} rotations"] * (self.orders > 1))

    @property
    def rewrites(self) -> bool:  # type: ignore[override]
        return self.orders == 1

    @property
    def is_elaborate(self) -> bool:
        return self.question_both or self.orders > 1

    def follow_ups(self) -> list[Fix]:
        names = () if self.is_elaborate else (f"{self.name}+question-both", f"{self.name}+vote-3")
        return [fix for name in names if (fix := self.named(name))]

    def decide(self, case: Case) -> Steps:
        order, first = self._order(case), f"Question: {case.text}" * self.question_both
        count = min(self.orders, len(order))
        shifts = [step * len(order) // count for step in range(count)]
        answers = yield [Ask(order[shift:] + order[:shift], first=first) for shift in shifts]
        return taken(answers[0]) if self.orders == 1 else vote(answers, ties=False)

    def _order(self, case: Case) -> Order:
        """To test for flips, the same passages are shuffled."""
        kept = range(len(case.options))[: self.top]
        order = tuple({"ranked": kept, "reversed": kept[::-1], "edges": best_at_the_edges(kept)}[self.layout])
        shuffled = tuple(option for option in case.order if option in kept) if case.draw else order
        return shuffled[::-1] if case.draw and shuffled == order else shuffled


def arrangements(lengths: Sequence[int]) -> list[Fix]:
    """Every length in every layout. Only the one that leads those is tried with a second question or a vote."""
    names = ["reversed", "edges", "question-both", "vote-3"]
    for top in lengths:
        names += [f"top-{top}", *[f"top-{top}+reversed"] * (top > 1), *[f"top-{top}+edges"] * (top > 2)]
    return [fix for name in names if (fix := Arrangement.named(name))]
