"""Compute a run folder's summary and page again."""

import os
from pathlib import Path

from primacy.experiments.explain_result import ExplainResult, conclude_explanation
from primacy.experiments.fix_result import FixResult, conclude_contest
from primacy.experiments.result import Result, conclude
from primacy.experiments.sinks_result import SinksResult, conclude_sinks
from primacy.experiments.twins_result import TwinsResult, conclude_twins
from primacy.runs.folder import RunFolder


def report(folder: str | os.PathLike[str]) -> Result | FixResult | SinksResult | ExplainResult | TwinsResult:
    """Compute a run's summary and page again from its records. It needs no model, and an audit may be unfinished."""
    stored = RunFolder(Path(folder))
    match stored.config().command:
        case "fix":
            return conclude_contest(stored)
        case "sinks":
            return conclude_sinks(stored)
        case "explain":
            return conclude_explanation(stored)
        case "twins":
            return conclude_twins(stored)
    return conclude(stored, stored.read())
