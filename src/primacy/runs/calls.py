"""A run's calls to its model. Each is made once, shared between fixes, and stored as it comes."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple, TypeVar

from primacy.design.orders import Order
from primacy.errors import InputError
from primacy.models.base import Answer
from primacy.runs.files import appending, read_lines
from primacy.runs.folder import CALLS, RunFolder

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
