"""What `graph` and `graph search` return, and the two files that are computed from their records."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from primacy.errors import InputError
from primacy.experiments.graph.page import graph_findings, search_findings
from primacy.experiments.graph.summary import GraphCandidate, GraphSummary, SearchSummary, SizeCheck, summarise_search
from primacy.experiments.result import Found
from primacy.render.blocks import render_findings
from primacy.runs.files import read_model
from primacy.runs.folder import GRAPH, RunFolder

_RECORD: TypeAdapter[GraphCandidate | SizeCheck] = TypeAdapter(
    Annotated[GraphCandidate | SizeCheck, Field(discriminator="kind")]
)


class GraphResult(Found[GraphSummary]):
    """A graph's figures, in `summary`, whose fields can be read here too. A row is a position at one depth."""

    def _rows(self) -> Iterator[dict[str, Any]]:
        for depth, logs in self.summary.log_paths.items():
            for position, paths in zip(self.summary.positions, logs, strict=True):
                yield {"depth": depth, "position": position, "log10_paths": paths}


class GraphSearchResult(Found[SearchSummary]):
    """A search's figures, in `summary`, whose fields can be read here too. A row is a graph on the frontier."""

    def _rows(self) -> Iterator[dict[str, Any]]:
        return (point.model_dump() for point in self.summary.frontier)


def conclude_graph(folder: RunFolder) -> GraphResult:
    if (summary := read_model(folder.path / GRAPH, GraphSummary)) is None:
        raise InputError(f"{folder.path} holds no {GRAPH}. Run `primacy graph` again.")
    findings = graph_findings(folder.config(), summary)
    folder.write_report(summary, lambda: render_findings(findings))
    return GraphResult(folder.path, summary, findings)


def read_search(folder: RunFolder) -> tuple[list[GraphCandidate], list[SizeCheck]]:
    records = list(folder.measures(_RECORD.validate_python))
    return [one for one in records if isinstance(one, GraphCandidate)], [
        one for one in records if isinstance(one, SizeCheck)
    ]


def conclude_search(folder: RunFolder) -> GraphSearchResult:
    config, (candidates, sizes) = folder.config(), read_search(folder)
    summary = summarise_search(config, candidates[: config.planned], sizes)
    findings = search_findings(config, summary)
    folder.write_report(summary, lambda: render_findings(findings))
    return GraphSearchResult(folder.path, summary, findings)
