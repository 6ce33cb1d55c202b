"""A judge's part of the summary, and the comparison with the shipped order."""

import numpy as np

from primacy.runs.config import RunConfig
from primacy.runs.summarise_arrays import Arrays
from primacy.runs.summary import Candidate, Estimate, Judge, OrderAccuracy, Shipped
from primacy.stats import accuracy, flips, wins
from primacy.stats.intervals import Clusters, Interval
from primacy.stats.slots import Picks
from primacy.stats.trials import MISSING, TIE, Trials

FEWEST_SHIPPED = 10  # items that met the shipped order by chance, below which it is not worth showing


def estimate(interval: Interval) -> Estimate:
    return Estimate(value=interval.value, low=interval.low, high=interval.high)


def optional(interval: Interval | None) -> Estimate | None:
    return None if interval is None else estimate(interval)


def shipped_figures(config: RunConfig, arrays: Arrays) -> Shipped | None:
    if config.design is None and not config.judge:
        return None  # a log's options are numbered arbitrarily, so none of its orders is the shipped one
    found = accuracy.compare_shipped(arrays.shipped, arrays.others, arrays.shared)
    if found is None or (found.items < FEWEST_SHIPPED and not config.shipped):
        return None
    return Shipped(
        items=found.items,
        accuracy=estimate(found.shipped),
        average_accuracy=estimate(found.average),
        difference=estimate(found.difference),
    )


def judge_figures(
    config: RunConfig, arrays: Arrays, picks: Picks | None, flip_rate: Interval | None, agreement: Interval | None
) -> Judge:
    drawn, shared = arrays.drawn, arrays.shared
    answered, shipped, complete = drawn.answered(), arrays.shipped.answered(), accuracy.complete(drawn)
    candidates = _candidates(config, answered, shipped, shared)
    rates = [candidate.corrected.value for candidate in candidates]
    corrected = wins.winner(rates)
    as_shipped = wins.winner([each.as_shipped.value for each in candidates if each.as_shipped])
    # The two rates can rest on different items. A change is claimed or denied only if like items give both winners.
    decided = None not in (as_shipped, corrected)
    decided = decided and wins.like_winners(shipped, arrays.others, len(rates)) == (as_shipped, corrected)
    leaders = sorted(range(len(rates)), key=lambda candidate: -rates[candidate])
    first = picks.estimate({size: np.eye(1, size)[0] for size in picks.groups}) if picks else None
    return Judge(
        first_slot_win_rate=optional(first),
        tie_rate=estimate(Clusters(answered, shared).estimate(answered.choice == TIE)) if len(answered) else None,
        consistency=optional(flip_rate and Interval(1 - flip_rate.value, 1 - flip_rate.high, 1 - flip_rate.low)),
        agreement=optional(agreement),
        candidates=candidates,
        shipped_items=shipped.items,
        winner_as_shipped=None if as_shipped is None else candidates[as_shipped].name,
        winner_corrected=None if corrected is None else candidates[corrected].name,
        winner_changes=as_shipped != corrected if decided else None,
        corrected_lead=estimate(wins.lead(answered, leaders[0], leaders[1], shared)) if len(leaders) > 1 else None,
        by_order=_by_order(arrays),
        items=drawn.items,
        consistent_items=flips.consistent_items(complete),
        right_in_every_order=int(accuracy.always_right(complete.graded()).sum()),
        unanswered_items=drawn.items - answered.items,
    )


def _candidates(config: RunConfig, answered: Trials, shipped: Trials, shared: bool) -> list[Candidate]:
    if not len(answered):
        return []
    count, names = int(answered.options.max()), config.candidates or ()
    as_shipped = wins.win_rates(shipped, count, False) if len(shipped) else None
    return [
        Candidate(
            name=names[number] if number < len(names) else str(number + 1),
            as_shipped=estimate(as_shipped[number]) if as_shipped else None,
            corrected=estimate(corrected),
        )
        for number, corrected in enumerate(wins.win_rates(answered, count, shared))
    ]


def _by_order(arrays: Arrays) -> list[OrderAccuracy]:
    drawn = arrays.drawn
    with_gold, swapped = drawn.gold != MISSING, np.isin(drawn.order, arrays.others.order)
    if not with_gold.any() or (drawn.options != 2).any():
        return []
    return [_in_order((0, 1), drawn.where(with_gold & ~swapped)), _in_order((1, 0), drawn.where(with_gold & swapped))]


def _in_order(order: tuple[int, ...], trials: Trials) -> OrderAccuracy:
    return OrderAccuracy(
        order=order,
        right=int(accuracy.right(trials).sum()),
        answered=len(trials.answered()),
        trials=len(trials),
        accuracy=optional(accuracy.accuracy(trials, False)),
    )
