"""A run's calls to its model. Each is made once, shared between those who ask the same, and stored as it comes."""

import hashlib
import json
import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from primacy.errors import InputError, ModelChangedError, ModelError
from primacy.models.backends import backend_of
from primacy.models.base import Answers, Model
from primacy.runs.folder import CALLS, RunFolder
from primacy.runs.journal import Journal, JournalFormat
from primacy.runs.trials import watch
from primacy.tasks.orders import Order
from primacy.tasks.prompt import Answer, Prompt, Status
from primacy.tasks.replies import after_thinking

log = logging.getLogger("primacy")


T = TypeVar("T")


class Call(NamedTuple):
    key: str  # a hash of what was asked
    item: str
    order: Order
    answer: Answer
    tokens: int
    seconds: float


def _line(call: Call) -> str:
    answer = {name: value for name in Answer.__slots__ if (value := getattr(call.answer, name)) is not None}
    return json.dumps(call._asdict() | {"answer": answer}) + "\n"


def _parse(line: dict[str, Any]) -> Call:
    answer = Answer(**with_tuples(line["answer"]))
    return Call(line["key"], line["item"], tuple(line["order"]), answer, line["tokens"], line["seconds"])


def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    """A dataclass's fields, back from JSON."""
    return {name: tuple(value) if type(value) is list else value for name, value in fields.items()}


CALL_LINES = JournalFormat(
    name=CALLS, parse=_parse, key=lambda call: call.key, line=_line, failed=lambda call: call.answer.status == "error"
)


class Calls(Journal[Call]):
    """A journal whose plan is not known beforehand, since one answer may call for the next."""

    def __init__(self, most: int | None = None) -> None:
        super().__init__(CALL_LINES)
        self.used: dict[str, Call] = {}  # those that this run has needed so far
        self.on_expect: Callable[[int], None] = lambda count: None
        self.on_add: Callable[[], None] = lambda: None
        self._added: list[str] = []
        self._most, self._made, self._failing = most, 0, 0
        self._check: Callable[[Answer], None] = lambda answer: None

    @contextmanager
    def opened(self, folder: RunFolder) -> Iterator[None]:
        with self.stored_in(folder):
            self.used, self._made, self._failing = {}, max(self._made, len(self.done)), 0
            self._check = folder.check_served
            yield

    def completed(self, folder: RunFolder, work: Callable[[], T]) -> T:
        """Do the work with its calls stored, and if some failed, resume it once: a short outage is over by then."""
        for _ in range(2):
            with self.opened(folder):
                result = work()
            if not self._failing:
                break
        return result

    def get(self, key: str) -> Call:
        return self.used.setdefault(key, self.done[key])

    def any_answered(self) -> bool:
        return any(call.answer.status != "error" for call in self.done.values())

    def expect(self, count: int) -> None:
        if self._most is not None and self._made + count > self._most:
            raise InputError(
                f"The contest has made {self._made:,} calls, and its next {count:,} would pass --max-calls. "
                "Raise that to go on from here, or lower --limit or --budget, or name fewer --fixes."
            )
        self.on_expect(count)

    def add(self, record: Call) -> None:
        self._check(record.answer)
        self._failing += (record.answer.status == "error") - (
            record.key in self.done
        )  # only a failed one is made again
        self._added.append(record.key)
        self._made += 1
        super().add(record)
        self.on_add()

    def forget(self) -> None:
        """Keep in memory only the stored calls that are still to be used."""
        for key in (*self.used, *self._added):
            self.done.pop(key, None)
        self._added.clear()
        self.used.clear()


# Free text. Each distinct prompt is asked once, and its reply is stored as it comes.

Reading = Callable[[int, Answer], Status]  # from a prompt's number and its answer: whether that could be read


def free(prompt: Prompt) -> Prompt:
    return replace(prompt, options=(), answers=())


def written(answer: Answer) -> str:
    """What the model wrote after any thinking. Empty if it failed or refused."""
    return (after_thinking(answer.reply or "") or "").strip() if answer.status in ("ok", "cut_off") else ""


def is_blank(model: Model, reply: str | None, status: Status) -> bool:
    """A service's empty reply is a failed call, which format 1 stored as an answer."""
    empty = status in ("ok", "unparsed") and not (reply or "").strip()
    return empty and backend_of(model).service is not None


def prompt_key(prompt: Prompt) -> str:
    return hashlib.sha256(prompt.text.encode(errors="replace")).hexdigest()[:32]


def replies(model: Model, prompts: Sequence[Prompt], calls: Calls, status: Reading | None = None) -> list[Answer]:
    """With `status`, it stops when the first new replies cannot be read."""
    keys, new, again = list(map(prompt_key, prompts)), list[int](), list[int]()
    for key, number in {key: number for number, key in enumerate(keys)}.items():
        if key in calls.done:
            stored = calls.get(key).answer
            again += [number] * is_blank(model, stored.reply, stored.status)
        elif reason := model.unfit(prompts[number]):
            calls.add(Call(key, "", (), Answer(status="error", error=reason), 0, 0.0))
        else:
            (again if key in calls.failed else new).append(number)

    def ask(numbers: Sequence[int]) -> Answers:
        calls.expect(len(numbers))
        with closing(model.answer(prompts[number] for number in numbers)) as answers:
            for index, answer in answers:
                calls.used.pop(key := keys[numbers[index]], None)
                calls.add(Call(key, "", (), answer, answer.tokens or 0, 0.0))
                yield index, replace(answer, status=status(numbers[index], answer)) if status else answer

    if new:
        deque(watch(ask(new), free_text=True) if status else ask(new), maxlen=0)
    try:
        deque(ask(again) if again else (), maxlen=0)
    except ModelChangedError:
        raise
    except ModelError as error:  # those that always fail must not hold up the rest of the run
        log.warning(f"Calls that failed before have failed again. {error}")
        for key in (keys[number] for number in again if keys[number] not in calls.done):
            calls.add(calls.failed[key])
    return [calls.get(key).answer for key in keys]
