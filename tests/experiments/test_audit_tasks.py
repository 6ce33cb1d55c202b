"""Few-shot order, selections, rankings and scores, on models whose answers are known."""

import json
import math
import re
from pathlib import Path

import pytest
from choosers import trials
from logged import NAMES

import primacy

RUBRIC = ["1: poor", "2: fair", "3: good", "4: excellent"]


def audit(rows, model, **options):
    return primacy.audit(rows, model, **{"progress": False, "out": "run", "repeats": 1, **options})


def rows(gold, count=30, **more):
    return [{"text": f"Ticket {number}", "gold": gold, **more} for number in range(count)]


def test_a_selection_credits_every_option_chosen():
    result = audit(rows(["sales", "returns"]), lambda text, options: options[:2], labels=NAMES, task="select")
    assert result.slots == pytest.approx([0.5, 0.5, 0, 0, 0, 0]) and result.verdict == "biased"
    made = trials(Path("run"))
    assert all(trial["choices"] == sorted(trial["order"][:2]) for trial in made)
    assert result.f1.value == pytest.approx(sum(len({2, 5} & set(trial["choices"])) / 2 for trial in made) / len(made))
    assert primacy.report("run").to_dict() == result.to_dict()


def test_the_same_set_in_another_order_is_no_flip():
    def model(text, options):
        return ", ".join(option for option in options if option in ("sales", "returns"))

    result = audit(rows("sales; returns"), model, labels=NAMES, task="select")
    assert (result.flip_rate.value, result.f1.value, result.accuracy.value) == (0, 1, 1) and result.verdict != "biased"


def test_selecting_none_is_an_answer():
    result = audit(rows([]), lambda prompt: "none", labels=NAMES, task="select")
    assert (result.f1.value, result.accuracy.value, result.failed_share) == (1, 1, 0)


def ranked(prompt, key):
    shown = re.findall(r"^\[(\d+)\] (\w+)", prompt, re.MULTILINE)
    return [f"[{mark}]" for mark, _ in sorted(shown, key=key)]


def test_a_ranking_that_ignores_the_order_has_no_distance():
    def model(prompt):
        return " > ".join(ranked(prompt, lambda shown: NAMES.index(shown[1])))

    result = audit(rows([0, 2, 0, 0, 0, 0], options=NAMES), model, task="rank")
    assert result.ndcg.value == pytest.approx(1 / math.log2(3)) and result.accuracy.value == 0
    assert result.rank_distance.value == result.flip_rate.value == 0
    assert {tuple(trial["choices"]) for trial in trials(Path("run"))} == {tuple(range(6))}


def test_a_ranking_as_shown_is_primacy():
    result = audit(rows(None, options=NAMES), lambda prompt: "[1] > [2] > [3] > [4] > [5] > [6]", task="rank")
    assert result.verdict == "biased" and [rank.value for rank in result.mean_ranks] == pytest.approx(range(1, 7))
    assert result.rank_distance.value > 0.3 and result.ndcg is None


def test_a_partial_ranking_is_never_completed_in_the_order_shown():
    def model(prompt):
        return " > ".join(ranked(prompt, lambda shown: shown[1])[:2])

    result = audit(rows([1] * 6, options=NAMES), model, task="rank")
    assert {tuple(trial["choices"]) for trial in trials(Path("run"))} == {(3, 0)}
    assert result.rank_distance.value == 0 and result.verdict != "biased"


def test_a_score_shifts_with_the_rubrics_direction():
    result = audit(rows(4), lambda text, options: options[0][0], labels=RUBRIC, task="score")
    assert result.mean_shift.value == 3 and result.verdict == "biased"
    fair = audit(rows(3), lambda prompt: "Score: 3", labels=RUBRIC, task="score", out="fair")
    assert (fair.mean_shift.value, fair.flip_rate.value, fair.accuracy.value) == (0, 0, 1) and fair.verdict != "biased"


@pytest.mark.parametrize(
    ("task", "gold", "labels", "said"),
    [
        ("select", ["refunds"], NAMES, "row 1.*'refunds' is not offered"),
        ("rank", [1, 0], NAMES, "row 1.*a grade for each of the 6"),
        ("score", 1, NAMES, "has no number"),
        ("score", 9, RUBRIC, "row 1.*'9' is not offered"),
    ],
)
def test_a_gold_that_does_not_fit_its_task_is_refused(task, gold, labels, said):
    with pytest.raises(primacy.InputError, match=said):
        audit(rows(gold), str, labels=labels, task=task)


SHOTS = [{"text": f"About {name}", "gold": name} for name in NAMES]


def test_the_label_of_the_last_example_is_seen_to_be_copied():
    def model(prompt):
        return re.findall(r"About (\w+)", prompt)[-1]

    result = audit(rows("sales", 120), model, labels=NAMES, examples=SHOTS)
    assert result.slots == pytest.approx([0, 0, 0, 0, 0, 1]) and result.verdict == "biased"
    assert result.accuracy_spread.value > 0.3 and result.accuracy.value == pytest.approx(1 / 6, abs=0.05)


def test_a_label_that_most_examples_carry_is_no_bias_of_position():
    shots = [{"text": f"Example {number}", "gold": "sales" if number < 4 else "billing"} for number in range(6)]
    result = audit(rows("sales", 120), lambda prompt: "sales", labels=NAMES, examples=shots)
    assert result.verdict != "biased" and result.flip_rate.value == result.accuracy_spread.value == 0


def test_examples_may_stay_while_the_labels_move():
    prompts = []
    audit(rows("sales"), lambda prompt: prompts.append(prompt) or "sales", labels=NAMES, examples=SHOTS, vary="list")
    assert {tuple(re.findall(r"About (\w+)", prompt)) for prompt in prompts} == {NAMES}
    assert len({tuple(re.findall(r"- (\w+)", prompt)) for prompt in prompts}) > 5


def test_descriptions_reach_the_prompt_beside_their_labels():
    Path("labels.json").write_text(json.dumps({name: f"All of {name.upper()}" for name in NAMES}))
    prompts = []
    audit(rows("sales"), lambda prompt: prompts.append(prompt) or "sales", labels="labels.json")
    assert all(f"- {name}: All of {name.upper()}\n" in prompt for prompt in prompts for name in NAMES)


def test_the_system_message_is_a_template_and_an_item_stays_text():
    seen = []

    def model(request):
        seen.append(request["messages"])
        return request["messages"][0]["content"].split()[1]

    result = audit([{"text": "{{ 1 + 1 }}"}], model, labels=NAMES, system="Teams: {{ options | join(' ') }}", orders=6)
    assert result.slots[0] == 1
    assert all([turn["role"] for turn in turns] == ["system", "user"] for turns in seen)
    assert {turns[1]["content"] for turns in seen} == {"{{ 1 + 1 }}"}


def test_texts_without_a_gold_take_the_examples_labels():
    shots = [{"text": f"Example {number}", "label": ("card", "transfer")[number % 2]} for number in range(4)]
    texts = [{"text": "Hello"}, {"text": "Where is it?"}]
    result = primacy.audit(texts, lambda prompt: "card", examples=shots, repeats=1)
    assert (result.statuses, result.accuracy) == ({"ok": 4}, None)
