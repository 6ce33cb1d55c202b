"""Each fix alone, against models whose unbiased choice is known."""

import math
import re
from collections import Counter

import pytest
from contests import bench, choices, leans_first, outcomes
from fix_calibration import additive, labels, merit, read, rows
from tiny_models import stock_score, tiny

import primacy
from primacy.experiments.fix.remedies import Entry, built_in, chosen
from primacy.experiments.fix.remedies.base import best, log_shares, vote
from primacy.tasks.prompt import Answer


def named(name, options=4):
    return next(fix for fix in chosen([name], Entry(options)).fixes if fix.name == name)


def unbiased(items, options):
    return [max(range(options), key=lambda o: merit(labels(options)[o], item, options)) for item in range(items)]


def agreement(picked, options):
    return sum(a == b for a, b in zip(picked, unbiased(len(picked), options), strict=True)) / len(picked)


def recording(prompts, reply=lambda prompt: read(prompt)[0][0]):
    return lambda prompt: prompts.append(prompt) or reply(prompt)


@pytest.mark.parametrize("options", [2, 4, 7, 20])
@pytest.mark.parametrize("name", ["slot-prior", "average-{}"])
def test_the_slot_prior_and_full_averaging_undo_any_additive_bias(name, options):
    model = additive(options, lambda place: 5 * math.cos(9 * place))
    assert agreement(choices(named("none"), model, options=options), options) < 0.7
    assert choices(named(name.format(options), options), model, options=options) == unbiased(40, options)


def test_the_smooth_prior_undoes_a_smooth_bias_on_a_long_list_with_far_fewer_calls():
    model, fitted = additive(60, lambda place: 9 * math.exp(-8 * place) + 5 * place**4), {}
    for name in ("slot-prior", "slot-prior-smooth"):
        asker, items = bench(rows(60, 60), model)
        fix = asker.fit(named(name, 60), items[:8], 0)
        fitted[name] = len(asker.calls.used)
    assert fitted["slot-prior-smooth"] < fitted["slot-prior"] / 2
    assert agreement([outcome.decision.choice for outcome in asker.decide(fix, items)], 60) >= 0.9
    assert agreement(choices(named("none"), model, items=60, options=60), 60) < 0.3


def test_the_slot_prior_keeps_one_prior_for_each_length_of_list():
    data = [{"text": f"message {n}", "options": labels(3 + n % 2)} for n in range(30)]
    picked = choices(named("slot-prior"), additive(4, leans_first), data=data)
    assert picked == [max(range(3 + n % 2), key=lambda o: merit(labels(4)[o], n, 4)) for n in range(30)]


@pytest.mark.parametrize(("name", "full"), [("vote-early", "vote-5"), ("average-early", "average-6")])
def test_early_stopping_saves_calls_and_keeps_most_choices(name, full):
    model = additive(6, lambda place: 2 * (1 - place))
    early, whole = (outcomes(named(fix_name, 6), model, items=100, options=6) for fix_name in (name, full))
    assert sum(outcome.calls for outcome in early) < 0.8 * sum(outcome.calls for outcome in whole)
    assert sum(a.decision.choice == b.decision.choice for a, b in zip(early, whole, strict=True)) >= 90


def test_a_full_vote_shows_each_option_in_each_slot_once():
    prompts = []
    choices(named("vote-4"), recording(prompts), items=4)
    seen = Counter((read(prompt)[1], *place) for prompt in prompts for place in enumerate(read(prompt)[0]))
    assert (len(seen), set(seen.values())) == (4 * 4 * 4, {1})


@pytest.mark.parametrize("name", ["shortlist-runoff", "shortlist-scored"])
def test_a_shortlist_is_asked_again_and_gains(name):
    prompts, model = [], additive(8, lambda place: 6 * (1 - place))
    picked = choices(named(name, 8), recording(prompts, model), items=120, options=8)
    assert {3, 8} <= {len(read(prompt)[0]) for prompt in prompts} <= {2, 3, 8}
    assert agreement(picked, 8) > agreement(choices(named("none"), model, items=120, options=8), 8) + 0.05


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("attend-last", r"Pick: \S+\n\nPay particular attention to the last third.*\nText: message \d\nAnswer:"),
        ("attend-middle", r"Pick: \S+\n\n.*middle third.*\nText: message \d\nAnswer:"),
        ("attend-equally", r"Pick: \S+\n\nPay equal attention.*\nText: message \d\nAnswer:"),
        ("question-first", r".* (message \d)\n\nPick: \S+\nText: \1\nAnswer:"),
        ("chain-of-thought", r"Pick: \S+\nText: message \d\n.*go through every option.*\nAnswer:"),
    ],
)
def test_a_prompt_fix_puts_its_words_in_place(name, shape):
    prompts = []
    assert None not in choices(named(name), recording(prompts), items=4)
    assert [bool(re.fullmatch(shape, prompt)) for prompt in prompts] == [True] * 4


def test_the_best_order_finds_the_one_that_works_and_keeps_to_it():
    def model(prompt):
        shown, item = read(prompt)
        return labels(8)[item % 8] if shown == labels(8) else shown[0]

    assert choices(named("best-order", 8), model, items=16, options=8) == [item % 8 for item in range(16)]


def test_unlisted_scores_are_the_stock_model_s_for_a_prompt_with_no_list():
    model = tiny()
    scores = [
        [stock_score(*model, f"Pick: \nText: message {n}\nAnswer:", label) for label in labels(4)] for n in range(8)
    ]
    assert choices(named("unlisted"), model, items=8) == [row.index(max(row)) for row in scores]
    usual = [sum(column) / 8 for column in zip(*scores, strict=True)]
    expected = [max(range(4), key=lambda o: row[o] - usual[o]) for row in scores]
    assert choices(named("unlisted-prior"), model, items=8) == expected


def test_matching_by_spelling_finds_a_label_s_words_and_asks_no_model():
    names = ["card_arrival", "exchange_rate", *labels(12)]
    data = [{"text": "Has my card arrived?"}, {"text": "What EXCHANGE rates apply"}, {"text": "???"}]
    decided = outcomes(named("match-alone", 14), recording([]), data=data, labels=names)
    assert [(outcome.decision.choice, outcome.calls) for outcome in decided] == [(0, 0), (1, 0), ("tie", 0)]


def test_level_scores_tie_and_never_go_to_the_first_option():
    assert set(choices(named("average-4"), lambda prompt: dict.fromkeys(labels(4), -1.0), items=4)) == {"tie"}
    assert best(None, range(4)).choice is None


def test_a_split_vote_ties_for_a_judge_and_failed_calls_do_not_vote():
    split = [Answer(status="ok", choice=1), Answer(status="unparsed"), Answer(status="ok", choice=0)]
    assert (vote(split, ties=True).choice, vote(split, ties=False).choice) == ("tie", 1)
    assert vote(split[1:2], ties=False).choice is None


def test_an_option_that_a_service_did_not_report_is_unlikely_but_not_impossible():
    shares = log_shares(Answer(status="ok", choice=0, logprobs=(-0.1, None, -3.0)), range(3))
    assert -math.inf < shares[1] < shares[2] < shares[0]


def test_names_choose_the_field():
    assert [fix.name for fix in chosen(["vote-9", "head"], Entry(30)).fixes] == [
        "none", "shuffled", "vote-9", "head", "embedding-alone"
    ]  # fmt: skip
    assert {fix.name for fix in chosen(None, Entry(5)).fixes} == {fix.name for fix in built_in(Entry(5))}
    for wrong in ("vote-1", "vote-x", "votes"):
        with pytest.raises(primacy.InputError, match="There are: none, shuffled"):
            chosen([wrong], Entry(5))


@pytest.mark.parametrize(
    ("name", "edit"), [("scaled-sink", "scale:weight=0.2,from=list"), ("filler-before", "filler:at=list,count=32")]
)
def test_an_edit_as_a_fix_is_a_plain_call_under_that_edit(name, edit):
    picked = choices(named(name), tiny(), items=24)
    assert picked == choices(named("none"), tiny(), items=24, edit=edit) != choices(named("none"), tiny(), items=24)


def test_an_encoders_sink_is_its_end_token():
    asker, items = bench(rows(4, 4), tiny("t5"))
    assert asker.fit(named("scaled-sink"), items, 0).position == "end"
