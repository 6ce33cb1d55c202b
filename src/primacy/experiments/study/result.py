"""What `study` returns, and the two files that are computed from its cells."""

from collections.abc import Iterator
from typing import Any

from primacy.errors import InputError
from primacy.experiments.result import Found
from primacy.experiments.study.figures import Grid, StudySummary
from primacy.experiments.study.page import study_findings
from primacy.experiments.study.summary import summarise_study
from primacy.render.blocks import render_findings
from primacy.render.export import flat_row, with_all_columns
from primacy.runs.files import read_model
from primacy.runs.folder import STUDY, RunFolder

_NAMES = ("model", "data", "prompt", "edit", "task", "family", "parameters", "items", "trials", "verdict", "effects")
_ESTIMATES = ("thirds", "spem", "flip_rate", "accuracy")


class StudyResult(Found[StudySummary]):
    """The cells and what they add up to, in `summary`, whose fields can be read here too. A row is a cell."""

    def _rows(self) -> Iterator[dict[str, Any]]:
        columns = (*_NAMES, "p_value", "p_corrected", *_ESTIMATES, "failed_share", "folder", "error")
        cells = (cell.model_dump() | {"effects": " ".join(cell.effects)} for cell in self.summary.cells)
        return with_all_columns(
            [flat_row({name: one[name] for name in columns if one[name] or name not in _ESTIMATES}) for one in cells]
        )


def conclude_study(folder: RunFolder) -> StudyResult:
    config, grid = folder.config(), read_model(folder.path / STUDY, Grid)
    if grid is None:
        raise InputError(f"{folder.path} has no {STUDY}. Run `primacy study` again to resume.")
    summary = summarise_study(config, grid, lambda name: folder.cell(name).read())
    findings = study_findings(config, summary)
    folder.write_report(summary, lambda: render_findings(findings))
    return StudyResult(folder.path, summary, findings)
