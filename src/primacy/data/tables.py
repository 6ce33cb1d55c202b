"""Read a table from a file in any format that we know, telling the format from the content."""

from collections.abc import Collection, Iterator
from pathlib import Path

from primacy.data.delimited import read_cells
from primacy.data.grid import name_cells
from primacy.data.json_files import is_json, read_json
from primacy.data.parquet_files import read_parquet
from primacy.data.rows import Row, Schema, find_column
from primacy.data.text_files import find_encoding, open_bytes, reading
from primacy.data.workbooks import read_workbook

__all__ = ["WORKBOOK_MARKS", "Row", "find_column", "stream_rows"]

WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
            yield from read_parquet(path, schema or Schema({}, []))
        else:
            encoding = find_encoding(path, notes)
            if is_json(path, encoding):
                yield from read_json(path, encoding, names, notes, split)
            else:
                yield from name_cells(read_cells(path, encoding, names), where=str(path), names=names, notes=notes)
