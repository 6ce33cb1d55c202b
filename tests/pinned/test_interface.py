"""What the manual shows keeps working: names, flags, keywords and what a result offers."""

# ruff: noqa: E501

import re
from pathlib import Path

import pytest
from choosers import TEMPLATE, first, rows
from pinned.jobs import command

import primacy

NAMES = """Ask Case Decision DryRun Estimate Fix InputError ModelError NotApplicableError Prediction PrimacyError Result
Summary analyze audit demo depth edited explain fix graph graph_search load_fix load_twin predict probe report sinks
study summaries twins"""
LOADING = "revision dtype device token-budget edit trust-remote-code"
LOCAL = f"system chat plain max-tokens {LOADING}"
HOSTED = "base-url concurrency temperature timeout retries"
CHOICES = "text gold labels options id gold-as data-dir split template answer judge ties normalise generate pattern"
RAY = "executor workers worker-gpus ray-address"
RUN = "out json csv dry-run limit"
GATES = "max-flip-rate max-spem"
FLAGS = {
    "demo": "dry-run out json",
    "audit": f"model design orders seed repeats shipped skip-unfit scores {RUN} {GATES} {CHOICES} {LOCAL} {HOSTED} {RAY}",
    "analyze": f"where judge verdicts first answered out json csv {GATES}",
    "fix": f"model fixes budget max-calls held-out seed skip-unfit {RUN} {CHOICES} {LOCAL} {HOSTED}",
    "predict": f"fix model dry-run out json text labels options id data-dir split normalise generate pattern {LOCAL} {HOSTED}",
    "depth": f"model lengths depths tactics chunk text gold passages gold-passage id split template seed skip-unfit {RUN} {LOCAL} {HOSTED}",
    "summaries": f"model articles max-words directives encoder layer embed design orders seed skip-unfit text split template {RUN} {LOCAL} {HOSTED}",
    "study": f"seed trust data-dir device {RUN} {RAY}",
    "sinks": f"model corpus text tokens seed stream window {RUN} {LOADING}",
    "explain": f"model doses side-arms side-limit design orders seed skip-unfit {RUN} {CHOICES} {LOCAL}",
    "twins": f"corpus data attentions variants seeds set pair trust data-dir dtype device trust-remote-code {RUN}",
    "probe": f"model lengths tokens corpus text seed generate {RUN} {LOCAL} {HOSTED}",
    "graph": "nodes layers model revision trust-remote-code out json csv",
    "graph search": "nodes candidates max-mixing max-degree seed out json csv",
    "report": f"pattern json csv {GATES}",
}  # fmt: skip
# Each function's arguments, by name, with values that end the call before any work.
MISSING = {"data": "missing.csv", "model": 0}
ARGUMENTS = {
    **dict.fromkeys(["audit", "fix", "depth", "summaries", "explain"], MISSING),
    "analyze": {"log": "missing.csv"},
    "predict": {"data": "missing.csv", "fix": "missing"},
    "study": {"config": "missing.yaml"},
    "sinks": {"model": 0, "corpus": "missing.txt"},
    "probe": {"name": "missing", "model": 0},
    "graph": {"name": "missing"},
}


def test_names():
    assert set(NAMES.split()) <= set(primacy.__all__)
    assert all(callable(getattr(primacy, name)) for name in NAMES.split())


@pytest.mark.parametrize("name", FLAGS)
def test_flags(name):
    status, printed = command(f"{name} --help")
    assert status == 0
    assert set(FLAGS[name].split()) - set(re.findall(r"--([a-z][a-z-]*)", printed)) == set()


@pytest.mark.parametrize("name", [*ARGUMENTS, "twins", "graph search"])
def test_each_flag_is_a_keyword_and_arguments_keep_their_names_and_places(name):
    function, named = getattr(primacy, name.replace(" ", "_")), ARGUMENTS.get(name, {})
    keywords = {flag.replace("-", "_") for flag in FLAGS[name].split()} - {"json", "csv", "max_flip_rate", "max_spem"}
    keywords = {"reader" if keyword == "pattern" else keyword for keyword in keywords} | {"progress"}
    rest = ["missing.yaml"] * (name == "twins")
    bad = {"candidates": 0} if name == "graph search" else {}
    for keyword in sorted(keywords - named.keys() - bad.keys()):
        value = True if keyword in ("dry_run", "progress") else None
        for args, kwargs in (([*named.values(), *rest], {}), (rest, named)):
            with pytest.raises(primacy.InputError) as raised:
                function(*args, **kwargs, **bad, **{keyword: value})
            assert "There is no setting" not in str(raised.value)


def test_an_unknown_keyword_is_refused_by_name():
    with pytest.raises(primacy.InputError, match="There is no setting 'limt'"):
        primacy.audit(rows(6), first, limt=3)


def test_what_a_result_offers():
    result = primacy.audit(rows(24), first, template=TEMPLATE, orders=3, repeats=1, out="run", progress=False)
    assert isinstance(result, primacy.Result) and isinstance(result.summary, primacy.Summary)
    assert isinstance(result.flip_rate, primacy.Estimate) and result.flip_rate.low <= result.flip_rate.value
    assert (result.verdict, result.effects, result.thirds.first.value) == ("biased", ["primacy"], 1)
    assert (result.folder, result.report) == (Path("run"), Path("run/report.html"))
    assert result.to_dict()["trials"] == len(result.to_frame()) == 72
    columns = "item text order choice chosen_slot gold gold_slot correct status repeat shipped reply"
    assert list(result.to_frame()) == columns.split()
    result.to_csv("trials.csv")
    assert len(Path("trials.csv").read_text().splitlines()) == 73
    assert result.gate(max_flip_rate=0.05) and not result.gate(max_flip_rate=1)
    assert primacy.report("run").to_dict() == result.to_dict()
    planned = primacy.audit(rows(24), first, template=TEMPLATE, repeats=1, dry_run=True)
    assert isinstance(planned, primacy.DryRun) and (planned.items, planned.calls) == (24, 48)


def test_exit_statuses():
    primacy.audit(rows(24), first, template=TEMPLATE, out="run", progress=False)
    lines = ["report run", "report run --max-flip-rate 0.05", "report missing", "audit"]
    assert [command(line)[0] for line in lines] == [0, 1, 2, 2]
