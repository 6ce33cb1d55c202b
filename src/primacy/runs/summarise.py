"""Compute a run's summary from its records."""

import math
from collections import Counter, defaultdict

import numpy as np

from primacy.runs import summarise_remarks as remarks
from primacy.runs.doubts import doubts, failure_bias
from primacy.runs.run import Run
from primacy.runs.summarise_arrays import Arrays, confounding, to_arrays
from primacy.runs.summarise_judge import estimate, judge_figures, optional, shipped_figures
from primacy.runs.summary import Counts, Curve, Effect, Estimate, Spem, Summary, Thirds
from primacy.stats import accuracy, flips
from primacy.stats.bias import EFFECT_SHARE, measure_bias, verdict
from primacy.stats.intervals import Interval
from primacy.stats.paired import item_mean
from primacy.stats.slots import Picks

FEWEST_CHOICES = 30  # with fewer, finding no bias says nothing
_EFFECTS: tuple[Effect, ...] = ("primacy", "middle", "recency")


def summarise(run: Run) -> Summary:
    """The same records give the same summary, in whatever order they come."""
    config, arrays = run.config, to_arrays(run.records, run.config, run.items)
    drawn, shared = arrays.drawn, arrays.shared
    statuses: dict[str, int] = dict(sorted(Counter(record.status for record in run.records).items()))
    failed_share = remarks.failed_trials(statuses, config.ties_offered) / max(len(run.records), 1)

    picks = Picks(arrays.picked, arrays.sharing) if arrays.choices else None
    thirds = picks.thirds() if picks else []
    bias = measure_bias(picks, config.seed) if picks else None
    confounded = confounding(config, drawn)
    p_value = bias.p_value if bias and not confounded else None
    found = verdict(p_value, thirds)
    doubted, failing = list(doubts(run, arrays, found)), _thirds(failure_bias(run, arrays))
    if doubted or (found == "no_bias_found" and (failing or failed_share > 0.5 or arrays.choices < FEWEST_CHOICES)):
        found = "inconclusive"

    flipped, noise = flips.flip_rate(drawn, shared), flips.repeat_flip_rate(arrays.repeated, shared)
    right, always_right = accuracy.accuracy(drawn, shared), accuracy.accuracy_every_order(drawn, shared)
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
        excess_flip_rate=optional(flips.excess_flip_rate(drawn, arrays.repeated, shared)) if noise.items else None,
        thirds=_thirds(thirds),
        spem=Spem(raw=bias.raw, **bias.spem._asdict()) if bias else None,
        slots=[share.value for share in curve.shares] if curve and (drawn.options == curve.options).all() else None,
        accuracy=optional(right),
        accuracy_every_order=optional(always_right.interval),
        accuracy_by_gold_third=_thirds(accuracy.accuracy_by_third(drawn, shared)),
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
        warnings=[],
        notes=[],
    )
    summary = summary.model_copy(update={"effects": by_rule(summary) if found == "biased" else []})
    warnings, notes = remarks.warnings(config, arrays, summary, confounded), remarks.notes(config, arrays, summary)
    if (rows := len({record.item for record in run.records})) > arrays.items:
        notes.insert(0, f"{rows - arrays.items:,} of {rows:,} rows repeat another, and count as one item with it.")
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
    by_slot = accuracy.accuracy_by_slot(graded, options, arrays.shared) if (graded.gold_slot >= 0).any() else None
    return Curve(
        options=options,
        choices=arrays.choices if group is picks else len(group.trials),
        shares=[estimate(share) for share in group.shares()],
        accuracy=[optional(interval) for interval, _ in by_slot] if by_slot else None,
        graded=[count for _, count in by_slot] if by_slot else None,
    )
