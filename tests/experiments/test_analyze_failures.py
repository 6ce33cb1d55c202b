"""What must never pass for evidence in a table: a failed call's fallback, another model's rows, or a repeated text."""

import random

import pytest

from primacy.errors import InputError
from primacy.experiments.analyze.run import read_log
from primacy.experiments.audit.summary import summarise

LABELS = ["refund", "delivery", "other"]


def fair_log(failed, answered, items=150):
    """A model that is always right, in a script that logs the first option when 40% of its calls fail."""
    rng = random.Random(0)
    for item in range(items):
        gold = rng.choice(LABELS)
        for _ in range(2):
            order, fails = rng.sample(LABELS, 3), rng.random() < 0.4
            yield {"item": item, "order": order, "choice": order[0] if fails else gold} | (
                failed if fails else answered
            )


def statuses(run):
    return [record.status for record in run.records]


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("own", [False, True])
def test_a_fallback_choice_is_a_failure_and_is_counted(numbered, own):
    rows = list(fair_log({"status": "error"}, {"status": "ok"}))
    rows = [row | {"showing": line % 2} for line, row in enumerate(rows)] if own else rows
    for row in rows if numbered else ():
        row |= {"order": [LABELS.index(name) for name in row["order"]], "choice": LABELS.index(row["choice"])}
    failed, summary = sum(row["status"] == "error" for row in rows), summarise(read_log(rows))
    assert (summary.verdict, summary.flip_rate.value) == ("inconclusive", 0)
    assert summary.statuses == {"error": failed, "ok": 300 - failed}
    assert any(note.startswith(f"{failed} trials have a choice") for note in summary.notes)


@pytest.mark.parametrize(
    ("failed", "answered", "status"),
    [
        ({"Status": "TIMEOUT"}, {"Status": "Success"}, "error"),
        ({"status_code": 503}, {"status_code": 200}, "error"),
        ({"status": "parse_error"}, {"status": ""}, "unparsed"),
        ({"finish_reason": "length"}, {"finish_reason": "stop"}, "cut_off"),
        ({"stop_reason": "refusal"}, {"stop_reason": "end_turn"}, "refused"),
        ({"error": "Connection reset"}, {}, "error"),
        ({"error": "Connection reset"}, {"error": "None"}, "error"),
        ({"success": False}, {"success": True}, "error"),
        ({"choice": "ERROR"}, {}, "error"),
        ({"status": "error", "choice": "n/a"}, {}, "error"),
    ],
)
def test_the_usual_ways_to_log_a_failure(failed, answered, status):
    expected = [row["truth"] for row in fair_log({"truth": status}, {"truth": "ok"}, items=20)]
    assert statuses(read_log(list(fair_log(failed, answered, items=20)))) == expected


def test_an_error_that_json_first_names_late_is_seen():
    rows = list(fair_log({}, {}))
    rows[-1]["error"] = "Timed out"
    assert statuses(read_log(rows)) == ["ok"] * 299 + ["error"]


def test_an_unknown_status_is_refused_until_the_answers_are_named():
    rows = [{"item": 1, "order": "a|b", "choice": "a", "status": status} for status in ("graded", "gave up", "length")]
    with pytest.raises(InputError, match=r"row 1: .*--answered graded"):
        read_log(rows)
    assert statuses(read_log(rows, answered="graded")) == ["ok", "error", "cut_off"]
    assert statuses(read_log(rows, answered=["graded", "length"])) == ["ok", "error", "ok"]


def test_a_verdict_tables_failures_are_those_of_the_row_or_of_one_order():
    more = [{}, {"status": "error"}, {"status_swapped": "timeout"}, {"original_error": "429"}, {"original": "error"}]
    run = read_log([{"original": "A", "swapped": "A"} | cells for cells in more], verdicts="slot")
    assert statuses(run) == ["ok", "ok", "error", "error", "ok", "error", "error", "ok", "error", "ok"]


@pytest.mark.parametrize("column", ["model", "Model Name", "judge", "run"])
def test_an_always_first_and_an_always_last_model_are_never_pooled(column, tmp_path):
    rows = {
        name: [row | {"choice": row["order"][slot], column: name} for row in fair_log({}, {}, items=60)]
        for name, slot in (("eager", 0), ("late", -1))
    }
    both = rows["eager"] + rows["late"]
    with pytest.raises(InputError, match=f"--where '?{column}=eager"):
        read_log(both)
    assert [summarise(read_log(both, where={column: name})).effects for name in rows] == [["primacy"], ["recency"]]
    for name in rows:
        (tmp_path / f"{name}.csv").write_text(f"item,order,choice,{column}\n1,a|b,a,{name}\n")
    with pytest.raises(InputError, match="one verdict cannot speak for them all"):
        read_log(tmp_path.iterdir())
    with pytest.raises(InputError, match="one verdict cannot speak for them all"):
        read_log([{"original": "first", "swapped": "first", column: name} for name in rows])


def test_numbered_runs_are_repeats():
    run = read_log([{"item": 1, "order": "a|b", "choice": "a", "run": number} for number in (1, 2)])
    assert [record.repeat for record in run.records] == [0, 1]


def items_in(cells, **keywords):
    rows = [
        {"item": item, "order": order, "choice": "a", "reply": f"In {order}, I say a", "took": 0.5 + item} | more
        for item, more in enumerate(cells)
        for order in ("a|b", "b|a")
    ]
    return summarise(read_log(rows, **keywords)).items


def test_items_are_one_only_where_all_their_content_is_the_same():
    assert items_in([{"text": text, "ticket": f"T-{number}"} for number, text in enumerate("xxyy")]) == 2
    assert items_in([{"question": "Is it so?", "passage": passage} for passage in ("It is", "It is", "No")]) == 2
    assert items_in([{"question": "What is shown?", "image": f"img/{number}.png"} for number in range(3)]) == 3
    assert items_in([{"instruction": "Pick the intent."}] * 3) == 3


def test_a_judges_question_is_not_its_pair():
    assert items_in([{"question": text} for text in "xxyy"], judge=True) == 4
    pairs = [{"question": "Why?", "output_1": "So", "output_2": other} for other in ("Thus", "Thus", "Hence")]
    assert items_in(pairs, judge=True) == 2
    assert summarise(read_log([pair | {"original": "first", "swapped": "first"} for pair in pairs])).items == 2


def test_an_id_that_two_texts_share_is_refused_but_a_prompt_may_hold_the_order():
    rows = [{"item": 1, "order": order, "choice": "a", "input": f"Pick from {order}"} for order in ("a|b", "b|a")]
    assert len(read_log(rows).items) == 1
    with pytest.raises(InputError, match="row 3: item '1' has the text"):
        read_log([*rows, rows[0] | {"input": "Another question"}])
