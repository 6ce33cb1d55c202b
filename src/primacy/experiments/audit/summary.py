"""Compute an audit's figures from its records."""

import math
from collections import Counter, defaultdict

import numpy as np

from primacy.experiments.audit.arrays import Arrays, confounding, to_arrays
from primacy.experiments.audit.doubts import doubts, failure_bias
from primacy.experiments.audit.figures import Candidate, Counts, Curve, Judge, OrderAccuracy, Shipped, Summary
from primacy.experiments.audit.options import GateOptions
from primacy.experiments.audit.task_figures import task_figures
from primacy.runs.config import RunConfig
from primacy.runs.folder import RunFolder
from primacy.runs.records import Run
from primacy.stats import agreement
from primacy.stats import agreement as accuracy
from primacy.stats.agreement import (
    consistent_items,
    excess_flip_rate,
    flip_rate,
    lead,
    like_winners,
    repeat_flip_rate,
    win_rates,
    winner,
)
from primacy.stats.bias import EFFECT_SHARE, measure_bias, verdict
from primacy.stats.intervals import (
    MOST_FAILED,
    Clusters,
    Effect,
    Estimate,
    Interval,
    Spem,
    Thirds,
    at_error_rate,
    estimate,
    optional,
)
from primacy.stats.looks import error_rate_at
from primacy.stats.paired import item_mean
from primacy.stats.slots import Picks
from primacy.stats.trials import MISSING, TIE, Trials
from primacy.tasks.orders import ENUMERATE_UP_TO

FEWEST_CHOICES = 30  # with fewer, finding no bias says nothing
_EFFECTS: tuple[Effect, ...] = ("primacy", "middle", "recency")


def summary_of(folder: RunFolder) -> Summary:
    return summarise(folder.run)


def summarise(run: Run) -> Summary:
    """The same records give the same summary, in whatever order they come."""
    with at_error_rate(error_rate_of(run)):
        return _summary(run)


def error_rate_of(run: Run) -> float:
    return error_rate_at(run.config.looks, len(run.items))


def _summary(run: Run) -> Summary:
    config, arrays = run.config, to_arrays(run.records, run.config, run.items)
    drawn, shared = arrays.drawn, arrays.shared
    statuses: dict[str, int] = dict(sorted(Counter(record.status for record in run.records).items()))
    failed_share = failed_trials(statuses, config.ties_offered) / max(len(run.records), 1)

    picks = Picks(arrays.picked, arrays.sharing) if arrays.choices else None
    thirds = picks.thirds() if picks else []
    bias = measure_bias(picks, config.seed) if picks else None
    confounded = confounding(config, drawn)
    p_value = bias.p_value if bias and not confounded else None
    found = verdict(p_value, thirds)
    doubted, failing = list(doubts(run, arrays, found)), _thirds(failure_bias(run, arrays))
    if doubted or (found == "no_bias_found" and (failing or failed_share > 0.5 or arrays.choices < FEWEST_CHOICES)):
        found = "inconclusive"

    flipped, noise = flip_rate(drawn, shared), repeat_flip_rate(arrays.repeated, shared)
    right, always_right = agreement.accuracy(drawn, shared), agreement.accuracy_every_order(drawn, shared)
    curve = _curve(picks, arrays) if picks else None
    summary = Summary(
        items=arrays.items,
        trials=len(run.records),
        statuses=statuses,
        verdict=found,
        doubts=doubted,
        p_value=p_value,
        effects=[],
        flip_rate=optional(flipped.interval),
        repeat_flip_rate=optional(noise.interval),
        excess_flip_rate=optional(excess_flip_rate(drawn, arrays.repeated, shared)) if noise.items else None,
        thirds=_thirds(thirds),
        spem=Spem(raw=bias.raw, **bias.spem._asdict()) if bias else None,
        slots=[share.value for share in curve.shares] if curve and (drawn.options == curve.options).all() else None,
        accuracy=optional(right),
        accuracy_every_order=optional(always_right.interval),
        accuracy_by_gold_third=_thirds(agreement.accuracy_by_third(drawn, shared)),
        curve=curve,
        shipped=shipped_figures(config, arrays),
        judge=judge_figures(config, arrays, picks, flipped.interval, right) if config.judge else None,
        counts=Counts(
            choices=arrays.choices,
            answered=len(drawn.answered()),
            graded=len(drawn.graded()),
            paired_items=flipped.items,
            complete_items=always_right.items,
            repeated_items=noise.items,
            orders=int(np.count_nonzero(np.bincount(drawn.order))),
        ),
        failed_share=failed_share,
        failure_bias=failing,
        reads=dict(sorted(Counter(str(record.read) for record in run.records if record.read).items())),
        choice_probability=_choice_probability(run),
        resampling="items" if arrays.sharing is None else "items_and_orders",
        skipped=dict(config.skipped),
        **task_figures(run, arrays, curve),
        warnings=[],
        notes=[],
    )
    summary = summary.model_copy(update={"effects": by_rule(summary) if found == "biased" else []})
    warnings, notes = _warnings(config, arrays, summary, confounded), _notes(config, arrays, summary)
    if (rows := len({record.item for record in run.records})) > arrays.items:
        notes.insert(0, f"{rows - arrays.items:,} of {rows:,} rows repeat another, and count as one item with it.")
    if len(config.looks) > 1:
        notes.insert(0, _looks_note(config.looks, len(run.items)))
    return summary.model_copy(update={"warnings": warnings, "notes": notes})


def by_rule(summary: Summary) -> list[Effect]:
    """The effects by the 40% rule alone, without a test. With two options, the commoner slot's."""
    if summary.slots and len(summary.slots) == 2:
        first, second = summary.slots
        return [] if first == second else ["primacy" if first > second else "recency"]
    thirds = zip(_EFFECTS, dict(summary.thirds).values(), strict=True) if summary.thirds else ()
    return [effect for effect, third in thirds if third.value > EFFECT_SHARE + 1e-12]


def fine_p_value(run: Run, draws: int) -> float:
    """The summary's test with at least so many re-draws, since a p-value cannot fall below one in their number."""
    arrays = to_arrays(run.records, run.config, run.items)
    with at_error_rate(error_rate_of(run)):
        return measure_bias(Picks(arrays.picked, arrays.sharing), run.config.seed, draws).p_value


def _choice_probability(run: Run) -> Estimate | None:
    by_item = defaultdict(list)
    for record in run.records:
        if record.probability is not None:
            by_item[record.item].append(record.probability)
    means = [math.fsum(by_item[item]) / len(by_item[item]) for item in sorted(by_item)]
    return estimate(item_mean(np.array(means))) if means else None


def _thirds(intervals: list[Interval] | None) -> Thirds | None:
    if not intervals:
        return None
    first, middle, last = map(estimate, intervals)
    return Thirds(first=first, middle=middle, last=last)


def _curve(picks: Picks, arrays: Arrays) -> Curve:
    options = max(picks.groups, key=lambda size: picks.groups[size].items)
    group = picks if len(picks.groups) == 1 else Picks(picks.groups[options], picks.sharing)
    graded = arrays.drawn.where(arrays.drawn.options == options).graded()
    by_slot = agreement.accuracy_by_slot(graded, options, arrays.shared) if (graded.gold_slot >= 0).any() else None
    return Curve(
        options=options,
        choices=arrays.choices if group is picks else len(group.trials),
        shares=[estimate(share) for share in group.shares()],
        accuracy=[optional(interval) for interval, _ in by_slot] if by_slot else None,
        graded=[count for _, count in by_slot] if by_slot else None,
    )


# A judge's part of the summary, and the comparison with the shipped order.

FEWEST_SHIPPED = 10  # items that met the shipped order by chance, below which it is not worth showing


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
    corrected = winner(rates)
    as_shipped = winner([each.as_shipped.value for each in candidates if each.as_shipped])
    # The two rates can rest on different items. A change is claimed or denied only if like items give both winners.
    decided = None not in (as_shipped, corrected)
    decided = decided and like_winners(shipped, arrays.others, len(rates)) == (as_shipped, corrected)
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
        corrected_lead=estimate(lead(answered, leaders[0], leaders[1], shared)) if len(leaders) > 1 else None,
        by_order=_by_order(arrays),
        items=drawn.items,
        consistent_items=consistent_items(complete),
        right_in_every_order=int(accuracy.always_right(complete.graded()).sum()),
        unanswered_items=drawn.items - answered.items,
    )


def _candidates(config: RunConfig, answered: Trials, shipped: Trials, shared: bool) -> list[Candidate]:
    if not len(answered):
        return []
    count, names = int(answered.options.max()), config.candidates or ()
    as_shipped = win_rates(shipped, count, False) if len(shipped) else None
    return [
        Candidate(
            name=names[number] if number < len(names) else str(number + 1),
            as_shipped=estimate(as_shipped[number]) if as_shipped else None,
            corrected=estimate(corrected),
        )
        for number, corrected in enumerate(win_rates(answered, count, shared))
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


# The warnings and notes that go with a summary's figures.

FEWEST_SHARED_ORDERS = 20
_FAILURES = {"unparsed": "unparsed", "refused": "refused", "cut_off": "cut off", "error": "with an error"}


def failed_trials(statuses: dict[str, int], ties_offered: bool) -> int:
    return sum(statuses.get(status, 0) for status in _FAILURES) + (0 if ties_offered else statuses.get("tie", 0))


def _warnings(config: RunConfig, arrays: Arrays, summary: Summary, confounded: str | None) -> list[str]:
    found = []
    trials, statuses = summary.trials, summary.statuses
    if trials < (config.planned or 0):
        found.append(f"The run is unfinished: {trials:,} of {config.planned:,} trials. Run it again to resume.")
    flips, unrepeated = summary.flip_rate, summary.repeat_flip_rate is None
    if config.observed.get("deterministic") is False and unrepeated and flips and flips.value > 0:
        found.append("This model's replies vary by chance, and no trial was repeated, so some flips may be noise.")
    if failing := summary.failure_bias:
        first, middle, last = (f"{third.value:.1%} ({third.low:.1%} to {third.high:.1%})" for _, third in failing)
        found.append(
            f"Failures depend on the order: {first} of trials give no answer when the likely answer is in the first "
            f"third of the list, {middle} in the middle and {last} in the last."
        )
    failed, ties = failed_trials(statuses, True), 0 if config.ties_offered else statuses.get("tie", 0)
    if failed and summary.failed_share > MOST_FAILED:
        kinds = ", ".join(f"{statuses[status]:,} {words}" for status, words in _FAILURES.items() if status in statuses)
        found.append(f"{failed:,} of {trials:,} trials gave no answer ({kinds}). The figures leave them out.")
    if ties and summary.failed_share > MOST_FAILED:
        found.append(f"{ties:,} of {trials:,} trials tied, though no tie was offered. A tie picks no slot.")
    if confounded:
        found.append(f"{confounded} No test was made.")
    elif summary.p_value is None:
        found.append("No trial picked an option, so no test was made.")
    elif arrays.sharing is not None and not arrays.shared:
        found.append(
            "Some orders were used far more than others. Liking an option could pass for liking a slot, "
            "so the test is weak. Show the items in each order equally often."
        )
    elif arrays.shared and config.design is None and summary.counts.orders < FEWEST_SHARED_ORDERS:
        found.append(
            f"The items share only {summary.counts.orders} orders. A quirk of these orders would look like a bias, "
            "so the test is weak and the intervals are wide. Shuffle each item afresh."
        )
    return found


def _notes(config: RunConfig, arrays: Arrays, summary: Summary) -> list[str]:
    found = []
    if config.design == "balanced" and _unbalanced(arrays):
        found.append("There are too few trials to put each option in each slot equally often. The test allows for it.")
    if summary.verdict == "biased" and not summary.effects:
        found.append("Some slots are favoured, but no third of the list takes over 40% of the choices.")
    if summary.p_value is not None and summary.flip_rate is None:
        found.append("No item was answered in two distinct orders, so flips cannot be measured.")
    return [*found, *config.notes]


def _looks_note(looks: tuple[int, ...], items: int) -> str:
    reached = f"all {items:,} items" if items >= looks[-1] else f"{items:,} of {looks[-1]:,} items"
    return f"The run took {reached}. Its test and intervals allow for the {len(looks)} points at which it could stop."


def _unbalanced(arrays: Arrays) -> bool:
    """Whether the run stops short of one whole block of the design: a square, or all K! orders."""
    if arrays.sharing:
        return not any(len(square.rows) == square.rows.shape[1] for square in arrays.sharing)
    if not len(arrays.drawn):
        return False
    options = int(np.bincount(arrays.drawn.options).argmax())
    group = arrays.drawn.where(arrays.drawn.options == options)
    if options > ENUMERATE_UP_TO:
        return group.items < options
    return len(np.unique(group.order)) < math.factorial(options)


def gate_failures(folder: RunFolder, summary: Summary, given: GateOptions) -> list[str]:
    """Why the run fails these limits. Each is held against its interval's upper end."""
    failures = []
    flips = [summary.flip_rate, summary.excess_flip_rate if summary.is_noisy else None]
    # Order causes no more flips than there are, and few repeats can leave the excess the less certain of the two.
    from_order = min(filter(None, flips), key=lambda rate: rate.high, default=None)
    name = "flip rate" if from_order is summary.flip_rate else "flip rate beyond noise"
    limits = {name: (from_order, given.max_flip_rate), "SPEM": (summary.spem, given.max_spem)}
    if summary.failed_share > MOST_FAILED:
        failures.append(f"{summary.failed_share:.1%} of trials gave no usable answer, over {MOST_FAILED:.0%}.")
    if summary.failure_bias:
        failures.append("Whether a trial fails depends on the order.")
    failures += [f"{doubt.reason.capitalize()}." for doubt in summary.doubts if doubt.kind in ("pattern", "order")]
    if summary.trials < (folder.run.config.planned or 0):
        failures.append("The run is unfinished.")
    for name, (figure, limit) in limits.items():
        if limit is None:
            continue
        if figure is None:
            failures.append(f"The {name} could not be measured.")
        elif figure.high > limit:
            failures.append(f"The {name} is {figure.value:.4g} and may reach {figure.high:.4g}, over {limit:g}.")
    return failures
