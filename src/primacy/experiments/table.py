"""The table of commands. The command line, `report` and the manual's reference are all made from it.

An entry names the module whose `COMMAND` it is, and that is imported only when it is wanted.
"""

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from primacy.experiments.kernel import Command

MEASURE, FIX, RESEARCH = "Measure", "Fix", "Research"


class Entry(NamedTuple):
    group: str
    module: str  # under `primacy.experiments`
    about: str

    def load(self) -> "Command[Any]":
        command: Command[Any] = importlib.import_module(f"primacy.experiments.{self.module}").COMMAND
        return command


TABLE = {
    "demo": Entry(MEASURE, "audit.demo", "Audit a small real model on a shipped example."),
    "audit": Entry(MEASURE, "audit", "Measure whether order changes a model's answers."),
    "analyze": Entry(MEASURE, "analyze", "Measure position bias in a log made elsewhere, without a model."),
    "compare": Entry(MEASURE, "compare", "Give the paired changes between two audits of the same items."),
    "depth": Entry(MEASURE, "depth", "Measure accuracy against the answer's place in a long prompt."),
    "summaries": Entry(MEASURE, "summaries", "Measure whether order changes what a summary covers."),
    "study": Entry(MEASURE, "study", "Compare a grid of models, data sets, prompts and edits."),
    "report": Entry(MEASURE, "report", "Compute a run's summary and page again, or export them."),
    "fix": Entry(FIX, "fix", "Rank the remedies on held-out items, and save the best."),
    "predict": Entry(FIX, "fix.predict", "Apply a saved fix to a file."),
    "sinks": Entry(RESEARCH, "sinks", "Measure a model's attention sinks."),
    "explain": Entry(RESEARCH, "explain", "Test whether an attention sink causes the bias."),
    "twins": Entry(RESEARCH, "twins", "Train matched models with and without a sink, or with a cure."),
    "probe": Entry(RESEARCH, "probe", "Probe what a model loses late, and blurs when long."),
    "graph": Entry(RESEARCH, "graph", "Measure a pattern of attention as a graph."),
    "graph search": Entry(RESEARCH, "graph_search", "Search for a better graph."),
}
