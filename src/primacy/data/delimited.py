"""Split CSV and its relatives into cells, finding the separator and how quotes are used."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from primacy.data.header import MAX_TITLE_ROWS, Cells, count_names
from primacy.data.limits import MAX_LINE, first_of
from primacy.data.rows import find_column
from primacy.data.text_files import open_lines, suffix_of
from primacy.errors import InputError

_SEPARATORS = "\t;,|"  # where two fit equally well, the one that is rarer in prose is meant
_HINT = re.compile(r'"?sep=(\\t|.)"?[,;\t]*\n?', re.IGNORECASE)


def read_cells(path: Path, encoding: str, names: Collection[str]) -> Iterator[tuple[int, Cells]]:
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
