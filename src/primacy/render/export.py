"""Files for other tools: rows for a spreadsheet, and a page's charts, tables and method for a paper."""

import csv
import io
import itertools
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from primacy.errors import InputError
from primacy.render import charts
from primacy.render.blocks import Chart, Page, Table
from primacy.render.text import plain, shorten
from primacy.runs.files import write_file

MAX_CELL = 32_000  # Excel holds 32,767 characters a cell, and spills the rest into rows of their own
PAPER_WIDTH = 560  # pixels: a page's width, at which a chart's text is as large as a caption's
# A row that begins with a bracket or a star would be read as part of the line break before it.
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}
    | {
        mark: f"\\text{name}{{}}"
        for mark, name in zip(
            "\\^~<>|", ("backslash", "asciicircum", "asciitilde", "less", "greater", "bar"), strict=True
        )
    }
)
_FORMULA_STARTS = ("=", "+", "-", "@")
_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


def paper_files(page: Page) -> Iterator[tuple[str, str | bytes]]:
    """Each file's name and content. Charts and tables are numbered in the page's order."""
    blocks = [(section.title, block) for section in page.sections for block in section.blocks]
    drawn = [(title, block) for title, block in blocks if isinstance(block, Chart)]
    if drawn and not charts.can_draw():
        raise InputError("The chart library cannot start under this limit on virtual memory. Export without it.")
    figures = []
    for number, (title, chart) in enumerate(drawn, 1):
        name, layers = f"chart-{number}-{_slug(title)}", chart.draw(PAPER_WIDTH)
        yield f"{name}.svg", charts.to_svg(layers)
        yield f"{name}.pdf", charts.to_pdf(layers)
        figures.append(
            _float("figure", rf"\includegraphics[width=\linewidth]{{{name}.pdf}}", f"{title} {chart.caption}")
        )
    if figures:
        yield "charts.tex", "% Needs the package graphicx.\n" + "\n".join(figures)
    tables = [(title, block) for title, block in blocks if isinstance(block, Table)]
    for number, (title, table) in enumerate(tables, 1):
        name = f"table-{number}-{_slug(title)}"
        yield f"{name}.csv", "".join(("\ufeff", *map(_line, zip(*_columns(table), strict=True))))
        yield (
            f"{name}.tex",
            "% Needs the package booktabs.\n" + _float("table", _tabular(table), f"{title} {page.title}."),
        )
    tool = f"primacy {page.config.versions.get('primacy', '')}".strip()
    opening = f"We measured {page.title} with {tool} ({page.kind}: {page.size})."
    yield "method.txt", plain(" ".join([opening, *(f"{lead}. {text}" for lead, text in page.method)])) + "\n"


def _slug(title: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", title.lower())[:8])


def _columns(table: Table) -> Iterator[list[object]]:
    """An estimate becomes three columns of plain numbers, unrounded. A share goes from 0 to 1."""
    for number, heading in enumerate(name.removesuffix(" (95% interval)") for name in table.headings):
        cells = [row[number] for row in table.rows]
        yield [heading, *(cell.estimate.value if cell.estimate else cell.value or None for cell in cells)]
        if any(cell.estimate for cell in cells):
            yield [f"{heading}, low", *(cell.estimate and cell.estimate.low for cell in cells)]
            yield [f"{heading}, high", *(cell.estimate and cell.estimate.high for cell in cells)]
        if any(details := [None if cell.estimate else cell.detail or None for cell in cells]):
            yield [f"{heading}, detail", *details]


def _tabular(table: Table) -> str:
    def line(texts: Iterable[str]) -> str:
        return " & ".join(map(_latex, texts)) + r" \\"

    rows = (line(f"{cell.value} ({cell.detail})" if cell.detail else cell.value for cell in row) for row in table.rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}"
    return "\n".join([begin, r"\toprule", line(table.headings), r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"])


def _float(kind: str, body: str, caption: str) -> str:
    return f"\\begin{{{kind}}}\n\\centering\n{body}\n\\caption{{{_latex(caption)}}}\n\\end{{{kind}}}\n"


def _latex(text: str) -> str:
    return " ".join(plain(text).split()).translate(_LATEX)


def write_csv(rows: Iterable[Mapping[str, Any]], path: str | Path) -> None:
    """Write rows that have the same keys as a CSV file that is safe to open in a spreadsheet.

    Lists become JSON. Text that would run as a formula gets an apostrophe in front; numbers are left as they are.
    Text over `MAX_CELL` characters is shortened in the middle.
    """
    # Excel takes a file without the byte-order mark for the system's own code page.
    write_file(Path(path), itertools.chain("\ufeff", csv_lines(rows)))


def csv_lines(rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    columns: list[str] = []
    for row in rows:
        if not columns:
            columns = list(row)
            yield _line(columns)
        yield _line(row[column] for column in columns)


def json_lines(rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """One JSON array, a row at a time."""
    yield "["
    for number, row in enumerate(rows):
        yield "," * bool(number) + "\n" + textwrap.indent(json.dumps(row, indent=2), "  ")
    yield "\n]\n"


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
