"""A graph's mixing time, fidelity and paths (Vitvitskyi et al. 2025), computed without its matrix.

Step t uses layer t's graph, and the layers repeat.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from primacy.stats.trials import Floats, Mask

MIXED = 1 / 4
CHECK_EVERY = 16  # rounds between looks at whether a walk can stop
NEGLIGIBLE = 1e-100  # a share of a walk; far smaller numbers are slow to compute with
TOLERANCE = 1e-9


class Adjacency(ABC):
    """Edges run from a node to itself and to later ones.

    A graph at one size is held as the two sums that every metric is made of. Neither subtracts, so a zero is exact.
    """

    def __init__(self, nodes: int) -> None:
        self.nodes = nodes

    @abstractmethod
    def from_sources(self, values: Floats) -> Floats:
        """For each node, the sum over those that it sees."""

    @abstractmethod
    def from_targets(self, values: Floats) -> Floats:
        """For each node, the sum over those that see it."""

    @cached_property
    def in_degrees(self) -> Floats:
        return self.from_sources(np.ones(self.nodes))

    @cached_property
    def out_degrees(self) -> Floats:
        return self.from_targets(np.ones(self.nodes))


class Sparse(Adjacency):
    def __init__(self, matrix: Any) -> None:
        """From a SciPy array of ones, whose rows are the targets."""
        super().__init__(matrix.shape[0])
        self._matrix, self._turned = matrix, matrix.T

    def from_sources(self, values: Floats) -> Floats:
        return np.asarray(self._matrix @ values)

    def from_targets(self, values: Floats) -> Floats:
        return np.asarray(self._turned @ values)


class Banded(Adjacency):
    """A window and the first few nodes. No edge is stored, so a full graph costs no more than a line."""

    def __init__(self, nodes: int, size: int, keep: int) -> None:
        super().__init__(nodes)
        self._size = min(size, nodes)
        self._beyond = nodes - self._size  # so many nodes have left the first behind
        self._keep = min(keep, self._beyond)

    def from_sources(self, values: Floats) -> Floats:
        sums = _sliding(values[::-1], self._size)[::-1]
        if self._keep:
            sums[self._size :] += np.pad(values[: self._keep].cumsum(), (0, self._beyond - self._keep), "edge")
        return sums

    def from_targets(self, values: Floats) -> Floats:
        sums = _sliding(values, self._size)
        if self._keep:
            sums[: self._keep] += values[self._size :][::-1].cumsum()[::-1][: self._keep]
        return sums


def _sliding(values: Floats, size: int) -> Floats:
    """Each value plus the `size` - 1 after it: the rest of its own block, and the start of the next."""
    if size <= 8:  # NumPy is slow along so short an axis
        sums = values.copy()
        for shift in range(1, size):
            sums[:-shift] += values[shift:]
        return sums
    blocks = np.pad(values, (0, -len(values) % size)).reshape(-1, size)
    sums = blocks[:, ::-1].cumsum(1)[:, ::-1].copy()
    sums[:-1, 1:] += blocks[1:, :-1].cumsum(1)
    return sums.ravel()[: len(values)]


Layers = Sequence[Adjacency]


def mixing_time(layers: Layers, most: int) -> int | None:
    """The first step at which walks from all the nodes lie near the last, on average. None if not within `most`.

    The last node keeps what reaches it, so a walk's L1 distance from it is twice the share that is elsewhere.
    """
    shares, stuck = np.full(layers[0].nodes, 1 / layers[0].nodes), dead_ends(layers)
    for step, layer in zip(range(most + 1), itertools.cycle(layers)):
        if 2 * (1 - shares[-1]) < MIXED - 1e-12:
            return step
        if step % CHECK_EVERY == 0:
            shares[shares < NEGLIGIBLE] = 0
            if 2 * shares[stuck].sum() >= MIXED:
                break
        shares = layer.from_sources(shares / layer.out_degrees)
    return None


def dead_ends(layers: Layers) -> Mask:
    """The nodes before the last that feed no other. Without any, every node has a path to the last."""
    ends: Mask = np.all([layer.out_degrees == 1 for layer in layers], axis=0)
    ends[-1] = False
    return ends


def fidelity(layers: Layers, most: int) -> float | None:
    """The least, over the nodes, of a node's largest share of the last at any depth, times the number of nodes.

    None if it is not certain within `most` steps.
    """
    nodes = layers[0].nodes
    if dead_ends(layers).any():
        return 0.0
    # A walk back from the last node takes the layers in reverse, so there is one for each layer that can come last.
    walks = [_back(layers[:count], _last(nodes)) for count in range(len(layers))]
    best, holds = np.max(walks, axis=0), np.all([layer.in_degrees == 1 for layer in layers], axis=0)
    for turn in range(most // len(layers) + 1):
        if turn % CHECK_EVERY == 0:
            # No node can get more than is still moving at or after it, beside what it holds for good.
            bounds = [(walk * ~holds)[::-1].cumsum()[::-1] + walk * holds for walk in walks]
            if np.max([best, *bounds], axis=0).min() <= best.min() * (1 + TOLERANCE) + NEGLIGIBLE:
                return nodes * float(best.min())
            walks = [walk * (walk > NEGLIGIBLE) for walk in walks]
        walks = [_back(layers, walk) for walk in walks]
        for walk in walks:
            np.maximum(best, walk, out=best)
    return None


def log_paths(layers: Layers, depth: int) -> Floats:
    """The base-10 logarithm of the paths from each node to the last, through so many layers. For none, -inf."""
    counts, scale = _last(layers[0].nodes) * 1e-300, 300.0  # a float then spans 600 powers of ten
    for step in reversed(range(depth)):
        counts = layers[step % len(layers)].from_targets(counts)
    with np.errstate(divide="ignore"):
        return np.log10(counts) + scale


def density(layer: Adjacency, cells: int) -> Floats:
    """[cells, cells]: the share of pairs that are edges, in blocks of queries by blocks of keys."""
    block = np.arange(layer.nodes) * cells // layer.nodes
    sizes = np.bincount(block)
    edges = [np.bincount(block, layer.from_sources((block == column).astype(np.float64))) for column in range(cells)]
    return np.asarray(np.stack(edges, axis=1) / np.outer(sizes, sizes))


def _last(nodes: int) -> Floats:
    return np.eye(1, nodes, nodes - 1)[0, :]


def _back(layers: Layers, walk: Floats) -> Floats:
    for layer in reversed(layers):
        walk = layer.from_targets(walk / layer.in_degrees)
    return walk
