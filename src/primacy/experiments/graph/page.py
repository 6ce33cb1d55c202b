"""A graph's figures, as a page."""

from collections.abc import Iterator
from functools import partial

from primacy.experiments.graph.summary import GraphSummary
from primacy.experiments.kernel import Rows
from primacy.render.blocks import Block, Cell, Chart, Page, Section, Table
from primacy.render.charts import Axis, Series, Side, lines_chart, map_chart
from primacy.render.text import count, percent
from primacy.runs.folder import RunFolder

MOST_PICTURES = 4
GRAPH_METHOD = [
    (
        "Mixing time",
        "A walk leaves each position along its edges, split evenly. The mixing time is the first step at which, on "
        "average, over seven eighths of a walk have reached the last position (Vitvitskyi et al. 2025).",
    ),
    (
        "Fidelity",
        "Each position takes the mean of those that it sees. Fidelity is the largest share of the last position that "
        "the worst-served one ever has, times the number of positions. The full graph's is 1, and more is better.",
    ),
    ("Intervals", "There are none: each figure is computed exactly from the graph."),
]


def page_of(folder: RunFolder, summary: GraphSummary) -> Page:
    config = folder.config()
    time = "does not mix" if summary.mixing_time is None else f"mixes in {count(summary.mixing_time, 'step')}"
    every = summary.nodes * (summary.nodes + 1) // 2
    rows = [
        ("Mixing time", whole(summary.mixing_time), whole(summary.full_mixing_time)),
        ("Fidelity", fidelity_text(summary.fidelity), "1"),
        ("Edges" + ", a layer" * (len(summary.layers) > 1), whole(summary.edges), whole(every)),
        ("Largest in-degree", whole(summary.max_in_degree), whole(summary.nodes)),
    ]
    sheet = Table(("Figure", "This graph", "Full"), [list(map(Cell, row)) for row in rows], printed=True)
    return Page(
        config=config,
        kind="attention as a graph",
        size=count(summary.nodes, "node"),
        tone="inconclusive",
        headline=(
            f"On {summary.nodes:,} nodes it {time}, with a fidelity of {fidelity_text(summary.fidelity)} and "
            f"{percent(summary.edges / every)} of the full graph's edges."
        ),
        points=[("What it does not show", "Every edge counts alike here. A trained model weighs its own.")],
        warnings=summary.warnings,
        notes=summary.notes,
        sections=[
            Section("How does it compare?", [sheet]),
            Section("Who sees whom?", list(_pictures(summary))),
            Section("How many paths lead to the output?", _paths(summary)),
        ],
        method=GRAPH_METHOD,
    )


def rows_of(folder: RunFolder, summary: GraphSummary) -> Rows:
    """There are no trials, so a row is a position at one depth."""
    for depth, logs in summary.log_paths.items():
        for position, paths in zip(summary.positions, logs, strict=True):
            yield {"depth": depth, "position": position, "log10_paths": paths}


def _pictures(summary: GraphSummary) -> Iterator[Chart]:
    for layer in summary.layers[:MOST_PICTURES]:
        sides = Side("Query", summary.nodes), Side("Key", summary.nodes)
        where = f"Layer {', '.join(map(str, layer.numbers))} of each round: " * (len(summary.layers) > 1)
        exact = len(layer.density) == summary.nodes
        shade = "" if exact else " A cell is a block of positions, shaded by the share of its pairs that are edges."
        draw = partial(map_chart, layer.density, *sides, Axis("", "~%"), square=True)
        yield Chart(draw, f"{where}{count(layer.edges, 'edge')}.{shade}")


def _paths(summary: GraphSummary) -> list[Block]:
    series: Series = {
        count(depth, "layer"): [(at, log) for at, log in zip(summary.positions, logs, strict=True) if log is not None]
        for depth, logs in summary.log_paths.items()
    }
    rows = [
        [Cell(whole(depth)), Cell(whole(summary.reached[depth])), Cell(_power(logs[0])), Cell(_power(logs[-1]))]
        for depth, logs in summary.log_paths.items()
    ]
    return [
        Chart(
            partial(lines_chart, series, "Position", Axis("Paths, as a power of ten", ".3~f")),
            "The paths from each position to the last. A line starts at the earliest position that has one.",
        ),
        Table(("Layers", "Positions with a path", "Paths from the first", "From the last"), rows),
    ]


def whole(number: int | None) -> str:
    return "none" if number is None else f"{number:,}"


def fidelity_text(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.3g}"


def _power(log: float | None) -> str:
    return "0" if log is None else f"{10**log:,.0f}" if log < 5 else f"{10 ** (log % 1):.2f}e{int(log)}"
