"""A saved fix in production: threads, tasks, other processes and large files. Barriers show overlap, and no clock."""

import asyncio
import json
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from contests import contest
from fix_calibration import labels, read, rows
from mock_server import MockServer
from pinned.jobs import command
from tiny_models import tiny

import primacy
from primacy.data import tables

TEXTS = [f"message {number}" for number in range(1000, 1032)]
RIGHT = [labels(4)[number % 4] for number in range(1000, 1032)]
pytestmark = pytest.mark.filterwarnings("ignore:The model differs")


def knows(prompt):
    return labels(4)[read(prompt)[1] % 4]


@pytest.fixture
def saved():
    return contest(knows, "none", items=12).folder


def options(predictions):
    return [one.option for one in predictions]


@pytest.mark.parametrize("hosted", [False, True])
def test_32_threads_are_all_in_their_calls_at_once(saved, hosted):
    barrier = threading.Barrier(32, timeout=30)

    def meets(prompt):
        barrier.wait()
        return knows(prompt)

    with MockServer(meets) as server, ThreadPoolExecutor(32) as threads:
        classify = (
            primacy.load_fix(saved, "openai:m", base_url=server.openai_url)
            if hosted
            else primacy.load_fix(saved, meets)
        )
        assert options(threads.map(classify, TEXTS)) == RIGHT
        assert len(server.requests) == 32 * hosted


def test_32_tasks_are_too_and_an_async_function_runs_on_their_loop(saved):
    async def serve():
        barrier, loops = asyncio.Barrier(32), set()

        async def meets(prompt):
            loops.add(asyncio.get_running_loop())
            await asyncio.wait_for(barrier.wait(), 30)
            return knows(prompt)

        found = await asyncio.gather(*map(primacy.load_fix(saved, meets).acall, TEXTS))
        return options(found), loops == {asyncio.get_running_loop()}

    assert asyncio.run(serve()) == (RIGHT, True)


def test_a_function_that_takes_no_threads_and_a_local_model_are_called_in_turn(saved):
    inside = threading.Lock()

    def alone(prompt):
        assert inside.acquire(blocking=False)
        threading.Event().wait(0.001)
        inside.release()
        return knows(prompt)

    local = primacy.load_fix(saved, tiny())
    with ThreadPoolExecutor(8) as threads:
        assert options(threads.map(primacy.load_fix(saved, alone, concurrency=1), TEXTS)) == RIGHT
        assert options(threads.map(local, TEXTS)) == options(local(TEXTS))


@pytest.mark.slow
def test_a_predictor_that_has_been_used_can_be_sent_to_another_process():
    with MockServer(knows) as server:
        contest("openai:m", "none", items=12, base_url=server.openai_url)
        classify = primacy.load_fix("run", base_url=server.openai_url)
        assert classify(TEXTS[0]).option == pickle.loads(pickle.dumps(classify))(TEXTS[0]).option == RIGHT[0]
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert options(pool.map(classify, TEXTS)) == RIGHT


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(tables, "PART_ROWS", 10)
    monkeypatch.setattr(tables, "MAX_ROWS", 25)
    Path("large.csv").write_text("text,n\n" + "".join(f"{row['text']},1\n" for row in rows(75, 4)))
    return "large.csv"


def test_a_file_past_the_limit_on_rows_goes_in_parts_and_resumes_with_no_call_repeated(saved, large):
    asked = []

    def stops_once(prompt):
        asked.append(prompt)
        if len(asked) == 44:
            raise KeyboardInterrupt
        return knows(prompt)

    classify = primacy.load_fix(saved, stops_once, concurrency=1)
    with pytest.raises(KeyboardInterrupt):
        primacy.predict(large, classify, out="found.json", progress=False)
    assert len(next(Path("runs").glob("*/calls.jsonl")).read_text().splitlines()) <= 10  # of the open part
    found = primacy.predict(large, classify, out="found.json", progress=False)
    assert [(one.item, one.choice) for one in found] == [(str(number), number % 4) for number in range(75)]
    assert (len(asked), json.loads(Path("found.json").read_text())) == (76, found.to_dict())


def test_the_command_prints_every_part_and_finds_a_late_fault_before_any_call(saved, large):
    with MockServer(knows) as server:
        line = f"predict {large} --fix run --model openai:m --base-url {server.openai_url}"
        status, printed = command(line)
        assert (status, len(printed.splitlines()), len(server.requests)) == (0, 76, 75)
        Path(large).write_text(Path(large).read_text() + '"open,1\n')
        assert (command(line)[0], len(server.requests)) == (2, 75)
