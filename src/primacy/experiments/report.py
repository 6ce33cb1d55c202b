"""Compute a run folder's summary and page again."""

import os
from pathlib import Path

from primacy.experiments.fix_result import FixResult, conclude_contest
from primacy.experiments.result import Result, conclude
from primacy.runs.folder import RunFolder


def report(folder: str | os.PathLike[str]) -> Result | FixResult:
    """Compute a run's summary and page again from its records. It needs no model, and an audit need not be finished."""
    stored = RunFolder(Path(folder))
    return conclude_contest(stored) if stored.config().command == "fix" else conclude(stored, stored.read())
