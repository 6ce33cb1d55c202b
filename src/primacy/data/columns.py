"""Decide which columns hold the text, the options, the gold and the id."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile

from primacy.data import rows as usual
from primacy.data.fields import look_up
from primacy.data.gold import letter
from primacy.data.rows import cell_text, column_key, find_column
from primacy.data.sources import Table
from primacy.errors import InputError

_OPTION_FAMILIES = ("option", "choice", "answer", "ending", "opt", "op", "")
_JUDGE_FAMILIES = ("output", "response", "candidate", "completion", "assistant", "summary")
_GOLD_CODE = re.compile(r"\(?[A-Za-z]\)?|\d|model_[a-z]|tie.*|draw|equal", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Columns:
    text: str | None = None
    gold: str | None = None
    id: str | None = None
    options: tuple[str, ...] = ()

    def taken(self) -> list[str]:
        return [name for name in (self.text, self.gold, self.id, *self.options) if name is not None]

    def by_role(self) -> dict[str, str]:
        roles = {"text": self.text, "options": ",".join(self.options), "gold": self.gold, "id": self.id}
        return {role: name for role, name in roles.items() if name}


def choose_columns(table: Table, asked: Columns, *, has_labels: bool, judge: bool) -> Columns:
    """The columns asked for, as the table spells them, and the obvious ones for the other roles."""
    columns = Columns(
        text=asked.text and _require(table, asked.text, "--text"),
        gold=asked.gold and _require(table, asked.gold, "--gold"),
        id=asked.id and _require(table, asked.id, "--id"),
        options=tuple(_require(table, name, "--options") for name in _split_names(table, asked.options)),
    )
    if all(name.isdecimal() for name in table.columns):
        return _by_layout(table, columns, has_labels=has_labels, judge=judge)
    if not columns.options and not has_labels:
        columns = replace(columns, options=_find_options(table, columns, judge))
    if columns.gold is None:
        names = usual.ANSWER_NAMES if columns.options else usual.CLASS_NAMES + usual.ANSWER_NAMES
        columns = replace(columns, gold=_find(table, usual.VERDICT_NAMES if judge else names, columns.taken()))
    if columns.text is None:
        columns = replace(columns, text=_find_text(table, columns.taken()))
    return replace(columns, id=columns.id or _find_id(table, columns.taken()))


def listed(table: Table) -> str:
    """A sentence for messages."""
    if table.columns == [str(number + 1) for number in range(len(table.columns))]:
        return f"It has no header, so its columns go by number, from 1 to {len(table.columns)}."
    more = ", ..." if len(table.columns) > 20 else ""
    return f"Its columns are: {', '.join(name[:40] for name in table.columns[:20])}{more}."


def _split_names(table: Table, names: Sequence[str]) -> list[str]:
    if len(names) == 1 and find_column(table.columns, names[0]) is None:
        return [name.strip() for name in names[0].split(",") if name.strip()]
    return list(names)


def _require(table: Table, name: str, flag: str) -> str:
    found = find_column(table.columns, name)
    if found is None and not any(look_up(row.values, name) is not None for row in table.rows):
        raise InputError(f"{table.where} has no column {name!r}, which {flag} names. {listed(table)}")
    return found or name


def _find(table: Table, names: Iterable[str], taken: list[str]) -> str | None:
    free = [column for column in table.columns if column not in taken]
    for name in names:
        if found := find_column(free, name):
            return found
        if "." in name and name not in taken and look_up(table.rows[0].values, name) is not None:
            return name
    return None


def _find_text(table: Table, taken: list[str]) -> str | None:
    if found := _find(table, usual.TEXT_NAMES, taken):
        return found
    free = [name for name in table.columns if name not in taken]
    alike = [name for name in free if re.split(r"[\s_-]+", name.casefold())[-1] in usual.TEXT_NAMES]
    if len(alike) == 1:  # "Customer message"
        return alike[0]
    return free[0] if len(free) == len(table.columns) == 1 else None


def _find_id(table: Table, taken: list[str]) -> str | None:
    """A column called id must be one. Those with vaguer names, such as item, may well repeat for good reason."""
    found = _find(table, usual.ID_NAMES, taken)
    return found if found and (column_key(found) == "id" or _is_unique(table, found)) else None


def _cells(table: Table, column: str) -> list[str]:
    return [cell_text(row.values.get(column)) for row in table.rows]


def _is_unique(table: Table, column: str) -> bool:
    cells = _cells(table, column)
    return all(cells) and len(set(cells)) == len(cells)


def _find_options(table: Table, columns: Columns, judge: bool) -> tuple[str, ...]:
    taken = columns.taken()
    families = _families([name for name in table.columns if name not in taken])
    for prefix in _JUDGE_FAMILIES + _OPTION_FAMILIES if judge else _OPTION_FAMILIES:
        if prefix in families:
            return families[prefix]
    if found := _find(table, usual.OPTION_NAMES, taken):
        return (found,)
    if families and columns.gold is None:
        names = ",".join(next(iter(families.values())))
        raise InputError(
            f"{table.where} looks like answers to be judged ({names}). Add --judge; or, for another use, give "
            "--options, --labels or --gold."
        )
    return ()


def _families(names: list[str]) -> dict[str, tuple[str, ...]]:
    """Runs of columns such as A, B, C or option_1, option_2, by their prefix, whatever their order in the file."""
    members: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        key = column_key(name).replace("(", "").replace(")", "")
        match = usual.NUMBERED.fullmatch(key)
        members[match[1] if match else ""][match[2] if match else key] = name
    families = {}
    for prefix, marks in members.items():
        for series in (map(str, count()), map(str, count(1)), (letter(option).lower() for option in count())):
            run = tuple(marks[mark] for mark in takewhile(marks.__contains__, series))
            if len(run) >= 2:
                families[prefix] = run
                break
    return families


def _by_layout(table: Table, columns: Columns, *, has_labels: bool, judge: bool) -> Columns:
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


def _is_id(table: Table, column: str, expected: bool) -> bool:
    return (
        expected and _is_unique(table, column) and all(re.fullmatch(r"[\w.-]*\d\w*", c) for c in _cells(table, column))
    )


def _wordiness(table: Table, column: str) -> tuple[int, int]:
    """Texts differ from row to row where labels repeat; failing that, they are the longer."""
    cells = _cells(table, column)
    return round(2 * len(set(cells)) / len(cells)), sum(len(cell) + 10 * cell.count(" ") for cell in cells)


def _is_gold(table: Table, column: str, options: list[str]) -> bool:
    marked = [row.values for row in table.rows if cell_text(row.values.get(column))]
    return all(_GOLD_CODE.fullmatch(cell_text(values[column])) for values in marked) or all(
        values[column] in [values.get(option) for option in options] for values in marked
    )
