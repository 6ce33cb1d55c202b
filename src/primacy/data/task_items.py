"""Items whose gold is not one option's name: several options, a grade for each, or a rubric's level."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from primacy.data.columns import Columns
from primacy.data.fields import look_up, unpack
from primacy.data.items import Dataset, Item
from primacy.data.labels import read_labels
from primacy.data.loader import load_table
from primacy.data.rows import CLASS_NAMES, OPTION_NAMES, cell_text, find_column
from primacy.data.table_items import ColumnChoices, build_dataset
from primacy.errors import InputError

_LEVEL = re.compile(r"\W{0,3}?(?:[A-Z][a-z]{3,9} )?(-?\d+(?:\.\d+)?)(?![\w.]\w)")
_GOLD_NAMES = ("gold", "labels", "intents", "tags", "topics", "categories", "grades", "relevance", "score", "rating")


def load_task_items(source: Any, task: str, columns: Mapping[str, Any], *, need_text: bool) -> Dataset:
    """`columns` are the keywords of `load_dataset` that name columns, and `labels`."""
    options = columns["options"]
    names = (options,) if isinstance(options, str) else tuple(options or ())
    table = load_table(source, [name for name in (columns["text"], columns["gold"], *names) if name], columns["split"])
    free = [name for name in table.columns if name not in (columns["text"], columns["id"], *names)]
    gold, notes = columns["gold"] or find_column(free, *_GOLD_NAMES, *CLASS_NAMES), list[str]()
    labels = None if columns["labels"] is None else read_labels(columns["labels"], notes)
    if task == "select" and gold and not (labels or names or find_column(free, *OPTION_NAMES)):
        named = (name for row in table.rows for name in _listed(look_up(row.values, gold), ()))
        labels = read_labels(sorted({cell_text(name) for name in named}), notes)
        notes.append(f"the labels are the gold column's {len(labels):,} distinct values")
    asked = Columns(text=columns["text"], gold=gold, id=columns["id"], options=names)
    choices = ColumnChoices(
        columns=asked, labels=labels, need_text=need_text, graded=False, keeps_marks=task == "score"
    )
    dataset = build_dataset(table, choices)
    lines = {id(row.values): row for row in table.rows}
    items = [
        graded(item, task, look_up(item.row, gold) if gold else None, table.at(lines[id(item.row)]))
        for item in dataset.items
    ]
    notes += [note for note in dataset.notes if not (gold and "no gold" in note)]
    return replace(
        dataset, items=items, columns={**dataset.columns, **({"gold": gold} if gold else {})}, notes=tuple(notes)
    )


def graded(item: Item, task: str, gold: Any, where: str, marks: Sequence[str] = ()) -> Item:
    """The item with its gold, as written. `marks` are the numbers or letters that its options came with."""
    try:
        levels = levels_of(item.options) if task == "score" else ()
        if gold is None or (gold == "" and task != "select"):
            return item
        if task == "select":
            return replace(
                item, target=tuple(sorted({_option(name, item, marks) for name in _listed(gold, item.options)}))
            )
        if task == "rank":
            return replace(item, target=_grades(gold, item))
        return replace(item, gold=_option(f"{gold:g}" if isinstance(gold, float) else gold, item, levels or marks))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def levels_of(options: Sequence[str]) -> tuple[str, ...]:
    """The number with which each of a rubric's levels begins."""
    levels = tuple(match[1] if (match := _LEVEL.match(option)) else "" for option in options)
    if "" in levels:
        raise InputError(
            f"the level {options[levels.index('')]!r:.60} has no number. Begin each with its own, as in `1: poor`."
        )
    if len(set(map(float, levels))) < len(levels):
        raise InputError("two levels have the same number. Give each its own.")
    return levels


def ascending_order(options: Sequence[str]) -> tuple[int, ...]:
    levels = levels_of(options)
    return tuple(sorted(range(len(options)), key=lambda option: float(levels[option])))


def _listed(gold: Any, options: Sequence[str]) -> list[Any]:
    """In a cell of text, a list is written as JSON, or with commas, semicolons or bars."""
    if isinstance(gold := unpack(gold), list):
        return gold
    text = cell_text(gold)
    return [text] if text in options else [part.strip() for part in re.split("[,;|]", text) if part.strip()]


def _option(name: Any, item: Item, marks: Sequence[str]) -> int:
    text = cell_text(name)
    for names in (item.options, marks, [option.casefold() for option in item.options]):
        if (wanted := text if text in names else text.casefold()) in names:
            return list(names).index(wanted)
    raise InputError(f"the gold {text!r:.60} is not offered. Correct it, or add it to the list.")


def _grades(gold: Any, item: Item) -> tuple[float, ...]:
    try:
        grades = tuple(map(float, _listed(gold, ())))
    except (TypeError, ValueError):
        grades = ()
    if len(grades) != len(item.options) or not all(0 <= grade < math.inf for grade in grades):
        raise InputError(
            f"the gold {gold!r:.60} is not a grade for each of the {len(item.options):,} options. "
            "Give a list of numbers from 0 up, the higher the better."
        )
    return grades
