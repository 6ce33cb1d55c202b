"""Read a list of labels from a file or from Python."""

import csv
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from primacy.data.fields import text_of, tidy
from primacy.data.json_files import is_json, read_document
from primacy.data.limits import MAX_LINE, MAX_OPTIONS, first_of
from primacy.data.options import check_count, check_options
from primacy.data.rows import CLASS_NAMES, find_column
from primacy.data.tables import WORKBOOK_MARKS
from primacy.data.text_files import find_encoding, open_bytes, open_lines, reading, suffix_of
from primacy.data.workbooks import read_sheets
from primacy.errors import InputError


def read_labels(source: str | Path | Sequence[str], notes: list[str]) -> tuple[str, ...]:
    """The labels in the order given, from a file (one a line, or JSON), a text with commas between them, or a list."""
    if isinstance(source, str) and "," in source and not os.path.lexists(os.path.expanduser(source)):  # noqa: PTH111
        where, values = "--labels", list[Any](source.split(","))
    elif isinstance(source, str | Path):
        where = str(source)
        with reading(Path(source)):
            values = _read_file(Path(source).expanduser(), notes)
    elif isinstance(source, set | frozenset):  # its order would change from one process to the next
        where, values = "The labels", sorted(source, key=str)
    else:
        where, values = "The labels", list(source)
    check_count(len(values), where, noun="label")
    labels = tuple(text_of(value, f"{where}: a label") for value in tidy(values))
    if len(labels) < 2:
        raise InputError(
            f"{where}: found {len(labels)} label(s), and need at least 2. Give one a line, or a JSON list."
        )
    check_options(labels, where, noun="label")
    return labels


def _read_file(path: Path, notes: list[str]) -> list[Any]:
    with open_bytes(path) as file:
        if file.read(4) in WORKBOOK_MARKS:
            return _one_column((cells for _, cells in next(iter(read_sheets(path).values()), [])), path)
    encoding = find_encoding(path, notes)
    if is_json(path, encoding):
        return _from_json(read_document(path, encoding), path)
    with open_lines(path, encoding) as lines:
        rest = filter(None, map(str.strip, lines))
        texts = first_of(rest, MAX_OPTIONS + 1, len)  # one may be a header
        if next(rest, None):
            raise InputError(
                f"{path} has over {MAX_OPTIONS:,} labels or {MAX_LINE:,} characters, which is the limit. "
                "Check --labels."
            )
    if suffix_of(path) not in (".csv", ".tsv"):
        return texts
    try:
        return _one_column(csv.reader(texts, delimiter="\t" if suffix_of(path) == ".tsv" else ","), path)
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV ({error}). Give one label a line.") from error


def _one_column(grid: Iterable[list[str]], path: Path) -> list[str]:
    """The labels of a sheet with one column, less its header, or with one row."""
    rows = [kept for cells in grid if (kept := [cell.strip() for cell in cells if cell.strip()])]
    if len(rows) == 1:
        return rows[0]
    if any(len(cells) > 1 for cells in rows):
        raise InputError(f"{path} has several columns. Keep only the labels, one a line.")
    has_header = bool(rows) and find_column(rows[0], *CLASS_NAMES, "name") is not None
    return [cells[0] for cells in rows[has_header:]]


def _from_json(document: Any, path: Path) -> list[Any]:
    """A list of names or of objects, an object that wraps one, or a map between names and class numbers."""
    if isinstance(document, list):
        return [_name_of(entry) for entry in document]
    if not isinstance(document, dict):
        raise InputError(f'{path} does not hold a list of labels. Write it as ["first", "second"].')
    nested = [key for key, part in document.items() if isinstance(part, list | dict)]
    wrapper = find_column(nested, "labels", "id2label", "label2id", "names", "classes", "categories")
    if wrapper is not None or len(nested) == len(document) == 1:
        return _from_json(document[wrapper or nested[0]], path)
    if all(key.isdecimal() for key in document):
        return [_name_of(document[key]) for key in sorted(document, key=int)]
    if all(isinstance(number, int) for number in document.values()):
        return sorted(document, key=document.__getitem__)
    return list(document)  # label -> description


def _name_of(entry: Any) -> Any:
    key = find_column(entry, "name", "label", "text") if isinstance(entry, dict) else None
    return entry if key is None else entry[key]
