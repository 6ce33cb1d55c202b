"""primacy.audit on choosers whose behaviour is known."""

import asyncio
import json
import random
import re
from collections import Counter

import pytest
from choosers import LABELS, TEMPLATE, first, right, rows, shown, trials

import primacy


def audit(model, count=120, **settings):
    return primacy.audit(rows(count), model, **{"labels": LABELS, "template": TEMPLATE} | settings)


@pytest.mark.parametrize("design", ["balanced", "paper"])
def test_always_taking_the_first_is_primacy(design):
    result = audit(first, design=design)
    assert (result.verdict, result.effects, result.slots) == ("biased", ["primacy"], [1, 0, 0, 0, 0, 0])
    assert result.flip_rate.low < 5 / 6 < result.flip_rate.high
    assert all(record["choice"] == record["order"][0] for record in trials(result.folder))


def test_always_being_right_is_no_bias():
    result = audit(right, 1200)
    assert (result.verdict, result.flip_rate.value, result.accuracy.value) == ("no_bias_found", 0, 1)
    assert result.gate(max_flip_rate=0.03, max_spem=0.01) == []


@pytest.mark.parametrize(("answer", "reply"), [("letter", "F"), ("number", "6")])
def test_marks_name_slots_in_the_built_in_prompt(answer, reply):
    result = primacy.audit(rows(60), lambda prompt: reply, answer=answer)
    assert result.effects == ["recency"]
    assert f"\n{reply}. " in result._stored.run.config.example_prompt


def test_a_gold_that_is_first_in_the_file_is_shown_in_every_slot():
    data = [{"question": f"q{n}", "choices": [f"{n}{c}" for c in "wxyz"], "answer": "A"} for n in range(400)]
    result = primacy.audit(data, lambda prompt: "A", answer="letter", orders=1, repeats=1)
    slots = Counter(record["order"].index(record["gold"]) for record in trials(result.folder))
    assert all(95 <= slots[slot] <= 105 for slot in range(4))
    assert result.flip_rate is None


def test_each_repeat_is_a_call_and_noise_is_not_taken_for_order():
    rng, calls = random.Random(0), []

    def noisy(prompt):
        calls.append(prompt)
        return rng.choice(LABELS)

    result = audit(noisy, repeats=4, concurrency=1)
    assert set(Counter(calls).values()) == {4}
    assert result.excess_flip_rate.low < 0 < result.excess_flip_rate.high


def test_the_shipped_order_is_compared_but_enters_no_slot_figure():
    def lucky(prompt):
        return right(prompt) if shown(prompt) == LABELS else first(prompt)

    result = audit(lucky, shipped=True)
    assert result.shipped.accuracy.value == 1
    assert result.shipped.difference.low > 0.6
    assert result.counts.choices == 240


def test_a_judge_that_prefers_the_first_slot_crowns_the_wrong_candidate():
    data = [
        {"prompt": f"q{n}", "response_a": "dull", "response_b": "fine" if n % 3 == 0 else "drab"} for n in range(90)
    ]

    def judge(prompt):
        found = re.search(r"\[Response (.)\]\nfine", prompt)
        return f"[[{found[1] if found else 'A'}]]"

    figures = primacy.audit(data, judge, judge=True).judge
    assert (figures.winner_as_shipped, figures.winner_corrected) == ("response_a", "response_b")
    assert figures.first_slot_win_rate.value == pytest.approx(5 / 6)
    assert [candidate.corrected.value for candidate in figures.candidates] == pytest.approx([1 / 3, 2 / 3])


def test_a_judge_of_three_may_tie_and_is_asked_in_the_shipped_order():
    data = [{"prompt": f"q{n}", "responses": ["x", "y", "z"], "winner": "tie"} for n in range(12)]
    result = primacy.audit(data, lambda prompt: "D", judge=True, options="responses", gold="winner")
    assert (result.accuracy.value, result.judge.shipped_items, result.failed_share) == (1, 12, 0)


def test_an_async_function_runs_inside_a_running_loop():
    async def model(prompt):
        await asyncio.sleep(0)
        return first(prompt)

    async def cell():
        return audit(model, 12, repeats=1)

    assert asyncio.run(cell()).statuses == {"ok": 24}


def test_unread_replies_are_warned_of_and_fail_a_gate():
    result = audit(lambda prompt: "no idea" if "more" in prompt else right(prompt))
    assert "gave no answer" in repr(result).split(".")[0]
    assert "no usable answer" in result.gate(max_flip_rate=1)[0]


def test_a_dry_run_asks_and_writes_nothing(tmp_path):
    calls = []
    planned = audit(calls.append, repeats=2, dry_run=True)
    assert (planned.calls, planned.items, calls, list(tmp_path.iterdir())) == (480, 120, [], [])
    assert sorted(shown(planned.prompt)) == sorted(LABELS)
    assert 1 / 3 < planned.detectable_share < 0.5


def test_a_result_converts_and_displays(tmp_path):
    result = audit(first, 12, repeats=1)
    assert result.to_dict() == json.loads((result.folder / "summary.json").read_text())
    assert result.to_frame()["chosen_slot"].tolist() == [1] * 24
    assert "biased towards the first third" in result._repr_html_()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"orders": 0}, "--orders is 0"),
        ({"design": "latin"}, "'balanced' or 'paper'"),
        ({"tempalte": "x"}, "no setting 'tempalte'"),
        ({"template": "missing.j2"}, "does not exist"),
        ({"dtype": "float16"}, "--dtype does not apply to a function"),
        ({"ties": True}, "--judge"),
        ({"orders": 10**9}, "trials"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(primacy.InputError, match=message):
        audit(first, **settings)
