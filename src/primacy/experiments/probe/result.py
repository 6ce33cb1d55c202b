"""What the probes return, and the two files that are computed from their records."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from primacy.errors import InputError
from primacy.experiments.probe.figures import ProbeAnswer, ProbeSample, ProbeSummary
from primacy.experiments.probe.page import probe_findings
from primacy.experiments.probe.summary import summarise_probes
from primacy.experiments.result import Found
from primacy.render.blocks import render_findings
from primacy.runs.folder import RunFolder

_RECORD: TypeAdapter[ProbeAnswer | ProbeSample] = TypeAdapter(
    Annotated[ProbeAnswer | ProbeSample, Field(discriminator="kind")]
)


class ProbeResult(Found[ProbeSummary]):
    """The probes' figures, in `summary`, whose fields can be read here too. A row is one point of a curve."""

    def _rows(self) -> Iterator[dict[str, Any]]:
        for probe, found in self.summary.probes.items():
            for curve, points in found.curves.items():
                yield from ({"probe": probe, "curve": curve, **point.model_dump()} for point in points)


def read_records(folder: RunFolder) -> Iterator[ProbeAnswer | ProbeSample]:
    return folder.measures(_RECORD.validate_python)


def conclude_probes(folder: RunFolder) -> ProbeResult:
    """The samples of a larger run that was made before stay unread."""
    config = folder.config()
    records = [one for one in read_records(folder) if one.sample < (config.limit or 0)]
    if not records:
        raise InputError(f"{folder.path} holds no measurement yet. Run `primacy probe` again to resume.")
    summary = summarise_probes(config, records)
    findings = probe_findings(config, summary)
    folder.write_report(summary, lambda: render_findings(findings))
    return ProbeResult(folder.path, summary, findings)
