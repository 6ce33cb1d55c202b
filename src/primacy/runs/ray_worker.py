"""What runs on a Ray worker: one model, and a stream of prompts whose answers are handed over as they come.

The first process asks for news again and again, since Ray's streaming calls do not work through `ray://`.
"""

import logging
import queue
import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from pydantic import JsonValue

from primacy.errors import PrimacyError
from primacy.models.backends import Kept, Portable
from primacy.models.base import Model
from primacy.models.redaction import Redactor, keys_in_environment
from primacy.tasks.prompt import Answer, Prompt

log = logging.getLogger("primacy")


@dataclass
class News:
    answers: list[tuple[int, Answer]] = field(default_factory=list)  # by their place in the stream
    logged: list[tuple[int, str]] = field(default_factory=list)  # levels and messages
    observed: dict[str, JsonValue] = field(default_factory=dict)
    held: bool = False  # the stream stands still until news is next asked for
    hungry: bool = False  # and then wants more prompts
    ended: bool = False
    error: PrimacyError | None = None
    crash: str | None = None  # any other exception, after which the worker is not to be trusted


class Worker:
    def __init__(self) -> None:
        self._kept, self._begun = Kept(), queue.SimpleQueue[tuple[int, Any, list[Prompt]]]()
        self._opened: tuple[int, Model, bool] | None = None  # the job's number, its model, and whether that makes calls
        self._outbox, self._inbox = queue.SimpleQueue[News](), queue.SimpleQueue[list[Prompt]]()
        self._held = False
        log.addHandler(_Forwarder(self._outbox))
        log.setLevel(logging.INFO)
        # A daemon, since a stream left midway waits for ever, and would keep the process and its model alive.
        threading.Thread(target=self._serve, daemon=True).start()

    def ready(self) -> News:
        """It returns once the worker has found a place."""
        return News(ended=True)

    def begin(self, number: int, job: list[Any], prompts: list[Prompt]) -> News:
        """`job` holds a reference, so that a model in memory is fetched only when it is new."""
        self._begun.put((number, job[0], prompts))
        return self.news([])

    def news(self, more: list[Prompt]) -> News:
        """Wait for some. Asking says that the last is recorded, and gives a hungry stream `more`, or ends it."""
        if self._held:
            self._inbox.put(more)
        parts = [self._outbox.get()]
        parts += [self._outbox.get() for _ in range(self._outbox.qsize())]
        news = next((part for part in parts if part.held or part.ended), News())
        news.answers = [answer for part in parts for answer in part.answers]
        news.logged = [line for part in parts for line in part.logged]
        news.observed = self._opened[1].observed() if self._opened else {}
        self._held = news.held
        return news

    def _serve(self) -> None:
        while True:
            self._stream(*self._begun.get())

    def _stream(self, number: int, job: Any, prompts: list[Prompt]) -> None:
        try:
            model, makes_calls = self._open(number, job)
            # A model that makes calls gets one stream for all its shares, and so tells its first calls and adapts to
            # its service as in one process. A local model reads far ahead, and would take the others' shares.
            with closing(model.answer(self._fed(prompts) if makes_calls else prompts)) as answers:
                for answer in answers:
                    self._outbox.put(News(answers=[answer], held=makes_calls))
                    if makes_calls:
                        self._inbox.get()  # no further call starts until this one's answer is safe
            self._outbox.put(News(ended=True))
        except PrimacyError as error:
            self._outbox.put(News(ended=True, error=type(error)(str(error))))  # less its cause, which may hold a key
        except BaseException as error:
            cause = Redactor(keys_in_environment()).message(f"{type(error).__name__}: {error}")
            self._outbox.put(News(ended=True, crash=cause))

    def _fed(self, prompts: list[Prompt]) -> Iterator[Prompt]:
        while prompts:
            yield from prompts
            self._outbox.put(News(held=True, hungry=True))
            prompts = self._inbox.get()

    def _open(self, number: int, job: Any) -> tuple[Model, bool]:
        import ray

        if self._opened is None or self._opened[0] != number:
            self._opened = None
            sent: Portable = ray.get(job)
            with self._kept.keeping():
                self._opened = number, sent.open(), sent.makes_calls
        return self._opened[1:]


class _Forwarder(logging.Handler):
    def __init__(self, outbox: queue.SimpleQueue[News]) -> None:
        super().__init__()
        self._outbox = outbox

    def emit(self, record: logging.LogRecord) -> None:
        self._outbox.put(News(logged=[(record.levelno, record.getMessage())]))
