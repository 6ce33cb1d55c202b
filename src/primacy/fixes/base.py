"""What a fix is: a rule that asks a model about an item, perhaps several times, and then decides."""

import operator
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self, SupportsIndex

from pydantic import BaseModel, ConfigDict

from primacy.data.items import Gold, Item
from primacy.design.orders import Order
from primacy.design.pools import own_orders
from primacy.design.prompt import ListAttention
from primacy.models.base import Answer


@dataclass(frozen=True, slots=True)
class Ask:
    """One call to the model. In its answer, `choice` and `logprobs` go by the item's own options."""

    order: Order  # the options to show, in this order: all of them or some
    scores: bool = field(default=False, kw_only=True)  # get each one's log-probability, not just the winner
    listed: bool = field(default=True, kw_only=True)  # off, the options are scored but not shown
    first: str = field(default="", kw_only=True)  # text to put before the prompt,
    after_list: str = field(default="", kw_only=True)  # after the list,
    last: str = field(default="", kw_only=True)  # and before the answer
    write: int | None = field(default=None, kw_only=True)  # have the model write a reply of up to so many tokens
    attention: ListAttention | None = field(default=None, kw_only=True)
    edits: tuple[str, ...] = field(default=(), kw_only=True)  # to a local model's attention, as --edit takes them

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", tuple(map(operator.index, self.order)))  # it may be a list or an array
        object.__setattr__(self, "edits", (self.edits,) if isinstance(self.edits, str) else tuple(self.edits))


@dataclass(frozen=True, slots=True)
class Decision:
    choice: int | Literal["tie"] | None  # None: no answer
    support: float | None = None  # from 0 to 1, such as a share of votes; it is calibrated into a confidence

    def __post_init__(self) -> None:
        if isinstance(self.choice, SupportsIndex):  # such as NumPy's integers
            object.__setattr__(self, "choice", operator.index(self.choice))


class Case:
    """An item, as a fix sees it."""

    def __init__(
        self, item: Item, *, content: str, seed: int, draw: int, shared: bool, local: bool, ties: bool, gold: Gold
    ) -> None:
        self._item, self._content, self._seed = replace(item, gold=None), content, seed
        self.text, self.options = item.text, item.options
        self.gold = gold  # known only while a fix is being fitted
        self.draw = draw  # 0 for the orders that the fix ships with, 1 for the fresh ones that test it for flips
        self.shared = shared  # every item has these options
        self.local = local  # the model runs in this process, and scores the options
        self.ties = ties  # a tie is an allowed answer

    @property
    def order(self) -> Order:
        """The order that a plain call shows."""
        return self.orders(1)[0]

    def orders(self, count: int) -> list[Order]:
        """Up to `count` balanced orders, one for each option at most. Up to twelve, they begin with `order`."""
        return own_orders(self._content, self.options, count, seed=self._seed, draw=self.draw, shared=self.shared)


Steps = Generator[list[Ask], list[Answer], Decision]
AskAll = Callable[[Sequence[tuple[Case, Ask]]], list[Answer]]


class Fix(BaseModel):
    """A remedy for position bias. Its fields are its settings and all that it learns; they are saved as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    about: ClassVar[str] = ""  # a phrase for the report
    control: ClassVar[bool] = False  # shown for comparison, and never recommended
    sorts: ClassVar[bool] = False  # it puts the options in one fixed order, under which SPEM means nothing

    @property
    def least_cost(self) -> float:
        """The fewest plain calls that an item can cost, where that is over one: a budget then rules it out untried."""
        return 0

    def fit(self, cases: Sequence[Case], ask: AskAll) -> Self:
        """Learn from items that are kept for the purpose, and return the fitted copy."""
        return self

    def decide(self, case: Case) -> Steps:
        """A generator: yield a list of asks to be sent their answers, as often as needed, then return a decision."""
        raise NotImplementedError(f"{type(self).__name__} must define decide")
