"""An evolutionary search over FS-style generators, for the best fidelity at each mixing time (MAP-Elites).

A search that was stored in format 1 is `narrow`: it goes on with plain fans and their mean fidelity, as it began.
"""

import bisect
import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple, get_args

from primacy.graphs.metrics import fidelity, mixing_time
from primacy.graphs.patterns import Band, Fan, Layout, Pattern
from primacy.graphs.spec import FAN_RANGES

MOST_FANS = 4
NICHES = 10  # of mixing time, up to its bound
BEYOND = 1.5  # the frontier is followed to so many times that bound
MARGIN = 0.95  # of the bound, that the winner keeps within, so that it holds between the sizes too
FIRST = 50  # candidates, which are drawn at random
PATIENCE = 50  # times the bound on mixing: the steps in which a fidelity must settle

Generator = tuple[Fan, ...]


class Bounds(NamedTuple):
    mixing: float = 1.0  # times log2(n) squared
    degree: float = 5.0  # times log2(n)

    def steps(self, nodes: int) -> float:
        return self.mixing * math.log2(nodes) ** 2

    def in_degree(self, nodes: int) -> float:
        return self.degree * math.log2(nodes)


class AtSize(NamedTuple):
    nodes: int
    mixing_time: int | None
    fidelity: float | None
    max_in_degree: int


class Score(NamedTuple):
    slowness: float  # the mixing time over its bound, at the size where that is worst
    fidelity: float  # the least over the sizes


def measured(pattern: Pattern, nodes: int, steps: int, patience: int) -> AtSize:
    """Fidelity is left out where the graph has not mixed within `steps`."""
    layers = [pattern.adjacency(nodes)]
    time = mixing_time(layers, steps)
    return AtSize(nodes, time, None if time is None else fidelity(layers, patience), int(layers[0].in_degrees.max()))


def score(pattern: Pattern, sizes: Sequence[int], bounds: Bounds, *, narrow: bool) -> Score | None:
    """None for a graph that is too slow or too dense at any size."""
    slowness, found = 0.0, []
    for nodes in sorted(sizes):
        steps = bounds.steps(nodes)
        at_size = measured(pattern, nodes, int(BEYOND * steps), int(PATIENCE * steps))
        if at_size.mixing_time is None or not at_size.fidelity or at_size.max_in_degree > bounds.in_degree(nodes):
            return None
        slowness = max(slowness, at_size.mixing_time / steps)
        found.append(at_size.fidelity)
    return Score(round(slowness, 6), float(f"{geometric_mean(found) if narrow else min(found):.6g}"))


def best_window(nodes: int, bounds: Bounds) -> int:
    """A narrower window has more fidelity, so this is the narrowest within the bounds, or else the widest allowed."""
    sizes = range(2, max(int(bounds.in_degree(nodes)), 2) + 1)

    def mixes(size: int) -> bool:
        return mixing_time([Band(size).adjacency(nodes)], int(bounds.steps(nodes))) is not None

    return sizes[min(bisect.bisect_left(sizes, True, key=mixes), len(sizes) - 1)]


def evolve(
    sizes: Sequence[int], bounds: Bounds, seed: int, scored: Callable[[Generator], Score | None], *, narrow: bool
) -> Iterator[tuple[Generator, Score | None]]:
    """Candidates without end. A child comes from the best generator yet at some mixing time, or from two such."""
    rng, elites = random.Random(seed), dict[int, tuple[Generator, Score]]()
    room = max(bounds.degree - 2 / math.log2(min(sizes)), 0.01)  # a node also sees itself and the one before
    for number in itertools.count():
        if not elites or number < FIRST:
            child = tuple(_drawn(rng, room) for _ in range(1 + int(rng.random() * (MOST_FANS - 1))))
        else:
            child = _bred(rng, [elite for _, (elite, _) in sorted(elites.items())], room)
        if not narrow:
            child = tuple(_recast(rng, fan, 1 if not elites or number < FIRST else 0.05) for fan in child)
        child = _fitted(child, room)
        if found := scored(child):
            niche = math.ceil(found.slowness / MARGIN * NICHES)
            if niche not in elites or found.fidelity >= elites[niche][1].fidelity:
                elites[niche] = child, found
        yield child, found


def frontier(scores: Sequence[Score | None]) -> list[int]:
    """The numbers of those that no other beats on both counts, the fastest first."""
    ranked = sorted((scored.slowness, -scored.fidelity, number) for number, scored in enumerate(scores) if scored)
    kept, best = [], 0.0
    for _, negative, number in ranked:
        if -negative > best:
            kept.append(number)
            best = -negative
    return kept


# Only `random()` is drawn on, since Python keeps its stream the same from version to version.
def _drawn(rng: random.Random, room: float) -> Fan:
    period = 1 + int(rng.random() ** 4 * 8)
    return Fan(room * rng.random(), 2 ** (1 + 7 * rng.random()), rng.random(), rng.random() ** 3, 1.0, period)


def _recast(rng: random.Random, fan: Fan, chance: float) -> Fan:
    """Perhaps in another layout, and with long jumps that follow the position."""
    if rng.random() >= chance:
        return fan
    fan = fan._replace(layout=get_args(Layout)[int(rng.random() * len(get_args(Layout)))])
    if rng.random() < chance / 2:
        return fan._replace(reach=2 ** (6 + 3 * rng.random()), growth=1 - rng.random() / 4, bend=1 + 3 * rng.random())
    return fan


def _bred(rng: random.Random, elites: Sequence[Generator], room: float) -> Generator:
    parent, other = (elites[int(rng.random() * len(elites))] for _ in range(2))
    fans, at, draw = list(parent), int(rng.random() * len(parent)), rng.random()
    if draw < 0.05 and len(fans) > 1:
        del fans[at]
    elif draw < 0.15 and len(fans) < MOST_FANS:
        fans.append(_drawn(rng, room / 3))
    elif draw < 0.25:
        fans[at] = other[int(rng.random() * len(other))]
    size = 0.5 * 0.1 ** rng.random()
    return tuple(_nudged(rng, fan, size) for fan in fans)


def _nudged(rng: random.Random, fan: Fan, size: float) -> Fan:
    steps = [size * (2 * rng.random() - 1) * (rng.random() < 0.5) for _ in range(5)]
    period = max(fan.period + (1 if rng.random() < 0.5 else -1), 1) if rng.random() < 0.05 else fan.period
    density, reach, bend = (old * math.exp(step) for old, step in zip((*fan[:2], fan.bend), steps, strict=False))
    return Fan(density, reach, fan.growth + steps[3] / 2, fan.start + steps[4] / 2, bend, period, fan.layout)


def _fitted(fans: Generator, room: float) -> Generator:
    """Within the ranges and the bound on degree, and rounded so that it can be written down exactly."""
    shrink = min(room / max(sum(fan.density for fan in fans), 1e-9), 1)

    def fit(fan: Fan) -> Fan:
        fan = fan._replace(density=math.floor(100 * fan.density * shrink + 1e-9) / 100)
        kept = (round(min(max(getattr(fan, name), low), high), 2) for name, (low, high) in FAN_RANGES.items())
        return Fan._make([*kept, fan.period, fan.layout])

    return tuple(map(fit, fans))
