"""The Ray executor, on one cluster that it starts on this machine, against one process."""

import ipaddress
import itertools
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from choosers import TEMPLATE, first, rows, trials
from hypothesis import given
from hypothesis import strategies as st
from logged import request
from mock_server import MockServer, completion, error
from tiny_models import tiny

import primacy
from primacy.data.loader import load_dataset
from primacy.runs import trials as execute
from primacy.runs.ray import MOST, Cluster, shares
from primacy.tasks.orders import in_asking_order, plan


def choices(result):
    return [
        [(t["item"], t["order"], t["choice"]) for t in trials(result.folder / "cells" / c.folder)] for c in result.cells
    ]


def command(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:  # it has just ended
        return ""


def children(name):
    return [child for child in psutil.Process().children(recursive=True) if name in command(child)]


@given(st.integers(2, 700), st.integers(2, 9))
def test_shares_cover_every_trial_once_and_split_no_order_that_fits(items, options):
    labels = [f"label {n}" for n in range(options)]
    data = load_dataset(rows(items, labels), labels=labels)
    asked = in_asking_order(plan(data.items, design="balanced", orders=2, seed=0, shared=True), shared=True)
    cut = list(shares(asked, shared=True))
    assert [index for share in cut for index in share] == list(range(len(asked))) and max(map(len, cut)) <= MOST
    if items < MOST - 16:
        assert sum(len({asked[index].order for index in share}) for share in cut) == len({t.order for t in asked})


def test_rays_flags_need_ray():
    with pytest.raises(primacy.InputError, match="--workers needs --executor ray"):
        primacy.audit(rows(6), str, workers=2)


@pytest.mark.slow
def test_a_lost_cluster_is_not_replaced_by_one_with_rays_own_settings(monkeypatch):
    import ray

    started = []
    monkeypatch.setattr(ray, "init", lambda *given, **_: started.append(given))  # as if lost at once
    with closing(Cluster("ray://127.0.0.1:1")) as cluster, pytest.raises(ray.exceptions.RaySystemError):
        cluster.ray.wait([])
    assert started == [("ray://127.0.0.1:1",)]


SPREAD = {"template": TEMPLATE, "executor": "ray", "workers": 2, "progress": False}


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    """Started as it would be under `uv run`, in a project with a secret, by a program that had imported Ray."""
    import ray
    from ray._private.runtime_env import uv_runtime_env_hook

    project, before = tmp_path_factory.mktemp("project"), dict(os.environ)
    (project / ".env").write_text("KEY=secret")
    (project / "pyproject.toml").touch()
    with closing(Cluster(None)) as cluster:
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(project)
            patch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/the-workers-own")
            patch.setattr(uv_runtime_env_hook, "_get_uv_run_cmdline", lambda: ["uv", "run", "primacy"])
            assert "working_dir" in uv_runtime_env_hook.hook(None)  # so Ray alone would upload it
            assert cluster.ray is ray
        yield ray
    assert not children("raylet") and "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in os.environ.keys() - before.keys()


@pytest.mark.slow
def test_a_cluster_of_ours_holds_no_folder_and_listens_on_loopback_alone(ray, monkeypatch):
    hosts, record = [], execute.record_of

    def looking(trial, *rest):
        if not hosts:
            assert children("ray::Worker") and children("raylet")
            assert not children("dashboard/dashboard.py")  # it would ask the clouds' metadata addresses
            for process in (psutil.Process(), *children("ray")):
                with suppress(psutil.NoSuchProcess):
                    hosts.extend(c.laddr.ip for c in process.net_connections("tcp") if c.status == psutil.CONN_LISTEN)
        return record(trial, *rest)

    monkeypatch.setattr(execute, "record_of", looking)
    primacy.audit(rows(6), lambda prompt: "fund", **SPREAD)
    assert len(hosts) >= 4 and all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)
    assert not {"working_dir", "py_executable"} & set(ray.get_runtime_context().runtime_env)


@pytest.mark.slow
def test_logged_requests_give_the_figures_of_one_process(ray):
    log = [request("chat", "examples", f"Ticket {number}") for number in range(12)]

    def model(request):
        return request["messages"][-2]["content"]

    alone = primacy.audit(log, model, out="alone", progress=False)
    spread = primacy.audit(log, model, out="spread", executor="ray", workers=2, progress=False)
    assert spread.summary == alone.summary and alone.slots[-1] == 1


@pytest.mark.slow
def test_a_study_with_a_worker_killed_midway_gives_the_choices_of_one_process(ray, monkeypatch, caplog):
    for family in ("llama", "t5"):
        for part in tiny(family):
            part.save_pretrained(family)
    data = [{"data": rows(60), "name": "tickets"}, {"data": rows(20), "name": "few", "design": "paper"}]
    config = {"models": ["llama", "t5"], "data": data, "settings": {"template": TEMPLATE}}
    alone, stored, record = primacy.study(config, out="alone"), [], execute.record_of

    def killing(trial, *rest):
        stored.append(trial)
        if len(stored) == 30:
            children("ray::Worker")[0].send_signal(signal.SIGKILL)
        return record(trial, *rest)

    monkeypatch.setattr(execute, "record_of", killing)
    spread = primacy.study(config, out="spread", executor="ray", workers=2)
    assert "A worker was lost" in caplog.text and len(stored) == 320
    assert choices(spread) == choices(alone) and len({choice for _, _, choice in choices(alone)[0]}) > 1
    assert spread.summary == alone.summary


@pytest.mark.slow
def test_a_trial_that_kills_every_worker_stops_the_audit_which_then_resumes(ray, tmp_path):
    fatal = tmp_path / "fatal"

    def chooser(prompt):
        if "message 7 " in prompt and fatal.exists():
            os._exit(1)
        return prompt[6:].partition("|")[0]

    fatal.touch()
    with pytest.raises(primacy.ModelError, match="workers keep failing"):
        primacy.audit(rows(60), chooser, out="run", concurrency=1, **SPREAD)
    assert 0 < len(trials(Path("run"))) < 120
    fatal.unlink()
    assert primacy.audit(rows(60), chooser, out="run", concurrency=1, **SPREAD).slots[0] == 1


@pytest.mark.slow
def test_a_lost_worker_and_ctrl_c_lose_only_the_calls_in_flight(ray, monkeypatch):
    stored, record, concurrency = [], execute.record_of, 2

    def disturbed(trial, answer, *rest):
        if len(stored) == 20:
            for worker in children("ray::Worker"):
                worker.send_signal(signal.SIGKILL)
        if len(stored) == 70:
            stored.append(None)
            raise KeyboardInterrupt
        stored.append(answer)
        return record(trial, answer, *rest)

    monkeypatch.setattr(execute, "record_of", disturbed)
    with MockServer(first) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.openai_url)  # and the workers' own is another
        settings = SPREAD | {"concurrency": concurrency, "out": "run", "repeats": 1}
        with pytest.raises(KeyboardInterrupt):
            primacy.audit(rows(60), "openai:m", **settings)
        assert len(trials(Path("run"))) == 70
        result = primacy.audit(rows(60), "openai:m", **settings)
        assert len(server.requests) <= len(trials(result.folder)) + 2 * SPREAD["workers"] * concurrency
        spread, stored[:] = stored[:70], [None] * 100
        primacy.audit(rows(60), "openai:m", template=TEMPLATE, repeats=1, progress=False)
    assert set(spread) <= set(stored[100:]) and {answer.served_model for answer in spread} == {"mock-1"}


@pytest.mark.slow
def test_a_worker_left_midway_ends_even_if_it_is_not_killed(ray, monkeypatch):
    """Ray's kill is only a request, which a cluster that then shuts down may never deliver."""
    workers, pid = [], Path("pid").resolve()

    def interrupted(trial, answer, *rest):
        workers.append(psutil.Process(int(pid.read_text())))
        raise KeyboardInterrupt

    def chooser(prompt):
        pid.write_text(str(os.getpid()))
        return "fund"

    monkeypatch.setattr(execute, "record_of", interrupted)
    monkeypatch.setattr(ray, "kill", lambda worker: worker.__ray_terminate__.remote())
    with pytest.raises(KeyboardInterrupt):
        primacy.audit(rows(6), chooser, concurrency=1, **SPREAD | {"workers": 1})
    gone, alive = psutil.wait_procs(workers, timeout=30)
    for worker in alive:
        worker.kill()
    assert gone and not alive


@pytest.mark.slow
def test_an_outage_stops_a_run_after_as_many_failures_as_in_one_process(ray):
    def statuses(**settings):
        together, calls = threading.Barrier(settings.get("workers", 1), timeout=100), itertools.count()

        def check(_):
            """The workers meet at their first calls and at their first failures, so every success is stored by then."""
            call = next(calls)
            if call < together.parties or 60 <= call < 60 + together.parties:
                together.wait()
            return call >= 60 and error(500, "down")

        with MockServer(first, check=check) as server:
            settings |= {"base_url": server.openai_url, "concurrency": 1, "retries": 0}
            with pytest.raises(primacy.ModelError, match="32 calls in a row failed"):
                primacy.audit(rows(200), "openai:m", **settings)
        return [trial["status"] for trial in trials(Path(settings["out"]))]

    assert statuses(out="spread", **SPREAD) == statuses(out="alone", template=TEMPLATE) == ["ok"] * 60 + ["error"] * 31


@pytest.mark.slow
def test_a_workers_wait_is_heard_of_while_it_lasts_and_long_prompts_are_no_outage(ray):
    heard = Path("heard").resolve()

    def chooser(prompt):
        import time

        if "message 0\n" in prompt and not heard.exists():
            logging.getLogger("primacy").warning("Waiting 60 seconds")
            for _ in range(600):
                time.sleep(0.1 * (not heard.exists()))
            assert heard.exists()
        return "fund"

    listener = logging.Handler()
    listener.emit = lambda record: record.getMessage() == "Waiting 60 seconds" and heard.touch()
    logging.getLogger("primacy").addHandler(listener)
    try:
        result = primacy.audit(rows(6), chooser, concurrency=1, **SPREAD)
    finally:
        logging.getLogger("primacy").removeHandler(listener)
    assert {trial["status"] for trial in trials(result.folder)} == {"ok"}

    too_long = error(400, "This model's maximum context length is 8", code="context_length_exceeded")
    with MockServer(lambda prompt: too_long if len(server.requests) > 8 else completion("fund")) as server:
        result = primacy.audit(rows(30), "openai:m", base_url=server.openai_url, **SPREAD)
    assert Counter(trial["status"] for trial in trials(result.folder))["error"] >= 52


@pytest.mark.slow
def test_the_command_works_through_a_ray_address(ray):
    """Last, since Ray's server takes its cluster down when its only client leaves."""
    from ray.util.client.server.server import serve

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    gateway = serve("127.0.0.1", port, ray_connect_handler=lambda *_, **__: None)  # it must never start a cluster
    Path("rows.json").write_text(json.dumps(rows(30)))
    Path("prompt.jinja").write_text(TEMPLATE)
    try:
        with MockServer(first) as server:
            flags = f"--model openai:m --base-url {server.openai_url} --template prompt.jinja --out run --workers 1"
            flags += f" --executor ray --ray-address ray://127.0.0.1:{port}"
            command = [sys.executable, "-m", "primacy", "audit", "rows.json", *flags.split()]
            done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    finally:
        gateway.stop(0)
    assert done.returncode == 0, done.stderr
    assert {trial["order"].index(trial["choice"]) for trial in trials(Path("run"))} == {0}
