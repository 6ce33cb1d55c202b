"""The journal: a file of records, each appended as it is made. It is the only resume loop.

Opening one drops a last line that a kill cut short. Records that are there are never made again, unless they failed.
"""

from collections.abc import Callable, Generator, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from primacy.runs.files import writing
from primacy.runs.folder import RunFolder

R = TypeVar("R")
T = TypeVar("T")
Progress = Callable[[int, int], AbstractContextManager[Callable[[], None]]]
"""Given the records done and the total, a context with the function to call after each further one."""


def _json_line(record: Any) -> str:
    return f"{record.model_dump_json()}\n"


@dataclass(frozen=True, kw_only=True)
class JournalFormat(Generic[R]):
    name: str  # of the file
    parse: Callable[[Any], R]
    key: Callable[[R], Hashable] | None  # which piece of work a record is; without one, records go by their number
    line: Callable[[R], str] = _json_line
    failed: Callable[[R], bool] = lambda record: False  # and so is to be made again

    def read(self, folder: RunFolder) -> dict[Hashable, R]:
        """Of several tries at the same, the last."""
        records = enumerate(folder.lines(self.name, self.parse))
        return {self.key(record) if self.key else number: record for number, record in records}


class Journal(Generic[R]):
    """Until it is `stored_in` a folder, it lives in memory."""

    def __init__(self, stored_as: JournalFormat[R]) -> None:
        self.done: dict[Hashable, R] = {}
        self.failed: dict[Hashable, R] = {}  # in an earlier run
        self._format, self._planned = stored_as, list[Hashable]()
        self._append: Callable[[str], None] = lambda line: None

    @contextmanager
    def stored_in(self, folder: RunFolder, keep: Callable[[R], bool] = lambda record: True) -> Iterator[Self]:
        """If the work ends, the file is left in the order of its plan, however often it was broken off."""
        form = self._format
        stored = {key: record for key, record in form.read(folder).items() if keep(record)}
        folder.write(form.name, map(form.line, stored.values()))
        self.failed = {key: record for key, record in stored.items() if form.failed(record)}
        self.done = {key: record for key, record in stored.items() if key not in self.failed}
        del stored
        with _appending(folder.path / form.name) as self._append:
            yield self
        if self._planned:
            ordered = dict.fromkeys(self._planned) | self.failed | self.done
            folder.write(form.name, (form.line(record) for record in ordered.values() if record is not None))

    def add(self, record: R) -> None:
        self.done[self._format.key(record) if self._format.key else len(self.done)] = record
        self._append(self._format.line(record))

    def complete(
        self,
        plan: Mapping[Any, T],
        make: Callable[[list[T]], Generator[R, None, None]],
        progress: Progress,
        arrange: Callable[[list[T]], list[T]] = list,
    ) -> list[R]:
        """The record of each piece of work in the plan. `make` is given those that lack one.

        What failed before comes last, since it may fail again. `arrange` orders the work on either side of that.
        """
        self._planned += plan
        untried = [work for key, work in plan.items() if key not in self.done and key not in self.failed]
        again = [work for key, work in plan.items() if key not in self.done and key in self.failed]
        if missing := arrange(untried) + arrange(again):
            with progress(len(plan) - len(missing), len(plan)) as advance, closing(make(missing)) as records:
                for record in records:
                    self.add(record)
                    advance()
        return [self.done[key] for key in plan]


@contextmanager
def _appending(path: Path) -> Iterator[Callable[[str], None]]:
    """A function that hands a line to the system at once, so that a kill loses none."""
    with writing(path):
        file = path.open("ab", buffering=0)

    def append(line: str) -> None:
        rest = memoryview(line.encode())
        with writing(path):
            while rest:
                rest = rest[file.write(rest) :]

    with file:
        yield append
