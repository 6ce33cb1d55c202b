"""Read workbooks (xlsx, xls, ods) and Parquet files."""

from collections.abc import Collection, Iterator
from pathlib import Path

from primacy.data.grid import name_cells
from primacy.data.header import MAX_TITLE_ROWS, Cells, count_names, filled
from primacy.data.rows import Row, cell_text, find_column
from primacy.data.text_files import open_bytes
from primacy.errors import InputError, require


def read_workbook(path: Path, names: Collection[str], notes: list[str]) -> Iterator[Row]:
    """The rows of the sheet that looks most like the data: the first, unless another has more familiar names."""
    sheets = read_sheets(path)
    if not sheets:
        return
    ranks = {title: _rank(grid, names) for title, grid in sheets.items()}
    title = max(ranks, key=lambda title: ranks[title])
    if len(sheets) > 1:
        notes.append(f"read the sheet {title!r}, of {', '.join(sheets)}")
    yield from name_cells(enumerate(sheets[title], 1), where=str(path), names=names, notes=notes)


def _rank(grid: list[Cells], names: Collection[str]) -> tuple[int, bool]:
    top = grid[:MAX_TITLE_ROWS]
    known = max(count_names(cells) + 2 * bool(find_column(cells, *names)) for cells in top)
    return min(known, 2), sum(filled(cells) > 1 for cells in top) > 1


def read_sheets(path: Path) -> dict[str, list[Cells]]:
    """The cells of each visible sheet that has any, as text."""
    calamine = require("python_calamine", extra="data", purpose=f"Reading the workbook {path.name}")
    try:
        with open_bytes(path) as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = {
            sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
    except calamine.CalamineError as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). If it is a zip archive, unpack it; if it has a password "
            "or is damaged, save it again as xlsx or CSV."
        ) from error
    grids = {title: [[cell_text(cell) for cell in row] for row in rows] for title, rows in sheets.items()}
    return {title: grid for title, grid in grids.items() if any(map(any, grid))}


def read_parquet(path: Path) -> Iterator[Row]:
    arrow = require("pyarrow", extra="data", purpose=f"Reading the Parquet file {path.name}")
    parquet = require("pyarrow.parquet", extra="data", purpose=f"Reading the Parquet file {path.name}")
    try:
        with open_bytes(path) as file:
            batches = parquet.ParquetFile(file).iter_batches(batch_size=4096)
            records = (record for batch in batches for record in batch.to_pylist())
            for line, record in enumerate(records, 1):
                yield Row({name.strip(): value for name, value in record.items()}, line)
    except arrow.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Export it again.") from error
