"""An audit of a retrieval pipeline as it runs."""

import json
import re
from pathlib import Path

import pytest
from answer_calibration import dips, pipeline, questions, reworded, rewording
from choosers import trials
from mock_server import MockServer
from pinned.jobs import command
from tiny_models import tiny

import primacy

DATA = questions(120, 0, passages=6)
NO_GOLD = [{"question": row["question"], "ctxs": row["ctxs"]} for row in DATA]


def audit(data, model, **settings):
    return primacy.audit(
        data, model, **{"task": "answer", "out": "run", "progress": False, "concurrency": 1} | settings
    )


def name_in(passage):
    return re.search(r"Name\w+", passage)[0]


def takes_first(text, options):
    return f"I believe it was {name_in(options[0])}."


def test_a_model_that_reads_only_the_first_passage_is_biased_and_needs_no_gold():
    lists = [row | {"ctxs": row["ctxs"][: 3 + n % 4]} for n, row in enumerate(NO_GOLD)]
    result = audit(lists, takes_first)
    assert (result.verdict, result.effects, result.thirds.first.value) == ("biased", ["primacy"], 1)
    assert (result.accuracy, result.flip_rate.value > 0.6, "reordering the passages" in str(result)) == (
        None,
        True,
        True,
    )
    assert "Name" not in result.report.read_text()


def test_misses_count_and_the_retriever_s_order_is_set_against_a_shuffled_one():
    result = audit(DATA, takes_first)
    on_top, held = (sum(row["answers"][0] in " ".join(row["ctxs"][:top]) for row in DATA) / 120 for top in (1, 6))
    assert (result.items, result.shipped.accuracy.value) == (120, pytest.approx(on_top))
    assert result.shipped.average_accuracy.low < held / 6 < result.shipped.average_accuracy.high
    assert [share.value for share in result.curve.accuracy] == [1, 0, 0, 0, 0, 0]
    assert "in a shuffled one" in result.report.read_text() and primacy.report("run").to_dict() == result.to_dict()


@pytest.mark.parametrize("seed", [0, 1])
def test_a_reworded_answer_is_no_flip(seed):
    result = reworded(seed)
    assert (result.flip_rate.value, result.statuses.keys(), result.verdict != "biased") == (0, {"ok"}, True)


def test_the_user_s_grader_says_what_is_right_and_what_is_the_same_and_costs_no_call():
    asked = []

    def coded(text, options):
        asked.append(text)
        return name_in(min(options))[::-1] + "!" * options.index(min(options))

    def decoded(reply, accepted):
        return reply.rstrip("!") in (accepted[::-1], accepted.rstrip("!"))

    assert audit(DATA, coded).accuracy.value == 0
    calls, result = len(asked), audit(DATA, coded, grader=decoded)
    right = sum(name_in(min(row["ctxs"])) in row["answers"] for row in DATA) / len(DATA)
    assert (result.accuracy.value, result.flip_rate.value, len(asked)) == (pytest.approx(right), 0, calls)
    assert primacy.report("run").to_dict() == result.to_dict()
    assert audit(NO_GOLD, rewording(0), grader=lambda a, b: a == b, out="strict").flip_rate.value > 0.7


@pytest.mark.parametrize("grader", [lambda reply: True, lambda reply, accepted: "no", lambda reply, accepted: 0.4])
def test_a_faulty_grader_is_refused_before_any_call(grader):
    with pytest.raises(primacy.InputError, match="return True or False"):
        audit(DATA, pytest.fail, grader=grader)
    assert not Path("run").exists()


def test_a_grader_that_fails_late_loses_no_reply():
    with pytest.raises(primacy.InputError, match="ZeroDivisionError"):
        audit(NO_GOLD[:10], takes_first, grader=lambda reply, accepted: 1 / 0, repeats=1)
    assert len(trials(Path("run"))) == 30


def test_a_template_shows_each_passage_s_title_and_metadata_in_its_slot():
    ctxs = [{"title": f"T{n}", "text": f"text {n}", "metadata": {"page": n}} for n in range(3)]
    template = "{% for p in passages %}{{ p.title }}/{{ p.metadata.page }}/{{ p.text }};{% endfor %}{{ question }}"
    prompts = []
    audit([{"question": "Why?", "ctxs": ctxs}], lambda prompt: prompts.append(prompt) or "So", template=template)
    shown = ["".join(f"T{n}/{n}/text {n};" for n in trial["order"]) + "Why?" for trial in trials(Path("run"))]
    assert sorted(prompts) == sorted(shown) and len(set(prompts)) > 1


def logged(row):
    listed = "\n".join(f'<doc id="{n}">Source: {passage}</doc>' for n, passage in enumerate(row["ctxs"], 1))
    system = {"role": "system", "content": "Rules:\n- Be brief.\n- Cite."}
    return {"messages": [system, {"role": "user", "content": f"{listed}\n\n{row['question']}"}], "gold": row["answers"]}


def test_a_logged_request_s_passages_are_reordered_and_its_rules_are_not():
    Path("log.jsonl").write_text("".join(json.dumps(logged(row)) + "\n" for row in DATA[:60]))
    with MockServer(name_in) as server:
        status, printed = command(
            f"audit log.jsonl --task answer --model openai:m --base-url {server.openai_url} --json"
        )
    summary = json.loads(printed)
    assert (status, summary["verdict"], summary["slots"][0], summary["shipped"]["items"]) == (0, "biased", 1, 60)
    assert {request.body["messages"][0]["content"] for request in server.requests} == {"Rules:\n- Be brief.\n- Cite."}


def test_a_pattern_takes_the_answer_out_of_a_reply():
    def chatty(text, options):
        return f"First I read {name_in(options[0])}. => {name_in(min(options))}"

    assert audit(NO_GOLD[:20], chatty, reader="=> (.+)").flip_rate.value == 0


def test_a_local_model_that_never_stops_is_still_read():
    result = audit(DATA[:3], tiny("llama"), concurrency=None, max_tokens=4)
    assert result.trials == 9 and result.statuses["ok"] > 0


def test_answers_that_are_sentences_need_a_grader():
    data = [row | {"answers": f"The founder of the town is {row['answers'][0]}."} for row in DATA]
    with pytest.raises(primacy.InputError, match=r"whole sentences.*grader="):
        audit(data, pytest.fail)


def test_its_settings_are_refused_for_other_tasks():
    with pytest.raises(primacy.InputError, match="grader does not apply"):
        primacy.audit("demo", pipeline(dips, 0), grader=lambda a, b: True)
    with pytest.raises(primacy.InputError, match="--lengths is the number of passages"):
        primacy.fix("demo", pipeline(dips, 0), lengths=[3])
