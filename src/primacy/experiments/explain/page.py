"""An explanation in words and tables: the doses, the controls, where attention went, and the side arms."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from primacy.experiments.audit.examples import trial_rows
from primacy.experiments.explain.summary import (
    MOST_KEPT,
    MOST_LOSS,
    REGIONS,
    REMOVED,
    UNEDITED,
    ArmFigures,
    Change,
    Explanation,
)
from primacy.experiments.kernel import Rows
from primacy.render.blocks import Cell, Chart, Page, Section, Table, cell, quoted
from primacy.render.charts import Axis, Series, intervals_chart, lines_chart
from primacy.render.text import by_third, count, nats, points
from primacy.runs.folder import RunFolder
from primacy.stats.intervals import Estimate, sign
from primacy.stats.sinks import LEAST_SINK_RATE
from primacy.stats.skill import LEAST_KEPT

if TYPE_CHECKING:
    from altair import LayerChart


_COLUMNS: dict[str, Callable[[ArmFigures], Cell]] = {
    "Items": lambda arm: Cell(f"{arm.items:,}"),
    "Shift": lambda arm: cell(arm.shift, points),
    "Its change": lambda arm: cell(arm.change.shift if arm.change else None, points),
    "SPEM": lambda arm: cell(arm.spem, nats),
    "SPEM change": lambda arm: cell(arm.change.spem if arm.change else None, nats),
    "Flips": lambda arm: cell(arm.flip_rate),
    "Accuracy": lambda arm: cell(arm.accuracy),
    "Accuracy change": lambda arm: cell(arm.change.accuracy if arm.change else None, points),
    "Loss": lambda arm: cell(arm.loss, "{:.2f}".format),
    "Loss change": lambda arm: cell(arm.loss_change, "{:+z.1%}".format),
    "Sink rate": lambda arm: cell(arm.attention.sink_rate if arm.attention else None),
    "At any position": lambda arm: cell(arm.attention.any_sink_rate if arm.attention else None),
    "Shift, less filler's": lambda arm: cell(arm.beyond_filler.shift if arm.beyond_filler else None, points),
    "Accuracy, less filler's": lambda arm: cell(arm.beyond_filler.accuracy if arm.beyond_filler else None, points),
}


SKILL = f"or unless both are clearly above chance and the second keeps {LEAST_KEPT:.0%} of the first's lead."


def page_of(folder: RunFolder, summary: Explanation) -> Page:
    config = folder.config()
    unedited = arm_named(summary, UNEDITED)
    assert unedited.attention
    return Page(
        config=config,
        kind="explanation",
        size=f"{len(summary.arms)} arms; {count(unedited.trials, 'trial')} a dose, on {count(summary.items, 'item')}",
        tone="inconclusive" if summary.finding in ("withheld", "inconclusive", "unspecific") else "biased",
        headline=headline(summary),
        points=list(evidence(summary)),
        warnings=summary.warnings,
        notes=[*(f"Not run, {name}: {reason}" for name, reason in summary.not_run.items()), *summary.notes],
        sections=[*_main(summary), *_attention(summary), *_sides(summary)],
        method=_method(summary, unedited.attention.prompts),
    )


def rows_of(folder: RunFolder, summary: Explanation) -> Rows:
    return ({"arm": arm.name} | row for arm in summary.arms for row in trial_rows(folder.arm(arm.name).run))


def dose_chart(summary: Explanation, width: int) -> "LayerChart":
    """Each third's share of the choices at each dose."""
    doses = [(f"{arm.dose:g}", by_third(arm.thirds)) for arm in summary.arms if arm.group == "dose" and arm.thirds]
    curves = {name: [(dose, thirds[name]) for dose, thirds in doses] for name in ("first", "middle", "last")}
    return lines_chart(curves, "Weight that the sink keeps", Axis("Share of choices, by third"), width)


def _sheet(arms: Sequence[ArmFigures], *columns: str, printed: bool = False) -> Table:
    shown = [name for name in columns if any(_COLUMNS[name](arm).value for arm in arms)]
    names = [Cell(arm.name, beyond_distance(arm) if arm.beyond_filler else "") for arm in arms]
    rows = [[name, *(_COLUMNS[column](arm) for column in shown)] for name, arm in zip(names, arms, strict=True)]
    return Table(("Arm", *shown), rows, printed)


def _among(summary: Explanation, *groups: str) -> list[ArmFigures]:
    return [arm for arm in summary.arms if arm.group in groups]


def _about(arms: Sequence[ArmFigures]) -> str:
    return " ".join(f"{arm.name}: {arm.about.removesuffix('.')}." for arm in arms)


def _main(summary: Explanation) -> Iterator[Section]:
    main = _among(summary, "dose", "control", "untrained")
    caption = "Each third's share of the choices, with 95% intervals. A fair chooser gives each 33%."
    yield Section(
        "What happens as the sink is turned down?",
        [
            *[Chart(partial(dose_chart, summary), caption)] * any(arm.thirds for arm in _among(summary, "dose")),
            "Shifts are in points. Changes are from the unedited model, on the same items in the same orders. "
            + _about(_among(summary, "control", "untrained")),
            _sheet(main, "Items", "Shift", "Its change", "SPEM", "SPEM change", "Flips"),
        ],
    )
    yield Section(
        "Is the sink gone, and is the model whole?",
        [
            _sheet(main, "Sink rate", "At any position"),
            _sheet(main, "Loss", "Loss change", "Accuracy", "Accuracy change"),
        ],
    )


def _attention(summary: Explanation) -> Iterator[Section]:
    ends = [(arm, arm.attention) for name in (UNEDITED, REMOVED) if (arm := arm_named(summary, name)).attention]
    doses = [(arm.name, arm.attention) for arm in _among(summary, "dose") if arm.attention]
    rows = [[Cell(REGION_NAMES[region]), *(cell(seen.regions[region]) for _, seen in doses)] for region in REGIONS]
    yield Section(
        "Where did the attention go?",
        [
            f"{displaced(ends[1][0])} In a decoder more queries can see an early option than a late one, so "
            "compare across a row, and not between the thirds.",
            Table(("Share of attention", *(name for name, _ in doses)), rows),
        ],
    )
    charts = []
    for arm, seen in ends:
        if seen and seen.slots and arm.slots:
            series: Series = {"choices": list(enumerate(arm.slots, 1)), "attention": list(enumerate(seen.slots, 1))}
            caption = f"{arm.name}: each slot's share of the choices, and of the answer's attention to the options."
            if seen.slot_correlation is not None:
                caption += (
                    f" Their correlation is {seen.slot_correlation:z.2f}; slots are no sample, so it has no interval."
                )
            charts.append(Chart(partial(lines_chart, series, "Slot", Axis("Share")), caption))
    if charts:
        yield Section("Does the answer look where it chooses?", charts)


def _sides(summary: Explanation) -> Iterator[Section]:
    if moved := _among(summary, "position"):
        sheet = _sheet(moved, "Items", "Shift", "Its change", "SPEM change", "Accuracy change", "Loss change")
        yield Section("What do edits of position do?", [_about(moved), sheet])
    if asked := _among(summary, "prompt"):
        columns = ("Its change", "Shift, less filler's", "Accuracy change", "Accuracy, less filler's")
        text = (
            "Added words also move the answer away from the list. So each prompt is set against filler of the same "
            "length in the same place. Changes are in points, of the shift and then of accuracy."
        )
        yield Section("Do prompts work only by changing distances?", [text, _sheet(asked, "Items", *columns)])
    changes = {arm.name: arm.change.shift for arm in summary.arms if arm.change and arm.change.shift}
    caption = "Each arm's change in the shift, with its 95% interval. Left is towards the end of the list."
    chart = Chart(partial(intervals_chart, changes, "Change in the shift, points"), caption)
    yield Section("Every arm", [*[chart] * bool(changes), _sheet(summary.arms, "Shift", "Its change", printed=True)])


def _method(summary: Explanation, prompts: int) -> list[tuple[str, str]]:
    return [
        (
            "The edit",
            "The sink is the position before the list, or an encoder's end token, to which most heads give over 30% of "
            "their attention. Its weight is scaled in every head, for the queries from the list onward, and each row "
            "is normalised again. Earlier tokens still see it.",
        ),
        (
            "phi_sink",
            "One less the ratio of SPEM at weight 0 to SPEM unedited, each less what chance would score. The "
            f"signed form is "
            f"the same for the shift. Both are withheld if the sink rate is under {LEAST_SINK_RATE}, if SPEM may "
            f"be 0, if over {MOST_KEPT:.0%} of the sink rate remains at any position, if the edit changes the loss by "
            f"over {MOST_LOSS:.0%} or leaves many trials without an answer, {SKILL}",
        ),
        (
            "Attention and loss",
            f"Attention is recorded on {count(prompts, 'prompt')}, for the queries from the list onward. The loss is "
            f"in nats a token, on {summary.passages} passages of model-written prose put after the prompt's start.",
        ),
        (
            "Intervals",
            "All are 95% intervals. Those of choices allow for items and for shared orders, and changes are paired. "
            "They are not corrected for the number of arms, so about one in twenty leaves out zero by chance.",
        ),
    ]


# What an explanation's evidence supports and what it does not, in plain words.

REGION_NAMES = {
    "sink": "the sink",
    "before": "the rest before the list",
    "first_third": "the first third's options",
    "middle_third": "the middle third's options",
    "last_third": "the last third's options",
    "between": "the marks between options",
    "after": "what follows the list",
}
_FINDINGS = {
    "sink": "Removing the sink removes most of the bias, and the controls clearly do less",
    "partly": "Removing the sink removes part of the bias, and the controls clearly do less",
    "not_sink": "Removing the sink does not remove the bias",
    "reversed": "Removing the sink reverses the bias, and does not simply remove it",
    "unspecific": "Removing the sink lessens the bias, but a control may do as much, so the sink gets no credit",
    "inconclusive": "These trials cannot tell whether removing the sink lessens the bias",
}
_LEANS = {1: "towards the start", -1: "towards the end", 0: "with no clear lean"}


def ratio(value: float) -> str:
    return f"{value:z.2f}"


def arm_named(summary: Explanation, name: str) -> ArmFigures:
    return next(arm for arm in summary.arms if arm.name == name)


def headline(summary: Explanation) -> str:
    if summary.phi_sink is None:
        return withheld(summary.phi_sink_withheld)
    rivalled = ", though a control may do as much" * bool(summary.finding == "reversed" and summary.rivals)
    return stated(_FINDINGS[summary.finding] + rivalled, "intervention", summary.phi_sink, summary.phi_sink_signed)


def withheld(reasons: str | None) -> str:
    return f"This run cannot say how much of the bias a sink causes, so phi_sink is withheld. {reasons}"


def stated(finding: str, method: str, phi_sink: Estimate, signed: Estimate | None) -> str:
    also = f", and {quoted(signed, ratio)} in its signed form" if signed else ""
    return f"{finding}. The sink's share of the bias, phi_sink by {method}, is {quoted(phi_sink, ratio)}{also}."


def evidence(summary: Explanation) -> Iterator[tuple[str, str]]:
    before, after = arm_named(summary, UNEDITED), arm_named(summary, REMOVED)
    assert after.change
    place = "the end token" if summary.sink_position == "end" else f"position {summary.sink_position}"
    turn = " That is a reversal." if summary.reverses else " That is no clear reversal." * bool(sign(before.shift))
    yield (
        "What was seen",
        f"The shift, the first third's share of the choices less the last's, is {quoted(before.shift, points)} points "
        f"unedited, {_LEANS[sign(before.shift)]}. With {place} ({summary.sink_token!r}) "
        f"hidden from the list onward it is {quoted(after.shift, points)}, {_LEANS[sign(after.shift)]}: a change of "
        f"{quoted(after.change.shift, points)}.{turn}",
    )
    controls = {arm.name: arm.change.shift for arm in summary.arms if arm.group == "control" and arm.change}
    moves = " and ".join(f"by {quoted(shift, points)} in {name}" for name, shift in controls.items())
    rivals = f" Much of the sink's effect may come with {' and '.join(summary.rivals)} too."
    yield "The controls", f"The shift changes {moves}.{rivals if summary.rivals else ''}"
    doubt = "An edited model is not one that was trained without a sink, and other prompts or models may differ."
    if summary.phi_sink is None:
        doubt = f"With phi_sink withheld, no change above can be put down to the lack of a sink. {doubt}"
    elif summary.finding == "reversed":
        doubt = f"The measure of bias has no direction, so here phi_sink is no share of the bias. {doubt}"
    elif summary.finding in ("sink", "partly"):
        doubt = f"The measure grows as the square of a small bias: halving that gives a phi_sink near 0.75. {doubt}"
    yield "What it does not show", doubt


def displaced(after: ArmFigures) -> str:
    assert after.attention
    if not (changes := after.attention.region_changes):
        return ""
    gainers = sorted((name for name in changes if name != "sink"), key=lambda name: -changes[name].value)[:2]
    gains = " and ".join(f"{REGION_NAMES[name]}, {quoted(changes[name], points)}" for name in gainers)
    return f"At weight 0 the sink's share changes by {quoted(changes['sink'], points)} points. Most goes to {gains}."


def beyond_distance(arm: ArmFigures) -> str:
    """Whether a prompt does anything that filler of its length does not."""
    if _is_clear(arm.beyond_filler):
        return "differs from filler"
    return "filler may do as much" if _is_clear(arm.change) else "no clear effect"


def _is_clear(change: Change | None) -> bool:
    return change is not None and bool(sign(change.shift) or sign(change.accuracy))
