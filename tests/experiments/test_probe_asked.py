"""`copy` and `count`, on models whose faults are known."""

import json
import re
from pathlib import Path

import pytest
from commands import primacy as command
from hypothesis import given
from hypothesis import strategies as st
from mock_server import MockServer
from tiny_models import stock_score, tiny

import primacy
from primacy.experiments.probe.questions import question, read_number


def solver(prompt, sight=10**9):
    """It is right about the first `sight` digits, and sees no more."""
    digits = re.findall(r"\d", prompt.partition("\n")[0])[:sight]
    if told := re.search(r"It has (\d+)", prompt):
        return told[1]
    return digits[0] if "first" in prompt else digits[-1] if "last" in prompt else str(digits.count("1"))


def values(found, curve):
    return {point.x: point.value for point in found.curves[curve]}


def records(folder):
    return [json.loads(line) for line in Path(folder, "measures.jsonl").read_text().splitlines()]


def test_a_model_that_sees_only_the_start_loses_the_last_digit_and_the_count():
    result = primacy.probe("all", lambda prompt: solver(prompt, 20), progress=False)
    copy, count = result.probes.values()
    assert values(copy, "last") == values(copy, "hinted") == values(count, "ones") == {4: 1, 16: 1, 64: 0, 256: 0}
    assert set(values(copy, "first").values()) == set(values(count, "told").values()) == {1}
    gap = copy.figures["last_less_first"]
    assert gap.low < gap.value == -0.5 < gap.high < 0
    truths = [one["truth"] for one in records(result.folder) if (one["task"], one["length"]) == ("sum", 64)]
    assert values(count, "sum_error")[64] == pytest.approx(sum(truths) / 16 - 20)
    assert not result.warnings
    assert len(result.notes) == 5 and "needs a Hub id" in result.report.read_text()


def test_a_favourite_digit_makes_no_gap():
    result = primacy.probe("copy", lambda prompt: "0", limit=90, lengths=8, progress=False)
    copy = result.probes["copy"]
    assert "fails the control of copy" in result.warnings[0]
    assert copy.figures["last"].value == pytest.approx(0.1) and copy.figures["last_less_first"].value == 0


@given(
    st.sampled_from(["last", "first", "hinted", "alternating", "ones", "random", "sum", "told"]),
    st.integers(2, 300),
    st.integers(0, 200),
)
def test_each_questions_truth_is_what_its_text_says(task, length, sample):
    text, truth = question(task, length, sample, 3)
    assert int(solver(text)) == truth and 0.75 * length <= len(re.findall(r"\d", text.partition("\n")[0])) <= length


def test_a_local_model_gives_the_digit_that_the_stock_model_scores_best():
    model, tokenizer = tiny(max_position_embeddings=200)
    result = primacy.probe("copy", (model, tokenizer), lengths=[3, 90], limit=3, progress=False)
    made = records(result.folder)
    assert "leaves out length 90" in result.notes[0] and len(made) == 12
    for one in made:
        text = question(one["task"], 3, one["sample"], 0).text
        assert one["given"] == max(range(10), key=lambda digit: stock_score(model, tokenizer, text, digit))


@pytest.mark.slow
def test_an_endpoints_failures_are_left_out_and_a_run_extends():
    asked = []

    def reply(prompt):
        asked.append(prompt)
        return "Who can say?" if "differs" in prompt else f"<think>7</think>The answer is **{solver(prompt)}**."

    with MockServer(reply) as server:
        how = (
            "probe",
            "copy",
            "--model",
            "openai:m",
            "--base-url",
            server.openai_url,
            "--lengths",
            "4,9",
            "--out",
            "run",
        )
        assert command(*how, "--limit", 2)[0] == 0
        status, out, err = command(*how, "--limit", 3, "--json")
        assert status == 0 and len(asked) == 24 and "6 of 24 copy questions got no number" in err
    copy = json.loads(out)["probes"]["copy"]
    assert copy["statuses"] == {"ok": 18, "unparsed": 6} and "hinted" not in copy["figures"]
    assert copy["figures"]["last"]["value"] == 1 and primacy.report("run").to_dict() == json.loads(out)


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        (" 7.\nHere is a sequence: 1 2 3", 7),
        ("0 is the first digit of 0 1 1 1", 0),
        ("The last digit of 1 1 1 0 is 0.", 0),
        ("There are 37 1s in these 50 digits.", 37),
        ("1 + 1 + 1 = 3", 3),
        ("It has 1,024 ones", 1024),
        ("Answer: 4. No, wait. Answer: 5", 5),
        (r"$\boxed{12}$", 12),
        ("Seven", 7),
        ("The last digit is zero.", 0),
        ("The sequence has 16 digits, and 12 of them are ones.", 12),
        ("The sequence has 64 digits; the last digit: 0", 0),
        ("It has 16 digits.", 16),
        ("Answer: 10 + 6 = 16", 16),
        ("1 1 1 0", None),
        ("Either 3 or 4", None),
        ("about 2.5", None),
        ("The one at the end", None),
        ("<think>It is 3", None),
        ("9" * 5000, None),
    ],
    ids=lambda one: str(one)[:30],
)
def test_a_number_is_read_only_where_it_is_clear(reply, number):
    assert read_number(reply) == number


@given(st.text(max_size=60), st.integers(0, 10**6))
def test_any_reply_can_be_read_and_a_cut_one_needs_a_whole_line(text, number):
    assert isinstance(read_number(text), int | None)
    assert read_number(str(number), truncated=True) is None
    assert read_number(f"{number}\nsince", truncated=True) == read_number(str(number)) == number
