"""Which FS-style graph has the best fidelity, within bounds on its mixing time and its degree?"""

import itertools
import logging
import math
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from typing import Annotated, Literal, cast

from pydantic import BeforeValidator, Field, NonNegativeInt, TypeAdapter

from primacy.data.config_files import number_list
from primacy.experiments.graph import GRAPH_METHOD, fidelity_text, whole
from primacy.experiments.kernel import Experiment, Rows, Runner
from primacy.graphs.evolution import (
    MARGIN,
    PATIENCE,
    AtSize,
    Bounds,
    Score,
    best_window,
    evolve,
    frontier,
    measured,
    score,
)
from primacy.graphs.patterns import MAX_NODES, Band, Fan, Fans
from primacy.graphs.spec import read_fans, write_fans
from primacy.options import Flag, RunOptions
from primacy.render.blocks import Cell, Chart, Page, Section, Table
from primacy.render.charts import Axis, Series, lines_chart
from primacy.render.text import count
from primacy.runs.config import FORMAT, RunConfig, versions
from primacy.runs.folder import MEASURES, RunFolder
from primacy.runs.journal import Journal, JournalFormat
from primacy.stats.intervals import Frozen

log = logging.getLogger("primacy")

WIDE = "layouts"  # the setting that a search of format 1 lacks


class SearchOptions(RunOptions):
    """Evolve FS-style graphs for the best fidelity, within bounds on their mixing time and their degree.

    The same command again resumes the search.
    """

    nodes: Annotated[
        list[Annotated[int, Field(ge=16, le=MAX_NODES)]],
        BeforeValidator(number_list),
        Field(min_length=1),
        Flag("N[,N...]", "The sizes at which each graph is scored."),
    ] = [256, 1024, 4096, 16384]
    candidates: Annotated[int, Field(ge=1, le=10**6), Flag("N", "Graphs to try. Raising it extends a run.")] = 1000
    max_mixing: Annotated[float, Field(ge=0.01, le=100), Flag("X", "The bound at n nodes, times log2(n) squared.")] = (
        1.0
    )
    max_degree: Annotated[float, Field(ge=0.5, le=64), Flag("X", "The bound at n nodes, times log2(n).")] = 5.0
    seed: Annotated[NonNegativeInt, Flag("N", "Seeds the evolution.")] = 0


class GraphCandidate(Frozen):
    kind: Literal["candidate"] = "candidate"
    fans: str
    slowness: float | None = None  # None where it broke a bound
    fidelity: float | None = None

    @property
    def score(self) -> Score | None:
        return None if self.slowness is None or self.fidelity is None else Score(self.slowness, self.fidelity)


class SizeCheck(Frozen):
    """The winner at one size, beside the best plain window."""

    kind: Literal["checked"] = "checked"
    nodes: int
    searched: bool
    mixing_time: int | None
    mixing_bound: float
    fidelity: float | None
    max_in_degree: int
    degree_bound: float
    window_size: int
    window_mixing_time: int | None
    window_fidelity: float | None

    @classmethod
    def of(cls, own: AtSize, window: AtSize, **more: float) -> "SizeCheck":
        beside = {"window_mixing_time": window.mixing_time, "window_fidelity": window.fidelity}
        return cls.model_validate(own._asdict() | beside | {"window_size": window.max_in_degree} | more)

    @property
    def within_bounds(self) -> bool:
        mixes = self.mixing_time is not None and self.mixing_time <= self.mixing_bound
        return mixes and self.max_in_degree <= self.degree_bound


_RECORD: TypeAdapter[GraphCandidate | SizeCheck] = TypeAdapter(
    Annotated[GraphCandidate | SizeCheck, Field(discriminator="kind")]
)
SEARCH_LINES = JournalFormat(name=MEASURES, parse=_RECORD.validate_python, key=None)


class FrontierPoint(Frozen):
    graph: str
    slowness: float  # the mixing time over its bound, at the worst size
    fidelity: float  # the least over the sizes; in a search of format 1, their geometric mean


class SearchSummary(Frozen):
    format: int = FORMAT
    best: str | None  # a graph, as every command takes it
    candidates: int
    frontier: list[FrontierPoint]
    sizes: list[SizeCheck]
    warnings: list[str]
    notes: list[str]


def winner(candidates: Sequence[GraphCandidate]) -> GraphCandidate | None:
    best = [candidates[number] for number in frontier([candidate.score for candidate in candidates])]
    return next(
        (candidate for candidate in reversed(best) if candidate.score and candidate.score.slowness <= MARGIN), None
    )


def summary_of(folder: RunFolder) -> SearchSummary:
    config, records = folder.config(), SEARCH_LINES.read(folder).values()
    candidates = [record for record in records if isinstance(record, GraphCandidate)][: config.planned]
    sizes = [record for record in records if isinstance(record, SizeCheck)]
    best = winner(candidates)
    warnings = [
        f"At {check.nodes:,} nodes the best graph breaks a bound." for check in sizes if not check.within_bounds
    ]
    if len(candidates) < (config.planned or 0) or (best and not sizes):
        warnings.append("The search is unfinished. Run the same command again to resume.")
    points = (candidates[number] for number in frontier([candidate.score for candidate in candidates]))
    return SearchSummary(
        best=f"fs:fans={best.fans}" if best else None,
        candidates=len(candidates),
        frontier=[
            FrontierPoint(graph=f"fs:fans={candidate.fans}", **candidate.score._asdict())
            for candidate in points
            if candidate.score
        ],
        sizes=list(sizes),
        warnings=warnings,
        notes=list(config.notes),
    )


def run_graph_search(options: SearchOptions, runner: Runner) -> None:
    sizes, bounds = sorted(set(options.nodes)), Bounds(options.max_mixing, options.max_degree)
    config = RunConfig(
        command="graph-search",
        data="FS-style graphs",
        data_hash="",
        settings={"nodes": [*sizes], **options.model_dump(include={"max_mixing", "max_degree"})},
        seed=options.seed,
        planned=options.candidates,
        versions=versions("scipy"),
    )
    stored = runner.folder_for(config)
    if not (narrow := stored.holds_a_run() and stored.config().determining() == config.determining()):
        config = config.model_copy(update={"settings": config.settings | {WIDE: True}})
    # The checks are of the last winner, and so are made again.
    journal = Journal(SEARCH_LINES)
    with runner.open(config) as folder, journal.stored_in(folder, lambda record: isinstance(record, GraphCandidate)):
        log.info(f"{options.candidates:,} candidates in {folder.path}")
        known = {record.fans: record.score for record in journal.done.values() if isinstance(record, GraphCandidate)}

        def scored(fans: tuple[Fan, ...]) -> Score | None:
            if (text := write_fans(fans)) not in known:
                known[text] = score(Fans(fans), sizes, bounds, narrow=narrow)
            return known[text]

        def breed(numbers: list[int]) -> Generator[GraphCandidate, None, None]:
            """The evolution runs again from its start, on the stored scores."""
            for fans, found in itertools.islice(
                evolve(sizes, bounds, options.seed, scored, narrow=narrow), numbers[0], numbers[-1] + 1
            ):
                yield GraphCandidate(fans=write_fans(fans), **(found._asdict() if found else {}))

        plan = {number: number for number in range(options.candidates)}
        if best := winner(cast(list[GraphCandidate], journal.complete(plan, breed, runner.progress("candidates")))):
            for check in list(_checked(Fans(read_fans(best.fans)), sizes, bounds)):
                journal.add(check)


def _checked(best: Fans, sizes: list[int], bounds: Bounds) -> Iterator[SizeCheck]:
    """At the sizes searched, and at two that it never saw between each pair of them."""
    between = (round(a ** (1 - share) * b**share) for a, b in itertools.pairwise(sizes) for share in (1 / 3, 2 / 3))
    for nodes in sorted({*sizes, *between}):
        steps, degree = bounds.steps(nodes), bounds.in_degree(nodes)
        most = math.ceil(PATIENCE * steps) + 4 * nodes
        size = best_window(nodes, bounds)
        own, window = (measured(pattern, nodes, most, most) for pattern in (best, Band(size)))
        yield SizeCheck.of(own, window, searched=nodes in sizes, mixing_bound=steps, degree_bound=degree)


def page_of(folder: RunFolder, summary: SearchSummary) -> Page:
    config = folder.config()
    known = [check.fidelity for check in summary.sizes if check.fidelity is not None]
    headline = "No graph kept within the bounds. Raise --candidates, --max-mixing or --max-degree."
    if summary.best:
        span = f" has a fidelity from {fidelity_text(min(known))} to {fidelity_text(max(known))}, and" if known else ""
        headline = f"The best graph{span} is written {summary.best}"
    merit = "least fidelity" if WIDE in config.settings else "geometric mean of its fidelity"
    how = (
        "A generator is the line and up to four fans of links, whose reach grows with the position. The best at each "
        f"mixing time is kept, and bred from. The winner has the highest {merit} over the sizes, "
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


COMMAND = Experiment(
    name="graph search", options=SearchOptions, run=run_graph_search, summary=summary_of, page=page_of, rows=rows_of
)
graph_search = COMMAND.function()
