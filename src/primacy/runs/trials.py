"""Make the trials that a run's folder lacks, storing each as its answer arrives."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import NamedTuple

from primacy.errors import InputError, ModelError
from primacy.experiments.depth.figures import DepthTrial
from primacy.models.base import Answers
from primacy.runs.config import RunConfig
from primacy.runs.executors import IN_PROCESS, Executor, Job
from primacy.runs.files import appending
from primacy.runs.folder import TRIALS, RunFolder
from primacy.runs.lifecycle import folder_for
from primacy.runs.progress import no_progress, progress_bar
from primacy.runs.records import Key, Record, Run
from primacy.runs.unread import unreadable
from primacy.tasks.orders import Trial, in_asking_order
from primacy.tasks.prompt import Answer

log = logging.getLogger("primacy")

# Make the trials that a run folder still lacks, storing each as its answer arrives.

Progress = Callable[[int, int], AbstractContextManager[Callable[[], None]]]
"""Given the trials done and the total, a context with the function to call after each further one."""


class Execution:
    """A plan against the records that a locked folder holds."""

    def __init__(self, folder: RunFolder, trials: Sequence[Trial]) -> None:
        self._folder, self._trials = folder, list[Trial]()
        self._records = {record.key: record for record in folder.records()}
        self.extend(trials)

    def extend(self, trials: Sequence[Trial]) -> None:
        self._trials += trials
        for trial in trials:
            if (record := self._records.get(key_of(trial))) and record.order != trial.order:
                raise InputError(
                    f"{self._folder.path} shows item {record.item} in another order than its seed now draws, so it "
                    "cannot be resumed. `primacy report` still reads it; choose another folder with --out."
                )

    def records(self) -> list[Record]:
        return [self._records[key_of(trial)] for trial in self._trials]

    def missing(self, trials: Sequence[Trial], *, shared: bool) -> list[Trial]:
        """Trials never made, then those that ended in an error, which might fail again. Any reply stands."""
        stored = [(trial, self._records.get(key_of(trial))) for trial in trials]
        untried = [trial for trial, record in stored if record is None]
        failed = [trial for trial, record in stored if record and record.status == "error"]
        return in_asking_order(untried, shared=shared) + in_asking_order(failed, shared=shared)

    def store(self, trials: Sequence[Trial], answers: Answers, progress: Progress) -> None:
        """Record answers, which go by their index among `trials`, as they come."""
        self._folder.write_records(self._records.values())  # less a line that a kill cut short
        done = len(self._trials) - len(trials)
        with (
            appending(self._folder.path / TRIALS) as append,
            progress(done, len(self._trials)) as advance,
            closing(answers),
        ):
            for index, answer in answers:
                self._folder.check_served(answer)
                record = self._records[key_of(trials[index])] = record_of(trials[index], answer)
                append(record.to_line())
                advance()

    def finish(self) -> list[Record]:
        """The plan's records. The file is left in the plan's order, however often the run was broken off."""
        planned = [self._records.pop(key_of(trial)) for trial in self._trials]
        self._folder.write_records([*planned, *self._records.values()])
        return planned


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


# Carry a plan of trials out in a run folder, asking only what it lacks.


class Venue(NamedTuple):
    """Who answers a run's prompts, and where it is stored."""

    executor: Executor = IN_PROCESS
    folder: Callable[[RunConfig, Path | None], RunFolder] = folder_for


def carry_out(
    folder: RunFolder,
    trials: Sequence[Trial],
    job: Job,
    answer: Callable[[Sequence[Trial]], Answers],
    *,
    progress: bool,
    further: Callable[[Sequence[Record]], Sequence[Trial]] = lambda records: (),
) -> Run:
    """The run must be open. `further` gives any trials that the plan's answers call for."""
    config = folder.config()
    items, execution = {trial.item.id: trial.item for trial in trials}, Execution(folder, trials)
    folder.write_items(items.values(), config)

    def ask(missing: Sequence[Trial]) -> None:
        if missing:
            try:
                execution.store(missing, answer(missing), progress_bar if progress else no_progress)
            finally:
                folder.observe(job.opened.observed() | job.observed)

    missing = execution.missing(trials, shared=config.labels is not None)
    done = len(trials) - len(missing)
    log.info(f"{len(trials):,} trials in {folder.path}" + f", {done:,} done" * bool(done))
    ask(missing)
    if more := further(execution.records()):
        log.info(f"Answers vary between repeats, so {len(more):,} more trials are repeated to tell noise from order.")
        execution.extend(more)
        folder.write_config(folder.config().model_copy(update={"planned": len(trials) + len(more)}))
        ask(execution.missing(more, shared=config.labels is not None))
    return Run(config=folder.config(), items=items, records=execution.finish())


def refuse_all_failed(records: Sequence[Record | DepthTrial], folder: RunFolder) -> None:
    if all(record.status == "error" for record in records):
        raise ModelError(f"Every trial failed, the first with: {records[0].error}. They are in {folder.path}.")
    if not any(record.status in ("ok", "tie") for record in records):
        unread = [record for record in records if record.status != "error"]
        free_text = folder.config().command in ("depth", "summaries")
        raise unreadable(unread, f"All {len(unread):,} replies in {folder.path}", free_text=free_text)
