"""Where a log's rows come from, and what every reader of a log yields."""

import functools
import hashlib
import itertools
import json
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from primacy.data.items import Gold, Item
from primacy.data.rows import NUMBERED, cell_text, column_key, find_column
from primacy.data.tables import stream_rows
from primacy.data.text_files import open_bytes, reading
from primacy.errors import InputError
from primacy.tasks.prompt import Status

CACHED_ORDERS = 8192  # all 5,040 orders of seven options fit, and a log of unshared orders cannot fill the memory
LONGEST_CACHED = 100  # options

Values = Mapping[str, Any]
Rows = Iterator[tuple[int, Values]]
"""Each row's number, as a message should give it, and its values."""

PEEKED_ROWS = 200  # rows of JSON may leave keys out, so the first alone does not give the columns
SHOWN_VALUES = 50
EVERY = "*"  # as a value for `where`

JUDGE_COLUMNS = ("judge", "judge_model", "judge_name", "evaluator", "annotator", "grader")
_RUN_COLUMNS = ("run", "run_id", "run_name")
_CHOOSER_COLUMNS = ("model", "model_name", "model_id", "llm", "engine", "checkpoint", *JUDGE_COLUMNS, *_RUN_COLUMNS)

_SERIAL = re.compile(r"(?=.*\d)[\w:+-]{1,64}(\.\d+Z?)?", re.ASCII)  # a number, a time or an id
_BOTH_CANDIDATES = {"chosen", "rejected"}


class LoggedTrial(NamedTuple):
    line: int  # where it is in its file, for messages
    item: str
    shown: tuple[str, ...]  # the options' names, slot by slot
    status: Status
    choice: int | None  # by slot; None unless the status is ok
    gold: Gold = None  # by slot
    text: str = ""
    reply: str | None = None
    lettered: bool = False  # a tool took the choice from the reply, to a prompt that lettered the slots from A


@dataclass(kw_only=True)
class LogNotes:
    """What the readers decided for the user. It is complete once their trials have been drawn."""

    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # reason -> number of rows left out
    columns: dict[str, str] = field(default_factory=dict)  # role -> the column taken for it
    original: tuple[str, ...] | None = None  # the candidates in their original order, where the log has one
    contestants: set[tuple[str, str]] = field(default_factory=set)  # the models that those two stand for
    fallbacks: Counter[str] = field(default_factory=Counter)  # what told of a failure -> such trials that had a choice
    order_assumed: bool = False  # the log does not hold the orders shown, and nothing in it confirms them

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def name_key(name: str) -> str:
    """A name less its letter case and the `.0` that a column with gaps gains when it is saved."""
    whole, point, zeros = name.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not zeros.strip("0") else name.casefold()


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Quote a few names for a message."""
    shown = [repr(str(name)[:60]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


@dataclass(frozen=True)
class Source:
    """One file, or rows in memory. It can be read again, which keeps the work for a message off the fast path."""

    origin: Path | Sequence[Values]
    where: Mapping[str, str]
    may_be_torn: bool = False  # a killed run leaves half a line at the end
    notes: list[str] = field(default_factory=list)  # what had to be guessed to read the file

    @property
    def name(self) -> str:
        return str(self.origin) if isinstance(self.origin, Path) else "the log"

    @cached_property
    def columns(self) -> list[str]:
        return list({name: None for _, values in itertools.islice(self._every_row(), PEEKED_ROWS) for name in values})

    def first_row(self) -> Values:
        for _, values in self._every_row():
            return values
        raise InputError(f"{self.name} has no rows. Give a log with at least one trial.")

    def column(self, *wanted: str) -> str | None:
        return find_column(self.columns, *wanted)

    def rows(self) -> Rows:
        return select(self._every_row(), self.where, self.columns, self.name) if self.where else self._every_row()

    def error(self, line: int, message: object) -> InputError:
        return InputError(f"{self.name}, row {line}: {message}")

    def _every_row(self) -> Rows:
        return self._file_rows(self.origin) if isinstance(self.origin, Path) else enumerate(self.origin, start=1)

    def _file_rows(self, path: Path) -> Rows:
        line = 0
        try:
            for values, line in stream_rows(path, notes=self.notes):
                yield line, values
        except InputError:
            if not (self.may_be_torn and _is_torn_after(path, line)):
                raise
            self.notes.append("the last line was cut short, as a killed run leaves it, and was left out")


def _is_torn_after(path: Path, line: int) -> bool:
    with reading(path), open_bytes(path) as file:
        return not next(itertools.islice(file, line, None), b"\n").endswith(b"\n")


def select(rows: Rows, where: Mapping[str, str], columns: list[str], name: str) -> Rows:
    """The rows that hold every wanted value. Keeping none is an error that lists the values there are."""
    tests: list[tuple[str, str, set[str]]] = []
    for wanted, value in where.items():
        column = wanted if wanted in columns else find_column(columns, wanted)
        if column is None:
            raise InputError(f"{name} has no column {wanted!r} for --where. Its columns are {quoted(columns, 30)}.")
        if value != EVERY:
            tests.append((column, cell_text(value), set()))
    kept = False
    for row in rows:
        for column, value, seen in tests:
            cell = row[1].get(column)
            text = cell_text(cell)
            if text != value and not _holds(cell, value):
                if len(seen) < SHOWN_VALUES:
                    seen.add(text)
                break
        else:
            kept = True
            yield row
    if not kept:
        others = "; ".join(f"{column}: {quoted(sorted(seen), 12)}" for column, _, seen in tests if seen)
        asked = " and ".join(f"{column}={value}" for column, value, _ in tests)
        raise InputError(f"No row of {name} has {asked}. Give --where one of the values there ({others}).")


def _holds(cell: object, value: str) -> bool:
    if isinstance(cell, list | tuple):  # as MT-Bench's judge, which is a model and a prompt
        return value in map(cell_text, cell)
    return isinstance(cell, bool | int | float) and name_key(cell_text(cell)) == name_key(value)


def sources_of(source: Any, where: Mapping[str, str]) -> list[Source]:
    """Take a path, several paths, dicts or a data frame."""
    if isinstance(source, str | os.PathLike):
        source = [source]
    elif hasattr(source, "columns") and hasattr(source, "to_dicts"):  # Polars
        source = source.to_dicts()
    elif hasattr(source, "columns") and hasattr(source, "notna"):  # pandas, whose own missing values are not None
        source = source.astype(object).where(source.notna(), None).rename(columns=str).to_dict("records")
    entries = list(source) if isinstance(source, Iterable) and not isinstance(source, Mapping) else []
    if entries and all(isinstance(entry, Mapping) for entry in entries):
        return [Source(entries, where)]
    if entries and all(isinstance(entry, str | os.PathLike) for entry in entries):
        files = {file.resolve(): file for file in (_file(Path(entry)) for entry in entries)}
        return [Source(file, where) for file in files.values()]
    raise InputError("There is no log to read. Give one or more paths, a list of dicts or a data frame.")


def _file(path: Path) -> Path:
    if not path.is_dir():
        with reading(path), open_bytes(path):
            return path
    if (path / "trials.jsonl").is_file():
        return _file(path / "trials.jsonl")
    raise InputError(f"{path} is a folder without a trials.jsonl. Name the log files themselves.")


def fingerprint(sources: Iterable[Source], settings: object) -> str:
    """A hash of the logs' content and of the settings that they were read with."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode())
    for source in sources:
        if isinstance(source.origin, Path):
            with reading(source.origin), source.origin.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        else:
            for values in source.origin:
                digest.update(json.dumps(list(values.items()), default=_as_json).encode())
    return digest.hexdigest()


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


class Pooling:
    """Gathers who answered, over all of a log's files, to keep several models from being read as one.

    Their biases could cancel, and their disagreements pass for flips.
    """

    def __init__(self, columns: Sequence[str] = _CHOOSER_COLUMNS) -> None:
        self._wanted = frozenset(map(column_key, columns))
        self._columns = functools.lru_cache(64)(self._columns_among)
        self._seen: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, values: Values) -> None:
        for column in self._columns(tuple(values)):
            if len(seen := self._seen[column]) < SHOWN_VALUES and (name := cell_text(values[column])):
                seen.add(name)

    def check(self, source: Source, findings: LogNotes) -> None:
        allowed = {column_key(column) for column, value in source.where.items() if value == EVERY}
        for column, seen in self._seen.items():
            if len(seen) < 2 or column_key(column) in allowed:
                continue
            names = sorted(seen)
            if column_key(column) in map(column_key, _RUN_COLUMNS) and all(name_key(name).isdigit() for name in names):
                findings.note(f"The numbered runs in {column!r} were read as repeats of one model.")
                continue
            raise InputError(
                f"The column {column!r} of {source.name} holds {quoted(names)}, and one verdict cannot speak for them "
                f"all. Pick one with --where {shlex.quote(f'{column}={names[0]:.80}')}, or, if the same model gave "
                f"all the answers, keep them together with --where {shlex.quote(f'{column}={EVERY}')}."
            )

    def _columns_among(self, columns: tuple[str, ...]) -> list[str]:
        return [column for column in columns if column_key(str(column)) in self._wanted]


def whole_texts(
    items: Mapping[str, Item], rows: Iterable[tuple[str, Values]], read: Collection[str], *, judge: bool
) -> dict[str, str]:
    """New texts for the items that share theirs: with the rest of their content, or empty where that is not logged.

    Items with the same text and options count as one, so a text must be an item's whole content, or empty. Content is
    in a column that is not among those `read` already, and is the same on all of an item's rows. `rows` gives each row
    with its item's id, and is drawn only if a text is shared.
    """
    uses = Counter(item.text for item in items.values())
    shared = {name: item.text for name, item in items.items() if item.text and uses[item.text] > 1}
    if not shared:
        return {}
    cells: dict[str, dict[str, str]] = {}
    no_content = set(read)
    for name, values in rows:
        if name in shared:
            others = {column: cell_text(cell) for column, cell in values.items() if column not in no_content}
            first = cells.setdefault(name, others)
            no_content.update(column for column in first | others if first.get(column) != others.get(column))
    columns = {column: None for row in cells.values() for column, cell in row.items() if not _SERIAL.fullmatch(cell)}
    content = [column for column in columns if column not in no_content]
    if judge and not _hold_candidates(content):  # one question is often asked of many pairs
        return dict.fromkeys(shared, "")
    content = [column for column in content if len({row.get(column) for row in cells.values()}) > 1]
    if not content and len(uses) == 1:  # an instruction, and no item's text
        return dict.fromkeys(shared, "")
    return {name: "\n".join(filter(None, [text, *map(cells[name].get, content)])) for name, text in shared.items()}


def _hold_candidates(columns: Iterable[str]) -> bool:
    keys = set(map(column_key, columns))
    return keys >= _BOTH_CANDIDATES or sum(1 for key in keys if NUMBERED.fullmatch(key)) > 1
