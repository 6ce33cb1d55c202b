"""Make the trials that a run's folder lacks, storing each as its answer arrives."""

import logging
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

from pydantic import JsonValue

from primacy.data.items import Item
from primacy.errors import InputError, ModelError
from primacy.models.base import Answers, Model
from primacy.runs.folder import TRIALS, RunFolder
from primacy.runs.journal import Journal, JournalFormat, Progress
from primacy.runs.records import Key, Record, Run
from primacy.tasks.orders import Trial, in_asking_order
from primacy.tasks.prompt import Answer, Prompt, Status
from primacy.tasks.task import Outcome, Task

log = logging.getLogger("primacy")

Prompting = Callable[[Trial], Prompt]
TRIAL_LINES = JournalFormat(
    name=TRIALS,
    parse=Record.from_dict,
    key=lambda record: record.key,
    line=Record.to_line,
    failed=lambda record: record.status == "error",
)


@dataclass(frozen=True)
class Job:
    """A model as it was opened here, and what a worker needs to open the same."""

    opened: Model
    model: Any = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    observed: dict[str, JsonValue] = field(default_factory=dict)  # by the workers


def complete_trials(
    folder: RunFolder,
    trials: Sequence[Trial],
    job: Job,
    answer: Callable[[Sequence[Trial]], Answers],
    progress: Progress,
    further: Callable[[Sequence[Record]], Sequence[Trial]] = lambda records: (),
    task: Task | None = None,
) -> Run:
    """The run must be open. `further` gives any trials that the plan's answers call for."""
    config, items = folder.config(), {trial.item.id: trial.item for trial in trials}
    provisional = task and task.provisional()

    def make(missing: list[Trial]) -> Generator[Record, None, None]:
        try:
            with closing(answer(missing)) as answers:
                for index, given in answers:
                    folder.check_served(given)
                    yield record_of(missing[index], given, provisional)
        finally:
            folder.observe(job.opened.observed() | job.observed)

    def complete(planned: Sequence[Trial]) -> list[Record]:
        plan = {key_of(trial): trial for trial in planned}
        return journal.complete(plan, make, progress, partial(in_asking_order, shared=config.labels is not None))

    with Journal(TRIAL_LINES).stored_in(folder) as journal:
        _check_orders(folder, trials, journal)
        folder.write_items(items.values(), config)
        done = sum(key_of(trial) in journal.done for trial in trials)
        log.info(f"{len(trials):,} trials in {folder.path}" + f", {done:,} done" * bool(done))
        records = complete(trials)
        if more := further(records):
            log.info(
                f"Answers vary between repeats, so {len(more):,} more trials are repeated to tell noise from order."
            )
            planned = max(config.planned or 0, len(trials) + len(more))
            folder.write_config(folder.config().model_copy(update={"planned": planned}))
            records += complete(more)
    job.opened.rest()  # the summary and the charts need the room
    if task and task.free_text:
        records = _graded(folder, records, items, task)
    return Run(config=folder.config(), items=items, records=records)


def _graded(folder: RunFolder, records: list[Record], items: Mapping[str, Item], task: Task) -> list[Record]:
    """Free answers are compared once all are stored, the shortest first, so that it cannot matter which came first."""

    def graded(record: Record) -> Record:
        if record.reply is None or record.status in ("error", "refused"):
            return record
        item, answer = items[record.item], Answer(status="cut_off" if record.truncated else "ok", reply=record.reply)
        return replace(record, **task.outcome(item, answer)._asdict(), gold=item.gold, target=item.target)

    ordered = sorted(records, key=lambda record: (record.item, len(record.reply or ""), record.reply or ""))
    final = {record.key: graded(record) for record in ordered}
    if any(final[record.key] != record for record in records):
        folder.write_records(final.get(record.key, record) for record in folder.records())
    return [final[record.key] for record in records]


def _check_orders(folder: RunFolder, trials: Sequence[Trial], journal: Journal[Record]) -> None:
    for trial in trials:
        record = journal.done.get(key_of(trial)) or journal.failed.get(key_of(trial))
        if record and record.order != trial.order:
            raise InputError(
                f"{folder.path} shows item {record.item} in another order than its seed now draws, so it "
                "cannot be resumed. `primacy report` still reads it; choose another folder with --out."
            )


def key_of(trial: Trial) -> Key:
    return trial.item.id, trial.showing, trial.repeat


def record_of(trial: Trial, answer: Answer, task: Task | None = None) -> Record:
    outcome = task.outcome(trial.item, answer) if task else Outcome(answer.status, answer.choice, read=answer.read)
    return Record(
        **outcome._asdict(),
        target=trial.item.target,
        item=trial.item.id,
        order=trial.order,
        gold=trial.item.gold,
        logprobs=None if outcome.label else answer.logprobs,
        showing=trial.showing,
        repeat=trial.repeat,
        square=trial.square,
        shipped=trial.showing is None or trial.showing < 0,
        reply=answer.reply,
        error=answer.error,
        tokens=answer.tokens,
        scores=answer.scores,
        truncated=bool(answer.truncated or (task and task.free_text and answer.status == "cut_off")),
        contested=bool(answer.contested),
        probability=answer.probability,
    )


# Stop paying for replies that cannot be read.

CHECKS = {20: 1, 100: 10}  # of the first so many replies, how many must have been read
SAMPLES, SAMPLE_LENGTH = 3, 300
_REMEDIES = {
    "unparsed": "Ask for the answer alone, or give a --pattern that finds it, such as 'Answer: (.+)'. If the list is "
    "passages to answer from, give --task answer. "
    "`primacy report DIR --pattern REGEX` tries one on the stored replies of a plain audit of a table, with no call.",
    "cut_off": "They ended before giving an answer. Raise --max-tokens, or ask for the answer alone.",
    "refused": "The model refused. Reword the prompt, or use another model.",
}
_FOR_FREE_TEXT = "Reword the prompt with --template, or use another model."


class Replied(Protocol):
    @property
    def status(self) -> Status: ...
    @property
    def reply(self) -> str | None: ...
    @property
    def error(self) -> str | None: ...


class Watch:
    """Raises once the first replies show that few will be read. A failed call is no reply."""

    def __init__(self, *, free_text: bool = False) -> None:
        self._unread, self._replies, self._free_text = list[Answer](), 0, free_text

    def see(self, answer: Answer) -> None:
        if answer.status == "error" or self._replies > max(CHECKS):
            return
        self._replies += 1
        self._unread += [answer] if answer.status in _REMEDIES else []
        if self._replies - len(self._unread) < CHECKS.get(self._replies, 0):
            which = f"{len(self._unread)} of the first {self._replies} replies"
            raise unreadable(self._unread, which, free_text=self._free_text)


def watch(
    answers: Generator[tuple[int, Answer], None, None], *, free_text: bool = False
) -> Generator[tuple[int, Answer], None, None]:
    """Pass answers on under a `Watch`."""
    seen = Watch(free_text=free_text)
    with closing(answers):
        for index, answer in answers:
            yield index, answer
            seen.see(answer)


def refuse_all_failed(records: Sequence[Replied], where: object, *, free_text: bool = False) -> None:
    if all(record.status == "error" for record in records):
        raise ModelError(f"Every trial failed, the first with: {records[0].error}. They are in {where}.")
    if not any(record.status in ("ok", "tie") for record in records):
        unread = [record for record in records if record.status != "error"]
        raise unreadable(unread, f"All {len(unread):,} replies in {where}", free_text=free_text)


def unreadable(unread: Sequence[Replied], which: str, *, free_text: bool = False) -> ModelError:
    texts = list(dict.fromkeys(answer.reply or "" for answer in unread))[:SAMPLES]
    shown = "".join(f"\n  {_shortened(text)!r}" for text in texts)
    status, _ = Counter(answer.status for answer in unread).most_common(1)[0]
    remedy = _FOR_FREE_TEXT if free_text and status == "unparsed" else _REMEDIES[status]
    return ModelError(f"{which} gave no answer that could be read. For example:{shown}\n{remedy}")


def _shortened(text: str) -> str:
    half = SAMPLE_LENGTH // 2
    return text if len(text) <= SAMPLE_LENGTH else f"{text[:half]} [...] {text[-half:]}"
