"""A fair model is never called biased for how it writes, fails or varies, and a biased one still is."""

import random
import zlib
from pathlib import Path

import pytest
from choosers import LABELS, TEMPLATE, first, right, rows, shown, trials
from typer.testing import CliRunner

import primacy
from primacy.cli.main import app

THREE = ["red", "green", "blue"]


def audit(model, count=150, labels=LABELS, **settings):
    settings = {"template": TEMPLATE, "labels": labels, "progress": False, "concurrency": 1} | settings
    return primacy.audit(settings.pop("data", None) or rows(count, labels), model, **settings)


def hashed(prompt, salt=""):
    return random.Random(salt + prompt).choice(shown(prompt))


def failing_last(model):
    def call(prompt):
        if (pick := model(prompt)) == shown(prompt)[-1]:
            raise TimeoutError("slow")
        return pick

    return call


def test_failures_that_follow_the_order_are_the_finding_and_not_a_bias():
    result = audit(failing_last(right), 300)
    assert result.p_value < 0.05 and result.verdict == "inconclusive"
    assert [doubt.kind for doubt in result.doubts] == ["failures"]
    assert (result.failure_bias.first.value, result.failure_bias.last.value) == pytest.approx((0, 0.5), abs=0.06)
    assert "Failures depend on the order" in repr(result) and "--out" in repr(result)
    assert "Whether a trial fails depends on the order." in result.gate(max_flip_rate=1)


def test_a_bias_larger_than_the_failures_stands():
    def model(prompt):
        chance = zlib.crc32(prompt.encode()) % 100
        return "I am unsure." if chance < 15 else first(prompt) if chance < 60 else right(prompt)

    result = audit(model)
    assert (result.verdict, result.effects, result.doubts, result.failure_bias) == ("biased", ["primacy"], [], None)


def test_a_bias_that_shows_only_in_inferred_replies_is_inconclusive():
    def model(prompt):
        aside = zlib.crc32(prompt.splitlines()[1].encode()) % 2
        return f"I think it is {first(prompt)}." if aside else hashed(prompt)

    result = audit(model, labels=THREE)
    assert result.reads.keys() == {"exact", "inferred"} and result.p_value < 0.05
    assert (result.verdict, [doubt.kind for doubt in result.doubts]) == ("inconclusive", ["inferred"])
    assert {trial["read"] for trial in trials(result.folder)} == {"exact", "inferred"}


def test_a_pattern_whose_matches_disagree_gives_no_verdict():
    result = audit(lambda prompt: "[3] > [1] > [2]", 30, THREE, answer="number", reader=r"\[(\d+)\]")
    assert (result.verdict, result.doubts[0].kind) == ("inconclusive", "pattern") and result.gate(max_flip_rate=1)


@pytest.mark.slow
def test_repeated_texts_count_once():
    data = [{"text": f"text {number}"} for number in range(40)] * 6
    results = [audit(lambda p, s=s: hashed(p, str(s)), data=data, labels=THREE[:2], repeats=1) for s in range(20)]
    assert {result.items for result in results} == {40}
    assert sum(result.verdict == "biased" for result in results) <= 3  # 11 are expected if each row counts


def test_noise_is_measured_by_default_and_is_no_flip():
    rng = random.Random(0)
    noisy = audit(lambda prompt: rng.choice(shown(prompt)) if rng.random() < 0.2 else right(prompt), 400)
    assert noisy.flip_rate.value > 0.2 and noisy.excess_flip_rate.low < 0 < noisy.excess_flip_rate.high
    assert noisy.gate(max_flip_rate=0.1) == [] and "beyond its noise" in repr(noisy)
    leaning = audit(lambda prompt: rng.choice(shown(prompt)) if rng.random() < 0.2 else first(prompt), 400)
    # A reordering moves the first option about 5/6 of the time, and both answers follow it 0.8 ** 2 of the time.
    assert leaning.excess_flip_rate.value == pytest.approx(0.64 * 5 / 6, abs=0.1) and leaning.gate(max_flip_rate=0.1)


def test_a_steady_model_pays_for_few_repeats_and_the_dry_run_counts_them():
    planned, result = audit(first, 400, dry_run=True), audit(first, 400)
    assert (planned.calls, planned.further_calls, result.trials, result.counts.choices) == (860, 340, 860, 800)
    assert audit(first, 400, repeats=1).trials == 800


def test_unreadable_replies_stop_the_run_and_are_read_again_with_no_call():
    def model(prompt):
        return f"{' / '.join(shown(prompt))} -> {shown(prompt).index(right(prompt)) + 1}#{right(prompt)}"

    with pytest.raises(primacy.ModelError, match=r"(?s)20 of the first 20 replies.*->.*->.*->.*--pattern"):
        audit(model, out="run")
    stored = Path("run/trials.jsonl").read_bytes()
    again = primacy.report("run", pattern="#(.+)")
    assert (again.statuses, again.accuracy.value) == ({"ok": 20}, 1)
    assert CliRunner().invoke(app, ["report", "run", "--pattern", "#(.+)"]).exit_code == 0
    assert Path("run/trials.jsonl").read_bytes() == stored


@pytest.mark.parametrize(("pull", "verdict"), [(0, "inconclusive"), (0.3, "biased")])
def test_a_log_whose_written_order_puts_the_best_option_first_shows_no_bias_of_the_models(pull, verdict):
    rng, log = random.Random(0), []
    for item in range(200):
        written = [f"{item}{letter}" for letter in "abcd"]
        for order in (written, rng.sample(written, 4)):
            usual = written[0] if rng.random() < 0.8 else rng.choice(written)
            log.append({"item": item, "order": order, "choice": order[0] if rng.random() < pull else usual})
    result = primacy.analyze(log, progress=False)
    assert result.p_value < 0.05 and result.verdict == verdict
