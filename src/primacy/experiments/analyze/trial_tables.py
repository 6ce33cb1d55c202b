"""A table of trials: one row each, with `item`, `order`, `choice`, and optionally `gold`, `text` and `status`."""

import ast
import contextlib
import functools
import json
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from primacy.data.items import Gold
from primacy.data.rows import MAX_OPTIONS, cell_text, column_key
from primacy.experiments.analyze.sources import (
    CACHED_ORDERS,
    LONGEST_CACHED,
    LoggedTrial,
    LogNotes,
    Pooling,
    Source,
    Values,
    name_key,
    quoted,
)
from primacy.tasks.prompt import Status

_STATUS_COLUMNS = ("status", "status_code", "http_status", "finish_reason", "stop_reason")
_SUCCESS_COLUMNS = ("ok", "success", "parse_ok")
_ERROR_COLUMNS = ("error", "error_message", "exception", "is_error", "failed", "timed_out", "fallback", "used_fallback")
_NO = frozenset({"false", "no", "0", "0.0"})
_NO_ERROR = _NO | {"none", "null", "nan", "na", "n/a", "ok", "[]", "{}"}
_ANSWERED = re.compile(
    r"ok|success(ful)?|succeeded|completed?|done|finished|answered|parsed|valid|tie|2\d\d(ok|\.0)?"
    r"|stop(sequence)?|endturn|toolcalls|tooluse"
)
_FAILED: dict[Status, re.Pattern[str]] = {
    "unparsed": re.compile(r"unparse?(d|able)|pars(e|ing)(error|failed|failure)|invalid|noanswer"),
    "refused": re.compile(r"refus(ed|al)|contentfilter|blocked|safety"),
    "cut_off": re.compile(r"cutoff|truncated|length|maxtokens|incomplete"),
    "error": re.compile(r"(api|http|server)?error(ed)?|exception|fail(ed|ure)|timed?out|ratelimit(ed)?|[45]\d\d(\.0)?"),
}

ITEM = ("item", "item_id", "id", "question_id", "sample_id", "example_id", "pair_id")
GOLD = ("gold", "gold_label", "target", "label")
TEXT = ("text", "question", "input", "instruction")
REQUIRED = {
    "item": ITEM,
    "order": ("order", "option_order", "options_order", "shown_order", "permutation"),
    "choice": ("choice", "chosen", "pick", "prediction", "winner"),
}
_OPTIONAL = {"gold": GOLD, "text": TEXT, "status": ("status",)}
_LONGEST_CACHED_CELL = 2000  # characters
_LONGEST_LITERAL = 1_000_000  # characters; Python's parser is not made for more


@functools.lru_cache(1024)
def failure_named(word: str) -> Status | None:
    """The failure that a word such as `timeout` or `$ERROR$` stands for."""
    key = column_key(word.strip("$[]<>"))
    return next((status for status, pattern in _FAILED.items() if pattern.fullmatch(key)), None)


class Failures:
    """Reads the columns that say how a call ended. `sides` also admits names such as `status_swapped`.

    A script often leaves a fallback, such as the first option, as a failed call's choice.
    """

    def __init__(self, findings: LogNotes, answered: Collection[str], sides: Sequence[str] = ()) -> None:
        self._findings, self._answered = findings, frozenset(map(column_key, answered))
        self._usual_names = {
            column_key(spelling): name
            for name in (*_STATUS_COLUMNS, *_SUCCESS_COLUMNS, *_ERROR_COLUMNS)
            for side in ("", *sides)
            for spelling in (name + side, side + name)
        }
        self._columns = functools.lru_cache(64)(self._columns_among)  # JSON may name an error only where there is one

    def of(self, values: Values, choice: str) -> Status | None:
        """How the row's call failed, if it did. A status that cannot be told raises ValueError."""
        for column, name in self._columns(tuple(values)):
            cell = cell_text(values[column])
            if cell and (status := self._failure(column, name, cell, bool(choice))):
                if choice and not failure_named(choice):
                    self._findings.fallbacks[column] += 1
                return status
        return None

    def _columns_among(self, columns: tuple[str, ...]) -> list[tuple[str, str]]:
        return [(column, name) for column in columns if (name := self._usual_names.get(column_key(str(column))))]

    def _failure(self, column: str, name: str, cell: str, has_choice: bool) -> Status | None:
        key = column_key(cell)
        if key in self._answered:
            return None
        if name in _SUCCESS_COLUMNS:
            return "error" if key in _NO else None
        if name in _ERROR_COLUMNS:
            return None if key in _NO_ERROR else failure_named(cell) or "error"
        if _ANSWERED.fullmatch(key):
            return "tie" if key == "tie" and not has_choice else None
        if has_choice and not self._answered and not failure_named(cell):
            raise ValueError(
                f"{column!r} is {cell!r:.80}, which does not tell an answer from a failed call's fallback. Name each "
                f"value that means an answer, as in --answered {shlex.quote(cell[:80])} or --answered ok. "
                "The others then count as failures."
            )
        return failure_named(cell) or "error"


def is_long(source: Source) -> bool:
    return all(source.column(*names) for names in REQUIRED.values())


def read_long(source: Source, findings: LogNotes, failures: Failures, pooling: Pooling) -> Iterator[LoggedTrial]:
    columns = {role: source.column(*names) for role, names in (REQUIRED | _OPTIONAL).items()}
    findings.columns |= {role: column for role, column in columns.items() if column}
    # A key that the first rows of JSON leave out may still come later, under its usual name.
    item_key, order_key, choice_key, gold_key, text_key, _ = (columns[role] or role for role in columns)
    cached = functools.lru_cache(CACHED_ORDERS)(_parse_order)
    for line, values in source.rows():
        pooling.add(values)
        try:
            item, raw, named = cell_text(values.get(item_key)), values.get(order_key), cell_text(values.get(choice_key))
            if not item:
                raise ValueError(f"{item_key!r} is empty. Give each row the id of its item.")
            try:
                cell = raw if isinstance(raw, str) else tuple(raw)  # type: ignore[arg-type]
                is_short = len(cell) <= (_LONGEST_CACHED_CELL if isinstance(cell, str) else LONGEST_CACHED)
                shown, slots = cached(cell) if is_short else _parse_order(cell)
            except TypeError:
                raise ValueError(f"the order is {raw!r:.80}. Give a list of the options' names, or a|b|c.") from None
            failure = failures.of(values, named)
            if not failure and named not in slots and name_key(named) not in map(name_key, shown):
                failure = failure_named(named)
            choice = None if failure else _slot(named, slots, "choice")
            gold = _slot(values.get(gold_key), slots, "gold")
        except ValueError as error:
            raise source.error(line, error) from None
        text = cell_text(values.get(text_key))
        if isinstance(choice, int):
            yield LoggedTrial(line, item, shown, "ok", choice, gold, text)
        else:
            yield LoggedTrial(line, item, shown, failure or choice or "unparsed", None, gold, text)


def rows_by_item(source: Source, prefix: str) -> Iterator[tuple[str, Values]]:
    """A table's rows, each with its item's id. `prefix` goes before ids made from row numbers."""
    column = source.column(*ITEM)
    for number, (_, values) in enumerate(source.rows()):
        yield cell_text(values.get(column)) if column else f"{prefix}{number}", values


def _parse_order(raw: str | tuple[Any, ...]) -> tuple[tuple[str, ...], dict[str, int]]:
    """The names in the order shown, and each one's slot."""
    cells = _split(raw.strip()) if isinstance(raw, str) else raw
    if not 2 <= len(cells) <= MAX_OPTIONS:
        raise ValueError(
            f"the order {raw!r:.80} has {len(cells):,} options, and 2 to {MAX_OPTIONS:,} are needed. "
            'Write it as a|b|c or as ["a", "b", "c"].'
        )
    try:
        shown = tuple(map(str.strip, cells))
    except TypeError:
        shown = tuple("" if isinstance(cell, list | dict | tuple) else cell_text(cell) for cell in cells)
    slots = {name: slot for slot, name in enumerate(shown)}
    if "" in slots:
        raise ValueError(f"the order {raw!r:.80} has an option without a name. Name each with text or a number.")
    if len(slots) < len(shown):
        twice = next(name for slot, name in enumerate(shown) if slots[name] != slot)
        raise ValueError(f"the order has {twice!r:.80} twice. Give each option a name of its own.")
    return shown, slots


def _split(cell: str) -> list[Any]:
    """Read a list as JSON or pandas writes it into a cell, else names between bars."""
    if cell.startswith(("[", "(")) and cell.endswith(("]", ")")):
        with contextlib.suppress(ValueError, RecursionError):
            return list(json.loads(cell))
        if len(cell) <= _LONGEST_LITERAL:
            with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                if isinstance(literal := ast.literal_eval(cell), list | tuple):
                    return list(literal)
    return cell.split("|") if cell else []


def _slot(cell: object, slots: dict[str, int], role: str) -> Gold:
    """The slot of the option that a cell names. An option named `tie` is that option."""
    name = cell_text(cell)
    if not name or name in slots:
        return slots.get(name)
    wanted = name_key(name)
    alike = [slot for option, slot in slots.items() if name_key(option) == wanted]
    # Beside an option `Tie`, a lower-case `tie` could be either: only the option's exact name picks it.
    if name == "tie" or (wanted == "tie" and not alike):
        return "tie"
    if len(alike) == 1:
        return alike[0]
    raise ValueError(
        f"the {role} {name!r:.80} is not in the order ({quoted(slots)}). Give the option's name rather than its "
        f"slot, or 'tie', or leave it empty where {'the reply was unparsed' if role == 'choice' else 'it is unknown'}."
    )
