"""The contest for a retrieval pipeline, and what it gives to ship."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
from answer_calibration import accuracy, best, dips, is_level, pipeline, questions
from contests import standings
from experiments.test_answer import logged, name_in
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import tiny

import primacy
from primacy.data.request_lists import find_lists

SHORT = questions(160, 0, passages=8)


def contest(data, model, fixes=None, **settings):
    settings = {"task": "answer", "out": "run", "progress": False, "concurrency": 1} | settings
    return primacy.fix(data, model, fixes=fixes, **settings)


def answer_in(prompt, among=slice(None)):
    town = re.search(r"town (T\d+)", prompt)[1]
    passages = re.findall(r"Town \w+ was founded by \w+", prompt)[among]
    return next((name_in(passage) for passage in passages if f" {town} " in passage), "I don't know")


def reads_the_last_two(prompt):
    return answer_in(prompt, slice(-2, None))


@pytest.mark.slow
def test_each_row_has_its_closed_form_accuracy_and_the_choice_is_near_the_best():
    result = contest(questions(600, 0), pipeline(dips, 0))
    fixes = standings(result)
    assert {"none", "top-3", "top-5", "top-10", "reversed", "edges"} <= fixes.keys()
    assert all(
        abs(fix.accuracy.value - accuracy(name, dips)) < 0.07 for name, fix in fixes.items() if "vote" not in name
    )
    assert accuracy(result.recommended, dips) > best(dips) - 0.02 > accuracy("none", dips)
    assert fixes["top-3"].accuracy.value < fixes["none"].accuracy.value and fixes["top-3"].cost < 0.3


@pytest.mark.slow
def test_a_pipeline_that_is_best_is_told_so_and_ships_unchanged():
    result = contest(SHORT, pipeline(is_level, 0, anew=True))
    assert result.recommendation.startswith("Keep your own order")
    assert primacy.load_fix("run").arrange("Who?", iter("abc")) == ["a", "b", "c"]


def test_fewer_passages_are_chosen_for_a_model_that_ignores_their_order():
    result = contest(SHORT, lambda prompt: answer_in(prompt) if prompt.count("Passage ") < 6 else "Unknown")
    assert (result.recommended, standings(result)["none"].flip_rate.value) == ("top-5", 0)


def test_the_question_on_both_sides_is_tried_with_the_leader_and_arrange_says_that_it_cannot_do_that():
    def model(prompt):
        return (
            answer_in(prompt, slice(None if prompt.startswith("Question") else 1)) * (prompt.count("Passage ") < 6)
            or "?!x"
        )

    assert contest(SHORT, model, lengths=[5]).recommended == "top-5+question-both"
    with pytest.warns(UserWarning, match="question before them too"):
        assert primacy.load_fix("run").arrange("Who?", "a b c d e f".split()) == list("abcde")  # noqa: SIM905


@pytest.mark.slow
def test_the_best_length_is_tried_with_the_question_on_both_sides_even_where_that_alone_leads():
    def model(prompt):
        is_short, number = prompt.count("Passage ") < 6, int(re.search(r"town T(\d+)", prompt)[1])
        return answer_in(prompt) if number % 10 < 1 + 6 * prompt.startswith("Question") + 3 * is_short else "Unknown"

    assert contest(questions(400, 0, passages=6), model, lengths=[5]).recommended == "top-5+question-both"


def test_a_saved_fix_keeps_its_columns_and_answers_from_one_passage():
    data = [{"q": row["question"], "hits": row["ctxs"], "answers": row["answers"]} for row in SHORT[:12]]
    contest(data, reads_the_last_two, "none", text="q", passages="hits")
    row = {"q": "Who founded town T1?", "hits": ["Town T1 was founded by Name1x0."]}
    assert primacy.load_fix("run", reads_the_last_two)(row).option == "Name1x0"


def test_a_vote_is_measured_as_it_ships_with_no_help_from_the_gold():
    """Without the gold, a family name agrees with the whole one, and the first reply stands for both."""
    data = [
        {"question": f"Who is {n}?", "answers": "Ann Lee", "ctxs": ["Lee ran.", "Ann Lee sat.", "No."]}
        for n in range(12)
    ]
    result = contest(data, lambda text, options: "Lee" if options[0] == "Lee ran." else "Ann Lee", "vote-3")
    assert standings(result)["vote-3"].accuracy.value == 0


def test_arrange_gives_the_user_s_own_objects_in_the_order_that_was_measured():
    result = contest(SHORT, reads_the_last_two, "top-5+reversed")
    passages = [{"page_content": text} for text in SHORT[0]["ctxs"]]
    fix = pickle.loads(pickle.dumps(primacy.load_fix(result.folder / "fix.json")))
    arranged = fix.arrange(SHORT[0]["question"], passages)
    assert list(map(id, arranged)) == list(map(id, passages[4::-1]))
    assert [fix.arrange("Who?", passages[:count]) for count in (0, 1, 2)] == [[], passages[:1], passages[1::-1]]
    assert fix.arrange("Who?", [(1, "a", 0.5), {"id": 2}]) == [{"id": 2}, (1, "a", 0.5)]
    found = primacy.predict(SHORT[:40], primacy.load_fix("run", reads_the_last_two), progress=False)
    assert [one.option for one in found] == [answer_in(f"{row['question']} {row['ctxs'][:2]}") for row in SHORT[:40]]


@pytest.mark.slow
def test_arrange_loads_no_model():
    model, tokenizer = tiny("llama")
    for part in (model, tokenizer):
        part.save_pretrained("model")
    contest(SHORT[:12], "model", "top-3", concurrency=None, max_tokens=2)
    script = "import primacy, sys; print(primacy.load_fix('run').arrange('?', [1, 2]), 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[1, 2] False\n"


def test_a_vote_counts_rewordings_together_and_needs_no_gold():
    def model(text, options):
        name = name_in(options[0] if options[0] == max(options) else min(options))
        return f"It is {name}." if options.index(min(options)) % 2 else name

    data = [{"question": row["question"], "ctxs": sorted(row["ctxs"], reverse=True)} for row in SHORT[:60]]
    fixes = standings(contest(data, model, "vote-3"))
    assert [fixes[name].accuracy.value for name in ("none", "vote-3")] == [0, 1]


def test_a_logged_request_is_cut_to_its_top_passages():
    def model(request):
        return answer_in(text) if (text := request["messages"][1]["content"]).count("<doc") < 4 else "Unknown"

    assert contest(list(map(logged, SHORT)), model, lengths=[3]).recommended == "top-3"
    row = SHORT[0]
    sent, shorter = ({"messages": logged(each)["messages"]} for each in (row, row | {"ctxs": row["ctxs"][:3]}))
    assert primacy.load_fix("run").rewrite(sent) == shorter
    assert "Name" not in Path("run/fix.json").read_text()


@given(
    st.sampled_from(["[{n}] {p}", "- {p}", '<d id="{n}">{p}</d>', "<d>{p}</d>"]), st.sets(st.integers(0, 4), min_size=1)
)
def test_a_shortened_request_is_the_one_that_the_application_would_have_written(form, kept):
    def request(numbers):
        listed = "\n".join(form.format(n=slot, p="word " * n + f"end{n}") for slot, n in enumerate(numbers, 1))
        return {"messages": [{"role": "user", "content": f"Read:\n{listed}\n\nWhy?"}]}

    (found,) = find_lists(request(range(5)), "answer")
    body, shorter = found.shortened(request(range(5)), sorted(kept))
    assert shorter.reordered(body, range(len(kept))[::-1]) == request(sorted(kept, reverse=True))


def test_a_dry_run_bounds_the_calls_and_never_calls_the_grader():
    planned = contest(SHORT[:40], reads_the_last_two, dry_run=True, grader=pytest.fail)
    assert 0 < contest(SHORT[:40], reads_the_last_two).spent.calls <= planned.calls
    assert json.loads(Path("run/summary.json").read_text())["baseline"] == "shipped"


@pytest.mark.parametrize(
    ("settings", "message"), [({"fixes": "edges+top-3"}, "in this order"), ({"lengths": "50"}, "over 8")]
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(primacy.InputError, match=message):
        contest(SHORT, pytest.fail, **settings)
