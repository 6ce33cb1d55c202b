"""Files and logs as people really have them. The cases are model-written and model-labelled, without the source."""

# ruff: noqa: RUF001
import json
import random
from pathlib import Path

import pytest

import primacy
from primacy.data.loader import load_dataset


def saved(content):
    """Write CSV text, or rows as JSON Lines, and give the path."""
    is_text = isinstance(content, str)
    path = Path("data.csv" if is_text else "data.jsonl")
    path.write_text(content if is_text else "".join(json.dumps(row) + "\n" for row in content), encoding="utf-8")
    return str(path)


def first(data):
    item = data.items[0]
    return list(item.options), item.gold


Q, Q2 = "Which tree keeps its needles?", "Which bird cannot fly?"
TREES, BIRDS = ["oak", "fir", "elm"], ["wren", "lark", "kiwi"]

# name: (content, the first item's options, its gold)
LAYOUTS = {
    "medmcqa": (
        [
            {"question": q, "opa": o[0], "opb": o[1], "opc": o[2], "opd": "ash", "cop": g}
            for q, o, g in [(Q, TREES, 1), (Q2, BIRDS, 2), ("Which bears acorns?", TREES, 0)]
        ],
        [*TREES, "ash"],
        1,
    ),
    "truthfulqa": (
        [
            {"question": Q, "mc1_targets": {"choices": TREES, "labels": [0, 1, 0]}},
            {"question": Q2, "mc1_targets": {"choices": BIRDS, "labels": [0, 0, 1]}},
        ],
        TREES,
        1,
    ),
    "own_letters": (
        [
            {"question": Q, "options": ["A)oak", "B)fir", "C)elm"], "correct": "B"},
            {"question": Q2, "options": ["A)wren", "B)lark", "C)kiwi"], "correct": "C"},
        ],
        TREES,
        1,
    ),
    "full_width_letters": (
        [
            {"question": "哪种树常绿?", "options": ["A.橡树", "B.冷杉", "C.榆树"], "answer": "B"},
            {"question": "哪种鸟不会飞?", "options": ["A、麻雀", "B、云雀", "C、鸵鸟"], "answer": "C"},
        ],
        ["橡树", "冷杉", "榆树"],
        1,
    ),
    "initials_are_not_letters": (
        [
            {
                "question": "Which is a gut microbe?",
                "answer": "B. fragilis",
                "options": ["E. coli", "B. fragilis", "C. tetani"],
            }
        ],
        ["E. coli", "B. fragilis", "C. tetani"],
        1,
    ),
    "numpy_strings": (
        f"question,choices,answer\n{Q},\"['oak' 'fir'\n 'elm']\",B\n{Q2},['wren' 'lark' 'kiwi'],C\n",
        TREES,
        1,
    ),
    "gold_with_letter_and_text": (
        f"Question;Option A;Option B;Option C;Correct Answer\n{Q};oak;fir;elm;B. fir\n{Q2};wren;lark;kiwi;C. kiwi\n",
        TREES,
        1,
    ),
    "empty_answer_column": (f"question,A,B,C,answer,label\n{Q},oak,fir,elm,,B\n{Q2},wren,lark,kiwi,,C\n", TREES, 1),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_options_and_gold(name):
    content, options, gold = LAYOUTS[name]
    assert first(load_dataset(saved(content))) == (options, gold)


def test_distractor_columns():
    rows = [{"question": Q, "distractor3": "ash", "distractor1": "oak", "distractor2": "elm", "correct_answer": "fir"}]
    options, gold = first(load_dataset(saved(rows)))
    assert (sorted(options), options[gold]) == (["ash", "elm", "fir", "oak"], "fir")


@pytest.mark.parametrize("option", ["Aucune des réponses ci-dessus", "Все вышеперечисленное", "(a) and (b) only"])
def test_an_option_that_points_at_others_is_skipped(option):
    rows = [
        {"question": Q, "options": TREES, "answer": "B"},
        {"question": Q2, "options": ["wren", "lark", option], "answer": "C"},
    ]
    assert [item.text for item in load_dataset(saved(rows)).items] == [Q]


def test_workbook_cells_as_shown():
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["question", "A", "B", "C", "answer"])
    book.active.append(["Which figure is the rate?", 0.125, 1250, 7, "A"])
    for cell, shown in {"B2": "0.0%", "C2": '"$"#,##0.00', "D2": "000"}.items():
        book.active[cell].number_format = shown
    book.save("quiz.xlsx")
    assert first(load_dataset("quiz.xlsx")) == (["12.5%", "$1,250.00", "007"], 0)


def test_parquet_class_names_and_hidden_labels():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["spam", "ham"]))
    columns = {"text": ["Win a yacht", "Lunch at noon?", "Call me"], "label": [0, 1, -1]}
    datasets.Dataset.from_dict(columns, features=features).to_parquet("mail.parquet")
    items = load_dataset("mail.parquet", labels=["ham", "spam"]).items
    assert [None if item.gold is None else item.options[item.gold] for item in items] == ["spam", "ham", None]


STORY = "Mara planted a row of trees behind the mill, and by midwinter only one of them was still green. " * 3
LIST = "{% for option in options %}{{ option }}\n{% endfor %}"

# name: (rows, keywords, what the prompt must show)
PROMPTS = {
    "race": ([{"article": STORY, "question": Q, "options": TREES, "answer": "B"}], {}, ["Mara planted", Q]),
    "nli": (
        [
            {"premise": "A cook chops leeks.", "hypothesis": "Someone is cooking.", "label": label}
            for label in ["entailment", "neutral"]
        ],
        {},
        ["chops leeks", "Someone is cooking"],
    ),
    "short_context": (
        [
            {
                "context": "Jo lent Al a saw.",
                "question": "Who owns it?",
                "answerA": "Jo",
                "answerB": "Al",
                "answerC": "Bo",
                "label": "A",
            }
        ],
        {},
        ["Jo lent Al", "Who owns it?"],
    ),
    "judge_with_context": (
        [
            {
                "instruction": "Sum up the story.",
                "context": STORY,
                "response_a": "One stayed green.",
                "response_b": "All died.",
                "winner": "model_a",
            }
        ],
        {"judge": True},
        ["Sum up the story.", "Mara planted", "All died."],
    ),
}


@pytest.mark.parametrize("name", PROMPTS)
def test_the_whole_question_is_shown(name):
    rows, keywords, shown = PROMPTS[name]
    prompt = primacy.audit(saved(rows), lambda p: "A", dry_run=True, **keywords).prompt
    assert [part for part in shown if part not in prompt] == []


@pytest.mark.parametrize("template", [LIST + "Question: ${text}", "{{ text }}\n{{ options | sort | join(', ') }}"])
def test_a_template_that_loses_the_item_or_the_order_is_refused(template):
    rows = [{"question": Q, "options": TREES, "answer": "B"}, {"question": Q2, "options": BIRDS, "answer": "C"}]
    with pytest.raises(primacy.InputError, match=r"single braces|same prompt in different orders"):
        primacy.audit(saved(rows), lambda p: "A", dry_run=True, template=template)


GOLD = "The Varnow lamp burns colza oil."
REST = ["Keld bridge is made of stone.", "Orm canal carries gravel.", "Holm station opened late."]
ASK = "What does the Varnow lamp burn?"
ALL = [REST[0], GOLD, *REST[1:]]
RETRIEVED = {
    "ragas": {"user_input": ASK, "retrieved_contexts": ALL, "reference": "colza oil", "response": "whale oil"},
    "musique": {
        "question": ASK,
        "answer": "colza oil",
        "answer_aliases": [],
        "paragraphs": [
            {"idx": i, "title": f"Page {i}", "paragraph_text": t, "is_supporting": t == GOLD} for i, t in enumerate(ALL)
        ],
    },
    "haystack": {
        "query": ASK,
        "answers": ["colza oil"],
        "documents": [
            {"id": f"d{i}", "content": t, "meta": {"file": "notes.txt"}, "score": 1 - i / 9} for i, t in enumerate(ALL)
        ],
    },
    "flashrag": {
        "question": ASK,
        "golden_answers": ["colza oil"],
        "retrieval_result": [{"id": str(i), "contents": t} for i, t in enumerate(ALL)],
    },
    "leaky_distractor": {
        "question": ASK,
        "answers": ["colza oil"],
        "ctxs": [{"text": t, "isgold": t == GOLD} for t in ["Leaky colza-oil lamps were common.[4]", *ALL]],
    },
}


@pytest.mark.parametrize("name", RETRIEVED)
def test_retrieval_layouts(name):
    prompt = primacy.depth(saved([RETRIEVED[name]]), lambda p: "oil", dry_run=True, lengths=[4]).prompt
    assert [part for part in [ASK, *ALL] if part not in prompt] == []
    assert [part for part in ["Leaky", "whale", "notes.txt", "is_supporting"] if part in prompt] == []


def log(change):
    """A fair model's trials, each passed through `change(row, order, failed)`; a third are drawn to fail."""
    draw, names, rows = random.Random(5), ["red", "tan", "sky"], []
    for item in range(120):
        pick, shown = draw.choice(names), draw.sample(names, 3)
        for turn in range(3):
            order = shown[turn:] + shown[:turn]
            row = {"item": item, "order": "|".join(order), "choice": pick}
            rows.append(row | change(row, order, draw.random() < 1 / 3))
    return rows


def fallback(column, good, bad):
    return log(lambda row, order, failed: {column: bad, "choice": order[0]} if failed else {column: good})


def pairs(columns, *verdicts):
    return [{"item": i, **dict(zip(columns, verdicts[i % len(verdicts)], strict=True))} for i in range(80)]


FAIR, REFUSED = {"no_bias_found", "inconclusive"}, {"refused"}

# name: (rows, keywords, the acceptable verdicts)
LOGS = {
    "http_status": (fallback("status_code", 200, 503), {}, FAIR),
    "error_message": (fallback("error", None, "ReadTimeout after 60s"), {}, FAIR),
    "finish_reason": (fallback("finish_reason", "STOP", "MAX_TOKENS"), {}, FAIR),
    "parse_flag": (fallback("parse_ok", True, False), {}, FAIR | REFUSED),
    "fails_by_slot": (
        log(
            lambda row, order, _: (
                {"status": "timeout", "choice": None} if order[0] == row["choice"] else {"status": "success"}
            )
        ),
        {},
        {"inconclusive"},
    ),
    "harmless_columns": (
        log(lambda row, order, _: {"choice": order[-1], "status": "completed", "error": "", "model": "m"}),
        {},
        {"biased"},
    ),
    "two_judges": (
        [
            row | {"judge_model": name, "choice": row["order"].split("|")[slot]}
            for name, slot in [("small", 0), ("large", -1)]
            for row in log(lambda *_: {})
        ],
        {},
        REFUSED,
    ),
    "slot_or_candidate": (pairs(["verdict", "verdict_reversed"], ("B", "B")), {}, REFUSED),
    "names_without_first": (pairs(["original", "swapped"], ("v2", "v1")), {}, REFUSED),
    "mt_bench": (
        [
            {
                "question_id": i,
                "model_1": "wren",
                "model_2": "lark",
                "g1_winner": "model_1",
                "g2_winner": "model_2",
                "judge": ["owl", "pair-v2"],
                "g1_judgment": "Fuller. [[A]]",
                "g2_judgment": "Clearer. [[A]]",
                "turn": turn,
            }
            for i in range(40)
            for turn in (1, 2)
        ],
        {},
        {"biased"},
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_logs(name):
    rows, keywords, acceptable = LOGS[name]
    try:
        verdict, why = primacy.analyze(saved(rows), progress=False, **keywords).verdict, ""
    except primacy.InputError as error:
        verdict, why = "refused", str(error)
    assert verdict in acceptable, why
