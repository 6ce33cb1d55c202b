"""A contest's figures and its recommendation, computed from its decisions."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from primacy.errors import InputError
from primacy.experiments.audit.arrays import to_arrays
from primacy.experiments.fix import evidence
from primacy.experiments.fix.abstention import USUAL_ERRORS, Abstention, Calibration, abstention, calibration
from primacy.experiments.fix.evidence import Pairs, merits
from primacy.experiments.fix.prompts import task_name
from primacy.experiments.fix.records import (
    Baseline,
    Decided,
    Entrant,
    Proceedings,
    Spent,
    Unused,
    baseline_of,
    repeats_among,
)
from primacy.render.text import points
from primacy.runs.config import FORMAT, RunConfig
from primacy.runs.folder import CONTEST, TRIALS, RunFolder
from primacy.runs.records import Record
from primacy.stats import paired
from primacy.stats.bias import Bias, measure_bias
from primacy.stats.intervals import MOST_FAILED, Estimate, Frozen, Spem, estimate, sign
from primacy.stats.slots import Picks
from primacy.stats.trials import Floats, Ints

CHEAPER = 0.6  # plain calls, from which a fix that gains nothing may still be worth having
MEASURES = {"select": "F1", "rank": "nDCG"}


class Standing(Entrant):
    """A fix on the held-out items. Each change is from `none`, paired on the same items."""

    items: int
    left_out: int = 0  # further items: a call failed, the plain call gave no answer, or the text is a repeat
    accuracy: Estimate  # or what the summary's `measure` says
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
    abstention: Abstention  # at --max-error, or 10%


class ContestSummary(Frozen):
    format: int = FORMAT
    recommended: str
    recommendation: str  # in one sentence
    baseline: Baseline
    measure: str
    fixes: list[Standing]
    dropped: list[Unused]
    not_applicable: list[Unused]
    max_error: float | None
    abstention: list[Abstention]  # of the recommended fix, as is the next
    calibration: Calibration | None
    graded_against: Literal["gold", "many_orders"]
    fitting_items: int
    selection_items: int
    held_out_items: int
    spent: Spent
    warnings: list[str]
    notes: list[str]

    def standing(self, name: str) -> Standing:
        return next(fix for fix in self.fixes if fix.name == name)


_UNMEASURED = "too many held-out items had a failed call, no plain answer or a repeated text"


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
    held_out = {entrant.name: evidence.pairs_of(decided, entrant.name) for entrant in proceedings.entrants}
    none, shipped = held_out["none"], baseline_of(config) == "shipped"
    if not all(held_out.values()):
        raise KeyError("a fix has no held-out decisions")
    compared = {name: evidence.comparable(own, none, repeats) for name, own in held_out.items()}
    compared["none"] = compared["none"] or none  # its row is always shown
    compared = evidence.on_common_items(compared, proceedings.nominee) if shipped else compared
    entrants = [entrant for entrant in proceedings.entrants if compared[entrant.name]]
    error = proceedings.max_error or USUAL_ERRORS[1]
    figures = [_figures(config, each, held_out[each.name], compared[each.name], none, error) for each in entrants]
    # In format 1 a dropped fix was measured on too few items to place it.
    placed = [row for row in figures if not row["control"] and (shipped or not row["dropped"])]
    standings = [Standing(**row, frontier=row in placed and not any(_beats(o, row) for o in placed)) for row in figures]
    by_name = {standing.name: standing for standing in standings}

    doubts: dict[str, str | None] = {}  # of each fix that gained
    for fix in standings[1:]:
        earlier = evidence.selection_lead(decided, fix.name) if shipped and fix.name == proceedings.nominee else None
        tried = sum(not entrant.control for entrant in proceedings.entrants[1:]) + len(proceedings.dropped)
        gains, draws = partial(evidence.is_gain, earlier=earlier, tried=tried), _draws(config, fix)
        if gains(_lead(compared[fix.name], none, draws)):
            doubts[fix.name] = evidence.doubt(held_out[fix.name], none, repeats, draws, gains)
    measure = MEASURES.get(task_name(config), "accuracy")
    called = measure if proceedings.graded_against == "gold" else "agreement with the many-order answer"
    recommended, sentence = _recommend(proceedings, by_name, doubts, called, shipped=shipped)
    ahead = [by_name[name] for name, reason in doubts.items() if reason is None and not by_name[name].control]
    unmeasured = [Unused(name=name, reason=_UNMEASURED) for name in held_out if name not in by_name]
    shipping = [pair[0] for pair in compared[recommended].values()]
    return ContestSummary(
        recommended=recommended,
        recommendation=sentence,
        baseline=baseline_of(config),
        measure=measure,
        fixes=sorted(standings, key=lambda fix: (bool(fix.dropped) and not shipped, -_gain(fix), fix.cost)),
        dropped=proceedings.dropped,
        not_applicable=proceedings.not_applicable + unmeasured,
        max_error=proceedings.max_error,
        abstention=[abstention(shipping, rate) for rate in sorted({*USUAL_ERRORS, error})],
        calibration=calibration(shipping),
        graded_against=proceedings.graded_against,
        fitting_items=proceedings.fitting_items,
        selection_items=len({made.item for made in decided if made.part == "selection"}),
        held_out_items=len(none),
        spent=proceedings.spent,
        warnings=_warnings(proceedings, by_name["none"], by_name[recommended], is_free=task_name(config) == "answer"),
        notes=_notes(proceedings, standings, by_name[recommended], ahead, shipped=shipped) + list(config.notes),
    )


def _draws(config: RunConfig, entrant: Entrant) -> tuple[int, int]:
    """How many of its draws, and of the plain call's, are like what ships. Any second one only tests for flips."""
    return (1, 1) if baseline_of(config) == "shipped" else (1 if entrant.sorts else 2, 2)


def _lead(own: Pairs, none: Pairs, draws: tuple[int, int]) -> Floats:
    return merits(own, draws[0]) - merits({item: none[item] for item in own}, draws[1])


def _figures(
    config: RunConfig, entrant: Entrant, asked: Pairs, own: Pairs, none: Pairs, max_error: float
) -> dict[str, Any]:
    """`own` are those of the items `asked` that can be compared."""
    none, draws = {item: none[item] for item in own}, _draws(config, entrant)
    bias = None if entrant.sorts else _bias(config, own)
    paid, plain = ([made for pair in pairs.values() for made in pair[: draws[1]]] for pairs in (own, none))
    figures = entrant.model_dump() | {
        "items": len(own),
        "left_out": len(asked) - len(own),
        "accuracy": estimate(paired.item_mean(merits(own, draws[0]))),
        "flip_rate": estimate(paired.item_mean(_flips(own))),
        "spem": bias and Spem(raw=bias.raw, **bias.spem._asdict()),
        "cost": sum(made.tokens for made in paid) / max(sum(made.tokens for made in plain), 1),
        "unanswered": float(np.mean([made.answer is None for pair in asked.values() for made in pair])),
        "abstention": abstention([pair[0] for pair in own.values()], max_error),
        **{name: float(np.mean([getattr(made, name) for made in paid])) for name in ("calls", "tokens", "seconds")},
        **dict.fromkeys(["accuracy_change", "flip_rate_change", "spem_change"]),
    }
    if entrant.name == "none":
        return figures
    figures["accuracy_change"] = estimate(paired.item_mean(_lead(own, none, draws), (-1, 1)))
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
    def slot(made: Decided) -> int:
        return made.order.index(made.choice) if made.drawn and made.choice is not None else -1

    return np.array([list(map(slot, pair)) for pair in pairs.values()])


def _bias(config: RunConfig, pairs: Pairs) -> Bias | None:
    """By the slot that the final choice has in the plain call's order, where that was drawn at random."""
    records = [
        Record(item=made.item, order=made.order, choice=made.choice, status=made.status, showing=made.draw)
        for pair in pairs.values()
        for made in pair
        if made.drawn
    ]
    arrays = to_arrays(records, config)
    return measure_bias(Picks(picked, arrays.sharing), config.seed) if len(picked := arrays.drawn.picked()) else None


def _beats(row: dict[str, Any], other: dict[str, Any]) -> bool:
    ours, theirs = ((-round(fix["cost"], 2), fix["accuracy"].value) for fix in (row, other))
    return ours != theirs and ours[0] >= theirs[0] and ours[1] >= theirs[1]


def _gain(standing: Standing) -> float:
    return standing.accuracy_change.value if standing.accuracy_change else 0.0


def _recommend(
    proceedings: Proceedings, fixes: dict[str, Standing], doubts: dict[str, str | None], measure: str, *, shipped: bool
) -> tuple[str, str]:
    """The held-out items can reject the nominee, but never put another in its place."""
    keep = "Keep your own order" if shipped else "Keep one plain call"
    if (nominee := fixes.get(proceedings.nominee)) is None:
        return "none", f"{keep}: {proceedings.nominee} led the selection, but {_UNMEASURED}."
    change, flips = nominee.accuracy_change, nominee.flip_rate_change
    if change is None or flips is None:
        return "none", f"{keep}: {proceedings.reason}."
    gain = f"{points(change.value)} points, 95% interval {points(change.low)} to {points(change.high)}"
    cost = f"at {nominee.cost:.2f} times the tokens of one plain call"
    if nominee.name in doubts and not doubts[nominee.name]:
        accuracy, flip_rate = nominee.accuracy.value, nominee.flip_rate.value
        pooled = " The gain is clear once the selection items count too." * (change.low <= 0)
        return nominee.name, (
            f"Use {nominee.name}: on {nominee.items:,} held-out items it takes {measure} from "
            f"{accuracy - change.value:z.1%} to {accuracy:.1%} ({gain}) and flips from {flip_rate - flips.value:z.1%} "
            f"to {flip_rate:.1%}, {cost}.{pooled}"
        )
    answered, plainly = nominee.abstention.answered, fixes["none"].abstention.answered
    if proceedings.max_error and answered.low > plainly.high:
        return nominee.name, (
            f"Use {nominee.name}: with at most {proceedings.max_error:.0%} of its answers wrong, it answers "
            f"{answered.value:.1%} of {nominee.items:,} held-out items, and one plain call {plainly.value:.1%}, {cost}."
        )
    doubted = doubts.get(nominee.name)
    return "none", (
        f"{keep}: {nominee.name} led the selection, but {nominee.items:,} held-out items did not confirm its gain in "
        f"{measure} ({gain}){f': {doubted}' if doubted else ''}."
    )


def _warnings(proceedings: Proceedings, none: Standing, recommended: Standing, *, is_free: bool) -> list[str]:
    found = []
    if none.unanswered > MOST_FAILED:
        found.append(
            f"{none.unanswered:.0%} of plain calls gave no answer, and their items are left out. Mend the prompt or "
            "the reply's pattern to count them."
        )
    if is_free and proceedings.graded_against == "gold" and none.accuracy.value > 0.98:
        found.append(
            "Nearly every plain reply is right. Check that the gold is not the pipeline's own earlier answers."
        )
    if errors := proceedings.spent.errors:
        found.append(
            f"{errors:,} calls failed each time that they were made, and their items are left out. Run the same "
            "command again with --out naming this folder: it asks only those."
        )
    if proceedings.untried and recommended is none:
        found.append(f"The folder's saved fix is still {proceedings.untried}, which took no part in this contest.")
    elif proceedings.max_error and recommended.abstention.least_support is None:
        found.append(
            f"No threshold surely keeps errors under {proceedings.max_error:.0%}, so the saved fix abstains on every "
            "item. Raise --max-error, or --limit."
        )
    return found


def _notes(
    proceedings: Proceedings, standings: list[Standing], recommended: Standing, ahead: list[Standing], *, shipped: bool
) -> list[str]:
    found = []
    if not shipped:
        found.append(
            "This contest was begun against a shuffled order, and keeps that baseline. For gains against your own "
            "order, run it in a new --out folder."
        )
    if proceedings.graded_against != "gold":
        found.append("There is no gold, so accuracy here means agreement with the model's own answer over many orders.")
    for fix in standings:
        if fix.control and fix.accuracy.value > recommended.accuracy.value:
            found.append(
                f"{fix.name} calls no language model, and still scores above {recommended.name}: "
                f"{fix.accuracy.value:.1%} against {recommended.accuracy.value:.1%}. You may not need one for this."
            )
    cheap = [fix for fix in standings if fix.cost <= CHEAPER and not fix.control and _gain(fix) >= 0]
    if cheap and recommended.name == "none" and (change := (fix := max(cheap, key=_gain)).accuracy_change):
        found.append(
            f"If cost matters, {fix.name} takes {fix.cost:.2f} times the tokens, and its change is "
            f"{points(change.value)} points ({points(change.low)} to {points(change.high)})."
        )
    if ahead and recommended.name == "none":
        found.append(
            f"{max(ahead, key=_gain).name} did better on the held-out items, but they choose nothing, since among many "
            "fixes one may lead by chance. To test it, select on more items: raise --limit, or lower --held-out."
        )
    shuffled = next((fix.accuracy_change for fix in standings if fix.name == "shuffled"), None)
    if shipped and shuffled and sign(shuffled) < 0:
        found.append(f"Your own order is {-100 * shuffled.value:.1f} points ahead of a shuffled one: do not shuffle.")
    if proceedings.budget is not None and recommended.cost > proceedings.budget:
        found.append(f"On the held-out items {recommended.name} cost a little more than the budget.")
    return found
