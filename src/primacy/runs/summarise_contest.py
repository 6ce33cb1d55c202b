"""Compute a contest's summary from its decisions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from primacy.runs.config import RunConfig
from primacy.runs.records import Record
from primacy.runs.standings import ContestSummary, Decided, Entrant, Proceedings, Standing
from primacy.runs.summarise_arrays import to_arrays
from primacy.runs.summarise_judge import estimate
from primacy.runs.summarise_remarks import MOST_FAILED
from primacy.runs.summary import Spem
from primacy.stats import paired
from primacy.stats.bias import Bias, measure_bias
from primacy.stats.slots import Picks
from primacy.stats.trials import Floats, Ints

Pairs = dict[str, tuple[Decided, Decided]]
"""For each held-out item, a fix's decisions under its two draws."""


def summarise_contest(config: RunConfig, proceedings: Proceedings, decided: Sequence[Decided]) -> ContestSummary:
    held_out = {entrant.name: _pairs(decided, entrant.name) for entrant in proceedings.entrants}
    figures = [_figures(config, entrant, held_out[entrant.name], held_out["none"]) for entrant in proceedings.entrants]
    # A dropped fix was measured on too few items to place it.
    placed = [one for one in figures if not one["control"] and not one["dropped"]]
    standings = [Standing(**one, frontier=one in placed and not any(_beats(o, one) for o in placed)) for one in figures]
    by_name = {standing.name: standing for standing in standings}
    recommended, sentence = _recommend(proceedings, by_name[proceedings.nominee], by_name["none"])
    return ContestSummary(
        recommended=recommended,
        recommendation=sentence,
        fixes=sorted(standings, key=lambda one: (bool(one.dropped), -_gain(one), one.cost)),
        not_applicable=proceedings.not_applicable,
        graded_against=proceedings.graded_against,
        fitting_items=proceedings.fitting_items,
        selection_items=len({one.item for one in decided if one.part == "selection"}),
        held_out_items=len(held_out["none"]),
        spent=proceedings.spent,
        warnings=_warnings(proceedings, by_name["none"]),
        notes=_notes(proceedings, standings, by_name[recommended]) + list(config.notes),
    )


def _pairs(decided: Sequence[Decided], fix: str) -> Pairs:
    own = {(one.item, one.draw): one for one in decided if one.fix == fix and one.part == "held_out"}
    return {item: (own[item, 0], own[item, 1]) for item, draw in own if draw == 0 and (item, 1) in own}


def _figures(config: RunConfig, entrant: Entrant, own: Pairs, none: Pairs) -> dict[str, Any]:
    none = {item: none[item] for item in own}
    every, bias = [one for pair in own.values() for one in pair], None if entrant.sorts else _bias(config, own)
    # The second run of a fix that sorts is in another order than the one that ships.
    right = np.array([pair[0].right for pair in own.values()], dtype=float) if entrant.sorts else _right(own)
    figures = entrant.model_dump() | {
        "items": len(own),
        "accuracy": estimate(paired.item_mean(right)),
        "flip_rate": estimate(paired.item_mean(_flips(own))),
        "spem": bias and Spem(raw=bias.raw, **bias.spem._asdict()),
        "cost": sum(one.tokens for one in every) / max(sum(one.tokens for pair in none.values() for one in pair), 1),
        "unanswered": float(np.mean([one.answer is None for one in every])),
        **{name: float(np.mean([getattr(one, name) for one in every])) for name in ("calls", "tokens", "seconds")},
        **dict.fromkeys(["accuracy_change", "flip_rate_change", "spem_change"]),
    }
    if entrant.name == "none":
        return figures
    figures["accuracy_change"] = estimate(paired.item_mean(right - _right(none), (-1, 1)))
    figures["flip_rate_change"] = estimate(paired.item_mean(_flips(own) - _flips(none), (-1, 1)))
    if bias and (before := _bias(config, none)):
        options = np.array([len(pair[0].order) for pair in own.values()])
        correlation = paired.divergence_correlation(_slots(own), _slots(none), options)
        figures["spem_change"] = estimate(paired.difference(bias.spem, before.spem, correlation))
    return figures


def _right(pairs: Pairs) -> Floats:
    return np.array([(one.right + other.right) / 2 for one, other in pairs.values()])


def _flips(pairs: Pairs) -> Floats:
    """Giving no answer counts as a flip, or a fix could earn its steadiness by failing."""
    return np.array([one.answer is None or one.answer != other.answer for one, other in pairs.values()], dtype=float)


def _slots(pairs: Pairs) -> Ints:
    return np.array(
        [[-1 if one.choice is None else one.order.index(one.choice) for one in pair] for pair in pairs.values()]
    )


def _bias(config: RunConfig, pairs: Pairs) -> Bias | None:
    """By the slot that the final choice has in the plain call's order."""
    records = [
        Record(item=one.item, order=one.order, choice=one.choice, status=one.status, showing=one.draw)
        for pair in pairs.values()
        for one in pair
    ]
    arrays = to_arrays(records, config)
    return measure_bias(Picks(picked, arrays.sharing), config.seed) if len(picked := arrays.drawn.picked()) else None


def _beats(one: dict[str, Any], other: dict[str, Any]) -> bool:
    ours, theirs = ((-fix["cost"], fix["accuracy"].value) for fix in (one, other))
    return ours != theirs and ours[0] >= theirs[0] and ours[1] >= theirs[1]


def _gain(standing: Standing) -> float:
    return standing.accuracy_change.value if standing.accuracy_change else 0.0


def _recommend(proceedings: Proceedings, nominee: Standing, none: Standing) -> tuple[str, str]:
    """The held-out items can reject the nominee, but never put another in its place."""
    change, measure = nominee.accuracy_change, _measure(proceedings)
    if change is None:
        return "none", f"Keep one plain call: {proceedings.reason}."
    points = f"{100 * change.value:+z.1f} points, 95% interval {100 * change.low:+z.1f} to {100 * change.high:+z.1f}"
    if change.low <= 0:
        return "none", (
            f"Keep one plain call: {nominee.name} led the selection, but {nominee.items:,} held-out items did not "
            f"confirm its gain in {measure} ({points})."
        )
    return nominee.name, (
        f"Use {nominee.name}: on {nominee.items:,} held-out items it takes {measure} from {none.accuracy.value:.1%} to "
        f"{nominee.accuracy.value:.1%} ({points}) and flips from {none.flip_rate.value:.1%} to "
        f"{nominee.flip_rate.value:.1%}, at {nominee.cost:.2f} times the tokens of one plain call."
    )


def _measure(proceedings: Proceedings) -> str:
    return "accuracy" if proceedings.graded_against == "gold" else "agreement with the many-order answer"


def _warnings(proceedings: Proceedings, none: Standing) -> list[str]:
    found = []
    if none.unanswered > MOST_FAILED:
        found.append(
            f"{none.unanswered:.0%} of plain calls gave no answer, which counts as wrong here. A fix may win just by "
            "asking again: mend the prompt or the reply's pattern first."
        )
    if errors := proceedings.spent.errors:
        found.append(f"{errors:,} calls failed with an error. Run the same command again to retry them.")
    return found


def _notes(proceedings: Proceedings, standings: list[Standing], recommended: Standing) -> list[str]:
    found = []
    if proceedings.graded_against != "gold":
        found.append("There is no gold, so accuracy here means agreement with the model's own answer over many orders.")
    for control in standings:
        if control.control and control.accuracy.value > recommended.accuracy.value:
            found.append(f"{control.name} uses no model, and still scores above {recommended.name}.")
    ahead = [one for one in standings if not one.control and one.accuracy_change and one.accuracy_change.low > 0]
    if ahead and recommended.name == "none":
        found.append(
            f"{max(ahead, key=_gain).name} did better on the held-out items, but they choose nothing, since among many "
            "fixes one may lead by chance. To test it, select on more items: raise --limit, or lower --held-out."
        )
    if proceedings.budget is not None and recommended.cost > proceedings.budget:
        found.append(f"On the held-out items {recommended.name} cost a little more than the budget.")
    return found
