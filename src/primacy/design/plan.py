"""The plan of a run: every trial to be made."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from primacy.data.items import Item
from primacy.design.orders import Design, Order, Showing, showings


class Trial(NamedTuple):
    item: Item
    order: Order
    showing: int | None  # which of the item's drawn orders this is; None for the extra trial in the shipped order
    repeat: int = 0
    square: int | None = None


def plan(
    items: Sequence[Item],
    *,
    design: Design,
    orders: int,
    seed: int,
    shared: bool,
    repeats: int = 1,
    shipped: bool = False,
) -> list[Trial]:
    """Trials for a sample, item by item. With `shipped`, an item that did not draw the user's own order gets it too."""
    streams: dict[int, Iterator[list[Showing]]] = {}
    trials = []
    for item in items:
        size = len(item.options)
        if size not in streams:
            streams[size] = showings(size, orders, design=design, seed=seed, shared=shared)
        drawn: list[tuple[int | None, Showing]] = list(enumerate(next(streams[size])))
        own = tuple(range(size))
        if shipped and all(showing.order != own for _, showing in drawn):
            drawn.append((None, Showing(own)))
        trials += [
            Trial(item, order, number, repeat, square) for number, (order, square) in drawn for repeat in range(repeats)
        ]
    return trials


def noise_sample(trials: Sequence[Trial], *, noisy: bool) -> list[Trial]:
    """The first items' trials a second time: a few, to see whether answers vary at all, and more if they do."""
    items = list(dict.fromkeys(trial.item.id for trial in trials))
    count = max(200, len(items) // 5) if noisy else max(min(30, math.ceil(len(items) / 3)), len(items) // 20)
    sample = set(items[:count])
    return [trial._replace(repeat=1) for trial in trials if trial.item.id in sample and trial.showing is not None]


def in_asking_order(trials: Sequence[Trial], *, shared: bool) -> list[Trial]:
    """Put together the prompts that start alike: by order where items share a list, else by item as planned."""
    if not shared:
        return list(trials)
    first_seen: dict[Order, int] = {}
    return sorted(trials, key=lambda trial: first_seen.setdefault(trial.order, len(first_seen)))
