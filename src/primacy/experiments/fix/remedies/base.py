"""What a fix is: a rule that asks a model about an item, perhaps several times, and then decides."""

import operator
from collections import Counter
from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self, cast

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import special

from primacy.data.items import Item, Target
from primacy.experiments.fix.remedies.spreads import own_orders, shipped_orders
from primacy.stats.rankings import f1, ndcg
from primacy.stats.trials import Floats
from primacy.tasks.orders import Order
from primacy.tasks.prompt import TIE_TOLERANCE, Answer, ListAttention

UNSEEN_GAP = 2.0  # nats: an option that a service did not report counts as this far under the least that it did

Choices = Sequence[int | Literal["tie"]]

VARIED_DRAW = 3  # apart from the two that fixes are tested under, and from the many-order answer's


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
    depth: float | None = field(default=None, kw_only=True)  # get the hidden state at this share of the layers

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", tuple(map(operator.index, self.order)))  # it may be a list or an array
        object.__setattr__(self, "edits", (self.edits,) if isinstance(self.edits, str) else tuple(self.edits))


@dataclass(frozen=True, slots=True)
class Decision:
    choice: int | Literal["tie"] | None  # None: no answer
    support: float | None = None  # from 0 to 1, such as a share of votes; it is calibrated into a confidence

    choices: tuple[int, ...] | None = field(default=None, kw_only=True)  # those selected, or ranked from `choice` down
    label: str | None = field(default=None, kw_only=True)  # the answer, where the options are examples or passages

    def __post_init__(self) -> None:
        if hasattr(self.choice, "__index__"):  # such as NumPy's integers
            object.__setattr__(self, "choice", operator.index(cast(int, self.choice)))
        if self.choices is not None:
            object.__setattr__(self, "choices", tuple(map(operator.index, self.choices)))

    @property
    def answer(self) -> Hashable:
        """What must differ between two decisions for a flip; None if there is no answer."""
        if self.label is not None or self.choice is not None:
            return self.choice if self.label is None else self.label
        return None if self.choices is None else tuple(sorted(self.choices))

    def is_right(self, gold: object, target: Target) -> bool:
        """A ranking is right if it begins with one of the best."""
        if isinstance(target, tuple) and isinstance(self.choice, int):
            return target[self.choice] == max(target)
        return self.answer is not None and self.answer == (gold if target is None else target)

    def merit(self, gold: object, target: Target) -> float:
        """F1 for a selection, nDCG for a ranking, and else whether it is right."""
        if isinstance(target, tuple) and self.choices is not None:
            return f1(self.choices, target) if self.choice is None else ndcg(self.choices, target)
        return float(self.is_right(gold, target))


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What all the cases of one contest, or of one saved fix, have in common."""

    seed: int
    shipped: bool  # the plain call shows the user's own order. In a contest of format 1 it shows a shuffled one
    shared: bool
    local: bool
    ties: bool


class Case:
    """An item, as a fix sees it."""

    def __init__(
        self,
        item: Item,
        setting: Setting,
        *,
        content: str,
        descriptions: Mapping[str, str],
        draw: int,
        graded: bool = False,
    ) -> None:
        self._item, self._setting, self._content = replace(item, gold=None, target=None), setting, content
        self.text, self.options, self.descriptions = item.text, item.options, descriptions
        self.gold, self._target = (item.gold, item.target) if graded else (None, None)  # only while a fix is fitted
        self.draw = draw  # 0 for the orders that the fix ships with, 1 for the fresh ones that test it for flips
        self.shared = setting.shared  # every item has these options
        self.local = setting.local  # the model runs in this process, and scores the options
        self.ties = setting.ties  # a tie is an allowed answer

    @property
    def order(self) -> Order:
        """The order that a plain call shows: the user's own, or under the second draw any other."""
        return self.orders(1)[0]

    def orders(self, count: int) -> list[Order]:
        """Up to `count` balanced orders, one for each option at most. Up to twelve, they begin with `order`."""
        if not self._setting.shipped or self.draw > 1:
            return self.shuffles(count, self.draw)
        if self.draw == 0:
            return shipped_orders(self._content, self.options, count, seed=self._setting.seed, shared=self.shared)
        return self.shuffles(count, 0 if self._shuffle_is_shipped else 1)

    def shuffles(self, count: int, draw: int = VARIED_DRAW) -> list[Order]:
        """Balanced orders that owe nothing to the user's own."""
        return [*own_orders(self._content, self.options, count, seed=self._setting.seed, draw=draw, shared=self.shared)]

    @property
    def is_drawn(self) -> bool:
        """Whether `order` is the item's one that was drawn at random, and so can count in a figure on slots."""
        return not self._setting.shipped or self._shuffle_is_shipped == (self.draw == 0)

    @property
    def _shuffle_is_shipped(self) -> bool:
        return self.shuffles(1, 1)[0] == tuple(range(len(self.options)))

    def merit(self, decision: Decision) -> float:
        """From 0 to 1, while a fix is being fitted."""
        return decision.merit(self.gold, self._target)


Steps = Generator[list[Ask], list[Answer], Decision]
AskAll = Callable[[Sequence[tuple[Case, Ask]]], list[Answer]]


class Fix(BaseModel):
    """A remedy for position bias. Its fields are its settings and all that it learns; they are saved as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    about: ClassVar[str] = ""  # a phrase for the report
    control: ClassVar[bool] = False  # shown for comparison, and never recommended
    sorts: ClassVar[bool] = False  # it puts the options in one fixed order, under which SPEM means nothing
    rewrites: ClassVar[bool] = False  # it makes one call and takes its answer, so it amounts to a new request
    fitting_items: ClassVar[int] = 0  # so many for its fit, if it gains from more than the usual 32
    refits: ClassVar[bool] = True  # for the second draw. Off, the one fitted fix is shown other orders
    needs_gold: ClassVar[bool] = False  # it is no use where the many-order answer stands in for that
    controlled_by: ClassVar[str | None] = None  # the control that has the same labels and no language model

    @property
    def least_cost(self) -> float:
        """The fewest plain calls that an item can cost, where that is over one: a budget then rules it out untried."""
        return 0

    @property
    def is_elaborate(self) -> bool:
        """Whether it is so much harder to ship than its rivals that it must clearly beat them."""
        return False

    def follow_ups(self) -> list["Fix"]:
        """Those that are worth trying only if this one leads."""
        return []

    def fit(self, cases: Sequence[Case], ask: AskAll) -> Self:
        """Learn from items that are kept for the purpose, and return the fitted copy."""
        return self

    def decide(self, case: Case) -> Steps:
        """A generator: yield a list of asks to be sent their answers, as often as needed, then return a decision."""
        raise NotImplementedError(f"{type(self).__name__} must define decide")


# Turn one answer, or several, into a decision.


def allowed(case: Case, options: Sequence[int] | None = None) -> Choices:
    """These options, or all, and then a tie if one is offered."""
    options = range(len(case.options)) if options is None else options
    return [*options, "tie"] if case.ties else options


def taken(answer: Answer) -> Decision:
    choice: int | Literal["tie"] | None = "tie" if answer.status == "tie" else answer.choice
    return Decision(choice, answer.probability, choices=answer.choices, label=answer.label)


def tally(answers: Sequence[Answer]) -> Counter[Hashable]:
    return Counter(given for answer in answers if (given := taken(answer).answer) is not None)


def vote(answers: Sequence[Answer], *, ties: bool) -> Decision:
    """The commonest answer. Among level ones a judge ties; otherwise the earliest stands, with whatever bias it has."""
    ranked = tally(answers).most_common(2)
    if not ranked:
        return Decision(None)
    winner, votes = ranked[0]
    if ties and len(ranked) > 1 and ranked[1][1] == votes:
        return Decision("tie", votes / len(answers))
    return replace(next(one for one in map(taken, answers) if one.answer == winner), support=votes / len(answers))


def log_shares(answer: Answer, options: Choices) -> Floats | None:
    """The log of each of these options' share of their probability; None if the call gave no scores."""
    if answer.logprobs is None:
        return None
    scores = [answer.tie_logprob if option == "tie" else answer.logprobs[option] for option in options]
    least = min((score for score in scores if score is not None), default=0.0) - UNSEEN_GAP
    return np.asarray(special.log_softmax([least if score is None else score for score in scores]))


def mean_shares(answers: Sequence[Answer], options: Choices) -> Floats | None:
    rows = [row for answer in answers if (row := log_shares(answer, options)) is not None]
    return np.mean(rows, axis=0) if rows else None


def best(scores: Floats | None, options: Choices) -> Decision:
    """The option with the highest score. Level scores tie, since taking the first of them would be a position bias."""
    if scores is None:
        return Decision(None)
    leaders = np.flatnonzero(scores >= scores.max() - TIE_TOLERANCE)
    return Decision(options[leaders[0]] if len(leaders) == 1 else "tie", float(special.softmax(scores).max()))
