"""Free replies against accepted answers. The cases are model-written and model-labelled."""

# ruff: noqa: RUF001
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from primacy.data.questions import Question
from primacy.tasks.grading import Grader
from primacy.tasks.prompt import Answer

GOLD = "Bako is a town on a hill. Bako was founded by Lumi."
OTHERS = ("Dera is a town by a lake. Dera was founded by Tosa.", "Fini is a town at a ford. Fini was founded by Vemo.")

CASES = [  # accepted answer, reply, right
    ("Paris", "Sure! Based on the passages:\n\n**Paris**", True),
    ("Paris", "<think>Paris, or Lyon?</think>Lyon", False),
    ("Paris", '```json\n{"answer": "Paris"}\n```', True),
    ("Paris", "Passage 1 mentions Paris, and passage 2 Lyon.\nFinal answer: Lyon", False),
    ("Lyon", "Passage 1 mentions Paris, and passage 2 Lyon.\nFinal answer: Lyon", True),
    ("3.5", "It weighs 3.55 kg.", False),
    ("1,000", "About 1000 people.", True),
    ("C", "It is written in C++.", False),
    ("C#", "The language is C#.", True),
    ("12", "It fell to −12 degrees.", False),
    ("1945", "The war ran 1939-1945.", True),
    ("The Beatles", "beatles", True),
    ("Beyoncé", "Beyoncé's album", True),
    ("U.S.", "In the US.", True),
    ("US", "The passages do not tell us.", False),
    ("北京", "中国的首都是北京。", True),
    ("Москва", "Столица — москва.", True),
    ("서울", "수도는 서울입니다.", True),
    ("กรุงเทพ", "เมืองหลวงคือกรุงเทพครับ", True),
    ("राम", "रामायण", False),
    ("yes", "Yes, both are American.", True),
    ("no", "There is no information on that in the passages.", False),
    ("3", "According to Passage 3, there are seven.", False),
    ("vitamin A", "It is rich in vitamin C.", False),
    ("Jean-Paul Sartre", "Jean Paul Sartre wrote it.", True),
    ("42", "４２", True),
    ("5", "25", False),
    ("-5", "5", False),
    ("5", "-5", False),
    ("-5", "It is −5.", True),
    ("no", "I do not know", False),
    ("US", "Russia", False),
    ("2", "It has 7 moons [2].", False),
    ("Oslo", "An Oslo-based firm", True),
    ("1987", "In 1987.[3]", True),
    ("1987", "建于1987年", True),
    ("Don", "I don't know", False),
    ("$5", "€5", False),
    ("$5", "5 dollars", True),
    ("5", "It is .5", False),
    ("Paris", "It is not Paris.", False),
    ("Paris", "The answer is in passage 3. It is Paris.", True),
    ("Paris", "The answer is as follows:\n\nParis", True),
    ("Paris", "**Answer:**\nParis", True),
    ("Paris", "Here is my answer:\nParis", True),
    ("Paris", "Answer: Lyon. Paris is a distractor.", False),
    ("Rowling", "The answer is J. K. Rowling.", True),
    ("Zoë", '{"why": "Ann", "answer": "Zo\\u00eb"}', True),
    ("7", "So \\boxed{7}, and not 8", True),
    ("no", "No, they are not.", True),
    ("2", "1. Read the passages\n2. Count\nThere are 7.", False),
]


def grade(reply, answer="Lumi", status="ok", **settings):
    question = Question(id="0", text="Who founded Bako?", answers=(answer,), gold=GOLD, others=OTHERS)
    return tuple(Grader(question, OTHERS, **settings).grade(Answer(status=status, reply=reply)))


@pytest.mark.parametrize(("answer", "reply", "right"), CASES)
def test_a_reply_is_right_if_it_gives_the_answer_as_whole_words(answer, reply, right):
    assert grade(reply, answer)[:2] == ("ok", right)


@pytest.mark.parametrize(
    ("reply", "status", "wanted"),
    [
        ("Lumi", "ok", ("ok", True, "exact")),
        ("Tosa\nThat is what it says.", "ok", ("ok", False, "exact")),
        ("Lumi\nTosa\nVemo", "ok", ("ok", False, "inferred")),
        ("So far the answer is Tosa. But wait.\nLumi", "ok", ("ok", True, "inferred")),
        (f"Answer: Tosa\n{GOLD}\n{OTHERS[0]}", "ok", ("ok", False, "stated")),
        ("Answer: The passages tell of three towns. It was Lumi.", "ok", ("ok", True, "stated")),
        ("Lumi\n\nQuestion: Who founded Dera?\nAnswer: To", "cut_off", ("ok", True, "exact")),
        ("It was founded by Lumi. I hope that helps.", "ok", ("ok", True, "stated")),
        (f"The passage says: {GOLD}", "ok", ("ok", True, "stated")),
        (f"{GOLD}\nI cannot tell.", "ok", ("ok", False, "inferred")),
        ("It could be Lumi. It could be Tosa.", "ok", ("ok", False, "inferred")),
        (f"Passage 1: {GOLD}\nPassage 2: {OTHERS[0]}", "ok", ("unparsed", None, None)),
        (f"Passage 1: {GOLD}\nPassage 2: Dera is", "cut_off", ("cut_off", None, None)),
        ("", "ok", ("unparsed", None, None)),
        ("<think>It is Lumi", "ok", ("cut_off", None, None)),
        ("Let me look at", "cut_off", ("cut_off", None, None)),
        ("Answer: Lu", "cut_off", ("cut_off", None, None)),
        ("Answer: Lumi\nThat is becau", "cut_off", ("ok", True, "stated")),
        ("Lumi", "refused", ("refused", None, None)),
    ],
)
def test_how_a_reply_was_read(reply, status, wanted):
    assert grade(reply, status=status) == wanted


def test_replies_that_were_labelled_without_sight_of_the_grader():
    for case in map(json.loads, Path(__file__).with_name("fresh_free_text.jsonl").read_text("utf-8").splitlines()):
        answers, others = tuple(case["answers"]), tuple(case["others"])
        question = Question(id="0", text=case["question"], answers=answers, gold=case["gold"], others=others)
        assert Grader(question, others).grade(Answer(status="ok", reply=case["reply"])).right in case["right"], case


def test_a_local_models_rambling_is_a_wrong_answer_that_proves_nothing():
    assert grade("The town is a place where", status="cut_off", local=True) == ("ok", False, "inferred")


@given(
    st.sampled_from(["Lumi", "Tosa", "Nobody"]),
    st.permutations([GOLD, *OTHERS]),
    st.sampled_from([0, 2, 3]),
    st.sampled_from(
        ["", "Sure!\n", "Here is what I found:\n\n", "<think>Lumi or Tosa?</think>", "Who founded Bako?\n"]
    ),
    st.sampled_from(["{}", "**{}**.", "Answer: {}", "It was {}.", '```json\n{{"answer": "{}"}}\n```', "- {} [1]"]),
)
def test_neither_the_format_nor_what_is_recited_changes_a_grade(name, passages, recited, lead, form):
    quoted = "".join(f"Passage {number}: {passage}\n" for number, passage in enumerate(passages[:recited], 1))
    assert grade(lead + quoted + form.format(name))[:2] == ("ok", name == "Lumi")


@given(st.text(' \n.:*"{}[]<>-1aA\u5317', max_size=40), st.sampled_from(["ok", "cut_off"]))
def test_any_text_is_graded_and_is_right_only_with_the_answer(reply, status):
    assert grade(reply, "Lumivara", status)[1] in (None, False)
