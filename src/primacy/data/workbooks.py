"""Read workbooks (xlsx, xls, ods): the right sheet, with its cells as the user sees them."""

import operator
import re
import zipfile
from collections.abc import Collection, Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from primacy.data.confinement import decode_in_subprocess
from primacy.data.grids import MAX_TITLE_ROWS, Cells, count_names, filled, name_cells
from primacy.data.rows import MemoryBudget, Row, cell_text, check_swelling, find_column
from primacy.data.text_files import open_bytes
from primacy.errors import InputError, require

Grid = list[tuple[int, Cells]]
"""The rows that hold anything, each with its number."""

_Merged = tuple[tuple[int, int], tuple[int, int]]  # the first and last cell's row and column, from 0

_Shown = dict[str, dict[tuple[int, int], str]]  # by sheet, then by row and column


def read_workbook(path: Path, names: Collection[str], notes: list[str], split: str | None = None) -> Iterator[Row]:
    """The rows of the sheet that `split` names, or else of the only one that looks like data.

    A sheet that `split` names gets that as its `split` column, which is how a part of any other file is chosen.
    """
    sheets = read_sheets(path)
    if not sheets:
        return
    named = find_column(sheets, split) if split else None
    title = named or _data_sheet(sheets, names, path)
    if len(sheets) > 1:
        notes.append(f"read the sheet {title!r}, of {', '.join(sheets)}")
    for row in name_cells(_with_gaps(sheets[title]), where=str(path), names=names, notes=notes):
        yield Row(row.values | {"split": split}, row.line) if named else row


def _data_sheet(sheets: dict[str, Grid], names: Collection[str], path: Path) -> str:
    ranks = {title: _rank([cells for _, cells in grid[:MAX_TITLE_ROWS]], names) for title, grid in sheets.items()}
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise InputError(
            f"{path} has several sheets that could be the data ({', '.join(best):.200}). Name one with --split, or "
            "save it alone."
        )
    return best[0]


def _rank(top: list[Cells], names: Collection[str]) -> tuple[int, bool]:
    known = max(count_names(cells) + 2 * bool(find_column(cells, *names)) for cells in top)
    return min(known, 2), sum(filled(cells) > 1 for cells in top) > 1


def _with_gaps(grid: Grid) -> Iterator[tuple[int, Cells]]:
    """An empty row is what sets a title apart from its table."""
    last = 0
    for line, cells in grid:
        if line > last + 1:
            yield line - 1, []
        yield line, cells
        last = line


def read_sheets(path: Path) -> dict[str, Grid]:
    """The cells of each visible sheet that has any, as text."""
    causes = (
        "Either it is that large, or a sheet has a stray cell far from its table, which Ctrl+End shows. Delete such "
        "cells, or save the sheet as CSV."
    )
    rows, budget = decode_in_subprocess(_decode, path, causes=causes), MemoryBudget(str(path))
    sheets: dict[str, Grid] = {}
    for title, sheet_rows in groupby(rows, itemgetter(0)):
        for _, line, cells in sheet_rows:
            budget.spend(cells, line)
            sheets.setdefault(title, []).append((line, cells))
    return sheets


def _decode(path: Path) -> Iterator[tuple[str, int, Cells]]:
    calamine = require("python_calamine", extra="data", purpose=f"Reading the workbook {path.name}")
    with open_bytes(path) as file, open_bytes(path) as again:
        try:
            archive = zipfile.ZipFile(again) if file.read(2) == b"PK" else None
            for part in archive.infolist() if archive else ():
                check_swelling(part.file_size, part.compress_size, path)
            file.seek(0)
            book = calamine.CalamineWorkbook.from_filelike(file)
        except (calamine.CalamineError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path} cannot be read as a workbook ({error}). If it is a zip archive, unpack it; if it has a "
                "password or is damaged, save it again as xlsx or CSV."
            ) from error
        shown, merged = _formatting(path, archive)
    for about in book.sheets_metadata:
        if about.visible != calamine.SheetVisibleEnum.Visible or about.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        sheet = book.get_sheet_by_name(about.name)
        grid = sheet.to_python(skip_empty_area=False)
        for (row, column), text in shown.get(about.name, {}).items():
            grid[row][column] = text
        _fill_down(grid, sheet.merged_cell_ranges or merged.get(about.name, []))
        for line, values in enumerate(grid, 1):
            if values.count("") < len(values):
                yield about.name, line, [cell_text(value) for value in values]


def _fill_down(grid: list[list[Any]], merged: list[_Merged]) -> None:
    """Only down: a title that is merged across the table must stay one cell."""
    for (top, column), (bottom, _) in merged:
        if top < len(grid) and column < len(grid[top]):
            for values in grid[top + 1 : bottom + 1]:
                values[column] = grid[top][column]


def _formatting(path: Path, archive: zipfile.ZipFile | None) -> tuple[_Shown, dict[str, list[_Merged]]]:
    """What calamine does not tell: how formatted numbers are shown, and the merged cells of an ods file."""
    if archive is None:
        return _xls_numbers(path), {}
    if "content.xml" in archive.namelist():
        return _ods_formatting(archive)
    styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
    # openpyxl is ten times as slow as calamine, and most workbooks of data format no number.
    return _xlsx_numbers(path) if re.search(rb'xf [^<>]*numFmtId="[1-9]', styles) else {}, {}


def _xlsx_numbers(path: Path) -> _Shown:
    openpyxl = require("openpyxl", extra="data", purpose=f"Reading the workbook {path.name}")
    shown: _Shown = {}
    with open_bytes(path) as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs write them wrongly
            shown[sheet.title] = {
                (cell.row - 1, cell.column - 1): text
                for cells in sheet.iter_rows()
                for cell in cells
                if type(cell.value) in (int, float) and (text := formatted(cell.value, cell.number_format))
            }
    return shown


def _xls_numbers(path: Path) -> _Shown:
    xlrd = require("xlrd", extra="data", purpose=f"Reading the workbook {path.name}")
    with open_bytes(path) as file:
        book = xlrd.open_workbook(file_contents=file.read(), formatting_info=True, ragged_rows=True)
    codes = [book.format_map[style.format_key].format_str or "General" for style in book.xf_list]
    return {
        sheet.name: {
            (row, column): text
            for row in range(sheet.nrows)
            for column, cell in enumerate(sheet.row(row))
            if cell.ctype == xlrd.XL_CELL_NUMBER and (text := formatted(cell.value, codes[cell.xf_index]))
        }
        for sheet in book.sheets()
    }


def _ods_formatting(archive: zipfile.ZipFile) -> tuple[_Shown, dict[str, list[_Merged]]]:
    """An ods file keeps each number's text beside its value."""
    table, office = (f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office"))
    shown: _Shown = {}
    merged: dict[str, list[_Merged]] = {}
    title, row = "", 0
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
        if (event, element.tag) == ("start", f"{table}table"):
            title, row = element.get(f"{table}name", ""), 0
            shown[title], merged[title] = {}, []
        elif (event, element.tag) == ("end", f"{table}table-row"):
            rows, column = range(row, row := row + int(element.get(f"{table}number-rows-repeated", 1))), 0
            for cell in element:
                columns = range(column, column := column + int(cell.get(f"{table}number-columns-repeated", 1)))
                if cell.get(f"{office}value") and (text := "".join(cell[-1].itertext()) if len(cell) else ""):
                    shown[title] |= {(down, across): text for down in rows for across in columns}
                if (spanned := int(cell.get(f"{table}number-rows-spanned", 1))) > 1:
                    merged[title].append(((rows[0], columns[0]), (rows[0] + spanned - 1, columns[0])))
            element.clear()
    return shown, merged


# Write a number as a spreadsheet shows it under a format such as 0%, 00000 or $#,##0.00 (ECMA-376, 18.8.31).

# A token's groups are text to be written as it is, and a sign that has a meaning. Colours and padding have neither.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|(\[[<>=][^\]]*\])|\[[^\]]*\]|[_*].|(General|E[+-]|.)', re.I)
_CONDITION = re.compile(r"\[([<>=]+)(-?[\d.]+)\]")
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne}
_PLACES = ("0", "#", "?")
_Tokens = list[tuple[str, str]]  # each is a sign, or else text


def formatted(number: float, code: str) -> str | None:
    """None where the format leaves the number as it is."""
    if code.casefold() in ("general", "@"):
        return None
    sections: list[_Tokens] = [[]]
    for quoted, escaped, currency, condition, sign in _TOKEN.findall(code):
        if sign == ";":
            sections.append([])
        else:
            sections[-1].append((condition or sign.upper(), quoted or escaped or currency))
    tokens, minus = _section(number, sections[:3])
    shown = " ".join(_write(abs(Decimal(f"{number:.15g}")), tokens).split())
    return "-" + shown if minus and re.search("[1-9]", shown) else shown


def _section(number: float, sections: list[_Tokens]) -> tuple[_Tokens, bool]:
    """The part of the format that applies, and whether a minus goes before it."""
    conditions = [_CONDITION.search("".join(sign for sign, _ in tokens)) for tokens in sections]
    if any(conditions):
        for tokens, test in zip(sections, conditions, strict=True):
            if test is None or _TESTS[test[1]](number, float(test[2])):
                return [token for token in tokens if not token[0].startswith("[")], number < 0
    elif number < 0 and len(sections) > 1:
        return sections[1], False
    elif number == 0 and len(sections) > 2:
        return sections[2], False
    return sections[0], number < 0


def _write(number: Decimal, tokens: _Tokens) -> str:
    signs = [sign for sign, _ in tokens]
    number *= 100 ** signs.count("%")
    if not any(sign in _PLACES for sign in signs):
        return "".join(cell_text(float(number)) if sign in ("GENERAL", "@") else sign or text for sign, text in tokens)
    if "/" in signs:
        return _fraction(number, "".join(sign or text for sign, text in tokens))
    for mark in ("E+", "E-"):
        if mark in signs:
            at = signs.index(mark)
            places = _count_places(tokens[: signs.index(".") if "." in signs else at]) or 1
            power = Decimal(f"{number:.{_count_places(tokens[:at]) - 1}e}").adjusted() if number else 0
            power -= power % places
            sign = "-" if power < 0 else mark[1].strip("-")
            return f"{_digits(number.scaleb(-power), tokens[:at])}E{sign}{_whole(str(abs(power)), tokens[at + 1 :])}"
    return _digits(number, tokens)


def _count_places(tokens: _Tokens) -> int:
    return sum(sign in _PLACES for sign, _ in tokens)


def _digits(number: Decimal, tokens: _Tokens) -> str:
    signs = [sign for sign, _ in tokens]
    point = signs.index(".") if "." in signs else len(tokens)
    shape = "".join(sign or " " for sign in signs)
    number /= 1000 ** sum(len(run) for run in re.findall(r"(?<=[0#?]),++(?![0#?])", shape))
    step = Decimal(1).scaleb(-_count_places(tokens[point:]))
    whole, _, decimals = f"{number.quantize(step, ROUND_HALF_UP, Context(prec=999)):f}".partition(".")
    whole = whole.lstrip("0")
    if re.search(r"[0#?],[0#?]", shape):
        whole = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", whole.zfill(signs[:point].count("0")))
    digits = iter(decimals.rstrip("0"))
    after = (
        next(digits, sign.strip("#?")) if sign in _PLACES else sign.strip(",") or text for sign, text in tokens[point:]
    )
    return _whole(whole, tokens[:point]) + "".join(after)


def _whole(digits: str, tokens: _Tokens) -> str:
    """The places fill from the right, and the first takes all that are left."""
    written, left = "", _count_places(tokens)
    for sign, text in reversed(tokens):
        if sign in _PLACES:
            left -= 1
            taken = digits[-1:] if left else digits
            digits, written = digits.removesuffix(taken), (taken or sign.strip("#?")) + written
        else:
            written = (sign.strip(",") or text) + written
    return written + digits


def _fraction(number: Decimal, code: str) -> str:
    match = re.search(r"([0#?]+ +)?[0#?]+ */ *([1-9]\d*|[0#?]+)", code)
    if match is None:
        return cell_text(float(number))
    whole = int(number) if match[1] else 0
    if match[2].isdecimal() and int(match[2]):
        above, below = int((number - whole) * int(match[2]) + Decimal("0.5")), int(match[2])
    else:
        above, below = Fraction(number - whole).limit_denominator(10 ** len(match[2]) - 1).as_integer_ratio()
    if match[1] and above % below == 0:
        written = str(whole + above // below)
    else:
        written = f"{whole or ''} {above}/{below}".strip()
    return code[: match.start()] + written + code[match.end() :]
