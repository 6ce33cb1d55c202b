"""A quick version of benchmarks/calibration.py. Its bounds allow for the few audits."""

import calibration
import calibration_choosers as choosers
import numpy as np
import pytest
from simulated_runs import record, summary_of

from primacy.stats.bias import detectable_first_third, measure_bias
from primacy.stats.slots import Picks


@pytest.mark.parametrize(
    ("options", "items", "design"), [(2, 20, "balanced"), (5, 20, "paper"), (40, 80, "balanced"), (77, 20, "paper")]
)
def test_false_alarms_and_coverage(options, items, design):
    rates = calibration.simulate(options, items, design, audits=20)
    alarms = [rates[name]["biased"] for name in choosers.FAIR]
    assert np.mean(alarms) <= 0.1
    assert max(alarms) <= 0.25
    for keys in calibration.COVERED.values():
        covered = [by_chooser[key] for by_chooser in rates.values() for key in keys]
        assert np.mean(covered) >= 0.92
        assert min(covered) >= 0.75


def test_a_large_audit_finds_a_bias_and_clears_a_fair_chooser():
    rates = calibration.simulate(5, 3000, "balanced", audits=10)
    assert rates["45% first third"]["biased"] == 1
    assert rates["ignores order"]["no_bias_found"] >= 0.8


@pytest.mark.parametrize("options", [2, 5, 12])
def test_the_benchmark_measures_what_a_summary_reports(options):
    rng = np.random.default_rng(0)
    plan = choosers.plan(options, 100, "balanced", 0, rng)
    choice = choosers.item_and_order(plan, rng).choice
    square = {order: number for number, drawn in enumerate(plan.sharing or ()) for order in drawn.orders.tolist()}
    summary = summary_of(
        [
            record(f"{item:03}", plan.rows[order].tolist(), chosen, square=square.get(order))
            for item, order, chosen in zip(plan.item.tolist(), plan.order.tolist(), choice.tolist(), strict=True)
        ]
    )
    bias = measure_bias(Picks(plan.trials(choice), plan.sharing), 0)
    assert (summary.p_value, summary.spem.high) == pytest.approx((bias.p_value, bias.spem.high))


@pytest.mark.parametrize(
    ("options", "items", "orders"), [(2, 100, 2), (2, 150, 1), (4, 60, 4), (5, 150, 2), (12, 60, 2)]
)
def test_the_detectable_share_is_found_about_four_times_in_five(options, items, orders):
    share = detectable_first_third(options, items, orders)
    if options == 2:
        share *= 2 / 3  # the first third is two thirds of the first slot
    rng, detected = np.random.default_rng(0), []
    for seed in range(120):
        plan = choosers.plan(options, items, "balanced", seed, rng, orders)
        trials = plan.trials(choosers.first_third(plan, rng, share).choice)
        detected.append(measure_bias(Picks(trials, plan.sharing), seed).p_value <= 0.05)
    assert np.mean(detected) == pytest.approx(0.8, abs=0.1)


def test_a_tiny_run_can_detect_nothing():
    assert detectable_first_third(2, 4, 2) is None
