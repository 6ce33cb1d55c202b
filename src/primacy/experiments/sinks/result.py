"""What a measurement of sinks returns, and the two files that are computed from its records."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from primacy.errors import InputError
from primacy.experiments.result import Found
from primacy.experiments.sinks.page import sink_findings
from primacy.experiments.sinks.summary import PassageAttention, SinksSummary, StreamLosses, summarise_sinks
from primacy.render.blocks import render_findings
from primacy.runs.folder import RunFolder

_MEASURE: TypeAdapter[PassageAttention | StreamLosses] = TypeAdapter(
    Annotated[PassageAttention | StreamLosses, Field(discriminator="kind")]
)


class SinksResult(Found[SinksSummary]):
    """A model's sinks, in `summary`, whose fields can be read here too: `result.sink_rate`. A row is a head."""

    def _rows(self) -> Iterator[dict[str, Any]]:
        for layer, heads in enumerate(self.summary.attention):
            yield from ({"layer": layer, "head": head, "attention": weight} for head, weight in enumerate(heads))


def read_measures(folder: RunFolder) -> Iterator[PassageAttention | StreamLosses]:
    return folder.measures(_MEASURE.validate_python)


def conclude_sinks(folder: RunFolder) -> SinksResult:
    """The sample's passages come first in the file. Those of a larger one that was run before stay unread."""
    config, measures = folder.config(), list(read_measures(folder))
    sample = set([one.name for one in measures if one.kind == "natural"][: config.planned])
    if not sample:
        raise InputError(f"{folder.path} holds no measurement yet. Run `primacy sinks` again to resume.")
    passages = [one for one in measures if isinstance(one, PassageAttention) and one.name in sample]
    summary = summarise_sinks(config, passages, [one for one in measures if isinstance(one, StreamLosses)])
    findings = sink_findings(config, summary)
    folder.write_report(summary, lambda: render_findings(findings))
    return SinksResult(folder.path, summary, findings)
