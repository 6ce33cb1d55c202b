"""Where a log's rows come from: files, a list of dicts or a data frame, less the rows that `where` leaves out."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from primacy.data.logs.trial import plain, quoted
from primacy.data.rows import cell_text
from primacy.data.tables import find_column, stream_rows
from primacy.data.text_files import open_bytes, reading
from primacy.errors import InputError

Values = Mapping[str, Any]
Rows = Iterator[tuple[int, Values]]
"""Each row's number, as a message should give it, and its values."""

PEEKED_ROWS = 200  # rows of JSON may leave keys out, so the first alone does not give the columns
SHOWN_VALUES = 50
EVERY = "*"  # as a value for `where`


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
    return isinstance(cell, bool | int | float) and plain(cell_text(cell)) == plain(value)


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
