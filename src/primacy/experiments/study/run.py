"""Which effects do many models show on many data sets, and can they be predicted?"""

import hashlib
import logging
import os
from pathlib import Path

from primacy.errors import InputError, ModelError, PrimacyError
from primacy.experiments.kernel import Listing, Runner
from primacy.experiments.study.grid import TASKS, CellPlan, Study, read_study
from primacy.experiments.study.options import CellOverrides, StudyOptions
from primacy.experiments.study.summary import CellCost, CellName, Grid, StoredCell
from primacy.models.backends import Kept, backend_of
from primacy.models.redaction import Redactor, keys_in_environment
from primacy.models.trust import check_model
from primacy.runs.config import RunConfig, versions
from primacy.runs.executors import Executor
from primacy.runs.files import write_model
from primacy.runs.folder import CELLS, NOT_RUN, STUDY, RunFolder
from primacy.runs.lifecycle import folder_for, folders_for

log = logging.getLogger("primacy")


def run_study(options: StudyOptions, runner: Runner) -> Listing[CellCost] | None:
    study = read_study(options.config, options.model_dump(include=set(CellOverrides.model_fields), exclude_none=True))
    for cell in study.cells if study.origin else ():
        check_model(cell.model, cell.settings, options.trust, str(options.config))
    with Kept().keeping():
        if options.dry_run:
            return _costs(list(map(_cost, study.cells)))
        config = RunConfig(
            command="study", data=study.name, data_hash="", notes=tuple(study.notes), versions=versions()
        )
        may_change = any(
            not backend_of(cell.model).deterministic or callable(cell.settings.get("reader")) for cell in study.cells
        )
        folder = folder_for(_named(study, config), options.out, may_change=may_change)
        inputs = [name for cell in study.cells for name in cell.options().inputs()]
        with runner.open(config, folder, inputs=inputs, may_change=may_change):
            cells = [cell.listed.model_copy(update={"error": NOT_RUN}) for cell in study.cells]
            write_model(folder.path / STUDY, Grid(cells=cells))
            taken: set[Path] = set()
            for number, cell in enumerate(study.cells):
                log.info(f"Cell {number + 1:,} of {len(cells):,}: {cell.listed.title}")
                cells[number] = _run(cell, folder, runner.executor, options.progress, taken)
                write_model(folder.path / STUDY, Grid(cells=cells))
    if all(cell.error for cell in cells):
        kind = InputError if cells[0].exit_status == InputError.exit_status else ModelError
        raise kind(f"Every cell failed, the first with: {cells[0].error}")
    return None


def _named(study: Study, config: RunConfig) -> RunConfig:
    """The folder goes by the file's path, and each cell's by its own configuration, so an edited file loses nothing."""
    in_code = any(
        not (backend.deterministic or backend.service) for backend in (backend_of(cell.model) for cell in study.cells)
    )
    origin = hashlib.sha256(os.fsencode(study.origin)).hexdigest()
    return config.model_copy(update={"data_hash": origin, "model": {"kind": "function" if in_code else ""}})


def _run(cell: CellPlan, root: RunFolder, executor: Executor, progress: bool, taken: set[Path]) -> StoredCell:
    listed = cell.listed

    def place(config: RunConfig) -> RunFolder:
        """Two cells that ask the same each get their own answers."""
        folders = folders_for(root.path / CELLS, config, (Path(listed.data).stem, Path(listed.model).name))
        folder = next(folder for folder in folders if folder.path not in taken)
        taken.add(folder.path)
        return folder

    try:
        folder = RunFolder(
            TASKS[listed.task].start(cell.options(progress=progress), place=place, executor=executor).folder
        )
    except Exception as error:
        log.warning(f"{listed.title} failed: {(cause := _cause(error))}")
        status = (error if isinstance(error, PrimacyError) else ModelError).exit_status
        return listed.model_copy(update={"error": cause, "exit_status": status})
    observed = folder.config().observed
    found = {name: getattr(listed, name) or observed.get(name) for name in ("family", "parameters")}
    return listed.model_copy(update=found | {"folder": folder.path.name})


def _cost(cell: CellPlan) -> CellCost:
    names = dict(CellName(**dict(cell.listed)))
    try:
        planned = TASKS[cell.listed.task].start(cell.options(dry_run=True))
    except Exception as error:
        return CellCost(**names, error=_cause(error))
    return CellCost(**names, calls=planned.calls, prompt_tokens=planned.prompt_tokens)


def _costs(costs: list[CellCost]) -> Listing[CellCost]:
    def cost(calls: int, tokens: int) -> str:
        return f"{calls:,} calls, about {tokens:,} prompt tokens"

    lines = [f"{cell.title}: {cell.error or cost(cell.calls, cell.prompt_tokens)}" for cell in costs]
    lines.append(f"In all: {cost(sum(cell.calls for cell in costs), sum(cell.prompt_tokens for cell in costs))}")
    failing = sum(bool(cell.error) for cell in costs)
    failure = (
        InputError(f"{failing:,} of {len(costs):,} cells would fail. Each gives its cause above.") if failing else None
    )
    return Listing(
        costs, text="\n".join(lines), stored={"cells": [cell.model_dump() for cell in costs]}, failure=failure
    )


def _cause(error: Exception) -> str:
    """Even a failure that we did not foresee must not stop the other cells."""
    text = str(error) if isinstance(error, PrimacyError) else f"{type(error).__name__}: {error}"
    return Redactor(keys_in_environment()).message(text)
