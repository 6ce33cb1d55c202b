"""Bring a file or a Python object into one form: a table of tidy rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from primacy.data.fields import tidy
from primacy.data.json_files import as_rows
from primacy.data.limits import MAX_COLUMNS, MAX_ROWS, Budget, too_wide
from primacy.data.rows import Row, Schema
from primacy.data.tables import stream_rows
from primacy.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str  # short, for titles
    where: str  # for messages: the file's path, or what stands for it
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    classes: Mapping[str, list[str]] = field(default_factory=dict)  # column -> the names behind its class numbers
    media: Sequence[str] = ()  # the columns of pictures, sound or documents, which the rows lack
    size: int = 0  # bytes of memory

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.values))

    @property
    def is_headerless(self) -> bool:
        return all(name.isdecimal() for name in self.columns)

    def at(self, row: Row) -> str:
        """The opening of a message about one row."""
        return f"{self.where}, row {row.line}"


def tidy_table(rows: Iterable[Row], *, name: str, where: str, notes: list[str], schema: Schema | None = None) -> Table:
    """A table of the rows that hold anything, tidied."""
    kept: list[Row] = []
    budget, names = Budget(where), dict[str, str]()
    for row in rows:
        budget.spend(row.values, row.line)
        # The rows share their columns' names, which JSON would make anew for each.
        values = {names.setdefault(column, column): value for column, value in tidy(row.values).items()}
        if any(value is not None and value != "" for value in values.values()):
            kept.append(Row(values, row.line))
        if len(names) > MAX_COLUMNS:
            raise too_wide(len(names), where)
        if len(kept) > MAX_ROWS:
            raise InputError(f"{where} has over {MAX_ROWS:,} rows, which is the limit. Save a random sample of it.")
    if not kept:
        raise InputError(f"{where} has no rows of data. Check that it was saved or exported in full.")
    classes, media = schema or Schema({}, [])
    return Table(name=name, where=where, rows=kept, notes=notes, classes=classes, media=media, size=budget.spent)


def file_table(path: Path, names: Collection[str] = (), split: str | None = None) -> Table:
    notes: list[str] = []
    schema = Schema({}, [])
    rows = stream_rows(path, names=names, notes=notes, split=split, schema=schema)
    name = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    return tidy_table(rows, name=name, where=str(path), notes=notes, schema=schema)


def object_table(source: Any, names: Collection[str] = ()) -> Table:
    """A table from a list of dicts or texts, a dict of columns, or a pandas, polars or Arrow frame."""
    notes: list[str] = []
    records = (dict(record) if isinstance(record, Mapping) else record for record in _records(source))
    rows = as_rows(enumerate(records, 1), where="The data", names=names, notes=notes)
    return tidy_table(rows, name="data", where="The data", notes=notes)


def _records(source: Any) -> Any:
    if hasattr(source, "to_dicts"):  # polars
        return source.to_dicts()
    if hasattr(source, "to_pylist"):  # Arrow
        return source.to_pylist()
    if hasattr(source, "columns") and hasattr(source, "reset_index"):  # pandas
        if not source.columns.is_unique:
            raise InputError("The data frame has two columns with the same name. Rename or remove one.")
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        return (source.reset_index(named) if named else source).to_dict("records")
    if isinstance(source, Mapping):
        columns = [tidy(column) for column in source.values()]
        if not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
            raise InputError("A dict of data must hold lists of equal length. For one item, pass a list of one dict.")
        return (dict(zip(source, cells, strict=True)) for cells in zip(*columns, strict=True))
    if isinstance(source, Iterable) and not isinstance(source, bytes | set | frozenset):
        return source
    raise InputError(f"Cannot read items from a {type(source).__name__}. Pass a path, a list of dicts or a data frame.")
