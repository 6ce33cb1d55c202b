"""Questions and passages in the layouts of public data sets, and what ranks the passages."""

import json
from pathlib import Path

import pytest

from primacy.data.questions import read_questions
from primacy.experiments.depth.tactics import at_the_edges

ASKED = "Where is the firm?"
TITLES, TEXTS = ["Tea", "Firm", "Rain"], ["Tea is hot.", "It is Oslo-based.", "It rained."]
TITLED = [{"title": title, "text": text} for title, text in zip(TITLES, TEXTS, strict=True)]
TRIVIA = {"value": "Christiania", "aliases": ["Oslo"], "normalized_value": "christiania", "type": "WikipediaEntity"}
LAYOUTS = {
    "DPR's results": {"answers": ["Oslo"], "ctxs": [c | {"score": "80.5", "has_answer": False} for c in TITLED]},
    "DPR's training": {
        "answers": ["Oslo"],
        "positive_ctxs": TITLED[1:2],
        "negative_ctxs": TITLED[2:],
        "hard_negative_ctxs": TITLED[:1],
    },
    "TriviaQA": {
        "answer": TRIVIA,
        "entity_pages": {"title": TITLES[:1], "wiki_context": TEXTS[:1]},
        "search_results": {"title": TITLES[1:], "description": ["", ""], "search_context": TEXTS[1:], "rank": [0, 1]},
    },
    "HotpotQA": {
        "answer": "Oslo",
        "context": [[title, [text]] for title, text in zip(TITLES, TEXTS, strict=True)],
        "supporting_facts": [["Firm", 0]],
    },
    "HotpotQA on the Hub": {
        "answer": "Oslo",
        "context": {"title": TITLES, "sentences": [[text] for text in TEXTS]},
        "supporting_facts": {"title": ["Firm"], "sent_id": [0]},
    },
    "MuSiQue": {
        "answer": "Christiania",
        "answer_aliases": ["Oslo"],
        "paragraphs": [
            {"title": c["title"], "paragraph_text": c["text"], "is_supporting": c["title"] == "Firm"} for c in TITLED
        ],
    },
    "MS MARCO": {"answers": ["Oslo"], "passages": {"is_selected": [0, 1, 0], "passage_text": TEXTS, "url": TITLES}},
    "LangChain": {"answer": "Oslo", "documents": [[{"page_content": text, "metadata": {}}, 0.5] for text in TEXTS]},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_data_sets_layout_is_read_whole(name):
    Path("rows.jsonl").write_text(2 * (json.dumps({"question": ASKED} | LAYOUTS[name]) + "\n"))
    question, _ = read_questions("rows.jsonl").questions
    titled = TEXTS if name in ("MS MARCO", "LangChain") else [f"{c['title']}: {c['text']}" for c in TITLED]
    assert (question.gold, question.others) == (titled[1], (titled[0], titled[2])) and "Oslo" in question.answers


def test_the_passages_that_a_question_needs_together_move_as_one():
    row = LAYOUTS["HotpotQA"] | {"question": ASKED, "answer": "no", "supporting_facts": [["Rain", 0], ["Firm", 0]]}
    row["context"] = [*row["context"], ["Sun", ["There is no sun."]]]
    (question,) = read_questions([row]).questions
    assert question.gold == "Firm: It is Oslo-based. Rain: It rained." and len(question.others) == 2
    assert not question.ranking


def test_a_question_with_no_answer_is_skipped():
    row = {"query": ASKED} | LAYOUTS["MS MARCO"]
    assert sum(read_questions([row, row | {"answers": ["No Answer Present."]}]).skipped.values()) == 1


def test_squad_takes_its_other_passages_from_the_rows_that_follow():
    contexts = [f"Town {n} lies on the river R{n % 4}x." for n in range(6)]
    asked = [{"id": f"q{n}", "question": f"Where is town {n}?"} for n in range(6)]
    hub = [
        asked[n] | {"context": contexts[n], "answers": {"text": [f"R{n % 4}x"], "answer_start": [0]}} for n in range(6)
    ]
    paragraphs = [
        {"context": contexts[n], "qas": [asked[n] | {"answers": [{"text": f"R{n % 4}x", "answer_start": 0}]}]}
        for n in range(6)
    ]
    Path("dev.json").write_text(json.dumps({"version": "1.1", "data": [{"title": "Towns", "paragraphs": paragraphs}]}))
    for source in (hub, "dev.json"):
        first, *_ = read_questions(source, length=5).questions
        assert (first.id, first.gold, first.others) == ("q0", contexts[0], (*contexts[1:4], contexts[5]))


def test_a_passage_that_gives_the_answer_away_in_any_spelling_is_no_distractor():
    passages = ["Built in 1987.", "It opened in 1987.[3]", "建于1987年", "The 1987-built hall", "In 21987.", "Tea."]
    (question,) = read_questions([{"question": "When?", "answer": 1987, "passages": passages}]).questions
    assert question.others == ("In 21987.", "Tea.")


@pytest.mark.parametrize(
    "scored",
    [
        lambda rank: {"score": 0.9 - rank / 10},
        lambda rank: {"score": 0.1 + rank / 10},
        lambda rank: {"distance": rank},
        lambda rank: {"metadata": {"score": 9 - rank}},
        lambda rank: {},
    ],
)
def test_the_retrievers_order_is_the_ranking(scored):
    texts = ["Tea is hot.", "It is Oslo.", "Where is the firm, they ask.", "It rained."]
    rows = [
        {"question": ASKED, "answer": answer, "ctxs": [{"text": text} | scored(n) for n, text in enumerate(texts)]}
        for answer in ("Oslo", "tea")
    ]
    question = read_questions(rows).questions[0]
    assert at_the_edges(sorted(texts), question) == [texts[n] for n in (0, 2, 3, 1)]


def test_a_list_that_no_retriever_ordered_does_not_betray_its_gold():
    row = {"question": ASKED, "answer": "Oslo", "passages": ["It is Oslo.", "Where is the firm, they ask.", "Tea."]}
    assert read_questions([row, row]).ranking == "words"
    shuffled = [{"text": text, "score": score} for text, score in zip(row["passages"], (2, 3, 1), strict=True)]
    assert read_questions([row | {"passages": shuffled}]).questions[0].ranking[0] == row["passages"][1]
