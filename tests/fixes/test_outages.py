"""A failed call is no evidence for a fix or against it, and a smaller contest replaces no better one."""

import itertools
from pathlib import Path

import pytest
from contests import contest, leans_first, standings
from fix_calibration import Failing, additive, at_random, by_prompt, guesses, in_bursts, read, rows

import primacy
from primacy.errors import InputError, ModelError

FIELD = ["vote-3", "average-2"]


def figures(result):
    return [(one.name, one.items, one.accuracy) for one in result.fixes]


def finished(model, **settings):
    """As a user would, who runs the command again when it stops."""
    for _ in range(10):
        try:
            return contest(model, FIELD, concurrency=1, **settings)
        except ModelError as error:
            assert "again" in str(error)
    raise AssertionError("it never finished")


@pytest.mark.slow
@pytest.mark.parametrize("failures", [at_random, in_bursts])
def test_passing_failures_change_no_figure(failures):
    model = additive(4, leans_first)
    assert figures(finished(Failing(model, failures(0)))) == figures(contest(model, FIELD, out="clean"))


def test_failures_that_fall_on_the_plain_call_are_no_gain():
    def always_right(prompt):
        return f"L{read(prompt)[1] % 4:02}"

    result = finished(Failing(always_right, by_prompt(0)))
    assert result.recommended == "none"
    assert {one.accuracy.value for one in result.fixes if one.name != "average-2"} == {1}
    assert len({one.items for one in result.fixes}) == 1 and standings(result)["none"].left_out > 0
    assert "failed call" in {one.name: one.reason for one in result.not_applicable}["vote-3"]


@pytest.mark.slow
def test_a_long_outage_stops_the_contest_and_drops_no_fix():
    calls = itertools.count()
    model = Failing(guesses(4, 0), lambda prompt: 150 < next(calls) < 300)
    with pytest.raises(ModelError):
        contest(model, FIELD, concurrency=1)
    assert not Path("run/fix.json").exists()
    assert figures(finished(model)) == figures(contest(model.model, FIELD, out="clean"))


def test_a_repeated_text_is_never_both_selected_on_and_held_out():
    result = contest(guesses(4, 0), FIELD, data=rows(40, 4) * 6)
    assert result.fitting_items + result.selection_items + result.held_out_items == 40


def test_a_smaller_contest_replaces_no_saved_fix():
    model = additive(4, leans_first)
    assert contest(model, FIELD).recommended != "none"
    saved = Path("run/fix.json").read_bytes()
    with pytest.raises(InputError, match="another folder"):
        contest(model, FIELD, limit=12)
    assert Path("run/fix.json").read_bytes() == saved


@pytest.mark.slow
def test_predict_resumes_with_no_call_repeated():
    biased, asked, stops = additive(4, leans_first), [], [10**9]

    def model(prompt):
        if len(asked) == stops[0]:
            stops.pop(0)
            stops.append(10**9)
            raise KeyboardInterrupt
        asked.append(prompt)
        return biased(prompt)

    folder, data = contest(model, FIELD).folder, rows(300, 4)
    whole = primacy.predict(data, folder, model=model, concurrency=1, progress=False)
    calls = primacy.predict(data, folder, model=model, dry_run=True).calls
    asked.clear()
    stops.insert(0, calls // 2)
    with pytest.raises(KeyboardInterrupt):
        primacy.predict(data, folder, model=model, concurrency=1, progress=False)
    assert primacy.predict(data, folder, model=model, concurrency=1, progress=False) == whole
    assert len(asked) == len(set(asked)) == calls
