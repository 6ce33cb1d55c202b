"""A run as it is read back: all that a report needs, and no model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from primacy.data.items import Item
from primacy.runs.config import RunConfig
from primacy.runs.records import Record


@dataclass(frozen=True, kw_only=True)
class Run:
    config: RunConfig
    items: Mapping[str, Item]  # by id, with any cells that the template shows; from a log, the text may be empty
    records: Sequence[Record]
