"""What a contest stores: each fix's decisions in `trials.jsonl`, how it fared in `contest.json`, and the summary."""

from typing import Literal

from primacy.data.items import Gold
from primacy.runs.config import FORMAT
from primacy.stats.estimates import Estimate, Frozen, Spem
from primacy.tasks.orders import Order

Part = Literal["selection", "held_out"]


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

    @property
    def failed(self) -> bool:
        """With a call missing, this is not what the fix would have decided."""
        return self.errors > 0 or self.status == "error"

    @property
    def answer(self) -> Gold:
        return "tie" if self.status == "tie" else self.choice

    @property
    def right(self) -> bool:
        return self.answer is not None and self.answer == self.gold


class Entrant(Frozen):
    name: str
    about: str
    control: bool = False
    sorts: bool = False  # it shows one fixed order, so a slot cannot be told from the option in it
    dropped: str | None = None  # why it left the selection early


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
    entrants: list[Entrant]
    not_applicable: list[Unused]
    nominee: str
    reason: str | None  # why the nominee is `none`, if it is
    graded_against: Literal["gold", "many_orders"]
    fitting_items: int
    budget: float | None
    spent: Spent
    untried: str | None = None  # the folder's saved fix, if it took no part: `none` then does not replace it


class Standing(Entrant):
    """A fix on the held-out items. Each change is from `none`, paired on the same items."""

    items: int
    left_out: int = 0  # further items: a call failed, the plain call gave no answer, or the text is a repeat
    accuracy: Estimate
    flip_rate: Estimate
    spem: Spem | None
    accuracy_change: Estimate | None
    flip_rate_change: Estimate | None
    spem_change: Estimate | None
    cost: float  # tokens, as a multiple of one plain call's
    calls: float  # an item, like the next two
    tokens: float
    seconds: float
    unanswered: float  # the share of decisions with no answer
    frontier: bool  # no fix is both cheaper and more accurate


class ContestSummary(Frozen):
    format: int = FORMAT
    recommended: str
    recommendation: str  # in one sentence
    fixes: list[Standing]
    not_applicable: list[Unused]
    graded_against: Literal["gold", "many_orders"]
    fitting_items: int
    selection_items: int
    held_out_items: int
    spent: Spent
    warnings: list[str]
    notes: list[str]
