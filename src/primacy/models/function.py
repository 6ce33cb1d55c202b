"""Any Python function from a prompt to a reply, sync or async, as a model."""

import asyncio
import functools
import inspect
import math
import os
import threading
import traceback
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from pydantic import JsonValue

from primacy.errors import InputError, ModelError
from primacy.fingerprint import fingerprint, name_of
from primacy.models.base import Model, Streak, checked_concurrency, slide
from primacy.models.hosted.failures import MAX_RESPONSE
from primacy.models.redaction import Redactor, keys_in_environment
from primacy.tasks.prompt import Answer, Prompt, ranked
from primacy.tasks.replies import Reader

FIRST_CALLS = 5  # when the function fails on all of these, the fault is its own and not an item's

_LOOP_LOCK = threading.Lock()


class FunctionModel(Model):
    """Calls `function(prompt_text)`, 16 at a time unless told otherwise; `concurrency=1` uses the caller's thread."""

    def __init__(self, function: Callable[[str], object], *, reader: Reader, concurrency: int | None = None) -> None:
        if not callable(function):
            raise InputError(f"The model must be a function from a prompt to a reply, not {type(function).__name__}.")
        self._function, self._reader, self._concurrency = function, reader, checked_concurrency(concurrency)
        self._hash = fingerprint(function)  # now, before any call can change what the function holds

    def identity(self) -> dict[str, JsonValue]:
        name = name_of(self._function)
        return {"name": name, "kind": "function", "hash": self._hash, "reader": self._reader.identity()}

    def answer(self, prompts: Iterable[Prompt]) -> Generator[tuple[int, Answer], None, None]:
        calls = _FunctionCalls(self._function, self._reader, Streak(self._concurrency))
        try:
            yield from slide(calls.ask, ((job[0], job) for job in enumerate(prompts)), self._concurrency)
        finally:
            calls.cancel()


class _FunctionCalls:
    """The calls of one stream of prompts."""

    def __init__(self, function: Callable[[str], object], reader: Reader, streak: Streak) -> None:
        self._function, self._reader, self._streak = function, reader, streak
        self._redactor = Redactor(keys_in_environment())
        self._early_failures: set[int] = set()
        self._awaited: set[Future[tuple[object, BaseException | None]]] = set()
        self._cancelled = False

    def ask(self, job: tuple[int, Prompt]) -> Answer:
        index, prompt = job
        try:
            reply = self._function(prompt.text)
            outcome: str | Answer | Exception = _taken(
                self._wait(reply) if inspect.isawaitable(reply) else reply, prompt
            )
        except Exception as error:
            outcome = error
        # Outside the handler: what reading raises ends the run, and an exception of ours must not be chained unseen.
        if isinstance(outcome, Exception):
            return self._streak.check(self._failed(index, outcome))
        return self._streak.check(self._read(outcome, prompt) if isinstance(outcome, str) else outcome)

    def cancel(self) -> None:
        self._cancelled = True
        for future in self._awaited.copy():
            future.cancel()

    def _read(self, text: str, prompt: Prompt) -> Answer:
        if len(text) > MAX_RESPONSE:
            raise InputError(
                f"The function {name_of(self._function)} returned a reply of {len(text):,} characters, and the limit "
                f"is {MAX_RESPONSE:,}. Have it return the answer alone."
            )
        answer = self._reader.read(text, prompt)
        error = answer.error and self._redactor.message(answer.error)
        return replace(answer, reply=self._redactor.reply(text, prompt.text), error=error)

    def _failed(self, index: int, error: Exception) -> Answer:
        message = self._redactor.message(f"{type(error).__name__}: {error}")
        if index < FIRST_CALLS:
            self._early_failures.add(index)
            if len(self._early_failures) == FIRST_CALLS:
                raise ModelError(
                    f"The function {name_of(self._function)} failed on its first {FIRST_CALLS} calls: {message}\n"
                    "It must take the prompt's text and return the reply's. If it cannot be called from "
                    "several threads, pass concurrency=1."
                ) from (None if self._holds_secret(error) else error)
        return Answer(status="error", error=message)

    def _holds_secret(self, error: Exception) -> bool:
        """In its message or those of its causes, which a traceback would show."""
        said = "".join(traceback.format_exception(error, limit=0))
        return self._redactor.hide(said) != said

    def _wait(self, reply: Awaitable[object]) -> object:
        future = asyncio.run_coroutine_threadsafe(_outcome(reply), _event_loop(os.getpid()))
        self._awaited.add(future)
        if self._cancelled:
            future.cancel()
        value, error = future.result()
        self._awaited.discard(future)
        if error is not None:
            raise error
        return value


def _taken(reply: object, prompt: Prompt) -> str | Answer:
    """The text to read, or the answer where there is none."""
    if reply is None:
        return Answer(status="unparsed")
    if isinstance(reply, Mapping) and prompt.answers:
        return _scored(reply, prompt)
    if not isinstance(reply, str) and not hasattr(reply, "__index__"):
        raise TypeError(f"the function returned {type(reply).__name__}, not the reply's text")
    return str.__str__(reply) if isinstance(reply, str) else str(reply)  # the value, for an enum of strings


def _scored(reply: Mapping[object, Any], prompt: Prompt) -> Answer:
    """A reply that maps answers to their log-probabilities."""
    by_answer = {str(answer): float(score) for answer, score in reply.items()}
    scores = [by_answer.get(answer, -math.inf) for answer in prompt.answers_and_tie]
    if any(map(math.isnan, scores)) or not math.isfinite(max(scores)):
        raise ValueError(f"a dict must map answers such as {prompt.answers[0]!r:.60} to their log-probabilities")
    return ranked(scores, len(prompt.answers), kept=scores)


async def _outcome(reply: Awaitable[object]) -> tuple[object, BaseException | None]:
    try:
        return await reply, None
    except (KeyboardInterrupt, SystemExit) as error:  # raised inside a task, these would end the loop
        return None, error


def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """A loop on its own thread, so that it works beside a notebook's.

    It outlives the run, because an async client stays bound to the loop that first used it. A fork needs its own.
    """
    with _LOOP_LOCK:
        return _start_loop(process)


@functools.cache
def _start_loop(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"primacy-loop-{process}", daemon=True).start()
    return loop
