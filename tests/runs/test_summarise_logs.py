"""Logs made elsewhere, whose orders we did not draw."""

import dataclasses
import random

import pytest
from simulated_runs import drawn, record, summary_of

LABELS = tuple("abcdefghijkl")


def as_log(records):
    return [dataclasses.replace(each, square=None) for each in records]


def test_shared_squares_are_found_again():
    records = drawn(12, 480, lambda item, order: order[0] if item % 9 == 0 else 0)
    own, log = summary_of(records), summary_of(as_log(records), None, labels=LABELS)
    assert log.resampling == "items_and_orders"
    assert log.thirds.first.model_dump() == pytest.approx(own.thirds.first.model_dump())


@pytest.mark.parametrize(("options", "design"), [(2, "balanced"), (4, "balanced"), (4, "paper"), (7, "paper")])
def test_orders_that_recur_by_chance_are_not_shared(options, design):
    records = drawn(options, 500, lambda *_: 0, design=design)
    assert summary_of(records, None, labels=LABELS[:options]).resampling == "items"


def test_a_favourite_label_in_a_few_shared_orders_is_no_bias():
    rng = random.Random(0)
    orders = [rng.sample(range(12), 12) for _ in range(4)]
    summary = summary_of([record(item, order, 0) for item in range(500) for order in orders], None, labels=LABELS)
    assert (summary.resampling, summary.verdict) == ("items_and_orders", "inconclusive")
    assert summary.thirds.first.low < 1 / 3 < summary.thirds.first.high
    assert "only 4 orders" in summary.warnings[0]


def test_rotations_of_each_items_own_options_are_tested_by_item():
    orders = [(0, 1, 2, 3), (1, 2, 3, 0), (2, 3, 0, 1), (3, 0, 1, 2)]
    summary = summary_of([record(item, order, order[0], 0) for item in range(50) for order in orders], None)
    assert (summary.resampling, summary.verdict, summary.shipped) == ("items", "biased", None)


@pytest.mark.parametrize(
    ("orders", "config"),
    [
        ([(0, 1, 2, 3)], {}),
        ([(0, 1, 2, 3)], {"labels": LABELS[:4]}),
        ([(0, 1)], {"judge": True}),
        ([(0, 1, 2, 3), (3, 2, 1, 0)], {}),
    ],
)
def test_unshuffled_logs_get_no_test(orders, config):
    summary = summary_of([record(item, order, 0) for item in range(200) for order in orders], None, **config)
    assert (summary.p_value, summary.verdict, summary.effects) == (None, "inconclusive", [])
    assert "slot from content" in summary.warnings[0]


def test_a_gold_that_was_always_first_once_is_not_taken_for_primacy():
    rng = random.Random(0)
    records = [record(item, order, 0, 0) for item in range(200) for order in (range(4), rng.sample(range(4), 4))]
    summary = summary_of(records, None)
    assert summary.thirds.first.low > 0.5
    assert (summary.p_value, summary.verdict) == (None, "inconclusive")


def test_a_judge_log_with_many_swaps_missing_keeps_its_flip_rate():
    records = [record(item, (0, 1), 0) for item in range(600)] + [record(item, (1, 0), 0) for item in range(200)]
    summary = summary_of(records, None, judge=True)
    assert (summary.thirds.first.value, summary.verdict) == (0.5, "inconclusive")
    assert summary.flip_rate.high < 0.02
    assert "far more than others" in summary.warnings[0]
