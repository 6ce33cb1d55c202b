"""`report`: compute a run's summary and page again."""

import logging
from pathlib import Path
from typing import Annotated

from primacy.errors import InputError
from primacy.experiments.audit.options import GateOptions
from primacy.experiments.compare import CompareGate
from primacy.experiments.kernel import Command, Experiment, Result
from primacy.experiments.table import TABLE
from primacy.models.options import Rule
from primacy.options import Flag, Options
from primacy.runs.folder import RunFolder

log = logging.getLogger("primacy")


class ReportOptions(Options):
    """Compute a run's summary and page again from its records. It needs no model, and the run may be unfinished."""

    arguments = ("folder",)
    folder: Annotated[Path, Flag("DIR", "A run's folder.", positional=True)]
    pattern: Annotated[Rule, Flag("REGEX", "Read an audit's stored replies again with this.")] = None
    export: Annotated[
        Path | None, Flag("FOLDER", "Write each chart as SVG and PDF, each table as CSV and LaTeX, and the method.")
    ] = None
    progress: bool = True  # it is too quick for a bar


def _report(options: ReportOptions) -> Result:
    folder = RunFolder(options.folder)
    name = folder.config().command
    row = TABLE.get(name.replace("-", " "))
    if not isinstance(experiment := row and row.load(), Experiment):
        raise InputError(f"{folder.path} holds only the records of `primacy {name:.40}`, which has no report.")
    if options.pattern is not None:
        if experiment.reread is None:
            raise InputError(
                f"--pattern is for an audit's replies, and {folder.path} holds another kind of run. Leave it out."
            )
        folder.run = experiment.reread(folder.read(), options.pattern)
    result = experiment.result(folder)
    result.failure = None  # the run's, and no failure to report it
    if options.export:
        log.info(f"Exported {len(result.export(options.export)):,} files to {options.export}")
    return result


COMMAND = Command(
    name="report", options=ReportOptions, call=_report, exports_rows=True, limits=(GateOptions, CompareGate)
)
report = COMMAND.function()
