"""Fixes that shorten the list, or show none."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np
from pydantic import Field

from primacy.errors import NotApplicableError
from primacy.experiments.fix.remedies.base import (
    Ask,
    AskAll,
    Case,
    Decision,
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
from primacy.stats.trials import Floats
from primacy.tasks.orders import Order
from primacy.tasks.prompt import Answer

PIECE = 4  # characters: short enough that "arrived" meets "arrival"
LONG_LIST = 12


# Let the model narrow the list, then ask again about the few that are left, with each in each slot once.


def rotations(case: Case, options: Sequence[int]) -> list[Order]:
    """Each rotation of these options, starting from the order that the plain call has them in."""
    order = tuple(option for option in case.order if option in options)
    return [order[shift:] + order[:shift] for shift in range(len(order))]


def check_long(case: Case, size: int) -> None:
    """Where items have their own options, a few short lists among them do not rule a fix out."""
    if len(case.options) <= (size if case.shared else 2):
        raise NotApplicableError(f"it is for lists of over {size} options")


class Runoff(Fix):
    name: str = "shortlist-runoff"
    orders: int = 3
    about = "the winners of three orders meet in a balanced vote"

    @property
    def least_cost(self) -> float:
        return self.orders

    def decide(self, case: Case) -> Steps:
        check_long(case, self.orders)
        answers = yield [Ask(order) for order in case.orders(self.orders)]
        winners = [option for option in tally(answers) if isinstance(option, int)]
        if len(winners) > 1:
            answers += yield [Ask(order) for order in rotations(case, winners)]
        return vote(answers, ties=case.ties)


class ScoredShortlist(Fix):
    name: str = "shortlist-scored"
    size: int = 3
    about = "one call's three best options, averaged over balanced orders"

    def decide(self, case: Case) -> Steps:
        check_long(case, self.size)
        options = range(len(case.options))
        (answer,) = yield [Ask(case.order, scores=True)]
        if (scores := log_shares(answer, options)) is None:
            return best(None, options)
        kept = np.argsort(-scores)[: self.size].tolist()
        answers = yield [Ask(order, scores=True) for order in rotations(case, kept)]
        return best(mean_shares(answers, allowed(case, kept)), allowed(case, kept))


# Score the options without showing them. With no list there is no order.


def _everything(case: Case) -> tuple[int, ...]:
    return tuple(range(len(case.options)))


class Unlisted(Fix):
    name: str = "unlisted"
    about = "the options are scored, but not shown"

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(_everything(case), listed=False)]
        return taken(answer)


class UnlistedPrior(Fix):
    """Unlisted, a short or common label wins whatever the item says, so each is held against its usual score.

    That pushes the answers towards equal shares, which harms data in which a few labels are most of the items.
    """

    name: str = "unlisted-prior"
    usual: dict[str, float] = Field(default_factory=dict)  # each label's mean log share over the fitting items
    about = "the options are scored unlisted, each against its usual score"

    def fit(self, cases: Sequence[Case], ask: AskAll) -> Self:
        first = cases[0]
        if not first.shared:
            raise NotApplicableError("it needs one list of labels for all items")
        answers = ask([(case, Ask(_everything(case), listed=False, scores=True)) for case in cases])
        if (usual := mean_shares(answers, _everything(first))) is None:
            raise NotApplicableError("no fitting item was answered")
        return self.model_copy(update={"usual": dict(zip(first.options, usual.tolist(), strict=True))})

    def decide(self, case: Case) -> Steps:
        (answer,) = yield [Ask(_everything(case), listed=False, scores=True)]
        return self.against_usual(case, answer, _everything(case))

    def against_usual(
        self, case: Case, answer: Answer, options: Sequence[int], bonus: Sequence[float] = (0,)
    ) -> Decision:
        scores, unknown = log_shares(answer, options), float(np.median(list(self.usual.values())))
        usual = np.array([self.usual.get(case.options[option], unknown) for option in options])
        return best(None if scores is None else scores - usual + np.asarray(bonus), options)


# Shorten a long list, at no cost in calls, to the options whose spelling is nearest the item's text. It works where
# labels are named in the words that items use, and fails where they are not.


def likeness(case: Case) -> Floats:
    """For each option, the pieces of words that it shares with the text, weighted by their rarity; the best is 1."""
    if len(case.options) <= LONG_LIST:
        raise NotApplicableError(f"it is for lists of over {LONG_LIST} options")
    if not case.text:
        raise NotApplicableError("it needs the items' text: name its column with --text")
    weights, pieces = _weights(case.options), _pieces(case.text)
    dots = np.array([math.fsum(weight for piece, weight in option.items() if piece in pieces) for option in weights])
    return np.asarray(dots / max(float(dots.max()), 1e-9))


def nearest(case: Case, size: int) -> list[int]:
    """Level options are taken in the plain call's order, so that a shortlist made by chance shows up as flips."""
    scores = likeness(case)
    return sorted(sorted(case.order, key=lambda option: -scores[option])[:size])


def _pieces(text: str) -> frozenset[str]:
    words = [f" {word} " for word in re.findall(r"[^\W_]+", text.casefold())]
    return frozenset(word[at : at + PIECE] for word in words for at in range(max(len(word) - PIECE + 1, 1)))


@lru_cache(maxsize=8)
def _weights(options: tuple[str, ...]) -> list[dict[str, float]]:
    pieces = [_pieces(option) for option in options]
    rarity = {
        piece: math.log1p(len(options) / uses)
        for piece, uses in Counter(p for in_option in pieces for p in in_option).items()
    }
    lengths = [math.sqrt(math.fsum(rarity[piece] ** 2 for piece in in_option)) for in_option in pieces]
    return [
        {piece: rarity[piece] ** 2 / length for piece in in_option}
        for in_option, length in zip(pieces, lengths, strict=True)
    ]


class MatchAlone(Fix):
    name: str = "match-alone"
    about = "a control: the nearest option by spelling, with no model"
    control = True

    def decide(self, case: Case) -> Steps:
        yield []
        return best(likeness(case), range(len(case.options)))


class MatchVote(Fix):
    name: str = "match-vote"
    size: int = 3
    about = "the three nearest options by spelling, in a balanced vote"

    def decide(self, case: Case) -> Steps:
        answers = yield [Ask(order) for order in rotations(case, nearest(case, self.size))]
        return vote(answers, ties=case.ties)


class MatchUnlisted(UnlistedPrior):
    name: str = "match-unlisted"
    size: int = 5
    weight: float = 8.0  # nats between the nearest option and one that shares nothing with the text
    about = "the five nearest options by spelling, ranked by that and their unlisted scores"

    def decide(self, case: Case) -> Steps:
        kept = nearest(case, self.size)
        (answer,) = yield [Ask(tuple(kept), listed=False, scores=True)]
        return self.against_usual(case, answer, kept, (self.weight * likeness(case)[kept]).tolist())
