"""What a fix is: a rule that asks a model about an item, perhaps several times, and then decides."""

import hashlib
import json
import math
import operator
import random
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import ClassVar, Literal, Self, SupportsIndex

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import special

from primacy.data.items import Gold, Item
from primacy.stats.trials import Floats
from primacy.tasks.orders import ENUMERATE_UP_TO, Order
from primacy.tasks.prompt import TIE_TOLERANCE, Answer, ListAttention

UNSEEN_GAP = 2.0  # nats: an option that a service did not report counts as this far under the least that it did

Choices = Sequence[int | Literal["tie"]]

POOL = 12  # orders; a multiple of three, so that each option is in each third of the list equally often
_GOLDEN = (math.sqrt(5) - 1) / 2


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


# Turn one answer, or several, into a decision.


def allowed(case: Case, options: Sequence[int] | None = None) -> Choices:
    """These options, or all, and then a tie if one is offered."""
    options = range(len(case.options)) if options is None else options
    return [*options, "tie"] if case.ties else options


def taken(answer: Answer) -> Decision:
    return Decision("tie" if answer.status == "tie" else answer.choice)


def tally(answers: Sequence[Answer]) -> Counter[int | str]:
    return Counter(choice for answer in answers if (choice := taken(answer).choice) is not None)


def vote(answers: Sequence[Answer], *, ties: bool) -> Decision:
    """The commonest answer. Among level ones a judge ties; otherwise the earliest stands, with whatever bias it has."""
    ranked = tally(answers).most_common(2)
    if not ranked:
        return Decision(None)
    winner, votes = ranked[0]
    level = len(ranked) > 1 and ranked[1][1] == votes
    return Decision("tie" if isinstance(winner, str) or (level and ties) else winner, votes / len(answers))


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


# The orders that a fix shows an item in depend on the item's content and nothing else of it, so a saved fix gives a
# text the answer that it got in the contest. Items with a long shared list take theirs from one small pool, whose
# prompts' starts stay cached.


def is_pooled(options: int, shared: bool) -> bool:
    return shared and options > ENUMERATE_UP_TO


def own_orders(text: str, options: tuple[str, ...], count: int, *, seed: int, draw: int, shared: bool) -> list[Order]:
    """Up to `count` orders that spread each option evenly along the list. Each draw is a fresh set of them."""
    size = len(options)
    rows, content = min(size, max(POOL, count)), (text, options)
    if is_pooled(size, shared):
        cycle, start = divmod(_number(seed, draw, content), rows)
        orders = _rotations(size, rows, _number(seed, draw, cycle % math.ceil(POOL / rows)))
    else:
        tries = (_rotations(size, rows, _number(seed, draw, content, attempt)) for attempt in range(1000))
        before = own_orders(text, options, 1, seed=seed, draw=0, shared=shared) if draw else []
        orders, start = next(candidate for candidate in tries if candidate[0] not in before), 0
    return [orders[(start + step) % rows] for step in spread(rows)[:count]]


@lru_cache(maxsize=64)
def spread(size: int) -> list[int]:
    """The numbers below `size`, from 0, in an order of which every beginning is evenly spaced."""
    places = sorted(range(size), key=lambda index: index * _GOLDEN % 1)
    return sorted(range(size), key=places.__getitem__)


@lru_cache(maxsize=64)
def _rotations(size: int, rows: int, seed: int) -> list[Order]:
    """Evenly spaced rotations of a shuffle. Where they skip slots, options are shuffled within each stretch too."""
    # Python promises the stream of random() for good, as NumPy does not, and a saved fix depends on it.
    rng = random.Random(seed)
    base = sorted(range(size), key=lambda _: rng.random())
    shifts = (row * size // rows for row in range(rows))
    return [
        tuple(
            base[(slot + shift) % size] for slot in sorted(range(size), key=lambda s: (s * rows // size, rng.random()))
        )
        for shift in shifts
    ]


def _number(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8])
