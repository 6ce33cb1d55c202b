"""A graph as an edit, against the stock model under a mask made by hand."""

import json
from pathlib import Path

import pytest
import torch
from choosers import LABELS, rows
from tiny_models import tiny

import primacy
from primacy.attention.edits import parse_edits
from primacy.experiments.fix.saved import read_fix
from primacy.graphs.spec import FIRST_FS, FS, KINDS

TOKENS = torch.randint(5, 261, (1, 40), generator=torch.Generator().manual_seed(0))
QUERY, KEY = torch.arange(40)[:, None], torch.arange(40)


@torch.no_grad()
def under(model, edit, tokens=TOKENS):
    with primacy.edited(model, edit):
        return model(tokens).logits


@pytest.mark.parametrize("family", ["gpt2", "llama", "gpt_neox"])
@pytest.mark.parametrize("kept", [4096, 8])
def test_a_graph_is_that_mask(family, kept, monkeypatch):
    monkeypatch.setattr("primacy.attention.kernel.KEPT", kept)
    Path("mine.py").write_text("def odd(query, key):\n    return key % 2\n")
    model = tiny(family)[0]
    for edit, sees in {
        "graph:kind=full": KEY >= 0,
        "graph:kind=strided,stride=4": (QUERY - KEY < 4) | ((QUERY - KEY) % 4 == 0),
        "graph:kind=mine.py:odd": (KEY % 2 == 1) | (KEY == QUERY),
    }.items():
        expected = model(TOKENS, attention_mask=(sees & (KEY <= QUERY))[None, None]).logits
        torch.testing.assert_close(under(model, edit), expected, atol=1e-4, rtol=0)


def test_a_schedule_is_the_model_that_was_built_with_it():
    built, full = tiny("gemma2")[0], tiny("gemma2", layer_types=["full_attention"] * 2)[0]
    torch.testing.assert_close(under(full, "graph:kind=gemma2,size=9"), built(TOKENS).logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_no_graph_lets_a_token_see_a_later_one(kind):
    model, edit = tiny()[0], f"graph:kind={kind}"
    torch.testing.assert_close(under(model, edit, TOKENS[:, :21]), under(model, edit)[:, :21], atol=1e-4, rtol=0)


def test_an_encoder_and_an_idle_key_are_refused():
    for family, edit, message in [("t5", "graph:kind=fs", "both ways"), ("llama", "graph:kind=fs,size=2", "no size")]:
        with pytest.raises(primacy.InputError, match=message):
            under(tiny(family)[0], edit)


def test_a_run_notices_a_changed_function_and_a_saved_fix_runs_no_code_unasked():
    model, how = tiny(), {"labels": LABELS[:3], "edit": "graph:kind=mine.py:f", "progress": False}
    Path("mine.py").write_text("def f(query, key):\n    return key < 9\n")
    primacy.audit(rows(4, LABELS[:3]), model, out="run", **how)
    primacy.fix(rows(40, LABELS[:3]), model, fixes="none", out="contest", **how)
    assert "mine.py:f" in json.dumps(json.loads(Path("contest/fix.json").read_text())["settings"])
    with pytest.raises(primacy.InputError, match="give its --edit again"):
        primacy.load_fix("contest", model)
    assert primacy.load_fix("contest", model, edit=how["edit"])("a text").option in LABELS
    Path("mine.py").write_text("def f(query, key):\n    return key < 8\n")
    with pytest.raises(primacy.InputError, match="edits changed"):
        primacy.audit(rows(4, LABELS[:3]), model, out="run", **how)


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("fs", "kind=fs"),
        ("window:size=4", "kind=window,size=4"),
        ("line+full,layers=1", "kind=line+full,layers=1"),
        ("fs:fans=1/9/1/0/1/1+2/9/1/0/1/2", "kind=fs,fans=1/9/1/0/1/1+2/9/1/0/1/2"),
    ],
)
def test_a_graph_may_be_written_as_the_graph_command_takes_it(short, long):
    assert parse_edits(f"graph:{short}") == parse_edits(f"graph:{long}")


def test_a_run_and_a_fix_that_were_stored_under_the_first_fs_keep_it():
    model, how = tiny(), {"labels": LABELS[:3], "progress": False}

    def fans(config):
        return parse_edits(json.loads(Path(config).read_text())["model"]["edits"])[0].fans

    primacy.audit(rows(2, LABELS[:3]), model, edit=f"graph:fs:fans={FIRST_FS}", out="old", **how)
    for out in ("old", "new"):
        primacy.audit(rows(2, LABELS[:3]), model, edit=["graph:kind=fs"], out=out, **how)
    assert (fans("old/config.json"), fans("new/config.json")) == (FIRST_FS, FS)

    primacy.fix(rows(12, LABELS[:3]), model, fixes="none", edit="graph:fs", out="fix", **how)
    assert parse_edits(read_fix(Path("fix")).settings["edit"])[0].fans == FS
    stored = json.loads(Path("fix/fix.json").read_text())
    typed = ["filler:at=list,count=1,text=fs", "graph:fs+line"]
    Path("fix/fix.json").write_text(json.dumps(stored | {"settings": {"edit": typed}}))
    filler, graph = parse_edits(read_fix(Path("fix")).settings["edit"])
    assert (filler.text, graph.kind, graph.fans) == ("fs", "fs+line", FIRST_FS)
