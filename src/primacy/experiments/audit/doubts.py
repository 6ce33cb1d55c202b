"""What a verdict must survive: replies read by inference, trials with no answer, and orders drawn by others."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from primacy.errors import InputError
from primacy.experiments.audit.arrays import Arrays, is_drawn, to_arrays
from primacy.runs.records import Record, Run
from primacy.stats.bias import follows_slots, measure_bias
from primacy.stats.intervals import ALPHA, MOST_FAILED, Doubt, Interval, Verdict
from primacy.stats.slots import Picks, evenest_slots, failure_by_third
from primacy.stats.trials import MISSING
from primacy.tasks.prompt import Answer
from primacy.tasks.replies import Reader
from primacy.tasks.templates import Prompter, spaced

ORDER_ASSUMED = "order_assumed"  # observed of a log that does not hold its orders
_ANSWERED = ("ok", "tie")
_REMEDIES = {
    "unparsed": "Ask for the answer alone, or read the replies again with `primacy report --pattern`.",
    "cut_off": "Raise --max-tokens, or ask for the answer alone.",
    "refused": "See what the model refused, and reword the prompt or leave those items out.",
    "error": "Run the same command again with --out naming this folder: it asks only the failed trials.",
}


def doubts(run: Run, arrays: Arrays, verdict: Verdict) -> Iterator[Doubt]:
    """Why the test's verdict cannot stand."""
    drawn = [record for record in run.records if is_drawn(record, run.config)]
    read = [record for record in drawn if record.status in _ANSWERED]
    failed = [record for record in drawn if record.status not in _ANSWERED]
    if 2 * (contested := sum(record.contested for record in read)) > len(read):
        yield Doubt(
            kind="pattern",
            reason=f"the pattern matches several different answers in {contested:,} of {len(read):,} replies",
            remedy="Give one that matches only the answer: `primacy report --pattern` tries it with no call.",
        )
    if verdict != "biased" and run.config.observed.get(ORDER_ASSUMED):  # a wrong order can only hide a bias
        yield Doubt(
            kind="order",
            reason="no reply in the log confirms the orders, which were worked out from the tool's default seed",
            remedy="Log the judge's replies too.",
        )
    if verdict == "biased":
        sure = surely_read(run, read)
        if len(sure) < len(read) and run.config.settings.get("vary") == "tools" and not _biased(run, sure):
            yield Doubt(
                kind="inferred",
                reason=f"the bias does not show without the {len(read) - len(sure):,} replies that call several tools",
                remedy="Allow one call a reply, as --param parallel_tool_calls=false does for OpenAI.",
            )
        elif len(sure) < len(read) and not _biased(run, sure):
            yield Doubt(
                kind="inferred",
                reason=f"the bias does not show without the {len(read) - len(sure):,} replies that state no answer",
                remedy=_REMEDIES["unparsed"] if run.config.answer else "Ask for the answer alone.",
            )
        if run.config.design is None and not (run.config.labels or run.config.judge or _answers_move(read)):
            yield Doubt(
                kind="content",
                reason="some slots are picked more, but the same item's answer does not move towards them, so the "
                "log's orders may put better options there",
                remedy="Shuffle every showing of an item afresh, or run `primacy audit`.",
            )
    hides = verdict == "no_bias_found" and len(failed) > MOST_FAILED * len(drawn)
    if hides or (verdict == "biased" and failed and not _survives(run, arrays, read, failed)):
        statuses: list[str] = [record.status for record in failed]
        yield Doubt(
            kind="failures",
            reason=f"{len(failed):,} of the {len(drawn):,} trials tested gave no answer, and failures that depend on "
            f"the order could {'hide a bias' if hides else 'explain the lean in the rest'}",
            remedy=_REMEDIES[max(_REMEDIES, key=statuses.count)]
            if run.config.command != "analyze"
            else "Mend them in the tool that wrote the log.",
        )


def failure_bias(run: Run, arrays: Arrays) -> list[Interval] | None:
    """The share of trials that fail, by the third that the likely answer was in, where it clearly differs.

    That answer is the gold, or without one the item's answer in another order. With two options that says nothing,
    as the other order is always the reverse.
    """
    drawn = arrays.drawn
    if not (drawn.choice == MISSING).any():
        return None
    if (drawn.gold_slot[drawn.choice == MISSING] >= 0).any():
        return failure_by_third(drawn, drawn.gold_slot, arrays.shared)
    records = [record for record in run.records if is_drawn(record, run.config) and len(record.order) > 2]
    picked = defaultdict(list)
    for record in sorted((record for record in records if record.status == "ok"), key=_canonical):
        picked[record.item].append(record)

    def elsewhere(record: Record) -> int | None:
        others = (other.credited for other in picked[record.item] if other.order != record.order)
        return next((options[0] for options in others if len(options) == 1), None)

    def guess(record: Record) -> Record:
        choice = next(iter(record.credited), 0) if record.status == "ok" else None  # only that it answered matters
        return replace(record, choice=choice, gold=elsewhere(record), choices=None, label=None, target=None)

    guessed = to_arrays(list(map(guess, records)), run.config, run.items).drawn
    return failure_by_third(guessed, guessed.gold_slot, arrays.shared) if records else None


def _biased(run: Run, records: Sequence[Record]) -> bool:
    if not any(record.credited or record.scores for record in records):
        return False
    arrays = to_arrays(records, run.config, run.items)
    return measure_bias(Picks(arrays.picked, arrays.sharing), run.config.seed).p_value <= ALPHA


def _answers_move(records: Sequence[Record]) -> bool:
    by_item = defaultdict(list)
    for record in records:
        if record.choice is not None:
            by_item[record.item].append((record.order, record.choice))
    return follows_slots([by_item[item] for item in sorted(by_item)])


def _survives(run: Run, arrays: Arrays, read: list[Record], failed: list[Record]) -> bool:
    """Whether the test still rejects when every failed trial is given the pick that tells most against a bias.

    Nothing weaker is safe: a fair model that fails whenever it would pick the last slot looks just like a biased one
    that fails at random.
    """
    failed, rng = sorted(failed, key=_canonical), np.random.default_rng(0)
    picked, scored = arrays.picked, any(record.scores for record in read)
    for by_third in (False, True):
        filled = []
        for size in sorted({len(record.order) for record in failed}):
            own = [record for record in failed if len(record.order) == size]
            # A summary is many parts of one trial.
            counts = np.bincount(picked.slot[picked.options == size], minlength=size) * arrays.choices / len(picked)
            slots = rng.permutation(evenest_slots(counts, len(own), by_third=by_third)).tolist()
            filled += [_picking(record, slot, scored) for record, slot in zip(own, slots, strict=True)]
        if not _biased(run, read + filled):
            return False
    return True


def _picking(record: Record, slot: int, scored: bool) -> Record:
    choice = record.order[slot]
    scores = tuple(float(option == choice) for option in range(len(record.order))) if scored else None
    return replace(record, status="ok", choice=choice, scores=scores, target=None)


def _canonical(record: Record) -> tuple[object, ...]:
    """So that no figure depends on the order of the records."""
    return record.item, record.order, record.repeat, record.choice or 0


# Read a run's stored replies again, with no call.


def reread(run: Run, rule: Any) -> Run:
    """The run as the user's pattern or function reads it. A refusal and a failed call stay what they were."""
    if (
        run.config.answer is None
        or run.config.settings.keys() & {"task", "vary"}
        or not any(record.reply for record in run.records)
    ):
        raise InputError(
            "--pattern reads again only the written replies of a plain audit of a table, and this run holds none. "
            "For requests or another task, give --pattern to a new `primacy audit`."
        )
    reader = Reader(rule)
    read = _reading(run, reader)

    def again(record: Record) -> Record:
        if record.reply is None or record.status == "refused":
            return record
        answer = read(record)
        found = {name: getattr(answer, name) for name in ("status", "choice", "error", "read")}
        return replace(record, logprobs=None, contested=bool(answer.contested), **found)

    note = "The stored replies were read again by another rule. The records keep their first reading."
    changes = {"model": run.config.model | {"reader": reader.identity()}, "notes": (*run.config.notes, note)}
    return replace(run, config=run.config.model_copy(update=changes), records=list(map(again, run.records)))


def surely_read(run: Run, records: Sequence[Record]) -> list[Record]:
    """Those whose answer was given outright. A record of format 1 does not say, so its reply must bear it out."""
    by_default = run.config.answer is not None and run.config.model.get("reader") == Reader().identity()
    read = _reading(run, Reader())

    def is_sure(record: Record) -> bool:
        if record.read is None and by_default and record.reply is not None and record.logprobs is None:
            answer = read(record)
            return (answer.status, answer.choice) == (record.status, record.choice) and answer.read != "inferred"
        return record.read != "inferred" and not record.contested

    return list(filter(is_sure, records))


def _reading(run: Run, reader: Reader) -> Callable[[Record], Answer]:
    """A reader needs only the options and their marks, so the prompt has no text."""
    config = run.config
    shown_as = spaced(config.labels or ()) if config.spaced_labels else None
    prompter = Prompter("", answer=config.answer or "text", ties=config.ties_offered, shown_as=shown_as)
    return lambda record: reader.read(
        record.reply or "", prompter(run.items[record.item], record.order), truncated=record.status == "cut_off"
    )
