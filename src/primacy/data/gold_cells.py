"""Take the gold from a row, in the shapes that data sets give it."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from primacy.data.columns import Columns
from primacy.data.fields import look_up, unpack
from primacy.data.gold import letter
from primacy.data.options import Options, are_scores, best_of
from primacy.data.rows import NUMBER, cell_text, column_key, find_column
from primacy.data.sources import Table

_Values = Mapping[str, Any]


class GoldCells(NamedTuple):
    read: Callable[[_Values, Options], list[Any]]  # a row's golds: none, one or several
    meaning: str | None = None  # set where the layout tells which option is right; `read` then gives letters


def gold_cells(table: Table, columns: Columns, *, labels: tuple[str, ...] | None, judge: bool) -> GoldCells:
    column = columns.gold
    if column is None:
        return GoldCells(lambda values, options: [])
    if columns.options == (column,):
        return GoldCells(_marked, f"the option that {column!r} marks as right")
    if column in columns.options:
        return GoldCells(partial(_in_column, column), f"the option in {column!r}")
    if judge and column_key(column) == "winnermodela":
        return GoldCells(_arena_winner, "the winner_ column that holds 1")
    if judge and column_key(column) == "overallpreference":
        return GoldCells(partial(_signed, column), "the first response where it is below 0, and the second above")
    if judge and find_column(columns.options, "human_ref_A") and column == "labels":
        return GoldCells(_first_if_set, "the first response where it is 1, and the second where it is 0")
    cells = (cell for row in table.rows if (cell := look_up(row.values, column)) not in (None, ""))
    sample = [unpack(cell) for cell in islice(cells, 1000)]
    if columns.options and sample and all(are_scores(cell) and len(cell) > 1 for cell in sample):
        return GoldCells(partial(_by_scores, column), "a score for each option")
    # Labels such as [0, 10] look like lists too, but always have two members.
    is_packed = all(isinstance(cell, list | dict) for cell in sample) and any(
        isinstance(cell, dict) or len(cell) != 2 for cell in sample
    )
    return GoldCells(partial(_plain, column, is_packed, labels or ()))


def _plain(column: str, is_packed: bool, labels: tuple[str, ...], values: _Values, options: Options) -> list[Any]:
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


def _marked(values: _Values, options: Options) -> list[Any]:
    return [letter(place) for place in options.right or ()]


def _in_column(column: str, values: _Values, options: Options) -> list[Any]:
    return [letter(place) for place, key in enumerate(options.keys) if key == column]


def _by_scores(column: str, values: _Values, options: Options) -> list[Any]:
    scores = unpack(look_up(values, column))
    if are_scores(scores) and len(scores) == len(options.texts):
        return [letter(place) for place in best_of(scores)]
    return scores if isinstance(scores, list) else [scores]


def _arena_winner(values: _Values, options: Options) -> list[Any]:
    golds = {"winner_model_a": "A", "winner_model_b": "B", "winner_tie": "tie"}
    return [gold for column, gold in golds.items() if cell_text(look_up(values, column)) in ("1", "1.0", "True")]


def _signed(column: str, values: _Values, options: Options) -> list[Any]:
    """As in HelpSteer."""
    if not NUMBER.fullmatch(cell := cell_text(look_up(values, column))):
        return [cell]
    return ["tie" if not cell.strip("+-0.,") else "A" if cell.startswith("-") else "B"]


def _first_if_set(values: _Values, options: Options) -> list[Any]:
    """As in Stanford Human Preferences."""
    cell = cell_text(values.get("labels"))
    return [{"1": "A", "0": "B"}.get(cell, cell)]
