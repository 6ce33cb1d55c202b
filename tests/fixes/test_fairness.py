"""Ways in which a contest could give a fix credit that it has not earned, or lose one by accident."""

import random

import pytest
from choosers import trials
from contests import contest, leans_first, standings
from fix_calibration import additive, labels, read, rows
from mock_server import MockServer, error

import primacy

PAIRS = [{"input": f"task {n}", "output_1": "good", "output_2": "poor", "label": 1} for n in range(80)]
INDEXED = "{{ text }}\nA: {{ options[0] }}\nB: {{ options[1] }}\nAnswer:"


def test_items_told_apart_only_by_other_columns_get_orders_of_their_own():
    data = [{"premise": row["text"], "hypothesis": "so", "label": row["label"]} for row in rows(80, 8)]
    template = "Pick: {{ options | join('|') }}\nText: {{ premise }} {{ hypothesis }}"
    result = contest(additive(8, leans_first), "none", data=data, template=template)
    assert len({tuple(line["order"]) for line in trials(result.folder) if line["draw"] == 0}) > 10


def test_a_judge_that_tosses_a_coin_flips_under_a_vote_too():
    coin, settings = random.Random(0), {"judge": True, "ties": False, "template": INDEXED, "concurrency": 1}
    result = contest(lambda prompt: coin.choice("AB"), "all,vote-2", data=PAIRS, **settings)
    assert standings(result)["vote-2"].flip_rate.value > 0.1
    assert {"unlisted", "match-vote", "shortlist-runoff"} <= {one.name for one in result.not_applicable}


@pytest.mark.parametrize("name", ["slot-prior", "average-2"])
def test_fixes_that_use_scores_keep_a_judge_s_ties(name):
    data = [row | {"label": "tie"} if number % 2 else row for number, row in enumerate(PAIRS)]

    def judge(prompt):
        merit = 0 if int(prompt.split()[1]) % 2 else 2 if "A: good" in prompt else -2
        return {"A": merit + 0.1, "B": -merit - 0.1, "C": 1}

    fixes = standings(contest(judge, name, data=data, judge=True, template=INDEXED))
    assert fixes[name].accuracy.value == fixes["none"].accuracy.value == 1


@pytest.mark.parametrize("step", [1, -1])
def test_the_best_order_is_credited_with_its_own_accuracy_and_the_flips_of_another(step):
    def model(prompt):
        shown, item = read(prompt)
        return labels(2)[item % 2] if shown == labels(2) else shown[0]

    best = standings(contest(model, "best-order", options=2, labels=labels(2)[::step]))["best-order"]
    assert best.accuracy.value == 1
    assert best.flip_rate.low < 0.5 < best.flip_rate.high


def test_without_gold_a_level_reference_vote_favours_no_draw():
    data = [{"text": row["text"]} for row in rows(200, 2)]
    result = contest(lambda prompt: read(prompt)[0][0], "none", data=data, labels=labels(2))
    first = [line["choice"] == line["gold"] for line in trials(result.folder) if line["draw"] == 0]
    assert sum(first) / len(first) == pytest.approx(0.5, abs=0.12)


def test_a_nominee_that_cannot_take_a_held_out_item_gives_way_to_none():
    held_out = trials(contest(additive(4, leans_first), "none", out="a").folder)[-1]["item"]

    class Fussy(primacy.Fix):
        def decide(self, case):
            yield []
            if case.text == f"message {held_out}":
                raise primacy.NotApplicableError("it dislikes this one")
            return primacy.Decision(int(case.text.split()[1]) % 4)

    result = contest(additive(4, leans_first), [Fussy(name="fussy")])
    assert (result.recommended, "could not be applied" in result.recommendation) == ("none", True)


def test_a_request_that_the_service_refuses_rules_out_one_fix_but_an_outage_stops_the_contest():
    def check(received):
        return error(400, "no thinking here") if "every option" in received.prompt else None

    with MockServer(lambda prompt: "L00", check=check) as server:
        result = contest("openai:m", "chain-of-thought,vote-3", items=20, base_url=server.openai_url)
    assert [(one.name, "no thinking" in one.reason) for one in result.not_applicable] == [("chain-of-thought", True)]
    revoked = MockServer(lambda prompt: "L00", check=lambda _: len(revoked.requests) > 18 and error(401, "revoked"))
    with revoked, pytest.raises(primacy.ModelError, match="revoked"):
        contest("openai:m", "vote-3", items=20, base_url=revoked.openai_url, out="other")


def test_a_function_s_finished_contest_is_never_reused_unless_its_folder_is_named():
    asked = []

    def model(prompt):
        asked.append(prompt)
        return read(prompt)[0][0]

    first, second = (contest(model, "none", items=40, out=None) for _ in range(2))
    assert (first.folder != second.folder, len(asked)) == (True, 2 * first.spent.calls)
    named = contest(model, "none", items=40, out=first.folder)
    assert (len(asked), "first ended on" in named.notes[-1]) == (2 * first.spent.calls, True)
