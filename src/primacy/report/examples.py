"""Samples of the records to show: items that flipped, and trials that gave no answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from primacy.report.text import one_line, option_names, shorten
from primacy.report.wording import STATUSES
from primacy.runs.records import Record
from primacy.runs.run import Run

MAX_FLIPPED = 12
MAX_ANSWERS = 6  # of one item
MAX_SLOTS = 8  # of one answer
MAX_FAILURES = 4  # of one status
TEXT_LENGTH = 400
OPTION_LENGTH = 140

_ANSWERED = ("ok", "tie")
T = TypeVar("T")


@dataclass(frozen=True)
class Pick:
    name: str
    slots: str  # where the option stood when it was picked; empty for a tie
    right: bool


@dataclass(frozen=True)
class Flipped:
    item: str
    text: str
    gold: str | None
    picks: list[Pick]
    more: int  # distinct answers beyond those in `picks`


@dataclass(frozen=True)
class Failure:
    item: str
    status: str
    text: str


def flipped_items(run: Run) -> tuple[list[Flipped], int]:
    """A sample of the items that got different answers in different orders, and how many did."""
    answered = [record for record in run.records if record.status in _ANSWERED and not record.shipped]
    flipped = _flipped_ids(answered)
    shown: dict[str, list[Record]] = {item: [] for item in _spread(flipped, MAX_FLIPPED)}
    for record in answered:
        if record.item in shown:
            shown[record.item].append(record)
    return [_describe(run, records) for records in shown.values()], len(flipped)


def failures(run: Run) -> tuple[list[Failure], int]:
    """A few different replies or errors for each way of failing, and how many trials failed."""
    failed = [record for record in run.records if record.status not in _ANSWERED]
    distinct: dict[str, dict[str, str]] = {status: {} for status in STATUSES}
    for record in failed:
        distinct[record.status].setdefault(record.error or record.reply or "", record.item)
    shown = [
        Failure(one_line(item, OPTION_LENGTH), STATUSES[status], shorten(text, TEXT_LENGTH))
        for status, texts in distinct.items()
        for text, item in _spread(list(texts.items()), MAX_FAILURES)
    ]
    return shown, len(failed)


def _flipped_ids(answered: list[Record]) -> list[str]:
    """With two orders and two answers among an item's trials, some pair of them differs in both."""
    first: dict[str, Record] = {}
    reordered, changed = set(), set()
    for record in answered:
        earliest = first.setdefault(record.item, record)
        if record.order != earliest.order:
            reordered.add(record.item)
        if record.choice != earliest.choice:
            changed.add(record.item)
    return [item for item in first if item in changed and item in reordered]


def _spread(things: Sequence[T], limit: int) -> list[T]:
    """Evenly spaced, since files are often grouped by label."""
    number = min(limit, len(things))
    return [things[index * len(things) // number] for index in range(number)]


def _describe(run: Run, records: list[Record]) -> Flipped:
    item, gold = records[0].item, records[0].gold
    names = option_names(run, item)

    def name(answer: int | str) -> str:
        return one_line(names[answer], OPTION_LENGTH) if isinstance(answer, int) else "a tie"

    slots: dict[int | str, set[int]] = {}
    for record in records:
        if record.choice is None:
            slots.setdefault("tie", set())
        else:
            slots.setdefault(record.choice, set()).add(record.order.index(record.choice) + 1)
    picks = [Pick(name(answer), _slots(sorted(seen)), answer == gold) for answer, seen in slots.items()]
    return Flipped(
        item=one_line(item, OPTION_LENGTH),
        text=shorten(run.items[item].text, TEXT_LENGTH),
        gold=None if gold is None else name(gold),
        picks=picks[:MAX_ANSWERS],
        more=len(picks[MAX_ANSWERS:]),
    )


def _slots(slots: list[int]) -> str:
    if not slots:
        return ""
    more = f" and {len(slots) - MAX_SLOTS} more" if len(slots) > MAX_SLOTS else ""
    return f"slot{'s' if len(slots) > 1 else ''} {', '.join(map(str, slots[:MAX_SLOTS]))}{more}"
