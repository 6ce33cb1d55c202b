"""The figures that only some tasks have: for tools, examples, selections, rankings and scores."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from primacy.data.task_items import ascending_order, levels_of
from primacy.experiments.audit.arrays import Arrays, originals
from primacy.experiments.audit.figures import Curve, Mover
from primacy.runs.records import Record, Run
from primacy.stats.agreement import accuracy_spread
from primacy.stats.intervals import Clusters, Estimate, estimate, optional
from primacy.stats.paired import difference, item_mean
from primacy.stats.rankings import f1, kendall_distance, ndcg, ranks
from primacy.stats.trials import MISSING, Ints, Trials, sums

MOVERS = 5  # at each end
FEWEST_OFFERS = 10  # in each half of the list, for an option to be among them


def task_figures(run: Run, arrays: Arrays, curve: Curve | None) -> dict[str, Any]:
    """Keys of `Summary`."""
    task, vary = (run.config.settings.get(name) for name in ("task", "vary"))
    if not (task or vary in ("tools", "examples")):
        return {}
    if task == "answer":
        return {"varied": "passages"}
    answered = arrays.drawn.answered()
    records = [run.records[index] for index in arrays.sources[arrays.drawn.choice != MISSING].tolist()]

    def mean(
        value: Callable[[Any], float], among: Callable[[Record], bool], bounds: tuple[float, float] = (0, 1)
    ) -> Estimate | None:
        kept = np.array(list(map(among, records)), dtype=bool)
        if not kept.any():
            return None
        values = np.array([value(record) for record in itertools.compress(records, kept)])
        return estimate(Clusters(answered.where(kept), arrays.shared).estimate(values, bounds))

    def is_graded(record: Record) -> bool:
        return record.target is not None

    if task == "select":
        return {"f1": mean(lambda record: f1(record.choices, record.target), is_graded)}
    if task == "rank":
        size = curve.options if curve else 0

        def mean_rank(slot: int) -> Estimate | None:
            return mean(lambda record: places[id(record)][slot], lambda record: id(record) in places, (1, size))

        places = {id(r): ranks(r.choices or (), size)[list(r.order)] for r in records if len(r.order) == size}
        return {
            "ndcg": mean(lambda record: ndcg(record.choices, record.target), is_graded),
            "rank_distance": _rank_distance(answered, records, arrays.shared),
            "mean_ranks": list(map(mean_rank, range(size))) or None,
        }
    if task == "score":
        return {"mean_shift": _mean_shift(run)}
    figures = {"varied": vary, "movers": _movers(run, answered, records, arrays.shared, by_label=vary == "examples")}
    if vary == "examples":
        return figures | {
            "accuracy_spread": optional(accuracy_spread(answered.graded())) if run.config.labels else None
        }
    return figures | {
        "slot_distance": curve and sum(abs(share.value - 1 / curve.options) for share in curve.shares) / 2
    }


def _rank_distance(answered: Trials, records: Sequence[Record], shared: bool) -> Estimate | None:
    """Each trial's mean distance from its item's rankings in other orders."""
    paired = answered.orders > 1
    if not paired.any():
        return None
    trials, distances = answered.where(paired), list[float]()
    for _, group in itertools.groupby(
        zip(trials.item.tolist(), itertools.compress(records, paired), strict=True), lambda pair: pair[0]
    ):
        rankings = [(record.order, ranks(record.choices or (), len(record.order))) for _, record in group]
        distances += [
            float(np.mean([kendall_distance(places, others) for other, others in rankings if other != order]))
            for order, places in rankings
        ]
    return estimate(Clusters(trials, shared, trials.weight, reach=2).estimate(np.array(distances)))


def _mean_shift(run: Run) -> Estimate | None:
    """Paired by item. Rows that repeat another are one item with it."""
    scores, same, span = (
        defaultdict[str, tuple[list[float], list[float]]](lambda: ([], [])),
        originals(run.items, run.config),
        0.0,
    )
    for record in (record for record in run.records if record.choice is not None):
        options = run.items[record.item].options
        levels, ascending = list(map(float, levels_of(options))), ascending_order(options)
        if record.order in (ascending, ascending[::-1]):
            scores[same.get(record.item, record.item)][record.order != ascending].append(levels[record.choice or 0])
            span = max(span, max(levels) - min(levels))
    shifts = [np.mean(down) - np.mean(up) for _, (up, down) in sorted(scores.items()) if up and down]
    return estimate(item_mean(np.array(shifts), (-span, span))) if shifts else None


def _movers(run: Run, answered: Trials, records: Sequence[Record], shared: bool, *, by_label: bool) -> list[Mover]:
    """Those that gain most from coming early, and those that lose most. Examples go by their labels."""
    numbers: dict[str, int] = {}

    @functools.lru_cache(maxsize=1024)
    def numbered(options: tuple[str, ...]) -> Ints:
        names = (option.rpartition(" -> ")[2] for option in options) if by_label else options
        return np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.int32)

    offered = [numbered(run.items[record.item].options)[list(record.order)] for record in records]
    if not offered:
        return []
    sizes = answered.options.astype(np.int64)
    trial, name = np.repeat(np.arange(len(records), dtype=np.int32), sizes), np.concatenate(offered)
    # The middle slot of an odd list is in neither half.
    half = np.sign(2 * (np.arange(len(name)) - np.repeat(sizes.cumsum() - sizes, sizes)) - (sizes[trial] - 1))
    winners = [numbered(run.items[r.item].options)[r.credited[0]] if r.credited else -1 for r in records]
    won = name == np.array(winners)[trial]
    offers, wins = (
        np.array([sums(name, (half == side) * values, len(numbers)) for side in (-1, 1)]) for values in (1, won)
    )
    early, late = wins / offers.clip(min=1)
    ranked = [
        number
        for number in np.argsort(late - early, kind="stable").tolist()
        if offers[:, number].min() >= FEWEST_OFFERS and early[number] != late[number]
    ]

    # A log's earlier turns may be a real conversation, so an answer there is named only where it is some row's gold.
    golds = {record.target for record in records}

    def mover(number: int) -> Mover:
        halves = [(name == number) & (half == side) for side in (-1, 1)]
        shares = [Clusters(answered.where(trial[at]), shared).estimate(won[at]) for at in halves]
        label = list(numbers)[number]
        return Mover(
            name=f"label {number + 1}" if by_label and "api" in run.config.settings and label not in golds else label,
            trials=len(np.unique(trial[name == number])),
            early=estimate(shares[0]),
            late=estimate(shares[1]),
            change=estimate(difference(shares[0], shares[1], 0.0)),
        )

    return list(map(mover, dict.fromkeys([*ranked[:MOVERS], *ranked[-MOVERS:]])))
