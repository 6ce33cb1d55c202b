"""Text to measure a model on or to train it on: running text, or separate texts in a table."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from primacy.data.json_files import is_json
from primacy.data.loader import load_table
from primacy.data.rows import TEXT_NAMES, cell_text, find_column
from primacy.data.tables import WORKBOOK_MARKS, stream_rows
from primacy.data.text_files import find_encoding, open_bytes, open_lines, reading, suffix_of
from primacy.errors import InputError, require

MAX_CHARACTERS = 2**26

BLOCK = 1000  # characters: a block ends at the first space after so many
HASHED = 2**26  # bytes from each file's start
_IN_FOLDERS = (".txt", ".md", ".jsonl", ".parquet")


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
    if (chosen := find_column(table.columns, *([column] if column else TEXT_NAMES))) is None:
        have = ", ".join(map(str, list(table.columns)[:20]))
        raise InputError(f"{table.where} has no column {column or 'text'!r}. It has: {have}. Name one with --text.")
    texts = {}
    for number, row in enumerate(table.rows):
        if isinstance(value := row.values.get(chosen), dict | list):
            raise InputError(f"{table.where}, row {row.line}: {chosen} is not text. Name another column with --text.")
        texts[str(number)] = encodable(cell_text(value))
    return Corpus(name=table.name, texts=texts, notes=tuple(table.notes))


def blocks(sources: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Stream a corpus of any size: text files, tables with a text column, folders of either, or a Hub set.

    The text comes in short pieces, each with whether it ends a document. No source means the shipped essays.
    """
    if not sources:
        yield from _in_blocks([shipped_corpus().texts["0"]])
    for source in sources:
        if source.startswith("hf:"):
            yield from _from_rows(_hub_rows(source), source)
            continue
        for path in _files(source):
            with reading(path):
                if encoding := prose_encoding(path, []):
                    with open_lines(path, encoding, split_long=True) as lines:
                        yield from _in_blocks(lines)
                else:
                    yield from _from_rows((row.values for row in stream_rows(path)), str(path))


def identity(sources: Sequence[str]) -> list[str]:
    """What tells this corpus from another, wherever it lies."""
    names = []
    for source in sources:
        if source.startswith("hf:"):
            names.append(source)
            continue
        digest = hashlib.sha256()
        for path in _files(source):
            with reading(path), path.open("rb") as file:
                digest.update(f"{path.stat().st_size} ".encode() + file.read(HASHED))
        names.append(f"{Path(source).resolve().name}, {digest.hexdigest()[:12]}")
    return names or [shipped_corpus().name]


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


def _files(source: str) -> list[Path]:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (never raises)
    if not os.path.isdir(path):  # noqa: PTH112 (never raises)
        return [path]
    inside = (child for child in path.rglob("*") if child.is_file() and suffix_of(child) in _IN_FOLDERS)
    if not (files := sorted(child for child in inside if not child.name.startswith("."))):
        raise InputError(f"{path} holds no {', '.join(_IN_FOLDERS)} file. Name the corpus's files themselves.")
    return files


def _hub_rows(source: str) -> Iterator[Mapping[str, Any]]:
    datasets = require("datasets", extra="data", purpose=f"Reading {source} from the Hub")
    repository, _, config = source.removeprefix("hf:").partition(":")
    try:
        yield from datasets.load_dataset(repository, config or None, split="train", streaming=True)
    except Exception as error:  # the library and its HTTP clients share no base class
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        raise InputError(f"{source} could not be read from the Hub: {cause}\nGive text files as --corpus.") from error


def _from_rows(rows: Iterable[Mapping[str, Any]], where: str) -> Iterator[tuple[str, bool]]:
    for number, row in enumerate(rows, 1):
        column = find_column(row, *TEXT_NAMES)
        if column is None or isinstance(row[column], dict | list):
            raise InputError(f"{where}, record {number}, has no text. Put it in a field named `text`.")
        yield from _in_blocks([encodable(cell_text(row[column]))])


def _in_blocks(lines: Iterable[str]) -> Iterator[tuple[str, bool]]:
    held = ""
    for line in lines:
        held, start = held + line if held else line.lstrip(), 0
        length = len(held.rstrip())
        while length - start > 2 * BLOCK:
            end = block_end(held, start, BLOCK)
            yield held[start:end], False
            start = end
        held = held[start:]
    if held.strip():
        yield held.rstrip(), True
