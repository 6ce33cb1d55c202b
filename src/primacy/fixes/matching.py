"""Shorten a long list, at no cost in calls, to the options whose spelling is nearest the item's text.

It works where labels are named in the words that items use, and fails where they are not.
"""

import math
import re
from collections import Counter
from functools import lru_cache

import numpy as np

from primacy.errors import NotApplicableError
from primacy.fixes.base import Ask, Case, Fix, Steps
from primacy.fixes.combine import best, vote
from primacy.fixes.shortlist import rotations
from primacy.fixes.unlisted import UnlistedPrior
from primacy.stats.trials import Floats

PIECE = 4  # characters: short enough that "arrived" meets "arrival"
LONG_LIST = 12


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
        piece: math.log1p(len(options) / uses) for piece, uses in Counter(p for one in pieces for p in one).items()
    }
    lengths = [math.sqrt(math.fsum(rarity[piece] ** 2 for piece in one)) for one in pieces]
    return [{piece: rarity[piece] ** 2 / length for piece in one} for one, length in zip(pieces, lengths, strict=True)]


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
