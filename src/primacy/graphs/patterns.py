"""Which earlier positions each position sees: the built-in patterns, and a user's own.

No pattern depends on a text's length: the graph on n nodes is the start of the graph on more. So a mask is the same in
training, in a cached reply and in a shared prefix, and cannot tell a token how many follow it.
"""

import base64
import hashlib
import os
import runpy
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from primacy.data.text_files import reading
from primacy.errors import InputError
from primacy.graphs.metrics import Adjacency, Banded, Sparse
from primacy.stats.trials import Ints, Mask

MAX_NODES = 2**17
MAX_EDGES = 2**24  # that are stored one by one, at 12 bytes each
CELLS = 2**22  # worked on at once

MAX_TABLE = 2**15  # positions


class Pattern(ABC):
    """A position always sees itself, and never a later one."""

    @abstractmethod
    def rows(self, queries: Ints, width: int) -> Mask:
        """[queries, width]: which of the first `width` positions each sees. No query lies beyond them."""

    def adjacency(self, nodes: int) -> Adjacency:
        blocks, edges = [], 0
        for block in self._blocks(nodes):
            blocks.append(block)
            if (edges := edges + block.nnz) > MAX_EDGES:
                raise InputError(f"This graph has over {MAX_EDGES:,} edges. Lower --nodes, or make it sparser.")
        return Sparse(sparse.vstack(blocks, format="csr").astype(np.float64))

    def _blocks(self, nodes: int) -> Iterator[sparse.csr_array]:
        for queries in _in_steps(nodes, nodes):
            yield sparse.csr_array(self.rows(queries, nodes))


@dataclass(frozen=True)
class Band(Pattern):
    size: int = 2**31
    keep: int = 0

    def rows(self, queries: Ints, width: int) -> Mask:
        query, key = queries[:, None], np.arange(width)
        return (key <= query) & ((key > query - self.size) | (key < self.keep))

    def adjacency(self, nodes: int) -> Adjacency:
        return Banded(nodes, self.size, self.keep)


class Linked(Pattern):
    """The line, and a few more links a position."""

    @abstractmethod
    def links(self, query: Ints) -> Ints:
        """From [queries, 1] to [queries, links]. One that repeats another, or is not earlier, is idle."""

    def _sources(self, queries: Ints) -> Ints:
        query = queries[:, None]
        sources = np.concatenate([query, query - 1, self.links(query)], axis=1)
        return np.where((sources >= 0) & (sources < query), sources, query)

    def rows(self, queries: Ints, width: int) -> Mask:
        seen = np.zeros((len(queries), width), dtype=bool)
        np.put_along_axis(seen, self._sources(queries), True, axis=1)
        return seen

    def _blocks(self, nodes: int) -> Iterator[sparse.csr_array]:
        for queries in _in_steps(nodes, self._sources(np.array([nodes - 1])).size):
            sources = np.sort(self._sources(queries), axis=1)
            new = np.diff(sources, axis=1, prepend=-1) > 0
            starts = np.r_[0, new.sum(1).cumsum()].astype(np.int32)
            entries = np.ones(starts[-1], dtype=bool), sources[new].astype(np.int32), starts
            yield sparse.csr_array(entries, shape=(len(queries), nodes))


@dataclass(frozen=True)
class Strided(Linked):
    """The last `stride` positions, and every `stride`th before them (Child et al. 2019)."""

    stride: int

    def links(self, query: Ints) -> Ints:
        last = int(query.max())
        distances: Ints = np.r_[1 : min(self.stride, last + 1), self.stride : last + 1 : self.stride]
        return query - distances


@dataclass(frozen=True)
class Random(Linked):
    degree: int
    seed: int

    def links(self, query: Ints) -> Ints:
        return _noise(self.seed, query, np.arange(self.degree)) % np.maximum(query, 1)


@dataclass(frozen=True)
class Expander(Linked):
    """Each doubling of the length adds its nodes' edges in a random regular graph on all the nodes so far."""

    degree: int
    seed: int

    def links(self, query: Ints) -> Ints:
        bits, links = np.frexp(query[:, 0])[1], np.zeros((len(query), self.degree), dtype=np.int64)
        for size in np.unique(bits).tolist():
            links[bits == size] = _neighbours(2**size, self.degree, self.seed)[query[bits == size, 0]]
        return links


@lru_cache(maxsize=32)
def _neighbours(nodes: int, degree: int, seed: int) -> Ints:
    """[nodes, degree]: a random perfect matching a column."""
    shuffled = _noise(seed, nodes, np.arange(nodes)[:, None], np.arange(degree)).argsort(0, kind="stable")
    partners = np.empty_like(shuffled)
    np.put_along_axis(partners, shuffled, shuffled[np.arange(nodes) ^ (nodes > 1)], axis=0)
    return partners


Layout = Literal["plain", "recursive", "blocks"]


class Fan(NamedTuple):
    """Some links of an FS-style graph, spread over a range of distances that grows with the position."""

    density: float  # links for each doubling of the position
    reach: float  # the longest, at position 1,024
    growth: float  # the power of the position that this follows
    start: float  # the shortest, as a share of the longest
    bend: float  # above 1, they crowd towards the shortest
    period: int  # only every so many positions have them
    # In a recursive fan the distances are spread by their logarithms, so that it repeats itself at every scale. In one
    # of blocks, each link joins two blocks of positions by a random matching.
    layout: Layout = "plain"


@dataclass(frozen=True)
class Fans(Linked):
    fans: tuple[Fan, ...]

    def links(self, query: Ints) -> Ints:
        by_fan = []
        for fan in self.fans:
            counts = _floor(fan.density * np.log2(query + 1)) * (query % fan.period == 0)
            along = np.arange(1, counts.max() + 1) / np.maximum(counts, 1)
            reach = fan.reach * (query / 1024) ** fan.growth
            share = fan.start + (1 - fan.start) * np.minimum(along, 1) ** fan.bend
            distance = 1 + _floor(reach**share if fan.layout == "recursive" else reach * share)
            sources = _matched(query - distance, distance) if fan.layout == "blocks" else query - distance
            by_fan.append(np.where(along <= np.minimum(counts, 1), sources, -1))
        return np.concatenate(by_fan, axis=1)


def _matched(sources: Ints, distances: Ints) -> Ints:
    """Each moves within its block, whose size is the power of two between an eighth and a quarter of its distance."""
    bits = np.maximum(np.frexp(distances)[1] - 3, 0).astype(np.int64)
    return np.asarray(sources ^ (_noise(sources >> bits, np.arange(sources.shape[1])) % (1 << bits)))


def _floor(values: np.ndarray) -> Ints:
    """A whole number must not fall to the next by one machine's rounding."""
    return np.asarray(values + 1e-7).astype(np.int64)


def _noise(*parts: Ints | int) -> Ints:
    """A hash of the parts. A stored twin depends on it, and NumPy's generators may change between versions."""
    mixed = np.zeros(1, dtype=np.uint64)
    for part in parts:
        mixed = mixed + np.asarray(part).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(mixed >> np.uint64(1), dtype=np.int64)


def _in_steps(nodes: int, width: int) -> Iterator[Ints]:
    step = max(CELLS // width, 1)
    return (np.arange(start, min(start + step, nodes)) for start in range(0, nodes, step))


# A user's own pattern: a function of two positions, or the table of its answers that a twin keeps in its place.


@dataclass(frozen=True)
class Function(Pattern):
    function: Callable[[Any, Any], Any]
    name: str

    def rows(self, queries: Ints, width: int) -> Mask:
        query, key = queries[:, None], np.arange(width)
        seen, earlier = key == query, key < query
        pairs = [np.broadcast_to(part, seen.shape)[earlier] for part in (query, key)]
        try:
            seen[earlier] = self._answers(*pairs) if earlier.any() else False
        except Exception as error:
            raise InputError(
                f"The graph {self.name} failed: {type(error).__name__}: {str(error)[:200]}. It must take a query's "
                "position and an earlier key's, and return whether the query sees the key."
            ) from error
        return np.asarray(seen)

    def _answers(self, queries: Ints, keys: Ints) -> Mask:
        answers = None
        with suppress(ValueError, TypeError, AttributeError):
            answers = np.asarray(self.function(queries.copy(), keys.copy()))
        if answers is None or answers.shape != queries.shape:  # it was written for one pair at a time
            answers = np.array(list(map(self.function, queries.tolist(), keys.tolist())))
        if answers.dtype.kind not in "biu":
            raise TypeError(f"it returned {answers.ravel().tolist()[0]!r:.40}")
        return np.broadcast_to(answers != 0, queries.shape)


def names_function(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")


def file_hash(name: str) -> str:
    with reading(path := _path(name)):
        return hashlib.sha256(path.read_bytes()).hexdigest()


def load_function(name: str) -> Function:
    """Run the file in `FILE.py:FUNCTION`."""
    return _loaded(name, file_hash(name))


@lru_cache(maxsize=16)
def _loaded(name: str, _digest: str) -> Function:
    path, wanted = _path(name), name.rpartition(":")[2]
    try:
        function = runpy.run_path(str(path)).get(wanted)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} could not be run: {type(error).__name__}: {str(error)[:200]}. Mend it.") from error
    if not callable(function):
        raise InputError(f"{path} has no function {wanted!r:.60}. Write the graph as FILE.py:FUNCTION.")
    return Function(function, name)


def _path(name: str) -> Path:
    return Path(os.path.expanduser(name.rpartition(":")[0]))  # noqa: PTH111 (never raises)


class StoredPattern(Pattern):
    """Opening a twin must run none of its author's code."""

    def __init__(self, stored: str, nodes: int) -> None:
        self.nodes, width = nodes, -(-min(nodes, MAX_TABLE) // 8)
        bits = zlib.decompressobj().decompress(base64.b64decode(stored), MAX_TABLE * width)
        self._bits = np.frombuffer(bits, dtype=np.uint8).reshape(nodes, width)

    def rows(self, queries: Ints, width: int) -> Mask:
        if width > self.nodes:
            raise InputError(f"This twin's graph is stored for {self.nodes:,} tokens. Give it a shorter text.")
        return np.unpackbits(self._bits[queries], axis=1, count=width).astype(bool)


def tabulated(pattern: Pattern, nodes: int) -> str:
    if nodes > MAX_TABLE:
        raise InputError(f"A twin with a graph of your own can have a context of {MAX_TABLE:,} at most. Lower it.")
    parts = np.array_split(np.arange(nodes), -(-nodes // 256))
    bits = b"".join(np.packbits(pattern.rows(queries, nodes), axis=1).tobytes() for queries in parts)
    return base64.b64encode(zlib.compress(bits)).decode()
