import csv
import gzip
import io
import json
import tracemalloc

import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from primacy.data.rows import find_column
from primacy.data.tables import stream_rows
from primacy.errors import InputError

GRID = [
    ["text", "label"],
    ['Où est ma carte, "svp"?', "007"],
    ["two\nlines; and a | bar", "None"],
    ["Please refund me", "NA"],
    ["Stop the order now", "null"],
]
RECORDS = [dict(zip(GRID[0], cells, strict=True)) for cells in GRID[1:]]


def as_csv(grid=GRID, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(grid)
    return out.getvalue()


def as_lines(records=RECORDS):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **keywords):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [row.values for row in stream_rows(path, **keywords)]

    return read


SAME_TABLE = {
    "plain": as_csv(),
    "semicolons": as_csv(delimiter=";"),
    "tabs": as_csv(delimiter="\t"),
    "bars": as_csv(delimiter="|"),
    "hint": "sep=;\n" + as_csv(delimiter=";"),
    "quoted": as_csv(quoting=csv.QUOTE_ALL),
    "windows": as_csv().replace("\n", "\r\n"),
    "old mac": as_csv().replace("\n", "\r"),
    "title": "Tickets, March\n\n" + as_csv(),
    "details": "Exported,2024-01-02\nBy,the shop\nRows,4\n" + as_csv(),
    "groups": "Input,Output\n" + as_csv(),
    "gaps": as_csv([[], GRID[0], ["", ""], *GRID[1:], [" "], []]),
    "offset": as_csv([["", *cells, ""] for cells in GRID]),
    "spaces": as_csv([[" text ", " label "], *GRID[1:]]),
    "units": as_csv([GRID[0], ["", "(code)"], *GRID[1:]]),
    "joined": as_csv([*GRID[:3], GRID[0], *GRID[3:]]),
    "fence": "```csv\n" + as_csv() + "```\n",
    "gzip": gzip.compress(as_csv().encode()),
    **{name: as_csv().encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    "utf-16-be": ("\ufeff" + as_csv()).encode("utf-16-be"),
    "json": json.dumps(RECORDS, indent=2),
    "json in utf-16": json.dumps(RECORDS).encode("utf-16"),
    "wrapped": json.dumps({"version": 1, "description": "x", "tickets": RECORDS}),
    "by hand": "// tickets\n" + json.dumps(RECORDS, indent=1)[:-2] + ",\n]",
    "arrays": json.dumps(GRID),
    "lines": as_lines(),
    "lines with gaps": as_lines().replace("\n", ",\r\n \r\n"),
    "lines in gzip": gzip.compress(as_lines().encode()),
    "indented in a row": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "lists": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    **{orient: pd.DataFrame(RECORDS).to_json(orient=orient) for orient in ("columns", "split")},
    "parquet": pd.DataFrame(RECORDS).to_parquet(),
}


@pytest.mark.parametrize("name", ["data.csv", "data.txt", "data.JSON"])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_rows_under_any_name(read, form, name):
    assert read(SAME_TABLE[form], name) == RECORDS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "It\u2019s 5 € for the café"),
        ("cp1251", "Моя карта до сих пор не пришла, что мне делать"),
        ("cp1250", "Moja przesyłka nie dotarła, proszę o zwrot pieniędzy"),
        ("cp932", "カードがまだ届いていません。どうすればいいですか"),
        ("gb18030", "我的银行卡还没有收到请问应该怎么办"),
        ("cp932", "①カードがまだ届いていません。髙橋です"),
        ("gbk", "我的银行卡还没有收到"),
        ("gb18030", "我的银行卡还没有收到😀"),
        ("cp874", "บัตรของฉันยังมาไม่ถึง"),
        ("cp1251", "Привет"),
        ("cp1252", "I was charged £5 twice"),
        ("cp949", "카드가 아직 도착하지 않았습니다 어떻게 해야 하나요"),
    ],
)
def test_legacy_encodings_are_read_and_noted(read, encoding, text):
    notes = []
    content = as_csv([GRID[0], *[["plain", "a"]] * 700, [text, "b"]]).encode(encoding)
    assert read(content, notes=notes)[-1]["text"] == text
    assert "not UTF-8" in notes[0]
    assert next(word for word in text.split() if not word.isascii())[:20] in notes[0]


def test_a_workbook_reads_like_its_csv(read):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this export"])
    sheet = book.create_sheet("tickets")
    for cells in [["Tickets"], [], [None, "text", "label"], [None, "a", 3], [], [None, "b", "007"], [None, "c", 1.5]]:
        sheet.append(cells)
    book.save(content := io.BytesIO())
    assert read(content.getvalue(), "data.xlsx") == read("text,label\na,3\nb,007\nc,1.5\n")


@pytest.mark.parametrize(
    "content",
    [
        "Where is my card?,card\nPlease refund me,refund\n",
        "hello,greeting\nhow much is it,question\nhi,greeting\n",
        "why,question\nwhere is it,question\nit is here,answer\n",
        "good,1\nbad,0\n",
        "Where is my card?,\nPlease refund me,refund\nStop it right now!,cancel\nIs this for me?,\n",
        "Which is a device?,mouse,cat,A\nWhich comes first?,input,answer,A\n",
        "Where is my card?\nHello, I want a refund\nStop it\n",
    ],
)
def test_no_row_is_lost_without_a_header(read, content):
    rows = read(content)
    assert len(rows) == content.count("\n")
    assert rows[0]["1"] == content.split("\n")[0].split(",")[0]


@pytest.mark.parametrize("content", ["foo,bar\ngood,1\nbad,0\n", "Anfrage,Team\n" + "Wo ist meine Karte,x y\n" * 5])
def test_an_unfamiliar_header_is_told_from_the_rows_below(read, content):
    assert list(read(content)[0]) == content.split("\n")[0].split(",")


def test_a_first_row_that_could_be_either_needs_a_word_from_the_user(read):
    content = "red,warm\nblue,cold\n"
    with pytest.raises(InputError, match="header or data"):
        read(content)
    assert read(content, names=["red"]) == [{"red": "blue", "warm": "cold"}]
    assert len(read(content, names=["1"])) == 2


@pytest.mark.parametrize("texts", [['"Hi" she said', "b"], ['"open', "between", 'shut"']])
def test_quote_marks_in_plain_tsv_are_text(read, texts):
    rows = read("text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts), "data.tsv")
    assert [row["text"] for row in rows] == texts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,b\nhello, you,c\n", "line 3: 3 cells"),
        ('text,label\na,b\n"open,c\nd,e\n', "line 3: a quoted cell"),
        ("text,label,text\na,b,c\n", "two columns named 'text'"),
        ("Tickets,\nWhere is my card?,card\nCan I have a refund?,refund\n", "If it is a title"),
        ('{"text": "a"}\n\n{"text": "b\n', "line 3: not valid JSON"),
        ('{"text": "a"}\n7\n', "record 2"),
        ('{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "several lists"),
        ("[" * 100_000, "nested too deeply"),
        ("text,label\néàü,a\nb".encode() + b"\xe9,c\n", "line 3: the file is UTF-8"),
        (gzip.compress(as_csv().encode())[:-12], "gzip"),
        (b"PK\x03\x04 cut short", "workbook"),
        (b"PAR1 cut short", "Parquet"),
        (bytes(range(256)) * 4, "not a text file"),
        (as_csv().encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        (as_csv().encode("utf-32"), "UTF-32"),
    ],
    ids=range(15),
)
def test_a_broken_file_gets_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_indented_code_in_quoted_tsv_is_one_cell(read):
    assert read('text\tlabel\n"if x:\n\ty()"\tcode\n') == [{"text": "if x:\n\ty()", "label": "code"}]


def test_long_cells_and_line_numbers(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text(f'sep=,\ntext,label\n"a\nb",x\n\n{"c" * 300_000},y\n')
    assert [(len(row.values["text"]), row.line) for row in stream_rows(path)] == [(3, 3), (300_000, 6)]


@pytest.mark.parametrize("line", [f"{'a' * 1000},b\n", json.dumps({"text": "a" * 1000}) + "\n"], ids=["csv", "jsonl"])
def test_large_files_are_streamed(tmp_path, line):
    path = tmp_path / "data"
    path.write_text(line * 20_000)
    tracemalloc.start()
    count = sum(1 for _ in stream_rows(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 20_000
    assert peak < path.stat().st_size / 3


CELLS = st.text(st.sampled_from([*"ab ,;|\t\n\"'é猫{[#"]), min_size=1, max_size=12).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator):
    # In TSV, a quoted cell with both a tab and a line break can equally be two plain rows.
    assume(separator != "\t" or not any("\t" in cell and "\n" in cell for row in rows for cell in row))
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(as_csv([GRID[0], *rows], delimiter=separator).encode())
    assert [tuple(row.values.values()) for row in stream_rows(path)] == rows


def test_find_column_ignores_case_and_separators():
    assert find_column(["id", "Answer Key"], "gold", "answer_key") == "Answer Key"
    assert find_column(["Text", "text"], "text") == "text"
    assert find_column(["context"], "text") is None
