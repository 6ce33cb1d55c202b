"""Carry a plan of trials out in a run folder, asking only what it lacks."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from primacy.design.plan import Trial
from primacy.errors import ModelError
from primacy.models.unread import unreadable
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


def refuse_all_failed(records: Sequence[Record | Placed], folder: RunFolder) -> None:
    if all(record.status == "error" for record in records):
        raise ModelError(f"Every trial failed, the first with: {records[0].error}. They are in {folder.path}.")
    if not any(record.status in ("ok", "tie") for record in records):
        unread = [record for record in records if record.status != "error"]
        free_text = folder.config().command in ("depth", "summaries")
        raise unreadable(unread, f"All {len(unread):,} replies in {folder.path}", free_text=free_text)
