"""An item's whole text, where it is spread over several columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from primacy.data.fields import look_up, messages_in, text_of, transcript, unpack
from primacy.data.rows import NUMBER, PART_NAMES, VAGUE_PART_NAMES, Row, cell_text, column_key, find_column
from primacy.data.tables import DataTable
from primacy.errors import InputError

_SAMPLE = 100  # rows in which a column is looked at
_LONG = 40  # bytes
# What is classified under one of these names is complete, where a question or a prompt may lean on another column.
_COMPLETE = (
    "text", "message", "utterance", "utt", "content", "body", "review", "comment", "tweet", "ticket", "document",
    "description",
)  # fmt: skip
# A column whose name has one of these words was written after the question, or about it.
_ABOUT = re.compile(
    r"(?:explanation|exp|rationale|solution|reason|reasoning|justification|cot|feedback|critique|judge?ment|analysis|"
    r"answer|target|gold|label|note|comment|remark|source|url|link|id|category|subject|topic|domain|tag|metadata|"
    r"revision|revised|canary|difficulty|writer|validator|annotator|annotated|ev|nev|formula|evaluation)s?"
)

_TACRED_COLUMNS = ("token", "subj_start", "subj_end", "obj_start", "obj_end")
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


def find_parts(table: DataTable, text: str | None, options: Sequence[str], taken: Sequence[str]) -> tuple[str, ...]:
    """The columns of the question, in the order to show them. `text` is the main one, where there is one."""
    known = _known_parts(table, [*taken, *filter(None, [text])])
    if _is_complete(text, options):
        known = [column for column in known if not find_column([column], *VAGUE_PART_NAMES)]
    parts = [text] if text else []
    for column in known:
        cells = _cells(table, column)
        if not cells or all(NUMBER.fullmatch(cell) for _, cell in cells):
            continue
        if find_column([column], *VAGUE_PART_NAMES):
            is_needed = _mostly(" " in cell or not cell.isascii() for _, cell in cells) and not _mostly(
                _is_copy(cell, values, parts, options) for values, cell in cells
            )
        else:
            is_needed = not all(_is_within(cell, values, parts) for values, cell in cells)
        if is_needed:
            parts.append(column)
    return tuple(sorted(parts, key=_place))


def refuse_doubtful(
    table: DataTable, text: str | None, parts: Sequence[str], options: Sequence[str], taken: Sequence[str]
) -> None:
    """Ask about a column of long text that has no known name, and refuse a question that comes with a picture."""
    if _is_complete(text, options):
        return
    shown = ",".join(parts)
    if table.media:
        raise InputError(
            f"{table.where}: the column {table.media[0]!r} holds pictures, sound or documents, which a prompt cannot "
            f"show. Keep the rows that have none; or, if the questions do not need them, give "
            f"--text {shown or 'COLUMN'}."
        )
    for column in table.columns:
        if column in (*taken, *parts) or any(name.startswith(f"{column}.") for name in (*taken, *parts)):
            continue
        if any(map(_ABOUT.fullmatch, _words(column))) and not find_column([column], "reference_answer", "source_text"):
            continue
        cells = _cells(table, column)
        if _mostly(_is_long(cell) and not _is_copy(cell, values, parts, options) for values, cell in cells):
            raise InputError(
                f"{table.where}: cannot tell whether the column {column!r} ({cells[0][1][:50]!r}) belongs to the "
                f'question. To show it to the model, give --text "{column},{shown}"; to leave it out, --text "{shown}".'
            )


def question_text(values: Mapping[str, Any], parts: Sequence[str], at: str) -> str:
    """One column as it is, or several, each under its name. Empty where the question itself is missing."""
    if len(parts) == 1 and not isinstance(value := look_up(values, parts[0]), list):
        return text_of(value, f"{at}: the column {parts[0]!r}")
    texts = {column: _text(look_up(values, column), f"{at}: the column {column!r}") for column in parts}
    if len(parts) == 1:
        return texts[parts[0]]
    if (asked := find_column(parts, "question")) and not texts[asked]:
        return ""
    return "\n\n".join(_title(column) + text for column, text in texts.items() if text)


def _title(column: str) -> str:
    name = " ".join(_words(column.rpartition(".")[2]))
    return "" if name.isdecimal() else f"{name.capitalize()}: "


def _text(value: Any, what: str) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {text}" for key, part in value.items() if (text := _text(part, what)))
    if not isinstance(value, list):
        return cell_text(value)
    messages = messages_in(value, what)
    return transcript(messages) if messages else "\n".join(_text(member, what) for member in value)


def _is_complete(text: str | None, options: Sequence[str]) -> bool:
    return not options and text is not None and any(word in _COMPLETE for word in _words(text)[-1:])


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _known_parts(table: DataTable, taken: Sequence[str]) -> list[str]:
    free = [column for column in table.columns if column not in taken]
    first = table.rows[0].values
    names = [name if "." in name and look_up(first, name) else find_column(free, name) for name in PART_NAMES]
    return [name for name in names if name and name not in taken and not isinstance(look_up(first, name), dict)]


def _place(column: str) -> int:
    """A main column with a name of its own goes where a question does."""
    keys = [column_key(name) for name in PART_NAMES]
    return keys.index(column_key(column) if column_key(column) in keys else "question")


def _cells(table: DataTable, column: str) -> list[tuple[Mapping[str, Any], str]]:
    """The first rows that have text in the column, each with that text."""
    cells = ((row.values, _plain(look_up(row.values, column))) for row in table.rows)
    return list(islice(((values, cell) for values, cell in cells if cell), _SAMPLE))


def _plain(value: Any) -> str:
    """All the text in a value, for comparing."""
    if isinstance(value, dict):
        return _plain(value["content"] if "content" in value else list(value.values()))
    if isinstance(value, list):
        return " ".join(filter(None, map(_plain, value)))
    return cell_text(value)


def _mostly(tests: Iterator[bool]) -> bool:
    results = list(tests)
    return 2 * sum(results) > len(results)


def _is_long(cell: str) -> bool:
    return len(cell.encode()) >= _LONG and (cell.count(" ") >= 4 or not cell.isascii())


def _squeezed(value: Any) -> str:
    return re.sub(r"\W+", "", _plain(value).casefold())


def _is_within(cell: str, values: Mapping[str, Any], columns: Sequence[str]) -> bool:
    return any(_squeezed(cell) in _squeezed(look_up(values, column)) for column in columns)


def _is_copy(cell: str, values: Mapping[str, Any], parts: Sequence[str], options: Sequence[str]) -> bool:
    """Whether a cell only repeats a part or an option, or is a prompt that was written from them."""
    if _is_within(cell, values, [*parts, *options]):
        return True
    whole = _squeezed(cell)
    first = [look_up(values, f"{column}.0") or look_up(values, column) for column in options[:1]]
    return bool(parts) and all(_squeezed(value) in whole for value in [look_up(values, parts[0]), *first])


# Give rows in TACRED's layout a text that names the subject and the object.


def has_relations(table: DataTable) -> bool:
    return all(find_column(table.columns, name) for name in _TACRED_COLUMNS)


def with_relation_text(table: DataTable) -> DataTable:
    """The table with `sentence`, `subject`, `object` and `text` added, which a template may use too."""
    return replace(
        table, rows=[Row({**row.values, **_describe(row.values, table.at(row))}, row.line) for row in table.rows]
    )


def _describe(values: dict[str, Any], at: str) -> dict[str, str]:
    tokens = unpack(look_up(values, "token"))
    if not isinstance(tokens, list):
        raise InputError(f"{at}: 'token' should hold the sentence as a list of words.")
    words = [_BRACKETS.get(word, word) for word in map(cell_text, tokens)]
    sentence, subject, object_ = " ".join(words), _span(words, values, "subj", at), _span(words, values, "obj", at)
    # Punctuation parts the three, because T5 cannot see line breaks.
    text = f'{sentence} (Subject: "{subject}". Object: "{object_}".)'
    return {"sentence": sentence, "subject": subject, "object": object_, "text": text}


def _span(words: list[str], values: dict[str, Any], entity: str, at: str) -> str:
    start, end = (cell_text(look_up(values, f"{entity}_{side}")) for side in ("start", "end"))
    if not (start.isdecimal() and end.isdecimal() and int(start) <= int(end) < len(words)):
        raise InputError(
            f"{at}: {entity}_start {start!r} and {entity}_end {end!r} do not mark words of this {len(words)}-word "
            "sentence. Count from 0, and include the end."
        )
    return " ".join(words[int(start) : int(end) + 1])
