"""Compute a run folder's summary and page again."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from primacy.errors import InputError
from primacy.experiments.audit.doubts import reread
from primacy.experiments.depth.result import conclude_depth
from primacy.experiments.explain.result import conclude_explanation
from primacy.experiments.fix.result import conclude_contest
from primacy.experiments.graph.result import conclude_graph, conclude_search
from primacy.experiments.probe.result import conclude_probes
from primacy.experiments.result import conclude
from primacy.experiments.sinks.result import conclude_sinks
from primacy.experiments.study.result import conclude_study
from primacy.experiments.summaries.result import conclude_summaries
from primacy.experiments.twins.result import conclude_twins
from primacy.runs.folder import RunFolder
from primacy.tasks.replies import Rule

_CONCLUSIONS: dict[str, Callable[[RunFolder], Any]] = {
    "fix": conclude_contest,
    "sinks": conclude_sinks,
    "explain": conclude_explanation,
    "twins": conclude_twins,
    "probe": conclude_probes,
    "graph": conclude_graph,
    "graph-search": conclude_search,
    "depth": conclude_depth,
    "summaries": conclude_summaries,
    "study": conclude_study,
}


def report(folder: str | os.PathLike[str], *, pattern: Rule = None, progress: bool = True) -> Any:
    """Compute a run's summary and page again from its records, and return what its own command does.

    It needs no model, and an audit may be unfinished. `pattern`, a regular expression or a function, reads
    an audit's stored replies again. It shows no bar, whatever `progress` is.
    """
    stored = RunFolder(Path(folder))
    if stored.config().command == "predict":
        raise InputError(f"{folder} holds only the calls of `primacy predict`, which has no report.")
    own = _CONCLUSIONS.get(stored.config().command)
    if own and pattern is not None:
        raise InputError(f"--pattern is for an audit's replies, and {folder} holds another kind of run. Leave it out.")
    if own:
        return own(stored)
    return conclude(stored, stored.read() if pattern is None else reread(stored.read(), pattern))
