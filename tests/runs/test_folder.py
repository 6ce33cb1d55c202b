"""Resuming, refusing and reading run folders."""

import json
import shutil
from pathlib import Path

import pytest
from choosers import LABELS, TEMPLATE, first, rows, trials

import primacy
from primacy.runs.folder import RunFolder

RUN = Path("run")
SAMPLES = Path(__file__).parents[1] / "samples"


class Counting:
    """Takes the first option. `hook` sees the number of each call, and is no part of the model's identity."""

    calls = 0
    hook = None

    def __call__(self, prompt):
        Counting.calls += 1
        if Counting.hook:
            Counting.hook(Counting.calls)
        return first(prompt)


@pytest.fixture(autouse=True)
def _same_model(monkeypatch):
    monkeypatch.setattr("primacy.models.function.fingerprint", lambda function: "same")
    Counting.hook = None


def audit(data=None, **settings):
    Counting.calls = 0
    settings = {"labels": LABELS, "template": TEMPLATE, "out": RUN, "concurrency": 1, "repeats": 1} | settings
    return primacy.audit(data or rows(30), Counting(), **settings)


def raise_at(calls, error):
    def hook(call):
        if call in calls:
            raise error

    Counting.hook = hook


def test_a_run_broken_off_in_mid_line_resumes_to_the_unbroken_result():
    whole = audit(out="whole")
    raise_at({21}, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        audit()
    with (RUN / "trials.jsonl").open("a") as file:
        file.write('{"item": "3", "ord')
    assert "unfinished: 20 of 60" in primacy.report(RUN).warnings[0]
    Counting.hook = None
    assert audit().summary == whole.summary
    assert Counting.calls == 40
    assert (RUN / "trials.jsonl").read_bytes() == Path("whole/trials.jsonl").read_bytes()


def test_only_errors_are_asked_again():
    raise_at({10, 20}, TimeoutError("slow"))
    assert audit().statuses == {"ok": 58, "error": 2}
    Counting.hook = None
    assert (audit().statuses, Counting.calls, len(trials(RUN))) == ({"ok": 60}, 2, 60)
    assert (audit().trials, Counting.calls) == (60, 0)


def figures(result):
    return result.summary.model_dump(exclude={"notes"})


def test_raising_the_limit_extends_a_run_and_lowering_it_loses_nothing():
    small = audit(limit=10)
    fresh = audit(limit=25, out="fresh")
    assert (figures(audit(limit=25)), Counting.calls) == (figures(fresh), 30)
    assert (figures(audit(limit=10)), Counting.calls) == (figures(small), 0)
    assert figures(primacy.report(RUN)) == figures(small)
    assert (audit().trials, Counting.calls) == (60, 10)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"template": TEMPLATE + "!"}, "template"),
        ({"data": rows(31)}, "data hash"),
        ({"labels": LABELS[::-1]}, "labels"),
        ({"reader": "(.*)"}, "model reader"),
    ],
)
def test_another_configuration_is_refused_by_name(change, named):
    audit()
    before = {path.name: path.read_bytes() for path in RUN.iterdir()}
    with pytest.raises(primacy.InputError, match=named):
        audit(**change)
    assert {path.name: path.read_bytes() for path in RUN.iterdir()} == before


def test_a_column_that_the_template_reads_is_part_of_the_data():
    audit([row | {"topic": "a"} for row in rows(6)], template=TEMPLATE + "{{ topic }}")
    with pytest.raises(primacy.InputError, match="data hash"):
        audit([row | {"topic": "b"} for row in rows(6)], template=TEMPLATE + "{{ topic }}")


def test_other_library_versions_only_warn(caplog):
    audit(limit=5)
    config = json.loads((RUN / "config.json").read_text())
    (RUN / "config.json").write_text(json.dumps(config | {"versions": {"numpy": "0.1"}}))
    assert (audit().trials, Counting.calls) == (60, 50)
    assert "numpy 0.1" in caplog.text


def test_a_second_writer_is_refused():
    with RunFolder(RUN).locked(), pytest.raises(primacy.InputError, match="Another primacy"):
        audit()


def test_a_function_gets_a_finished_runs_answers_only_when_given_its_folder():
    assert audit(out=None).folder != audit(out=None).folder
    assert Counting.calls == 60


def test_a_damaged_line_is_named():
    audit()
    lines = (RUN / "trials.jsonl").read_text().splitlines(keepends=True)
    (RUN / "trials.jsonl").write_text("".join([*lines[:4], "oops\n", *lines[5:]]))
    with pytest.raises(primacy.InputError, match="line 5"):
        audit()


def test_someone_elses_files_are_not_overwritten():
    RUN.mkdir()
    (RUN / "report.html").write_text("mine")
    with pytest.raises(primacy.InputError, match=r"report\.html"):
        audit()
    assert (RUN / "report.html").read_text() == "mine"


def test_report_and_analyze_recompute_the_audits_figures():
    result = audit()
    (RUN / "summary.json").unlink()
    assert primacy.report(RUN).summary == result.summary
    assert primacy.analyze(RUN / "trials.jsonl").summary == result.summary


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_opens_whole(version):
    shutil.copytree(SAMPLES / f"run-format-{version}", RUN)
    stored = json.loads((RUN / "summary.json").read_text())
    result = primacy.report(RUN)
    assert primacy.Summary.model_validate(stored).statuses == result.statuses
    assert (result.slots, result.flip_rate.value) == (stored["slots"], stored["flip_rate"]["value"])
    assert result.to_frame()["text"].str.len().min() > 0


def test_a_later_format_asks_for_an_upgrade():
    RUN.mkdir()
    (RUN / "config.json").write_text('{"format": 99}')
    with pytest.raises(primacy.InputError, match="Upgrade"):
        primacy.report(RUN)
