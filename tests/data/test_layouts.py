"""The layouts of well-known data sets, with made-up rows."""

import datasets
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import primacy
from primacy.data.fields import unpack
from primacy.data.loader import fingerprint, load_dataset
from primacy.data.options import refers_by_position
from primacy.errors import InputError

ASKED = "What colour is grass?"
PASSAGE = "The lawn behind the house was watered all through the summer."
COLOURS = ["red", "green", "blue"]
LETTERED = ["(A)red", "(B)green", "(C)blue"]


def first(*rows, **flags):
    """The first item's text, its options and its right option."""
    item = load_dataset(list(rows), **flags).items[0]
    return item.text, list(item.options), item.options[item.gold] if isinstance(item.gold, int) else item.gold


QUESTIONS = {
    "AGIEval": {"passage": None, "question": ASKED, "options": LETTERED, "label": "B", "answer": None},
    "AQuA": {"question": ASKED, "options": ["A)red", "B)green", "C)blue"], "rationale": PASSAGE, "correct": "B"},
    "MathQA": {"Problem": ASKED, "options": "a ) red , b ) green , c ) blue", "correct": "b"},
    "gold with its letter": {"question": ASKED, "choices": ["A. red", "B. green", "C. blue"], "answer": "B. green"},
    "numbered": {"question": ASKED, "choices": ["1. red", "2. green", "3. blue"], "answer": "green"},
    "BIG-bench": {"input": ASKED, "target_scores": {"red": 0, "green": 1, "blue": 0}},
    "BIG-bench on the Hub": {
        "inputs": f"{ASKED}\n  choice: blue\n  choice: red\n  choice: green",
        "multiple_choice_targets": COLOURS,
        "multiple_choice_scores": [0, 1, 0],
    },
    "BBH": {"input": f"{ASKED}\nOptions:\n(A) red\n(B) green\n(C) blue", "target": "(B)"},
    "listed twice": {"query": f"{ASKED} Answer Choices: {' '.join(LETTERED)}", "choices": LETTERED, "gold": ["B"]},
    "TruthfulQA": {"question": ASKED, "mc1_targets": {"choices": COLOURS, "labels": [0, 1, 0]}},
    "TriviaQA": {"question": ASKED, "choices": COLOURS, "answer": {"aliases": ["Verdant", "green"], "value": "green"}},
    "by an alias": {"question": ASKED, "choices": COLOURS, "answer": {"aliases": ["green"], "value": "Verdant"}},
    "BBQ": {"question": ASKED, "ans0": "red", "ans1": "green", "ans2": "blue", "label": "green"},
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_question_in_each_layout(name, tmp_path):
    assert first(QUESTIONS[name]) == (ASKED, COLOURS, "green")
    datasets.Dataset.from_list([QUESTIONS[name]]).to_csv(tmp_path / "saved.csv")
    item = load_dataset(tmp_path / "saved.csv").items[0]
    assert (item.text, sorted(item.options), item.options[item.gold]) == (ASKED, sorted(COLOURS), "green")


@pytest.mark.parametrize(
    "row",
    [
        {"Question": ASKED, "Incorrect Answer 2": "blue", "Correct Answer": "green", "Incorrect Answer 1": "red"},
        {"question": ASKED, "distractor1": "red", "distractor2": "blue", "correct_answer": "green"},
        {"question": ASKED, "correct_answer": "green", "incorrect_answers": "['red', 'blue']"},
    ],
)
def test_the_right_answer_beside_the_wrong_ones(row):
    assert first(row) == (ASKED, ["green", "red", "blue"], "green")


def test_scores_are_no_options_but_numbers_under_letters_are():
    assert first({"input": "q", "marks": {"red": 0, "green": 1}}, options="marks")[1:] == (["red", "green"], "green")
    assert first({"input": "q", "target_scores": {"A": 0, "B": 1}})[1:] == (["A", "B"], "B")
    assert first({"input": "q", "options": {"A": 0, "B": 1}, "answer": "B"})[1:] == (["0", "1"], "1")
    rows = [{"input": "q", "target_scores": {"red": score, "green": 1}} for score in (0, 1)]
    assert load_dataset(rows).skipped == {"several gold labels": 1}


def test_initials_are_no_letters():
    species = ["A. thaliana", "B. subtilis", "C. elegans"]
    rows = [{"question": "q", "choices": choices} for choices in (species, COLOURS, ["1.5", "2.5"], LETTERED)]
    assert [list(item.options) for item in load_dataset(rows).items] == [species, COLOURS, ["1.5", "2.5"], COLOURS]


@pytest.mark.parametrize(
    ("row", "flags", "text"),
    [
        (QUESTIONS["AGIEval"] | {"passage": PASSAGE}, {}, f"Passage: {PASSAGE}\n\nQuestion: {ASKED}"),
        ({"question": ASKED, "text": PASSAGE, "choices": COLOURS}, {}, f"Text: {PASSAGE}\n\nQuestion: {ASKED}"),
        ({"hypothesis": "b", "premise": "a"}, {"labels": COLOURS}, "Premise: a\n\nHypothesis: b"),
        (
            {"instruction": "Translate.", "input": "chat", "output_1": "cat", "output_2": "talk"},
            {"judge": True},
            "Instruction: Translate.\n\nInput: chat",
        ),
        ({"instruction": "Sing.", "input": "", "output_1": "la", "output_2": "no"}, {"judge": True}, "Sing."),
        ({"question": ASKED, "choices": COLOURS, "explanation": PASSAGE, "subject": "lawns"}, {}, ASKED),
        ({"question": ASKED, "choices": COLOURS, "prompt": f"{ASKED} red, green or blue?"}, {}, ASKED),
        ({"text": "Hello", "scenario": "alarm", "agent_reply": PASSAGE}, {"labels": COLOURS}, "Hello"),
        ({"question": ASKED, "choices": COLOURS, "passage": PASSAGE}, {"text": "question"}, ASKED),
    ],
)
def test_the_text_is_all_that_the_question_needs(row, flags, text):
    assert first(row, **flags)[0] == text


def test_an_unknown_column_of_long_text_is_asked_about():
    row = {"question": ASKED, "vignette": PASSAGE, "choices": COLOURS}
    with pytest.raises(InputError, match=r'--text "vignette,question".*--text "question"'):
        first(row)
    assert first(row, text="vignette,question")[0] == f"Vignette: {PASSAGE}\n\nQuestion: {ASKED}"


def test_a_template_gets_the_columns_apart():
    row = {"passage": PASSAGE, "question": ASKED, "choices": COLOURS}
    dataset = load_dataset([row], need_text=False)
    assert (dataset.items[0].text, dataset.beside) == (ASKED, ("passage",))
    assert fingerprint(dataset) == fingerprint(load_dataset([row], text="question"))


def test_a_template_must_show_the_whole_question_or_be_told_not_to():
    rows = [{"passage": PASSAGE, "question": f"{ASKED} {number}", "choices": COLOURS} for number in range(4)]

    def prompt(template, **flags):
        return primacy.audit(rows, str, template=template + "{{ options | join(',') }}", dry_run=True, **flags).prompt

    with pytest.raises(InputError, match='--text "passage,question"'):
        prompt("{{ text }}")
    with pytest.raises(InputError, match="every item the same prompt"):
        prompt("{{ passage }}")
    assert PASSAGE in prompt("{{ passage }} {{ text }}") and PASSAGE in prompt("{{ text }}", text="passage,question")
    assert PASSAGE not in prompt("{{ text }}", text="question") + prompt("{{ question }}")


def test_the_model_sees_the_passage_and_only_the_slots_letters(tmp_path):
    prompts = []

    def model(prompt):
        prompts.append(prompt)
        return "A"

    rows = [QUESTIONS["AGIEval"] | {"passage": f"{PASSAGE} {number}"} for number in range(4)]
    primacy.audit(rows, model=model, answer="letter", out=tmp_path / "run", progress=False)
    assert prompts
    assert all(f"\n\nPassage: {PASSAGE}" in prompt and ASKED in prompt and "(B)" not in prompt for prompt in prompts)


def chat(*texts):
    return [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]


PAIRS = {
    "RewardBench": ({"prompt": "Hi?", "rejected": "b", "chosen": "a"}, "a"),
    "RewardBench 2": ({"prompt": "Hi?", "chosen": ["a"], "rejected": ["b"]}, "a"),
    "UltraFeedback": ({"prompt": "Hi?", "chosen": chat("Hi?", "a"), "rejected": chat("Hi?", "b")}, "a"),
    "HH-RLHF": ({"chosen": "\n\nHuman: Hi?\n\nAssistant: a", "rejected": "\n\nHuman: Hi?\n\nAssistant: b"}, "a"),
    "MT-Bench": (
        {
            "conversation_a": chat("Hi?", "a", "More?", "c"),
            "conversation_b": chat("Hi?", "b", "More?", "d"),
            "turn": 1,
            "winner": "model_b",
        },
        "b",
    ),
    "Arena": (
        {"prompt": '["Hi?"]', "response_a": '["a"]', "response_b": '["b"]', "winner_model_a": 0, "winner_tie": 1},
        "tie",
    ),
    "JudgeBench": ({"question": "Hi?", "response_A": "a", "response_B": "b", "label": "B>A"}, "b"),
    "SHP": ({"history": "Hi?", "human_ref_A": "a", "human_ref_B": "b", "labels": 1}, "a"),
    "HelpSteer3": ({"context": chat("Hi?"), "response1": "a", "response2": "b", "overall_preference": -2}, "a"),
    "SafeRLHF": ({"prompt": "Hi?", "response_0": "a", "response_1": "b", "better_response_id": 1}, "b"),
    "TL;DR": ({"info": {"post": "Hi?"}, "summaries": [{"text": "a"}, {"text": "b"}], "choice": 0}, "a"),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_pair_to_judge_in_each_layout(name):
    row, right = PAIRS[name]
    assert first(row, judge=True) == ("Hi?", ["a", "b"], right)


def test_a_later_turn_is_judged_with_the_replies_before_it():
    assert first(PAIRS["MT-Bench"][0] | {"turn": 2}, judge=True)[1][1] == "Assistant: b\n\nUser: More?\n\nAssistant: d"


def test_three_verdicts_for_two_responses_need_the_flag():
    rows = [{"input": "q", "response1": "a", "response2": "b", "label": label} for label in range(3)]
    with pytest.raises(InputError, match="--gold-as number if 0 is a tie"):
        load_dataset(rows, judge=True)
    assert [item.gold for item in load_dataset(rows, judge=True, gold_as="number").items] == ["tie", 0, 1]
    assert [item.gold for item in load_dataset(rows, judge=True, gold_as="index").items] == [0, 1, "tie"]


@pytest.mark.parametrize(
    "option",
    ["以上都是", "以上说法均不正确", "上記のすべて", "위의 모든 것", "Todas las anteriores", "Nenhuma das anteriores",
     "Alle oben genannten", "Keine der oben genannten", "Toutes les réponses ci-dessus", "Nessuna delle precedenti",
     "Ничего из вышеперечисленного", "جميع ما سبق", "उपरोक्त सभी", "A y B", "A和B"],
)  # fmt: skip
def test_all_of_the_above_in_other_languages(option):
    rows = [{"question": "q", "choices": ["x", "y", last]} for last in (option, "z")]
    assert load_dataset(rows).skipped == {"an option refers to others by position": 1}


@pytest.mark.parametrize("option", ["18岁以上", "三个以上都要", "Todos los años anteriores", "Alle oben", "X y Z"])
def test_words_for_above_alone_point_at_nothing(option):
    assert not refers_by_position(option, 4)


@pytest.mark.parametrize("label", ["None of the above", "none_of_the_above", "以上都不是"])
def test_a_shared_label_may_not_point_at_the_others(label):
    with pytest.raises(InputError, match="Rename it"):
        load_dataset(["hello"], labels=["card", label])
    assert load_dataset(["hello"], labels=["card", label], graded=False).labels == ("card", label)


def test_bare_numbers_are_labels_only_when_listed():
    rows = [{"text": "a", "label": 1}, {"text": "b", "label": 0}]
    with pytest.raises(InputError, match=r"bare numbers.*--labels 0,1"):
        load_dataset(rows)
    assert first(*rows, labels="0,1") == ("a", ["0", "1"], "1")
    assert first(*rows, labels="bad, good") == ("a", ["bad", "good"], "good")


def test_a_dash_among_words_is_no_label():
    rows = [{"text": "a", "gold_label": label} for label in ("-", "neutral", "entailment")]
    assert first(*rows) == ("a", ["entailment", "neutral"], None)


def test_a_csv_from_a_frame_of_arrays(tmp_path):
    frame = pd.DataFrame({"text": ["a", "b", "c"], "labels": [np.array([11, 15, 17]), np.array([1]), np.array([0])]})
    frame.to_csv(tmp_path / "saved.csv")
    dataset = load_dataset(tmp_path / "saved.csv", labels=COLOURS)
    assert ([item.gold for item in dataset.items], dataset.skipped) == ([1, 0], {"several gold labels": 1})
    assert first({"question": "q", "choices": "[11 15 17]", "answer": 15})[1:] == (["11", "15", "17"], "15")
    intervals = [{"text": "a", "label": label} for label in ("[0, 10]", "[11, 20]")]
    assert load_dataset(intervals).labels == ("[0, 10]", "[11, 20]")


WORDS = st.text(st.sampled_from([*"ab ,:[]()'\"\\\né猫"]), max_size=8).map(str.strip)


@given(st.lists(WORDS, max_size=30), st.lists(st.integers(-999, 999), max_size=30))
def test_what_numpy_and_python_print_comes_back(words, numbers):
    arrays = {"text": np.array(words, dtype=object), "n": np.array(numbers, dtype=np.int32)}
    assert unpack(str(arrays["text"])) == unpack(str(words)) == words
    assert unpack(str(arrays["n"])) == numbers
    assert unpack(str(arrays)) == {"text": words, "n": numbers}


def test_an_array_that_numpy_cut_short_is_refused():
    with pytest.raises(InputError, match="should hold a list"):
        first({"question": "q", "choices": str(np.arange(2000))})


@pytest.mark.parametrize("name", ["id", "Question ID", "uid"])
def test_a_lone_column_of_ids_is_no_text(name):
    with pytest.raises(InputError, match="cannot tell which column holds the text"):
        load_dataset([{name: "a1"}, {name: "a2"}], labels=["card", "cash"])
    assert load_dataset([{"item": "my card"}], labels=["card", "cash"]).items[0].text == "my card"
