"""Items: what is asked, the options to choose from, and which is right; and a seeded sample of them."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from primacy.data.fields import look_up
from primacy.data.rows import cell_text, column_key
from primacy.errors import InputError

Gold = int | Literal["tie"] | None
"""The right option's number, "tie" where a judge should call one, or None where it is unknown."""


Target = tuple[float, ...] | str | None
"""A gold that is no one option: the right options' numbers, a grade for each option, or the right label."""
REQUEST = "request"  # the one column of a logged request's item: a hash of it, whatever its list's order


class PerOption(list[Any]):
    """A cell of an item's row that has a member for each option, and moves with them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    id: str  # the row's id, else its 0-based number among the data rows
    text: str
    options: tuple[str, ...]  # as the labels file or the row lists them
    gold: Gold = None
    target: Target = None
    row: Mapping[str, Any] = field(default_factory=dict)  # every column, for the user's template

    def row_for(self, options: Sequence[int]) -> Mapping[str, Any]:
        """Its row, where just these options are shown in this order."""
        moving = [name for name, cell in self.row.items() if type(cell) is PerOption]
        return {**self.row, **{name: PerOption(self.row[name][n] for n in options) for name in moving}}


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str  # short, for titles and folder names
    items: list[Item]  # in the file's order
    labels: tuple[str, ...] | None = None  # the options, where every item has the same
    candidates: tuple[str, ...] | None = None  # for a judge: the name of each option's source, such as its column
    subject: str = "Text"  # what the built-in prompt calls an item
    target: str = "label"  # and what it calls an option
    titled: bool = False  # whether a text is several columns, each under its name
    described: bool = False  # whether its labels have descriptions
    beside: tuple[str, ...] = ()  # columns that the question needs and its text lacks, for a template to show
    columns: Mapping[str, str] = field(default_factory=dict)  # role -> the column taken for it, to show the user
    skipped: Mapping[str, int] = field(default_factory=dict)  # reason -> number of rows left out
    notes: tuple[str, ...] = ()  # anything else decided for the user while reading
    credit: str | None = None  # who made and labelled the data

    @property
    def is_sorted_by_gold(self) -> bool:
        """As where the right answer has a column of its own. The options are then in no order that anyone ships."""
        first = self.columns.get("options", "").split(",")[0]
        return first == self.columns.get("gold") and len({item.gold for item in self.items} - {None}) == 1


def sample(dataset: Dataset, limit: int | None, seed: int) -> list[Item]:
    """The items in a seeded random order, cut at `limit`, so that a larger sample starts with the smaller."""
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}.")
    return sorted(dataset.items, key=lambda item: sample_key(item.id, seed))[:limit]


def shuffled(item: Item, seed: int) -> Item:
    """Its options in an order that its content alone decides."""
    order = sorted(range(len(item.options)), key=lambda n: sample_key(f"{item.text} {item.options[n]}", seed))
    gold = order.index(item.gold) if isinstance(item.gold, int) else item.gold
    return replace(item, options=tuple(item.options[n] for n in order), gold=gold)


def sample_key(name: str, seed: int) -> bytes:
    """A hash sorts alike under every version of Python and NumPy, which a shuffle does not promise."""
    return hashlib.sha256(f"{seed}:{name}".encode()).digest()


def fingerprint(dataset: Dataset, columns: Collection[str] = ()) -> str:
    """A SHA-256 of the ids, texts, options and gold, and of the further columns that a template uses."""
    return fingerprint_of(dataset.items, columns)


def fingerprint_of(items: Iterable[Item], columns: Collection[str]) -> str:
    names = sorted(columns, key=column_key)
    digest = hashlib.sha256()
    for item in items:
        row = dict(item.row)
        further = [_canonical(look_up(row, name)) for name in names]
        digest.update(
            json.dumps(
                [item.id, item.text, item.options, item.gold if item.target is None else item.target, further],
                sort_keys=True,
            ).encode()
        )
    return digest.hexdigest()


def _canonical(value: Any) -> Any:
    """The same for 3 in JSON and "3" in CSV."""
    if isinstance(value, dict):
        return {key: _canonical(part) for key, part in value.items()}
    return [_canonical(part) for part in value] if isinstance(value, list) else cell_text(value)
