"""An explanation, for people: the doses, the controls, where attention went, and the side arms."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from primacy.report import explanation_words as words
from primacy.report.findings import Cell, Chart, Findings, Section, Sheet, cell
from primacy.report.series_charts import Axis, Series, intervals_chart, lines_chart
from primacy.report.wording import by_third, count, nats, points
from primacy.runs import phi
from primacy.runs.arms import REGIONS, REMOVED, UNEDITED
from primacy.runs.config import RunConfig
from primacy.runs.explanation import ArmFigures, Explanation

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


def explanation_findings(config: RunConfig, summary: Explanation) -> Findings:
    unedited = words.arm_named(summary, UNEDITED)
    assert unedited.attention
    return Findings(
        config=config,
        kind="explanation",
        size=f"{len(summary.arms)} arms; {count(unedited.trials, 'trial')} a dose, on {count(summary.items, 'item')}",
        tone="inconclusive" if summary.finding in ("withheld", "inconclusive", "unspecific") else "biased",
        headline=words.headline(summary),
        points=list(words.evidence(summary)),
        warnings=summary.warnings,
        notes=[*(f"Not run, {name}: {reason}" for name, reason in summary.not_run.items()), *summary.notes],
        sections=[*_main(summary), *_attention(summary), *_sides(summary)],
        method=_method(summary, unedited.attention.prompts),
    )


def dose_chart(summary: Explanation, width: int) -> "LayerChart":
    """Each third's share of the choices at each dose."""
    doses = [(f"{arm.dose:g}", by_third(arm.thirds)) for arm in summary.arms if arm.group == "dose" and arm.thirds]
    curves = {name: [(dose, thirds[name]) for dose, thirds in doses] for name in ("first", "middle", "last")}
    return lines_chart(curves, "Weight that the sink keeps", Axis("Share of choices, by third"), width)


def _sheet(arms: Sequence[ArmFigures], *columns: str, printed: bool = False) -> Sheet:
    shown = [name for name in columns if any(_COLUMNS[name](arm).value for arm in arms)]
    names = [Cell(arm.name, words.beyond_distance(arm) if arm.beyond_filler else "") for arm in arms]
    rows = [[name, *(_COLUMNS[column](arm) for column in shown)] for name, arm in zip(names, arms, strict=True)]
    return Sheet(("Arm", *shown), rows, printed)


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
    ends = [(arm, arm.attention) for name in (UNEDITED, REMOVED) if (arm := words.arm_named(summary, name)).attention]
    doses = [(arm.name, arm.attention) for arm in _among(summary, "dose") if arm.attention]
    rows = [
        [Cell(words.REGION_NAMES[region]), *(cell(seen.regions[region]) for _, seen in doses)] for region in REGIONS
    ]
    yield Section(
        "Where did the attention go?",
        [
            f"{words.displaced(ends[1][0])} In a decoder more queries can see an early option than a late one, so "
            "compare across a row, and not between the thirds.",
            Sheet(("Share of attention", *(name for name, _ in doses)), rows),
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
            "One less the ratio of SPEM at weight 0 to SPEM unedited, each less its sampling floor. The signed form is "
            f"the same for the shift. Both are withheld if the sink rate is under {phi.LEAST_SINK_RATE}, if SPEM may "
            f"be 0, if over {phi.MOST_KEPT:.0%} of the sink rate remains at any position, or if the edit changes the "
            f"loss by over {phi.MOST_LOSS:.0%}, halves the accuracy or leaves many trials without an answer.",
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
