import hashlib
import itertools
import json
import math
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from primacy.data.items import Item
from primacy.tasks.orders import plan, showings

seeds = st.integers(0, 2**32)


def draw(count, options, orders=2, *, design="balanced", seed=0, shared=True):
    stream = showings(options, orders, design=design, seed=seed, shared=shared)
    return [[showing.order for showing in item] for item in itertools.islice(stream, count)]


@given(st.integers(2, 40), st.integers(1, 8), seeds, st.booleans())
def test_balanced_orders_are_distinct_permutations(options, orders, seed, shared):
    for item in draw(5, options, orders, seed=seed, shared=shared):
        assert len(set(item)) == len(item) == min(orders, math.factorial(options))
        assert all(sorted(order) == list(range(options)) for order in item)


@given(st.integers(2, 30), seeds, st.booleans())
def test_a_whole_block_puts_each_option_in_each_slot_equally_often(options, seed, shared):
    block = math.factorial(options) if options <= 5 else options
    items = draw(block, options, seed=seed, shared=shared)
    cells = Counter(cell for item in items for order in item for cell in enumerate(order))
    assert len(cells) == options**2
    assert len(set(cells.values())) == 1


def test_neighbours_are_not_kept_together():
    after_zero = {order[order.index(0) - 1] for (order,) in draw(30, 30, 1)}
    assert len(after_zero) > 10


@pytest.mark.parametrize("options", [4, 12])
def test_an_items_orders_agree_in_a_slot_as_often_as_random_ones_do(options):
    items = [item for seed in range(60) for item in draw(50, options, seed=seed)]
    chance = (math.factorial(options - 1) - 1) / (math.factorial(options) - 1)
    assert sum(first[0] == second[0] for first, second in items) / len(items) == pytest.approx(chance, abs=0.025)


def test_many_items_share_few_orders_only_in_the_balanced_design():
    assert len({order for item in draw(3000, 77) for order in item}) == 2 * 77
    assert len({order for item in draw(100, 77, design="paper") for order in item}) == 200


def test_a_longer_run_rests_on_more_orders():
    assert [len({order for item in draw(count, 12) for order in item}) for count in (480, 1440)] == [96, 288]


@given(st.lists(st.integers(2, 9), min_size=2, max_size=30), st.sampled_from(["balanced", "paper"]), seeds)
def test_a_larger_sample_extends_a_smaller_one(sizes, design, seed):
    items = [Item(id=str(number), text="", options=tuple("abcdefghi"[:size])) for number, size in enumerate(sizes)]
    small, large = (plan(part, design=design, orders=2, seed=seed, shared=False) for part in (items[:-1], items))
    assert large[: len(small)] == small


# Computed by the code that wrote format 1, whose runs resume only on the same orders.
STORED = {
    2: "57ba7ded8abcb7b0",
    5: "5679347761a98efc",
    6: "64e19621a4923070",
    7: "ab0dd2175aab2fe3",
    8: "218b7a77c8c28720",
    12: "6a2bb4b2a2f64f28",
    30: "33fc8484846d4c01",
    31: "a44e2545cdc18fb4",
    77: "e2454a94323b9592",
    300: "f26907110e1730ea",
}


@pytest.mark.parametrize("options", STORED)
def test_the_orders_are_those_that_stored_runs_drew(options):
    drawn = []
    for design, shared in (("balanced", True), ("balanced", False), ("paper", True)):
        for orders, seed in ((1, 0), (2, 0), (2, 7), (9, 1)):
            count = 600 if options <= 12 and orders == 2 else options + 3  # enough to move on to new squares
            stream = showings(options, orders, design=design, seed=seed, shared=shared)
            drawn.append(list(itertools.islice(stream, count)))
    assert hashlib.sha256(json.dumps(drawn).encode()).hexdigest()[:16] == STORED[options]


@pytest.mark.parametrize("shared", [True, False])
def test_a_few_items_build_only_their_own_orders_of_a_long_list(shared):
    tracemalloc.start()
    items = draw(8, 10_000, shared=shared)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # the 16 orders are 1.3 MB, and a whole square 800 MB
    assert all(sorted(order) == list(range(10_000)) for item in items for order in item)
