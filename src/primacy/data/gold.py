"""Read the gold column by one rule for all its rows, and refuse to guess between rules that disagree."""

import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from primacy.data.items import Gold
from primacy.data.options import RowOptions
from primacy.data.rows import column_key, find_column
from primacy.errors import InputError

GoldAs = Literal["text", "letter", "index", "number"]

_TIES = frozenset({"tie", "tie(bothbad)", "tied", "draw", "equal", "a=b", "1.5"})
_BETTER = re.compile(r"([AB])>>?[AB]")
_LETTER_AND_TEXT = re.compile(r"\(?([A-Za-z])[.):] *(.{1,1000})")
_MARK = re.compile(
    r"(?:(?:model|response|output|answer|assistant|candidate|option|choice)[\s_-]*)?"
    r"[(\[]*(?:(?P<letters>[a-z]{1,3})|(?P<digits>\d{1,6})(?:\.0+)?)[)\]]*\.?",
    re.IGNORECASE,
)


class GoldRow(NamedTuple):
    """One row's gold cell, with its options."""

    value: str
    options: RowOptions
    line: int


def letter(option: int) -> str:
    """A, B, ... Z, AA, AB, ..., as in a spreadsheet."""
    before, last = divmod(option, 26)
    return (letter(before - 1) if before else "") + string.ascii_uppercase[last]


@lru_cache(maxsize=4096)
def _by_text(value: str, options: RowOptions) -> int | None:
    if value in options.texts:
        return options.texts.index(value)
    if value in options.written:
        return options.written.index(value)
    alike = [option for option, text in enumerate(options.texts) if loosely(text) == loosely(value)]
    if not alike and (both := _LETTER_AND_TEXT.fullmatch(value)):
        option = _by_text(both[2], options)
        return option if option == _by_letter(both[1], options) else None
    return alike[0] if len(alike) == 1 else None


def loosely(text: str) -> str:
    """A text less the slips of typing it again: letter case, a final full stop, wide letters, 3.0 for 3."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", text)).casefold().removesuffix(".")


def _by_key(value: str, options: RowOptions) -> int | None:
    key = find_column(options.keys, value)
    return None if key is None else options.keys.index(key)


def _by_letter(value: str, options: RowOptions) -> int | None:
    match = _MARK.fullmatch(value)
    if not match or not match["letters"]:
        return None
    number = sum((ord(sign) - ord("a") + 1) * 26**power for power, sign in enumerate(match["letters"].lower()[::-1]))
    return number - 1 if number <= len(options.texts) else None


def _by_count(value: str, options: RowOptions, first: int) -> int | None:
    match = _MARK.fullmatch(value)
    option = int(match["digits"]) - first if match and match["digits"] else -1
    return option if 0 <= option < len(options.texts) else None


_RULES: dict[str, tuple[Callable[[str, RowOptions], int | None], str]] = {
    "text": (_by_text, "the option's text"),
    "key": (_by_key, "the option's own label or column name"),
    "letter": (_by_letter, "a letter, A being the first option"),
    "number": (lambda value, options: _by_count(value, options, 1), "a number, 1 being the first option"),
    "index": (lambda value, options: _by_count(value, options, 0), "an index, 0 being the first option"),
}


def read_gold(
    rows: Sequence[GoldRow], gold_as: GoldAs | None, where: str, *, judge: bool
) -> tuple[list[Gold], str | None]:
    """Each row's right option, and the rule used (None where no row has gold)."""
    hidden = all(row.value in ("", "-1") and row.value not in row.options.texts for row in rows)  # as in a test split
    marked = [row for row in rows if row.value]
    if hidden or not marked:
        return [None] * len(rows), None
    readings = {rule: [_read(rule, row, judge) for row in marked] for rule in ([gold_as] if gold_as else _RULES)}
    if judge and {row.value for row in marked} == {"0", "1", "2"} and all(len(row.options.texts) == 2 for row in rows):
        readings = _with_ties(readings, gold_as, where)
    fitting = _preferred([rule for rule, golds in readings.items() if None not in golds], marked, judge)
    if not fitting:
        raise _no_rule_fits(readings, marked, where)
    if any(readings[rule] != readings[fitting[0]] for rule in fitting):
        raise _rules_disagree({rule: readings[rule] for rule in fitting}, marked, where)
    golds = iter(readings[fitting[0]])
    return [next(golds) if row.value else None for row in rows], _RULES[fitting[0]][1]


def _read(rule: str, row: GoldRow, judge: bool) -> Gold:
    if judge and column_key(row.value) in _TIES:
        named = _by_key(row.value, row.options)
        named = _by_text(row.value, row.options) if named is None else named
        return "tie" if named is None else named
    better = _BETTER.fullmatch(row.value) if judge else None
    return _RULES[rule][0](better[1] if better else row.value, row.options)


def _with_ties(readings: dict[str, list[Gold]], gold_as: GoldAs | None, where: str) -> dict[str, list[Gold]]:
    """Of three numbers for two responses, the one that counts neither is a tie."""
    if gold_as not in ("index", "number"):
        raise InputError(
            f"{where}: the gold is 0, 1 or 2 for two responses. Give --gold-as number if 0 is a tie, or "
            "--gold-as index if 2 is."
        )
    return {gold_as: ["tie" if gold is None else gold for gold in readings[gold_as]]}


def _preferred(fitting: list[str], rows: Sequence[GoldRow], judge: bool) -> list[str]:
    """Of the rules that fit, those that the data's own naming does not rule out."""
    options = max((row.options for row in rows), key=lambda options: len(options.texts))
    if "text" in fitting and all(_names_own_place(row.options.texts) for row in rows):
        return ["text"]  # a scale such as 1, 2, 3
    if "key" in fitting and any(column_key(row.value) not in _TIES for row in rows):
        return ["key"]
    if judge and "index" in fitting and "number" in fitting:
        from_zero = bool(options.keys) and options.keys[0].endswith("0")
        return [rule for rule in fitting if rule != ("number" if from_zero else "index")]
    return fitting


@lru_cache(maxsize=16)
def _names_own_place(texts: tuple[str, ...]) -> bool:
    return any(texts == tuple(str(first + option) for option in range(len(texts))) for first in (0, 1))


def _no_rule_fits(readings: dict[str, list[Gold]], rows: Sequence[GoldRow], where: str) -> InputError:
    rule = min(readings, key=lambda rule: readings[rule].count(None))
    misses = readings[rule].count(None)
    row = rows[readings[rule].index(None)]
    count = len(row.options.texts)
    shown = ", ".join(repr(text[:30]) for text in row.options.texts[:6]) + (", ..." if count > 6 else "")
    return InputError(
        f"{where}, row {row.line}: the gold {row.value[:60]!r} names none of the {count} options ({shown}) when read "
        f"as {_RULES[rule][1]}; {misses} of {len(rows)} rows fail so. Correct or empty those cells, "
        "or check --gold, --gold-as and the options."
    )


def _rules_disagree(readings: dict[str, list[Gold]], rows: Sequence[GoldRow], where: str) -> InputError:
    at = next(at for at in range(len(rows)) if len({golds[at] for golds in readings.values()}) > 1)
    row = rows[at]
    meanings = "; ".join(
        f"--gold-as {rule} ({_RULES[rule][1]}) makes it {row.options.texts[gold][:30]!r}"
        for rule, golds in readings.items()
        if isinstance(gold := golds[at], int)
    )
    return InputError(
        f"{where}, row {row.line}: the gold {row.value[:60]!r} is ambiguous, as is its column. Choose: {meanings}."
    )
