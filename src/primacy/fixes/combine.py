"""Turn one answer, or several, into a decision."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy import special

from primacy.fixes.base import Case, Decision
from primacy.models.base import TIE_TOLERANCE, Answer
from primacy.stats.trials import Floats

UNSEEN_GAP = 2.0  # nats: an option that a service did not report counts as this far under the least that it did

Choices = Sequence[int | Literal["tie"]]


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
