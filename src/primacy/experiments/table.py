"""The table of commands. The command line, `report` and the manual's reference are all made from it.

A row names the module whose `COMMAND` it is, and that is imported only when it is wanted.
"""

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from primacy.experiments.kernel import Command

MEASURE, FIX, RESEARCH = "Measure", "Fix", "Research"


class Row(NamedTuple):
    group: str
    module: str  # under `primacy.experiments`
    about: str

    def load(self) -> "Command[Any]":
        command: Command[Any] = importlib.import_module(f"primacy.experiments.{self.module}").COMMAND
        return command


TABLE = {
    "demo": Row(MEASURE, "audit.demo", "Audit a small real model on a shipped example."),
    "audit": Row(MEASURE, "audit", "Measure whether order changes a model's answers."),
    "analyze": Row(MEASURE, "analyze", "Measure position bias in a log made elsewhere, without a model."),
    "depth": Row(MEASURE, "depth", "Measure accuracy against the answer's place in a long prompt."),
    "summaries": Row(MEASURE, "summaries", "Measure whether order changes what a summary covers."),
    "study": Row(MEASURE, "study", "Compare a grid of models, data sets, prompts and edits."),
    "report": Row(MEASURE, "report", "Compute a run's summary and page again, or export them."),
    "fix": Row(FIX, "fix", "Rank the remedies on held-out items, and save the best."),
    "predict": Row(FIX, "fix.predict", "Apply a saved fix to a file."),
    "sinks": Row(RESEARCH, "sinks", "Measure a model's attention sinks."),
    "explain": Row(RESEARCH, "explain", "Test whether an attention sink causes the bias."),
    "twins": Row(RESEARCH, "twins", "Train matched models with and without a sink, or with a cure."),
    "probe": Row(RESEARCH, "probe", "Probe what a model loses late, and blurs when long."),
    "graph": Row(RESEARCH, "graph", "Measure a pattern of attention as a graph."),
    "graph search": Row(RESEARCH, "graph_search", "Search for a better graph."),
}
