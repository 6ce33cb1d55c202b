"""An audit's tables, charts and examples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from primacy.experiments.audit import wording
from primacy.experiments.audit.figures import Judge, OrderAccuracy, Summary
from primacy.experiments.audit.wording import STATUSES
from primacy.render.text import (
    NAME_LENGTH,
    by_third,
    count,
    nats,
    one_line,
    p_value,
    percent,
    points,
    shorten,
)
from primacy.runs.records import Record, Run
from primacy.stats.estimates import Estimate

# A summary's figures as rows of text, each with its interval and sample size, for the terminal and the page alike.

MAX_CANDIDATES = 20  # the leaders; summary.json has them all


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    interval: str = ""
    sample: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    figures: list[Figure]


def tables(summary: Summary) -> dict[str, Table]:
    """The tables that have anything in them, in the order to show them."""
    every = {
        "slots": Table("Choices by slot", _thirds(summary) + _bias(summary)),
        "flips": Table("Flips", _flip_rate(summary) + _noise(summary)),
        "accuracy": Table("Accuracy", _accuracy(summary) + _accuracy_by_gold(summary)),
        "shipped": Table("Shipped order", _shipped(summary)),
        "judge": Table("Judge", _judge(summary, summary.judge) if summary.judge else []),
        "candidates": _candidates(summary, summary.judge) if summary.judge else Table("", []),
        "statuses": Table("Trials", _statuses(summary) + _reading(summary)),
    }
    return {name: table for name, table in every.items() if table.figures}


def key_figures(summary: Summary) -> list[Figure]:
    """The few figures to read first."""
    favoured = _thirds(summary)
    if summary.thirds and len(favoured) == 3:
        shares = [share.value for share in by_third(summary.thirds).values()]
        favoured = [favoured[shares.index(max(shares))]]
    return (
        (_noise(summary)[1:] if summary.is_noisy else _flip_rate(summary))
        + favoured
        + (_accuracy(summary) or _bias(summary))
    )[:4]


def skipped(summary: Summary) -> list[str]:
    return [f"Skipped {count(number, 'row')}: {reason}" for reason, number in summary.skipped.items()]


def _row(label: str, estimate: Estimate | None, sample: str, show: Callable[[float], str] = percent) -> list[Figure]:
    """The figure's row, or no row where it does not apply."""
    if estimate is None:
        return []
    return [Figure(label, show(estimate.value), f"{show(estimate.low)} to {show(estimate.high)}", sample)]


def _thirds(summary: Summary) -> list[Figure]:
    sample = count(summary.counts.choices, "choice")
    if first := wording.first_of_two(summary):
        return _row("First slot (fair: 50%)", first, sample)
    thirds = by_third(summary.thirds) if summary.thirds else {}
    return [row for name, share in thirds.items() for row in _row(f"{name.title()} third (fair: 33.3%)", share, sample)]


def _bias(summary: Summary) -> list[Figure]:
    sample = count(summary.counts.choices, "choice")
    rows = _row("SPEM, less its floor", summary.spem, sample, nats)
    if summary.spem:
        rows.append(Figure("SPEM, raw", nats(summary.spem.raw), sample=sample))
    if summary.p_value is not None:
        rows.append(Figure("p, if no slot is favoured", p_value(summary.p_value), sample=sample))
    return rows


def _flip_rate(summary: Summary) -> list[Figure]:
    return _row("Flip rate", summary.flip_rate, count(summary.counts.paired_items, "item"))


def _noise(summary: Summary) -> list[Figure]:
    sample = count(summary.counts.repeated_items, "item")
    return [
        *_row("Noise between repeats", summary.repeat_flip_rate, sample),
        *_row(
            "Flips beyond noise, in points",
            summary.excess_flip_rate if summary.is_noisy else None,
            sample,
            points,
        ),
    ]


def _accuracy(summary: Summary) -> list[Figure]:
    counts = summary.counts
    return [
        *_row("Agreement with gold" if summary.judge else "Accuracy", summary.accuracy, count(counts.graded, "trial")),
        *_row("Right in every order", summary.accuracy_every_order, count(counts.complete_items, "item")),
    ]


def _accuracy_by_gold(summary: Summary) -> list[Figure]:
    curve = summary.curve
    if wording.first_of_two(summary) and curve and curve.accuracy and curve.graded:
        slots = zip(("first", "second"), curve.accuracy, curve.graded, strict=True)
        return [row for name, right, n in slots for row in _row(f"Gold in the {name} slot", right, count(n, "trial"))]
    thirds = by_third(summary.accuracy_by_gold_third) if summary.accuracy_by_gold_third else {}
    sample = f"part of {summary.counts.graded:,}"
    return [row for name, right in thirds.items() for row in _row(f"Gold in the {name} third", right, sample)]


def _shipped(summary: Summary) -> list[Figure]:
    shipped = summary.shipped
    if shipped is None:
        return []
    sample = count(shipped.items, "item")
    return [
        *_row("Accuracy as shipped", shipped.accuracy, sample),
        *_row("Accuracy in the average order", shipped.average_accuracy, sample),
        *_row("Difference, in points", shipped.difference, sample, points),
    ]


def _judge(summary: Summary, judge: Judge) -> list[Figure]:
    counts = summary.counts
    return [
        *_row("First slot's win rate", judge.first_slot_win_rate, count(counts.choices, "choice")),
        *_row("Ties", judge.tie_rate, count(counts.answered, "trial")),
        *_row("Consistency", judge.consistency, count(counts.paired_items, "item")),
        *(row for graded in judge.by_order for row in _in_order(graded)),
    ]


def _in_order(graded: OrderAccuracy) -> list[Figure]:
    name = "original" if graded.order == (0, 1) else "swapped"
    return _row(f"Agreement, {name} order", graded.accuracy, count(graded.answered, "trial"))


def _candidates(summary: Summary, judge: Judge) -> Table:
    shown, title = judge.candidates, "Win rates"
    if len(shown) > MAX_CANDIDATES:
        title += f", best {MAX_CANDIDATES} of {len(shown):,}"
        shown = sorted(shown, key=lambda candidate: -candidate.corrected.value)[:MAX_CANDIDATES]
    sample = count(judge.items - judge.unanswered_items, "item")
    rows = []
    for candidate in shown:
        name = one_line(candidate.name, NAME_LENGTH)
        rows += _row(f"{name}, as shipped", candidate.as_shipped, count(judge.shipped_items, "item"))
        rows += _row(f"{name}, corrected", candidate.corrected, sample)
    return Table(title, rows + _row("Corrected lead, in points", judge.corrected_lead, sample, points))


def _reading(summary: Summary) -> list[Figure]:
    rows = _row("Would write its choice freely", summary.choice_probability, count(summary.items, "item"))
    if inferred := summary.reads.get("inferred"):
        total = sum(summary.reads.values())
        rows.append(
            Figure("Answer inferred, not stated", percent(inferred / total), sample=f"{inferred:,} of {total:,}")
        )
    return rows


def _statuses(summary: Summary) -> list[Figure]:
    total = sum(summary.statuses.values())
    return [
        Figure(label, percent(number / total), sample=f"{number:,} of {total:,}")
        for status, label in wording.STATUSES.items()
        if (number := summary.statuses.get(status))
    ]


# Samples of the records to show: items that flipped, and trials that gave no answer.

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
class FailedTrial:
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


def failures(run: Run) -> tuple[list[FailedTrial], int]:
    """A few different replies or errors for each way of failing, and how many trials failed."""
    failed = [record for record in run.records if record.status not in _ANSWERED]
    distinct: dict[str, dict[str, str]] = {status: {} for status in STATUSES}
    for record in failed:
        distinct[record.status].setdefault(record.error or record.reply or "", record.item)
    shown = [
        FailedTrial(one_line(item, OPTION_LENGTH), STATUSES[status], shorten(text, TEXT_LENGTH))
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


def trial_rows(run: Run) -> Iterator[dict[str, Any]]:
    """One row a trial, with options by name. Slots count from 1, as in the report; what does not apply is None."""
    for record in run.records:
        names = option_names(run, record.item)
        answer = "tie" if record.status == "tie" else record.choice
        choice, chosen_slot = _name_and_slot(answer, record, names)
        gold, gold_slot = _name_and_slot(record.gold, record, names)
        yield {
            "item": record.item,
            "text": run.items[record.item].text,
            "order": [names[option] for option in record.order],
            "choice": choice,
            "chosen_slot": chosen_slot,
            "gold": gold,
            "gold_slot": gold_slot,
            "correct": None if answer is None or record.gold is None else answer == record.gold,
            "status": record.status,
            "repeat": record.repeat,
            "shipped": record.shipped,
            "reply": record.reply,
        }


def _name_and_slot(option: int | str | None, record: Record, names: tuple[str, ...]) -> tuple[str | None, int | None]:
    if isinstance(option, int):
        return names[option], record.order.index(option) + 1
    return option, None


def option_names(run: Run, item: str) -> tuple[str, ...]:
    """What to call an item's options. A judge's are whole answers, so they go by their sources' names."""
    options = run.items[item].options
    candidates = run.config.candidates
    return candidates if candidates and len(candidates) == len(options) else options
