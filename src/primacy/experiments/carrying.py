"""Carry a plan of trials out in a run folder, asking only what it lacks."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from primacy.design.plan import Trial
from primacy.errors import ModelError
from primacy.report.progress import no_progress, progress_bar
from primacy.runs.config import RunConfig
from primacy.runs.depth_figures import Placed
from primacy.runs.execute import Answers, Execution
from primacy.runs.executors import IN_PROCESS, Executor, Job
from primacy.runs.folder import RunFolder
from primacy.runs.lifecycle import folder_for
from primacy.runs.records import Record
from primacy.runs.run import Run

log = logging.getLogger("primacy")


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
) -> Run:
    """The run must be open."""
    items, execution = {trial.item.id: trial.item for trial in trials}, Execution(folder, trials)
    config = folder.config()
    folder.write_items(items.values(), config)
    missing = execution.missing(shared=config.labels is not None)
    done = len(trials) - len(missing)
    log.info(f"{len(trials):,} trials in {folder.path}" + f", {done:,} done" * bool(done))
    if missing:
        try:
            execution.store(missing, answer(missing), progress_bar if progress else no_progress)
        finally:
            folder.observe(job.opened.observed() | job.observed)
    return Run(config=folder.config(), items=items, records=execution.finish())


def refuse_all_failed(records: Sequence[Record | Placed], folder: RunFolder) -> None:
    if all(record.status == "error" for record in records):
        raise ModelError(f"Every trial failed, the first with: {records[0].error}. They are in {folder.path}.")
