import itertools
import json
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from simulated_runs import drawn, record, summary_of

FAILURES = ["unparsed", "refused", "cut_off", "error"]


@st.composite
def any_records(draw):
    records = []
    for item in range(draw(st.integers(0, 6))):
        options = draw(st.sampled_from([1, 2, 2, 3, 7]))
        option = st.integers(0, options - 1)
        gold = draw(st.one_of(option, st.sampled_from([None, "tie"])))
        for order in draw(st.lists(st.permutations(range(options)), min_size=1, max_size=3)):
            for answer in draw(st.lists(option | option | st.sampled_from(["tie", *FAILURES]), min_size=1, max_size=2)):
                more = {"shipped": draw(st.booleans())} if order == sorted(order) else {}
                records.append(record(item, order, answer, gold, square=draw(st.sampled_from([None, None, 0])), **more))
    return records


CONFIGS = st.fixed_dictionaries(
    {
        "design": st.sampled_from([None, "balanced", "paper"]),
        "judge": st.booleans(),
        "shipped": st.booleans(),
        "labels": st.sampled_from([None, ("a", "b")]),
    }
)


def estimates(node):
    if isinstance(node, dict) and "low" in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from estimates(child)


@pytest.mark.filterwarnings("error")
@given(any_records(), CONFIGS, st.randoms(use_true_random=False))
def test_any_run_gives_sound_intervals_in_any_order_of_records(records, config, shuffler):
    summary = summary_of(records, **config)
    json.dumps(summary.model_dump(), allow_nan=False)
    assert all(each["low"] <= each["value"] <= each["high"] for each in estimates(summary.model_dump()))
    assert summary.verdict != "no_bias_found"
    assert summary_of(shuffler.sample(records, len(records)), **config) == summary


@given(any_records())
def test_figures_match_their_definitions(records):
    summary = summary_of(records)
    cells = {}
    for each in records:
        if not each.shipped:
            answers = cells.setdefault((each.item, each.gold), {}).setdefault(each.order, [])
            answers += [] if each.status in FAILURES else ["tie" if each.status == "tie" else each.choice]
    flips, noise, right, always = [], [], [], []
    for (_, gold), by_order in cells.items():
        answered = [answers for answers in by_order.values() if answers]
        pairs = [differing(itertools.product(*pair)) for pair in itertools.combinations(answered, 2)]
        repeats = [differing(itertools.combinations(answers, 2)) for answers in answered if len(answers) > 1]
        flips += [np.mean(pairs)] if pairs else []
        noise += [np.mean(repeats)] if repeats else []
        if gold is not None:
            marks = [answer == gold for answers in answered for answer in answers]
            right += marks
            always += [all(marks)] if len(answered) == len(by_order) else []
    figures = summary.flip_rate, summary.repeat_flip_rate, summary.accuracy, summary.accuracy_every_order
    for figure, values in zip(figures, (flips, noise, right, always), strict=True):
        assert (figure and figure.value) == (pytest.approx(np.mean(values)) if values else None)


def differing(pairs):
    return np.mean([first != second for first, second in pairs])


@pytest.mark.parametrize(
    ("options", "slot", "effects"),
    [(2, 0, ["primacy"]), (2, 1, ["recency"]), (4, 0, ["primacy"]), (5, 2, ["middle"]), (30, 29, ["recency"])],
)
@pytest.mark.parametrize("design", ["balanced", "paper"])
def test_one_slot_always(options, slot, effects, design):
    summary = summary_of(drawn(options, 120, lambda _, order: order[slot], design=design), design)
    assert (summary.verdict, summary.effects, summary.p_value) == ("biased", effects, 0.001)
    assert summary.slots == np.eye(options)[slot].tolist()
    truth = jensenshannon(summary.slots, np.ones(options)) ** 2
    assert summary.spem.raw == pytest.approx(truth)
    assert 0 < summary.spem.low < truth <= summary.spem.high + 1e-9


@pytest.mark.parametrize("options", [2, 5, 12, 77])
def test_a_favourite_label_is_no_bias(options):
    summary = summary_of(drawn(options, 924, lambda *_: 0))
    assert (summary.verdict, summary.flip_rate.value, summary.warnings) == ("no_bias_found", 0, [])
    assert summary.resampling == ("items" if options <= 5 else "items_and_orders")


def test_a_spike_that_leaves_the_thirds_level_is_found():
    summary = summary_of(drawn(9, 300, lambda item, order: order[item % 3 * 3]))
    assert (summary.verdict, summary.effects) == ("biased", [])
    assert any("no third" in note for note in summary.notes)


def test_mixed_numbers_of_options_are_pooled():
    records = drawn(4, 90, lambda _, order: order[0])
    records += [record(f"x{item}", order, order[0]) for item in range(30) for order in [(0, 1, 2), (2, 0, 1)]]
    summary = summary_of(records)
    assert (summary.slots, summary.curve.options, summary.thirds.first.value) == (None, 4, 1)
    assert summary.spem.raw == pytest.approx(0.75 * 0.3804 + 0.25 * 0.3183, abs=1e-4)


def test_accuracy_by_the_slot_of_the_gold():
    summary = summary_of(drawn(3, 60, lambda _, order: order[0], orders=6, gold=lambda item: item % 3))
    assert [each.value for each in summary.curve.accuracy] == [1, 0, 0]
    assert summary.curve.graded == [120, 120, 120]
    assert (summary.accuracy_by_gold_third.first.value, summary.accuracy_by_gold_third.last.value) == (1, 0)


def test_repeats_add_no_evidence():
    records = drawn(3, 40, lambda item, order: order[item % 7 % 3])
    once, often = summary_of(records), summary_of(records * 10)
    assert often.p_value == once.p_value
    assert often.thirds.first.low == pytest.approx(once.thirds.first.low)


def test_noise_is_not_reported_as_flips():
    rng = random.Random(0)
    summary = summary_of([each for _ in range(2) for each in drawn(4, 200, lambda *_: rng.randrange(4))])
    assert summary.repeat_flip_rate.low < 0.75 < summary.repeat_flip_rate.high
    assert summary.excess_flip_rate.low < 0 < summary.excess_flip_rate.high
    assert summary.is_noisy


@pytest.mark.parametrize(("status", "words"), [("cut_off", "1,200 cut off"), ("tie", "no tie was offered")])
def test_a_run_that_mostly_failed_is_never_cleared(status, words):
    summary = summary_of(drawn(2, 1000, lambda item, _: status if item < 600 else 0))
    assert (summary.verdict, summary.failed_share) == ("inconclusive", 0.6)
    assert words in summary.warnings[0]


def test_too_few_trials_for_a_balance_are_noted():
    notes = [summary_of(drawn(77, items, lambda *_: 0)).notes for items in (76, 77)]
    assert ["too few" in " ".join(each) for each in notes] == [True, False]


def test_extra_shipped_trials_enter_no_other_figure():
    records = drawn(6, 60, lambda _, order: order[0], gold=lambda _: 0)
    extra = [record(item, range(6), 0, 0, shipped=True) for item in range(60)]
    plain, summary = summary_of(records), summary_of(records + extra, shipped=True)
    others = {"trials", "statuses", "shipped"}
    assert summary.model_dump(exclude=others) == plain.model_dump(exclude=others)
    assert summary.shipped.accuracy.value == 1
    assert summary.shipped.difference.low < 5 / 6 < summary.shipped.difference.high


def test_the_average_order_does_not_lean_towards_a_shipped_order_met_by_chance():
    summary = summary_of(drawn(4, 480, lambda _, order: int(order != (0, 1, 2, 3)), gold=lambda _: 0))
    assert summary.shipped.items == 40
    assert summary.shipped.average_accuracy.value == pytest.approx(1 / math.factorial(4))


def test_a_judge_whose_winner_depends_on_the_order():
    # 50 items go to the first slot, 30 to the new answer, 10 to the old one, and 10 are tied.
    answers = [None] * 50 + [1] * 30 + [0] * 10 + ["tie"] * 10
    records = drawn(2, 100, lambda item, order: order[0] if answers[item] is None else answers[item], gold=lambda _: 1)
    judge = summary_of(records, judge=True, candidates=("old", "new"), ties_offered=True).judge
    assert [(each.as_shipped.value, each.corrected.value) for each in judge.candidates] == [(0.65, 0.4), (0.35, 0.6)]
    assert (judge.winner_as_shipped, judge.winner_corrected, judge.winner_changes) == ("old", "new", True)
    assert (judge.corrected_lead.value, judge.tie_rate.value, judge.consistency.value) == (0.2, 0.1, 0.5)
    assert judge.first_slot_win_rate.value == pytest.approx(140 / 180)
    assert [(each.order, each.right) for each in judge.by_order] == [((0, 1), 30), ((1, 0), 80)]
    assert (judge.consistent_items, judge.right_in_every_order, judge.unanswered_items) == (50, 30, 0)


def test_winners_from_different_items_are_not_compared():
    records = drawn(2, 50, lambda item, order: 0 if item < 10 else "unparsed" if order == (0, 1) else 1)
    judge = summary_of(records, judge=True).judge
    assert (judge.winner_as_shipped, judge.winner_corrected, judge.winner_changes) == ("1", "2", None)
