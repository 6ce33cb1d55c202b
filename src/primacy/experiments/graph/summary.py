"""What `graph` stores, which is also its summary. Nothing here is sampled, so nothing has an interval."""

from primacy.errors import InputError
from primacy.runs.config import FORMAT
from primacy.runs.files import read_model
from primacy.runs.folder import GRAPH, RunFolder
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


def summary_of(folder: RunFolder) -> GraphSummary:
    if (summary := read_model(folder.path / GRAPH, GraphSummary)) is None:
        raise InputError(f"The run in {folder.path} is unfinished. Run `primacy graph` again.")
    return summary
