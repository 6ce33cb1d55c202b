"""Every experiment in the table lives the same life: run, interrupt, report, resume, a change, a second writer."""

import json
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from commands import KEY
from filelock import FileLock
from pinned.jobs import JOBS, command, summary_of
from scenarios import TOKEN, Service

import primacy
from primacy.experiments.kernel import Experiment
from primacy.experiments.table import TABLE
from primacy.runs.journal import Journal

INPUTS = Path(__file__).parents[1] / "samples" / "release-8bf1187"
EXPERIMENTS = [name for name, row in TABLE.items() if isinstance(row.load(), Experiment)]
CHANGES = {"analyze": "--judge", "graph": "--nodes 8", "twins": "--set steps=5"}


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    shutil.copytree(INPUTS, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs"))
    with Service() as server:
        yield server


@pytest.fixture
def journal(monkeypatch):
    """Counts the records made, and presses Ctrl-C once `lasts` of them are stored."""

    def add(self, record, stored=Journal.add):
        stored(self, record)
        add.made += 1
        if add.made == add.lasts:
            raise KeyboardInterrupt

    add.made, add.lasts = 0, None
    monkeypatch.setattr(Journal, "add", add)
    return add


def job_of(name, service):
    if name == "compare":
        for out, template in (("first", None), ("second", "prompt.j2")):
            primacy.audit("data.csv", "model", limit=6, template=template, out=out, progress=False)
        return "compare first second"
    line = next(line for job, line in JOBS.items() if job.removesuffix("-hosted") == name.replace(" ", "-"))
    return line.format(url=f"{service.anthropic_url}/v1")


def timeless(summary):
    return json.loads(json.dumps(summary), object_hook=lambda part: part | {"seconds": 0})


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in ("explain", "twins"))) for name in EXPERIMENTS]
)
def test_the_life_of_a_run(name, service, journal, capsys):
    line, journal.made = job_of(name, service), 0
    unbroken, records, journal.made = summary_of(f"{line} --out unbroken"), journal.made, 0
    if records:  # the rest write all that they have at once
        journal.lasts = records * 3 // 4
        assert command(line)[0] == 130
        (folder,) = Path("runs").iterdir()
        on_the_way_out = (folder / "summary.json").exists() and (folder / "report.html").exists()
        capsys.readouterr()
        status, _ = command(f"report {folder} --json")
        said = capsys.readouterr().err
        assert status == (0 if on_the_way_out else 2) and ("unfinished" in said or "not been run" in said)

    resumed = summary_of(line)
    (folder,) = Path("runs").iterdir()
    assert journal.made == records
    assert timeless(resumed) == timeless(unbroken) == timeless(summary_of(f"report {folder}"))

    recorded = shlex.split((folder / "command.txt").read_text())
    assert sorted(recorded) == sorted(["primacy", *shlex.split(line)])

    shutil.copy("study.yaml", "other.yaml")
    changed = f"{line} {CHANGES.get(name, '--seed 1')}".replace("study.yaml", "other.yaml")
    changed = "compare second first" if name == "compare" else changed
    capsys.readouterr()
    # A study's folder takes any grid, since each cell has its own.
    assert command(f"{changed} --out {folder}")[0] == (0 if name == "study" else 2)
    assert name == "study" or "Choose another folder" in capsys.readouterr().err

    with FileLock(folder / ".lock"):
        assert command(f"{line} --out {folder}")[0] == 2
    assert "Another primacy is writing" in capsys.readouterr().err


def test_a_resumed_study_keeps_its_cells_family_and_size(service):
    first, again = (primacy.study("study.yaml", out="run", progress=False) for _ in range(2))
    assert [(cell.family, cell.parameters > 0) for cell in again.cells] == [("llama", True)] * 2
    assert again.regression == first.regression


def test_analyze_and_report_count_the_same_trials_after_a_lower_limit(service):
    for limit in (12, 6):
        primacy.audit("data.csv", "model", limit=limit, out="run", progress=False)
    assert len(Path("run/trials.jsonl").read_text().splitlines()) == 24
    assert primacy.analyze("run/trials.jsonl").trials == primacy.report("run").trials == 12


def test_the_recorded_command_keeps_every_word_but_a_secret(service):
    Path("my.data").mkdir()
    data, url = shutil.copy("data.csv", "my.data"), f"{service.anthropic_url}/{TOKEN}/v1"
    words = {"system": f"Pick one key: not {KEY}", "reader": re.compile("(?:key=)?is: (.+)"), "limit": np.int64(6)}
    primacy.audit(data, "openai:m", base_url=url, template="prompt.j2", out="run", **words)
    _, _, recorded, *flags = shlex.split(Path("run/command.txt").read_text())
    assert recorded == "my.data/data.csv"
    assert dict(zip(flags[::2], flags[1::2], strict=True)) == {
        "--model": "openai:m",
        "--base-url": f"{service.anthropic_url}/<the rest>",
        "--template": "prompt.j2",
        "--system": "Pick one key: not [redacted]",
        "--pattern": "(?:key=)?is: (.+)",
        "--limit": "6",
    }


def test_a_results_trials_are_its_own_or_are_refused():
    settings = {"lengths": 3, "tactics": "plain", "out": "run"}
    first = primacy.depth("facts", lambda prompt: "Paris", limit=4, **settings)
    with chdir(".."):
        assert len(first.to_frame()) == first.trials == 20
    primacy.depth("facts", lambda prompt: "Paris", limit=6, **settings)
    with pytest.raises(primacy.InputError, match="has gone or changed"):
        first.to_frame()


@pytest.mark.slow
def test_twins_that_were_being_extended_are_not_reported_as_finished(service, journal):
    line = f"{JOBS['twins']} --out run"
    assert command(line)[0] == 0
    journal.lasts = journal.made + 1
    assert command(f"{line} --seeds 2")[0] == 130
    assert not Path("run/summary.json").exists() and command("report run")[0] == 2
