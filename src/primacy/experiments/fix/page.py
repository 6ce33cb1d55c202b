"""A contest's recommendation, tables and chart."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rich.console import Console
from rich.table import Table as Grid

from primacy.experiments.audit import wording
from primacy.experiments.audit.charts import (
    _MARGINS,
    _chart,
    _reference,
)
from primacy.experiments.audit.wording import provenance
from primacy.experiments.fix.figures import ContestSummary, Standing
from primacy.render.blocks import cell
from primacy.render.charts import BLUE, GREY, PALE, RUST, WIDE, Layer, field, layer_of
from primacy.render.html import Pages, draw, environment, render_examples
from primacy.render.terminal import safe_text
from primacy.render.text import one_line, percent, points, title
from primacy.runs.config import RunConfig
from primacy.runs.folder import EXAMPLES, REPORT
from primacy.stats.estimates import Estimate

if TYPE_CHECKING:
    from altair import LayerChart


def verdict_on(standing: Standing, summary: ContestSummary) -> str:
    change = standing.accuracy_change
    if standing.name == summary.recommended:
        return "recommended"
    if standing.control:
        return "control"
    return (
        "did harm" if change and change.high < 0 else "dropped" if standing.dropped else "frontier" * standing.frontier
    )


def standing_rows(summary: ContestSummary) -> list[dict[str, Any]]:
    """One flat row a fix; an estimate becomes three columns."""
    rows = []
    for standing in summary.fixes:
        row: dict[str, Any] = {}
        for name, value in standing:
            if name in ("accuracy", "flip_rate", "spem") or name.endswith("_change"):
                row |= {name + end: value and getattr(value, end[1:] or "value") for end in ("", "_low", "_high")}
            else:
                row[name] = value
        rows.append(row)
    return rows


def not_tried(summary: ContestSummary) -> dict[str, str]:
    """Each reason, with the fixes that it ruled out."""
    unused = summary.not_applicable
    return {one.reason: ", ".join(other.name for other in unused if other.reason == one.reason) for one in unused}


def size(summary: ContestSummary) -> str:
    return (
        f"{len(summary.fixes)} fixes; {summary.fitting_items:,} items to fit, {summary.selection_items:,} to select, "
        f"{summary.held_out_items:,} held out"
    )


def print_contest(config: RunConfig, summary: ContestSummary, console: Console) -> None:
    for warning in summary.warnings:
        console.print(safe_text(f"Warning: {warning}\n", console, "yellow"))
    console.print(safe_text(f"{summary.recommendation}\n", console, "bold"))
    console.print(safe_text(f"{title(config)}: {size(summary)}\n", console))
    grid = Grid(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in ("fix", "items", "accuracy", "change (95% interval)", "flips", "cost", ""):
        grid.add_column(heading, justify="left" if heading in ("fix", "") else "right", overflow="fold")
    for one in summary.fixes:
        change = cell(one.accuracy_change, points)
        figures = [f"{one.items:,}", percent(one.accuracy.value), change.value and "{} ({})".format(*change)]
        texts = [one_line(one.name, 24), *figures, percent(one.flip_rate.value), f"{one.cost:.2f}"]
        style = "bold" if one.name == summary.recommended else "dim" if one.dropped else ""
        grid.add_row(*(safe_text(text, console, style) for text in (*texts, verdict_on(one, summary))))
    console.print(grid)
    remarks = [f"Not tried, {names}: {reason}" for reason, names in not_tried(summary).items()]
    remarks += [f"Note: {note}" for note in summary.notes]
    closing = "\nCost is in plain calls' tokens. The report has every interval, and SPEM."
    console.print(safe_text("\n".join([closing, *remarks]), console))


def render_contest(config: RunConfig, summary: ContestSummary) -> Pages:
    """A reason can quote a service's message, and that an item."""
    chart = draw(partial(frontier_chart, summary))
    reasons = [f"{names}: {reason}" for reason, names in not_tried(summary).items()]
    return {
        REPORT: _render("contest.html", config, summary, chart=chart, provenance=provenance(config)),
        EXAMPLES: render_examples(config, {"Fixes that were not tried": reasons}),
    }


def render_contest_card(config: RunConfig, summary: ContestSummary) -> str:
    return _render("contest_card.html", config, summary)


def _render(name: str, config: RunConfig, summary: ContestSummary, **context: object) -> str:
    helpers = {"wording": wording, "cell": cell, "verdict_on": verdict_on}
    context["size"] = size(summary)
    return environment().get_template(name).render(config=config, summary=summary, **helpers, **context)


def frontier_chart(summary: ContestSummary, width: int = WIDE) -> "LayerChart":
    """A dropped fix stands at its paired change from `none`, since it was measured on only some of the items."""
    base = next(one.accuracy.value for one in summary.fixes if one.name == "none")
    points = [
        FixPoint(
            name=one_line(one.name, 24),
            cost=one.cost,
            estimate=one.accuracy,
            value=max(base + one.accuracy_change.value, 0) if one.accuracy_change else base,
            kind="dropped" if one.dropped else "frontier" if one.frontier else "finalist",
            chosen=one.name == summary.recommended,
        )
        for one in summary.fixes
        if one.cost > 0
    ]
    return cost_chart(points, base, width)


_LETTER = 7  # pixels, about


class FixPoint(NamedTuple):
    name: str
    cost: float
    value: float
    estimate: Estimate
    kind: Literal["frontier", "finalist", "dropped"]
    chosen: bool


def cost_chart(points: Sequence[FixPoint], base: float, width: int = WIDE) -> "LayerChart":
    """Each fix's accuracy against its cost. The chosen fix is named, and those of the frontier that have room."""
    costs = [point.cost for point in points] + [1]
    scale = {"type": "log", "domain": [min(costs) / 1.3, max(costs) * 1.3], "nice": False}
    ticks = {"values": [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100], "format": "~g"}
    x = {"field": "cost", "type": "quantitative", "title": "Cost, in plain calls", "scale": scale, "axis": ticks}

    def layer(some: Sequence[FixPoint], mark: dict[str, object], y: str = "value", **encoding: object) -> Layer:
        rows = [one.estimate.model_dump() | {"value": one.value, "cost": one.cost, "name": one.name} for one in some]
        return layer_of(rows, mark, x=x, y=field(y) | {"scale": {"zero": False}}, **encoding)

    finalists = [point for point in points if point.kind != "dropped"]
    named = [point for point in finalists if point.chosen]
    pixels = (width - _MARGINS) / math.log(max(costs) / min(costs) * 1.3**2)  # for each unit of the log of the cost
    for point in sorted(finalists, key=lambda point: -point.value):
        gaps = (pixels * abs(math.log(point.cost / one.cost)) / (len(point.name) + len(one.name)) for one in named)
        if point.kind == "frontier" and all(gap > _LETTER / 2 for gap in gaps):
            named.append(point)
    layers = [
        layer([point for point in points if point.kind == "dropped"], {"type": "circle", "color": GREY, "size": 30}),
        layer([point for point in points if point.kind == "frontier"], {"type": "line", "color": PALE}),
        layer(finalists, {"type": "rule", "color": BLUE}, y="low", y2=field("high")),
        layer(finalists, {"type": "circle", "color": BLUE, "opacity": 1, "size": 50}),
        layer(
            [point for point in points if point.chosen], {"type": "circle", "color": RUST, "opacity": 1, "size": 130}
        ),
        layer(named, {"type": "text", "dy": -8}, y="high", text={"field": "name", "type": "nominal"}),
    ]
    return _chart(_reference(base, f"none {percent(base)}", GREY) + layers, "Accuracy", width)
