"""Read a run's stored replies again, with no call."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from primacy.design.templates import Prompter, spaced
from primacy.errors import InputError
from primacy.models.base import Answer
from primacy.models.replies import Reader, Rule
from primacy.runs.records import Record
from primacy.runs.run import Run


def reread(run: Run, rule: Rule) -> Run:
    """The run as the user's pattern or function reads it. A refusal and a failed call stay what they were."""
    if run.config.answer is None or not any(record.reply for record in run.records):
        raise InputError("--pattern reads an audit's written replies again, and this run holds none. Leave it out.")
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
