"""A run's calls to its model. Each is made once, shared between those who ask the same, and stored as it comes."""

import hashlib
import json
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from typing import Any, NamedTuple, TypeVar

from primacy.errors import InputError, ModelChangedError, ModelError
from primacy.models.backends import kind_of, open_model
from primacy.models.base import Answers, Model, Tokenising
from primacy.runs.files import appending, read_lines
from primacy.runs.folder import CALLS, RunFolder
from primacy.runs.unread import watch
from primacy.tasks.orders import Order
from primacy.tasks.prompt import Answer, Prompt, Status
from primacy.tasks.replies import after_thinking

log = logging.getLogger("primacy")

# A run's calls to its model. Each is made once, shared between fixes, and stored as it comes.

T = TypeVar("T")


class Call(NamedTuple):
    item: str
    order: Order
    answer: Answer
    tokens: int
    seconds: float


class Calls:
    """In memory, unless `stored_in` a folder."""

    def __init__(self, most: int | None = None) -> None:
        self.used: dict[str, Call] = {}  # those that this run has needed so far
        self.failed: dict[str, Call] = {}  # in an earlier run
        self.on_expect: Callable[[int], None] = lambda count: None
        self.on_add: Callable[[], None] = lambda: None
        self._known: dict[str, Call] = {}
        self._added: list[str] = []
        self._most, self._made, self._failing = most, 0, 0
        self._append: Callable[[str], None] = lambda line: None
        self._check: Callable[[Answer], None] = lambda answer: None

    @contextmanager
    def stored_in(self, folder: RunFolder) -> Iterator[None]:
        """Calls that ended in an error do not count as known, and so are made again."""
        path, self._check = folder.path / CALLS, folder.check_served
        stored = dict(read_lines(path, _parse) if path.exists() else ())
        self.failed = {key: call for key, call in stored.items() if call.answer.status == "error"}
        self._known = {key: call for key, call in stored.items() if key not in self.failed}
        self.used, self._made, self._failing = {}, max(self._made, len(self._known)), 0
        folder.write(CALLS, (_line(key, call) for key, call in stored.items()))
        with appending(path) as self._append:
            yield

    def completed(self, folder: RunFolder, work: Callable[[], T]) -> T:
        """Do the work with its calls stored, and if some failed, resume it once: a short outage is over by then."""
        for _ in range(2):
            with self.stored_in(folder):
                result = work()
            if not self._failing:
                break
        return result

    def has(self, key: str) -> bool:
        return key in self._known

    def get(self, key: str) -> Call:
        return self.used.setdefault(key, self._known[key])

    def any_answered(self) -> bool:
        return any(call.answer.status != "error" for call in self._known.values())

    def expect(self, count: int) -> None:
        if self._most is not None and self._made + count > self._most:
            raise InputError(
                f"The contest has made {self._made:,} calls, and its next {count:,} would pass --max-calls. "
                "Raise that to go on from here, or lower --limit or --budget, or name fewer --fixes."
            )
        self.on_expect(count)

    def add(self, key: str, call: Call) -> None:
        self._check(call.answer)
        self._failing += (call.answer.status == "error") - (key in self._known)  # only a failed call is made again
        self._known[key] = call
        self._added.append(key)
        self._made += 1
        self._append(_line(key, call))
        self.on_add()

    def forget(self) -> None:
        """Keep in memory only the stored calls that are still to be used."""
        for key in (*self.used, *self._added):
            self._known.pop(key, None)
        self._added.clear()
        self.used.clear()


def _line(key: str, call: Call) -> str:
    answer = {name: value for name, value in asdict(call.answer).items() if value is not None}
    return json.dumps({"key": key} | call._asdict() | {"answer": answer}) + "\n"


def _parse(line: dict[str, Any]) -> tuple[str, Call]:
    logprobs = line["answer"].get("logprobs")
    answer = Answer(**line["answer"] | {"logprobs": logprobs and tuple(logprobs)})
    return line["key"], Call(line["item"], tuple(line["order"]), answer, line["tokens"], line["seconds"])


# Have any model write free text. Each distinct prompt is asked once, and its reply is stored as it comes.

FOR_CHOICES = ("scores", "normalise", "reader")  # settings of a model that free text has no use for
Reading = Callable[[int, Answer], Status]  # from a prompt's number and its answer: whether that could be read


def refuse_choosing(settings: Mapping[str, Any]) -> None:
    if idle := [name for name in FOR_CHOICES if settings.get(name)]:
        raise InputError(f"The setting {idle[0]} is for a choice among options, and there is none here. Leave it out.")


def writer_settings(model: object, settings: Mapping[str, Any], tokens: int) -> dict[str, Any]:
    """The settings under which a model writes. Unless told otherwise, a local one gets so many tokens."""
    refuse_choosing(settings)
    local = {"generate": True, "max_tokens": settings.get("max_tokens") or tokens}
    return {**settings, **(local if kind_of(model) == "local" else {})}


def open_writer(model: object, settings: Mapping[str, Any]) -> Model:
    opened = open_model(model, settings)
    if any(edit.needs_list for edit in getattr(getattr(opened, "settings", None), "edits", ())):
        raise InputError("An edit goes by the list of options, and there is none here. Give it a position instead.")
    return opened


def free(prompt: Prompt) -> Prompt:
    return replace(prompt, options=(), answers=())


def written(answer: Answer) -> str:
    """What the model wrote after any thinking. Empty if it failed or refused."""
    return (after_thinking(answer.reply or "") or "").strip() if answer.status in ("ok", "cut_off") else ""


def is_blank(model: Model, reply: str | None, status: Status) -> bool:
    """A service's empty reply is a failed call, which format 1 stored as an answer."""
    empty = status in ("ok", "unparsed") and not (reply or "").strip()
    return empty and model.identity().get("kind") in ("openai", "anthropic")


def prompt_key(prompt: Prompt) -> str:
    return hashlib.sha256(prompt.text.encode(errors="replace")).hexdigest()[:32]


def replies(model: Model, prompts: Sequence[Prompt], calls: Calls, status: Reading | None = None) -> list[Answer]:
    """With `status`, it stops when the first new replies cannot be read."""
    keys, new, again = list(map(prompt_key, prompts)), list[int](), list[int]()
    for key, number in {key: number for number, key in enumerate(keys)}.items():
        if calls.has(key):
            stored = calls.get(key).answer
            again += [number] * is_blank(model, stored.reply, stored.status)
        elif isinstance(model, Tokenising) and (reason := model.unfit(prompts[number])):
            calls.add(key, Call("", (), Answer(status="error", error=reason), 0, 0.0))
        else:
            (again if key in calls.failed else new).append(number)

    def ask(numbers: Sequence[int]) -> Answers:
        calls.expect(len(numbers))
        with closing(model.answer(prompts[number] for number in numbers)) as answers:
            for index, answer in answers:
                calls.used.pop(key := keys[numbers[index]], None)
                calls.add(key, Call("", (), answer, answer.tokens or 0, 0.0))
                yield index, replace(answer, status=status(numbers[index], answer)) if status else answer

    if new:
        deque(watch(ask(new), free_text=True) if status else ask(new), maxlen=0)
    try:
        deque(ask(again) if again else (), maxlen=0)
    except ModelChangedError:
        raise
    except ModelError as error:  # those that always fail must not hold up the rest of the run
        log.warning(f"Calls that failed before have failed again. {error}")
        for key in (keys[number] for number in again if not calls.has(keys[number])):
            calls.add(key, calls.failed[key])
    return [calls.get(key).answer for key in keys]
