"""Turn a gold column's classes into labels: by the Hub's class names, or from the column's own values."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from primacy.data.fields import tidy_text
from primacy.data.gold import GoldAs, letter, loosely
from primacy.data.options import check_options
from primacy.data.positional import refers_to_above
from primacy.data.rows import column_key
from primacy.errors import InputError

_BARE_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)")  # not a code such as 007


class Classes(NamedTuple):
    golds: list[str]  # one a row
    labels: tuple[str, ...] | None
    gold_as: GoldAs | None


def name_classes(
    given: Classes, names: Sequence[str], where: str, *, own_options: Sequence[str], judge: bool
) -> Classes:
    """A gold that is a class number indexes the class names, and below 0 it is unknown.

    `own_options` are the first item's, where each item has its own.
    """
    names = [tidy_text(name) for name in names]
    golds = ["" if gold.startswith("-") else gold for gold in given.golds]
    if given.gold_as == "index":
        return Classes(golds, given.labels or (None if own_options else tuple(names)), "index")
    gold_as = given.gold_as
    if own_options:
        if places := _places(names):
            names, gold_as = places, "letter"
        elif set(names) == set(own_options):
            gold_as = "text"
        elif not judge:
            return Classes(golds, None, gold_as or "index")
    elif given.labels is None:
        check_options(names, where, noun="label")
        _refuse_numbers(names, where)
        given, gold_as = given._replace(labels=tuple(names)), "text"
    else:
        names, gold_as = _as_labels(names, given.labels, where), "text"
    by_number = {str(number): name for number, name in enumerate(names)}
    return Classes([by_number.get(gold, gold) for gold in golds], given.labels, gold_as)


def _places(names: list[str]) -> list[str]:
    """The letter of each class's option, where the names count options, as in B, A, C or choice1, choice2."""
    marks = [re.sub(r"^(?:option|choice|answer|ending)?\W*|\W+$", "", column_key(name)) for name in names]
    places = range(len(names))
    for series in ([letter(at).lower() for at in places], [str(at) for at in places], [str(at + 1) for at in places]):
        if sorted(marks) == sorted(series):
            return [letter(series.index(mark)) for mark in marks]
    return []


def _as_labels(names: list[str], labels: tuple[str, ...], where: str) -> list[str]:
    """Each class name as the user's labels spell it."""
    spellings = {column_key(loosely(label)): label for label in labels}
    spelt = [name if name in labels else spellings.get(column_key(loosely(name)), name) for name in names]
    if set(spelt) & set(labels):
        return spelt
    if len(labels) == len(names) and all(re.fullmatch(rf"(label)?{at}", column_key(n)) for at, n in enumerate(names)):
        return list(labels)
    raise InputError(
        f"{where}: --labels has none of its classes ({', '.join(names):.200}). Use those names; or, to rename them, "
        "list yours in that order and add --gold-as index."
    )


def derive_labels(given: Classes, where: str, notes: list[str]) -> Classes:
    """The gold column's distinct values as the labels."""
    if given.gold_as not in (None, "text"):
        raise InputError(f"--gold-as {given.gold_as} needs a list to count in. Give --labels or --options.")
    golds = given.golds
    if all(re.fullmatch(r"(-?\d+\.0)?", gold) for gold in golds):
        golds = [gold.removesuffix(".0") for gold in golds]
    if len(named := set(golds) - {"", "-", "-1"}) > 1 and all(len(gold) > 1 and gold[0].isalpha() for gold in named):
        golds = [gold if gold in named else "" for gold in golds]  # among words, these two mark a row with no label
    labels = _distinct([gold for gold in golds if gold], notes)
    if len(labels) < 2:
        raise InputError(f"{where}: the gold column has {len(labels)} distinct value(s). Give --labels.")
    check_options(labels, where, noun="label")
    _refuse_numbers(labels, where)
    notes.append(f"the labels are the gold column's {len(labels)} distinct values")
    if len(labels) > max(20, len(golds) / 2):
        notes.append("most labels occur only once: check that --gold names a column of labels")
    return Classes(golds, labels, "text")


def _distinct(golds: list[str], notes: list[str]) -> tuple[str, ...]:
    """One label for Refund and refund, in its commoner spelling: as two options, they would fake flips."""
    counts = Counter(golds)
    labels: dict[str, str] = {}
    for gold in sorted(counts, key=lambda gold: (-counts[gold], gold != loosely(gold), gold)):
        if (label := labels.setdefault(loosely(gold), gold)) != gold:
            notes.append(f"the gold {gold!r} was read as {label!r}; give --labels to keep them apart")
    return tuple(sorted(labels.values()))


def _refuse_numbers(labels: Sequence[str], where: str) -> None:
    if all(map(_BARE_NUMBER.fullmatch, labels)):
        numbers = ",".join(sorted(labels, key=lambda label: (len(label.lstrip("-")), label))[:12])
        raise InputError(
            f"{where}: the labels are bare numbers, which tell a model nothing. List their names in the numbers' order "
            f"with --labels; or, if the numbers are the answers themselves, give --labels {numbers}"
            f"{',...' if len(labels) > 12 else ''}."
        )


def refuse_positional(labels: Sequence[str], where: str) -> None:
    for label in labels:
        if refers_to_above(label.replace("_", " ")):
            raise InputError(
                f"{where}: the label {label[:60]!r} points at the others by their place, so shuffling would change its "
                "meaning. Rename it, to `other` say, in the gold column and in --labels."
            )
