"""The command, run as users run it, against a loopback mock."""

import json
import resource
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

import pytest
from choosers import LABELS, TEMPLATE, first, right, rows, trials
from commands import KEY, primacy, start, write_csv
from mock_server import MockServer, completion, error


@pytest.fixture
def audit():
    write_csv("data.csv", rows(120))
    Path("prompt.j2").write_text(TEMPLATE + "\n")

    def arguments(server, out="run"):
        endpoint = ["--model", "openai:m", "--base-url", server.openai_url]
        return ["audit", "data.csv", "--template", "prompt.j2", *endpoint, "--out", out]

    return arguments


def wait_for_lines(count, process):
    path = Path("run/trials.jsonl")
    while not path.exists() or path.read_bytes().count(b"\n") < count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


@pytest.mark.slow
def test_a_run_with_faults_and_two_kills_equals_an_unbroken_one(audit):
    def reply(prompt):
        return first(prompt) if zlib.crc32(prompt.encode()) % 3 == 0 else right(prompt)

    with MockServer(reply) as server:
        assert primacy(*audit(server, "whole"), env={"PYTHONHASHSEED": "1"})[0] == 0
    with MockServer(reply, fault_rate=0.2, delay=0.02, hang=2) as server:
        arguments = [*audit(server), "--timeout", 0.5, "--retries", 12]
        for lines in (50, 130):
            with start(*arguments) as process:
                wait_for_lines(lines, process)
                process.kill()
        assert len(Path("run/trials.jsonl").read_text().splitlines()) < 240
        assert primacy(*arguments, env={"PYTHONHASHSEED": "2"})[0] == 0
    assert {"429", "500", "timeout", "broken_json"} <= set(server.faults_served)
    assert trials(Path("run")) == trials(Path("whole"))
    assert not any(KEY.encode() in path.read_bytes() for path in Path("run").iterdir())


def test_ctrl_c_exits_with_130_and_keeps_the_trials(audit):
    def listening():  # a shell's background job inherits an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with MockServer(first, delay=0.1) as server, start(*audit(server), preexec_fn=listening) as process:
        wait_for_lines(5, process)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert "resume" in process.stderr.read()
    assert len(trials(Path("run"))) >= 5


@pytest.mark.slow
def test_a_full_disk_stops_clearly_and_the_run_resumes(audit):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))

    with MockServer(first) as server:
        once = [*audit(server), "--repeats", 1]
        status, _, err = primacy(*once, preexec_fn=small_disk, env={"PYTHONDONTWRITEBYTECODE": "1"})
        assert (status, "disk is full" in err) == (2, True)
        status, out, _ = primacy(*once, "--json")
    assert json.loads(out)["statuses"] == {"ok": 240}
    assert len(server.requests) < 240 + 20


@pytest.mark.slow
def test_gates_set_the_exit_status_and_json_stands_alone(audit):
    with MockServer(right) as server:
        status, out, err = primacy(*audit(server), "--max-flip-rate", 0.1, "--json", "--csv", "out.csv")
    assert (status, json.loads(out)["flip_rate"]["value"]) == (0, 0)
    assert "text: text" in err
    assert len(Path("out.csv").read_text().splitlines()) == 1 + 240 + 60  # with the sample that measures noise
    status, out, err = primacy("report", "run", "--max-flip-rate", 0.001)  # the estimate is 0, its upper end is not
    assert (status, "Gate failed" in err) == (1, True)
    assert primacy("analyze", "run/trials.jsonl", "--max-spem", 0.5)[0] == 0


@pytest.mark.slow
def test_a_wrong_key_fails_on_the_first_call_and_the_folder_can_be_used_again(audit):
    with MockServer(check=lambda received: error(401, f"bad key {KEY}")) as server:
        assert (primacy(*audit(server))[0], len(server.requests)) == (3, 1)
    with MockServer(first) as server:
        assert primacy(*audit(server), "--limit", 6)[0] == 0


def test_a_server_that_cuts_prompts_stops_the_run(audit):
    Path("prompt.j2").write_text(TEMPLATE + " Think with care." * 300)
    with MockServer(lambda prompt: completion(LABELS[0], usage={"prompt_tokens": 128})) as server:
        status, _, err = primacy(*audit(server))
    assert (status, "cut" in err) == (3, True)


def test_a_dry_run_makes_no_call(audit):
    with MockServer() as server:
        status, out, _ = primacy(*audit(server), "--dry-run", "--repeats", 1)
    assert (status, server.requests, Path("run").exists()) == (0, [], False)
    assert "Pick: " in out
    assert "Calls: 240" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "nowhere.csv", "--model", "gpt2"], "nowhere.csv does not exist"),
        (["demo"], "'local' extra"),
        (["report", "."], "no run folder"),
        (["analyze", "x.csv", "--where", "oops"], "COL=VALUE"),
        (["report", ".", "--max-flip-rate", "5"], "less than or equal to 1"),
    ],
)
def test_bad_input_exits_with_2(arguments, message):
    status, out, err = primacy(*arguments)
    assert (status, out, message in err) == (2, "", True)


def test_help_imports_nothing_heavy():
    program = "import sys, primacy.cli.main; print(*{'numpy', 'pydantic', 'torch', 'jinja2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "\n"


@pytest.mark.slow
def test_a_command_prints_a_note_once_and_draws_its_charts():
    write_csv("data.csv", rows(12))
    with MockServer(lambda prompt: "refund") as server:
        status, out, err = primacy(
            "audit", "data.csv", "--model", "openai:m", "--base-url", server.openai_url, charts=True
        )
    assert (status, (out + err).count("gold is read as the option's text")) == (0, 1)
    assert "<svg" in next(Path("runs").glob("*/report.html")).read_text()


def test_a_closed_pipe_is_no_fault():
    write_csv("data.csv", rows(12))
    process = start("audit", "data.csv", "--model", "openai:m", "--dry-run")
    process.stdout.close()
    assert (process.wait(60), "Error" in process.stderr.read()) == (141, False)
