"""Which FS-style graph has the best fidelity, within bounds on its mixing time and its degree?"""

import itertools
import logging
import math
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, with_config
from typing_extensions import TypedDict

from primacy.data.config_files import number_list
from primacy.experiments.graph.evolution import PATIENCE, Bounds, Generator, Score, best_window, evolve, measured, score
from primacy.experiments.graph.result import GraphSearchResult, conclude_search, read_search
from primacy.experiments.graph.summary import GraphCandidate, SizeCheck, winner
from primacy.experiments.setup import validated
from primacy.graphs.patterns import MAX_NODES, Band, Fans
from primacy.graphs.spec import read_fans, write_fans
from primacy.runs.config import RunConfig, versions
from primacy.runs.files import appending
from primacy.runs.folder import MEASURES
from primacy.runs.lifecycle import folder_for, open_run
from primacy.runs.progress import no_progress, progress_bar

log = logging.getLogger("primacy")

Size = Annotated[int, Field(ge=16, le=MAX_NODES)]


@with_config(ConfigDict(extra="forbid"))
class SearchSettings(TypedDict, total=False):
    nodes: int | str | Sequence[int]
    candidates: int
    max_mixing: float
    max_degree: float
    seed: int
    out: str | os.PathLike[str] | None
    progress: bool


class _Plan(BaseModel):
    nodes: Annotated[list[Size], BeforeValidator(number_list), Field(min_length=1)] = [256, 1024, 4096, 16384]
    candidates: Annotated[int, Field(ge=1, le=10**6)] = 1000
    max_mixing: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    max_degree: Annotated[float, Field(ge=0.5, le=64)] = 5.0
    seed: NonNegativeInt = 0
    out: Path | None = None
    progress: bool = True


def graph_search(**settings: Unpack[SearchSettings]) -> GraphSearchResult:
    """Evolve FS-style graphs for fidelity. The keywords are the flags of `primacy graph search`:

    - `nodes`, the sizes at which each is scored; `candidates`, how many to try; `seed`
    - `max_mixing`, times log2(n) squared, and `max_degree`, times log2(n): the bounds at n nodes
    - `out`, the run folder, in which the same call resumes; `progress`
    """
    wanted = validated(_Plan, validated(SearchSettings, settings))
    sizes, bounds = sorted(set(wanted.nodes)), Bounds(wanted.max_mixing, wanted.max_degree)
    config = RunConfig(
        command="graph-search",
        data="FS-style graphs",
        data_hash="",
        settings={"nodes": [*sizes], **wanted.model_dump(include={"max_mixing", "max_degree"})},
        seed=wanted.seed,
        planned=wanted.candidates,
        versions=versions("scipy"),
    )
    folder = folder_for(config, wanted.out)
    with open_run(folder, config):
        log.info(f"{wanted.candidates:,} candidates in {folder.path}")
        stored = read_search(folder)[0]
        known = {one.fans: one.score for one in stored}

        def scored(fans: Generator) -> Score | None:
            if (text := write_fans(fans)) not in known:
                known[text] = score(Fans(fans), sizes, bounds)
            return known[text]

        folder.write_measures(stored)  # less a line that a kill cut short, and the checks
        progress = partial(progress_bar, unit="candidates") if wanted.progress else no_progress
        done = min(len(stored), wanted.candidates)
        with appending(folder.path / MEASURES) as append, progress(done, wanted.candidates) as advance:
            for fans, found in itertools.islice(evolve(sizes, bounds, wanted.seed, scored), done, wanted.candidates):
                stored.append(GraphCandidate(fans=write_fans(fans), **(found._asdict() if found else {})))
                append(_line(stored[-1]))
                advance()
            if best := winner(stored[: wanted.candidates]):
                append("".join(map(_line, _checked(Fans(read_fans(best.fans)), sizes, bounds))))
        return conclude_search(folder)


def _checked(best: Fans, sizes: list[int], bounds: Bounds) -> Iterator[SizeCheck]:
    """At the sizes searched, and at two that it never saw between each pair of them."""
    between = (round(a ** (1 - share) * b**share) for a, b in itertools.pairwise(sizes) for share in (1 / 3, 2 / 3))
    for nodes in sorted({*sizes, *between}):
        steps, degree = bounds.steps(nodes), bounds.in_degree(nodes)
        most = math.ceil(PATIENCE * steps) + 4 * nodes
        size = best_window(nodes, bounds)
        own, window = (measured(one, nodes, most, most) for one in (best, Band(size)))
        yield SizeCheck.of(own, window, searched=nodes in sizes, mixing_bound=steps, degree_bound=degree)


def _line(record: GraphCandidate | SizeCheck) -> str:
    return record.model_dump_json() + "\n"
