"""Turn a table into items: take each row's text, options and id, skip what cannot be audited, and read the gold."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from primacy.data.columns import Columns, choose_columns, listed
from primacy.data.fields import look_up, text_of, tidy_text
from primacy.data.gold import GoldAs, Marked, loosely, read_gold
from primacy.data.items import Dataset, Item
from primacy.data.options import Options, check_options, read_options, refers_by_position
from primacy.data.rows import NUMBER, Row, cell_text
from primacy.data.sources import Table
from primacy.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user, or a named data set, says about how to read a table."""

    columns: Columns
    labels: tuple[str, ...] | None = None
    gold_as: GoldAs | None = None
    judge: bool = False
    need_text: bool = True
    graded: bool = True  # off, a gold column is not read
    skip_faulty: bool = False  # for published data, which the user cannot be asked to mend


class _Draft(NamedTuple):
    row: Row
    id: str
    text: str
    options: Options
    gold: str


def build_dataset(table: Table, request: Request) -> Dataset:
    columns = choose_columns(table, request.columns, has_labels=request.labels is not None, judge=request.judge)
    if not request.graded:
        columns = replace(columns, gold=None)
    _check_roles(table, columns, request)
    drafts, skipped = _draft_rows(table, columns, request)
    drafts, request = _name_classes(table, drafts, columns, request)
    notes = list(table.notes)
    if not columns.options:
        if request.labels is None:
            drafts, request = _derive_labels(table, drafts, request, notes)
        shared = Options(request.labels or ())
        drafts = [draft._replace(options=shared) for draft in drafts]
    marked = [Marked(draft.gold, draft.options, table.at(draft.row)) for draft in drafts]
    golds, rule = read_gold(marked, request.gold_as, judge=request.judge)
    if request.graded:
        notes.append(rule or "there is no gold, so accuracy is not measured")
    if rule and None in golds:
        notes.append(f"{golds.count(None)} of {len(golds)} items have no gold")
    items = [
        Item(id=draft.id, text=draft.text, options=draft.options.texts, gold=gold, row=draft.row.values)
        for draft, gold in zip(drafts, golds, strict=True)
    ]
    same = not request.judge and all(item.options == items[0].options for item in items)
    return Dataset(
        name=table.name,
        items=items,
        labels=items[0].options if same else None,
        candidates=_candidates(columns, items) if request.judge else None,
        subject="Question" if columns.options else "Text",
        target="answer" if columns.options else "label",
        columns=columns.by_role(),
        skipped=dict(skipped),
        notes=tuple(notes),
    )


def _check_roles(table: Table, columns: Columns, request: Request) -> None:
    if columns.text is None and request.need_text:
        raise InputError(
            f"{table.where}: cannot tell which column holds the text. Name it with --text. {listed(table)}"
        )
    if request.judge and not columns.options:
        raise InputError(
            f"{table.where}: cannot tell which columns hold the answers to judge. Name them with --options, as in "
            f"--options first,second. {listed(table)}"
        )
    if not columns.options and request.labels is None and columns.gold is None:
        raise InputError(
            f"{table.where}: found no options to choose from. Give --labels FILE, --options COLUMNS, or --gold COLUMN "
            f"to use that column's values. {listed(table)}"
        )


def _draft_rows(table: Table, columns: Columns, request: Request) -> tuple[list[_Draft], Counter[str]]:
    drafts: list[_Draft] = []
    skipped: Counter[str] = Counter()
    seen: dict[str, int] = {}
    for number, row in enumerate(table.rows):
        draft = _draft(row, number, columns, request, table.at(row))
        if isinstance(draft, str):
            skipped[draft] += 1
        elif number == len(table.rows) - 1 and _is_total(draft):
            skipped["a totals row"] += 1
        elif draft.id in seen:
            raise InputError(
                f"{table.at(row)}: the id {draft.id[:60]!r} is also that of row {seen[draft.id]}. Make the column "
                f"{columns.id!r} unique or rename it, or name another with --id."
            )
        else:
            seen[draft.id] = row.line
            drafts.append(draft)
    if not drafts:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in skipped.items())
        raise InputError(f"{table.where}: every row was skipped ({reasons}). Check the columns. {listed(table)}")
    return drafts, skipped


def _draft(row: Row, number: int, columns: Columns, request: Request, at: str) -> _Draft | str:
    """One row's parts, or the reason for skipping it."""

    def cell(column: str | None) -> str:
        return text_of(look_up(row.values, column), f"{at}: the column {column!r}") if column else ""

    text = cell(columns.text)
    if not text and request.need_text:
        return "no text"
    gold = look_up(row.values, columns.gold) if columns.gold else None
    if isinstance(gold, list):
        if len(gold) > 1:
            return "several gold labels"
        gold = gold[0] if gold else None
    options = Options(())
    if columns.options:
        options = read_options(row.values, columns.options, at, keep_empty=2 if request.judge else 0)
        if reason := _unusable(options.texts, request, at):
            return reason
    # A data frame writes whole numbers as 7.0 once a column has a gap.
    id_ = re.sub(r"^(\d+)\.0$", r"\1", cell(columns.id)) or str(number)
    return _Draft(row, id_, text, options, text_of(gold, f"{at}: the column {columns.gold!r}"))


def _unusable(options: tuple[str, ...], request: Request, at: str) -> str | None:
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


def _name_classes(
    table: Table, drafts: list[_Draft], columns: Columns, request: Request
) -> tuple[list[_Draft], Request]:
    """Where gold is the Hub's class number, use its name, or else the number as an index. Below 0 means unknown."""
    names = [tidy_text(name) for name in table.classes.get(columns.gold or "", ())]
    if not names:
        return drafts, request
    drafts = [draft._replace(gold="") if draft.gold.startswith("-") else draft for draft in drafts]
    renamed = request.labels is not None and not set(names) & set(request.labels)
    if renamed or (columns.options and not request.judge) or request.gold_as == "index":
        labels = request.labels or (None if columns.options else tuple(names))
        return drafts, replace(request, labels=labels, gold_as=request.gold_as or "index")
    by_number = {str(number): name for number, name in enumerate(names)}
    drafts = [draft._replace(gold=by_number.get(draft.gold, draft.gold)) for draft in drafts]
    if request.judge:
        return drafts, request
    check_options(names, table.where, noun="label")
    return drafts, replace(request, labels=request.labels or tuple(names), gold_as="text")


def _derive_labels(
    table: Table, drafts: list[_Draft], request: Request, notes: list[str]
) -> tuple[list[_Draft], Request]:
    """The gold column's distinct values as the labels, with notes where they look like a mistake."""
    if request.gold_as not in (None, "text"):
        raise InputError(f"--gold-as {request.gold_as} needs a list to count in. Give --labels or --options.")
    if all(re.fullmatch(r"(\d+\.0)?", draft.gold) for draft in drafts):
        drafts = [draft._replace(gold=draft.gold.removesuffix(".0")) for draft in drafts]
    labels = _distinct([draft.gold for draft in drafts if draft.gold], notes)
    if len(labels) < 2:
        raise InputError(f"{table.where}: the gold column has {len(labels)} distinct value(s). Give --labels.")
    check_options(labels, table.where, noun="label")
    notes.append(f"the labels are the gold column's {len(labels)} distinct values")
    if all(label.isdecimal() for label in labels):
        notes.append("the labels are bare numbers; if they stand for names, list those with --labels")
    if len(labels) > max(20, len(drafts) / 2):
        notes.append("most labels occur only once: check that --gold names a column of labels")
    return drafts, replace(request, labels=labels, gold_as="text")


def _distinct(golds: list[str], notes: list[str]) -> tuple[str, ...]:
    """One label for Refund and refund, in its commoner spelling: as two options, they would fake flips."""
    counts = Counter(golds)
    labels: dict[str, str] = {}
    for gold in sorted(counts, key=lambda gold: (-counts[gold], gold != loosely(gold), gold)):
        if (label := labels.setdefault(loosely(gold), gold)) != gold:
            notes.append(f"the gold {gold!r} was read as {label!r}; give --labels to keep them apart")
    return tuple(sorted(labels.values()))


def _candidates(columns: Columns, items: list[Item]) -> tuple[str, ...]:
    most = max(len(item.options) for item in items)
    return columns.options[:most] if len(columns.options) > 1 else tuple(str(number + 1) for number in range(most))
