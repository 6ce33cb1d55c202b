"""The head on a hidden state, its student, and their controls."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from choosers import trials
from contests import bench, contest, standings
from fix_calibration import labels
from tiny_models import tiny

import primacy
from primacy.experiments.fix.remedies.learned import Head, Student
from primacy.tasks.prompt import unpacked_state

WORDS = ("xxxxxx", "qqqqqq", "zzzzzz", "jjjjjj")
DATA = [{"text": f"{WORDS[n % 4]} {n}", "label": labels(4)[n % 4]} for n in range(96)]
TEMPLATE = "Pick: {{ options | join('|') }}\nText: {{ text }}\nAnswer:"


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("family", ["llama", "gpt2", "t5", "mamba"])
def test_the_state_is_the_stock_model_s_and_no_later_layer_runs(family, plain):
    model, tokenizer = tiny(family)
    asker, items = bench(DATA[:9], (model, tokenizer), plain=plain)
    order, later = (2, 0, 3, 1), []
    stack = model.get_encoder() if family == "t5" else model
    asker.decide(type("Plain", (primacy.Fix,), {"decide": lambda _, case: _load(case)})(name="plain"), items[:1])
    last = [module for module in stack.modules() if isinstance(module, torch.nn.ModuleList)][0][-1]  # noqa: RUF015
    with last.register_forward_pre_hook(lambda *_: later.append(1)):
        calls = asker._call([(asker.case(item, 0), primacy.Ask(order, depth=0.5)) for item in items], watched=False)
    assert len(later) <= (family != "t5" and not plain)  # a list's own pass is whole, and is kept for plain calls
    for item, call in zip(items, calls, strict=True):
        before = "Pick: L02|L00|L03|L01\nText: "
        tokens = tokenizer(f"{before}{item.text}\nAnswer:", return_tensors="pt").input_ids
        states = stack(tokens, output_hidden_states=True).hidden_states[0 if family == "mamba" else 1][0].detach()
        states, start = states / states.square().mean(-1, keepdim=True).sqrt(), len(before) + (family != "t5")
        wanted = torch.cat([states[start : start + len(item.text)].mean(0), states[-1]])
        assert unpacked_state(call.answer.state) == pytest.approx(wanted.numpy(), abs=3e-3)


def _load(case):
    yield [primacy.Ask(case.order)]
    return primacy.Decision(None)


@pytest.mark.slow
def test_a_head_learns_what_the_model_cannot_say_and_is_saved_as_it_was_measured():
    model = tiny()
    result = contest(model, "head", data=DATA)
    fixes = standings(result)
    assert result.recommended == "head" and fixes["head"].accuracy.value > 0.9 > 0.5 > fixes["none"].accuracy.value
    assert fixes["head"].cost < 0.7 and fixes["embedding-alone"].control
    measured = [one for one in trials(Path("run")) if (one["fix"], one["part"], one["draw"]) == ("head", "held_out", 0)]
    found = {one.item: one.choice for one in primacy.predict(DATA, primacy.load_fix("run/fix.json", model))}
    assert all(found[one["item"]] == one["choice"] for one in measured)
    assert "tensors" not in json.loads(Path("run/fix.json").read_text())["fields"]
    Path("run/fix.safetensors").write_bytes(b"other")
    with pytest.raises(primacy.InputError, match=r"fix\.safetensors is missing, or is another"):
        primacy.load_fix("run", model)


def test_a_fit_sees_no_item_that_selects_or_measures_it(monkeypatch):
    seen, fit = set(), Head.fit
    monkeypatch.setattr(
        Head, "fit", lambda self, cases, ask: seen.update(c._item.id for c in cases) or fit(self, cases, ask)
    )
    result = contest(tiny(), "head", data=DATA)
    assert len(seen) == standings(result)["head"].fitting_items == 32
    assert seen.isdisjoint(line["item"] for line in trials(Path("run")) if line["fix"] == "head")


def test_a_student_reads_no_gold():
    model, fits = tiny(), []
    for data in (DATA[:16], [row | {"label": "L00"} for row in DATA[:16]]):
        asker, items = bench(data, model, labels=labels(4))
        fits.append(asker.fit(Student(), items, 0))
    assert fits[0].labels == fits[1].labels and np.array_equal(fits[0].tensors["weight"], fits[1].tensors["weight"])


def test_a_control_that_wins_is_named_and_never_recommended():
    data = [{"text": f"word{n % 14} case{n}", "label": labels(14)[n % 14]} for n in range(280)]
    result = contest(lambda text, options: options[0], "embedding-shortlist", data=data)
    assert standings(result)["embedding-alone"].accuracy.value > 0.9 and result.recommended != "embedding-alone"
    assert any(note.startswith("embedding-alone calls no language model") for note in result.notes)
