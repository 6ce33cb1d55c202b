"""Items: what is asked, the options to choose from, and which is right."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Gold = int | Literal["tie"] | None
"""The right option's number, "tie" where a judge should call one, or None where it is unknown."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    id: str  # the row's id, else its 0-based number among the data rows
    text: str
    options: tuple[str, ...]  # as the labels file or the row lists them
    gold: Gold = None
    row: Mapping[str, Any] = field(default_factory=dict)  # every column, for the user's template


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str  # short, for titles and folder names
    items: list[Item]  # in the file's order
    labels: tuple[str, ...] | None = None  # the options, where every item has the same
    candidates: tuple[str, ...] | None = None  # for a judge: the name of each option's source, such as its column
    subject: str = "Text"  # what the built-in prompt calls an item
    target: str = "label"  # and what it calls an option
    titled: bool = False  # whether a text is several columns, each under its name
    beside: tuple[str, ...] = ()  # columns that the question needs and its text lacks, for a template to show
    columns: Mapping[str, str] = field(default_factory=dict)  # role -> the column taken for it, to show the user
    skipped: Mapping[str, int] = field(default_factory=dict)  # reason -> number of rows left out
    notes: tuple[str, ...] = ()  # anything else decided for the user while reading
    credit: str | None = None  # who made and labelled the data
