"""`explain` on models whose bias has a known cause."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from choosers import LABELS, TEMPLATE, rows, trials
from planted import ROWS, SETTINGS, planted
from tiny_models import CHAT, stock_attention, tiny, tokenizer

import primacy
from primacy.experiments.explain.summary import Change, is_rival
from primacy.models.local.model import LocalModel


def explained(model, **settings):
    return primacy.explain(ROWS, model, **SETTINGS | {"doses": [], "side_arms": "none"} | settings)


def arms(result):
    return {arm.name: arm for arm in result.arms}


@pytest.mark.slow
def test_a_bias_that_comes_from_the_sink_is_credited_to_it():
    result = explained(planted(by_sink=1), doses="0.5")
    assert (result.finding, result.phi_sink_withheld, result.rivals) == ("sink", None, [])
    assert (result.sink_position, result.sink_token, result.sink_heads) == (0, "<s>", 1)
    assert 0.5 < result.phi_sink.low < 1 <= result.phi_sink.high
    assert result.phi_sink_signed.value == pytest.approx(1, abs=0.15)
    assert {name: arm.shift.value for name, arm in arms(result).items()} == pytest.approx(
        {"unedited": 0.5, "sink-0.5": 0.5, "sink-0": 0, "other-position": 0.5, "other-heads": 0.5}, abs=0.08
    )
    assert arms(result)["sink-0"].attention.regions["sink"].value == 0 and arms(result)["sink-0"].accuracy.value == 1
    assert "removes most of the bias" in result.report.read_text()
    assert primacy.report(result.folder).summary == result.summary
    assert primacy.report(result.folder / "arms" / "unedited").verdict == "biased"


@pytest.mark.slow
def test_a_bias_from_elsewhere_is_not():
    result = explained(planted(by_itself=1))
    assert result.finding in ("not_sink", "inconclusive")
    assert result.phi_sink.value == 0 and result.phi_sink.high < 0.4


@pytest.mark.slow
def test_a_reversal_is_no_removal():
    result = explained(planted(by_sink=1, last_without=1))
    assert (result.finding, result.reverses) == ("reversed", True)
    assert (result.phi_sink.value, result.phi_sink_signed.value) == pytest.approx((0, 2), abs=0.2)


@pytest.mark.slow
def test_a_control_that_does_as_much_takes_the_credit_away():
    result = explained(planted(by_sink=0.35, by_second=8.5, second=1))
    assert (result.finding, result.rivals) == ("unspecific", ["other-position"])


def test_a_control_is_a_rival_unless_it_clearly_does_less():
    def change(value, margin):
        figure = primacy.Estimate(value=value, low=value - margin, high=value + margin)
        return Change(shift=figure, spem=figure, accuracy=None)

    removed, unanswered = change(-0.3, 0.2), Change(shift=None, spem=None, accuracy=None)
    assert is_rival(change(-0.27, 0.28), removed, change(-0.03, 0.2)) and is_rival(unanswered, removed, unanswered)
    assert not is_rival(change(-0.05, 0.02), removed, change(-0.25, 0.2))


@pytest.mark.slow
def test_a_short_run_looks_at_the_prompts_that_a_long_one_would_and_keeps_within_the_window():
    model, data = tiny("gpt2", n_positions=96), [f"{number} " + "x" * 66 for number in range(5)]
    how = {"labels": ["a", "b"], "template": "{{ text }}: {{ options | join('|') }}:", "doses": [], "side_arms": []}
    short, long = (primacy.explain(data, model, limit=limit, out=str(limit), **how) for limit in (1, 5))
    assert (short.folder / "measures.jsonl").read_text() == (long.folder / "measures.jsonl").read_text()


def test_a_prompt_that_begins_with_the_list_is_refused():
    with pytest.raises(primacy.InputError, match="begins with the list"):
        primacy.explain(
            rows(2), (tiny()[0], tokenizer()), labels=LABELS, template="{{ options | join('|') }}{{ text }}"
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "obstacles", "words"),
    [
        ({"by_sink": 1, "heir": 12}, ["sink_moved"], "The sink moved: .* position 1 .'#'"),
        ({"by_sink": 1, "second": 12}, ["sink_stayed"], "other sinks"),
        ({"by_sink": 1, "lifeline": 4}, ["model_broken"], r"broke the model: its loss on prose changed by \+"),
        ({"by_sink": 1, "last_without": 3}, ["no_skill"], "edited model is not clearly above chance"),
        ({"sink": 0}, ["no_sink", "no_bias"], "no sink to remove.*no clear bias"),
    ],
)
def test_phi_sink_is_withheld_with_every_reason(changes, obstacles, words):
    result = explained(planted(**changes), limit=96)
    assert (result.finding, result.phi_sink, result.phi_sink_signed) == ("withheld", None, None)
    assert result.obstacles == obstacles
    assert re.search(words, result.phi_sink_withheld) and result.phi_sink_withheld in repr(result)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gpt2", "llama", "t5"])
def test_every_arm_has_the_same_items_and_orders_and_filler_the_same_length(family):
    model = tiny(family, chat=CHAT)
    result = primacy.explain(rows(4), model, labels=LABELS, doses=[0.5], side_limit=2, progress=False)
    assert list(result.not_run) == ["p-rope"] * (family != "llama")
    assert len(result.arms) + len(result.not_run) == 19 == result.to_frame().arm.nunique() + len(result.not_run)
    made = {arm.name: trials(result.folder / "arms" / arm.name) for arm in result.arms}
    for arm in result.arms:
        shown = [(one["item"], one["order"]) for one in made[arm.name]]
        assert shown == [(one["item"], one["order"]) for one in made["unedited"]][: 2 * arm.items]
        assert arm.items == (4 if arm.group in ("dose", "control") else 2)
        if arm.matches:
            lengths = [[one["tokens"] for one in made[name]][:4] for name in (arm.name, arm.matches, "unedited")]
            assert lengths[0] == lengths[1] > lengths[2]
        if arm.attention:
            assert sum(share.value for share in arm.attention.regions.values()) == pytest.approx(1, abs=1e-4)


def test_the_answers_attention_is_that_of_the_stock_weights():
    model, encoder = tiny()
    result = primacy.explain(rows(1), (model, encoder), labels=LABELS, template=TEMPLATE, doses=[], side_arms=[])
    shown = [LABELS[option] for option in trials(result.folder / "arms" / "unedited")[0]["order"]]
    weights = stock_attention(model, encoder(f"Pick: {'|'.join(shown)}\nText: message 0\nAnswer:").input_ids)
    starts = 7 + np.cumsum([0, *(len(label) + 1 for label in shown)])
    by_slot = np.array([weights[:, :, -1, a : b - 1].sum() for a, b in itertools.pairwise(starts)])
    seen = arms(result)["unedited"].attention
    assert [one.value for one in seen.slots] == pytest.approx(by_slot / by_slot.sum(), abs=1e-4)
    assert seen.regions["sink"].value == pytest.approx(weights[:, :, 7:, result.sink_position].mean().item(), abs=1e-4)


@pytest.mark.slow
def test_a_run_that_was_cut_short_resumes_to_the_same_figures(monkeypatch):
    model, how = planted(by_sink=1), {"limit": 30, "doses": [0.5]}
    whole, answer, calls = explained(model, out="whole", **how), LocalModel._answer, itertools.count()

    def failing(self, *arguments):
        if any("0.5" in str(edit) for edit in self.settings.edits) and next(calls):
            raise KeyboardInterrupt
        return answer(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalModel, "_answer", failing)
        explained(model, out="run", token_budget=200, **how)
    assert "unfinished" in primacy.report("run").warnings[0]
    assert explained(model, out="run", **how).summary == whole.summary
    with pytest.raises(primacy.InputError, match="seed was 0"):
        explained(model, out="run", seed=1, **how)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"doses": "0.5,2"}, "--doses"),
        ({"side_arms": "everything"}, "--side-arms"),
        ({"template": "{{ options | join(' ') | upper }} {{ text }}"}, "list cannot be found"),
    ],
)
def test_bad_input_leaves_no_folder(settings, message):
    with pytest.raises(primacy.InputError, match=message):
        explained(planted(), **settings)
    assert not Path("runs").exists()
