import asyncio
import functools
import itertools
import os
import signal
import subprocess
import sys
import threading

import pytest

from primacy.errors import InputError, ModelError
from primacy.fingerprint import fingerprint
from primacy.models.function import FunctionModel
from primacy.tasks.prompt import Prompt
from primacy.tasks.replies import Reader

PATIENCE = 30  # seconds after which a test that would hang fails


def prompt(number):
    return Prompt(text=str(number), options=("x", "y"), answers=("1", "2"), kind="number")


def stream(function, count, **settings):
    return FunctionModel(function, reader=Reader(), **settings).answer(map(prompt, range(count)))


def parity(text):
    return str(int(text) % 2 + 1)


async def async_parity(text):
    await asyncio.sleep(0)
    return parity(text)


@pytest.mark.parametrize("concurrency", [None, 1])
@pytest.mark.parametrize("function", [parity, async_parity, lambda text: async_parity(text)])
def test_every_prompt_gets_its_own_answer_even_inside_an_event_loop(function, concurrency):
    async def notebook_cell():
        return {index: answer.choice for index, answer in stream(function, 50, concurrency=concurrency)}

    assert asyncio.run(notebook_cell()) == {number: number % 2 for number in range(50)}


def test_sixteen_calls_run_at_once_and_no_more():
    together, threads = threading.Barrier(16, timeout=PATIENCE), set()

    def meet(text):
        threads.add(threading.get_ident())
        together.wait()
        return "1"

    assert [answer.status for _, answer in stream(meet, 48)] == ["ok"] * 48
    assert len(threads) == 16


def test_a_concurrency_of_one_calls_on_the_callers_thread():
    here = threading.get_ident()
    assert {answer.choice for _, answer in stream(lambda _: 1 + (threading.get_ident() != here), 5, concurrency=1)} == {
        0
    }


def test_a_hung_call_blocks_neither_the_others_nor_closing_and_prompts_are_drawn_lazily():
    release, drawn = threading.Event(), itertools.count()
    model = FunctionModel(lambda text: release.wait(PATIENCE) if text == "0" else "1", reader=Reader(), concurrency=2)
    answers = model.answer(map(prompt, drawn))
    assert [index for index, _ in itertools.islice(answers, 20)] == list(range(1, 21))
    answers.close()
    release.set()
    assert next(drawn) <= 24


def test_closing_cancels_async_calls():
    started, cancelled = threading.Event(), threading.Event()

    async def hang(text):
        if text == "0":
            return await asyncio.to_thread(started.wait, PATIENCE)
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    answers = stream(hang, 2)
    next(answers)
    answers.close()
    assert cancelled.wait(PATIENCE)


def test_ctrl_c_ends_the_process_while_calls_hang():
    script = """
import os, signal, threading
from primacy.tasks.prompt import Prompt
from primacy.models.function import FunctionModel, Reader
signal.signal(signal.SIGINT, signal.default_int_handler)
def hang(text):
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()
list(FunctionModel(hang, reader=Reader()).answer([Prompt(text="", options=("a",), answers=("a",))]))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60).returncode == -signal.SIGINT


def test_replies_that_are_not_text_and_exceptions(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")

    def odd(text):
        if text == "0":
            raise ValueError("no luck with made-up-key")
        return {"1": None, "2": 2, "3": {"answer": 1}}[text]

    answers = dict(stream(odd, 4))
    assert [answers[index].status for index in range(4)] == ["error", "unparsed", "ok", "error"]
    assert answers[0].error == "ValueError: no luck with [redacted]"
    assert "a dict must map answers" in answers[3].error


@pytest.mark.parametrize("concurrency", [None, 1])
def test_a_function_that_never_works_stops_the_run_with_its_cause(concurrency):
    with pytest.raises(ModelError, match="first 5 calls") as caught:
        list(stream(lambda text: 1 / 0, 20, concurrency=concurrency))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_long_streak_of_failures_stops_the_run_after_the_answers_so_far():
    received = []
    with pytest.raises(ModelError, match="in a row"):
        received.extend(stream(lambda text: "1" if int(text) < 10 else 1 / 0, 1000, concurrency=1))
    assert [answer.status for _, answer in received] == ["ok"] * 10 + ["error"] * 31


def test_a_concurrency_of_zero_is_refused():
    with pytest.raises(InputError, match="concurrency"):
        FunctionModel(parity, reader=Reader(), concurrency=0)


PIPELINE = """
import functools, threading
SETTINGS, WORDS, API_KEY = {"model": "small"}, {"red", "green", "blue"}, "first"
calls, cache, total, lock = [], {}, 0, threading.Lock()

@functools.cache
def helper(text):
    return text.upper()

class Bot:
    def __init__(self, name):
        self.name, self.seen, self.count = name, {}, 0
    def rename(self, name):
        self.name = name
    def greet(self):
        return self.name + "!"
    def __call__(self, text):
        self.seen[text] = True
        self.count += 1
        return self.greet()

def make(suffix, bot=Bot("ann")):
    def ask(text, prefix="p", *, extra):
        global total
        with lock:
            total += 1
        calls.append(text)
        cache[text] = bool(API_KEY)
        return prefix + helper(text) + SETTINGS["model"] + min(WORDS) + bot(text) + suffix + extra
    return functools.partial(ask, extra="e")

function = make("s")
"""


def pipeline(source=PIPELINE):
    names = {"__name__": "__main__"}
    exec(source, names)
    return names["function"]


@pytest.mark.parametrize("part", ['"small"', '"red"', '"ann"', '"!"', '"p"', '"e"', '"s"'])
def test_a_change_anywhere_in_a_pipeline_changes_its_hash(part):
    assert fingerprint(pipeline(PIPELINE.replace(part, '"other"'))) != fingerprint(pipeline())


def test_a_change_to_a_wrapped_helper_or_a_method_changes_the_hash():
    assert fingerprint(pipeline(PIPELINE.replace("upper", "lower"))) != fingerprint(pipeline())
    assert fingerprint("{} a".format) != fingerprint("{} b".format)
    assert fingerprint(functools.partial(max, "a")) != fingerprint(functools.partial(min, "a"))


def test_the_hash_survives_use_a_new_key_a_move_and_a_new_process():
    function = pipeline()
    before = fingerprint(function)
    function("hello")
    assert fingerprint(function) == before
    assert fingerprint(pipeline("\n\n" + PIPELINE.replace('"first"', '"second"'))) == before
    script = f"{PIPELINE}\nfrom primacy.fingerprint import fingerprint\nprint(fingerprint(function))"
    elsewhere = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"})
    assert elsewhere.decode().strip() == before
