"""Workbooks are read as a spreadsheet shows them."""

import zipfile

import openpyxl
import pytest
import xlwt

from primacy.data.loader import load_dataset
from primacy.data.tables import stream_rows
from primacy.data.workbooks import formatted
from primacy.errors import InputError

SHOWN = [(0.71, "0%", "71%"), (501, "00000", "00501"), (1234.5, '"$"#,##0.00', "$1,234.50"), (2.5, "0.00", "2.50")]


@pytest.mark.parametrize(
    ("number", "code", "shown"),
    [
        *SHOWN,
        (0.125, "0.0%", "12.5%"),
        (2.675, "0.00", "2.68"),
        (-1234, "#,##0;[Red](#,##0)", "(1,234)"),
        (-5, "0.0", "-5.0"),
        (12200000, "0.00E+00", "1.22E+07"),
        (12200000, '0.0,," M"', "12.2 M"),
        (5.25, "# ?/?", "5 1/4"),
        (0.631, "#.##", ".63"),
        (5551234, r"[<=9999999]###\-####;\(###\)\ ###\-####", "555-1234"),
        (9.9, "#,##0.00\\ [$€-407]", "9.90 €"),
        (0, '_("$"* #,##0_);_("$"* (#,##0);_("$"* "-"_);_(@_)', "$-"),
        (0.5, "General", None),
    ],
)
def test_a_number_is_written_by_its_format(number, code, shown):
    assert formatted(number, code) == shown


def write_xlsx(path):
    book = openpyxl.Workbook()
    book.active.append(["text", "label"])
    for row, (number, code, _) in enumerate(SHOWN):
        book.active.append([number, None if row % 2 else f"label {row}"])
        book.active.cell(row + 2, 1).number_format = code
    book.active.merge_cells("B2:B3")
    book.active.merge_cells("B4:B5")
    book.save(path)


def write_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    sheet.write(0, 0, "text")
    sheet.write(0, 1, "label")
    for row, (number, code, _) in enumerate(SHOWN):
        sheet.write(row + 1, 0, number, xlwt.easyxf(num_format_str=code))
    for row in (0, 2):
        sheet.write_merge(row + 1, row + 2, 1, 1, f"label {row}")
    book.save(path)


def write_ods(path):
    def cell(text, attributes='office:value-type="string"'):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    merged = 'office:value-type="string" table:number-rows-spanned="2"'
    rows = [cell("text") + cell("label")] + [
        cell(shown, f'office:value-type="float" office:value="{number}"')
        + ("<table:covered-table-cell/>" if row % 2 else cell(f"label {row}", merged))
        for row, (number, _, shown) in enumerate(SHOWN)
    ]
    names = ("office", "table", "text")
    spaces = (f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in names)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {" ".join(spaces)}><office:body><office:spreadsheet><table:table table:name="a">'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )


@pytest.mark.parametrize("write", [write_xlsx, write_xls, write_ods])
def test_numbers_are_as_shown_and_merged_cells_are_filled_down(write, tmp_path):
    write(tmp_path / "book")
    assert [row.values for row in stream_rows(tmp_path / "book")] == [
        {"text": shown, "label": f"label {row - row % 2}"} for row, (_, _, shown) in enumerate(SHOWN)
    ]


def test_a_split_is_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    for title in ("train", "Test"):
        sheet = book.create_sheet(title)
        for cells in (["text", "label"], [f"{title} 1", "x"], [f"{title} 2", "y"]):
            sheet.append(cells)
    book.save(tmp_path / "book.xlsx")
    assert [item.text for item in load_dataset(tmp_path / "book.xlsx", split="test").items] == ["Test 1", "Test 2"]
    with pytest.raises(InputError, match=r"train, Test.*--split"):
        load_dataset(tmp_path / "book.xlsx")
