"""A record: one trial and its answer, stored as one line of `trials.jsonl`."""

import json
from dataclasses import dataclass, fields
from typing import Any, get_args

from primacy.data.items import Gold
from primacy.design.orders import Order
from primacy.models.base import Status

Key = tuple[str, int | None, int]

_STATUSES = frozenset(get_args(Status))


@dataclass(slots=True, kw_only=True)
class Record:
    item: str
    order: Order
    choice: int | None  # by option; None unless the status is ok
    gold: Gold = None
    status: Status
    logprobs: tuple[float | None, ...] | None = None
    showing: int | None = None  # which of the item's orders this is
    repeat: int = 0  # counts the times that the same prompt is asked
    square: int | None = None  # the Latin square that the order is a row of, where items share it
    shipped: bool = False  # an extra trial in the user's own order: not drawn at random, so in no figure on slots
    reply: str | None = None
    error: str | None = None
    tokens: int | None = None

    @property
    def key(self) -> Key:
        """Which trial of an audit's plan this is."""
        return self.item, self.showing, self.repeat

    def to_line(self) -> str:
        """The line to store, less the optional keys that hold their default."""
        stored = {name: getattr(self, name) for name in _DEFAULTS}
        kept = {name: value for name, value in stored.items() if name in _ALWAYS or value != _DEFAULTS[name]}
        return json.dumps(kept) + "\n"

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Record":
        """Read a stored line, ignoring unknown keys. A line that is no record raises ValueError or TypeError."""
        record = cls(**{name: value for name, value in stored.items() if name in _DEFAULTS})
        record.item, record.order = str(record.item), tuple(record.order)
        if record.logprobs is not None:
            record.logprobs = tuple(record.logprobs)
        if record.status not in _STATUSES:
            raise ValueError(f"unknown status {record.status!r}")
        if sorted(record.order) != list(range(len(record.order))):
            raise ValueError("the order must hold each option's number once")
        if record.choice not in (record.order if record.status == "ok" else (None,)):
            raise ValueError(f"choice {record.choice!r} does not fit status {record.status!r} and the order")
        if record.gold not in (None, "tie") and record.gold not in record.order:
            raise ValueError(f"gold {record.gold!r} is not an option")
        return record


_DEFAULTS = {field.name: field.default for field in fields(Record)}
_ALWAYS = frozenset({"item", "order", "choice", "gold", "status"})
