"""A service's scores are taken at the token that gives the answer, or not at all."""

import re

import pytest
from reading import CITIES, coded

from primacy.models.hosted.openai import rescored
from primacy.tasks.replies import Reader


def scored(marked, hidden=""):
    """`^` marks the answer's token. There C is likeliest, and at every other token A is."""
    tokens = [
        {
            "token": token.replace("^", ""),
            "top_logprobs": [{"token": "C", "logprob": -0.1 if "^" in token else -9.0}, {"token": " A", "logprob": -3}],
        }
        for token in re.findall(r" ?\^?\w+|\W", hidden + marked)
    ]
    prompt = coded(CITIES)
    return rescored(Reader().read(marked.replace("^", ""), prompt), tokens, prompt)


@pytest.mark.parametrize(
    "reply",
    [
        "A good fit is ^C",
        "Is it A or C? The answer is ^C.",
        "Answer: ^C. C is in Norway, and A is not.",
        "<think>C or A</think>^C",
        '{"why": "A and C are near", "answer": "^C"}',
    ],
)
@pytest.mark.parametrize("hidden", ["", "C or A? "])
def test_scores_are_those_of_the_answers_token(reply, hidden):
    answer = scored(reply, hidden)
    assert (answer.choice, answer.logprobs) == (2, (-3, None, -0.1, None))


def test_an_answer_given_by_its_text_has_no_scores():
    answer = scored("A good fit is Oslo")
    assert (answer.choice, answer.logprobs) == (2, None)


def test_an_unread_reply_has_no_scores():
    answer = scored("A good question")
    assert (answer.status, answer.logprobs) == ("unparsed", None)
