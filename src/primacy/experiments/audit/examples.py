"""An audit's records as the user reads them: items that flipped, trials with no answer, and a row for each trial."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from primacy.experiments.audit.wording import STATUSES
from primacy.render.blocks import Cell, Example
from primacy.render.text import count, one_line, shorten
from primacy.runs.records import Record, Run

MAX_FLIPPED = 12
MAX_ANSWERS = 6  # of one item
MAX_SLOTS = 8  # of one answer
MAX_FAILURES = 4  # of one status
TEXT_LENGTH = 400
OPTION_LENGTH = 140
_ANSWERED = ("ok", "tie")
T = TypeVar("T")


def flipped_items(run: Run) -> tuple[dict[str, Example], int]:
    """A sample of the items that got different answers in different orders, by id, and how many did."""
    answered = [record for record in run.records if record.status in _ANSWERED and not record.shipped]
    flipped = _flipped_ids(answered)
    shown: dict[str, list[Record]] = {item: [] for item in _spread(flipped, MAX_FLIPPED)}
    for record in answered:
        if record.item in shown:
            shown[record.item].append(record)
    return {one_line(item, OPTION_LENGTH): _describe(run, records) for item, records in shown.items()}, len(flipped)


def failures(run: Run) -> tuple[list[Example], int]:
    """A few different replies or errors for each way of failing, and how many trials failed."""
    failed = [record for record in run.records if record.status not in _ANSWERED]
    distinct: dict[str, dict[str, str]] = {status: {} for status in STATUSES}
    for record in failed:
        distinct[record.status].setdefault(record.error or record.reply or "", record.item)
    shown = [
        Example(
            shorten(text, TEXT_LENGTH) if text.strip() else "No text was recorded.",
            f"Item {one_line(item, OPTION_LENGTH)} · {STATUSES[status].lower()}",
        )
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
        if record.answer != earliest.answer:
            changed.add(record.item)
    return [item for item in first if item in changed and item in reordered]


def _spread(things: Sequence[T], limit: int) -> list[T]:
    """Evenly spaced, since files are often grouped by label."""
    number = min(limit, len(things))
    return [things[index * len(things) // number] for index in range(number)]


def _describe(run: Run, records: list[Record]) -> Example:
    item, gold = records[0].item, records[0].gold
    names = option_names(run, item)

    def name(answer: int | str) -> str:
        return one_line(names[answer], OPTION_LENGTH) if isinstance(answer, int) else _tie(run)

    slots: dict[str, set[int]] = {}
    right = {_answer(run, record) for record in records if record.right}
    for record in records:
        slots.setdefault(_answer(run, record), set()).update(
            record.order.index(option) + 1 for option in record.credited
        )
    answers = [Cell(answer + " \u2713" * (answer in right), _slots(sorted(seen))) for answer, seen in slots.items()]
    if more := answers[MAX_ANSWERS:]:
        answers[MAX_ANSWERS:] = [Cell("", f"and {count(len(more), 'other answer')}")]
    label = f"Item {one_line(item, OPTION_LENGTH)}" + ("" if gold is None else f" · gold: {name(gold)}")
    return Example(shorten(run.items[item].text, TEXT_LENGTH), label, answers)


def _answer(run: Run, record: Record) -> str:
    if record.status == "tie":
        return _tie(run)
    names = option_names(run, record.item)
    return one_line(record.label or ", ".join(names[option] for option in record.credited) or "none", OPTION_LENGTH)


def _tie(run: Run) -> str:
    return "no tool" if run.config.settings.get("vary") == "tools" else "a tie"


def _slots(slots: list[int]) -> str:
    if not slots:
        return ""
    more = f" and {len(slots) - MAX_SLOTS} more" if len(slots) > MAX_SLOTS else ""
    return f"slot{'s' if len(slots) > 1 else ''} {', '.join(map(str, slots[:MAX_SLOTS]))}{more}"


def trial_rows(run: Run) -> Iterator[dict[str, Any]]:
    return (trial_row(run, record) for record in run.records)


def trial_row(run: Run, record: Record) -> dict[str, Any]:
    """Options go by name. Slots count from 1, as in the report; what does not apply is None."""
    names = option_names(run, record.item)
    answer = "tie" if record.status == "tie" else record.choice
    choice, chosen_slot = _name_and_slot(answer, record, names)
    gold, gold_slot = _name_and_slot(record.gold, record, names)
    return {
        "item": record.item,
        "text": run.items[record.item].text,
        "order": [names[option] for option in record.order],
        "choice": choice,
        "chosen_slot": chosen_slot,
        "gold": gold,
        "gold_slot": gold_slot,
        "correct": record.right,
        "status": record.status,
        "repeat": record.repeat,
        "shipped": record.shipped,
        "reply": record.reply,
    } | _task_columns(run, record, names)


def _task_columns(run: Run, record: Record, names: tuple[str, ...]) -> dict[str, Any]:
    """A few-shot or a free answer is a label. A selection or a ranking has a list, with each option's slot."""
    task, target = run.config.settings.get("task"), record.target
    if run.config.settings.get("vary") == "examples" or task == "answer":
        return {"choice": record.label, "gold": target, "chosen_slots": _slots_of(record)}
    if task not in ("select", "rank"):
        return {}
    gold = target if task == "rank" or target is None else [names[int(option)] for option in target]
    choices = None if record.choices is None else [names[option] for option in record.choices]
    return {"gold": gold, "choices": choices, "chosen_slots": _slots_of(record)}


def _slots_of(record: Record) -> list[int] | None:
    return None if record.choices is None else [record.order.index(option) + 1 for option in record.choices]


def _name_and_slot(option: int | str | None, record: Record, names: tuple[str, ...]) -> tuple[str | None, int | None]:
    if isinstance(option, int):
        return names[option], record.order.index(option) + 1
    return option, None


def option_names(run: Run, item: str) -> tuple[str, ...]:
    """What to call an item's options. A judge's are whole answers, so they go by their sources; passages, by rank."""
    options = run.items[item].options
    if run.config.settings.get("task") == "answer":
        return tuple(f"passage {rank}" for rank in range(1, len(options) + 1))
    candidates = run.config.candidates
    return candidates if candidates and len(candidates) == len(options) else options
