"""Stream a corpus of any size: text files, tables with a text column, folders of either, or a Hub set."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from primacy.data.corpus import block_end, encodable, prose_encoding, shipped_corpus
from primacy.data.rows import TEXT_NAMES, cell_text, find_column
from primacy.data.tables import stream_rows
from primacy.data.text_files import open_lines, reading, suffix_of
from primacy.errors import InputError, require

BLOCK = 1000  # characters: a block ends at the first space after so many
HASHED = 2**26  # bytes from each file's start
_IN_FOLDERS = (".txt", ".md", ".jsonl", ".parquet")


def blocks(sources: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """The text in short pieces, each with whether it ends a document. No source means the shipped essays."""
    if not sources:
        yield from _cut([shipped_corpus().texts["0"]])
    for source in sources:
        if source.startswith("hf:"):
            yield from _from_rows(_hub_rows(source), source)
            continue
        for path in _files(source):
            with reading(path):
                if encoding := prose_encoding(path, []):
                    with open_lines(path, encoding, cut=True) as lines:
                        yield from _cut(lines)
                else:
                    yield from _from_rows((row.values for row in stream_rows(path)), str(path))


def identity(sources: Sequence[str]) -> list[str]:
    """What tells this corpus from another, wherever it lies."""
    found = []
    for source in sources:
        if source.startswith("hf:"):
            found.append(source)
            continue
        digest = hashlib.sha256()
        for path in _files(source):
            with reading(path), path.open("rb") as file:
                digest.update(f"{path.stat().st_size} ".encode() + file.read(HASHED))
        found.append(f"{Path(source).resolve().name}, {digest.hexdigest()[:12]}")
    return found or [shipped_corpus().name]


def _files(source: str) -> list[Path]:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (never raises)
    if not os.path.isdir(path):  # noqa: PTH112 (never raises)
        return [path]
    inside = (one for one in path.rglob("*") if one.is_file() and suffix_of(one) in _IN_FOLDERS)
    if not (found := sorted(one for one in inside if not one.name.startswith("."))):
        raise InputError(f"{path} holds no {', '.join(_IN_FOLDERS)} file. Name the corpus's files themselves.")
    return found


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
        yield from _cut([encodable(cell_text(row[column]))])


def _cut(lines: Iterable[str]) -> Iterator[tuple[str, bool]]:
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
