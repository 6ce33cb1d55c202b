"""`depth`, on readers whose blind spots are known."""

import json
import re
import zlib
from functools import partial
from pathlib import Path

import depth_calibration
import pytest
from commands import primacy as command
from commands import write_csv
from hypothesis import given
from hypothesis import strategies as st
from mock_server import MockServer, Response, completion
from tiny_models import tiny

import primacy
from primacy.data.questions import read_questions
from primacy.data.words import holds
from primacy.experiments.depth import tactics
from primacy.experiments.depth.questions import generated


def reader(sees=lambda depth: True):
    def read(prompt):
        key = re.findall(r'the key "(\w+)"', prompt)[-1]
        pairs = re.findall(r'"(\w+)": "(\w+)"', prompt)
        found = [value for n, (one, value) in enumerate(pairs) if one == key and sees(n / max(len(pairs) - 1, 1))]
        if prompt.endswith("New notes:"):
            return f'"{key}": "{found[0]}"' if found else ""
        return found[0] if found else "I cannot find it."

    return read


def depth(data, model, **settings):
    return primacy.depth(data, model, **{"limit": 30, "lengths": [9, 17], "progress": False} | settings)


def rows(count=12):
    passages = [f"Town {n} lies on the river R{n}x." for n in range(count + 5)]
    return [
        {"question": f"Where is town {n}?", "answers": [f"R{n}x"], "passages": passages[n : n + 5][::-1]}
        for n in range(count)
    ]


def test_a_reader_that_misses_the_middle_gives_the_u_and_each_tactic_does_what_it_should():
    result = depth("key-value", reader(lambda at: not 0.3 < at < 0.7), chunk=1)
    plain, both, echo, running, edges = result.tactics
    assert (result.verdict, result.shape) == ("biased", "lost_in_the_middle")
    assert [[point.value for point in one.accuracy] for one in plain.lengths] == [[1, 1, 0, 1, 1]] * 2
    assert plain.first_less_middle.low > 0 and plain.first_less_middle.value == pytest.approx(1 / 3)
    assert (result.gold_alone.value, result.no_passages.value) == (1, 0)
    assert [one.gain.value for one in (both, echo, running, edges)] == pytest.approx([0, 0.2, 0.2, 0.2])
    assert primacy.report(result.folder).summary == result.summary and len(result.to_frame()) == result.trials


@pytest.mark.parametrize(
    ("sees", "shape"), [(lambda at: at < 0.4, "primacy"), (lambda at: at > 0.6, "recency"), (lambda at: True, None)]
)
def test_other_shapes(sees, shape):
    result = depth("key-value", reader(sees), tactics="plain", limit=80)
    assert (result.shape, result.verdict) == (shape, "biased" if shape else "no_bias_found")


def test_failures_at_one_depth_take_their_questions_out_and_make_no_effect():
    def flaky(prompt):
        pairs, key = re.findall(r'"(\w+)": ', prompt), re.findall(r'the key "(\w+)"', prompt)[-1]
        return "<think>It is" if pairs[:1] == [key] and key < "8" else reader()(prompt)

    (plain,) = depth("key-value", flaky, tactics="plain").tactics
    assert 5 < plain.items < 30 and {point.value for point in plain.by_depth} == {1}


@given(st.sampled_from(["key-value", "facts"]), st.integers(3, 30), st.integers(0, 99))
def test_only_the_gold_moves_and_no_tactic_learns_where_it_was(kind, length, seed):
    (question,) = generated(kind, 1, length, seed).questions
    lists = [tactics.arranged(question, length, slot, seed) for slot in range(length)]
    assert [one.index(question.gold) for one in lists] == list(range(length))
    assert len({tuple(p for p in one if p != question.gold) for one in lists}) == 1
    assert sum(holds(passage, question.answers) for passage in lists[0]) == 1
    assert len({(*tactics.at_the_edges(one, question), tactics.opening("echo", one, question)) for one in lists}) == 1


def test_a_users_passages_read_alike_in_every_layout():
    wanted = [(one.text, one.answers, one.gold, one.others) for one in read_questions(rows()).questions]
    assert wanted[0][2] == "Town 0 lies on the river R0x."
    nested = [
        {"query": r["question"], "answer": r["answers"][0], "ctxs": [{"text": p} for p in r["passages"]]}
        for r in rows()
    ]
    Path("nested.jsonl").write_text("\n".join(map(json.dumps, nested)))
    wide = [
        {"Question": r["question"], "Answer": r["answers"][0]}
        | {f"Passage {n}": p for n, p in enumerate(r["passages"])}
        for r in rows()
    ]
    write_csv("wide.csv", wide)
    write_csv("lists.csv", rows())
    for name in ("nested.jsonl", "wide.csv", "lists.csv"):
        assert [(one.text, one.answers, one.gold, one.others) for one in read_questions(name).questions] == wanted


def test_another_passage_that_gives_the_answer_away_is_left_out():
    given = [row | {"passages": [*row["passages"], f"It is {row['answers'][0]}."]} for row in rows()]
    found = read_questions(given)
    assert {len(one.others) for one in found.questions} == {4} and "12 passages besides" in found.notes[0]


@pytest.mark.slow
def test_the_published_files(public_data):
    pairs, passages = (read_questions(path) for path in sorted((public_data / "lost_in_the_middle").glob("*.gz")))
    assert (len(pairs.questions), {len(one.others) for one in pairs.questions}) == (500, {74})
    assert len(passages.questions) == 441 and sum(holds(one.gold, one.answers) for one in passages.questions) > 430


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (rows(), {}, "at most 5 usable passages"),
        ([{"question": "Who?", "answer": "x"}], {}, "no column 'ctxs'.*--passages"),
        ([row | {"gold_index": 5} for row in rows()], {}, "the gold passage is 5.*from 0"),
        ("facts", {"gold": "answer"}, "--gold is for a file"),
        ("facts", {"tactics": "echoes"}, "--tactics"),
        ("facts", {"scores": "all"}, "There is no setting"),
    ],
)
def test_bad_input_is_named(data, settings, message):
    with pytest.raises(primacy.InputError, match=message):
        depth(data, reader(), **settings)


def test_a_local_model_writes_what_stock_generation_does_and_is_never_given_a_cut_prompt():
    model, tokenizer = tiny(max_position_embeddings=512)
    result = depth("key-value", (model, tokenizer), lengths=3, limit=2, tactics="running-summary", max_tokens=5)
    prompt = tokenizer(
        json.loads((result.folder / "config.json").read_text())["example_prompt"].removeprefix("<s>"),
        return_tensors="pt",
    )
    stock = tokenizer.decode(model.generate(**prompt, max_new_tokens=5)[0, -5:], skip_special_tokens=True)
    trials = map(json.loads, (result.folder / "measures.jsonl").read_text().splitlines())
    assert next(one["reply"] for one in trials if one["length"] == 3) == stock
    with pytest.raises(primacy.InputError, match=r"with 40 passages.*Lower --lengths"):
        depth("key-value", (model, tokenizer), lengths=40)


@pytest.mark.slow
def test_the_command_on_an_endpoint_resumes_and_extends():
    with MockServer(reader(lambda at: at != 0.5)) as server:
        flags = ("depth", "--model", "openai:m", "--base-url", server.openai_url, "--lengths", 5, "--tactics", "plain")
        flags += ("--out", "run")  # or a finished run's answers would not be used again
        status, out, _ = command(*flags, "--limit", 20, "--json")
        assert (status, json.loads(out)["shape"], len(server.requests)) == (0, "lost_in_the_middle", 140)
        status, out, _ = command(*flags, "--limit", 21)
        assert (status, len(server.requests)) == (0, 147) and "loses what lies in the middle" in out


@pytest.mark.parametrize("tactic", ["question-both", "edges", "running-summary"])
def test_a_dry_run_asks_nothing_and_counts_the_calls_that_a_run_makes(tactic):
    asked = []

    def model(prompt):
        asked.append(prompt)
        return f"note {len(asked)}"

    settings = {"limit": 3, "lengths": [9], "depths": 3, "chunk": 3, "tactics": tactic}
    planned = depth("facts", model, dry_run=True, **settings)
    assert not asked and not Path("runs").exists()
    depth("facts", model, **settings)
    assert planned.calls == len(asked) and planned.prompt in asked


def test_the_gold_holds_its_answer_as_whole_words_and_a_doubtful_one_is_skipped():
    row = {"question": "Who won?", "answer": "US", "passages": ["Many houses.", "The US won.", "Dogs bark.", "Tea."]}
    read = read_questions([row, row | {"gold_index": "1.0"}, row | {"gold_index": 2}, row | {"gold_index": "doc_7"}])
    assert [one.gold for one in read.questions] == ["The US won."] * 2 and sum(read.skipped.values()) == 2


def test_failures_that_may_be_the_effect_withhold_a_clean_verdict():
    def fails_in_the_middle(prompt):
        answer = reader(lambda at: at != 0.5)(prompt)
        if "cannot" in answer and len(prompt) > 200 and zlib.crc32(prompt.encode()) % 4 == 0:
            raise TimeoutError
        return reader()(prompt)

    result = depth("key-value", fails_in_the_middle, tactics="plain", lengths=9, limit=200)
    assert result.verdict == "inconclusive" and "Failures depend on the depth: 0.0%" in result.warnings[0]


def test_calls_that_always_fail_do_not_stop_a_run_from_resuming():
    def flawed(prompt):
        if zlib.crc32(prompt.encode()) % 12 == 0:
            raise TimeoutError
        return reader()(prompt)

    before, after = (depth("key-value", flawed, tactics="echo", out="run") for _ in range(2))
    assert before.statuses["error"] > 20 and (after.tactics, after.statuses) == (before.tactics, before.statuses)
    assert "gold first of 17 for 30 of 30" in after.notes[0]


def gold_depth(prompt):
    """None for a control."""
    keys, key = re.findall(r'"(\w+)": ', prompt), re.findall(r'the key "(\w+)"', prompt)[-1]
    return keys.index(key) / (len(keys) - 1) if len(keys) > 1 else None


def plain(model, data="key-value", **settings):
    return depth(data, model, **{"tactics": "plain", "lengths": 3, "limit": 80, "concurrency": 1} | settings)


def coin(prompt, sides):
    return zlib.crc32(prompt.encode()) % sides == 0


def test_a_lead_in_line_is_not_a_lost_passage():
    result = plain(lambda prompt: "Let me see:\n\n" * (gold_depth(prompt) == 0.5) + reader()(prompt))
    assert (result.verdict, result.accuracy.value) == ("no_bias_found", 1)


def test_questions_that_need_no_passages_get_no_verdict():
    known = {question.text: question.answers[0] for question in generated("facts", 80, 3, 0).questions}
    result = plain(lambda prompt: known[re.findall("Question: (.*)", prompt)[-1]], "facts")
    assert (result.verdict, result.doubts[0].kind) == ("inconclusive", "passages") and "do not need" in repr(result)


@pytest.mark.parametrize("mishap", ["", "<think>It is", TimeoutError])
@pytest.mark.parametrize("dip", [False, True])
def test_a_gap_counts_only_if_the_trials_with_no_answer_cannot_explain_it(mishap, dip):
    def model(prompt):
        middle = gold_depth(prompt) == 0.5
        if coin(prompt, 2) or (dip and middle):
            return "I cannot find it."
        if middle and not coin(prompt, 5):
            if mishap is TimeoutError:
                raise mishap
            return mishap
        return reader()(prompt)

    result = plain(model)
    assert result.p_value < 0.05 and result.verdict == ("biased" if dip else "inconclusive")
    if not dip:
        assert result.doubts[0].kind == "failures" and result.doubts[0].remedy in repr(result)
        assert result.failure_bias.middle.low > result.failure_bias.first.high


def test_a_gap_made_by_replies_that_name_several_answers_is_no_verdict():
    result = plain(lambda prompt: "It may be " + " or ".join(re.findall(r'": "(\w+)', prompt)[:2]) + ".")
    assert result.p_value < 0.05 and (result.verdict, result.doubts[0].kind) == ("inconclusive", "inferred")


def test_a_tactic_gets_no_credit_for_a_gain_that_its_failures_could_explain():
    def model(prompt):
        if not coin(prompt, 2):
            return reader()(prompt)
        return "" if prompt.startswith("Question") else "I cannot find it."

    both = plain(model, tactics="question-both", limit=160).tactics[1]
    assert both.gain.low > 0 and both.effect is None


def test_each_length_has_its_own_depths_and_questions_and_repeats_count_once():
    def row(n):
        return {
            "question": f"Town {n}?",
            "answer": f"R{n}x",
            "passages": [f"R{n + k}x" for k in range(9 if n < 4 else 3)],
        }

    result = plain(lambda prompt: "R0x", [row(n) for n in range(10)] * 3, lengths="3,9")
    curves = [(curve.length, curve.items, curve.slots) for curve in result.tactics[0].lengths]
    assert curves == [(3, 10, [0, 1, 2]), (9, 4, [0, 2, 4, 6, 8])] and result.items == 10
    assert sorted(result.skipped.values()) == [6, 20] and not result.warnings


def test_unreadable_replies_stop_the_run_early():
    asked = []
    with pytest.raises(primacy.ModelError, match=r"(?s)first 20 replies.*<think>Hm.*--max-tokens"):
        plain(lambda prompt: asked.append(prompt) or "<think>Hm")
    assert len(asked) == 20


def test_the_page_quotes_no_question_passage_or_reply():
    result = depth(rows(), lambda prompt: "Secret R1x", lengths=3, concurrency=1)
    assert not re.search("own \\d|lies on|R1x|Secret", result.report.read_text())


def test_a_run_of_format_1_resumes_though_its_data_now_hashes_otherwise():
    folder = plain(lambda prompt: "R1x", rows()).folder
    stored = json.loads((folder / "config.json").read_text()) | {"format": 1, "data_hash": "old"}
    (folder / "config.json").write_text(json.dumps({k: v for k, v in stored.items() if k not in ("started", "ended")}))
    (folder / "summary.json").unlink()
    calls = (folder / "calls.jsonl").read_text()
    (folder / "calls.jsonl").write_text(calls.replace("R1x", "Paid for"))
    result = plain(lambda prompt: "R1x", rows())
    assert (result.folder, result.accuracy.value) == (folder, 0)


@pytest.mark.slow
def test_a_services_failures_are_asked_again_and_another_model_behind_its_name_stops_the_run():
    served = ["m-v1"]

    def reply(prompt):
        return Response(completion(reader()(prompt)).body | {"model": served[0]})

    def spoil(status):
        calls = [json.loads(line) for line in Path("run/calls.jsonl").read_text().splitlines()]
        calls[-1]["answer"] = {"status": status, "reply": ""}  # format 1 stored an empty reply as ok
        Path("run/calls.jsonl").write_text("".join(json.dumps(call) + "\n" for call in calls))

    with MockServer(reply) as server:
        run = partial(plain, "openai:m", base_url=server.openai_url, limit=2, out="run")
        run()
        assert json.loads(Path("run/config.json").read_text())["observed"]["served_model"] == "m-v1"
        for calls, status in enumerate(("ok", "error"), 11):
            spoil(status)
            assert (run().statuses, len(server.requests)) == ({"ok": 10}, calls)
        spoil("error")
        served[0] = "m-v2"
        with pytest.raises(primacy.ModelError, match="now answers as m-v2"):
            run()


def test_the_calibration_benchmark_tells_a_dip_from_failures():
    found = [depth_calibration.verdict(depth_calibration.failing, 80, 3, dip, 0) for dip in (0, 0.4)]
    assert found == ["inconclusive", "biased"]
