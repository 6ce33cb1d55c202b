"""The warnings and notes that go with a summary's figures."""

import math

import numpy as np

from primacy.design.orders import ENUMERATE_UP_TO
from primacy.runs.config import RunConfig
from primacy.runs.summarise_arrays import Arrays
from primacy.runs.summary import Summary

MOST_FAILED = 0.1
FEWEST_SHARED_ORDERS = 20
_FAILURES = {"unparsed": "unparsed", "refused": "refused", "cut_off": "cut off", "error": "with an error"}


def failed_trials(statuses: dict[str, int], ties_offered: bool) -> int:
    return sum(statuses.get(status, 0) for status in _FAILURES) + (0 if ties_offered else statuses.get("tie", 0))


def warnings(config: RunConfig, arrays: Arrays, summary: Summary, confounded: str | None) -> list[str]:
    found = []
    trials, statuses = summary.trials, summary.statuses
    if trials < (config.planned or 0):
        found.append(f"The run is unfinished: {trials:,} of {config.planned:,} trials. Run it again to resume.")
    flips, unrepeated = summary.flip_rate, summary.repeat_flip_rate is None
    if config.observed.get("deterministic") is False and unrepeated and flips and flips.value > 0:
        found.append("This model's replies vary by chance, and no trial was repeated, so some flips may be noise.")
    if failing := summary.failure_bias:
        first, middle, last = (f"{third.value:.1%} ({third.low:.1%} to {third.high:.1%})" for _, third in failing)
        found.append(
            f"Failures depend on the order: {first} of trials give no answer when the likely answer is in the first "
            f"third of the list, {middle} in the middle and {last} in the last."
        )
    failed, ties = failed_trials(statuses, True), 0 if config.ties_offered else statuses.get("tie", 0)
    if failed and summary.failed_share > MOST_FAILED:
        kinds = ", ".join(f"{statuses[status]:,} {words}" for status, words in _FAILURES.items() if status in statuses)
        found.append(f"{failed:,} of {trials:,} trials gave no answer ({kinds}). The figures leave them out.")
    if ties and summary.failed_share > MOST_FAILED:
        found.append(f"{ties:,} of {trials:,} trials tied, though no tie was offered. A tie picks no slot.")
    if confounded:
        found.append(f"{confounded} No test was made.")
    elif summary.p_value is None:
        found.append("No trial picked an option, so no test was made.")
    elif arrays.sharing is not None and not arrays.shared:
        found.append(
            "Some orders were used far more than others. Liking an option could pass for liking a slot, "
            "so the test is weak. Show the items in each order equally often."
        )
    elif arrays.shared and config.design is None and summary.counts.orders < FEWEST_SHARED_ORDERS:
        found.append(
            f"The items share only {summary.counts.orders} orders. A quirk of these orders would look like a bias, "
            "so the test is weak and the intervals are wide. Shuffle each item afresh."
        )
    return found


def notes(config: RunConfig, arrays: Arrays, summary: Summary) -> list[str]:
    found = []
    if config.design == "balanced" and _unbalanced(arrays):
        found.append("There are too few trials to put each option in each slot equally often. The test allows for it.")
    if summary.verdict == "biased" and not summary.effects:
        found.append("Some slots are favoured, but no third of the list takes over 40% of the choices.")
    if summary.p_value is not None and summary.flip_rate is None:
        found.append("No item was answered in two distinct orders, so flips cannot be measured.")
    return [*found, *config.notes]


def _unbalanced(arrays: Arrays) -> bool:
    """Whether the run stops short of one whole block of the design: a square, or all K! orders."""
    if arrays.sharing:
        return not any(len(square.rows) == square.rows.shape[1] for square in arrays.sharing)
    if not len(arrays.drawn):
        return False
    options = int(np.bincount(arrays.drawn.options).argmax())
    group = arrays.drawn.where(arrays.drawn.options == options)
    if options > ENUMERATE_UP_TO:
        return group.items < options
    return len(np.unique(group.order)) < math.factorial(options)
