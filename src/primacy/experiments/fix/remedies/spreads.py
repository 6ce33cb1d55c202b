"""The orders that a fix shows an item in.

They depend on the item's content and nothing else of it, so a saved fix gives a text the answer that it got in the
contest. Items with a long shared list take theirs from one small pool, whose prompts' starts stay cached.
"""

import hashlib
import json
import math
import random
from functools import lru_cache

from primacy.tasks.orders import ENUMERATE_UP_TO, Order

POOL = 12  # orders; a multiple of three, so that each option is in each third of the list equally often
_GOLDEN = (math.sqrt(5) - 1) / 2


def is_pooled(options: int, shared: bool) -> bool:
    return shared and options > ENUMERATE_UP_TO


@lru_cache(maxsize=4096)
def own_orders(text: str, options: tuple[str, ...], count: int, *, seed: int, draw: int, shared: bool) -> list[Order]:
    """Up to `count` orders that spread each option evenly along the list. Each draw is a fresh set of them."""
    size = len(options)
    rows, content = min(size, max(POOL, count)), (text, options)
    if is_pooled(size, shared):
        cycle, start = divmod(_number(seed, draw, content), rows)
        orders = _rotations(size, rows, _number(seed, draw, cycle % math.ceil(POOL / rows)), rows)
    else:
        wanted = max(spread(rows)[:count], default=0) + 1
        tries = (_rotations(size, rows, _number(seed, draw, content, attempt), wanted) for attempt in range(1000))
        before = own_orders(text, options, 1, seed=seed, draw=0, shared=shared) if draw else []
        orders, start = next(candidate for candidate in tries if candidate[0] not in before), 0
    return [orders[(start + step) % rows] for step in spread(rows)[:count]]


def shipped_orders(text: str, options: tuple[str, ...], count: int, *, seed: int, shared: bool) -> list[Order]:
    """The same, with the options renumbered so that the first order is the user's own."""
    if count == 1:
        return [tuple(range(len(options)))]
    orders = own_orders(
        "" if is_pooled(len(options), shared) else text, options, count, seed=seed, draw=0, shared=shared
    )
    slots = {option: slot for slot, option in enumerate(orders[0])}
    return [tuple(map(slots.__getitem__, order)) for order in orders]


@lru_cache(maxsize=64)
def spread(size: int) -> list[int]:
    """The numbers below `size`, from 0, in an order of which every beginning is evenly spaced."""
    places = sorted(range(size), key=lambda index: index * _GOLDEN % 1)
    return sorted(range(size), key=places.__getitem__)


@lru_cache(maxsize=64)
def _rotations(size: int, rows: int, seed: int, wanted: int) -> list[Order]:
    """The first few of `rows` evenly spaced rotations of a shuffle.

    Where they skip slots, options are shuffled within each stretch too.
    """
    # Python promises the stream of random() for good, as NumPy does not, and a saved fix depends on it.
    rng = random.Random(seed)
    base = sorted(range(size), key=lambda _: rng.random())
    shifts = (row * size // rows for row in range(wanted))
    return [
        tuple(
            base[(slot + shift) % size] for slot in sorted(range(size), key=lambda s: (s * rows // size, rng.random()))
        )
        for shift in shifts
    ]


def _number(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8])
