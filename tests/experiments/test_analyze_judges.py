"""Logs laid out as MT-Bench, Arena-Hard and AlpacaEval write them, from planted judges."""

import json
import math
from pathlib import Path

import pytest

from primacy.errors import InputError
from primacy.experiments.analyze import analyze
from primacy.experiments.analyze.run import read_log
from primacy.experiments.audit.summary import summarise

# Written by AlpacaEval itself: see samples/logs/make_alpaca_eval.py.
ANNOTATIONS = Path(__file__).parents[1] / "samples" / "logs" / "alpaca_eval.json"
REPLY = "preference_raw_completion"


def slots(run):
    return [record.status if record.choice is None else record.order.index(record.choice) for record in run.records]


def match(number, first, second, models=("vicuna", "alpaca"), **more):
    """`first` and `second` are the judge's replies in the two games."""
    row = {"question_id": number, "model_1": models[0], "model_2": models[1], "judge": ["gpt-4", f"pair-{number % 2}"]}
    for game, reply, sides in (("g1", first, "12"), ("g2", second, "21")):
        winners = {"[[A]]": f"model_{sides[0]}", "[[B]]": f"model_{sides[1]}", "[[C]]": "tie"}
        row[f"{game}_winner"] = next((winner for mark, winner in winners.items() if mark in reply), "error")
        row[f"{game}_judgment"] = reply
        row[f"{game}_user_prompt"] = f"{number}, {more}: " + " or ".join(models[int(side) - 1] for side in sides)
    return row | {"turn": 1} | more


def test_mt_bench_winners_name_the_model():
    rows = [match(1, "[[A]]", "[[B]]"), match(1, "[[B]]", "[[C]]", turn=2), match(2, "$ERROR$", "Both are good.")]
    run = read_log([*rows, match(3, "Not [[A]] but [[B]]", "[[A]]"), match(4, "", "", m1_score=7)])
    assert slots(run) == [0, 1, 1, "tie", "error", "unparsed", "unparsed", 0]
    assert (len(run.items), run.config.candidates, sum(run.config.skipped.values())) == (4, ("vicuna", "alpaca"), 1)
    assert [record.choice for record in run.records[:2]] == [0, 0]


def test_mt_bench_pools_pairs_of_models_but_never_judges():
    rows = [match(number, "[[A]]", "[[A]]", ("x", other)) for number in range(20) for other in "yz"]
    summary = summarise(read_log([*rows, match(0, "[[A]]", "[[A]]", ("y", "x"))]))
    assert (summary.items, summary.effects, summary.flip_rate.value) == (40, ["primacy"], 1)
    rows.append(match(0, "[[B]]", "[[B]]", judge=["claude", "pair-0"]))
    with pytest.raises(InputError, match="--where judge=claude"):
        read_log(rows)
    assert slots(read_log(rows, where={"judge": "claude"})) == [1, 1]


def games_v1(number, *scores):
    games = [{"user_prompt": f"Question {number}", "judgment": f"[[{score}]]", "score": score} for score in scores]
    return {"question_id": f"q{number}", "model": "mine", "judge": "gpt-4", "games": games}


def games_v2(number, *scores):
    prompt = [{"role": "system", "content": "Judge."}, {"role": "user", "content": f"Question {number}"}]
    games = [{"score": score, "judgment": {"answer": f"[[{score}]]"}, "prompt": prompt} for score in scores]
    return {"uid": f"q{number}", "judge": "gpt-4", "model": "mine", "baseline": "o3-mini", "games": games}


@pytest.mark.parametrize(("games", "baseline"), [(games_v1, "baseline"), (games_v2, "o3-mini")])
def test_arena_hard_scores_name_slots_and_the_baseline_comes_first(games, baseline):
    scores = [("B>>A", "A>B"), ("A<B", "B<<A"), ("A=B", None), ("A", "A>>B")]
    run = read_log([games(number, *pair) for number, pair in enumerate(scores)])
    assert slots(run) == [1, 0, 1, 0, "tie", "unparsed", "unparsed", 0]
    assert [run.config.candidates[record.choice] for record in run.records[:4]] == ["mine"] * 4
    assert (run.config.candidates[0], [item.text for item in run.items.values()][1]) == (baseline, "Question 1")


def test_arena_hard_failed_calls_and_single_games():
    old, new = games_v1(0, None, "A>B"), games_v2(1, "A>B", "A>B")
    old["games"][0]["judgment"], new["games"][1] = "\n$ERROR$\n$ERROR$", None
    assert slots(read_log([old, new])) == ["error", 0, 0, "error"]
    with pytest.raises(InputError, match="row 1: 'games' must hold two"):
        read_log([games_v1(0, 7)])


def annotations():
    return json.loads(ANNOTATIONS.read_text())


def planted_slot(row):
    """The planted judge takes the first slot, but the second on every fourth instruction."""
    return int(int(row["instruction"].split()[-1]) % 4 == 3)


@pytest.mark.parametrize("replies", [True, False])
def test_alpaca_evals_undone_order_is_recovered(replies):
    rows = [row if replies else row | {REPLY: None} for row in annotations()]
    run = read_log(rows)
    assert slots(run) == [planted_slot(row) for row in rows if row["output_1"] != row["output_2"]]
    assert [record.choice for record in run.records] == [round(row["preference"]) - 1 for row in rows[1:]]
    assert (run.config.candidates, sum(run.config.skipped.values())) == (("base", "mine"), 1)


def test_under_another_seed_the_replies_give_the_order_or_the_log_is_refused():
    rows = [row | {"instruction": f"Also: {row['instruction']}"} for row in annotations()[1:]]
    assert slots(read_log(rows)) == list(map(planted_slot, rows))
    rows[0][REPLY] = None
    with pytest.raises(InputError, match="default seed"):
        read_log(rows)


def test_an_order_that_nothing_confirms_clears_no_judge(tmp_path):
    row = {"output_1": "Long", "output_2": "Short", "preference": 1.0}
    result = analyze([row | {"instruction": f"Say {number}"} for number in range(1000)], out=tmp_path)
    assert (result.summary.verdict, result.summary.doubts[0].kind) == ("inconclusive", "order")
    assert result.gate(max_spem=1)


def test_alpaca_evals_draws_failures_and_other_models():
    first, *rest = annotations()[1:5]
    more = [{"preference": 1.5}, {"preference": math.nan}, {"preference": None, REPLY: None}]
    assert slots(read_log([row | cells for row, cells in zip(rest, more, strict=True)])) == ["tie", "unparsed", "error"]
    with pytest.raises(InputError, match="--where generator_2=NAME"):
        read_log([first, first | {"generator_2": "yours"}])
    with pytest.raises(InputError, match="row 1: the preference is 'A'"):
        read_log([first | {"preference": "A"}])
