"""What every model offers: a stream of prompts in, a stream of answers out."""

import contextvars
import itertools
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable
from typing import NamedTuple, TypeVar

from pydantic import JsonValue

from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.tasks.prompt import Answer, ListAttention, Prompt, Style

BYTES_A_TOKEN = 4  # a rule of thumb for English, where the tokenizer is not ours to run


def estimated_tokens(text: str) -> int:
    return round(len(text.encode(errors="replace")) / BYTES_A_TOKEN)


class Mode(NamedTuple):
    """How a fix wants a model to answer, where that differs from a plain call."""

    scores: bool = False  # give every option's log-probability
    write: int | None = None  # write a reply of up to so many tokens
    attention: ListAttention | None = None
    unlisted: bool = False  # the prompt does not show the options
    edits: tuple[str, ...] = ()  # further edits to its attention, as --edit takes them
    depth: float | None = None  # give the hidden state at this share of its layers, and no answer

    @property
    def needs_weights(self) -> bool:
        return bool(self.attention or self.unlisted or self.edits or self.depth)


class Model(ABC):
    """The defaults are for a model whose tokenizer we do not hold."""

    style = Style()
    scoring = False  # it scores each option itself, and writes no reply
    edits_by_list = False  # an edit to its attention needs to know where the list lies
    reentrant = True  # several threads may each have a stream of prompts under way

    @abstractmethod
    def identity(self) -> dict[str, JsonValue]:
        """All about the model that determines its answers, known before the first call. Never a key."""

    @abstractmethod
    def answer(self, prompts: Iterable[Prompt]) -> Generator[tuple[int, Answer], None, None]:
        """Yield each prompt's index and answer as they become ready, in any order.

        Prompts are drawn lazily and started in the order given, which keeps those that begin alike together.
        Closing the generator stops the work. A failure that would spoil every trial raises `ModelError`.
        """

    def observed(self) -> dict[str, JsonValue]:
        """What answering revealed, such as the parameters that a service accepted. Recorded, never compared."""
        return {}

    def shown(self, prompt: Prompt) -> str:
        """The text that the model reads, with any chat template."""
        return prompt.text

    def length(self, prompt: Prompt) -> int:
        """The prompt's tokens."""
        return estimated_tokens(str(self.identity().get("system") or "") + prompt.text)

    def cost(self, prompt: Prompt, answer: Answer) -> int:
        """The tokens billed for a call, or those computed once the prompt's common start is in a cache."""
        return answer.tokens or estimated_tokens(prompt.text + (answer.reply or ""))

    def load(self) -> None:  # noqa: B027
        """Load any weights now."""

    def rest(self) -> None:  # noqa: B027
        """Give back its working memory, as no prompt will come for a while."""

    def stay_connected(self) -> None:  # noqa: B027
        """From now on its streams are short and many, as in production, so none should pay for setting up."""

    def variant(self, mode: Mode) -> "Model":
        """The same model answering in another way. One that it lacks raises `NotApplicableError`."""
        if mode.needs_weights:
            raise NotApplicableError("it needs a local model")
        return self

    def unfit(self, prompt: Prompt) -> str | None:
        """Why the model cannot answer this prompt fairly, if that is known beforehand."""
        return None

    def cautions(self) -> list[str]:
        """What the user should know about the model, and about the prompts checked by `unfit`."""
        return []

    def sharing_advice(self, prompts: Iterable[Prompt]) -> str | None:
        """What it costs that these prompts, the first of a run, share so little; None if they share much."""
        return None


# Keep a bounded number of slow calls in flight, and stop when they all fail.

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


Answers = Generator[tuple[int, Answer], None, None]
