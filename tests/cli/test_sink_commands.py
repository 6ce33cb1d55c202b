"""`primacy sinks`, `primacy explain` and `--edit`, on a model saved in a folder."""

import csv
import json
import sys
from pathlib import Path

import pytest
from commands import primacy as without_torch
from commands import write_csv
from planted import LABELS, LETTER_ROWS, LETTER_TEMPLATE, planted

from primacy.cli.main import main

TASK = ["data.csv", "--model", "model", "--labels", "labels.txt", "--template", "prompt.j2", "--answer", "letter"]


@pytest.fixture
def primacy(monkeypatch, capsys):
    """The command in this process, since importing torch anew is slow."""
    for part in planted(by_sink=1):
        part.save_pretrained("model")
    write_csv("data.csv", LETTER_ROWS[:24])
    Path("labels.txt").write_text("\n".join(LABELS))
    Path("prompt.j2").write_text(LETTER_TEMPLATE)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["primacy", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, *capsys.readouterr()

    return run


def test_sinks_prints_its_summary_alone_and_is_reported_again_without_torch(primacy):
    status, out, err = primacy("sinks", "--model", "model", "--limit", "3", "--stream", "0", "--out", "run", "--json")
    assert status == 0, err
    assert (json.loads(out)["texts"], json.loads(out)["sink_rate"]["value"]) == (3, 0.25)
    assert json.loads(without_torch("report", "run", "--json")[1]) == json.loads(out)


@pytest.mark.slow
def test_explain_gives_each_arms_trials_and_is_reported_again_without_torch(primacy):
    status, out, err = primacy(
        "explain", *TASK, "--doses", "0", "--side-arms", "none", "--out", "run", "--csv", "a.csv"
    )
    assert status == 0, err
    names = [row["arm"] for row in csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines())]
    assert names == [arm for arm in ("unedited", "sink-0", "other-position", "other-heads") for _ in range(48)]
    assert all(name in out for name in names)
    figures, _, note = without_torch("report", "run")[1].rpartition("Note:")  # which the run gave as it began
    assert figures.split() == out.split() and "no gold" in note


def test_edits_compose_and_belong_to_the_configuration(primacy):
    edits = ["--edit", "scale:weight=0,from=list", "--edit", "filler:at=after-list,count=2"]
    _, out, _ = primacy("audit", *TASK, *edits, "--out", "run", "--json")
    assert json.loads(out)["thirds"]["first"]["value"] == pytest.approx(1 / 3)
    assert len(json.loads(Path("run/config.json").read_text())["model"]["edits"]) == 2
    status, _, err = primacy("audit", *TASK, *edits[:2], "--out", "run")
    assert status == 2 and "edits" in err


def test_a_misspelt_edit_is_refused_before_torch_is_needed():
    status, _, err = without_torch("sinks", "--model", "gpt2", "--edit", "scale:wieght=0")
    assert status == 2 and "no key 'wieght'" in " ".join(err.split())
