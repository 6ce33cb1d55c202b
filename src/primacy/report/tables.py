"""A summary's figures as rows of text, each with its interval and sample size, for the terminal and the page alike."""

from collections.abc import Callable
from dataclasses import dataclass

from primacy.report import wording
from primacy.report.text import one_line
from primacy.report.wording import count, percent
from primacy.runs.summary import Estimate, Judge, OrderAccuracy, Summary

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
        shares = [share.value for share in wording.by_third(summary.thirds).values()]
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
    thirds = wording.by_third(summary.thirds) if summary.thirds else {}
    return [row for name, share in thirds.items() for row in _row(f"{name.title()} third (fair: 33.3%)", share, sample)]


def _bias(summary: Summary) -> list[Figure]:
    sample = count(summary.counts.choices, "choice")
    rows = _row("SPEM, less its floor", summary.spem, sample, wording.nats)
    if summary.spem:
        rows.append(Figure("SPEM, raw", wording.nats(summary.spem.raw), sample=sample))
    if summary.p_value is not None:
        rows.append(Figure("p, if no slot is favoured", wording.p_value(summary.p_value), sample=sample))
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
            wording.points,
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
    thirds = wording.by_third(summary.accuracy_by_gold_third) if summary.accuracy_by_gold_third else {}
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
        *_row("Difference, in points", shipped.difference, sample, wording.points),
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
        name = one_line(candidate.name, wording.NAME_LENGTH)
        rows += _row(f"{name}, as shipped", candidate.as_shipped, count(judge.shipped_items, "item"))
        rows += _row(f"{name}, corrected", candidate.corrected, sample)
    return Table(title, rows + _row("Corrected lead, in points", judge.corrected_lead, sample, wording.points))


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
