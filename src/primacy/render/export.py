"""Trials as flat rows, for a data frame or a spreadsheet."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from primacy.render.text import shorten
from primacy.runs.files import replace_file, writing

MAX_CELL = 32_000  # Excel holds 32,767 characters a cell, and spills the rest into rows of their own
_FORMULA_STARTS = ("=", "+", "-", "@")
_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


def flat_row(figures: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested figures as columns: `shift`, `shift_low`, `change_shift` and so on. Curves are left out."""
    row: dict[str, Any] = {}
    for name, value in figures.items():
        column = prefix.removesuffix("_") if name == "value" else prefix + name
        if isinstance(value, Mapping):
            row |= flat_row(value, column + "_")
        elif name != "slots":
            row[column] = value
    return row


def with_all_columns(rows: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Each row with None for the columns that only others have."""
    columns = dict.fromkeys(name for row in rows for name in row)
    return (columns | row for row in rows)


def write_csv(rows: Iterable[Mapping[str, Any]], path: str | Path) -> None:
    """Write rows that have the same keys as a CSV file that is safe to open in a spreadsheet.

    Lists become JSON. Text that would run as a formula gets an apostrophe in front; numbers are left as they are.
    Text over `MAX_CELL` characters is shortened in the middle.
    """
    with writing(path := Path(path)):
        path.parent.mkdir(parents=True, exist_ok=True)
    # Excel takes a file without the byte-order mark for the system's own code page.
    replace_file(path, itertools.chain("\ufeff", csv_lines(rows)))


def csv_lines(rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    columns: list[str] = []
    for row in rows:
        if not columns:
            columns = list(row)
            yield _line(columns)
        yield _line(row[column] for column in columns)


def _line(values: Iterable[object]) -> str:
    line = io.StringIO()
    # With all text quoted, a spreadsheet that splits on semicolons has fewer chances to start a cell inside it.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, values))
    return line.getvalue()


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | tuple | dict) else str(value)
    text = shorten(text.replace("\0", r"\x00"), MAX_CELL)
    if _NUMBER.fullmatch(text):  # such as the label -1
        return text
    # Some spreadsheets trim a cell before they look at it.
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS) else text
