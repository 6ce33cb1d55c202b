"""Turn a table into items: take each row's text, options, gold and id, and skip what cannot be audited."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from primacy.data.columns import Columns, choose_columns, describe_columns
from primacy.data.fields import look_up, split_conversations, text_of, unpack
from primacy.data.gold import GoldAs, GoldRow, letter, read_gold
from primacy.data.items import Dataset, Gold, Item
from primacy.data.labels import Classes, derive_labels, name_classes, refuse_positional
from primacy.data.options import (
    RowOptions,
    are_scores,
    best_of,
    check_options,
    read_options,
    refers_by_position,
    split_question,
    without_list,
    without_marks,
)
from primacy.data.question_text import find_parts, question_text, refuse_doubtful
from primacy.data.rows import NUMBER, MemoryBudget, Row, cell_text, column_key, find_column
from primacy.data.tables import DataTable
from primacy.errors import InputError

_Values = Mapping[str, Any]

_NO_OPTIONS = RowOptions(())


@dataclass(frozen=True, kw_only=True)
class ColumnChoices:
    """What the user, or a named data set, says about how to read a table."""

    columns: Columns
    labels: tuple[str, ...] | None = None
    gold_as: GoldAs | None = None
    judge: bool = False
    need_text: bool = True
    keeps_marks: bool = False  # an option's number is part of it, as in a rubric
    graded: bool = True  # off, a gold column is not read
    skip_faulty: bool = False  # for published data, which the user cannot be asked to mend
    as_published: bool = False  # for a named set, whose question and options are known to need nothing


class _Draft(NamedTuple):
    row: Row
    id: str
    text: str
    options: RowOptions
    gold: str


class _GoldCells(NamedTuple):
    read: Callable[[_Values, RowOptions], list[Any]]  # a row's golds: none, one or several
    meaning: str | None = None  # set where the layout tells which option is right; `read` then gives letters


def build_dataset(table: DataTable, request: ColumnChoices) -> Dataset:
    columns, beside = _columns(table, request)
    cells = _gold_cells(table, columns, labels=request.labels, judge=request.judge)
    drafts, skipped = _draft_rows(table, columns, request, cells)
    notes = list(table.notes)
    labels, golds = _labels_and_golds(table, drafts, columns, request, cells, notes)
    items = [
        Item(id=draft.id, text=draft.text, options=labels or draft.options.texts, gold=gold, row=draft.row.values)
        for draft, gold in zip(drafts, golds, strict=True)
    ]
    if table.media:
        notes.append(f"left out, since a prompt shows only text: {', '.join(table.media)}")
    same = labels or (not request.judge and all(item.options == items[0].options for item in items))
    return Dataset(
        name=table.name,
        items=items,
        labels=items[0].options if same else None,
        candidates=_candidates(columns, drafts) if request.judge else None,
        subject="Question" if columns.options else "Text",
        target="answer" if columns.options else "label",
        titled=len(columns.parts) > 1,
        beside=beside,
        columns=columns.by_role(),
        skipped=dict(skipped),
        notes=tuple(notes),
    )


def _columns(table: DataTable, request: ColumnChoices) -> tuple[Columns, tuple[str, ...]]:
    """The columns to read, and the question's further columns where it falls to a template to show them."""
    columns = choose_columns(
        table,
        request.columns,
        has_labels=request.labels is not None,
        judge=request.judge,
        need_text=request.need_text,
        repeated_ids=request.skip_faulty,
    )
    beside: tuple[str, ...] = ()
    searched = request.columns.text is None and not request.as_published and not table.is_headerless
    parts = find_parts(table, columns.text, columns.options, columns.taken()) if searched else columns.parts
    if request.need_text:
        columns = replace(columns, parts=parts)
    else:
        beside = tuple(part for part in parts if part not in columns.parts)
    _check_roles(table, columns, request)
    if searched and (request.need_text or table.media):
        refuse_doubtful(table, columns.text, parts, columns.options, columns.taken())
    return columns if request.graded else replace(columns, gold=None), beside


def _check_roles(table: DataTable, columns: Columns, request: ColumnChoices) -> None:
    first = table.rows[0]
    is_conversation = request.judge and split_conversations(first.values, columns.options, "", table.at(first))
    if request.need_text and not columns.parts and not is_conversation:
        raise InputError(
            f"{table.where}: cannot tell which column holds the text. Name it with --text. {describe_columns(table)}"
        )
    if request.judge and not columns.options:
        raise InputError(
            f"{table.where}: cannot tell which columns hold the answers to judge. Name them with --options, as in "
            f"--options first,second. {describe_columns(table)}"
        )
    if not columns.options and request.labels is None and (columns.gold is None or not request.graded):
        raise InputError(
            f"{table.where}: found no options to choose from. Give --labels FILE, --options COLUMNS, or --gold COLUMN "
            f"to use that column's values. {describe_columns(table)}"
        )


def _draft_rows(
    table: DataTable, columns: Columns, request: ColumnChoices, cells: _GoldCells
) -> tuple[list[_Draft], Counter[str]]:
    drafts: list[_Draft] = []
    skipped: Counter[str] = Counter()
    seen: dict[str, int] = {}
    budget = MemoryBudget(table.where, spent=table.size)
    is_lettered = _is_lettered(table, columns, request)
    for number, row in enumerate(table.rows, table.start):
        draft = _draft(row, number, columns, request, cells, is_lettered, table.at(row))
        if isinstance(draft, str):
            skipped[draft] += 1
        elif row is table.rows[-1] and table.is_last and _is_total(draft):
            skipped["a totals row"] += 1
        elif draft.id in seen:
            raise InputError(
                f"{table.at(row)}: the id {draft.id[:60]!r} is also that of row {seen[draft.id]}. Make the column "
                f"{columns.id!r} unique or rename it, or name another with --id."
            )
        else:
            if columns.id:
                seen[draft.id] = row.line
            budget.spend_on_item(draft.text, draft.options.texts, row)
            drafts.append(draft)
    if not drafts:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in skipped.items())
        raise InputError(
            f"{table.where}: every row was skipped ({reasons}). Check the columns. {describe_columns(table)}"
        )
    return drafts, skipped


def _draft(
    row: Row, number: int, columns: Columns, request: ColumnChoices, cells: _GoldCells, is_lettered: bool, at: str
) -> _Draft | str:
    """One row's parts, or the reason for skipping it."""
    text, options = question_text(row.values, columns.parts, at), _NO_OPTIONS
    if not text and request.need_text and columns.parts:
        return "no text"
    if columns.options:
        text, options = _question_and_options(row, text, columns, request, at)
        if not (request.judge or request.as_published or request.keeps_marks):
            options = _less_marks(options, is_lettered)
            text = without_list(text, options.texts)
    golds = cells.read(row.values, options)
    if len(golds) > 1:
        return "several gold labels"
    if columns.options and (reason := _unusable(options.texts, request, at)):
        return reason
    id_ = text_of(look_up(row.values, columns.id), f"{at}: the column {columns.id!r}") if columns.id else ""
    # A data frame writes whole numbers as 7.0 once a column has a gap.
    id_ = re.sub(r"^(\d+)\.0$", r"\1", id_) if id_ else str(number)
    return _Draft(row, id_, text, options, text_of(golds[0], f"{at}: the column {columns.gold!r}") if golds else "")


def _question_and_options(
    row: Row, text: str, columns: Columns, request: ColumnChoices, at: str
) -> tuple[str, RowOptions]:
    if len(columns.options) == 1 and columns.options[0] in columns.parts:
        text, listed_last = split_question(text)
        return text, RowOptions(tuple(listed_last))
    if request.judge and (parted := split_conversations(row.values, columns.options, text, at)):
        return parted[0], RowOptions(tuple(parted[1]), columns.options)
    return text, read_options(row.values, columns.options, at, keep_empty=2 if request.judge else 0)


def _is_lettered(table: DataTable, columns: Columns, request: ColumnChoices) -> bool:
    """Whether the options of most rows carry letters."""
    if not columns.options or request.judge:
        return False
    marked = [
        without_marks(_question_and_options(row, text, columns, request, table.at(row))[1].texts) is not None
        for row in islice(table.rows, 100)
        if (text := question_text(row.values, columns.parts, table.at(row))) or not request.need_text
    ]
    return 2 * sum(marked) > len(marked)


def _less_marks(options: RowOptions, is_lettered: bool) -> RowOptions:
    unmarked = without_marks(options.texts)
    if unmarked is None or not (is_lettered or unmarked[1]):
        return options
    keys = options.keys or tuple(map(letter, range(len(options.texts))))
    return options._replace(texts=unmarked[0], keys=keys, written=options.texts)


def _unusable(options: tuple[str, ...], request: ColumnChoices, at: str) -> str | None:
    if len(options) < 2:
        raise InputError(f"{at}: {len(options)} option(s), and an item needs at least 2. Add some or remove the row.")
    if request.judge:
        return None
    if any(refers_by_position(option, len(options)) for option in options):
        return "an option refers to others by position"
    if request.skip_faulty and ("" in options or len(set(options)) < len(options)):
        return "duplicate or empty options"
    check_options(options, at)
    return None


def _is_total(draft: _Draft) -> bool:
    words = [cell for cell in map(cell_text, draft.row.values.values()) if cell and not NUMBER.fullmatch(cell)]
    return not draft.gold and len(draft.row.values) > 1 and [word.casefold() for word in words] == ["total"]


def _labels_and_golds(
    table: DataTable,
    drafts: list[_Draft],
    columns: Columns,
    request: ColumnChoices,
    cells: _GoldCells,
    notes: list[str],
) -> tuple[tuple[str, ...] | None, list[Gold]]:
    """The labels that the items share, unless each has its own options, and every item's gold."""
    classes = Classes([draft.gold for draft in drafts], request.labels, request.gold_as)
    if cells.meaning:
        classes = classes._replace(gold_as="letter")
    elif names := table.classes.get(columns.gold or ""):
        classes = name_classes(classes, names, table.where, own_options=drafts[0].options.texts, judge=request.judge)
    if not columns.options and classes.labels is None:
        classes = derive_labels(classes, table.where, notes)
    shared = None if columns.options else RowOptions(classes.labels or ())
    if shared and request.graded:
        refuse_positional(shared.texts, table.where)
    marked = [
        GoldRow(gold, shared or draft.options, draft.row.line)
        for draft, gold in zip(drafts, classes.golds, strict=True)
    ]
    golds, rule = read_gold(marked, classes.gold_as, table.where, judge=request.judge)
    if request.graded:
        notes.append(
            f"gold is read as {cells.meaning or rule}" if rule else "there is no gold, so accuracy is not measured"
        )
    if rule and None in golds:
        notes.append(f"{golds.count(None)} of {len(golds)} items have no gold")
    return shared.texts if shared else None, golds


def _candidates(columns: Columns, drafts: list[_Draft]) -> tuple[str, ...]:
    most = max(len(draft.options.texts) for draft in drafts)
    return columns.options[:most] if len(columns.options) >= max(2, most) else tuple(map(str, range(1, most + 1)))


# Take the gold from a row, in the shapes that data sets give it.


def _gold_cells(table: DataTable, columns: Columns, *, labels: tuple[str, ...] | None, judge: bool) -> _GoldCells:
    column = columns.gold
    if column is None:
        return _GoldCells(lambda values, options: [])
    if columns.options == (column,):
        return _GoldCells(_marked, f"the option that {column!r} marks as right")
    if column in columns.options:
        return _GoldCells(partial(_in_column, column), f"the option in {column!r}")
    if judge and column_key(column) == "winnermodela":
        return _GoldCells(_arena_winner, "the winner_ column that holds 1")
    if judge and column_key(column) == "overallpreference":
        return _GoldCells(partial(_signed, column), "the first response where it is below 0, and the second above")
    if judge and find_column(columns.options, "human_ref_A") and column == "labels":
        return _GoldCells(_first_if_set, "the first response where it is 1, and the second where it is 0")
    cells = (cell for row in table.rows if (cell := look_up(row.values, column)) not in (None, ""))
    sample = [unpack(cell) for cell in islice(cells, 1000)]
    if columns.options and sample and all(are_scores(cell) and len(cell) > 1 for cell in sample):
        return _GoldCells(partial(_by_scores, column), "a score for each option")
    # Labels such as [0, 10] look like lists too, but always have two members.
    is_packed = all(isinstance(cell, list | dict) for cell in sample) and any(
        isinstance(cell, dict) or len(cell) != 2 for cell in sample
    )
    return _GoldCells(partial(_plain, column, is_packed, labels or ()))


def _plain(column: str, is_packed: bool, labels: tuple[str, ...], values: _Values, options: RowOptions) -> list[Any]:
    texts = options.texts or labels
    cell = look_up(values, column)
    if is_packed and cell not in texts:
        cell = unpack(cell)
    if isinstance(cell, dict) and (field := find_column(cell, "value", "text")):
        aliases = look_up(cell, "aliases")  # TriviaQA's answer goes by several names, and any may be the option
        offered = [alias for alias in aliases if alias in texts] if isinstance(aliases, list) else []
        cell = offered if offered and cell[field] not in texts else cell[field]
    if isinstance(cell, list):
        return cell[:1] if all(member == cell[0] for member in cell) else cell
    return [cell]


def _marked(values: _Values, options: RowOptions) -> list[Any]:
    return [letter(place) for place in options.right or ()]


def _in_column(column: str, values: _Values, options: RowOptions) -> list[Any]:
    return [letter(place) for place, key in enumerate(options.keys) if key == column]


def _by_scores(column: str, values: _Values, options: RowOptions) -> list[Any]:
    scores = unpack(look_up(values, column))
    if are_scores(scores) and len(scores) == len(options.texts):
        return [letter(place) for place in best_of(scores)]
    return scores if isinstance(scores, list) else [scores]


def _arena_winner(values: _Values, options: RowOptions) -> list[Any]:
    golds = {"winner_model_a": "A", "winner_model_b": "B", "winner_tie": "tie"}
    return [gold for column, gold in golds.items() if cell_text(look_up(values, column)) in ("1", "1.0", "True")]


def _signed(column: str, values: _Values, options: RowOptions) -> list[Any]:
    """As in HelpSteer."""
    if not NUMBER.fullmatch(cell := cell_text(look_up(values, column))):
        return [cell]
    return ["tie" if not cell.strip("+-0.,") else "A" if cell.startswith("-") else "B"]


def _first_if_set(values: _Values, options: RowOptions) -> list[Any]:
    """As in Stanford Human Preferences."""
    cell = cell_text(values.get("labels"))
    return [{"1": "A", "0": "B"}.get(cell, cell)]
