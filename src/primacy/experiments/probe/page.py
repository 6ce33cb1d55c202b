"""The probes' figures, as a page."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from primacy.experiments.kernel import Rows
from primacy.experiments.probe.summary import CHANGED, ProbeFigures, ProbeSummary
from primacy.render.blocks import Block, Cell, Chart, Page, Section, Table, cell, quoted
from primacy.render.charts import Axis, Side, heads_chart, lines_chart, map_chart
from primacy.render.text import count, percent, points
from primacy.runs.folder import RunFolder

MAP_COLUMNS = 128
Parts = Iterator[Block]


class _Telling(NamedTuple):
    title: str
    finding: Callable[[ProbeFigures], str]
    parts: Callable[[ProbeFigures], Parts]
    method: str


def page_of(folder: RunFolder, summary: ProbeSummary) -> Page:
    config = folder.config()
    told = {name: _TELLINGS[name] for name in summary.probes}
    found = [(name.capitalize(), telling.finding(summary.probes[name])) for name, telling in told.items()]
    headline = found[0][1] if len(found) == 1 else f"{count(len(found), 'probe')}, each beside its control."
    return Page(
        config=config,
        kind="first-token bias",
        size=count(max((figures.samples for figures in summary.probes.values()), default=0), "sample"),
        tone="inconclusive",
        headline=headline,
        points=found if len(found) > 1 else [],
        warnings=summary.warnings,
        notes=summary.notes,
        sections=[Section(telling.title, list(telling.parts(summary.probes[name]))) for name, telling in told.items()],
        method=[
            *((name.capitalize(), telling.method) for name, telling in told.items()),
            ("Intervals", "All are 95% intervals over the samples, and none is corrected for their number."),
        ],
    )


def rows_of(folder: RunFolder, summary: ProbeSummary) -> Rows:
    """Most probes have no trials, so a row is one point of a curve."""
    for probe, figures in summary.probes.items():
        for curve, curve_points in figures.curves.items():
            yield from ({"probe": probe, "curve": curve, **point.model_dump()} for point in curve_points)


def _size(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z.3g}"


def _said(found: ProbeFigures, name: str, show: Callable[[float], str] = _size) -> str:
    return quoted(found.figures.get(name), show)


def _lines(found: ProbeFigures, names: Mapping[str, str], x: Axis | str, y: Axis, caption: str) -> Iterator[Chart]:
    series = {
        label: [(point.x, point) for point in found.curves.get(name, ()) if point.value > 0 or not y.log]
        for name, label in names.items()
    }
    zeros = y.log and any(not point.value for name in names for point in found.curves.get(name, ()))
    if shown := {label: line for label, line in series.items() if line}:
        yield Chart(partial(lines_chart, shown, x, y), caption + " Values of exactly 0 are left out." * zeros)


def _sheet(found: ProbeFigures, corner: str, rows: Mapping[str, str], columns: Mapping[str, str]) -> Iterator[Table]:
    """A figure's name is its row's key and then its column's."""
    cells = {label: [cell(found.figures.get(row + column), _size) for column in columns] for row, label in rows.items()}
    if kept := [[Cell(label), *row] for label, row in cells.items() if any(figure.value for figure in row)]:
        yield Table((corner, *columns.values()), kept)


_LENGTH = Axis("Digits", ",d", log=True)
_COPY = {"last": "last digit", "first": "first digit (control)", "hinted": "last, with a hint"}
_COPY |= {"alternating": "last, of alternating digits"}
_COUNT = {"ones": "all ones", "told": "count stated (control)", "random": "random bits", "sum": "a sum"}


def _copy_finding(found: ProbeFigures) -> str:
    return (
        f"It copies the last digit {_said(found, 'last', percent)} of the time and the first "
        f"{_said(found, 'first', percent)}: a gap of {_said(found, 'last_less_first', points)} points."
    )


def _count_finding(found: ProbeFigures) -> str:
    return (
        f"It counts a run of ones exactly {_said(found, 'ones', percent)} of the time, and repeats a count that it is "
        f"told {_said(found, 'told', percent)}."
    )


def _answers(tasks: Mapping[str, str], found: ProbeFigures) -> Parts:
    yield from _lines(found, tasks, _LENGTH, Axis("Accuracy"), "Right answers, by the run's length.")
    errors = {f"{task}_error": label for task, label in tasks.items()}
    yield from _lines(found, errors, _LENGTH, Axis("Mean absolute error", "~s"), "How far off the counts are.")
    rows = [
        [Cell(label), cell(found.figures.get(task)), Cell(f"{sum(p.samples for p in found.curves.get(task, ())):,}")]
        for task, label in tasks.items()
    ]
    yield Table(("Task", "Accuracy at all lengths", "Answers"), rows)
    if failed := [
        f"{number:,} {status.replace('_', ' ')}" for status, number in found.statuses.items() if status != "ok"
    ]:
        yield f"Left out: {', '.join(failed)}."


_RUNS = {"repeated": "one digit", "random": "random digits (control)", "separated": "one digit, with commas"}


def _collapse_finding(found: ProbeFigures) -> str:
    return (
        f"After {found.curves['repeated'][-1].x:,} equal digits, one more moves the last state by "
        f"{_said(found, 'repeated_over_bfloat16')} times bfloat16's resolution; after random digits, by "
        f"{_said(found, 'random_over_bfloat16')}."
    )


def _collapse(found: ProbeFigures) -> Parts:
    names = _RUNS | {"bfloat16": "bfloat16's resolution", "float32": "float32's"}
    caption = "How far the last state moves when the last token is repeated."
    yield from _lines(found, names, Axis("Tokens in the run", ",d", True), Axis("Largest change", ".0e", True), caption)
    yield from _sheet(found, "At the longest", _RUNS, {"": "Largest change", "_over_bfloat16": "Times bfloat16's"})


_ROUTES = {"gradient": "gradient", "untrained_gradient": "untrained gradient (control)", "bound": "path bound"}
_ROUTES |= {"untrained_bound": "untrained path bound"}


def _squashing_finding(found: ProbeFigures) -> str:
    return (
        f"The last state is {_said(found, 'gradient_first_over_middle')} times as sensitive to the first token as to "
        f"one in the middle. Before training, it is {_said(found, 'untrained_gradient_first_over_middle')} times."
    )


def _squashing(found: ProbeFigures) -> Parts:
    caption = "Each position's share of the last state's sensitivity."
    yield from _lines(found, _ROUTES, "Position", Axis("Share", ".0e", True), caption)
    columns = {"_first_over_middle": "First token", "_last_over_middle": "Last token"}
    yield from _sheet(found, "Times one in the middle third", _ROUTES, columns)


_ARMS = {"sink": "with the sink", "control": "another token hidden (control)", "no_sink": "without the sink"}


def _mixing_finding(found: ProbeFigures) -> str:
    return (
        f"Without the sink, one changed word moves later states {_said(found, 'no_sink_over_sink')} times as far, and "
        f"the loss changes by {_said(found, 'no_sink_loss_change', '{:+z.2f}'.format)} nats. In the control it is "
        f"{_said(found, 'control_over_sink')} times."
    )


def _mixing(found: ProbeFigures) -> Parts:
    yield f"The first token, taken for the sink, gets {_said(found, 'sink_attention', percent)} of the attention."
    caption = "How far the later tokens' states move, as a share of their length."
    yield from _lines(found, _ARMS, "Layer", Axis("Moved"), caption)
    columns = {"": "Final states move", "_over_sink": "Times", "_loss": "Loss, nats", "_loss_change": "Its change"}
    yield from _sheet(found, "Attention", _ARMS, columns)
    grids = {name: [row[:MAP_COLUMNS] for row in found.maps[name]] for name in ("sink", "no_sink")}
    shades = sorted(value for grid in grids.values() for row in grid for value in row)
    for name, grid in grids.items():
        later = Side("Tokens after the word", [str(number + 1) for number in range(len(grid[0]))])
        draw = partial(map_chart, grid, Side("Layer"), later, Axis(""), top=shades[int(0.95 * len(shades))])
        yield Chart(draw, f"The same for each layer and token, {_ARMS[name]}. Both maps have one scale.")


_HEADS = {"mean": "all heads", "even": "even attention (control)", "adaptive": "with adaptive temperature"}
_HEADS |= {"sharpest": "the sharpest tenth"}


def _dispersion_finding(found: ProbeFigures) -> str:
    (short, *_), long = found.curves["mean"], found.curves["mean"][-1]
    if short is long:
        return f"With {long.x:,} items, a head's entropy is {quoted(long, _size)} nats."
    return (
        f"From {short.x:,} items to {long.x:,}, the heads' entropy rises by {_said(found, 'mean_growth', percent)} as "
        "much as even attention's."
    )


def _dispersion(found: ProbeFigures) -> Parts:
    caption = "The entropy of the attention with which the model looks an item up."
    yield from _lines(found, _HEADS, Axis("Items", ",d", True), Axis("Entropy, nats", "~f"), caption)
    yield from _sheet(found, "Heads", _HEADS, {"_growth": "Rise, as a share of even attention's"})
    if "growth" in found.maps:
        yield Chart(partial(heads_chart, found.maps["growth"]), "Each head's rise, as a share of even attention's.")


_TEXTS = {"attention": "natural text", "untrained": "untrained (control)", "shuffled": "shuffled text"}
_PAIRS = {"queries": "queries", "untrained_queries": "untrained queries (control)", "keys": "keys"}


def _rope_finding(found: ProbeFigures) -> str:
    text = f"Far keys get {_said(found, 'attention_far_over_near')} times the attention of near ones."
    if "queries" not in found.curves:
        return f"{text} The model has no rotary positions that can be read."
    return (
        f"{text} Queries are {_said(found, 'queries_slow_over_fast')} times as long in the slow pairs as in the fast."
    )


def _rope(found: ProbeFigures) -> Parts:
    caption = "The mean attention to a key so many tokens back, over an even share."
    yield from _lines(found, _TEXTS, "Distance", Axis("Times even", "~g", True), caption)
    yield from _sheet(found, "Input", _TEXTS, {"_far_over_near": "Far over near"})
    caption = "The mean length of each rotary pair, over the mean of all."
    yield from _lines(found, _PAIRS, "Pair, the fastest first", Axis("Length", "~f"), caption)
    yield from _sheet(found, "Vectors", _PAIRS, {"_slow_over_fast": "Slow over fast"})
    if "queries" in found.maps:
        draw = partial(map_chart, found.maps["queries"], Side("Layer"), Side("Pair, the fastest first"), Axis("", "~f"))
        yield Chart(draw, "The same for each layer's queries.")


_TELLINGS = {
    "copy": _Telling(
        "Can it copy the last digit?",
        _copy_finding,
        partial(_answers, _COPY),
        "A run of one digit ends in another, or begins with it, and that one is asked for (Barbero et al. 2024). Each "
        "sample has its own two digits. A reply without a clear number is left out, and is not a wrong answer.",
    ),
    "count": _Telling(
        "Can it count?",
        _count_finding,
        partial(_answers, _COUNT),
        "A run has from three quarters of the stated length to all of it. In the control, the prompt gives the count.",
    ),
    "collapse": _Telling(
        "Do long inputs collapse to one state?",
        _collapse_finding,
        _collapse,
        "The largest difference in any entry between the final states of a run and of the same with its last token "
        "repeated. A resolution is the step between neighbouring numbers at the size of that state's largest entry.",
    ),
    "squashing": _Telling(
        "Which tokens reach the last state?",
        _squashing_finding,
        _squashing,
        "The norm of the last state's Jacobian by each token's embedding, estimated along random directions. The bound "
        "is the last row of the product over layers of the heads' mean attention plus the identity.",
    ),
    "mixing": _Telling(
        "How far does one changed word spread?",
        _mixing_finding,
        _mixing,
        f"The token at position {CHANGED} becomes another word (Barbero et al. 2025). Without the sink, no query from "
        "there on sees the first token. That may also damage the model, so its loss is given. The control hides an "
        "ordinary token, which had far less attention to lose.",
    ),
    "dispersion": _Telling(
        "Does attention blur as a list grows?",
        _dispersion_finding,
        _dispersion,
        "The last token of a prompt that looks one word up in a list of words and digits (Velickovic et al. 2025).",
    ),
    "rope": _Telling(
        "Does attention fade with distance?",
        _rope_finding,
        _rope,
        "The queries are a passage's second half. Near is the second quarter of the distances and far the last. Slow "
        "and fast are the outer quarters of the rotary pairs.",
    ),
}
