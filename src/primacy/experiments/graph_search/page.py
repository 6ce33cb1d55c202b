"""A search's best graph and its frontier, as a page."""

from collections.abc import Iterator
from functools import partial

from primacy.experiments.graph.page import GRAPH_METHOD, fidelity_text, whole
from primacy.experiments.graph_search.evolution import MARGIN
from primacy.experiments.graph_search.summary import SearchSummary, SizeCheck
from primacy.experiments.kernel import Rows
from primacy.render.blocks import Cell, Chart, Page, Section, Table
from primacy.render.charts import Axis, Series, lines_chart
from primacy.render.text import count
from primacy.runs.folder import RunFolder


def page_of(folder: RunFolder, summary: SearchSummary) -> Page:
    config = folder.config()
    known = [check.fidelity for check in summary.sizes if check.fidelity is not None]
    headline = "No graph kept within the bounds. Raise --candidates, --max-mixing or --max-degree."
    if summary.best:
        span = f" has a fidelity from {fidelity_text(min(known))} to {fidelity_text(max(known))}, and" if known else ""
        headline = f"The best graph{span} is written {summary.best}"
    how = (
        "A generator is the line and up to four fans of links, whose reach grows with the position. The best at each "
        "mixing time is kept, and bred from. The winner has the best geometric mean of its fidelity over the sizes, "
        f"among those that keep within {MARGIN:.0%} of the bound on mixing at all of them."
    )
    return Page(
        config=config,
        kind="graph search",
        size=count(summary.candidates, "candidate"),
        tone="inconclusive",
        headline=headline,
        next_steps=[("Train it", "A graph that scores well need not train well. primacy twins --variants tests that.")],
        warnings=summary.warnings,
        notes=summary.notes,
        sections=list(_search_sections(summary)),
        method=[("The search", how), *GRAPH_METHOD],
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
        yield Section("Does the best hold at other sizes?", [text, Table(headings, [*map(_row, summary.sizes)], True)])


def _row(check: SizeCheck) -> list[Cell]:
    return [
        Cell(whole(check.nodes) + "*" * (not check.searched)),
        Cell(whole(check.mixing_time), f"of {int(check.mixing_bound):,}"),
        Cell(fidelity_text(check.fidelity)),
        Cell(whole(check.max_in_degree), f"of {int(check.degree_bound):,}"),
        Cell(whole(check.window_mixing_time), f"size {check.window_size:,}"),
        Cell(fidelity_text(check.window_fidelity)),
    ]


def rows_of(folder: RunFolder, summary: SearchSummary) -> Rows:
    """There are no trials, so a row is a graph on the frontier."""
    return (point.model_dump() for point in summary.frontier)
