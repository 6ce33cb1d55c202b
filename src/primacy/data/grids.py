"""Turn a grid of cells, from a delimited file or a sheet, into rows: find its header, or that it has none."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from primacy.data.rows import MAX_COLUMNS, NUMBER, Row, column_key, first_of, is_usual_name, too_wide
from primacy.errors import InputError

MAX_TITLE_ROWS = 50
Cells = list[str]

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


# Find the header among a table's first rows, or find that there is none.


class TableStart(NamedTuple):
    row: int  # where the table starts, among the rows given
    is_header: bool
    guessed: bool  # judged from the rows below, for want of familiar names


def find_start(rows: Sequence[Cells], names: Collection[str], where: str) -> TableStart:
    """Where the table starts. `rows` keeps its empty rows; `names` are the columns that the user asked for."""
    asked = {column_key(name) for name in names if not name.isdecimal()}
    named = _named_header(rows, asked)
    if named is not None:
        return TableStart(named, is_header=True, guessed=False)
    first = next(index for index, cells in enumerate(rows) if any(cells))
    full = _first_full_row(rows, first)
    below = [cells for cells in rows[full + 1 :] if any(cells)]
    for_header, for_data = _evidence(rows[full], below)
    if for_header >= 2 and for_header > for_data:
        return TableStart(full, is_header=True, guessed=True)
    by_position = any(name.isdecimal() for name in names)
    if for_data > for_header or by_position or (filled(rows[full]) == 1 and not for_header):
        titled = full > first and _has_title(rows[first:full], [rows[full], *below], by_position, where)
        return TableStart(full if titled else first, is_header=False, guessed=True)
    shown = ", ".join(repr(cell[:40]) for cell in rows[full][:6])
    raise InputError(
        f"{where}: cannot tell whether the first row ({shown}) is a header or data. If it is a header, name a column "
        "from it, as in --text NAME; if it is data, add a header such as text,label or number a column: --text 1."
    )


def _has_title(above: Sequence[Cells], table: Sequence[Cells], by_position: bool, where: str) -> bool:
    """Whether short rows above a table with no header are a title, rather than items that lack some cells."""
    if not any(above[-1]) or all(cells[0].startswith("#") and len(cells) == 1 for cells in above if any(cells)):
        return True
    if by_position or any(filled(cells) <= filled(above[-1]) for cells in table):
        return False
    raise InputError(
        f"{where} has no header, and its first row ({' '.join(above[0]).strip()[:60]!r}) has fewer cells than the "
        "rest. If it is a title, remove it; if it is data, add a header such as text,label."
    )


def filled(cells: Cells) -> int:
    return len(cells) - cells.count("")


def count_names(cells: Cells) -> int:
    """How many of the cells are familiar column names."""
    return len({cell for cell in cells if len(cell) < 40 and is_usual_name(cell)})


def _named_header(rows: Sequence[Cells], asked: set[str]) -> int | None:
    """The row with the most familiar names, provided that it has enough to leave no doubt."""
    best, most = None, 0
    first = next(index for index, cells in enumerate(rows) if any(cells))
    for index, cells in enumerate(rows[: first + MAX_TITLE_ROWS]):
        if not count_names(cells) and not any(column_key(cell) in asked for cell in cells):
            continue
        # A label may be called "question" too, but then it comes again further down its column.
        others = [row for row in rows[first:] if row != cells]
        unique = [cell for at, cell in enumerate(cells) if cell and cell not in _column(others, at)]
        count = count_names(unique) + 2 * sum(column_key(cell) in asked for cell in cells)
        alone = index == first and count == 1 and all(filled(row) <= 1 for row in rows)
        if (count >= 2 or alone) and count > most and not _follows_data(rows[first:index], cells):
            best, most = index, count
    return best


def _follows_data(above: Sequence[Cells], cells: Cells) -> bool:
    """Whether a would-be header is rather a row of a table that began above it, and must not be dropped as a title."""
    as_full = [filled(row) >= filled(cells) for row in above[-3:]]
    if not as_full or not as_full[-1]:
        return False
    return any(_is_sentence(cell) for cell in cells) or (sum(as_full) == 3 and count_names(cells) < filled(cells))


def _first_full_row(rows: Sequence[Cells], first: int) -> int:
    """The first row that is too wide to be a title or a line of export details."""
    usual = Counter(filled(cells) for cells in reversed(rows) if any(cells)).most_common(1)[0][0]
    least = min(usual, max(2, usual // 2 + 1))
    return next((at for at in range(first, min(len(rows), first + MAX_TITLE_ROWS)) if filled(rows[at]) >= least), first)


def _column(rows: Sequence[Cells], at: int) -> list[str]:
    return [row[at] for row in rows if at < len(row) and row[at]]


def _evidence(cells: Cells, below: Sequence[Cells]) -> tuple[int, int]:
    """Weights for the row being a header and for its being data, from how each cell fits its column."""
    if len(cells) > 1 and cells == [str(number) for number in range(len(cells))]:
        return 2, 0  # what pandas writes for unnamed columns
    weights = [_weigh(cell, _column(below, at)) for at, cell in enumerate(cells) if cell]
    return sum(weight for weight in weights if weight > 0), -sum(weight for weight in weights if weight < 0)


def _weigh(cell: str, column: list[str]) -> int:
    """Positive where the cell reads as the column's name, negative where it reads as one of its values."""
    if cell in column:
        return -3
    if column and all(_is_code(value) for value in column):
        return -2 if _is_code(cell) else 3
    if _is_code(cell):
        return -1
    if is_usual_name(cell):
        return 2
    words = re.split(r"[\s_]+", cell)
    once = sum(count == 1 for count in Counter(column).values())
    if len(column) >= 4 and once <= len(column) / 20:
        return 1  # the column's values all repeat, and this is not one of them
    if _is_sentence(cell):
        return -1
    among_sentences = bool(column) and sum(len(value.split()) >= 3 for value in column) >= 0.8 * len(column)
    return among_sentences * (1 + ("_" in cell or is_usual_name(words[-1])))


def _is_code(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None or (len(cell) == 1 and cell.isascii())


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) >= 4 or len(cell) > 40 or cell.endswith(("?", ".", "!", "\u3002"))
