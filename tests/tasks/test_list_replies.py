"""Replies that select, rank, score, or call a tool."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from primacy.tasks.prompt import Prompt
from primacy.tasks.replies import Reader

NAMES = ("card", "card fee", "refund", "terms and conditions")
TEXT = "- card\n- card fee\n- refund\n- terms and conditions"
SELECT = Prompt(text=TEXT, options=NAMES, answers=NAMES, form="options")
RANK = Prompt(text=TEXT, options=NAMES, answers=("1", "2", "3", "4"), kind="number", form="ranking")
LEVELS = ("1: poor", "2: weak", "3: fair", "4: good", "5: excellent")
SCORE = Prompt(text=TEXT, options=LEVELS, answers=tuple("12345"), kind="number", form="level")
TOOLS = Prompt(text=TEXT, options=("search", "search_news"), answers=("search", "search_news"), form="tool")


@pytest.mark.parametrize(
    ("reply", "choices"),
    [
        ("refund, card fee", (1, 2)),
        ("terms and conditions", (3,)),
        ("refund, terms and conditions", (2, 3)),
        ('["Refund", "card"]', (0, 2)),
        ('{"why": "no card here", "intents": ["refund"]}', (2,)),
        ("- card\n- refund", (0, 2)),
        ("<think>card? card fee?</think>refund", (2,)),
        ("It is not about a card.\nIntents: refund", (2,)),
        ("None.", ()),
        ("[]", ()),
        ("It is refund, not card.", None),
        ("I cannot tell.", None),
    ],
)
def test_a_selection_is_read_or_left_unread(reply, choices):
    assert Reader().read(reply, SELECT).choices == choices


@pytest.mark.parametrize(
    ("reply", "choices"),
    [
        ("[3] > [1] > [2] > [4]", (2, 0, 1, 3)),
        ("[3] > [1]", (2, 0)),
        ("[3] > [3] > [9] > [1]", (2, 0)),
        ("[3, 1, 2]", (2, 0, 1)),
        ('```json\n{"ranking": [4, 2]}\n```', (3, 1)),
        ("3, 1, 4, 2", (2, 0, 3, 1)),
        ("1. Passage 3\n2. Passage 1", (2, 0)),
        ("1. [3] - it names the fee\n2. [1] - it is close", (2, 0)),
        ("[1] is vague and [2] is off the point.\n\nRanking: [4] > [3]", (3, 2)),
        ("<think>[1] > [2]</think>[2] > [1]", (1, 0)),
        ("[1] is vague, [2] is off the point, and [3] is good.", None),
        ("[3] > [1] = [2]", None),
    ],
)
def test_a_ranking_is_read_as_far_as_it_goes(reply, choices):
    answer = Reader().read(reply, RANK)
    assert (answer.choices, answer.choice) == (choices, choices and choices[0])


@given(st.permutations(range(4)), st.integers(2, 4), st.sampled_from([" > ", ", ", "\n", " -> "]), st.booleans())
def test_any_ranking_in_a_usual_format_is_read_back(ranking, kept, between, as_json):
    marks = [option + 1 for option in ranking[:kept]]
    reply = json.dumps(marks) if as_json else between.join(f"[{mark}]" for mark in marks)
    assert Reader().read(reply, RANK).choices == tuple(ranking[:kept])


@pytest.mark.parametrize(
    ("reply", "score", "read"),
    [
        ("4", 4, "exact"),
        ("4/5", 4, "exact"),
        ("4.0", 4, "exact"),
        ('{"reason": "It is not a 5.", "score": 4}', 4, "exact"),
        ("It makes 2 errors, so it is not excellent.\n\n**Score:** 3 out of 5", 3, "stated"),
        ("Score: 2\nIt misses 3 points.", 2, "stated"),
        ("Clarity score: 5. Accuracy score: 1. Overall score: 3", 3, "stated"),
        ("It is sound. Rating: [[5]]", 5, "stated"),
        ("Feedback: 1 fact is wrong. [RESULT] 2", 2, "stated"),
        ("Score: 3.5", None, None),
        ("Score: 3 or 4", None, None),
        ("Score: 8/10", None, None),
    ],
)
def test_a_score_is_read_and_its_scale_is_not(reply, score, read):
    answer = Reader().read(reply, SCORE)
    assert (answer.choice, answer.read) == (score and score - 1, read)


@given(st.text(), st.sampled_from([SELECT, RANK, SCORE, TOOLS]))
def test_no_reply_breaks_the_reader(reply, prompt):
    choices = Reader().read(reply, prompt).choices or ()
    assert len(set(choices)) == len(choices) and set(choices) <= set(range(4))


@pytest.mark.parametrize(
    ("reply", "status", "choice"),
    [
        ('<tool_call>\n{"name": "search_news", "arguments": {"q": "search"}}\n</tool_call>', "ok", 1),
        ("<function=search>{}</function>", "ok", 0),
        ('{"name": "weather"}', "unparsed", None),
        ("I could search for that, if you tell me more.", "tie", None),
    ],
)
def test_only_a_call_picks_a_tool(reply, status, choice):
    answer = Reader().read(reply, TOOLS)
    assert (answer.status, answer.choice) == (status, choice)
