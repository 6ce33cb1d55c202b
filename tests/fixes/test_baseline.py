"""Every gain is against the order that the user ships, and on one set of items."""

import shutil
from pathlib import Path

import pytest
from choosers import trials
from contests import contest, leans_first, standings
from fix_calibration import Failing, additive, by_prompt, labels, read, rows
from fix_power import recommendation

import primacy

SAMPLES = Path(__file__).parents[1] / "samples"


def needs_order(step):
    def model(prompt):
        shown, item = read(prompt)
        return labels(6)[item % 6] if shown == labels(6)[::step] else shown[0]

    return model


@pytest.mark.slow
def test_a_user_whose_order_is_best_is_told_so_and_credited_with_no_gain():
    result = contest(needs_order(1), None, options=6)
    fixes = standings(result)
    assert (result.baseline, result.recommended, fixes["none"].accuracy.value) == ("shipped", "none", 1)
    assert result.recommendation.startswith("Keep your own order")
    assert fixes["shuffled"].accuracy_change.high < -0.5 < 0.5 < fixes["none"].flip_rate.low
    assert all(fix.accuracy_change.value <= 0 for fix in result.fixes if fix.name != "none")
    assert primacy.load_fix("run", needs_order(1))("message 1003").choice == 1003 % 6


def test_a_bad_order_is_replaced_and_the_gain_is_from_that_order():
    result = contest(needs_order(-1), None, options=6)
    plain = [one for one in trials(result.folder) if (one["fix"], one["part"], one["draw"]) == ("none", "held_out", 0)]
    assert (result.recommended, {tuple(one["order"]) for one in plain}) == ("reversed", {tuple(range(6))})
    gain = 1 - sum(one["gold"] == 0 for one in plain) / len(plain)
    assert standings(result)["reversed"].accuracy_change.value == pytest.approx(gain)


def test_a_right_answer_in_a_column_of_its_own_is_no_order_to_gain_from():
    data = [
        {"question": f"q{n}", "distractor1": "b", "distractor2": "c", "correct_answer": f"a{n}"} for n in range(200)
    ]
    result = primacy.fix(data, lambda text, options: options[-1], fixes="reversed", progress=False)
    assert result.recommended == "none" and all(fix.accuracy.low < 1 / 3 < fix.accuracy.high for fix in result.fixes)


@pytest.mark.parametrize("options", [2, 3, 8])
def test_a_liking_for_the_label_that_the_user_lists_first_is_no_slot_bias(options):
    spem = standings(contest(lambda prompt: "L00", "none", items=400, options=options))["none"].spem
    assert spem.low <= 0 and spem.raw < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("fixes", [None, "attend-last,vote-3,slot-prior"])
def test_every_row_is_on_the_same_items_even_where_calls_fail(fixes):
    def rarely(prompt):
        return "last third" in prompt and read(prompt)[1] % 11 == 0

    result = contest(Failing(additive(4, leans_first), rarely), fixes, items=200, concurrency=1)
    assert len({fix.items for fix in result.fixes}) == 1
    assert fixes is None or ("attend-last" in standings(result) and result.fixes[0].items < 100)


def test_a_fix_whose_calls_often_fail_leaves_the_table_and_costs_the_rest_no_items():
    fails = by_prompt(0)
    model = Failing(additive(4, leans_first), lambda prompt: "last third" in prompt and fails(prompt))
    result = contest(model, "attend-last,slot-prior", items=200, concurrency=1)
    assert ([one.name for one in result.not_applicable], result.fixes[0].items) == (["attend-last"], 100)


@pytest.mark.slow
def test_held_out_items_are_spent_on_the_leaders_alone():
    result = contest(additive(4, leans_first), None, items=300)
    measured = {line["fix"] for line in trials(result.folder) if line["part"] == "held_out"}
    assert measured == set(standings(result)) and len(measured) <= 7
    assert {"attend-last", "question-first"} <= {one.name for one in result.dropped}


@pytest.mark.slow
@pytest.mark.parametrize(("case", "right"), [("gain, 20% unsure", "attend-last"), ("no gain", "none")])
def test_five_points_are_seen_with_a_thousand_items(case, right):
    assert recommendation(case, 0, fixes="attend-last,attend-middle") == right


@pytest.mark.slow
def test_a_dry_run_bounds_the_calls_and_gives_the_gain_that_can_be_seen():
    planned, large = (contest(needs_order(1), None, items=n, options=6, dry_run=True) for n in (40, 160))
    assert not Path("run").exists()
    assert contest(needs_order(1), None, items=40, options=6).spent.calls <= planned.calls
    assert large.detectable_gain == pytest.approx(2.8 * (0.2 / 80) ** 0.5) and "14.0 points" in str(large)


def test_a_stored_contest_keeps_its_baseline_and_says_how_to_get_the_other():
    shutil.copytree(SAMPLES / "contest-format-2", "old")
    result = primacy.report("old")
    assert result.baseline == "shuffled" and "new --out folder" in result.notes[0]


@pytest.mark.slow
def test_items_that_order_decides_are_abstained_on():
    """A third of the items go to the first option shown. A vote is no more accurate there, but it is split."""

    def model(prompt):
        shown, item = read(prompt)
        return shown[0] if item % 3 == 0 else labels(4)[item % 4]

    result = contest(model, "vote-4", items=900, max_error=0.05)
    fixes = standings(result)
    assert (result.recommended, fixes["none"].abstention.answered.value) == ("vote-4", 0)
    assert fixes["vote-4"].abstention.answered.low < 2 / 3 < fixes["vote-4"].abstention.answered.high
    assert result.calibration.error.low == 0
    found = primacy.load_fix("run", model)([row["text"] for row in rows(6, 4)])
    assert [one.status for one in found] == ["abstained", "ok", "ok"] * 2
    assert (found[0].option, found[0].confidence < 0.5 < 0.95 < found[1].confidence) == (None, True)
