"""A graph's figures, and a search's, for people."""

from collections.abc import Iterator
from functools import partial

from primacy.experiments.graph.evolution import MARGIN
from primacy.experiments.graph.summary import GraphSummary, SearchSummary, SizeCheck
from primacy.render.blocks import Cell, Chart, Findings, Section, Sheet
from primacy.render.charts import Axis, Series, Side, lines_chart, map_chart
from primacy.render.text import count, percent
from primacy.runs.config import RunConfig

MOST_PICTURES = 4
_METHOD = [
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


def graph_findings(config: RunConfig, summary: GraphSummary) -> Findings:
    time = "does not mix" if summary.mixing_time is None else f"mixes in {count(summary.mixing_time, 'step')}"
    every = summary.nodes * (summary.nodes + 1) // 2
    rows = [
        ("Mixing time", _whole(summary.mixing_time), _whole(summary.full_mixing_time)),
        ("Fidelity", _fidelity(summary.fidelity), "1"),
        ("Edges" + ", a layer" * (len(summary.layers) > 1), _whole(summary.edges), _whole(every)),
        ("Largest in-degree", _whole(summary.max_in_degree), _whole(summary.nodes)),
    ]
    sheet = Sheet(("Figure", "This graph", "Full"), [list(map(Cell, row)) for row in rows], printed=True)
    return Findings(
        config=config,
        kind="attention as a graph",
        size=count(summary.nodes, "node"),
        tone="inconclusive",
        headline=(
            f"On {summary.nodes:,} nodes it {time}, with a fidelity of {_fidelity(summary.fidelity)} and "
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
        method=_METHOD,
    )


def _pictures(summary: GraphSummary) -> Iterator[Chart]:
    for layer in summary.layers[:MOST_PICTURES]:
        sides = Side("Query", summary.nodes), Side("Key", summary.nodes)
        where = f"Layer {', '.join(map(str, layer.numbers))} of each round: " * (len(summary.layers) > 1)
        exact = len(layer.density) == summary.nodes
        shade = "" if exact else " A cell is a block of positions, shaded by the share of its pairs that are edges."
        draw = partial(map_chart, layer.density, *sides, Axis("", "~%"), square=True)
        yield Chart(draw, f"{where}{count(layer.edges, 'edge')}.{shade}")


def _paths(summary: GraphSummary) -> list[str | Sheet | Chart]:
    series: Series = {
        count(depth, "layer"): [(at, log) for at, log in zip(summary.positions, logs, strict=True) if log is not None]
        for depth, logs in summary.log_paths.items()
    }
    rows = [
        [Cell(_whole(depth)), Cell(_whole(summary.reached[depth])), Cell(_power(logs[0])), Cell(_power(logs[-1]))]
        for depth, logs in summary.log_paths.items()
    ]
    return [
        Chart(
            partial(lines_chart, series, "Position", Axis("Paths, as a power of ten", ".3~f")),
            "The paths from each position to the last. A line starts at the earliest position that has one.",
        ),
        Sheet(("Layers", "Positions with a path", "Paths from the first", "From the last"), rows),
    ]


def search_findings(config: RunConfig, summary: SearchSummary) -> Findings:
    known = [one.fidelity for one in summary.sizes if one.fidelity is not None]
    headline = "No graph kept within the bounds. Raise --candidates, --max-mixing or --max-degree."
    if summary.best:
        span = f" has a fidelity from {_fidelity(min(known))} to {_fidelity(max(known))}, and" if known else ""
        headline = f"The best graph{span} is written {summary.best}"
    how = (
        "A generator is the line and up to four fans of links, whose reach grows with the position. The best at each "
        "mixing time is kept, and bred from. The winner has the best geometric mean of its fidelity over the sizes, "
        f"among those that keep within {MARGIN:.0%} of the bound on mixing at all of them."
    )
    return Findings(
        config=config,
        kind="graph search",
        size=count(summary.candidates, "candidate"),
        tone="inconclusive",
        headline=headline,
        points=[("What it does not show", "A graph that scores well need not train well. primacy twins tests that.")],
        warnings=summary.warnings,
        notes=summary.notes,
        sections=list(_search_sections(summary)),
        method=[("The search", how), *_METHOD],
    )


def _frontier(summary: SearchSummary) -> Chart:
    series: Series = {"frontier": [(point.slowness, point.fidelity) for point in summary.frontier]}
    axes = Axis("Mixing time, as a share of its bound", "~%"), Axis("Fidelity", "~f")
    return Chart(partial(lines_chart, series, *axes), "The graphs that no other beat on both counts.")


def _search_sections(summary: SearchSummary) -> Iterator[Section]:
    if summary.frontier:
        yield Section("What does fidelity cost?", [_frontier(summary)])
    if summary.sizes:
        headings = ("Nodes", "Mixing time", "Fidelity", "In-degree", "Window's mixing", "Its fidelity")
        text = (
            "The control is the best plain window within both bounds, or where none mixes in time, the widest allowed. "
            "A starred size was never searched."
        )
        yield Section("Does the best hold at other sizes?", [text, Sheet(headings, [*map(_row, summary.sizes)], True)])


def _row(one: SizeCheck) -> list[Cell]:
    return [
        Cell(_whole(one.nodes) + "*" * (not one.searched)),
        Cell(_whole(one.mixing_time), f"of {int(one.mixing_bound):,}"),
        Cell(_fidelity(one.fidelity)),
        Cell(_whole(one.max_in_degree), f"of {int(one.degree_bound):,}"),
        Cell(_whole(one.window_mixing_time), f"size {one.window_size:,}"),
        Cell(_fidelity(one.window_fidelity)),
    ]


def _whole(number: int | None) -> str:
    return "none" if number is None else f"{number:,}"


def _fidelity(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.3g}"


def _power(log: float | None) -> str:
    return "0" if log is None else f"{10**log:,.0f}" if log < 5 else f"{10 ** (log % 1):.2f}e{int(log)}"
