"""Read a `trials.jsonl` of our own as a log: with or without the rest of its run folder."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from primacy.data.items import Item
from primacy.data.logs.pooling import Pooling
from primacy.data.logs.source import Source, Values
from primacy.data.logs.trial import Findings
from primacy.design.orders import Order
from primacy.errors import InputError
from primacy.models.base import Status
from primacy.runs.config import DESCRIPTIVE, RunConfig
from primacy.runs.folder import TRIALS
from primacy.runs.imported import NO_ROW
from primacy.runs.records import Record

_FIELDS = {field.name for field in dataclasses.fields(Record)}


def is_own(source: Source) -> bool:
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


def config_beside(sources: Sequence[Source], findings: Findings) -> RunConfig | None:
    """The configuration of the audit that wrote the trials. Its design decides how the figures are computed."""
    first, *others = (_config(source, findings) for source in sources)
    identity = first and first.model_dump(exclude=set(DESCRIPTIVE))
    for source, config in zip(sources[1:], others, strict=True):
        if (config and config.model_dump(exclude=set(DESCRIPTIVE))) != identity:
            raise InputError(f"{source.name} and {sources[0].name} are from different runs. Analyse one at a time.")
    return first


def _config(source: Source, findings: Findings) -> RunConfig | None:
    path = source.origin.with_name("config.json") if isinstance(source.origin, Path) else None
    if path is None or not path.is_file():
        return None
    try:
        return RunConfig.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        findings.note("The config.json beside the trials could not be read as a run's configuration, and was ignored.")
        return None


def read_own(
    sources: Sequence[Source], labels: tuple[str, ...] | None, findings: Findings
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


def _records(source: Source, findings: Findings, pooling: Pooling) -> Iterator[tuple[int, Record]]:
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
