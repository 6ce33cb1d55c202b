"""Which orders each item is shown in.

An item's orders depend on the seed, its number of options and its rank in the sample, never on the sample's size:
a larger sample extends a smaller one.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

Design = Literal["balanced", "paper"]
Order = tuple[int, ...]
"""`order[s]` is the option shown in slot `s`."""

ENUMERATE_UP_TO = 5  # so short a list has few enough orders to use them all
POOL_ORDERS = 40  # fewer shared orders than this, for each showing, leave the test little power
LEAST_SHARERS = 10  # the items that share an order before a run moves on to new ones


class Showing(NamedTuple):
    order: Order
    square: int | None = None  # the Latin square that the order is a row of, where items share it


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


def latin_square(size: int, rng: np.random.Generator) -> list[Order]:
    """Orders that put each option in each slot once. Shuffling columns and symbols keeps neighbours apart."""
    rows, columns, symbols = (rng.permutation(size) for _ in range(3))
    return [tuple(row) for row in symbols[(rows[:, None] + columns) % size].tolist()]


def _shuffled(size: int, rng: np.random.Generator) -> Order:
    return tuple(rng.permutation(size).tolist())


def _disjoint_squares(size: int, rng: np.random.Generator) -> Iterator[list[Order]]:
    used: set[Order] = set()
    while True:
        square = latin_square(size, rng)
        if used.isdisjoint(square):
            used.update(square)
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


def _deal(pool: list[tuple[int, list[Order]]], rng: np.random.Generator) -> Iterator[Showing]:
    """Whole squares in turn, so that every K items are balanced."""
    while True:
        for index in rng.permutation(len(pool)):
            number, square = pool[index]
            yield from (Showing(square[row], number) for row in rng.permutation(len(square)))


def _from_fresh_squares(options: int, orders: int, rng: np.random.Generator) -> Iterator[list[Showing]]:
    while True:
        block = list(itertools.islice(_disjoint_squares(options, rng), orders))
        yield from ([Showing(order) for order in rows] for rows in zip(*block, strict=True))
