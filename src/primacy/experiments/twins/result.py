"""What a comparison of twins returns, and the two files that are computed from its records."""

from collections.abc import Iterator
from typing import Any

from primacy.errors import InputError
from primacy.experiments.result import Found
from primacy.experiments.twins.figures import Sizes, TwinsSummary
from primacy.experiments.twins.page import twins_findings
from primacy.experiments.twins.summary import summarise_twins
from primacy.render.blocks import render_findings
from primacy.render.export import flat_row, with_all_columns
from primacy.runs.files import read_model
from primacy.runs.folder import TWINS, RunFolder


class TwinsResult(Found[TwinsSummary]):
    """The twins' figures, in `summary`, whose fields can be read here too. A row is one twin on one data set."""

    def _rows(self) -> Iterator[dict[str, Any]]:
        rows = []
        for size in self.summary.sizes:
            phis = {(one.twin, one.data): one.model_dump(exclude={"twin"}) for one in size.phis}
            for twin in size.twins:
                own = {"size": size.name, "twin": twin.name} | twin.model_dump(include={"loss", "sink_rate"})
                for compared in (one.model_dump() for one in size.variants if one.twin == twin.name):
                    own["variant"] = compared["figures"] | {"change": compared["changes"]}
                rows += [flat_row(own | one.model_dump() | phis.get((twin.name, one.data), {})) for one in twin.sets]
        return with_all_columns(rows)


def conclude_twins(folder: RunFolder, *, write: bool = True) -> TwinsResult:
    if (plan := read_model(folder.path / TWINS, Sizes)) is None:
        raise InputError(f"The twins in {folder.path} are unfinished. Run `primacy twins` again to resume.")
    config = folder.config()
    summary = summarise_twins(folder.path, config, plan)
    findings = twins_findings(config, summary)
    if write:
        folder.write_report(summary, lambda: render_findings(findings))
    return TwinsResult(folder.path, summary, findings)
