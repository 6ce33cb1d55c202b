"""Past a limit, the refusal names its cause. benchmarks/limits.py tries the edges too, under a cap on memory."""

import pytest
from limit_cases import CASES, audit, messages

from primacy.errors import InputError

REFUSALS = {
    "csv-row": "10,000,000 characters",
    "json-line": "10,000,000 characters",
    "columns": "16,384",
    "nesting": "nested",
    "swelling-gzip": "limit",
    "swelling-parquet": "limit",
    "far-cell": "limit",
    "reply": "20,000,000",
    "runaway-pattern": "seconds",
    "orders": "trials",
    "judge": "10,000 options",
    "settings-aliases": "1,000,000 values",
    "cells": "1,000 cells",
    "depth-passages": "passages",
}


@pytest.mark.parametrize("name", REFUSALS)
def test_past_a_limit_the_cause_is_named(name):
    with pytest.raises(InputError, match=REFUSALS[name]):
        CASES[name].run(CASES[name].past[0])


def test_long_lists_allow_fewer_trials():
    with pytest.raises(InputError, match="10,000,000 options"):
        audit(messages(501, 10_000), labels="labels.txt")


@pytest.mark.parametrize("name", ["csv-row", "json-line", "nesting", "template-nesting"])
def test_a_limit_can_be_reached(name):
    assert CASES[name].run(CASES[name].edge) is None
