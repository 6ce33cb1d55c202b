"""Which effects do many models show on many data sets, and can they be predicted?"""

import hashlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Unpack, cast, overload

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, with_config

from primacy.errors import InputError, ModelError, PrimacyError
from primacy.experiments.audit.run import run_audit
from primacy.experiments.setup import Trust, check_model, read_by, validated
from primacy.experiments.study.figures import NOT_RUN, CellCost, CellName, Grid, StoredCell
from primacy.experiments.study.grid import CellPlan, Study, read_study
from primacy.experiments.study.result import StudyResult, conclude_study
from primacy.experiments.summaries.run import run_summaries
from primacy.models.backends import Kept, kind_of
from primacy.models.redaction import Redactor, keys_in_environment
from primacy.runs.config import RunConfig, versions
from primacy.runs.dry_run import DryRun
from primacy.runs.executors import Executor, ExecutorSettings, Where, executing
from primacy.runs.files import write_model
from primacy.runs.folder import CELLS, STUDY, RunFolder
from primacy.runs.lifecycle import folder_for, folders_for, open_run
from primacy.runs.trials import Venue

log = logging.getLogger("primacy")

_RUN = {"audit": run_audit, "summaries": run_summaries}


@with_config(ConfigDict(extra="forbid"))
class StudySettings(ExecutorSettings, total=False):
    limit: int | None
    seed: int | None
    data_dir: str | Path | None
    device: str | None
    trust: Trust
    out: str | os.PathLike[str] | None
    progress: bool


class _Plan(BaseModel):
    limit: PositiveInt | None = None
    seed: NonNegativeInt | None = None
    data_dir: Path | None = None
    device: str | None = None
    out: Path | None = None
    progress: bool = True


@overload
def study(config: Any, *, dry_run: Literal[False] = False, **settings: Unpack[StudySettings]) -> StudyResult: ...
@overload
def study(config: Any, *, dry_run: Literal[True], **settings: Unpack[StudySettings]) -> list[CellCost]: ...
def study(config: Any, *, dry_run: bool = False, **settings: Unpack[StudySettings]) -> StudyResult | list[CellCost]:
    """Run a grid of models, data sets, prompts and edits, and compare the cells.

    `config` is a YAML, JSON or TOML file, or a dict, in which models and data may be any that `audit` takes. The
    keywords are the flags of `primacy study`:

    - `limit`, `seed`, `data_dir` and `device`, which hold for every cell
    - `trust`: the hosts, files of code and models with code of their own that a file may name
    - `executor`, `workers`, `worker_gpus`, `ray_address`, `out`, `progress`

    A cell that fails has an `error`, and the others go on; only when all fail is that raised. With `dry_run`, nothing
    is asked or written.
    """
    given: Mapping[str, Any] = validated(StudySettings, settings)
    wanted = validated(_Plan, given)
    read = read_study(config, wanted.model_dump(exclude={"out", "progress"}, exclude_none=True))
    for cell in read.cells if read.origin else ():
        check_model(cell.model, cell.settings, settings.get("trust"), str(config))
    with executing(validated(Where, given)) as executor, Kept().keeping():
        if dry_run:
            return list(map(_cost, read.cells))
        described = RunConfig(
            command="study", data=read.name, data_hash="", notes=tuple(read.notes), versions=versions()
        )
        may_change = any(kind_of(cell.model) != "local" or callable(cell.settings.get("reader")) for cell in read.cells)
        folder = folder_for(_named(read, described), wanted.out, may_change=may_change)
        inputs = [name for cell in read.cells for name in (cell.data, cell.model, *read_by(cell.settings))]
        with open_run(folder, described, [config, *inputs], may_change=may_change):
            cells = [cell.listed.model_copy(update={"error": NOT_RUN}) for cell in read.cells]
            write_model(folder.path / STUDY, Grid(cells=cells))
            taken: set[Path] = set()
            for number, cell in enumerate(read.cells):
                log.info(f"Cell {number + 1:,} of {len(cells):,}: {cell.listed.title}")
                cells[number] = _run(cell, folder, executor, wanted.progress, taken)
                write_model(folder.path / STUDY, Grid(cells=cells))
            result = conclude_study(folder)
    if all(cell.error for cell in cells):
        kind = InputError if cells[0].exit_status == InputError.exit_status else ModelError
        raise kind(f"Every cell failed, the first with: {cells[0].error}")
    return result


def _named(read: Study, config: RunConfig) -> RunConfig:
    """The folder goes by the file's path, and each cell's by its own configuration, so an edited file loses nothing."""
    functions = any(kind_of(cell.model) == "function" for cell in read.cells)
    origin = hashlib.sha256(os.fsencode(read.origin)).hexdigest()
    return config.model_copy(update={"data_hash": origin, "model": {"kind": "function" if functions else ""}})


def _run(cell: CellPlan, root: RunFolder, executor: Executor, progress: bool, taken: set[Path]) -> StoredCell:
    listed = cell.listed

    def place(config: RunConfig, out: Path | None) -> RunFolder:
        """Two cells that ask the same each get their own answers."""
        folders = folders_for(root.path / CELLS, config, (Path(listed.data).stem, Path(listed.model).name))
        folder = next(folder for folder in folders if folder.path not in taken)
        taken.add(folder.path)
        return folder

    try:
        settings, venue = cell.settings | {"progress": progress}, Venue(executor, place)
        folder = RunFolder(cast(Any, _RUN[listed.task](cell.data, cell.model, settings, venue, dry_run=False)).folder)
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
        planned = cast(DryRun, _RUN[cell.listed.task](cell.data, cell.model, cell.settings, Venue(), dry_run=True))
    except Exception as error:
        return CellCost(**names, error=_cause(error))
    return CellCost(**names, calls=planned.calls, prompt_tokens=planned.prompt_tokens)


def _cause(error: Exception) -> str:
    """Even a failure that we did not foresee must not stop the other cells."""
    text = str(error) if isinstance(error, PrimacyError) else f"{type(error).__name__}: {error}"
    return Redactor(keys_in_environment()).message(text)
