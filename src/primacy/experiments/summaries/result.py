"""What `summaries` returns, and the two files that are computed from its records."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from primacy.experiments.result import Found
from primacy.experiments.summaries.page import summaries_findings
from primacy.experiments.summaries.summary import SummariesSummary, summarise_summaries
from primacy.render.blocks import Findings, render_findings
from primacy.runs.folder import CONFIG, RunFolder
from primacy.runs.records import Run
from primacy.stats.slots import shares_of


class SummariesResult(Found[SummariesSummary]):
    """The figures, in `summary`, whose fields can be read here too. A row is one article in one summarised list."""

    def __init__(self, folder: Path, summary: SummariesSummary, findings: Findings, runs: dict[str, Run]) -> None:
        super().__init__(folder, summary, findings)
        self._runs = runs

    def _rows(self) -> Iterator[dict[str, Any]]:
        for prompt, run, record in ((name, arm, one) for name, arm in self._runs.items() for one in arm.records):
            shares = shares_of(np.array(record.scores)).tolist() if record.scores else None
            for slot, option in enumerate(record.order):
                yield {
                    "prompt": prompt,
                    "item": record.item,
                    "showing": record.showing,
                    "slot": slot + 1,
                    "article": run.items[record.item].options[option],
                    "score": record.scores[option] if record.scores else None,
                    "share": shares[option] if shares else None,
                    "status": record.status,
                    "reply": record.reply,
                }


def conclude_summaries(folder: RunFolder) -> SummariesResult:
    run = folder.read()
    arms = {name: folder.arm(name) for name in cast(list[str], run.config.observed.get("directives", []))}
    directed = {name: arm.read() for name, arm in arms.items() if (arm.path / CONFIG).exists()}
    summary = summarise_summaries(run, directed)
    findings = summaries_findings(run, summary)
    folder.write_report(summary, lambda: render_findings(findings))
    return SummariesResult(folder.path, summary, findings, {"plain": run, **directed})
