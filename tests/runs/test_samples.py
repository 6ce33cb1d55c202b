"""Folders that were stored in format 1 still open whole."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import primacy

SAMPLES = Path(__file__).parents[1] / "samples"


def figures(stored, path=()):
    """Each number and flag, by its place. Interval ends are left out, since a better method may move them."""
    if isinstance(stored, dict | list):
        for key, value in stored.items() if isinstance(stored, dict) else enumerate(stored):
            if key not in ("low", "high"):
                yield from figures(value, (*path, key))
    elif not isinstance(stored, str):
        yield path, stored


KINDS = "sinks explain twins variants probe graph search depth summaries study requests rank compare answer"


@pytest.mark.parametrize("name", KINDS.split())
def test_a_stored_folder_gives_the_figures_that_it_did(name, monkeypatch):
    """Format 1 counted repeated texts apart, and a study's inconclusive cells as having no effect. It also gave
    phi_sink with no gold to show that the model kept its skill."""
    monkeypatch.setattr("primacy.experiments.audit.arrays.originals", lambda *_, **__: {})
    shutil.copytree(SAMPLES / f"{name}-format-1", "run")
    stored = dict(figures(json.loads(Path("run/summary.json").read_text())))
    found = dict(figures(primacy.report("run").summary.model_dump(mode="json")))
    if name == "study":
        stored = {place: value for place, value in stored.items() if place[0] not in ("counts", "regression")}
    if name == "explain":
        assert found[("phi_sink",)] is None
        stored = {place: value for place, value in stored.items() if not place[0].startswith("phi_sink")}
    assert len(stored) > 50
    assert {place: found[place] for place in stored} == pytest.approx(stored, abs=1e-6)


def test_a_stored_head_answers_as_it_was_taught():
    shutil.copytree(SAMPLES / "release-8bf1187" / "model", "model")
    found = primacy.load_fix(SAMPLES / "head-format-3")(["xxxxxx 70", "qqqqqq 71", "zzzzzz 72"])
    assert [one.option for one in found] == ["L00", "L01", "L02"]


def test_stored_twins_answer_as_they_did_and_a_checkpoint_resumes():
    """The sample's sigmoid twin also has the checkpoint from the middle of its training."""
    shutil.copytree(SAMPLES / "twins-format-1", "run")
    seed = Path("run/sizes/smoke/seed-0")
    weights, losses = load_file(seed / "sigmoid/model/model.safetensors"), (seed / "softmax/inside.json").read_text()
    shutil.rmtree(seed / "sigmoid/audits")
    for path in ("sigmoid/training.json", "softmax/inside.json"):
        (seed / path).unlink()
    changes = {"layers": 1, "width": 8, "mlp": 8, "vocabulary": 300, "steps": 4, "tracks": 1, "limit": 2, "warmup": 0}
    assert primacy.twins("smoke", set=changes, out="run", progress=False).sizes[0].matched
    torch.testing.assert_close(load_file(seed / "sigmoid/model/model.safetensors"), weights, atol=1e-4, rtol=0)
    again = json.loads((seed / "softmax/inside.json").read_text())
    assert again["losses"] == pytest.approx(json.loads(losses)["losses"], abs=1e-4)


@pytest.mark.parametrize("name", ["fs", "chunked"])
def test_a_stored_variant_computes_what_it_did(name):
    folder = SAMPLES / "variants-format-1"
    twin, _ = primacy.load_twin(folder / "sizes/smoke/seed-0" / name / "model")
    logits = twin(input_ids=torch.arange(5, 205)[None], use_cache=False).logits[0, -1, :8]
    assert logits.tolist() == pytest.approx(json.loads((folder / "logits.json").read_text())[name], abs=1e-4)
