"""Keep a bounded number of slow calls in flight, and stop when they all fail."""

import contextvars
import itertools
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from primacy.errors import InputError, ModelError
from primacy.models.base import Answer

Job = TypeVar("Job")

DEFAULT_CONCURRENCY = 16
MAX_CONCURRENCY = 1000  # the official clients' pools hold no more connections


def checked_concurrency(concurrency: int | None) -> int:
    if concurrency is not None and not 1 <= concurrency <= MAX_CONCURRENCY:
        raise InputError(f"The concurrency must be from 1 to {MAX_CONCURRENCY}, not {concurrency}.")
    return concurrency or DEFAULT_CONCURRENCY


def slide(
    call: Callable[[Job], Answer], jobs: Iterable[tuple[int, Job]], width: int
) -> Generator[tuple[int, Answer], None, None]:
    """Start the jobs in order, `width` at a time, and yield each one's index and answer as it ends.

    A width of 1 calls on this thread. If a call raises, or on Ctrl-C, the answers already received come first.
    """
    if width == 1:
        yield from ((index, call(job)) for index, job in jobs)
        return
    todo: queue.SimpleQueue[tuple[int, Job] | None] = queue.SimpleQueue()
    done: queue.SimpleQueue[tuple[int, Answer] | BaseException] = queue.SimpleQueue()
    stopped = threading.Event()

    def work() -> None:
        while (job := todo.get()) is not None and not stopped.is_set():
            try:
                done.put((job[0], call(job[1])))
            except BaseException as error:
                stopped.set()
                done.put(error)

    waiting, running = iter(jobs), 0
    try:
        for job in itertools.islice(waiting, width):
            todo.put(job)
            running += 1
            # Daemons, since an executor's threads are joined at exit, and one hung call would then hold up Ctrl-C.
            threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
        while running:
            if isinstance(outcome := done.get(), BaseException):
                raise outcome
            yield outcome
            running -= 1
            for job in itertools.islice(waiting, 1):
                todo.put(job)
                running += 1
    except (Exception, KeyboardInterrupt, SystemExit):
        stopped.set()
        received = [done.get() for _ in range(done.qsize())]
        yield from (answer for answer in received if not isinstance(answer, BaseException))
        raise
    finally:
        stopped.set()
        for _ in range(width):
            todo.put(None)


class Streak:
    """Counts failures in a row, so that a run does not go on through an outage."""

    def __init__(self, concurrency: int) -> None:
        self._limit = max(32, 2 * concurrency)  # one brief outage can fail all that is in flight
        self._length = 0
        self._lock = threading.Lock()

    def check(self, answer: Answer) -> Answer:
        with self._lock:
            self._length = self._length + 1 if answer.status == "error" else 0
            if self._length >= self._limit:
                raise ModelError(
                    f"{self._limit} calls in a row failed. The last: {answer.error}\n"
                    "When that is put right, run the same command again to resume."
                )
        return answer
