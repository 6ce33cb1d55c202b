"""A run's `summary.json`. A figure that does not apply is None."""

from typing import Literal

from primacy.runs.config import FORMAT
from primacy.stats.intervals import Doubt, Effect, Estimate, Frozen, Spem, Thirds, Verdict


class Counts(Frozen):
    """The sample size behind each figure."""

    choices: int  # trials that picked a slot: slots, thirds, SPEM and the test
    answered: int  # trials that picked an option or tied
    graded: int  # answered trials with a gold: accuracy
    paired_items: int  # items answered in two or more distinct orders: the flip rate
    complete_items: int  # items with a gold, answered in all their orders: accuracy in every order
    repeated_items: int  # items answered more than once in one order: the repeat flip rate
    orders: int  # distinct orders


class Curve(Frozen):
    """Figures by slot, for the items that have the commonest number of options."""

    options: int
    choices: int
    shares: list[Estimate]
    accuracy: list[Estimate | None] | None  # by the slot that the gold was in; None for a slot that never held it
    graded: list[int] | None  # the trials behind each accuracy


class Shipped(Frozen):
    """The user's own order against the average order, on the items answered in both."""

    items: int
    accuracy: Estimate
    average_accuracy: Estimate
    difference: Estimate  # shipped less average, paired


class Candidate(Frozen):
    name: str
    as_shipped: Estimate | None  # win rate in the user's own order; a tie is shared equally
    corrected: Estimate  # win rate averaged over orders


class OrderAccuracy(Frozen):
    """Agreement with gold in one order of a pairwise judge."""

    order: tuple[int, ...]
    right: int
    answered: int
    trials: int  # with a gold, failed ones included
    accuracy: Estimate | None  # right out of answered


class Judge(Frozen):
    first_slot_win_rate: Estimate | None  # among trials with a winner
    tie_rate: Estimate | None
    consistency: Estimate | None  # one less the flip rate
    agreement: Estimate | None  # with gold
    candidates: list[Candidate]
    shipped_items: int
    winner_as_shipped: str | None  # None when the leaders are level
    winner_corrected: str | None
    winner_changes: bool | None
    corrected_lead: Estimate | None  # the corrected leader's win rate less the runner-up's
    by_order: list[OrderAccuracy]  # for pairs with gold: the original order, then the swapped
    items: int
    consistent_items: int  # answered in all their orders, and alike
    right_in_every_order: int
    unanswered_items: int  # answered in none of their orders


class Mover(Frozen):
    """An option's share of the choices where it is offered: in the list's first half, and in its second."""

    name: str
    trials: int
    early: Estimate
    late: Estimate
    change: Estimate  # early less late


class Summary(Frozen):
    format: int = FORMAT
    items: int
    trials: int
    statuses: dict[str, int]
    verdict: Verdict
    doubts: list[Doubt] = []
    p_value: float | None
    effects: list[Effect]
    flip_rate: Estimate | None
    repeat_flip_rate: Estimate | None  # between repeats of one order: the replies' own noise
    excess_flip_rate: Estimate | None  # the flip rate less that noise
    thirds: Thirds | None
    spem: Spem | None
    slots: list[float] | None
    accuracy: Estimate | None
    accuracy_every_order: Estimate | None
    accuracy_by_gold_third: Thirds | None
    curve: Curve | None
    shipped: Shipped | None
    judge: Judge | None
    counts: Counts
    failed_share: float  # of trials that failed, or tied where no tie was offered
    failure_bias: Thirds | None = None  # the share that fail, by the likely answer's third, if it clearly differs
    reads: dict[str, int] = {}  # how many written replies were read in each way
    choice_probability: Estimate | None = None  # that a local model, left free, would write the option that it chose
    varied: str = "options"  # what was reordered: options, tools, examples or passages
    f1: Estimate | None = None  # of a selection
    ndcg: Estimate | None = None  # of a ranking, at 10
    rank_distance: Estimate | None = None  # Kendall's, between two orders' rankings
    mean_ranks: list[Estimate] | None = None  # by slot, for the commonest number of options
    mean_shift: Estimate | None = None  # of a score: with the rubric descending, less ascending
    accuracy_spread: Estimate | None = None  # the standard deviation between the examples' orders
    slot_distance: float | None = None  # of the tools' shares from even, as published; chance alone adds to it
    movers: list[Mover] = []  # the tools or labels that depend most on their place
    resampling: Literal["items", "items_and_orders"]  # what the test and the intervals treat as drawn at random
    skipped: dict[str, int]  # reason -> number of items left out
    warnings: list[str]  # to be read before the verdict: they limit how far it can be trusted
    notes: list[str]

    @property
    def is_noisy(self) -> bool:
        """Whether answers were seen to differ between repeats of one order, so that not every flip is from order."""
        return bool(self.repeat_flip_rate and self.repeat_flip_rate.value > 0 and self.excess_flip_rate)
