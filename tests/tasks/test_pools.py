"""The orders that fixes ask in."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from primacy.experiments.fix.remedies.spreads import POOL, own_orders, spread


def orders(size, count, text="text", *, seed=0, draw=0, shared=True):
    return own_orders(text, tuple(map(str, range(size))), count, seed=seed, draw=draw, shared=shared)


@given(st.integers(2, 40), st.text(max_size=9), st.integers(0, 99), st.integers(0, 2), st.booleans())
def test_a_full_set_puts_each_option_in_each_slot_once(size, text, seed, draw, shared):
    drawn = orders(size, size, text, seed=seed, draw=draw, shared=shared)
    assert all(sorted(line) == list(range(size)) for line in [*drawn, *zip(*drawn, strict=True)])


@given(st.integers(2, 90), st.integers(1, POOL), st.text(max_size=9), st.booleans())
def test_fewer_orders_are_the_start_of_more_so_fixes_share_calls(size, count, text, shared):
    drawn = orders(size, count, text, shared=shared)
    assert drawn == orders(size, POOL, text, shared=shared)[:count]
    assert len(set(drawn)) == min(count, size)


@given(st.integers(2, 5), st.text(max_size=9), st.booleans())
def test_a_short_list_s_second_draw_is_never_its_first(size, text, shared):
    assert orders(size, 1, text, shared=shared) != orders(size, 1, text, draw=1, shared=shared)


@given(st.integers(1, 60))
def test_a_spread_holds_every_number_once(size):
    assert (sorted(spread(size)), spread(size)[0]) == (list(range(size)), 0)


def test_a_long_shared_list_uses_one_small_pool_in_which_no_option_favours_a_third():
    pool = {orders(72, 1, f"text {number}")[0] for number in range(300)}
    thirds = Counter((option, slot // 24) for order in pool for slot, option in enumerate(order))
    assert (len(pool), set(thirds.values())) == (POOL, {POOL // 3})
