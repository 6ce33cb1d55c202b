"""Read one row's options, in the shapes that data sets give them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from primacy.data.fields import look_up, text_of, tidy_text, unpack
from primacy.data.lettered import split_lettered
from primacy.data.limits import MAX_OPTIONS
from primacy.data.rows import NUMBERED, SCORE_NAMES, WRONG_ANSWER, cell_text, column_key, find_column
from primacy.errors import InputError

_TEXT_FIELDS = ("text", "content", "answer", "option", "choice", "response")
_SCORE = re.compile(r"1(\.0*)?|0(\.\d*)?")


class Options(NamedTuple):
    texts: tuple[str, ...]
    keys: tuple[str, ...] = ()  # what the data calls each one: its own label, or its column
    right: tuple[int, ...] | None = None  # those that are marked as right, where the options say so themselves
    written: tuple[str, ...] = ()  # the texts with their own letters, where those were dropped


class _Members(NamedTuple):
    values: list[Any]
    labels: Sequence[Any] = ()
    scores: Sequence[Any] = ()


def read_options(values: Mapping[str, Any], columns: Sequence[str], at: str, *, keep_empty: int = 0) -> Options:
    """Options from several columns or from one that holds lists. Empty ones at the end go, but for `keep_empty`."""
    members = _from_columns(values, columns) if len(columns) > 1 else _from_list(values, columns[0], at)
    check_count(len(members.values), at)
    what = f"{at}: an option in {','.join(columns)[:60]!r}"
    texts = [text_of(member, what) for member in members.values]
    while len(texts) > keep_empty and not texts[-1]:
        texts.pop()
    keys = tuple(text_of(label, f"{at}: an option's label") for label in members.labels[: len(texts)])
    return Options(tuple(texts), keys, best_of(members.scores[: len(texts)]) if members.scores else None)


def best_of(scores: Sequence[Any]) -> tuple[int, ...]:
    """The places of the highest score, unless that is 0."""
    numbers = [float(score) for score in scores]
    top = max(numbers, default=0)
    return tuple(place for place, number in enumerate(numbers) if number == top > 0)


def are_scores(values: Any) -> bool:
    """Whether this is a list of truth values, or of numbers from 0 to 1."""
    if not isinstance(values, list) or not values:
        return False
    return all(isinstance(value, bool) or _SCORE.fullmatch(cell_text(value)) for value in values)


def _from_columns(values: Mapping[str, Any], columns: Sequence[str]) -> _Members:
    """A column may hold several, as `incorrect_answers` does."""
    members, labels = [], []
    for column in columns:
        value = look_up(values, column)
        if (key := column_key(column)).endswith("s") and WRONG_ANSWER.fullmatch(key):
            value = unpack(value)
        own = value if isinstance(value, list) else [value]
        members += own
        labels += [column] * len(own)
    return _Members(members, [] if any(column.isdecimal() for column in columns) else labels)


def _from_list(values: Mapping[str, Any], path: str, at: str) -> _Members:
    value = unpack(look_up(values, path))
    if isinstance(value, str) and "|" in value:
        return _Members([tidy_text(part) for part in value.split("|", MAX_OPTIONS)])
    if value is None or value == "":
        return _Members([])
    if isinstance(value, str) and (lettered := split_lettered(value)):
        return _Members(lettered)
    if not isinstance(value, list | dict):
        raise InputError(
            f'{at}: {path!r} should hold a list of options, such as ["yes", "no"] or yes|no, but holds {value!r:.60}. '
            "If each option has its own column, name them all: --options A,B,C."
        )
    members = _members(value, path)
    if not members.labels and "." in path:
        # choices.text leaves out the labels beside it, which the gold column may use.
        beside = _members(unpack(look_up(values, path.rpartition(".")[0])), path)
        return beside if beside.values == members.values else members
    return members


def _members(value: Any, path: str) -> _Members:
    if isinstance(value, dict):
        return _from_object(value, path)
    if not isinstance(value, list):
        return _Members([])
    if value and all(isinstance(member, dict) and find_column(member, *_TEXT_FIELDS) for member in value):
        labels = [_pick(member, "label", "key") for member in value]
        usable = None not in labels and len(set(map(str, labels))) == len(labels)
        scores = [_pick(member, "correct", "is_correct") for member in value]
        texts = [_pick(member, *_TEXT_FIELDS) for member in value]
        return _Members(texts, labels if usable else (), scores if are_scores(scores) else ())
    return _Members(value)


def _from_object(value: dict[str, Any], path: str) -> _Members:
    """From {text: [], label: []}, {choices: [], labels: [1, 0]}, {text: score} or {label: text}."""
    if isinstance(texts := _pick(value, "text", "choices"), list):
        labels, scores = _pick(value, "label", "key"), _pick(value, "labels", "scores")
        return _Members(
            texts,
            labels if isinstance(labels, list) and len(labels) == len(texts) else (),
            scores if are_scores(scores) and len(scores) == len(texts) else (),
        )
    # Arrow gives every row's object the keys of all the rows.
    given = {key: score for key, score in value.items() if score is not None}
    are_labels = all(len(key.strip("().")) == 1 or NUMBERED.fullmatch(column_key(key)) for key in value)
    if are_scores(list(given.values())) and (find_column([path], *SCORE_NAMES) or not are_labels):
        return _Members(list(given), (), list(given.values()))
    keys = sorted(value, key=lambda key: (len(key), key))  # the labels give the order
    return _Members([value[key] for key in keys], keys)


def _pick(fields: dict[str, Any], *names: str) -> Any:
    key = find_column(fields, *names)
    return None if key is None else fields[key]


def check_count(count: int, at: str, *, noun: str = "option") -> None:
    if count > MAX_OPTIONS:
        raise InputError(f"{at}: there are over {MAX_OPTIONS:,} {noun}s, which is the limit. Check the columns chosen.")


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
