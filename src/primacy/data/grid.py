"""Turn a grid of cells, from a delimited file or a sheet, into rows with column names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from primacy.data.header import Cells, find_start
from primacy.data.limits import MAX_COLUMNS, first_of, too_wide
from primacy.data.rows import Row, is_usual_name
from primacy.errors import InputError

SAMPLE_ROWS = 1000
_UNDER_HEADER = re.compile(r"|:?-{3,}:?|\([^()]{0,20}\)")  # an empty cell, a rule or a unit


def name_cells(
    grid: Iterable[tuple[int, Cells]], *, where: str, names: Collection[str], notes: list[str]
) -> Iterator[Row]:
    """Rows from numbered lists of trimmed cells, less titles, empty rows and empty unnamed columns."""
    rest = _within_width(grid, where)
    first = next(((line, cells) for line, cells in rest if any(cells)), None)
    if first is None:
        return
    sample = [first, *first_of(rest, SAMPLE_ROWS, lambda row: sum(map(len, row[1])) + 10 * len(row[1]))]
    start = find_start([cells for _, cells in sample], names, where)
    line, top = sample[start.row]
    if start.row:
        notes.append(f"the table starts at line {line}; what is above it was taken as a title")
    body = sample[start.row + start.is_header :]
    if start.is_header:
        columns, width = _header_columns(top, [cells for _, cells in body], where), len(top)
        if body and all(_UNDER_HEADER.fullmatch(cell) for cell in body[0][1]):
            body = body[1:]
        if start.guessed:
            notes.append(f"line {line} was taken as the header")
    else:
        width = Counter(len(cells) for _, cells in body if any(cells)).most_common(1)[0][0]
        columns = _numbered_columns([cells[:width] for _, cells in body])
        notes.append("no header was found, so the columns are named 1, 2, ...")
    yield from _rows(chain(body, rest), columns, width, top if start.is_header else None, where)


def _within_width(grid: Iterable[tuple[int, Cells]], where: str) -> Iterator[tuple[int, Cells]]:
    for line, cells in grid:
        if len(cells) > MAX_COLUMNS:
            raise too_wide(len(cells), f"{where}, line {line}")
        yield line, cells


def _header_columns(header: Cells, body: list[Cells], where: str) -> dict[int, str]:
    """Each column's name by its position. One with values but no name goes by its number."""
    columns: dict[int, str] = {}
    firsts: dict[str, int] = {}
    for at, name in enumerate(header):
        if name and firsts.setdefault(name, at) < at:
            if is_usual_name(name):
                raise InputError(f"{where} has two columns named {name!r}. Rename or remove one.")
            columns[at] = f"{name} ({at + 1})"
        elif name or any(at < len(cells) and cells[at] for cells in body):
            columns[at] = name or f"column {at + 1}"
    return columns


def _numbered_columns(body: list[Cells]) -> dict[int, str]:
    used = {at for cells in body for at, cell in enumerate(cells) if cell}
    return {at: str(number) for number, at in enumerate(sorted(used), 1)}


def _rows(
    grid: Iterable[tuple[int, Cells]], columns: dict[int, str], width: int, header: Cells | None, where: str
) -> Iterator[Row]:
    names = list(columns.values())
    plain = len(columns) == width
    named = max(at for at, name in enumerate(header) if name) + 1 if header else width
    for line, cells in grid:
        if not any(cells) or cells == header:  # joined files repeat their header
            continue
        if len(cells) != width:
            if len(cells) > width and any(cells[named:]):
                raise InputError(
                    f"{where}, line {line}: {len(cells)} cells, where the table has {width} columns. "
                    "Put double quotes around any text that holds the separator."
                )
            cells = (cells + [""] * width)[:width]
        if plain:
            yield Row(dict(zip(names, cells, strict=False)), line)
        else:
            kept = ((at, cell) for at, cell in enumerate(cells) if cell or at in columns)
            yield Row({columns.get(at, f"column {at + 1}"): cell for at, cell in kept}, line)
