"""Any Python function from a prompt to a reply, sync or async, as a model."""

import asyncio
import copy
import functools
import inspect
import json
import math
import os
import threading
import traceback
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from enum import Enum
from typing import Any

from pydantic import JsonValue

from primacy.data.chats import at, tool_calls
from primacy.errors import InputError, ModelError
from primacy.fingerprint import fingerprint, name_of
from primacy.models.base import Model, Streak, checked_concurrency, slide
from primacy.models.hosted.failures import MAX_RESPONSE
from primacy.models.redaction import Redactor, keys_in_environment
from primacy.tasks.list_replies import said
from primacy.tasks.prompt import Answer, Prompt, ranked
from primacy.tasks.replies import Reader

FIRST_CALLS = 5  # when the function fails on all of these, the fault is its own and not an item's

_LOOP_LOCK = threading.Lock()
CALLERS_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("callers_loop", default=None)
"""Where an async function runs, if its caller has a loop and awaits the work: its client may be bound to that one."""


class FunctionModel(Model):
    """Calls the function, 16 at a time unless told otherwise; `concurrency=1` uses the caller's thread."""

    def __init__(self, function: Callable[..., object], *, reader: Reader, concurrency: int | None = None) -> None:
        if not callable(function):
            raise InputError(f"The model must be a function from a prompt to a reply, not {type(function).__name__}.")
        self._function, self._reader, self._concurrency = function, reader, checked_concurrency(concurrency)
        self._hash = fingerprint(function)  # now, before any call can change what the function holds
        self.reentrant = self._concurrency > 1
        self._takes = _parameters(function)
        self._redactor: Redactor | None = None

    def stay_connected(self) -> None:
        self._redactor = Redactor(keys_in_environment())

    def identity(self) -> dict[str, JsonValue]:
        name = name_of(self._function)
        return {"name": name, "kind": "function", "hash": self._hash, "reader": self._reader.identity()}

    def answer(self, prompts: Iterable[Prompt]) -> Generator[tuple[int, Answer], None, None]:
        redactor = self._redactor or Redactor(keys_in_environment())
        calls = _FunctionCalls(self._function, self._takes, self._reader, redactor, Streak(self._concurrency))
        try:
            yield from slide(calls.ask, ((job[0], job) for job in enumerate(prompts)), self._concurrency)
        finally:
            calls.cancel()


class _FunctionCalls:
    """The calls of one stream of prompts."""

    def __init__(
        self, function: Callable[..., object], takes: set[str], reader: Reader, redactor: Redactor, streak: Streak
    ) -> None:
        self._function, self._takes = function, takes
        self._reader, self._redactor, self._streak = reader, redactor, streak
        self._early_failures: set[int] = set()
        self._awaited: set[Future[tuple[object, BaseException | None]]] = set()
        self._cancelled = False

    def ask(self, job: tuple[int, Prompt]) -> Answer:
        index, prompt = job
        arguments, keywords = _arguments(self._takes, prompt)
        try:
            reply = self._function(*arguments, **keywords)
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
                    "It must take the prompt's text, (text, options) or (request), and return the reply. "
                    "If it cannot be called from several threads, pass concurrency=1."
                ) from (None if self._holds_secret(error) else error)
        return Answer(status="error", error=message)

    def _holds_secret(self, error: Exception) -> bool:
        """In its message or those of its causes, which a traceback would show."""
        said = "".join(traceback.format_exception(error, limit=0))
        return self._redactor.hide(said) != said

    def _wait(self, reply: Awaitable[object]) -> object:
        future = asyncio.run_coroutine_threadsafe(_outcome(reply), CALLERS_LOOP.get() or _event_loop(os.getpid()))
        self._awaited.add(future)
        if self._cancelled:
            future.cancel()
        value, error = future.result()
        self._awaited.discard(future)
        if error is not None:
            raise error
        return value


def _parameters(function: Callable[..., object]) -> set[str]:
    with suppress(TypeError, ValueError):  # a function written in C may have no signature
        return set(inspect.signature(function).parameters)
    return set()


def _arguments(takes: set[str], prompt: Prompt) -> tuple[tuple[str, ...], dict[str, Any]]:
    """A function says by its parameters' names what it wants. It gets copies, which it may change."""
    if "request" in takes:
        body = prompt.chat.body if prompt.chat else {"messages": [{"role": "user", "content": prompt.text}]}
        return (), {"request": copy.deepcopy(body)}
    if not takes >= {"text", "options"}:
        return (prompt.text,), {}
    if not prompt.shown:
        raise InputError("A function of (text, options) would not see what is reordered here. Have it take the prompt.")
    return (), {"text": prompt.item, "options": list(prompt.shown)}


def _response_text(fields: object) -> str | None:
    """The text of a whole response or message, in any of the three APIs. None for anything else."""
    if not isinstance(fields, Mapping):
        return None
    message = at(fields, ("choices", 0, "message")) or fields
    if isinstance(items := message.get("output"), list):
        message = {"content": [part for item in items if at(item, ("type",)) == "message" for part in item["content"]]}
    content = message.get("content") or ""
    if not isinstance(content, str | list) or not message.keys() & {"content", "tool_calls"}:
        return None
    return content if isinstance(content, str) else "".join(at(part, ("text",)) or "" for part in content)


def read_response(response: object, prompt: Prompt, reader: Reader) -> Answer:
    """What a client's response, or anything else that a function may return, answers."""
    taken = _taken(response, prompt)
    return replace(reader.read(taken, prompt), reply=taken) if isinstance(taken, str) else taken


def _taken(reply: object, prompt: Prompt) -> str | Answer:
    """The text to read, or the answer where there is none."""
    if reply is None:
        return Answer(status="tie", read="exact") if prompt.form == "tool" else Answer(status="unparsed")
    fields = reply.model_dump() if hasattr(reply, "model_dump") else reply
    # The application's own schema may have a field named `content` too.
    if at(fields, (prompt.field or "",)) is None and (text := _response_text(fields)) is not None:
        if not (calls := tool_calls(fields)) and prompt.form == "tool":
            return Answer(status="tie", read="exact", reply=text)
        return said(text, calls, prompt)
    if isinstance(reply, Mapping) and prompt.answers and not _holds_fields(reply, prompt):
        return _scored(reply, prompt)
    if isinstance(fields, Mapping | list | tuple | set) and prompt.answers:
        return json.dumps(fields, default=_plain)
    if not (
        isinstance(reply, str) or hasattr(reply, "__index__") or (isinstance(reply, float) and prompt.form == "level")
    ):
        raise TypeError(f"the function returned {type(reply).__name__}, not the reply's text")
    return str.__str__(reply) if isinstance(reply, str) else str(reply)  # the value, for an enum of strings


def _holds_fields(reply: Mapping[object, Any], prompt: Prompt) -> bool:
    """Else it maps answers to their log-probabilities."""
    if set(map(str, reply)) & set(prompt.answers_and_tie):
        return False
    return prompt.field in reply or prompt.form != "option" or any(isinstance(value, str) for value in reply.values())


def _plain(value: object) -> object:
    return sorted(value, key=str) if isinstance(value, set) else value.value if isinstance(value, Enum) else str(value)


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
