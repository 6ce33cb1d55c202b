"""How much data may be read. Every limit can be reached within 1 GB of memory."""

import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeVar

from primacy.data.rows import Row
from primacy.errors import InputError

T = TypeVar("T")

MAX_LINE = 10_000_000  # characters in a line, a row of CSV or a cell
MAX_COLUMNS = 16_384  # as in Excel
MAX_OPTIONS = 10_000
MAX_DEPTH = 100
MAX_ROWS = 1_000_000
MAX_TABLE = 400_000_000  # bytes of memory for the rows of a table that is held whole
MAX_DECODING = 600_000_000  # bytes of memory to decode a JSON document, a workbook or some rows of Parquet
MAX_SWELLING = 200  # real tables shrink up to about 100 times, and a run of one byte about 1,000 times
_SMALL = 32_000_000  # bytes that may come from however few


def check_swelling(unpacked: int, packed: int, where: object) -> None:
    if unpacked > max(_SMALL, MAX_SWELLING * packed):
        raise InputError(
            f"{where} swells over {MAX_SWELLING} times when it is unpacked, which is the limit. Check that it is the "
            "right file; if so, unpack it first."
        )


def too_long(what: str) -> InputError:
    return InputError(f"{what} has over {MAX_LINE:,} characters, which is the limit. Shorten it or remove it.")


def too_wide(count: int, where: str) -> InputError:
    return InputError(f"{where} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Keep those that are needed.")


class Budget:
    """Counts the memory that a table takes, since a few bytes of a file can stand for a great deal."""

    def __init__(self, where: str, spent: int = 0) -> None:
        self._where, self.spent = where, spent

    def spend(self, value: Any, line: int) -> None:
        """Count a value of the row at `line`, with all that is inside it."""
        level = [value]
        for _ in range(MAX_DEPTH + 2):
            self._add(sum(map(sys.getsizeof, level)), line)
            inner: list[Any] = []
            for part in level:
                if isinstance(part, str):
                    if len(part) > MAX_LINE:
                        raise too_long(f"{self._where}, row {line}: a cell")
                elif isinstance(part, dict):
                    inner += part.values()
                elif isinstance(part, list | tuple):
                    inner += part
            if not (level := inner):
                return
        raise InputError(f"{self._where}, row {line}: a value is nested over {MAX_DEPTH} levels deep. Flatten it.")

    def spend_on_item(self, text: str, options: tuple[str, ...], row: Row) -> None:
        """Count what an item adds to its row: a text that was joined, and options that were unpacked from one cell."""
        cells = set(map(id, row.values.values()))
        for cell in row.values.values():
            if isinstance(cell, list):
                cells.update(map(id, cell))
        made = sum(sys.getsizeof(part) for part in (text, *options) if id(part) not in cells)
        self._add(made + (2 * sys.getsizeof(options) + 100 if options else 0), row.line)

    def _add(self, size: int, line: int) -> None:
        self.spent += size
        if self.spent > MAX_TABLE:
            raise InputError(
                f"{self._where} takes over {MAX_TABLE // 10**6} MB of memory by row {line:,}, which is the limit. "
                "Save a random sample of it, or only the columns that are needed."
            )


def first_of(rows: Iterator[T], most: int, length: Callable[[T], int]) -> list[T]:
    """A file's first rows, to tell its layout from: fewer if they are very long."""
    taken: list[T] = []
    total = 0
    for row in islice(rows, most):
        taken.append(row)
        if (total := total + length(row)) > MAX_LINE:
            break
    return taken
