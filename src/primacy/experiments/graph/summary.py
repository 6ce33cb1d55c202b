"""What `graph` and `graph search` store, and their summaries. Nothing here is sampled, so nothing has an interval."""

from collections.abc import Sequence
from typing import Literal

from primacy.experiments.graph.evolution import MARGIN, AtSize, Score, frontier
from primacy.runs.config import FORMAT, RunConfig
from primacy.stats.estimates import Frozen


class Layer(Frozen):
    """One of the distinct graphs in a round of the layers."""

    numbers: list[int]  # its places in that round, from 0
    edges: int
    max_in_degree: int
    density: list[list[float]]  # in blocks of queries by blocks of keys


class GraphSummary(Frozen):
    format: int = FORMAT
    graph: str
    nodes: int
    mixing_time: int | None  # None if it never mixes, or not within the steps tried
    fidelity: float | None
    edges: int  # self-loops included; in a schedule, a layer's mean
    max_in_degree: int
    full_mixing_time: int | None  # the full graph's, whose fidelity is 1
    reached: dict[int, int]  # by depth: the positions with a path to the last
    positions: list[int]  # a sample of them, for which
    log_paths: dict[int, list[float | None]]  # these are the paths by depth, as powers of ten; None for no path
    layers: list[Layer]
    warnings: list[str]
    notes: list[str]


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
    best = [candidates[number] for number in frontier([one.score for one in candidates])]
    return next((one for one in reversed(best) if one.score and one.score.slowness <= MARGIN), None)


def summarise_search(
    config: RunConfig, candidates: Sequence[GraphCandidate], sizes: Sequence[SizeCheck]
) -> SearchSummary:
    best = winner(candidates)
    warnings = [f"At {one.nodes:,} nodes the best graph breaks a bound." for one in sizes if not one.within_bounds]
    if len(candidates) < (config.planned or 0) or (best and not sizes):
        warnings.append("The search is unfinished. Run the same command again to resume.")
    points = (candidates[number] for number in frontier([one.score for one in candidates]))
    return SearchSummary(
        best=f"fs:fans={best.fans}" if best else None,
        candidates=len(candidates),
        frontier=[FrontierPoint(graph=f"fs:fans={one.fans}", **one.score._asdict()) for one in points if one.score],
        sizes=list(sizes),
        warnings=warnings,
        notes=list(config.notes),
    )
