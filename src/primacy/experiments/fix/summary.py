"""What a contest stores, and the figures computed from its decisions."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from primacy.data.items import Gold, Item
from primacy.errors import InputError
from primacy.experiments.audit.arrays import originals, to_arrays
from primacy.runs.config import FORMAT, RunConfig
from primacy.runs.folder import CONTEST, TRIALS, RunFolder
from primacy.runs.records import Record
from primacy.stats import paired
from primacy.stats.bias import Bias, measure_bias
from primacy.stats.intervals import MOST_FAILED, Estimate, Frozen, Spem, estimate
from primacy.stats.paired import item_mean
from primacy.stats.slots import Picks
from primacy.stats.trials import Floats, Ints
from primacy.tasks.orders import Order

# What a contest stores: each fix's decisions in `trials.jsonl`, how it fared in `contest.json`, and the summary.

Part = Literal["selection", "held_out"]


class Decided(Frozen):
    """One fix's decision on one item, under one draw of its orders."""

    fix: str
    part: Part
    draw: int  # 0 is the draw that the fix ships with
    item: str
    order: Order  # that a plain call shows; the fix's own orders follow from it
    choice: int | None
    gold: Gold  # without gold labels, the many-order answer
    status: Literal["ok", "tie", "unparsed", "error"]
    support: float | None
    calls: int
    tokens: int
    seconds: float
    errors: int = 0  # of its calls
    inferred: bool = False  # no reply states the choice

    @property
    def failed(self) -> bool:
        """With a call missing, this is not what the fix would have decided."""
        return self.errors > 0 or self.status == "error"

    @property
    def answer(self) -> Gold:
        return "tie" if self.status == "tie" else self.choice

    @property
    def right(self) -> bool:
        return self.answer is not None and self.answer == self.gold


class Entrant(Frozen):
    name: str
    about: str
    control: bool = False
    sorts: bool = False  # it shows one fixed order, so a slot cannot be told from the option in it
    dropped: str | None = None  # why it left the selection early


class Unused(Frozen):
    name: str
    reason: str


class Spent(Frozen):
    """The whole contest's calls, each counted once."""

    calls: int
    tokens: int
    seconds: float
    errors: int


class Proceedings(Frozen):
    """`contest.json`: what was settled before the held-out items were looked at."""

    format: int = FORMAT
    entrants: list[Entrant]
    not_applicable: list[Unused]
    nominee: str
    reason: str | None  # why the nominee is `none`, if it is
    graded_against: Literal["gold", "many_orders"]
    fitting_items: int
    budget: float | None
    spent: Spent
    untried: str | None = None  # the folder's saved fix, if it took no part: `none` then does not replace it


class Standing(Entrant):
    """A fix on the held-out items. Each change is from `none`, paired on the same items."""

    items: int
    left_out: int = 0  # further items: a call failed, the plain call gave no answer, or the text is a repeat
    accuracy: Estimate
    flip_rate: Estimate
    spem: Spem | None
    accuracy_change: Estimate | None
    flip_rate_change: Estimate | None
    spem_change: Estimate | None
    cost: float  # tokens, as a multiple of one plain call's
    calls: float  # an item, like the next two
    tokens: float
    seconds: float
    unanswered: float  # the share of decisions with no answer
    frontier: bool  # no fix is both cheaper and more accurate


class ContestSummary(Frozen):
    format: int = FORMAT
    recommended: str
    recommendation: str  # in one sentence
    fixes: list[Standing]
    not_applicable: list[Unused]
    graded_against: Literal["gold", "many_orders"]
    fitting_items: int
    selection_items: int
    held_out_items: int
    spent: Spent
    warnings: list[str]
    notes: list[str]


# Which held-out items can compare a fix with the plain call, and what a gain on them must survive.

Pairs = dict[str, tuple[Decided, Decided]]
"""For each held-out item, a fix's decisions under its two draws."""


def pairs_of(decided: Sequence[Decided], fix: str) -> Pairs:
    own = {(made.item, made.draw): made for made in decided if made.fix == fix and made.part == "held_out"}
    return {item: (own[item, 0], own[item, 1]) for item, draw in own if draw == 0 and (item, 1) in own}


def comparable(own: Pairs, none: Pairs, repeats: Collection[str]) -> Pairs:
    """A failed call says nothing of either side, and a fix would beat a plain call with no answer just by asking again.

    A fix whose own reply gives no answer is wrong, so that none can gain by keeping silent on the hard items.
    """
    fresh = {item: pair for item, pair in own.items() if item not in repeats}
    return _without(_without(fresh, none, lambda plain: plain.answer is None), own, lambda made: made.failed)


def right(pairs: Pairs, *, sorts: bool = False) -> Floats:
    """The second run of a fix that sorts is in another order than the one that ships."""
    return np.array([(first.right + (first if sorts else second).right) / 2 for first, second in pairs.values()])


def doubt(own: Pairs, none: Pairs, repeats: Collection[str], *, sorts: bool) -> str | None:
    """What else than the fix could explain its gain.

    The plain call may fail just where it would have been right, so the gain must hold with each such call counted as
    right. Only an item that got no answer at all, from either side, is left out of that.
    """

    def gains(pairs: Pairs) -> bool:
        best = [np.mean([plain.right or plain.answer is None for plain in none[item]]) for item in pairs]
        return bool(pairs) and item_mean(right(pairs, sorts=sorts) - np.array(best), (-1, 1)).low > 0

    answered = (item for item in own if any(made.answer is not None for made in own[item] + none[item]))
    if not gains({item: own[item] for item in answered if item not in repeats}):
        return "calls that gave no answer could explain it. Mend those, or raise --limit"
    stated = comparable(own, none, repeats)
    for side in (own, none):
        stated = _without(stated, side, lambda made: made.inferred)
    if not gains(stated):
        return "it does not show without the replies that state no answer. Ask for the answer alone"
    return None


def _without(pairs: Pairs, side: Pairs, spoils: Callable[[Decided], bool]) -> Pairs:
    return {item: pair for item, pair in pairs.items() if not any(map(spoils, side[item]))}


# Compute a contest's summary from its decisions.

_UNMEASURED = "every held-out item had a failed call, no plain answer or a repeated text"


def summary_of(folder: RunFolder) -> ContestSummary:
    config = folder.config()
    try:
        proceedings = Proceedings.model_validate_json((folder.path / CONTEST).read_bytes())
    except (OSError, ValidationError) as error:
        raise InputError(f"The contest in {folder.path} is unfinished. Run `primacy fix` again to resume.") from error
    decided = list(folder.lines(TRIALS, Decided.model_validate))
    repeats = repeats_among(list((folder.items(config) or {}).values()), config)
    try:
        return summarise_contest(config, proceedings, decided, repeats)
    except (KeyError, IndexError, ZeroDivisionError) as error:
        raise InputError(f"{folder.path / TRIALS} lacks decisions. Run `primacy fix` again to write it.") from error


def summarise_contest(
    config: RunConfig, proceedings: Proceedings, decided: Sequence[Decided], repeats: Collection[str]
) -> ContestSummary:
    """`repeats` are the items that repeat an earlier one, which only a contest of format 1 can hold."""
    held_out = {entrant.name: pairs_of(decided, entrant.name) for entrant in proceedings.entrants}
    none = held_out["none"]
    if not all(held_out.values()):
        raise KeyError("a fix has no held-out decisions")
    compared = {name: comparable(own, none, repeats) for name, own in held_out.items()}
    compared["none"] = compared["none"] or none  # its row is always shown
    entrants = [entrant for entrant in proceedings.entrants if compared[entrant.name]]
    figures = [_figures(config, entrant, held_out[entrant.name], compared[entrant.name], none) for entrant in entrants]
    # A dropped fix was measured on too few items to place it.
    placed = [row for row in figures if not row["control"] and not row["dropped"]]
    standings = [Standing(**row, frontier=row in placed and not any(_beats(o, row) for o in placed)) for row in figures]
    by_name = {standing.name: standing for standing in standings}
    doubts = {
        standing.name: doubt(held_out[standing.name], none, repeats, sorts=standing.sorts)
        for standing in standings
        if standing.accuracy_change and standing.accuracy_change.low > 0
    }
    recommended, sentence = _recommend(proceedings, by_name.get(proceedings.nominee), doubts.get(proceedings.nominee))
    ahead = [by_name[name] for name, reason in doubts.items() if reason is None and not by_name[name].control]
    unmeasured = [Unused(name=name, reason=_UNMEASURED) for name in held_out if name not in by_name]
    return ContestSummary(
        recommended=recommended,
        recommendation=sentence,
        fixes=sorted(standings, key=lambda standing: (bool(standing.dropped), -_gain(standing), standing.cost)),
        not_applicable=proceedings.not_applicable + unmeasured,
        graded_against=proceedings.graded_against,
        fitting_items=proceedings.fitting_items,
        selection_items=len({made.item for made in decided if made.part == "selection"}),
        held_out_items=len(none),
        spent=proceedings.spent,
        warnings=_warnings(proceedings, by_name["none"], recommended),
        notes=_notes(proceedings, standings, by_name[recommended], ahead) + list(config.notes),
    )


def _figures(config: RunConfig, entrant: Entrant, asked: Pairs, own: Pairs, none: Pairs) -> dict[str, Any]:
    """`own` are those of the items `asked` that can be compared."""
    none, accuracy = {item: none[item] for item in own}, right(own, sorts=entrant.sorts)
    every, bias = [made for pair in own.values() for made in pair], None if entrant.sorts else _bias(config, own)
    plain_tokens = sum(plain.tokens for pair in none.values() for plain in pair)
    figures = entrant.model_dump() | {
        "items": len(own),
        "left_out": len(asked) - len(own),
        "accuracy": estimate(paired.item_mean(accuracy)),
        "flip_rate": estimate(paired.item_mean(_flips(own))),
        "spem": bias and Spem(raw=bias.raw, **bias.spem._asdict()),
        "cost": sum(made.tokens for made in every) / max(plain_tokens, 1),
        "unanswered": float(np.mean([made.answer is None for pair in asked.values() for made in pair])),
        **{name: float(np.mean([getattr(made, name) for made in every])) for name in ("calls", "tokens", "seconds")},
        **dict.fromkeys(["accuracy_change", "flip_rate_change", "spem_change"]),
    }
    if entrant.name == "none":
        return figures
    figures["accuracy_change"] = estimate(paired.item_mean(accuracy - right(none), (-1, 1)))
    figures["flip_rate_change"] = estimate(paired.item_mean(_flips(own) - _flips(none), (-1, 1)))
    if bias and (before := _bias(config, none)):
        options = np.array([len(pair[0].order) for pair in own.values()])
        correlation = paired.divergence_correlation(_slots(own), _slots(none), options)
        figures["spem_change"] = estimate(paired.difference(bias.spem, before.spem, correlation))
    return figures


def _flips(pairs: Pairs) -> Floats:
    """Giving no answer counts as a flip, or a fix could earn its steadiness by failing."""
    return np.array(
        [first.answer is None or first.answer != second.answer for first, second in pairs.values()], dtype=float
    )


def _slots(pairs: Pairs) -> Ints:
    return np.array(
        [[-1 if made.choice is None else made.order.index(made.choice) for made in pair] for pair in pairs.values()]
    )


def _bias(config: RunConfig, pairs: Pairs) -> Bias | None:
    """By the slot that the final choice has in the plain call's order."""
    records = [
        Record(item=made.item, order=made.order, choice=made.choice, status=made.status, showing=made.draw)
        for pair in pairs.values()
        for made in pair
    ]
    arrays = to_arrays(records, config)
    return measure_bias(Picks(picked, arrays.sharing), config.seed) if len(picked := arrays.drawn.picked()) else None


def _beats(row: dict[str, Any], other: dict[str, Any]) -> bool:
    ours, theirs = ((-fix["cost"], fix["accuracy"].value) for fix in (row, other))
    return ours != theirs and ours[0] >= theirs[0] and ours[1] >= theirs[1]


def _gain(standing: Standing) -> float:
    return standing.accuracy_change.value if standing.accuracy_change else 0.0


def _recommend(proceedings: Proceedings, nominee: Standing | None, doubted: str | None) -> tuple[str, str]:
    """The held-out items can reject the nominee, but never put another in its place."""
    if nominee is None:
        return "none", f"Keep one plain call: {proceedings.nominee} led the selection, but {_UNMEASURED}."
    change, flips, measure = nominee.accuracy_change, nominee.flip_rate_change, _measure(proceedings)
    if change is None or flips is None:
        return "none", f"Keep one plain call: {proceedings.reason}."
    points = f"{100 * change.value:+z.1f} points, 95% interval {100 * change.low:+z.1f} to {100 * change.high:+z.1f}"
    if change.low <= 0 or doubted:
        return "none", (
            f"Keep one plain call: {nominee.name} led the selection, but {nominee.items:,} held-out items did not "
            f"confirm its gain in {measure} ({points}){f': {doubted}' if doubted else ''}."
        )
    accuracy, flip_rate = nominee.accuracy.value, nominee.flip_rate.value
    return nominee.name, (
        f"Use {nominee.name}: on {nominee.items:,} held-out items it takes {measure} from "
        f"{accuracy - change.value:z.1%} to {accuracy:.1%} ({points}) and flips from {flip_rate - flips.value:z.1%} to "
        f"{flip_rate:.1%}, at {nominee.cost:.2f} times the tokens of one plain call."
    )


def _measure(proceedings: Proceedings) -> str:
    return "accuracy" if proceedings.graded_against == "gold" else "agreement with the many-order answer"


def _warnings(proceedings: Proceedings, none: Standing, recommended: str) -> list[str]:
    found = []
    if none.unanswered > MOST_FAILED:
        found.append(
            f"{none.unanswered:.0%} of plain calls gave no answer, and their items are left out. Mend the prompt or "
            "the reply's pattern to count them."
        )
    if errors := proceedings.spent.errors:
        found.append(
            f"{errors:,} calls failed each time that they were made, and their items are left out. Run the same "
            "command again with --out naming this folder: it asks only those."
        )
    if proceedings.untried and recommended == "none":
        found.append(f"The folder's saved fix is still {proceedings.untried}, which took no part in this contest.")
    return found


def _notes(
    proceedings: Proceedings, standings: list[Standing], recommended: Standing, ahead: list[Standing]
) -> list[str]:
    found = []
    if proceedings.graded_against != "gold":
        found.append("There is no gold, so accuracy here means agreement with the model's own answer over many orders.")
    for control in standings:
        if control.control and control.accuracy.value > recommended.accuracy.value:
            found.append(f"{control.name} uses no model, and still scores above {recommended.name}.")
    if ahead and recommended.name == "none":
        found.append(
            f"{max(ahead, key=_gain).name} did better on the held-out items, but they choose nothing, since among many "
            "fixes one may lead by chance. To test it, select on more items: raise --limit, or lower --held-out."
        )
    if proceedings.budget is not None and recommended.cost > proceedings.budget:
        found.append(f"On the held-out items {recommended.name} cost a little more than the budget.")
    return found


# A text that is in a file twice must not both choose a fix and confirm it.


def repeats_among(items: Sequence[Item], config: RunConfig) -> set[str]:
    """The ids of the items that repeat one before them, in any order of its options."""
    same = originals({item.id: item for item in items}, config, any_order=True)
    firsts: dict[str, str] = {}
    return {item.id for item in items if firsts.setdefault(same.get(item.id, item.id), item.id) != item.id}
