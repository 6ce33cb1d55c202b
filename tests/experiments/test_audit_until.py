import itertools
import json
import zlib
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from typer.testing import CliRunner

import primacy
from primacy.cli.main import app
from primacy.experiments.audit.summary import fine_p_value
from primacy.stats.looks import error_rate_at, look_sizes
from primacy.tasks.orders import block_of, showings

LABELS = ["ant", "bee", "cat", "dog", "eel", "fox"]
ROWS = [{"text": f"Message {number}"} for number in range(1500)]
CALLS = []


def draw(*parts):
    return zlib.crc32(repr(parts).encode()) * 2654435761 % 2**32 >> 8


def fair(text, options):
    return LABELS[draw(text) % 6]


def first(text, options):
    return options[0]


def slightly_first(text, options):
    return options[0] if draw(text, 1) % 100 < 10 else fair(text, options)


def audit(model, out="run", **options):
    return primacy.audit(ROWS, model, labels=LABELS, out=out, progress=False, concurrency=1, **{"repeats": 1} | options)


def test_a_clear_bias_stops_at_the_first_look_and_report_says_the_same():
    result = audit(first, until="decided")
    assert (result.verdict, result.items, result.trials, result.warnings) == ("biased", 84, 168, [])
    assert "84 of 1,500 items" in result.notes[0]
    assert primacy.report("run").to_dict() == result.to_dict()


def test_an_early_stop_is_the_smaller_run_with_its_part_of_the_error_rate():
    stopped, fixed = audit(first, until="decided"), audit(first, "fixed", limit=84)
    assert stopped.p_value == pytest.approx(4 * fixed.p_value)
    assert stopped.thirds.first.value == fixed.thirds.first.value == 1
    # All right in n independent trials: the exact interval starts at the n-th root of the tail.
    assert fixed.thirds.first.low == pytest.approx(stats.binomtest(84, 84).proportion_ci(0.95).low)
    assert stopped.thirds.first.low == pytest.approx(stats.binomtest(84, 84).proportion_ci(1 - 0.05 / 4).low)
    assert stopped.flip_rate.low < fixed.flip_rate.low < fixed.flip_rate.high < stopped.flip_rate.high


def test_a_fair_model_goes_on_until_it_is_cleared():
    result = audit(fair, until="decided")
    assert (result.verdict, result.items) == ("no_bias_found", 1500)


def test_a_width_is_met_on_both_sides_of_every_third():
    result = audit(slightly_first, until=0.1)
    assert result.items == 252
    assert all(max(third.high - third.value, third.value - third.low) <= 0.1 for _, third in result.thirds)


@pytest.mark.parametrize("repeats", [1, None])
def test_a_run_broken_off_after_a_look_is_unfinished_and_asks_nothing_twice(repeats, monkeypatch):
    from primacy.runs import trials

    seen, record = Counter(), trials.record_of

    def counting(trial, *rest):
        if seen.total() == 300 and not CALLS:
            CALLS.append("interrupted")
            raise KeyboardInterrupt
        seen[trials.key_of(trial)] += 1
        return record(trial, *rest)

    whole = audit(slightly_first, "whole", until=0.1, repeats=repeats)
    monkeypatch.setattr(trials, "record_of", counting)
    CALLS.clear()
    with pytest.raises(KeyboardInterrupt):
        audit(slightly_first, until=0.1, repeats=repeats)
    assert json.loads(Path("run/summary.json").read_text())["warnings"][0].startswith("The run is unfinished: 300 of ")
    assert audit(slightly_first, until=0.1, repeats=repeats).to_dict() == whole.to_dict()
    assert set(seen.values()) == {1}


@pytest.mark.slow
def test_a_stopped_run_goes_on_to_the_whole_one():
    audit(slightly_first, until=0.1)
    assert audit(slightly_first).summary.thirds == audit(slightly_first, "whole").thirds


def test_a_finished_run_is_not_cut_back_to_an_early_look():
    audit(first)
    assert audit(first, until="decided").items == 1500


def test_a_run_broken_off_at_a_look_is_unfinished(monkeypatch):
    monkeypatch.setattr("primacy.experiments.audit.run.is_settled", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        audit(fair, until=0.02)
    assert "The run is unfinished." in primacy.report("run").gate(max_flip_rate=0.5)


def test_a_studys_finer_test_allows_for_the_looks_too():
    assert fine_p_value(audit(first, until="decided")._stored.run, 1998) == pytest.approx(4 / 1999)


def test_a_dry_run_says_where_it_may_stop():
    planned = audit(fair, until="decided", dry_run=True)
    assert (planned.calls, planned.early_stops) == (3000, [168, 504])
    assert "it may stop after 168 or 504" in str(planned)


@pytest.mark.parametrize("goal", ["5", "5%", "0", "-0.1", "nan", "done"])
def test_another_goal_is_refused_with_the_forms(goal):
    result = CliRunner().invoke(app, ["audit", "demo", "--model", "openai:x", f"--until={goal}"])
    assert result.exit_code == 2 and "0.05 for 5 points" in result.stderr


@given(st.integers(1, 250_000), st.integers(2, 512), st.integers(1, 600))
def test_the_looks_spend_five_percent_in_all(items, options, block):
    looks = look_sizes(items, options, block)
    assert list(looks) == sorted(set(looks)) and looks[-1] == items
    assert all(size % block == 0 for size in looks[:-1])
    assert sum(error_rate_at(looks, size) for size in looks) == pytest.approx(0.05)


@pytest.mark.parametrize(("options", "shared"), list(itertools.product([2, 3, 5, 6, 12, 41], [False, True])))
def test_at_every_early_look_each_option_has_been_in_each_slot_equally_often(options, shared):
    for size in look_sizes(2000, options, block_of(options, 2, design="balanced", shared=shared))[:-1]:
        dealt = itertools.islice(showings(options, 2, design="balanced", seed=3, shared=shared), size)
        placed = Counter(pair for hand in dealt for showing in hand for pair in enumerate(showing.order))
        assert len(placed) == options**2 and len(set(placed.values())) == 1
