"""What `graph search` stores, and its summary. Nothing here is sampled, so nothing has an interval."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from primacy.experiments.graph_search.evolution import MARGIN, AtSize, Score, frontier
from primacy.runs.config import FORMAT
from primacy.runs.folder import MEASURES, RunFolder
from primacy.runs.journal import JournalFormat
from primacy.stats.estimates import Frozen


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
    fidelity: float  # the geometric mean over the sizes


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
