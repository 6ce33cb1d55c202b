"""Turn a log's trials, which give options by name, into items and records; or read a `trials.jsonl` of our own."""

import dataclasses
import functools
import string
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, get_args

import numpy as np
from pydantic import ValidationError

from primacy.data.items import Gold, Item
from primacy.data.rows import MAX_OPTIONS
from primacy.errors import InputError
from primacy.experiments.analyze.sources import (
    CACHED_ORDERS,
    LONGEST_CACHED,
    LoggedTrial,
    LogNotes,
    Pooling,
    Source,
    Values,
    quoted,
)
from primacy.runs.config import DESCRIPTIVE, RunConfig
from primacy.runs.folder import TRIALS
from primacy.runs.records import Record
from primacy.tasks.orders import Order
from primacy.tasks.prompt import Prompt, Read, Status
from primacy.tasks.replies import Reader

Names = tuple[str, ...]
_SHORT_LIST = 10  # searching so few options is quicker than building a dict of them
_NUMBERS = tuple(range(MAX_OPTIONS))  # for orders to share: Python makes a new object for each number over 256
NO_ROW: Mapping[str, object] = MappingProxyType({})  # one for all items: a dict each would cost 64 MB a million

_FIELDS = {field.name for field in dataclasses.fields(Record)}


class Importer:
    """Numbers options so that items with the same list, shown alike, get the same order: the statistics look for that.

    Ids, lists and orders are each stored once, however many trials have them.
    """

    def __init__(self, findings: LogNotes) -> None:
        self._findings = findings
        self._items: dict[str, Item] = {}
        self._records: list[Record] = []
        self._lists: dict[Names, Names] = {}
        self._orders: dict[Order, Order] = {}
        self._misread = 0

    def add(self, source: Source, trials: Iterable[LoggedTrial]) -> None:
        items, append = self._items, self._records.append
        number = functools.lru_cache(CACHED_ORDERS)(self._number)
        for line, name, shown, status, slot, gold, text, reply, lettered in trials:
            options, order = number(shown) if len(shown) <= LONGEST_CACHED else self._number(shown)
            read = None
            if lettered and reply is not None and slot is not None:
                slot, read = self._checked(reply, shown, slot)
            if isinstance(gold, int):
                gold = order[gold]
            item = items.get(name)
            if item is None:
                item = items[name] = Item(id=name, text=text, options=options, gold=gold, row=NO_ROW)
            elif item.options is not options or item.gold != gold or (text and text != item.text):
                try:
                    item = items[name] = _merged(item, options, gold, text)
                except ValueError as error:
                    raise source.error(line, error) from None
            choice = None if slot is None else order[slot]
            append(Record(item=item.id, order=order, choice=choice, gold=gold, status=status, reply=reply, read=read))

    def finish(self) -> tuple[dict[str, Item], list[Record], Names | None]:
        """The items, the records, and the options if every item has the same."""
        labels = next(iter(self._lists)) if len(self._lists) == 1 else None
        self._lists.clear()
        if labels is None:
            self._number_lone_lists_as_first_shown()
        for record in self._records:  # a gold may be given on only one of an item's rows
            if record.gold is None:
                record.gold = self._items[record.item].gold
        _count_repeats(self._records)
        if self._misread:
            self._findings.note(
                f"The tool misread {self._misread:,} replies. They count as the answer that they clearly give."
            )
        return self._items, self._records, labels

    def _checked(self, reply: str, shown: Names, slot: int) -> tuple[int, Read | None]:
        """A tool's filter may take the first letter that it meets, which makes a fair model look biased."""
        if len(shown) > len(string.ascii_uppercase):
            return slot, None
        letters = tuple(string.ascii_uppercase[: len(shown)])
        answer = Reader().read(reply, Prompt(text="", options=shown, answers=letters, kind="letter"))
        if answer.choice is None or answer.read == "inferred":
            return slot, "inferred"
        self._misread += answer.choice != slot
        return answer.choice, answer.read

    def _number(self, shown: Names) -> tuple[Names, Order]:
        options = self._findings.original or tuple(sorted(shown, key=_as_number if _are_numbers(shown) else None))
        order = _places(shown, options)
        return self._lists.setdefault(options, options), self._orders.setdefault(order, order)

    def _number_lone_lists_as_first_shown(self) -> None:
        uses = Counter(id(item.options) for item in self._items.values())
        lone = {name for name, item in self._items.items() if uses[id(item.options)] == 1}
        del uses
        firsts: dict[str, Order] = {}
        relative = functools.lru_cache(CACHED_ORDERS)(self._relative)
        for record in self._records:
            if record.item not in lone:
                continue
            first = firsts.setdefault(record.item, record.order)
            record.order = relative(record.order, first)
            record.choice = None if record.choice is None else first.index(record.choice)
            record.gold = _renumbered(record.gold, first)
        for name, first in firsts.items():
            item = self._items[name]
            options, gold = tuple([item.options[number] for number in first]), _renumbered(item.gold, first)
            self._items[name] = Item(id=name, text=item.text, options=options, gold=gold, row=NO_ROW)

    def _relative(self, order: Order, first: Order) -> Order:
        order = _places(order, first)
        return self._orders.setdefault(order, order)


def _count_repeats(records: list[Record]) -> None:
    """Number the records that repeat an item and an order, which must each be stored once.

    Sorting their addresses takes a fraction of the memory of a dict with a key for each record.
    """
    items = np.fromiter((id(record.item) for record in records), np.uint64, len(records))
    orders = np.fromiter((id(record.order) for record in records), np.uint64, len(records))
    ranked = np.lexsort((orders, items))  # stable, so repeats keep the log's order
    items, orders = items[ranked], orders[ranked]
    for at in np.flatnonzero((items[1:] == items[:-1]) & (orders[1:] == orders[:-1])):
        records[ranked[at + 1]].repeat = records[ranked[at]].repeat + 1


def _places(wanted: Sequence[Hashable], among: Sequence[Hashable]) -> Order:
    if len(among) <= _SHORT_LIST:
        return tuple(map(among.index, wanted))
    return tuple(map(dict(zip(among, _NUMBERS, strict=False)).__getitem__, wanted))


def _are_numbers(names: Names) -> bool:
    return names[0].isdecimal() and all(name.isdecimal() for name in names)


def _as_number(name: str) -> tuple[int, str]:
    return len(name), name


def _renumbered(gold: Gold, first: Order) -> Gold:
    return first.index(gold) if isinstance(gold, int) else gold


def _merged(item: Item, options: Names, gold: Gold, text: str) -> Item:
    """The item with what a later row adds to it. A row that contradicts it raises ValueError."""
    remedy = "If these are different items, give them different ids; if different runs, pick one with --where."
    if options != item.options:
        raise ValueError(
            f"item {item.id!r:.80} has other options than on an earlier row: "
            f"{quoted(sorted(set(options) ^ set(item.options)))} in only one of them. {remedy}"
        )
    if None not in (gold, item.gold) and gold != item.gold:
        here, before = (options[named] if isinstance(named, int) else named for named in (gold, item.gold))
        raise ValueError(
            f"item {item.id!r:.80} has the gold {here!r:.80}, but {before!r:.80} on an earlier row. "
            f"The gold names an option, not a slot, so it is the same in every order. {remedy}"
        )
    # A whole prompt has the same characters in every order.
    if text and item.text and text != item.text and Counter(text) != Counter(item.text):
        raise ValueError(f"item {item.id!r:.80} has the text {text!r:.60}, but another on an earlier row. {remedy}")
    if (gold is None or item.gold is not None) and (item.text or not text):
        return item
    return dataclasses.replace(item, gold=gold if item.gold is None else item.gold, text=item.text or text)


# A `trials.jsonl` of our own, with or without the rest of its run folder.


def is_trials_file(source: Source) -> bool:
    """Whether the first row is a record: options by number, and one of our statuses, in a file that a run wrote."""
    row = source.first_row()
    order = row.get("order")
    in_a_folder = isinstance(source.origin, Path) and source.origin.name == TRIALS
    return (
        ("showing" in row or "shipped" in row or (in_a_folder and row.keys() <= _FIELDS))
        and {"item", "choice"} <= row.keys()
        and isinstance(row.get("status"), str)
        and row["status"] in get_args(Status)
        and isinstance(order, list | tuple)
        and all(type(option) is int for option in order)
        and sorted(order) == list(range(len(order)))
    )


def config_beside(sources: Sequence[Source], findings: LogNotes) -> RunConfig | None:
    """The configuration of the audit that wrote the trials. Its design decides how the figures are computed."""
    first, *others = (_config(source, findings) for source in sources)
    identity = first and first.model_dump(exclude=set(DESCRIPTIVE))
    for source, config in zip(sources[1:], others, strict=True):
        if (config and config.model_dump(exclude=set(DESCRIPTIVE))) != identity:
            raise InputError(f"{source.name} and {sources[0].name} are from different runs. Analyse one at a time.")
    return first


def _config(source: Source, findings: LogNotes) -> RunConfig | None:
    path = source.origin.with_name("config.json") if isinstance(source.origin, Path) else None
    if path is None or not path.is_file():
        return None
    try:
        return RunConfig.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        findings.note("The config.json beside the trials could not be read as a run's configuration, and was ignored.")
        return None


def read_trials_file(
    sources: Sequence[Source], labels: tuple[str, ...] | None, findings: LogNotes
) -> tuple[dict[str, Item], list[Record]]:
    """Without labels, an option's name is its number."""
    items: dict[str, Item] = {}
    records: list[Record] = []
    orders: dict[Order, Order] = {}
    lists = {len(labels): labels} if labels else {}
    pooling = Pooling()
    for source in sources:
        for line, record in _records(source, findings, pooling):
            record.order = orders.setdefault(record.order, record.order)
            size = len(record.order)
            if size not in lists:
                if labels:
                    problem = f"the order has {size} options, but the config.json beside it has {len(labels)} labels."
                    raise source.error(line, f"{problem} Move the trials away from another run's configuration.")
                lists[size] = tuple(map(str, range(size)))
            item = items.get(record.item)
            if item is None:
                item = Item(id=record.item, text="", options=lists[size], gold=record.gold, row=NO_ROW)
                items[item.id] = item
            elif item.gold != record.gold or len(item.options) != size:
                problem = f"item {item.id!r:.80} has another gold or number of options than on an earlier row."
                raise source.error(line, f"{problem} Keep the trials of one run in a file.")
            record.item = item.id
            records.append(record)
        pooling.check(source, findings)
    return items, _less_retried(records)


def _records(source: Source, findings: LogNotes, pooling: Pooling) -> Iterator[tuple[int, Record]]:
    for line, values in dataclasses.replace(source, may_be_torn=True).rows():
        pooling.add(values)
        stored = _as_stored(values)
        if stored.get("status") not in ("ok", "tie") and stored.get("choice") is not None:
            findings.fallbacks["status"] += 1
            stored["choice"] = None
        try:
            record = Record.from_dict(stored)
            if len(record.order) < 2:
                raise ValueError("the order needs two options or more")
        except (TypeError, ValueError) as error:
            raise source.error(line, f"this is no trial of a run ({error!s:.200}). Mend or remove the line.") from None
        yield line, record


def _as_stored(values: Values) -> dict[str, Any]:
    """Undo what a trip through a data frame does: it fills gaps with None, and turns their columns into floats."""
    return {
        name: int(value) if type(value) is float and value.is_integer() else value
        for name, value in values.items()
        if value is not None or name == "choice"
    }


def _less_retried(records: list[Record]) -> list[Record]:
    """Drop a failed call where a resumed run asked the same trial again."""
    failed = {record.item for record in records if record.status == "error"}
    if not failed:
        return records
    last = {_trial(record): record for record in records if record.item in failed}
    return [record for record in records if record.status != "error" or last[_trial(record)] is record]


def _trial(record: Record) -> tuple[object, ...]:
    return record.item, record.order, record.showing, record.repeat, record.shipped
