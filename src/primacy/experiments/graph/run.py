"""How well does a pattern of attention carry each position to the last?"""

import hashlib
import re

import numpy as np

from primacy.errors import InputError, require
from primacy.experiments.graph.options import GraphOptions
from primacy.experiments.graph.summary import GraphSummary, Layer
from primacy.experiments.kernel import Runner
from primacy.fingerprint import name_of
from primacy.graphs import metrics
from primacy.graphs.metrics import Adjacency
from primacy.graphs.patterns import Band, Function, Pattern
from primacy.graphs.spec import MAX_SCHEDULE, parse_graph
from primacy.runs.config import RunConfig, versions
from primacy.runs.files import write_model
from primacy.runs.folder import GRAPH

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
        for package in ("torch", "transformers"):
            require(package, extra="local", purpose="A model's own graph")
        from primacy.experiments.graph.model_graph import own_graph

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
