"""What a contest stores: each fix's decisions in `trials.jsonl`, and how it fared in `contest.json`."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Literal

from primacy.data.items import Gold, Item, Target
from primacy.experiments.audit.arrays import originals
from primacy.experiments.fix.remedies.base import Decision
from primacy.runs.config import FORMAT, RunConfig
from primacy.stats.intervals import Frozen
from primacy.tasks.orders import Order

Part = Literal["selection", "held_out"]
Baseline = Literal["shipped", "shuffled"]
NO_OWN_ORDER = "The data sets the right answer apart from the wrong ones, so a shuffle stands for your own order."


def baseline_of(config: RunConfig) -> Baseline:
    """The order that the row `none` shows. A contest of format 1 does not say."""
    return "shipped" if config.settings.get("baseline") == "shipped" else "shuffled"


class Decided(Frozen):
    """One fix's decision on one item, under one draw of its orders."""

    fix: str
    part: Part
    draw: int  # 0 is the draw that the fix ships with
    item: str
    order: Order  # that a plain call shows; the fix's own orders follow from it
    choice: int | None
    gold: Gold  # without gold labels, the many-order answer
    status: Literal["ok", "tie", "unparsed", "error"]
    support: float | None
    calls: int
    tokens: int
    seconds: float
    errors: int = 0  # of its calls
    inferred: bool = False  # no reply states the choice
    drawn: bool = True  # the order was drawn at random
    choices: tuple[int, ...] | None = None
    label: str | None = None
    target: Target = None

    @property
    def failed(self) -> bool:
        """With a call missing, this is not what the fix would have decided."""
        return self.errors > 0 or self.status == "error"

    @cached_property
    def decision(self) -> Decision:
        return Decision("tie" if self.status == "tie" else self.choice, choices=self.choices, label=self.label)

    @property
    def answer(self) -> Hashable:
        return self.decision.answer

    @property
    def right(self) -> bool:
        return self.decision.is_right(self.gold, self.target)

    @property
    def merit(self) -> float:
        return self.decision.merit(self.gold, self.target)


class Entrant(Frozen):
    name: str
    about: str
    control: bool = False
    sorts: bool = False  # it shows one fixed order, so a slot cannot be told from the option in it
    dropped: str | None = None  # why it left the selection early
    fitting_items: int | None = None  # where that is more than the contest's


class Unused(Frozen):
    name: str
    reason: str


class Spent(Frozen):
    """The whole contest's calls, each counted once."""

    calls: int
    tokens: int
    seconds: float
    errors: int


class Proceedings(Frozen):
    """`contest.json`: what was settled before the held-out items were looked at."""

    format: int = FORMAT
    entrants: list[Entrant]  # those measured on the held-out items
    dropped: list[Unused] = []  # and those that were not, for falling behind
    not_applicable: list[Unused]
    nominee: str
    reason: str | None  # why the nominee is `none`, if it is
    graded_against: Literal["gold", "many_orders"]
    fitting_items: int
    budget: float | None
    max_error: float | None = None
    spent: Spent
    untried: str | None = None  # the folder's saved fix, if it took no part: `none` then does not replace it


def repeats_among(items: Sequence[Item], config: RunConfig) -> set[str]:
    """The ids of the items that repeat one before them, in any order of its options.

    A text that is in a file twice must not both choose a fix and confirm it.
    """
    same = originals({item.id: item for item in items}, config, any_order=True)
    firsts: dict[str, str] = {}
    return {item.id for item in items if firsts.setdefault(same.get(item.id, item.id), item.id) != item.id}
