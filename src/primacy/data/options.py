"""Read one row's options, and tell whether they can be shuffled."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from primacy.data.fields import look_up, text_of, tidy_text, unpack
from primacy.data.limits import MAX_OPTIONS
from primacy.data.rows import find_column
from primacy.errors import InputError

_SOME = r"(?:all|none|both|any|neither|either|each|some|one|two|three)"
_ELSEWHERE = re.compile(
    rf"\b{_SOME} (?:of )?(?:the |these )?(?:(?:options|answers|choices|statements) )?(?:listed |given |mentioned )?"
    r"(?:above|below|preceding|foregoing|previous)(?=\s*(?:$|[.,;:)]|(?:is|are|were|was|appl\w+|can|options?|answers?"
    r"|choices?|statements?|reasons?)\b))"
    r"|\b(?:all|none|both|any|neither|either) of the above\b"
    r"|\b(?:above|previous|preceding|first|last) (?:two |three )?(?:options|answers|choices)\b"
    r"|^(?:same as |see )(?:above|below)\W*$",
    re.IGNORECASE,
)
_MARK = r"\(?\b(?:[a-z]|\d)\b\)?"
_LISTED = re.compile(
    r"(?:(?P<lead>both|neither|either|all of|none of) |only |same as )?(?P<noun>(?:options?|answers?|choices?) )?"
    rf"(?P<marks>{_MARK}(?:(?:,? and |,? n?or | ?& ?|, ?| ){_MARK}){{0,25}})"
    r"(?:,? (?:only|both|above|but not [a-z]|(?:are|is) (?:both |all )?(?:correct|true|right|false|wrong|incorrect)))?"
    r"\.?",
    re.IGNORECASE,
)


class Options(NamedTuple):
    texts: tuple[str, ...]
    keys: tuple[str, ...] = ()  # what the data calls each one: its own label, or its column


def read_options(values: dict[str, Any], columns: Sequence[str], at: str, *, keep_empty: int = 0) -> Options:
    """Options from several columns or from one that holds lists. Empty ones at the end go, but for `keep_empty`."""
    if len(columns) > 1:
        texts = [text_of(look_up(values, column), f"{at}: the column {column!r}") for column in columns]
        keys = [] if any(column.isdecimal() for column in columns) else list(columns)
    else:
        members, labels = _read_list(values, columns[0], at)
        texts = [text_of(member, f"{at}: an option in {columns[0]!r}") for member in members]
        keys = [text_of(label, f"{at}: an option's label") for label in labels]
    while len(texts) > keep_empty and not texts[-1]:
        texts.pop()
    check_count(len(texts), at)
    return Options(tuple(texts), tuple(keys[: len(texts)]))


def _read_list(values: dict[str, Any], path: str, at: str) -> tuple[list[Any], list[Any]]:
    value = unpack(look_up(values, path))
    if isinstance(value, str) and "|" in value:
        return [tidy_text(part) for part in value.split("|")], []
    if value is None or value == "":
        return [], []
    if not isinstance(value, list | dict):
        raise InputError(
            f'{at}: {path!r} should hold a list of options, such as ["yes", "no"] or yes|no, but holds {value!r:.60}. '
            "If each option has its own column, name them all: --options A,B,C."
        )
    members, labels = _split_labels(value)
    if not labels and "." in path:
        # choices.text leaves out the labels beside it, which the gold column may use.
        beside, labels = _split_labels(unpack(look_up(values, path.rpartition(".")[0])))
        labels = labels if beside == members else []
    return members, labels


def _split_labels(value: Any) -> tuple[list[Any], list[Any]]:
    """The options and their own labels, from [{text, label}], {text: [], label: []}, {label: text} or a plain list."""
    if isinstance(value, dict):
        texts, labels = _pick(value, "text"), _pick(value, "label", "key")
        if isinstance(texts, list):
            return texts, labels if isinstance(labels, list) and len(labels) == len(texts) else []
        # Sorted, since the order of a JSON object's keys carries no meaning.
        keys = sorted(value, key=lambda key: (len(key), key))
        return [value[key] for key in keys], keys
    if not isinstance(value, list):
        return [], []
    if value and all(isinstance(member, dict) and find_column(member, "text", "content") for member in value):
        labels = [_pick(member, "label", "key") for member in value]
        usable = None not in labels and len(set(map(str, labels))) == len(labels)
        return [_pick(member, "text", "content") for member in value], labels if usable else []
    return value, []


def _pick(fields: dict[str, Any], *names: str) -> Any:
    key = find_column(fields, *names)
    return None if key is None else fields[key]


def check_count(count: int, at: str, *, noun: str = "option") -> None:
    if count > MAX_OPTIONS:
        raise InputError(f"{at}: {count:,} {noun}s, and the limit is {MAX_OPTIONS:,}. Check the columns chosen.")


def check_options(options: Sequence[str], at: str, *, noun: str = "option") -> None:
    """Refuse options that a reply could not tell apart."""
    check_count(len(options), at, noun=noun)
    seen: dict[str, int] = {}
    for number, option in enumerate(options, 1):
        if not option:
            raise InputError(f"{at}: {noun} {number} is empty. Fill it in or remove it.")
        if option in seen:
            raise InputError(f"{at}: {noun}s {seen[option]} and {number} are both {option[:60]!r}. Remove one.")
        seen[option] = number


def refers_by_position(option: str, count: int) -> bool:
    """Whether an option, one of `count`, points at others by their place, so that shuffling changes its meaning."""
    option = " ".join(option.split())
    if _ELSEWHERE.search(option):
        return True
    match = _LISTED.fullmatch(option)
    if match is None:
        return False
    marks = re.findall(r"\b\w\b", match["marks"].lower())
    if not all(0 < (int(mark) if mark.isdecimal() else ord(mark) - ord("a") + 1) <= count for mark in marks):
        return False  # "x and y"
    if len(marks) == 1:  # "Option B" is often just a name
        return option.lower().startswith("same as")
    if any(mark.isdecimal() for mark in marks):  # "2 and 3" is usually arithmetic
        return bool(match["lead"] or match["noun"])
    # "B, A, C" alone is usually a sequence to be put in order.
    return bool(match["lead"] or match["noun"] or re.search(r"and|or|&", match["marks"], re.IGNORECASE))
