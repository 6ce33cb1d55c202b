"""The shared list of labels: from a file, from Python, or from the gold column's classes."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from primacy.data.fields import text_of, tidy, tidy_text
from primacy.data.gold import GoldAs, letter, loosely
from primacy.data.json_files import is_json, read_document
from primacy.data.options import check_count, check_options, refers_to_above
from primacy.data.rows import CLASS_NAMES, MAX_LINE, MAX_OPTIONS, cell_text, column_key, find_column, first_of
from primacy.data.tables import WORKBOOK_MARKS
from primacy.data.text_files import find_encoding, open_bytes, open_lines, reading, suffix_of
from primacy.data.workbooks import read_sheets
from primacy.errors import InputError

_BARE_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)")  # not a code such as 007


def read_labels(source: str | Path | Sequence[str], notes: list[str]) -> tuple[str, ...]:
    """The labels in the order given, from a file (one a line, or JSON), a text with commas between them, or a list."""
    if isinstance(source, str) and "," in source and not os.path.lexists(os.path.expanduser(source)):  # noqa: PTH111
        where, values = "--labels", list[Any](source.split(","))
    elif isinstance(source, str | Path):
        where = str(source)
        with reading(Path(source)):
            values = _read_file(Path(source).expanduser(), notes)
    elif isinstance(source, set | frozenset):  # its order would change from one process to the next
        where, values = "The labels", sorted(source, key=str)
    else:
        where, values = "The labels", list(map(_name_of, source))
    check_count(len(values), where, noun="label")
    labels = tuple(text_of(value, f"{where}: a label") for value in tidy(values))
    if len(labels) < 2:
        raise InputError(
            f"{where}: found {len(labels)} label(s), and need at least 2. Give one a line, or a JSON list."
        )
    check_options(labels, where, noun="label")
    return labels


def read_descriptions(source: object) -> dict[str, str]:
    """Each label's description, where the labels are a JSON file or a dict that gives them."""
    document = source
    if isinstance(source, str | Path) and os.path.isfile(path := Path(os.path.expanduser(source))):  # noqa: PTH111, PTH113
        with open_bytes(path) as file:
            is_workbook = file.read(4) in WORKBOOK_MARKS
        encoding = "" if is_workbook else find_encoding(path, [])
        document = read_document(path, encoding) if encoding and is_json(path, encoding) else None
    while isinstance(document, dict) and (wrapper := _wrapper(document)):
        document = document[wrapper]
    if isinstance(document, dict) and not all(str(key).isdecimal() for key in document):
        entries = list(document.items())
    else:
        members = document.values() if isinstance(document, dict) else document if isinstance(document, list) else ()
        entries = [(_name_of(entry), entry) for entry in members if isinstance(entry, dict)]
    described = (
        (name, about.get(find_column(about, "description", "definition") or "") if isinstance(about, dict) else about)
        for name, about in entries
    )
    return {
        cell_text(tidy(name)): " ".join(about.split())
        for name, about in described
        if isinstance(about, str) and about.strip()
    }


def _wrapper(document: dict[str, Any]) -> str | None:
    """The key under which an object holds its labels."""
    nested = [key for key, part in document.items() if isinstance(part, list | dict)]
    named = find_column(nested, "labels", "id2label", "label2id", "names", "classes", "categories", "intents")
    return named or (nested[0] if len(nested) == len(document) == 1 else None)


def _read_file(path: Path, notes: list[str]) -> list[Any]:
    with open_bytes(path) as file:
        if file.read(4) in WORKBOOK_MARKS:
            return _one_column((cells for _, cells in next(iter(read_sheets(path).values()), [])), path)
    encoding = find_encoding(path, notes)
    if is_json(path, encoding):
        return _from_json(read_document(path, encoding), path)
    with open_lines(path, encoding) as lines:
        rest = filter(None, map(str.strip, lines))
        texts = first_of(rest, MAX_OPTIONS + 1, len)  # one may be a header
        if next(rest, None):
            raise InputError(
                f"{path} has over {MAX_OPTIONS:,} labels or {MAX_LINE:,} characters, which is the limit. "
                "Check --labels."
            )
    if suffix_of(path) not in (".csv", ".tsv"):
        return texts
    try:
        return _one_column(csv.reader(texts, delimiter="\t" if suffix_of(path) == ".tsv" else ","), path)
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV ({error}). Give one label a line.") from error


def _one_column(grid: Iterable[list[str]], path: Path) -> list[str]:
    """The labels of a sheet with one column, less its header, or with one row."""
    rows = [kept for cells in grid if (kept := [cell.strip() for cell in cells if cell.strip()])]
    if len(rows) == 1:
        return rows[0]
    if any(len(cells) > 1 for cells in rows):
        raise InputError(f"{path} has several columns. Keep only the labels, one a line.")
    has_header = bool(rows) and find_column(rows[0], *CLASS_NAMES, "name") is not None
    return [cells[0] for cells in rows[has_header:]]


def _from_json(document: Any, path: Path) -> list[Any]:
    """A list of names or of objects, an object that wraps one, or a map between names and class numbers."""
    if isinstance(document, list):
        return [_name_of(entry) for entry in document]
    if not isinstance(document, dict):
        raise InputError(f'{path} does not hold a list of labels. Write it as ["first", "second"].')
    if wrapper := _wrapper(document):
        return _from_json(document[wrapper], path)
    if all(key.isdecimal() for key in document):
        return [_name_of(document[key]) for key in sorted(document, key=int)]
    if all(isinstance(number, int) for number in document.values()):
        return sorted(document, key=document.__getitem__)
    return list(document)  # label -> description


def _name_of(entry: Any) -> Any:
    key = find_column(entry, "name", "label", "text") if isinstance(entry, dict) else None
    return entry if key is None else entry[key]


# Turn a gold column's classes into labels: by the Hub's class names, or from the column's own values.


class Classes(NamedTuple):
    golds: list[str]  # one a row
    labels: tuple[str, ...] | None
    gold_as: GoldAs | None


def name_classes(
    classes: Classes, names: Sequence[str], where: str, *, own_options: Sequence[str], judge: bool
) -> Classes:
    """A gold that is a class number indexes the class names, and below 0 it is unknown.

    `own_options` are the first item's, where each item has its own.
    """
    names = [tidy_text(name) for name in names]
    golds = ["" if gold.startswith("-") else gold for gold in classes.golds]
    if classes.gold_as == "index":
        return Classes(golds, classes.labels or (None if own_options else tuple(names)), "index")
    gold_as = classes.gold_as
    if own_options:
        if places := _places(names):
            names, gold_as = places, "letter"
        elif set(names) == set(own_options):
            gold_as = "text"
        elif not judge:
            return Classes(golds, None, gold_as or "index")
    elif classes.labels is None:
        check_options(names, where, noun="label")
        _refuse_numbers(names, where)
        classes, gold_as = classes._replace(labels=tuple(names)), "text"
    else:
        names, gold_as = _as_labels(names, classes.labels, where), "text"
    by_number = {str(number): name for number, name in enumerate(names)}
    return Classes([by_number.get(gold, gold) for gold in golds], classes.labels, gold_as)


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


def derive_labels(classes: Classes, where: str, notes: list[str]) -> Classes:
    """The gold column's distinct values as the labels."""
    if classes.gold_as not in (None, "text"):
        raise InputError(f"--gold-as {classes.gold_as} needs a list to count in. Give --labels or --options.")
    golds = classes.golds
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
