"""Which FS-style graph has the best fidelity, within bounds on its mixing time and its degree?"""

import itertools
import logging
import math
from collections.abc import Generator, Iterator
from typing import cast

from primacy.experiments.graph_search.evolution import PATIENCE, Bounds, Score, best_window, evolve, measured, score
from primacy.experiments.graph_search.options import SearchOptions
from primacy.experiments.graph_search.summary import SEARCH_LINES, GraphCandidate, SizeCheck, winner
from primacy.experiments.kernel import Runner
from primacy.graphs.patterns import Band, Fan, Fans
from primacy.graphs.spec import read_fans, write_fans
from primacy.runs.config import RunConfig, versions
from primacy.runs.journal import Journal

log = logging.getLogger("primacy")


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
    # The checks are of the last winner, and so are made again.
    journal = Journal(SEARCH_LINES)
    with runner.open(config) as folder, journal.stored_in(folder, lambda record: isinstance(record, GraphCandidate)):
        log.info(f"{options.candidates:,} candidates in {folder.path}")
        known = {record.fans: record.score for record in journal.done.values() if isinstance(record, GraphCandidate)}

        def scored(fans: tuple[Fan, ...]) -> Score | None:
            if (text := write_fans(fans)) not in known:
                known[text] = score(Fans(fans), sizes, bounds)
            return known[text]

        def breed(numbers: list[int]) -> Generator[GraphCandidate, None, None]:
            """The evolution runs again from its start, on the stored scores."""
            for fans, found in itertools.islice(
                evolve(sizes, bounds, options.seed, scored), numbers[0], numbers[-1] + 1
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
