"""Decide which columns hold the text, the options, the gold and the id."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any

from primacy.data.fields import look_up, unpack
from primacy.data.gold import letter
from primacy.data.options import read_options, split_question
from primacy.data.rows import (
    ANSWER_NAMES,
    CLASS_NAMES,
    ID_NAMES,
    NUMBERED,
    OPTION_NAMES,
    OTHER_TEXT_NAMES,
    RIGHT_NAMES,
    SCORE_NAMES,
    TEXT_NAMES,
    VERDICT_NAMES,
    WRONG_ANSWER,
    cell_text,
    column_key,
    find_column,
)
from primacy.data.tables import DataTable
from primacy.errors import InputError

_OPTION_FAMILIES = ("option", "choice", "answer", "ending", "opt", "op", "ans", "mcanswer", "sol", "hypothesis", "")
_JUDGE_FAMILIES = ("output", "response", "candidate", "completion", "assistant", "summary", "conversation", "humanref")
_OTHER_LISTS = (*SCORE_NAMES, "multiple_choice_targets", "choice", "answer_choices", "summaries", "completions")
_VERDICT_COLUMNS = {"humanrefa": "labels", "summaries": "choice"}  # by the first column of options
_GOLD_CODE = re.compile(r"\(?[A-Za-z]\)?|\d|model_[a-z]|tie.*|draw|equal", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Columns:
    text: str | None = None
    gold: str | None = None
    id: str | None = None
    options: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()  # all the columns that make up the text, in the order shown

    def taken(self) -> list[str]:
        return [name for name in (self.text, self.gold, self.id, *self.options, *self.parts) if name is not None]

    def by_role(self) -> dict[str, str]:
        roles = {"text": ",".join(self.parts), "options": ",".join(self.options), "gold": self.gold, "id": self.id}
        return {role: name for role, name in roles.items() if name}


def choose_columns(
    table: DataTable, asked: Columns, *, has_labels: bool, judge: bool, need_text: bool, repeated_ids: bool
) -> Columns:
    """The columns asked for, as the table spells them, and the obvious ones for the other roles.

    With `repeated_ids`, a column named id that repeats a value is passed over, where it would be refused.
    """
    parts = tuple(_require(table, name, "--text") for name in _split_names(table, [asked.text] if asked.text else []))
    columns = Columns(
        text=parts[-1] if parts else None,
        gold=asked.gold and _require(table, asked.gold, "--gold"),
        id=asked.id and _require(table, asked.id, "--id"),
        options=tuple(_require(table, name, "--options") for name in _split_names(table, asked.options)),
        parts=parts,
    )
    if table.is_headerless:
        columns = _by_layout(table, columns, has_labels=has_labels, judge=judge)
        return replace(columns, parts=parts or tuple(filter(None, [columns.text])))
    if not columns.options and not has_labels:
        columns = replace(columns, options=_find_options(table, columns, judge))
    if columns.text is None:
        gold = columns.gold or _find_gold(table, columns, has_labels, judge)
        text = _find_text(table, replace(columns, gold=gold).taken(), need_text)
        columns = replace(columns, text=text, parts=(text,) if text else ())
    if not (columns.options or has_labels or judge) and _lists_its_options(table, columns):
        columns = replace(columns, options=columns.parts[-1:])
    columns = replace(columns, gold=columns.gold or _find_gold(table, columns, has_labels, judge))
    return replace(columns, id=columns.id or _find_id(table, columns.taken(), repeated_ids))


def describe_columns(table: DataTable) -> str:
    """A sentence for messages."""
    if table.columns == [str(number + 1) for number in range(len(table.columns))]:
        return f"It has no header, so its columns go by number, from 1 to {len(table.columns)}."
    more = ", ..." if len(table.columns) > 20 else ""
    return f"Its columns are: {', '.join(name[:40] for name in table.columns[:20])}{more}."


def _split_names(table: DataTable, names: Sequence[str]) -> list[str]:
    if len(names) == 1 and find_column(table.columns, names[0]) is None:
        return [name.strip() for name in names[0].split(",") if name.strip()]
    return list(names)


def _require(table: DataTable, name: str, flag: str) -> str:
    column = find_column(table.columns, name)
    if column is None and (media := find_column(table.media, name)):
        raise InputError(f"{table.where}: {flag} names {media!r}, which holds no text. A prompt can show only text.")
    if column is None and not any(look_up(row.values, name) is not None for row in table.rows):
        raise InputError(f"{table.where} has no column {name!r}, which {flag} names. {describe_columns(table)}")
    return column or name


def _find(table: DataTable, names: Iterable[str], taken: list[str], *, filled: bool = True) -> str | None:
    """The first of the names that is a free column and, if `filled`, holds anything."""
    free = [column for column in table.columns if column not in taken]
    for name in names:
        if (match := find_column(free, name)) and (not filled or _first_cell(table, match) is not None):
            return match
        if "." in name and name not in taken and look_up(table.rows[0].values, name) is not None:
            return name
    return None


def _first_cell(table: DataTable, column: str) -> Any:
    return next((cell for row in table.rows if (cell := look_up(row.values, column)) not in (None, "", [])), None)


def _find_text(table: DataTable, taken: list[str], need_text: bool) -> str | None:
    if column := _find(table, TEXT_NAMES, taken):
        nested = isinstance(_first_cell(table, column), dict) and _find(table, [f"{column}.full_text"], taken)
        return nested or column
    free = [name for name in table.columns if name not in taken]
    alike = [name for name in free if re.split(r"[\s_-]+", name.casefold())[-1] in TEXT_NAMES]
    if len(alike) == 1 and not (need_text and find_column(alike, "system_prompt", "label_text")):  # "Customer message"
        return alike[0]
    if len(free) == len(table.columns) == 1 and not find_column(free, *set(ID_NAMES) - {"item"}):
        return free[0]
    return _find(table, OTHER_TEXT_NAMES, taken) if need_text else None


def _find_gold(table: DataTable, columns: Columns, has_labels: bool, judge: bool) -> str | None:
    taken = columns.taken()
    if columns.options:
        first = columns.options[0]
        if len(columns.options) > 1 and columns.options == _right_and_wrong(table, [], judge):
            return first
        if len(columns.options) == 1 and first not in columns.parts and _marks_its_gold(table, first):
            return first
        if judge and (usual := _VERDICT_COLUMNS.get(column_key(first))) and (gold := _find(table, [usual], taken)):
            return gold
    if judge or columns.options:
        return _find(table, VERDICT_NAMES if judge else ANSWER_NAMES, taken)
    names = CLASS_NAMES + ANSWER_NAMES
    gold = _find(table, names, taken)
    if has_labels and gold != _find(table, names, taken, filled=False):
        # The data awaits its labels, so a column such as `topic` is about something else.
        return _find(table, ANSWER_NAMES, taken)
    classes = [column for column in table.classes if column in table.columns and column not in taken]
    return gold or (classes[0] if len(classes) == 1 and not has_labels else None)


def _marks_its_gold(table: DataTable, column: str) -> bool:
    first = next((row for row in table.rows if isinstance(unpack(look_up(row.values, column)), list | dict)), None)
    return first is not None and read_options(first.values, [column], table.at(first)).right is not None


def _lists_its_options(table: DataTable, columns: Columns) -> bool:
    """Whether every text ends in its own options, as in BIG-Bench Hard."""
    cells = [look_up(row.values, part) for part in columns.parts[-1:] for row in table.rows[:100]]
    listing = sum(isinstance(cell, str) and bool(split_question(cell)[1]) for cell in cells)
    return listing > 0.9 * len(cells) and not _find(table, set(CLASS_NAMES) - set(ANSWER_NAMES), [])


def _find_id(table: DataTable, taken: list[str], repeated_ids: bool) -> str | None:
    """A column called id must be one. Those with vaguer names, such as item, may well repeat for good reason."""
    column = _find(table, ID_NAMES, taken, filled=False)
    return (
        column if column and ((column_key(column) == "id" and not repeated_ids) or _is_unique(table, column)) else None
    )


def _cells(table: DataTable, column: str) -> list[str]:
    return [cell_text(row.values.get(column)) for row in table.rows]


def _is_unique(table: DataTable, column: str) -> bool:
    cells = _cells(table, column)
    return all(cells) and len(set(cells)) == len(cells)


def _find_options(table: DataTable, columns: Columns, judge: bool) -> tuple[str, ...]:
    taken = columns.taken()
    families = _families([name for name in table.columns if name not in taken])
    for prefix in _JUDGE_FAMILIES + _OPTION_FAMILIES if judge else _OPTION_FAMILIES:
        if prefix in families:
            return families[prefix]
    if column := _find(table, OPTION_NAMES, taken):
        return (column,)
    lists = (column for name in _OTHER_LISTS if (column := _find(table, [name], taken)))
    if column := next((name for name in lists if isinstance(unpack(_first_cell(table, name)), list | dict)), None):
        return (column,)
    if paired := _right_and_wrong(table, [name for name in taken if name != columns.gold], judge):
        return paired
    judged = next(iter(families.values()), ()) or _right_and_wrong(table, taken, judge=True)
    if judged and columns.gold is None:
        names = ",".join(judged)
        raise InputError(
            f"{table.where} looks like answers to be judged ({names}). Add --judge; or, for another use, give "
            "--options, --labels or --gold."
        )
    return ()


def _right_and_wrong(table: DataTable, taken: list[str], judge: bool) -> tuple[str, ...]:
    """The column of the right answer, followed by those of the wrong ones."""
    free = [name for name in table.columns if name not in taken]
    wrong = [name for name in free if WRONG_ANSWER.fullmatch(column_key(name))]
    single = [name for name in wrong if not column_key(name).endswith("s")]
    wrong = sorted(single, key=lambda name: (len(name), name)) or [
        name for name in wrong if isinstance(unpack(_first_cell(table, name)), list)
    ]
    if judge and (rejected := find_column(free, "rejected", "rejected_response")):
        wrong = [rejected]
    right = _find(table, RIGHT_NAMES, taken)
    return (right, *wrong) if right and wrong else ()


def _families(names: list[str]) -> dict[str, tuple[str, ...]]:
    """Runs of columns such as A, B, C or option_1, option_2, by their prefix, whatever their order in the file."""
    members: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        key = column_key(name).replace("(", "").replace(")", "")
        match = NUMBERED.fullmatch(key)
        members[match[1] if match else ""][match[2] if match else key] = name
    families = {}
    for prefix, marks in members.items():
        for series in (map(str, count()), map(str, count(1)), (letter(option).lower() for option in count())):
            run = tuple(marks[mark] for mark in takewhile(marks.__contains__, series))
            if len(run) >= 2:
                families[prefix] = run
                break
    return families


def _by_layout(table: DataTable, columns: Columns, *, has_labels: bool, judge: bool) -> Columns:
    """Roles in a table with no header: text and label, or a question, its options and gold; an id may come too."""
    free = [name for name in table.columns if name not in columns.taken()]
    if columns.id is None and len(free) > 1 and _is_id(table, free[0], has_labels or len(free) > 2):
        columns = replace(columns, id=free.pop(0))
    if columns.text is None and free:
        in_order = judge or len(free) > 3
        text = free[0] if in_order else max(free, key=lambda name: _wordiness(table, name))
        columns = replace(columns, text=text)
        free.remove(text)
    if not columns.options and not has_labels and len(free) >= 2:
        if columns.gold is None and len(free) > 2 and _is_gold(table, free[-1], free[:-1]):
            return replace(columns, options=tuple(free[:-1]), gold=free[-1])
        if judge or columns.gold == table.columns[-1]:
            return replace(columns, options=tuple(free))
    return replace(columns, gold=free[0]) if columns.gold is None and len(free) == 1 else columns


def _is_id(table: DataTable, column: str, expected: bool) -> bool:
    return (
        expected and _is_unique(table, column) and all(re.fullmatch(r"[\w.-]*\d\w*", c) for c in _cells(table, column))
    )


def _wordiness(table: DataTable, column: str) -> tuple[int, int]:
    """Texts differ from row to row where labels repeat; failing that, they are the longer."""
    cells = _cells(table, column)
    return round(2 * len(set(cells)) / len(cells)), sum(len(cell) + 10 * cell.count(" ") for cell in cells)


def _is_gold(table: DataTable, column: str, options: list[str]) -> bool:
    marked = [row.values for row in table.rows if cell_text(row.values.get(column))]
    return all(_GOLD_CODE.fullmatch(cell_text(values[column])) for values in marked) or all(
        values[column] in [values.get(option) for option in options] for values in marked
    )
