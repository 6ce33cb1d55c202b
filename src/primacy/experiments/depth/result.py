"""What `depth` returns, and the two files that are computed from its records."""

from collections.abc import Iterator
from typing import Any

from primacy.errors import InputError
from primacy.experiments.depth.figures import DepthSummary, DepthTrial
from primacy.experiments.depth.page import depth_findings
from primacy.experiments.depth.summary import summarise_depth
from primacy.experiments.result import Found
from primacy.render.blocks import render_findings
from primacy.render.export import flat_row
from primacy.runs.folder import RunFolder


class DepthResult(Found[DepthSummary]):
    """Accuracy by depth, in `summary`, whose fields can be read here too. A row is a tactic, a length and a slot."""

    def _rows(self) -> Iterator[dict[str, Any]]:
        for tactic in self.summary.tactics:
            for curve in tactic.lengths:
                for slot, accuracy, change in zip(curve.slots, curve.accuracy, curve.from_first, strict=True):
                    where = {"tactic": tactic.name, "length": curve.length, "slot": slot + 1, "items": curve.items}
                    yield flat_row(where | {"accuracy": dict(accuracy), "from_first": dict(change)})


def conclude_depth(folder: RunFolder) -> DepthResult:
    config, trials = folder.config(), list(folder.measures(DepthTrial.model_validate))
    if not any(trial.length > 1 for trial in trials):
        raise InputError(f"{folder.path} holds no curve yet. Run `primacy depth` again to resume.")
    summary = summarise_depth(config, trials)
    findings = depth_findings(config, summary)
    folder.write_report(summary, lambda: render_findings(findings))
    return DepthResult(folder.path, summary, findings)
