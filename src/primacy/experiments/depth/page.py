"""Accuracy by depth, as a page."""

from collections.abc import Iterator, Sequence
from functools import partial

from primacy.experiments.depth.summary import DepthSummary, DepthTrial, TacticFigures
from primacy.experiments.depth.tactics import ECHOED
from primacy.experiments.kernel import Rows
from primacy.render.blocks import Block, Cell, Chart, Page, Paragraph, Section, Table, cell, quoted, skipped_notes
from primacy.render.charts import Axis, Series, Side, lines_chart, map_chart
from primacy.render.text import count, p_value, points
from primacy.runs.folder import MEASURES, RunFolder
from primacy.stats.intervals import Estimate, sign

_DEPTH = Axis("Depth of the gold passage", ".0%")
_SHAPES = {
    "lost_in_the_middle": "The model loses what lies in the middle",
    "primacy": "The model does best with what comes first",
    "recency": "The model does best with what comes last",
    "uneven": "The model's accuracy depends on the depth",
    "no_bias_found": "No effect of depth was found",
    "inconclusive": "The run is inconclusive on whether depth matters",
}
_NO_LENGTH = (
    "Do not choose a length from this",
    "Every prompt here holds the answer, so fewer passages always look better. primacy fix --task answer counts the "
    "retriever's misses too.",
)


def page_of(folder: RunFolder, summary: DepthSummary) -> Page:
    config = folder.config()
    plain = next((tactic for tactic in summary.tactics if tactic.name == "plain"), None)
    ranking = "the question's words" if config.observed.get("ranking") == "words" else "the retriever's order"
    return Page(
        config=config,
        kind="depth",
        size=f"{count(summary.items, 'question')}, {count(summary.trials, 'trial')}",
        tone=summary.verdict,
        headline=" ".join([_headline(plain), *dict.fromkeys(doubt.remedy for doubt in summary.doubts)]),
        points=list(_points(summary)),
        warnings=summary.warnings,
        notes=[*skipped_notes(summary.skipped), *summary.notes],
        next_steps=_next_steps(summary),
        sections=[*(_plain(summary, plain) if plain else ()), *_tactics(summary)],
        method=[
            (
                "Depth",
                "The gold passage moves through the others, which keep one shuffled order (Liu et al. 2024). A reply "
                "is right if the answer that it gives, after any reasoning, holds an accepted one as whole words.",
            ),
            (
                "Tactics",
                f"question-both also states the question first. echo begins with the {ECHOED} sentences that share "
                f"most words with it. running-summary takes notes on {config.settings['chunk']} passages at a time, "
                f"and answers from those. edges ranks the passages by {ranking} and puts the best outermost, so its "
                "curve is flat by design. None is told which is the gold.",
            ),
            (
                "Verdict",
                "The test permutes each question's depths. No effect is found when it does not reject at 5%, and every "
                "depth's interval lies within 5 points of the mean. The middle is every depth but the two ends. An "
                "effect stands only if it holds however the failed and unclear replies are graded.",
            ),
            ("Intervals", "All are 95% intervals, paired by question. None is corrected for their number."),
        ],
    )


def rows_of(folder: RunFolder, summary: DepthSummary) -> Rows:
    """A row is a trial. Slots count from 1, and the controls have the lengths 1 and 0."""
    trials = folder.lines(MEASURES, DepthTrial.model_validate)
    return (dict(trial) | {"slot": trial.slot + 1 if trial.length else None} for trial in trials)


def _next_steps(summary: DepthSummary) -> list[Paragraph]:
    return [*_advice(summary), _NO_LENGTH]


def _advice(summary: DepthSummary) -> list[Paragraph]:
    gains = {tactic.name: tactic.gain.value for tactic in summary.tactics if tactic.gain and tactic.effect == "helps"}
    if gains:
        return [(f"Try {max(gains, key=gains.__getitem__)} in your own prompt", "It gained the most here.")]
    if summary.verdict == "biased":
        return [("Put the likeliest passage where the model does best", "A reranker tells which that is.")]
    if summary.verdict == "inconclusive" and not summary.doubts:
        return [("Ask more questions", "Raising --limit narrows the intervals, and repeats no call in the same --out.")]
    return []


def _headline(plain: TacticFigures | None) -> str:
    if plain is None:
        return "No question was answered at every depth, so nothing is known."
    if plain.doubts:
        return f"{_SHAPES['inconclusive']}, as {', and '.join(doubt.reason for doubt in plain.doubts)}."
    return (
        f"{_SHAPES[plain.shape or plain.verdict]}: against the middle, accuracy changes by "
        f"{quoted(plain.first_less_middle, points)} points with the answer's passage first, and by "
        f"{quoted(plain.last_less_middle, points)} with it last."
    )


def _points(summary: DepthSummary) -> Iterator[tuple[str, str]]:
    yield (
        "The controls",
        f"Accuracy is {quoted(summary.gold_alone)} with that passage alone, {quoted(summary.accuracy)} among the "
        f"others, and {quoted(summary.no_passages)} with no passage.",
    )
    if others := [tactic for tactic in summary.tactics if tactic.gain]:
        helped, hurt = (
            [f"{tactic.name}, by {quoted(tactic.gain, points)}" for tactic in others if tactic.effect == effect]
            for effect in ("helps", "hurts")
        )
        unsure = [tactic.name for tactic in others if sign(tactic.gain) and not tactic.effect]
        text = f"These helped: {'; '.join(helped)}." if helped else "None clearly helped."
        text += f" These hurt: {'; '.join(hurt)}." * bool(hurt)
        yield (
            "The tactics",
            text + f" Trials with no answer could explain the change by {', '.join(unsure)}." * bool(unsure),
        )


def _spread(accuracy: Sequence[Estimate]) -> list[tuple[float, Estimate]]:
    return [(depth / (len(accuracy) - 1), point) for depth, point in enumerate(accuracy)]


def _plain(summary: DepthSummary, plain: TacticFigures) -> Iterator[Section]:
    """A list that has fewer depths than the others gets tables of its own, and no row of the map."""
    series: Series = {count(curve.length, "passage"): _spread(curve.accuracy) for curve in plain.lengths}
    parts: list[Block] = [
        Chart(partial(lines_chart, series, _DEPTH, Axis("Accuracy")), "Accuracy by depth, with 95% intervals.")
    ]
    for depths in sorted({len(curve.slots) for curve in plain.lengths}, reverse=True):
        curves = [curve for curve in plain.lengths if len(curve.slots) == depths]
        names = [f"{depth / (depths - 1):.0%}" for depth in range(depths)]
        if depths == len(summary.depths):
            grid = [[point.value for point in curve.accuracy] for curve in curves]
            sides = Side("Passages", [f"{curve.length:,}" for curve in curves]), Side(_DEPTH.title, names)
            draw = partial(map_chart, grid, *sides, Axis("", ".0%"), top=1)
            parts.append(Chart(draw, "The same as a map of length by depth."))
        shown = range(0, depths, -(-depths // 11))
        for field, corner, show in (("accuracy", "Accuracy", ()), ("from_first", "Change from the first", (points,))):
            rows = [
                [Cell(count(curve.length, "passage"), count(curve.items, "question"))]
                + [cell(getattr(curve, field)[number], *show) for number in shown]
                for curve in curves
            ]
            parts.append(Table((corner, *(names[number] for number in shown)), rows))
    yield Section("Where is the answer found?", parts)


def _tactics(summary: DepthSummary) -> Iterator[Section]:
    if not summary.tactics:
        return
    series: Series = {tactic.name: _spread(tactic.by_depth) for tactic in summary.tactics}
    rows = [
        [
            Cell(tactic.name, "inconclusive" if tactic.doubts else f"p {p_value(tactic.p_value)}"),
            cell(tactic.accuracy),
            *(cell(change, points) for change in (tactic.gain, tactic.first_less_middle, tactic.last_less_middle)),
        ]
        for tactic in summary.tactics
    ]
    caption = "Each tactic, over the lengths that have every depth."
    chart = Chart(partial(lines_chart, series, _DEPTH, Axis("Accuracy")), caption)
    sheet = Table(("Tactic", "Accuracy", "Gain", "First less middle", "Last less middle"), rows, printed=True)
    yield Section("Which tactic helps?", [*[chart] * (len(series) > 1), sheet])
