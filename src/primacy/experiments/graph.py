"""How well does a pattern of attention carry each position to the last? Nothing is sampled: no intervals."""

import hashlib
import re
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from primacy.errors import InputError, require
from primacy.experiments.kernel import Experiment, Rows, Runner
from primacy.fingerprint import name_of
from primacy.graphs import metrics
from primacy.graphs.metrics import Adjacency
from primacy.graphs.patterns import MAX_NODES, Band, Function, Pattern
from primacy.graphs.spec import MAX_SCHEDULE, parse_graph, with_fans
from primacy.models.backends import backend_of
from primacy.models.options import RemoteCode, Revision
from primacy.options import Flag, RunOptions
from primacy.render.blocks import Block, Cell, Chart, Page, Section, Table
from primacy.render.charts import Axis, Series, Side, lines_chart, map_chart
from primacy.render.text import count, percent
from primacy.runs.config import FORMAT, RunConfig, versions
from primacy.runs.files import read_model, write_model
from primacy.runs.folder import GRAPH, RunFolder
from primacy.stats.intervals import Frozen

_NAMES = (
    "full, line, window, window-sinks, strided, random, expander, fs, gemma1, gemma2, gemma3 or FILE.py:FUNCTION, with "
    "any settings as in window:size=64."
)


class GraphOptions(RunOptions):
    """Measure a pattern of attention as a graph: its mixing time, fidelity, edges and paths.

    `primacy graph search` looks for a better one, and takes --candidates, --max-mixing, --max-degree and --seed. In
    Python, a graph may also be a function that tells whether a query's position sees an earlier key's, and a list of
    graphs is a schedule over the layers.
    """

    arguments = ("name",)
    name: Annotated[Any, Flag("[NAME]", _NAMES, positional=True)] = None
    nodes: Annotated[int, Field(ge=2, le=MAX_NODES), Flag("N", "Positions.")] = 256
    layers: Annotated[  # beyond 160, the paths outgrow a float
        int | None, Field(ge=1, le=160), Flag("N", "Count paths up to this depth. Default: 12, or the model's.")
    ] = None
    model: Annotated[Any, Flag("MODEL", "Take this Hub id's or folder's own pattern instead.", reads=True)] = None
    revision: Revision = None
    trust_remote_code: RemoteCode = False

    def with_fans(self, fans: str) -> Self:
        return self.model_copy(update={"name": with_fans(self.name, fans)}) if isinstance(self.name, str) else self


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


DEPTH = 12
CELLS, POSITIONS = 48, 128  # along a picture's side, and along a chart of paths
PATIENCE = 16  # steps a node; the line needs 2


def run_graph(options: GraphOptions, runner: Runner) -> None:
    name = "model" if options.name is None else options.name
    if (options.model is None) == (name == "model"):
        raise InputError("Name a graph, such as fs, or give --model for a model's own; and not both.")
    if name != "model" and (idle := [key for key in ("revision", "trust_remote_code") if getattr(options, key)]):
        raise InputError(f"{options.spelling(idle[0])} goes with --model. Leave it out.")
    if name == "model":
        if not backend_of(options.model).edits:
            raise InputError("A graph is read from a local model's configuration. Give a Hub id or a folder.")
        for package in ("torch", "transformers"):
            require(package, extra="local", purpose="A model's own graph")
        from primacy.models.local.attention_graph import own_graph

        called, every = own_graph(options.model, options.revision, options.trust_remote_code)
        patterns, depth = _one_round(every), min(len(every), 160)
    else:
        named = [_named(graph) for graph in (name if isinstance(name, list | tuple) else [name])]
        called, patterns, depth = "+".join(graph for graph, _ in named), [p for _, some in named for p in some], DEPTH
    if not 0 < len(patterns) <= 6 * MAX_SCHEDULE:
        raise InputError(f"A schedule has from 1 to {6 * MAX_SCHEDULE:,} layers. Give one round of them.")
    files = re.findall(r"([^+]+?\.py):", called)  # of the user's own functions
    summary = _measured(called, patterns, options.nodes, options.layers or depth)
    config = RunConfig(
        command="graph",
        data=called,
        data_hash=hashlib.sha256(f"{called} {summary.layers}".encode()).hexdigest(),  # two models may share a name
        settings={"nodes": options.nodes, "layers": options.layers or depth},
        versions=versions("scipy"),
    )
    with runner.open(config, inputs=files) as folder:
        write_model(folder.path / GRAPH, summary)


def _named(graph: object) -> tuple[str, list[Pattern]]:
    if isinstance(graph, str):
        spec = parse_graph(graph)
        return spec.written, spec.patterns()
    if not callable(graph):
        raise InputError(f"A graph is a name or a function of a query and a key, not {type(graph).__name__}.")
    return name_of(graph), [Function(graph, name_of(graph))]


def _one_round(layers: list[Pattern]) -> list[Pattern]:
    return next(layers[:size] for size in range(1, len(layers) + 1) if layers[size:] == layers[:-size])


def _measured(name: str, patterns: list[Pattern], nodes: int, depth: int) -> GraphSummary:
    distinct = {pattern: pattern.adjacency(nodes) for pattern in dict.fromkeys(patterns)}
    layers, most = [distinct[pattern] for pattern in patterns], PATIENCE * nodes * len(patterns) + 1000
    time, fidelity = metrics.mixing_time(layers, most), metrics.fidelity(layers, most)
    depths = sorted({*(2**power for power in range(8) if 2**power < depth), depth})[-8:]
    paths = {steps: metrics.log_paths(layers, steps) for steps in depths}
    positions = np.unique(np.linspace(0, nodes - 1, POSITIONS).round().astype(int))
    warnings = []
    if len(ends := np.flatnonzero(metrics.dead_ends(layers))):
        warnings.append(f"No later position sees {len(ends):,} of them, the first at {ends[0]:,}, so fidelity is 0.")
    elif time is None or fidelity is None:
        warnings.append(f"A walk had not settled after {most:,} steps, so its figure is left out.")
    wide = any(isinstance(pattern, Band) and nodes <= pattern.size < Band().size for pattern in distinct)
    return GraphSummary(
        graph=name,
        nodes=nodes,
        mixing_time=time,
        fidelity=None if fidelity is None else float(f"{fidelity:.10g}"),
        edges=round(sum(float(layer.in_degrees.sum()) for layer in layers) / len(layers)),
        max_in_degree=int(max(layer.in_degrees.max() for layer in layers)),
        full_mixing_time=metrics.mixing_time([Band().adjacency(nodes)], most),
        reached={steps: int(np.isfinite(logs).sum()) for steps, logs in paths.items()},
        positions=positions.tolist(),
        log_paths={
            steps: [round(log, 6) + 0 if np.isfinite(log) else None for log in logs[positions].tolist()]
            for steps, logs in paths.items()
        },
        layers=[_layer(layer, layers) for layer in distinct.values()],
        warnings=warnings,
        notes=["A window is as wide as all the nodes, so its layers are full. Raise --nodes to see it."] * wide,
    )


def _layer(layer: Adjacency, layers: list[Adjacency]) -> Layer:
    return Layer(
        numbers=[number for number, other in enumerate(layers) if other is layer],
        edges=int(layer.in_degrees.sum()),
        max_in_degree=int(layer.in_degrees.max()),
        density=[[float(f"{share:.3g}") for share in row] for row in metrics.density(layer, min(CELLS, layer.nodes))],
    )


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


COMMAND = Experiment(name="graph", options=GraphOptions, run=run_graph, summary=summary_of, page=page_of, rows=rows_of)
graph = COMMAND.function()
