"""Verdict tables, against planted verdicts and the figures that LLMBar's authors published."""

import csv
import json
import random
from collections import defaultdict

import pytest

from primacy.errors import InputError
from primacy.experiments.analyze.run import read_log
from primacy.experiments.audit.summary import summarise


def table(*rows, columns=("winner_original", "winner_swapped", "label")):
    return [dict(zip(columns, cells, strict=False)) for cells in rows]


def slots(run):
    return [record.status if record.choice is None else record.order.index(record.choice) for record in run.records]


def test_all_llmbar_runs_give_the_published_counts(public_data):
    """Zeng et al. 2024. They count an unparsed reply as wrong, and two of them as agreeing."""
    runs = defaultdict(list)
    with (public_data / "llmbar" / "verdicts.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            runs["|".join([row["subset"], row["evaluator"], row["strategy"]])].append(row)
    published = json.loads((public_data / "llmbar" / "published.json").read_text())
    assert len(published) == len(runs) == 90
    for name, figures in published.items():
        judge = summarise(read_log(runs[name])).judge
        original, swapped = judge.by_order
        assert {key: figure.partition(" =")[0] for key, figure in figures.items()} == {
            "correct_False": f"{original.right} / {original.trials}",
            "correct_True": f"{swapped.right} / {swapped.trials}",
            "correct_both": f"{judge.right_in_every_order} / {judge.items}",
            "equal": f"{judge.consistent_items + judge.unanswered_items} / {judge.items}",
        }, name


def test_the_message_on_several_runs_gives_a_filter_that_works(public_data):
    path = public_data / "llmbar" / "verdicts.csv"
    with pytest.raises(InputError, match="told apart by 'subset', 'evaluator', 'strategy'") as caught:
        read_log(path)
    where = dict(flag.strip().split("=") for flag in str(caught.value).split("--where")[1:])
    assert len(read_log(path, where=where).items) == 92


MARKS = [(1, 2), ("1.0", "2"), ("A", "B"), ("model_a", "model_b"), ("[[A]]", "[[B]]"), ("Output (a)", "Output (b)")]


@pytest.mark.parametrize(("first", "second"), MARKS)
def test_a_mark_names_the_candidate_or_the_slot_as_told(first, second):
    rows = table((first, first, first), (first, second, second), ("Tie", "", "tie"))
    run = read_log(rows, verdicts="candidate")
    assert slots(run) == [0, 1, 0, 0, "tie", "unparsed"]
    assert [(record.order, record.gold) for record in run.records[2:5]] == [((0, 1), 1), ((1, 0), 1), ((0, 1), "tie")]
    assert slots(read_log(rows, verdicts="slot"))[:4] == [0, 0, 0, 1]


@pytest.mark.parametrize(("first", "second"), MARKS)
@pytest.mark.parametrize("golds", [(None,), (0,), (0, 1)])
def test_an_always_first_judge_logged_by_slot_is_refused_until_the_reading_is_given(first, second, golds):
    rows = table(*[(first, first, None if gold is None else (first, second)[gold]) for gold in golds * 40])
    with pytest.raises(InputError, match="--verdicts slot"):
        read_log(rows)
    assert summarise(read_log(rows, verdicts="slot")).effects == ["primacy"]


def judged(rng, by_slot):
    """A judge with its own skill, favourite slot and favourite candidate, on 200 pairs."""
    skill, lean, taste, share = rng.uniform(0, 3), rng.uniform(-4, 4), rng.uniform(-1, 1), rng.choice([0.5, 0.7, 1])
    for _ in range(200):
        gold = 1 if rng.random() < share else 2
        merit = skill * (3 - 2 * gold) + taste + rng.gauss(0, 1)
        original, swapped = (1 if merit + side * lean + rng.gauss(0, 0.5) > 0 else 2 for side in (1, -1))
        yield original, 3 - swapped if by_slot else swapped, gold


def test_numbers_that_name_slots_are_never_taken_for_candidates():
    rng = random.Random(0)
    for _ in range(60):
        with pytest.raises(InputError, match="--verdicts"):
            read_log(table(*judged(rng, by_slot=True)))


def test_letters_are_refused_even_where_numbers_would_be_borne_out():
    assert slots(read_log(table(*[(1, 1), (2, 2)] * 10)))[:4] == [0, 1, 1, 0]
    with pytest.raises(InputError, match="--verdicts candidate"):
        read_log(table(*[("A", "A"), ("B", "B")] * 10))


@pytest.mark.parametrize(("first", "second"), [("first", "second"), ("Left", "RIGHT")])
def test_words_for_slots_name_slots_and_golds_may_be_numbers(first, second):
    run = read_log(table((first, first, 1), (second, first, 2)))
    assert slots(run) == [0, 0, 1, 0]
    assert [record.gold for record in run.records] == [0, 0, 1, 1]


@pytest.mark.parametrize(("first", "second"), [("tuned", "baseline"), ("v2", "v1"), ("claude-2", "claude-1"), (1, 0)])
def test_two_names_are_refused_until_the_first_is_given(first, second):
    rows = table((first, second), (first, first))
    with pytest.raises(InputError, match="--first NAME"):
        read_log(rows)
    run = read_log(rows, first=str(first), verdicts="candidate" if first == 1 else None)
    assert (run.config.candidates, slots(run)) == ((str(first), str(second)), [0, 0, 0, 1])
    with pytest.raises(InputError, match="not a candidate"):
        read_log(rows, first="newer")


@pytest.mark.parametrize("name", ["2", "B", "model_b"])
def test_a_second_candidate_that_always_wins_stays_second(name):
    assert slots(read_log(table((name, name)), verdicts="candidate")) == [1, 0]


def test_rows_that_name_their_own_models():
    columns = ("model_a", "model_b", "Verdict", "Verdict swapped")
    run = read_log(table(("x", "y", "x", "y"), ("z", "x", "x", "x"), columns=columns))
    assert (run.config.candidates, slots(run)) == (("model_a", "model_b"), [0, 0, 1, 0])


@pytest.mark.parametrize("columns", [("original", "swapped"), ("Original Winner", "Swapped Winner"), ("AB", "BA")])
def test_obvious_column_names(columns):
    assert slots(read_log(table((1, 2), columns=columns), verdicts="candidate")) == [0, 0]


def test_a_third_candidate_and_a_repeated_pair_are_refused():
    with pytest.raises(InputError, match="row 2: the verdicts and golds name more than two"):
        read_log(table((1, 2), (0, 1)))
    with pytest.raises(InputError, match=r"row 2: item '7' comes again\. Give each pair one row"):
        read_log(table((7, 1, 2), (7, 1, 1), columns=("id", "original", "swapped")))
