"""Read a table from a file in any format that we know, or from a Python object."""

import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from primacy.data.confinement import decode_in_subprocess
from primacy.data.fields import tidy
from primacy.data.grids import MAX_TITLE_ROWS, Cells, count_names, name_cells
from primacy.data.json_files import as_rows, is_json, read_json
from primacy.data.rows import (
    MAX_COLUMNS,
    MAX_LINE,
    MAX_ROWS,
    MemoryBudget,
    Row,
    Schema,
    find_column,
    first_of,
    too_wide,
)
from primacy.data.text_files import find_encoding, open_bytes, open_lines, reading, suffix_of
from primacy.data.workbooks import read_workbook
from primacy.errors import InputError, require

WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_SEPARATORS = "\t;,|"  # where two fit equally well, the one that is rarer in prose is meant
_HINT = re.compile(r'"?sep=(\\t|.)"?[,;\t]*\n?', re.IGNORECASE)

_BATCH = 64  # rows
PART_ROWS, ROW_LENGTH = 5000, 2000  # a row counts once more for each so many characters

_MEDIA = ("Image", "Audio", "Video", "Pdf", "Nifti")


@dataclass(frozen=True, kw_only=True)
class DataTable:
    name: str  # short, for titles
    where: str  # for messages: the file's path, or what stands for it
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    classes: Mapping[str, list[str]] = field(default_factory=dict)  # column -> the names behind its class numbers
    media: Sequence[str] = ()  # the columns of pictures, sound or documents, which the rows lack
    size: int = 0  # bytes of memory
    start: int = 0  # for a part of a file: the rows before it,
    is_last: bool = True  # and whether none come after

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.values))

    @property
    def is_headerless(self) -> bool:
        return all(name.isdecimal() for name in self.columns)

    def at(self, row: Row) -> str:
        """The opening of a message about one row."""
        return f"{self.where}, row {row.line}"


def file_table(path: Path, names: Collection[str] = (), split: str | None = None) -> DataTable:
    notes: list[str] = []
    schema = Schema({}, [])
    rows = stream_rows(path, names=names, notes=notes, split=split, schema=schema)
    return tidy_table(rows, name=_name_of(path), where=str(path), notes=notes, schema=schema)


def file_parts(path: Path, names: Collection[str] = ()) -> Iterator[DataTable]:
    """A file of any size, as tables that memory holds easily."""
    notes: list[str] = []
    schema, start = Schema({}, []), 0
    rows = stream_rows(path, names=names, notes=notes, schema=schema)
    for part, is_last in in_parts(row for row in rows if _holds_anything(tidy(row.values))):
        table = tidy_table(part, name=_name_of(path), where=str(path), notes=notes, schema=schema)
        yield replace(table, start=start, is_last=is_last)
        start += len(table.rows)


def in_parts(rows: Iterable[Row]) -> Iterator[tuple[list[Row], bool]]:
    """Each with whether it is the last, which takes up any short remainder."""
    part, size, cut = list[Row](), 0, 0
    for row in rows:
        part.append(row)
        size += 1 + len(str(row.values)) // ROW_LENGTH
        cut = cut or (len(part) if size >= PART_ROWS else 0)
        if size >= 2 * PART_ROWS and cut < len(part):
            yield part[:cut], False
            part, size, cut = part[cut:], size - PART_ROWS, 0
    yield part, True


def _name_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def _holds_anything(values: Mapping[str, Any]) -> bool:
    return any(value is not None and value != "" for value in values.values())


def object_table(source: Any, names: Collection[str] = ()) -> DataTable:
    """A table from a list of dicts or texts, a dict of columns, or a pandas, polars or Arrow frame."""
    notes: list[str] = []
    records = (dict(record) if isinstance(record, Mapping) else record for record in _records(source))
    rows = as_rows(enumerate(records, 1), where="The data", names=names, notes=notes)
    return tidy_table(rows, name="data", where="The data", notes=notes)


def tidy_table(
    rows: Iterable[Row], *, name: str, where: str, notes: list[str], schema: Schema | None = None
) -> DataTable:
    """A table of the rows that hold anything, tidied."""
    kept: list[Row] = []
    budget, names = MemoryBudget(where), dict[str, str]()
    for row in rows:
        budget.spend(row.values, row.line)
        # The rows share their columns' names, which JSON would make anew for each.
        values = {names.setdefault(column, column): value for column, value in tidy(row.values).items()}
        if _holds_anything(values):
            kept.append(Row(values, row.line))
        if len(names) > MAX_COLUMNS:
            raise too_wide(len(names), where)
        if len(kept) > MAX_ROWS:
            raise InputError(f"{where} has over {MAX_ROWS:,} rows, which is the limit. Save a random sample of it.")
    if not kept:
        raise InputError(f"{where} has no rows of data. Check that it was saved or exported in full.")
    classes, media = schema or Schema({}, [])
    return DataTable(name=name, where=where, rows=kept, notes=notes, classes=classes, media=media, size=budget.spent)


def stream_rows(
    path: Path,
    *,
    names: Collection[str] = (),
    notes: list[str] | None = None,
    split: str | None = None,
    schema: Schema | None = None,
) -> Iterator[Row]:
    """The rows of a CSV, TSV, JSON, JSON Lines, workbook or Parquet file, gzipped or not.

    Delimited files and workbooks give trimmed strings; JSON and Parquet keep their types. `names` are columns that
    the user asked for, which settle where the header is. Whatever had to be guessed is appended to `notes`.
    `split` may name a sheet or one of a JSON object's lists. `schema` is filled in from a Parquet file.
    """
    notes = [] if notes is None else notes
    with reading(path):
        with open_bytes(path) as file:
            mark = file.read(4)
        if mark in WORKBOOK_MARKS:
            yield from read_workbook(path, names, notes, split)
        elif mark == b"PAR1":
            yield from _read_parquet(path, schema or Schema({}, []))
        else:
            encoding = find_encoding(path, notes)
            if is_json(path, encoding):
                yield from read_json(path, encoding, names, notes, split)
            else:
                yield from name_cells(_read_cells(path, encoding, names), where=str(path), names=names, notes=notes)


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


# CSV and its relatives: find the separator and how quotes are used, and split the lines into cells.


def _read_cells(path: Path, encoding: str, names: Collection[str]) -> Iterator[tuple[int, Cells]]:
    """Each record's trimmed cells, with the line that it starts on."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
    with open_lines(path, encoding) as lines:
        sample = first_of(lines, 500, len)
    hint = _HINT.fullmatch(sample[0]) if sample else None
    separator = hint[1].replace("\\t", "\t") if hint else _find_separator(sample, names, suffix_of(path))
    if separator is None or separator == "\t":
        # Plain lines and many TSV files have no quoting: there, a quote mark is part of the text.
        quoted = _splits_cleanly(path, encoding, separator)
        if not quoted:
            yield from _split_plainly(path, encoding, separator, skip=bool(hint))
            return
    yield from _split(path, encoding, separator or ",", skip=bool(hint))


def _split(path: Path, encoding: str, separator: str, *, skip: bool) -> Iterator[tuple[int, Cells]]:
    with open_lines(path, encoding) as lines:
        rest, line = islice(lines, skip, None), 1 + skip
        try:
            for text in rest:
                if '"' in text or separator == " " or len(text) <= 1:
                    row = _row_lines(chain([text], rest), path, line)
                    reader = csv.reader(row, delimiter=separator, skipinitialspace=True, strict=True)
                    cells, length = next(reader), reader.line_num
                else:  # the same cells, far sooner on a long line
                    cells, length = text.split(separator), 1
                yield line, list(map(str.strip, cells))
                line += length
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line}: a quoted cell is not closed properly ({error}). Put double quotes around the "
                'whole cell, and write a quote mark inside it twice ("").'
            ) from error


def _row_lines(lines: Iterator[str], path: Path, line: int) -> Iterator[str]:
    """The lines that one row goes on to, while it is within the limit."""
    length = 0
    for text in lines:
        if (length := length + len(text)) > MAX_LINE + 1:
            raise InputError(
                f"{path}, line {line}: the row that starts here has over {MAX_LINE:,} characters, which is the limit. "
                "Shorten it, or close its quote if that was left open."
            )
        yield text


def _split_plainly(path: Path, encoding: str, separator: str | None, *, skip: bool) -> Iterator[tuple[int, Cells]]:
    with open_lines(path, encoding) as lines:
        for line, text in islice(enumerate(lines, 1), skip, None):
            yield line, list(map(str.strip, text.split(separator))) if separator else [text.strip()]


def _splits_cleanly(path: Path, encoding: str, separator: str | None) -> bool:
    """Whether the whole file obeys CSV's rules for quotes."""
    try:
        for _, cells in _split(path, encoding, separator or ",", skip=False):
            if separator is None and len(cells) > 1:
                return False
            # One stray quote and another some rows down would swallow the rows between them.
            if separator and any("\n" in cell and _holds_rows(cell, len(cells)) for cell in cells):
                return False
    except InputError:
        return False
    return True


def _holds_rows(cell: str, width: int) -> bool:
    """Whether a cell has just the tabs that its lines would have as rows, and they are not indentation."""
    return width > 1 and "\n\t" not in cell and cell.count("\t") == cell.count("\n") * (width - 1)


def _find_separator(sample: list[str], names: Collection[str], suffix: str) -> str | None:
    """The separator that gives familiar column names, or else the most even rows; None for a single column."""
    first = next((line.strip().strip('"') for line in sample if line.strip()), "")
    fits = {separator: _fit(sample, separator, names) for separator in _SEPARATORS}
    best = max(fits, key=lambda separator: fits[separator])
    known, even = fits[best]
    if known < 2 and (count_names([first]) or find_column([first], *names)):
        return None
    # Sentences in a text file often have one comma each, so the evidence must be stronger there.
    return best if known >= 2 or even >= (0.5 if suffix in (".csv", ".tsv") else 0.8) else None


def _fit(sample: list[str], separator: str, names: Collection[str]) -> tuple[int, float]:
    """The most familiar names in one row (if two or more), and the share of rows that have the usual width."""
    rows: list[Cells] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(sample, delimiter=separator, skipinitialspace=True))
    if separator == "\t" and len(rows) < len(sample) and all("\t" in line for line in sample if line.strip()):
        rows = [line.split("\t") for line in sample]
    rows = [row for row in rows if any(cell.strip() for cell in row)]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, 0.0
    top = [row for row in rows[:MAX_TITLE_ROWS] if len(row) > 1]
    asked = [name for name in names if not name.isdecimal()]
    known = max((count_names(row) + 2 * bool(find_column(row, *asked)) for row in top), default=0)
    return known if known >= 2 else 0, widths.most_common(1)[0][1] / len(rows)


# Parquet, and what the `datasets` library records about its columns, in a file's metadata or in a Dataset.


def _read_parquet(path: Path, schema: Schema) -> Iterator[Row]:
    """`schema` is filled in, for a file that the `datasets` library wrote."""
    causes = "A few of its rows swell to that when they are unpacked. Remove or shorten the largest cells."
    pieces = decode_in_subprocess(_decode, path, causes=causes)
    schema.classes.update(next(pieces))
    line = 0
    for records, media in pieces:
        schema.media.extend(column for column in media if column not in schema.media)
        for record in records:
            yield Row({name.strip(): value for name, value in record.items()}, line := line + 1)


def _decode(path: Path) -> Iterator[Any]:
    """The class names, and then lists of records, each with the columns of media that were dropped from it."""
    arrow = require("pyarrow", extra="data", purpose=f"Reading the Parquet file {path.name}")
    parquet = require("pyarrow.parquet", extra="data", purpose=f"Reading the Parquet file {path.name}")
    try:
        with open_bytes(path) as file:
            # Buffered, or each column of a group of rows would be read whole.
            table = parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            about = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            features = about.get("info", {}).get("features") or {}
            yield class_names(features)
            media = [column for column in media_columns(features) if column in table.schema_arrow.names]
            for whole in table.iter_batches(batch_size=_BATCH, use_threads=False):
                used = [column for column in media if holds_any(whole[column])]
                batch = whole.select([at for at, name in enumerate(whole.schema.names) if name not in media])
                step = _BATCH if batch.nbytes <= MAX_LINE else 1
                for start in range(0, len(batch), step):
                    yield batch.slice(start, step).to_pylist(), used
    except MemoryError:
        raise
    except arrow.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Export it again.") from error


def class_names(features: Mapping[str, Any]) -> dict[str, list[str]]:
    """The names behind each column's class numbers."""
    names = {}
    for column, feature in features.items():
        # A column of several labels wraps its ClassLabel in a list.
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel" and inner.get("names"):
            names[column] = list(map(str, inner["names"]))
    return names


def media_columns(features: Mapping[str, Any]) -> list[str]:
    """The columns made for pictures, sound or documents, which no prompt can show."""
    return [column for column, feature in features.items() if _is_media(feature)]


def holds_any(column: Any) -> bool:
    """Whether an Arrow column has a value, other than an empty list."""
    return any(cell.is_valid and len(cell) for cell in column)


def _is_media(feature: Any) -> bool:
    if isinstance(feature, dict):
        return feature.get("_type") in _MEDIA or any(map(_is_media, feature.values()))
    return isinstance(feature, list) and any(map(_is_media, feature))
