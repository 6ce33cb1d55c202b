"""A record: one trial and its answer, stored as one line of `trials.jsonl`."""

import json
import operator
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from json.encoder import encode_basestring_ascii as json_text
from typing import Any, get_args

from primacy.data.items import REQUEST, Gold, Item, Target
from primacy.runs.config import RunConfig
from primacy.tasks.orders import Order, compact
from primacy.tasks.prompt import Read, Status
from primacy.tasks.sandbox import Sandboxed
from primacy.tasks.templates import OF_THE_LIST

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
    scores: tuple[float, ...] | None = None  # for a summary, by option: each article's BERTScore
    truncated: bool = False  # a summary or a free answer reached the limit on its length
    read: Read | None = None
    contested: bool = False  # the user's pattern matched several times, and named different options
    probability: float | None = None  # that a local model, left free, would write its choice
    choices: tuple[int, ...] | None = None  # the options selected, or ranked; or the examples that carry the label
    label: str | None = None  # the answer to a few-shot prompt, or one from passages: alike for replies that agree
    target: Target = None  # the gold, where that is no one option

    @property
    def answer(self) -> Hashable:
        """What must differ between two answered trials for a flip. None is a tie."""
        return self.label if self.label is not None else self.choices if self.choice is None else self.choice

    @property
    def credited(self) -> tuple[int, ...]:
        """The options that share this trial's one choice."""
        return (self.choices or ()) if self.choice is None else (self.choice,)

    @property
    def right(self) -> bool | None:
        """Of a ranking, whether it begins with one of the best. None without an answer or a gold."""
        if self.status not in ("ok", "tie") or (self.gold is None and self.target is None):
            return None
        if self.target is None:
            return self.gold == ("tie" if self.status == "tie" else self.choice)
        if isinstance(self.target, tuple) and self.choice is not None:
            return self.choice < len(self.target) and self.target[self.choice] == max(self.target)
        return self.answer == self.target

    @property
    def key(self) -> Key:
        """Which trial of an audit's plan this is."""
        return self.item, self.showing, self.repeat

    def to_line(self) -> str:
        """The line to store, less the optional keys that hold their default."""
        return f'{{"item": {json_text(self.item)}, "order": {_order_text(self.order)}, {_rest_text(_rest(self))}\n'

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Record":
        """Read a stored line, ignoring unknown keys. A line that is no record raises ValueError or TypeError."""
        record = cls(**{name: value for name, value in stored.items() if name in _DEFAULTS})
        record.item, record.order = str(record.item), tuple(record.order)
        if record.logprobs is not None:
            record.logprobs = tuple(record.logprobs)
        if record.scores is not None:
            record.scores = tuple(float(score) for score, _ in zip(record.scores, record.order, strict=True))
        if record.status not in _STATUSES:
            raise ValueError(f"unknown status {record.status!r}")
        if sorted(record.order) != list(range(len(record.order))):
            raise ValueError("the order must hold each option's number once")
        record.order = compact(record.order)
        if isinstance(record.target, list):
            record.target = tuple(record.target)
        if record.choices is not None:
            record.choices = tuple(record.choices)
            if not set(record.choices) <= set(record.order):
                raise ValueError(f"choices {record.choices!r:.60} are not all options")
        elif record.choice not in (record.order if record.status == "ok" else (None,)):
            raise ValueError(f"choice {record.choice!r} does not fit status {record.status!r} and the order")
        if record.gold not in (None, "tie") and record.gold not in record.order:
            raise ValueError(f"gold {record.gold!r} is not an option")
        return record


_DEFAULTS = {field.name: field.default for field in fields(Record)}
_REST = tuple(_DEFAULTS)[2:]
_rest = operator.attrgetter(*_REST)


# A large log repeats a few orders and outcomes, and encoding them is a third of the time that it takes to analyse.
@lru_cache(maxsize=1024)
def _order_text(order: Order) -> str:
    return json.dumps(order)


@lru_cache(maxsize=8192)
def _rest_text(values: tuple[object, ...]) -> str:
    """The keys after the order, and the closing brace."""
    pairs = zip(_REST, values, strict=True)
    kept = {name: value for name, value in pairs if name in ("choice", "gold", "status") or value != _DEFAULTS[name]}
    return json.dumps(kept)[1:]


@dataclass(frozen=True, kw_only=True)
class Run:
    config: RunConfig
    items: Mapping[str, Item]  # by id, with any cells that the template shows; from a log, the text may be empty
    records: Sequence[Record]


def shown_cells(item: Item, names: frozenset[str]) -> dict[str, str]:
    """The item's cells, besides its text and options, that a template with these names can show."""
    return {name: str(cell) for name, cell in item.row.items() if "row" in names or name in names - {"text"}}


def names_in(config: RunConfig) -> frozenset[str]:
    """What a prompt takes from an item besides its options. Another tool's log shows only a text."""
    if config.template is None:
        return frozenset({REQUEST if "api" in config.settings else "text"})
    return frozenset(Sandboxed(config.template).names) - OF_THE_LIST
