"""How many items a fix can answer at a given error rate, and how far its confidence can be believed."""

from collections.abc import Sequence

import numpy as np

from primacy.experiments.fix.records import Decided
from primacy.stats import confidence
from primacy.stats.intervals import Estimate, Frozen, estimate
from primacy.stats.paired import item_mean
from primacy.stats.trials import Floats

USUAL_ERRORS = (0.05, 0.1, 0.2)


class Abstention(Frozen):
    max_error: float
    least_support: float | None  # below which the fix abstains; None if no threshold keeps to that rate
    answered: Estimate  # the share of all items
    error: Estimate | None  # among those


class ConfidenceBin(Frozen):
    items: int
    confidence: float  # their mean
    right: Estimate


class Calibration(Frozen):
    error: Estimate  # the mean gap between confidence and accuracy
    bins: list[ConfidenceBin]


def supports(decided: Sequence[Decided]) -> tuple[Floats, Floats]:
    """Of those that give an answer: their support, and whether they are right."""
    own = [made for made in decided if made.answer is not None and not made.failed]
    return np.array([made.support or 0.0 for made in own]), np.array([float(made.right) for made in own])


def abstention(decided: Sequence[Decided], max_error: float) -> Abstention:
    support, right = supports(decided)
    least = confidence.least_support(support, right, max_error)
    kept = right[support >= (np.inf if least is None else least)]
    return Abstention(
        max_error=max_error,
        least_support=least,
        answered=estimate(item_mean((np.arange(len(decided)) < len(kept)).astype(float))),
        error=estimate(item_mean(1 - kept)) if len(kept) else None,
    )


def answerable(decided: Sequence[Decided], max_error: float) -> float:
    """The share as it seems, with no margin: for comparing fixes on few items."""
    support, right = supports(decided)
    least = confidence.least_support(support, right, max_error, risk=0.5)
    return 0.0 if least is None else float((support >= least).sum() / len(decided))


def calibration(decided: Sequence[Decided]) -> Calibration | None:
    support, right = supports(decided)
    if len(support) < 2 * confidence.FOLDS:
        return None
    stated, groups = confidence.unseen_confidence(support, right), confidence.bins(support)
    return Calibration(
        error=estimate(confidence.calibration_error(stated, right, groups)),
        bins=[
            ConfidenceBin(items=own.sum(), confidence=stated[own].mean(), right=estimate(item_mean(right[own])))
            for own in groups
        ],
    )
