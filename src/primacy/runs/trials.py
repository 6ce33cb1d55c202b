"""Make the trials that a run's folder lacks, storing each as its answer arrives."""

import logging
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import JsonValue

from primacy.errors import InputError
from primacy.models.base import Answers, Model
from primacy.runs.folder import TRIALS, RunFolder
from primacy.runs.journal import Journal, JournalFormat, Progress
from primacy.runs.records import Key, Record, Run
from primacy.tasks.orders import Trial, in_asking_order
from primacy.tasks.prompt import Answer, Prompt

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
) -> Run:
    """The run must be open. `further` gives any trials that the plan's answers call for."""
    config, items = folder.config(), {trial.item.id: trial.item for trial in trials}

    def make(missing: list[Trial]) -> Generator[Record, None, None]:
        try:
            with closing(answer(missing)) as answers:
                for index, given in answers:
                    folder.check_served(given)
                    yield record_of(missing[index], given)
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
            folder.write_config(folder.config().model_copy(update={"planned": len(trials) + len(more)}))
            records += complete(more)
    return Run(config=folder.config(), items=items, records=records)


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


def record_of(trial: Trial, answer: Answer) -> Record:
    return Record(
        item=trial.item.id,
        order=trial.order,
        choice=answer.choice,
        gold=trial.item.gold,
        status=answer.status,
        logprobs=answer.logprobs,
        showing=trial.showing,
        repeat=trial.repeat,
        square=trial.square,
        shipped=trial.showing is None,
        reply=answer.reply,
        error=answer.error,
        tokens=answer.tokens,
        scores=answer.scores,
        truncated=bool(answer.truncated),
        read=answer.read,
        contested=bool(answer.contested),
        probability=answer.probability,
    )
