"""Which orders each item is shown in, and the plan of trials that follows.

An item's orders depend on the seed, its number of options and its rank in the sample, never on the sample's size: a
larger sample extends a smaller one.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from primacy.data.items import Item

T = TypeVar("T")
Design = Literal["balanced", "paper"]
Order = tuple[int, ...]
"""`order[s]` is the option shown in slot `s`."""

ENUMERATE_UP_TO = 5  # so short a list has few enough orders to use them all
POOL_ORDERS = 40  # fewer shared orders than this, for each showing, leave the test little power
LEAST_SHARERS = 10  # the items that share an order before a run moves on to new ones
COMPARED_UP_TO = 30  # options: among a million orders of more, two are alike less than once in 10**20 runs


class Showing(NamedTuple):
    order: Order
    square: int | None = None  # the Latin square that the order is a row of, where items share it


class Trial(NamedTuple):
    item: Item
    order: Order
    showing: (
        int | None
    )  # which of the item's drawn orders this is; None for the shipped order's, and below 0 for other extras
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
        as_listed = tuple(range(size))
        if shipped and all(showing.order != as_listed for _, showing in drawn):
            drawn.append((None, Showing(as_listed)))
        trials += [
            Trial(item, order, number, repeat, square) for number, (order, square) in drawn for repeat in range(repeats)
        ]
    return trials


def noise_sample(trials: Sequence[Trial], *, noisy: bool) -> list[Trial]:
    """The first items' trials a second time: a few, to see whether answers vary at all, and more if they do."""
    items = list(dict.fromkeys(trial.item.id for trial in trials))
    count = max(200, len(items) // 5) if noisy else max(min(30, math.ceil(len(items) / 3)), len(items) // 20)
    sample = set(items[:count])
    return [
        trial._replace(repeat=1)
        for trial in trials
        if trial.item.id in sample and trial.showing is not None and trial.showing >= 0
    ]


def in_asking_order(trials: Sequence[Trial], *, shared: bool) -> list[Trial]:
    """Put together the prompts that start alike: by order where items share a list, else by item as planned."""
    if not shared:
        return list(trials)
    first_seen: dict[Order, int] = {}
    return sorted(trials, key=lambda trial: first_seen.setdefault(trial.order, len(first_seen)))


def showings(options: int, orders: int, *, design: Design, seed: int, shared: bool) -> Iterator[list[Showing]]:
    """Yield, for one item after another without end, the orders to show it in.

    `shared` says that the items have the same options, so that sharing orders lets them share a prompt's start.
    """
    rng = np.random.default_rng([seed, options])
    if design == "paper":
        return ([Showing(_shuffled(options, rng)) for _ in range(orders)] for _ in itertools.count())
    squares = math.ceil(POOL_ORDERS / options) if shared else 1
    if options <= ENUMERATE_UP_TO or not _are_few(orders * squares, options):
        return _from_all_orders(options, min(orders, math.factorial(options)), rng)
    if shared:
        return _from_shared_squares(options, orders, squares, seed)
    return _from_fresh_squares(options, orders, rng)


def block_of(options: int, orders: int, *, design: Design, shared: bool) -> int:
    """The items after which `showings` has used each of its orders equally often."""
    if design == "paper":
        return 1
    squares = math.ceil(POOL_ORDERS / options) if shared else 1
    if options <= ENUMERATE_UP_TO or not _are_few(orders * squares, options):
        return math.factorial(options)
    return squares * options


class LatinSquare:
    """A row is built when it is first wanted, as a few items need little of a large square."""

    def __init__(self, shifts: np.ndarray, columns: np.ndarray, symbols: np.ndarray) -> None:
        self._shifts, self._columns, self._symbols = shifts, columns, symbols
        self._built: dict[int, Order] = {}

    def __len__(self) -> int:
        return len(self._shifts)

    def __iter__(self) -> Iterator[Order]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, row: int) -> Order:
        if row not in self._built:
            self._built[row] = _order(self._symbols[(self._shifts[row] + self._columns) % len(self)])
        return self._built[row]

    def packed(self) -> list[bytes]:
        """Every row of a small square, at a byte a slot."""
        table = self._symbols[(self._shifts[:, None] + self._columns) % len(self)]
        return [row.tobytes() for row in table.astype(np.uint8)]


def latin_square(size: int, rng: np.random.Generator) -> LatinSquare:
    """Orders that put each option in each slot once. Shuffling columns and symbols keeps neighbours apart."""
    return LatinSquare(*(rng.permutation(size) for _ in range(3)))


def best_at_the_edges(ranked: Sequence[T]) -> list[T]:
    """The best first, the second best last, and so on inwards."""
    return [*ranked[::2], *ranked[1::2][::-1]]


def compact(order: Sequence[int]) -> Order:
    """A stored order, in as little memory as a drawn one."""
    return tuple(order) if len(order) <= 256 else _order(np.array(order))  # Python shares the small numbers itself


def _order(options: np.ndarray) -> Order:
    return tuple(_numbers(len(options))[options].tolist())


@lru_cache(maxsize=8)
def _numbers(size: int) -> np.ndarray:
    """As Python's objects, for all orders to share: each one's own would take four times the order's memory."""
    return np.arange(size).astype(object)


def _shuffled(size: int, rng: np.random.Generator) -> Order:
    return _order(rng.permutation(size))


def _disjoint_squares(size: int, rng: np.random.Generator) -> Iterator[LatinSquare]:
    used: set[bytes] = set()
    while True:
        square = latin_square(size, rng)
        rows = square.packed() if size <= COMPARED_UP_TO else []
        if used.isdisjoint(rows):
            used.update(rows)
            yield square


def _from_all_orders(options: int, orders: int, rng: np.random.Generator) -> Iterator[list[Showing]]:
    """Each block of K! items uses every order equally often, and an item's orders are a random set of them."""
    every = [Showing(order) for order in itertools.permutations(range(options))]
    while True:
        deck, steps = rng.permutation(len(every)), rng.permutation(len(every))[:orders]
        for start in rng.permutation(len(every)):
            yield [every[index] for index in deck[(start + steps) % len(every)]]


def _from_shared_squares(options: int, orders: int, squares: int, seed: int) -> Iterator[list[Showing]]:
    """Each showing has squares of its own, dealt row by row and replaced once they have paid for their prompts' starts.

    Two rows of one square never agree in any slot, so an item shown in both would flip more than at random.
    """
    source = enumerate(_disjoint_squares(options, np.random.default_rng([seed, options])))
    rngs = [np.random.default_rng([seed, options, showing + 1]) for showing in range(orders)]
    # A longer list costs more to compute, so more items share each of its orders.
    items = squares * options * max(LEAST_SHARERS, options // 2 + 1)
    for pools in itertools.count(1):
        hands = [_deal(list(itertools.islice(source, squares)), rng) for rng in rngs]
        last = not _are_few((pools + 1) * orders * squares, options)
        yield from (list(dealt) for dealt in itertools.islice(zip(*hands, strict=False), None if last else items))


def _are_few(squares: int, options: int) -> bool:
    """Squares with no row in common get hard to draw once they hold a fair part of all the orders."""
    return 4 * squares * options <= math.factorial(options)


def _deal(pool: list[tuple[int, LatinSquare]], rng: np.random.Generator) -> Iterator[Showing]:
    """Whole squares in turn, so that every K items are balanced."""
    while True:
        for index in rng.permutation(len(pool)):
            number, square = pool[index]
            yield from (Showing(square[row], number) for row in rng.permutation(len(square)))


def _from_fresh_squares(options: int, orders: int, rng: np.random.Generator) -> Iterator[list[Showing]]:
    while True:
        block = list(itertools.islice(_disjoint_squares(options, rng), orders))
        yield from ([Showing(order) for order in rows] for rows in zip(*block, strict=True))
