"""What an explanation returns, and the two files that are computed from its arms."""

from collections.abc import Iterator
from typing import Any

from primacy.errors import InputError
from primacy.experiments.explain.figures import Arms, Explanation, Inner
from primacy.experiments.explain.page import explanation_findings
from primacy.experiments.explain.summary import summarise_explanation
from primacy.experiments.result import Found
from primacy.render.blocks import render_findings
from primacy.render.export import flat_row, with_all_columns
from primacy.runs.files import read_lines, read_model
from primacy.runs.folder import ARMS, MEASURES, RunFolder


class ExplainResult(Found[Explanation]):
    """An explanation's figures, in `summary`, whose fields can be read here too: `result.phi_sink`. A row is an arm."""

    def _rows(self) -> Iterator[dict[str, Any]]:
        return with_all_columns([flat_row(arm.model_dump()) for arm in self.summary.arms])


def read_inner(folder: RunFolder) -> dict[str, Inner]:
    path = folder.path / MEASURES
    return {one.arm: one for one in read_lines(path, Inner.model_validate)} if path.exists() else {}


def conclude_explanation(folder: RunFolder) -> ExplainResult:
    config, arms, inner = folder.config(), read_model(folder.path / ARMS, Arms), read_inner(folder)
    done = arms.done if arms else ()
    runs = {arm.name: folder.arm(arm.name).read() for arm in done}
    controlled = arms and sum(arm.group == "control" for arm in done) > bool(arms.sink.other_heads)
    whole = all(len(run.records) == run.config.planned for run in runs.values())
    if not (arms and controlled and whole and all(arm.name in inner for arm in done if arm.group == "dose")):
        raise InputError(f"The explanation in {folder.path} is unfinished. Run `primacy explain` again to resume.")
    summary = summarise_explanation(config, arms, runs, inner)
    findings = explanation_findings(config, summary)
    folder.write_report(summary, lambda: render_findings(findings))
    return ExplainResult(folder.path, summary, findings)
