"""What release 8bf1187 stored opens whole, resumes with no call repeated, and is what a new run would ask."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from commands import KEY
from pinned.jobs import JOBS, command, summary_of
from scenarios import Service

RELEASE = Path(__file__).parents[1] / "samples" / "release-8bf1187"
PROSE = {"warnings", "notes", "recommendation", "about", "reason", "dropped", "phi_sink_withheld"}
# Figures that CHANGELOG.md says have changed since.
CHANGED = {"study": {"counts", "regression"}}
REGRADED = "depth-local"  # on resuming: one reply that was cut off no longer counts as an answer
# Where each job's calls or measurements are kept. The rest have none, or keep them in runs of their own.
JOURNALS = {
    "audit-hosted": "trials.jsonl",
    "audit-local": "trials.jsonl",
    "fix-hosted": "calls.jsonl",
    "fix-local": "calls.jsonl",
    "depth-hosted": "calls.jsonl",
    "summaries": "trials.jsonl",
    "sinks": "measures.jsonl",
    "explain": "arms/sink-0/trials.jsonl",
    "probe": "measures.jsonl",
    "graph-search": "measures.jsonl",
}


@pytest.fixture
def job(monkeypatch):
    """Runs a job, and gives its summary and the work done: calls to the service, or passes through a decoder."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)
    passes = []
    counting = torch.nn.modules.module.register_module_forward_pre_hook(
        lambda module, _: passes.append(1) if type(module).__name__ == "LlamaMLP" else None
    )
    with Service() as service, counting:
        for path in [*Path("runs").rglob("config.json"), *Path("runs").rglob("fix.json")]:
            path.write_text(re.sub(r"http://127.0.0.1:\d+", service.anthropic_url, path.read_text()))

        def run(line):
            before = len(service.requests) + len(passes)
            summary = summary_of(line, url=f"{service.anthropic_url}/v1")
            return summary, len(service.requests) + len(passes) - before

        yield run


def leaves(summary, place=()):
    if isinstance(summary, dict | list):
        for key, value in summary.items() if isinstance(summary, dict) else enumerate(summary):
            if key not in PROSE:
                yield from leaves(value, (*place, key))
    else:
        yield place, summary


def assert_whole(found, name, but=()):
    stored = json.loads((RELEASE / "runs" / name / "summary.json").read_text())
    assert stored.keys() <= found.keys()
    kept = {key: value for key, value in stored.items() if key not in CHANGED.get(name, ())}
    wanted, found = (
        {place: value for place, value in leaves(kept) if not {"seconds", *but} & {*place}},
        dict(leaves(found)),
    )
    assert len(wanted) > 20
    near = {place: pytest.approx(value, abs=1e-3, rel=1e-3) for place, value in wanted.items() if type(value) is float}
    assert {place: found.get(place, "missing") for place in wanted} == wanted | near


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize("name", JOBS)
def test_a_stored_run_gives_its_whole_summary_and_resumes_for_nothing(job, name):
    for line in (f"report runs/{name}", f"{JOBS[name]} --out runs/{name}"):
        summary, work = job(line)
        assert work == 0
        if name != REGRADED or line.startswith("report"):
            assert_whole(summary, name)


@pytest.mark.parametrize("name", JOURNALS)
def test_a_stored_run_that_was_killed_mid_line_redoes_only_what_it_lacks(job, name):
    journal = Path("runs", name, JOURNALS[name])
    whole = journal.read_text().splitlines(keepends=True)
    kept = whole[: len(whole) // 2]
    journal.write_text("".join(kept) + whole[len(kept)][:20])
    Path("runs", name, "summary.json").unlink()
    summary, work = job(f"{JOBS[name]} --out runs/{name}")
    if name == "fix-local":  # a call costs the tokens that today's search computes, and equal gains are ranked by cost
        ranked = [fix["name"] for fix in json.loads((RELEASE / "runs" / name / "summary.json").read_text())["fixes"]]
        summary["fixes"].sort(key=lambda fix: ranked.index(fix["name"]))
    assert_whole(summary, name, but=("tokens", "cost", "frontier") if name == "fix-local" else ())
    assert len(lines(journal)) == len(whole)
    if "{url}" in JOBS[name]:
        assert work == len(whole) - len(kept)


@pytest.mark.parametrize("name", ["audit-local", "audit-chat", "judge"])
def test_a_new_run_has_the_sample_orders_and_prompts_of_the_release(job, name):
    assert_whole(job(f"{JOBS[name]} --out new")[0], name)
    new, old = (
        [(line["item"], line["order"], line["tokens"]) for line in lines(folder / "trials.jsonl")]
        for folder in (Path("new"), RELEASE / "runs" / name)
    )
    assert new == old


def test_new_twins_train_on_the_rows_of_the_release(job):
    stored = json.loads((RELEASE / "runs/twins/summary.json").read_text())["sizes"][0]["hashes"][0]
    assert job(f"{JOBS['twins']} --out new")[0]["sizes"][0]["hashes"][0]["batches"] == stored["batches"]


@pytest.mark.parametrize("name", ["fix-hosted", "fix-local"])
def test_a_stored_fix_predicts_what_it_did(job, name):
    found, _ = job(f"predict data.csv --fix runs/{name}" + " --base-url {url}" * (name == "fix-hosted"))
    assert found == json.loads((RELEASE / f"{name}.json").read_text())


def test_a_later_format_is_refused(job):
    path = Path("runs/audit-local/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    assert command("report runs/audit-local")[0] == 2
