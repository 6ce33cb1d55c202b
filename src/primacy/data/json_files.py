"""Read records from JSON Lines, or from JSON in the shapes that scripts and data frames write."""

import json
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from primacy.data.grids import name_cells
from primacy.data.rows import (
    MAX_DECODING,
    MAX_LINE,
    OPTION_NAMES,
    TEXT_NAMES,
    Row,
    cell_text,
    find_column,
    first_of,
    is_usual_name,
)
from primacy.data.text_files import open_lines, suffix_of
from primacy.errors import InputError

_MAX_VALUES = 1_000_000  # in a line
_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OPENING = re.compile(r'\[\s*(?:[{\[\]]|"[^\n]*"\s*[,\]]|//)|\{\s*(?:["}]|//)')
_TEXT_LINE = re.compile(r'"(?:[^"\\\n]|\\.)*"?$', re.MULTILINE)
_COMMENT = ("//", "#")
_STRING_OR_SLIP = re.compile(r'("(?:[^"\\\n]++|\\.)*+"?)|//[^\n]*|^#[^\n]*|,(?=\s*(?:[\]}]|\Z))', re.MULTILINE)
_SPACE = re.compile(r"\s*")
_WRAPPERS = ("data", "items", "rows", "records", "examples", "questions", "samples", "results")
_SHARED = ("task_prefix", "instruction", "instructions", "passage", "article", "context")


def is_json(path: Path, encoding: str) -> bool:
    """Go by the content, since extensions are often wrong."""
    with open_lines(path, encoding, split_long=True) as lines:
        start = "".join(text[:2000] for _, text in islice(_content(lines), 3)).lstrip()
    by_name = suffix_of(path) in _SUFFIXES and (start.startswith(("[", "{")) or _TEXT_LINE.match(start))
    return bool(by_name or _OPENING.match(start))


def read_json(
    path: Path, encoding: str, names: Collection[str], notes: list[str], split: str | None = None
) -> Iterator[Row]:
    """JSON Lines is streamed; any other JSON is read whole."""
    with open_lines(path, encoding, split_long=True) as lines:
        content = _content(lines)
        head = list(islice(content, 2))
        if len(head) == 2 and _is_whole(head[0][1]):
            values = ((line, _parse_line(text, path, line)) for line, text in chain(head, content))
            yield from as_rows(values, where=str(path), names=names, notes=notes)
            return
    del head, content, lines
    records = _records(read_document(path, encoding), path, names, split)[::-1]
    # Each is let go as it is taken, so that the document and the table are not both held whole.
    taken = (records.pop() for _ in range(len(records)))
    yield from as_rows(enumerate(taken, 1), where=str(path), names=names, notes=notes)


def as_rows(
    values: Iterator[tuple[int, Any]], *, where: str, names: Collection[str], notes: list[str]
) -> Iterator[Row]:
    """Rows from numbered records: objects, bare texts, or lists of cells."""
    head = list(islice(values, 1))
    if head and isinstance(head[0][1], list | tuple):
        grid = ((line, _cells(value, where, line)) for line, value in chain(head, values))
        yield from name_cells(grid, where=where, names=names, notes=notes)
        return
    keys: tuple[Any, ...] = ()
    trimmed = True
    for line, value in chain(head, values):
        if isinstance(value, str):
            value = {"text": value}
        elif not isinstance(value, dict):
            raise InputError(f"{where}, record {line}: expected named columns or a text, but found {value!r:.60}.")
        if tuple(value) != keys:  # records mostly share their keys, so look at each set once
            keys = tuple(value)
            trimmed = all(isinstance(key, str) and key == key.strip() for key in keys)
        yield Row(value if trimmed else {str(key).strip(): cell for key, cell in value.items()}, line)


def _cells(value: object, where: str, line: int) -> list[str]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{where}, record {line}: expected a list like the first record, but found {value!r:.60}.")
    return [cell_text(cell) for cell in value]


def read_document(path: Path, encoding: str) -> Any:
    """The file's JSON value; several in a row make a list."""
    with open_lines(path, encoding, split_long=True) as lines:
        text = "".join(_blocks(lines, path))
    return _parse(text, path, 1)


def _blocks(lines: Iterator[str], path: Path) -> Iterator[str]:
    """The text in long pieces, while the memory that decoding it can take is within the limit."""
    length, width, values = 0, 1, 0
    while block := "".join(first_of(lines, 10_000, len)):
        length, values = length + len(block), values + _values_size(block)
        width = max(width, round(sys.getsizeof(block) / (len(block) + 100)))  # one wide character widens them all
        if 3 * width * length + values > MAX_DECODING:  # the text, its copy without slips, and the strings in it
            raise InputError(
                f"{path} is one JSON document that would take over {MAX_DECODING // 10**6} MB of memory to decode, "
                "which is the limit. Save it as JSON Lines, one record a line, or save a part of it."
            )
        yield block


def _values_size(text: str) -> int:
    """About the most bytes that Python's objects can take for this JSON, apart from their characters."""
    return 70 * (text.count(",") + text.count(":")) + 100 * text.count("[") + 200 * text.count("{")


def _content(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for line, text in enumerate(lines, 1):
        if text[:1] == "{" or (text.strip() and not text.lstrip().startswith(_COMMENT)):
            yield line, text


def _is_whole(text: str) -> bool:
    if _is_too_large(text):
        return False
    try:
        json.loads(_forgive(text))
    except (ValueError, RecursionError):
        return False
    return True


def _is_too_large(line: str) -> bool:
    return len(line) - line.endswith("\n") > MAX_LINE or sum(map(line.count, ",[{")) > _MAX_VALUES


def _forgive(text: str) -> str:
    """Drop comments and trailing commas, which editing by hand leaves, without moving any line."""
    return _STRING_OR_SLIP.sub(lambda match: match[1] or "", text)


def _parse_line(text: str, path: Path, line: int) -> Any:
    if len(text) > MAX_LINE // 10 and _is_too_large(text):
        raise InputError(
            f"{path}, line {line}: the record has over {MAX_LINE:,} characters or {_MAX_VALUES:,} values, which is the "
            "limit. Shorten it or remove it."
        )
    try:
        return from_json(text)  # faster than json.loads; whatever it refuses gets a second reading
    except ValueError:
        return _parse(text.rstrip().lstrip("\ufeff"), path, line)


def _parse(text: str, path: Path, first_line: int) -> Any:
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError:
            values = list(_each_value(_forgive(text).rstrip()))
            return values[0] if len(values) == 1 else values
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}, column {error.colno}). "
            "Mend that line, or export the file again if it was cut short."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}, from line {first_line}: the JSON is nested too deeply or has an enormous number. Flatten it."
        ) from error


def _each_value(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        value, end = decoder.raw_decode(text, space.end())
        yield value


def _records(document: Any, path: Path, names: Collection[str], split: str | None) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    parts = list(document.values())
    if isinstance(document.get("columns"), list) and _is_list_of(document.get("data"), list):  # pandas' "split"
        return [dict(zip(map(str, document["columns"]), cells, strict=False)) for cells in document["data"]]
    has_columns = any(is_usual_name(key) for key in document) or find_column(document, *names) is not None
    lists = [key for key, part in document.items() if _is_list_of(part, dict)]
    if split and (named := find_column(lists, split)):
        return [{**record, "split": split} for record in document[named]]
    wrapper = find_column(lists, *_WRAPPERS)
    if wrapper is None and not lists and len(parts) == 1 and isinstance(parts[0], list):
        return [{key: value} for key in document for value in parts[0]] if has_columns else parts[0]
    if wrapper is None and has_columns and _is_list_of(parts, list) and len({len(part) for part in parts}) == 1:
        return [dict(zip(document, cells, strict=True)) for cells in zip(*parts, strict=True)]
    if _is_list_of(parts, dict):
        if any(_is_list_of(value, dict) for value in parts[0].values()) and len(parts) == 1:
            return _records(parts[0], path, names, split)
        if has_columns:  # pandas' default: column -> row -> value
            return [{key: part.get(row) for key, part in document.items()} for row in parts[0]]
        return [{"id": key, **part} for key, part in document.items()]
    is_one_item = find_column(document, *names, *TEXT_NAMES) and find_column(document, *names, *OPTION_NAMES)
    asks = isinstance(document.get(find_column(document, "question", "query") or ""), str)  # beside its passages
    if wrapper is None and (not lists or is_one_item or asks):
        return [document]
    if wrapper is None and len(lists) > 1:
        raise InputError(
            f"{path} holds several lists of records ({', '.join(lists[:8])}). Name one with --split, or save it alone."
        )
    # A passage or an instruction that is written once belongs to every record, as BIG-bench's task_prefix does.
    shared = {key: part for key, part in document.items() if isinstance(part, str) and find_column([key], *_SHARED)}
    return [shared | record if shared else record for record in document[wrapper or lists[0]]]


def _is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(part, kind) for part in value)
