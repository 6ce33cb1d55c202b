"""`primacy fix` and `primacy predict`, each in a new process."""

import csv
import json
from pathlib import Path

import pytest
from choosers import trials
from commands import KEY, primacy, write_csv
from fix_calibration import TEMPLATE, labels, read, rows
from mock_server import MockServer, error


def reply(prompt):
    """It never looks at the last third of the list."""
    shown, item = read(prompt)
    return labels(9)[item % 9] if labels(9)[item % 9] in shown[:6] else shown[0]


@pytest.fixture
def server():
    with MockServer(reply) as running:
        yield running


@pytest.fixture
def summary(server):
    write_csv("data.csv", rows(110, 9))
    Path("prompt.j2").write_text(TEMPLATE)
    endpoint = ["--model", "openai:m", "--base-url", server.openai_url, "--template", "prompt.j2"]
    status, out, err = primacy("fix", "data.csv", *endpoint, "--fixes", "vote-3,slot-prior", "--out", "run", "--json")
    assert status == 0, err
    return json.loads(out)


@pytest.mark.slow
def test_predict_reproduces_the_held_out_choices_from_the_saved_fix_alone(summary, server):
    assert summary["recommended"] == "vote-3"
    decided = [
        one for one in trials(Path("run")) if (one["fix"], one["part"], one["draw"]) == ("vote-3", "held_out", 0)
    ]
    write_csv("new.csv", [{"text": f"message {one['item']}"} for one in decided] + [{"text": "=1 Text: message 0"}])
    Path("run/fix.json").rename("shipped.json")
    Path("prompt.j2").unlink()
    env = {"PYTHONHASHSEED": "7", "OPENAI_BASE_URL": server.openai_url}
    status, out, err = primacy("predict", "new.csv", "--fix", "shipped.json", env=env)
    *found, formula = csv.DictReader(out.splitlines())
    assert (status, "Warning" in err) == (0, False)
    assert [int(row["choice"]) for row in found] == [one["choice"] for one in decided]
    assert all(0 < float(row["confidence"]) < 1 for row in found)
    assert formula["text"].startswith("'=")
    assert KEY not in Path("shipped.json").read_text()


@pytest.mark.slow
def test_report_prints_a_contest_and_predict_warns_writes_and_guards_the_data(summary, server):
    status, out, _ = primacy("report", "run")
    assert (status, out.startswith("Use vote-3"), "Not tried, slot-prior" in out) == (0, True, True)
    write_csv("new.csv", rows(5, 8))
    other = ["--model", "openai:other", "--base-url", server.openai_url]
    status, out, err = primacy("predict", "new.csv", "--fix", "run", *other, "--out", "found.jsonl")
    assert (status, out, "Warning: The model differs" in err) == (0, "", True)
    assert len(Path("found.jsonl").read_text().splitlines()) == 5
    status, _, err = primacy("predict", "new.csv", "--fix", "run", *other, "--out", "data.csv")
    assert (status, "is an input" in err) == (2, True)


@pytest.mark.slow
def test_predict_keeps_the_older_output_through_a_failure_and_then_resumes(summary, server):
    Path("a.json").write_text("older")
    command = ["predict", "data.csv", "--fix", "run", "--base-url", server.openai_url, "--out", "a.json"]
    status, out, _ = primacy(*command, "--dry-run", "--json")
    assert (status, json.loads(out)["calls"], Path("runs").exists()) == (0, 3 * 110, False)
    server.requests.clear()
    server.check = lambda received: len(server.requests) > 310 and error(401, "revoked")
    assert (primacy(*command, "--concurrency", 1)[0], Path("a.json").read_text()) == (3, "older")
    server.requests.clear()
    assert primacy(*command)[0] == 0
    assert (len(server.requests), len(json.loads(Path("a.json").read_text()))) == (20, 110)
