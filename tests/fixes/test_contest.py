"""The contest as a whole: what it recommends, what it spends, and what it stores."""

import json
from collections import Counter
from pathlib import Path

import pytest
from choosers import trials
from contests import contest, leans_first, standings
from fix_calibration import additive, guesses, ignores_order, labels, read, recommendation, rows
from mock_server import MockServer
from tiny_models import tiny

import primacy
from primacy.experiments.fix.remedies import Entry, built_in

BIASED = additive(4, leans_first)


def replies(prompt):
    scores = BIASED(prompt)
    return max(scores, key=scores.get)


class Counted:
    def __init__(self, model, stop_after=None):
        self.model, self.prompts, self.stop_after = model, [], stop_after

    def __call__(self, prompt):
        if self.stop_after and len(self.prompts) == self.stop_after:
            self.stop_after = None
            raise KeyboardInterrupt
        self.prompts.append(prompt)
        return self.model(prompt)


@pytest.mark.slow
def test_on_an_additive_bias_the_cheapest_full_cure_wins():
    result = contest(BIASED, None, items=300)
    fixes = standings(result)
    assert result.recommended == "slot-prior"
    assert fixes["slot-prior"].cost == pytest.approx(1)
    assert fixes["slot-prior"].accuracy_change.low > 0.1
    assert fixes["slot-prior"].flip_rate.value == 0
    assert fixes["slot-prior"].spem_change.high < 0 < fixes["none"].spem.low
    assert fixes["slot-prior"].frontier
    assert not fixes["average-4"].frontier
    assert "attend-last" in {one.name for one in result.dropped}
    assert {one.items for one in result.fixes} == {150}
    named = [one.name for one in (*result.fixes, *result.dropped, *result.not_applicable)]
    assert sorted(named) == sorted(fix.name for fix in built_in(Entry(4)))
    assert "Use slot-prior" in result.report.read_text()
    stored = json.loads(Path("run/summary.json").read_text())
    assert stored["recommended"] == "slot-prior"
    assert all({"name", "accuracy", "flip_rate", "cost"} <= set(one) for one in stored["fixes"])


@pytest.mark.slow
@pytest.mark.parametrize("fair", [ignores_order, guesses])
def test_a_fair_model_keeps_its_plain_call(fair):
    found = [recommendation(fair, seed, fixes="vote-3,slot-prior,attend-last") for seed in range(2)]
    assert found == [("none", 0)] * 2


def test_the_figures_are_those_of_the_stored_decisions_on_items_that_chose_nothing():
    result = contest(BIASED, "vote-3")
    decided = [line for line in trials(result.folder) if line["fix"] == "vote-3"]
    held_out = [line for line in decided if line["part"] == "held_out"]
    selection = {line["item"] for line in decided if line["part"] == "selection"}
    assert selection.isdisjoint(line["item"] for line in held_out)
    answers = Counter((line["item"], line["choice"]) for line in held_out)
    vote = standings(result)["vote-3"]
    shipped = [one["choice"] == one["gold"] for one in held_out if one["draw"] == 0]
    assert vote.accuracy.value == pytest.approx(sum(shipped) / len(shipped))
    assert vote.flip_rate.value == pytest.approx(len(answers) / vote.items - 1)
    assert (vote.calls, vote.cost) == (3, pytest.approx(3))
    assert primacy.report("run").to_dict() == result.to_dict()


def test_a_winner_of_the_selection_that_fails_on_held_out_items_is_rejected():
    held_out = {line["item"] for line in trials(contest(BIASED, "none", out="a").folder) if line["part"] == "held_out"}

    def model(prompt):
        shown, item = read(prompt)
        return labels(4)[item % 4] if "last third" in prompt and str(item) not in held_out else shown[0]

    result = contest(model, "attend-last")
    assert (result.recommended, "attend-last led the selection" in result.recommendation) == ("none", True)


def test_a_fix_that_wins_only_on_held_out_items_is_mentioned_and_not_recommended():
    held_out = {line["item"] for line in trials(contest(BIASED, "none", out="a").folder) if line["part"] == "held_out"}

    def model(prompt):
        shown, item = read(prompt)
        return labels(4)[item % 4] if "last third" in prompt and str(item) in held_out else shown[0]

    result = contest(model, "attend-last")
    assert result.recommended == "none" and result.notes[0].startswith("attend-last did better on the held-out")


def test_sorting_the_options_earns_no_credit_for_flips():
    fixes = standings(contest(lambda prompt: read(prompt)[0][0], "best-order", options=20))
    assert (fixes["best-order"].flip_rate.value, fixes["best-order"].spem) == (1, None)


def test_a_fix_that_never_answers_is_neither_right_nor_steady():
    result = contest(lambda prompt: None if "last third" in prompt else replies(prompt), "attend-last")
    silent = standings(result)["attend-last"]
    assert (silent.accuracy.value, silent.flip_rate.value, silent.unanswered) == (0, 1, 1)
    assert "did harm" in result.report.read_text()


def test_fixes_share_their_calls():
    model = Counted(replies)
    result = contest(model, "vote-3,vote-4,vote-early")
    assert len(model.prompts) == result.spent.calls <= 160 * 2 * 4


def test_a_budget_rules_out_dear_fixes_without_paying_for_them():
    model = Counted(BIASED)
    result = contest(model, "average-4,average-early", budget=1.2)
    assert result.recommended == "none"
    assert "over the budget" in standings(result)["average-early"].dropped
    assert [(one.name, "budget" in one.reason) for one in result.not_applicable] == [("average-4", True)]
    assert contest(model, "average-4", budget=4.5).recommended == "average-4"


def test_a_cap_on_calls_stops_the_contest_and_raising_it_goes_on():
    model = Counted(replies)
    with pytest.raises(primacy.InputError, match="--max-calls"):
        contest(model, "vote-3", max_calls=150)
    assert 0 < len(model.prompts) <= 150
    assert contest(model, "vote-3").spent.calls == len(model.prompts)


@pytest.mark.slow
def test_an_interrupted_contest_resumes_to_the_same_decisions():
    def decisions(result):
        return [line | {"seconds": 0} for line in trials(result.folder)]

    model = Counted(BIASED, stop_after=200)
    with pytest.raises(KeyboardInterrupt):
        contest(model, "vote-3,slot-prior", concurrency=1)
    with pytest.raises(primacy.InputError, match="unfinished"):
        primacy.report("run")
    with Path("run/calls.jsonl").open("a") as file:
        file.write('{"key": "half a li')
    resumed = contest(model, "vote-3,slot-prior", concurrency=1)
    assert len(model.prompts) == resumed.spent.calls
    assert decisions(resumed) == decisions(contest(BIASED, "vote-3,slot-prior", out="whole"))


def test_without_gold_fixes_are_ranked_by_agreement_with_many_orders():
    data = [{"text": row["text"]} for row in rows(160, 4)]
    result = contest(BIASED, "slot-prior,vote-3", data=data, labels=labels(4))
    assert (result.recommended, result.graded_against) == ("slot-prior", "many_orders")
    assert standings(result)["slot-prior"].accuracy.value == 1
    assert "agreement with the many-order answer" in result.recommendation


@pytest.mark.slow
@pytest.mark.parametrize("service", ["openai", "anthropic"])
def test_an_endpoint_runs_the_text_fixes_and_lists_the_rest_with_reasons(service, monkeypatch):
    monkeypatch.setenv(f"{service.upper()}_API_KEY", "sk-test-0123456789abcdefghij")
    with MockServer(replies) as server:
        result = contest(f"{service}:m", None, items=12, base_url=getattr(server, f"{service}_url"))
    reasons = {one.name: one.reason for one in result.not_applicable}
    tried = {one.name for one in (*result.fixes, *result.dropped)}
    assert {"vote-3", "vote-early", "chain-of-thought", "best-order", "shortlist-runoff"} <= tried
    assert "local model" in reasons["set-attention"]
    assert ("letter or number" if service == "openai" else "log-probabilities") in reasons["slot-prior"]
    assert not any(b"sk-test" in path.read_bytes() for path in result.folder.iterdir())


def test_a_judge_s_contest_swaps_the_candidates():
    data = [
        {"input": f"task {n}", f"output_{1 + n % 2}": "good", f"output_{2 - n % 2}": "poor", "label": 1 + n % 2}
        for n in range(60)
    ]

    def judge(prompt):
        merit = 1 if prompt.index("good\n") < prompt.index("poor\n") else -1
        return {"A": merit + 2, "B": -merit - 2, "C": -9}

    result = primacy.fix(data, judge, judge=True, progress=False)
    fixes = standings(result)
    assert fixes["none"].accuracy.low < 0.5 < fixes["none"].accuracy.high and fixes["none"].flip_rate.value == 1
    assert (fixes[result.recommended].accuracy.value, fixes[result.recommended].flip_rate.value) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["llama", "t5"])
def test_every_fix_runs_on_a_local_model(family):
    every = [fix.name for fix in built_in(Entry(13))]
    result = primacy.fix(rows(13, 13), tiny(family), fixes=every, progress=False)
    assert set(every) - standings(result).keys() <= {"student"}  # a random model may teach it one label alone
    assert standings(result)["set-attention"].flip_rate.value == 0


def test_users_text_stays_text_in_the_page():
    class Odd(primacy.Fix):
        about = "<script>alert(1)</script>"

        def decide(self, case):
            yield []
            return primacy.Decision(0)

    data = [row | {"text": row["text"] + " <img src=x>"} for row in rows(20, 4)]
    result = contest(BIASED, [Odd(name="=<b>odd</b>")], data=data)
    page = result.report.read_text() + result._repr_html_()
    assert not any(markup in page for markup in ("<script>alert", "<img src=x", "<b>odd"))
    result.to_csv("fixes.csv")
    assert "'=<b>odd" in Path("fixes.csv").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"items": 8}, "at least 12 items"),
        ({"held_out": 160}, "lower --held-out"),
        ({"budget": 0}, "--budget"),
        ({"scores": "all"}, "no setting 'scores'"),
        ({"orders": 3}, "no setting 'orders'"),
    ],
)
def test_bad_settings_are_refused_before_any_call(settings, message):
    model = Counted(BIASED)
    with pytest.raises(primacy.InputError, match=message):
        contest(model, None, **settings)
    assert (model.prompts, Path("run").exists()) == ([], False)
