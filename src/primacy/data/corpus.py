"""Text to measure a model on: a file of running text, or separate texts in a table."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from primacy.data.json_files import is_json
from primacy.data.load import load_table
from primacy.data.rows import TEXT_NAMES, cell_text, find_column
from primacy.data.tables import WORKBOOK_MARKS
from primacy.data.text_files import find_encoding, open_bytes, open_lines, reading, suffix_of
from primacy.errors import InputError

MAX_CHARACTERS = 2**26


@dataclass(frozen=True, kw_only=True)
class Corpus:
    name: str
    texts: dict[str, str]  # by the row's number
    running: bool = False  # it is one text, to be cut into passages
    credit: str | None = None
    notes: tuple[str, ...] = ()

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([self.running, self.texts]).encode()).hexdigest()


@cache
def shipped_corpus() -> Corpus:
    text = (resources.files("primacy.data") / "prose" / "essays.txt").read_text("utf-8").strip()
    return Corpus(name="the shipped essays", texts={"0": text}, running=True, credit="model-written")


def read_corpus(source: Any, column: str | None = None) -> Corpus:
    """A text file, any table with a text column, `hf:ID`, or a list of texts or dicts. None is the shipped text."""
    if source is None:
        if column:
            raise InputError("--text names a column of --corpus. Give that too, or leave it out.")
        return shipped_corpus()
    if isinstance(source, str | os.PathLike) and not column and not str(source).startswith("hf:"):
        path, notes = Path(os.path.expanduser(source)), list[str]()  # noqa: PTH111 (never raises)
        with reading(path):
            if encoding := prose_encoding(path, notes):
                return Corpus(name=path.name, texts={"0": _prose(path, encoding)}, running=True, notes=tuple(notes))
    table = load_table(source, [column] if column else [])
    if (found := find_column(table.columns, *([column] if column else TEXT_NAMES))) is None:
        have = ", ".join(map(str, list(table.columns)[:20]))
        raise InputError(f"{table.where} has no column {column or 'text'!r}. It has: {have}. Name one with --text.")
    texts = {}
    for number, row in enumerate(table.rows):
        if isinstance(value := row.values.get(found), dict | list):
            raise InputError(f"{table.where}, row {row.line}: {found} is not text. Name another column with --text.")
        texts[str(number)] = encodable(cell_text(value))
    return Corpus(name=table.name, texts=texts, notes=tuple(table.notes))


def prose_encoding(path: Path, notes: list[str]) -> str | None:
    """None for a table."""
    with open_bytes(path) as file:
        if file.read(4) in (*WORKBOOK_MARKS, b"PAR1") or suffix_of(path) in (".csv", ".tsv"):
            return None
    encoding = find_encoding(path, notes)
    return None if is_json(path, encoding) else encoding


def _prose(path: Path, encoding: str) -> str:
    lines, size = [], 0
    with open_lines(path, encoding) as every:
        for line in every:
            lines.append(line)
            if (size := size + len(line)) > MAX_CHARACTERS:
                raise InputError(f"{path} holds over {MAX_CHARACTERS:,} characters. Give a part of it.")
    if not (text := "".join(lines).strip()):
        raise InputError(f"{path} is empty. Give a file of text, or JSON Lines with a text field.")
    return text


def block_end(text: str, start: int, size: int) -> int:
    """From one to two times `size` on, and if it can be before a space, where a token begins anyway."""
    end = text.find(" ", start + size, start + 2 * size)
    return start + 2 * size if end < 0 else end


def encodable(text: str) -> str:
    """JSON can hold half of a character, which no tokenizer takes."""
    return text.encode(errors="replace").decode()
