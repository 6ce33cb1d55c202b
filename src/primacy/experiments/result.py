"""What an audit, an analysis or a report returns, and the two files that are computed from a run's records."""

import os
from pathlib import Path
from typing import Any

from primacy.errors import InputError, require
from primacy.report.export import trial_rows, write_csv
from primacy.report.page import render_card, render_page
from primacy.report.wording import headline
from primacy.runs.files import replace
from primacy.runs.folder import REPORT, SUMMARY, RunFolder
from primacy.runs.run import Run
from primacy.runs.summarise import summarise
from primacy.runs.summary import Summary

MAX_FAILED_SHARE = 0.10


class Result:
    """A run's figures, in `summary`, and its trials. The summary's fields can be read here too: `result.verdict`."""

    def __init__(self, folder: Path, run: Run, summary: Summary) -> None:
        self.folder, self._run, self.summary = folder, run, summary

    def __getattr__(self, name: str) -> Any:
        if name in Summary.model_fields:
            return getattr(self.summary, name)
        raise AttributeError(f"A result has no {name!r}")

    @property
    def report(self) -> Path:
        """The HTML page."""
        return self.folder / REPORT

    def to_dict(self) -> dict[str, Any]:
        """The summary, as `summary.json` holds it."""
        return self.summary.model_dump(mode="json")

    def to_frame(self) -> Any:
        """A pandas data frame with one row a trial. Options go by name, and slots count from 1."""
        return require("pandas", extra="data", purpose="A data frame").DataFrame(trial_rows(self._run))

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """The same rows as a CSV file, in which no cell can run as a formula."""
        write_csv(trial_rows(self._run), Path(path))

    def gate(self, *, max_flip_rate: float | None = None, max_spem: float | None = None) -> list[str]:
        """Why the run fails these limits; empty when it passes. A limit is held against the interval's upper end."""
        summary, failures = self.summary, []
        limits = {"flip rate": (summary.flip_rate, max_flip_rate), "SPEM": (summary.spem, max_spem)}
        check_limits(max_flip_rate, max_spem)
        if max_flip_rate is None and max_spem is None:
            return []
        if summary.failed_share > MAX_FAILED_SHARE:
            failures.append(f"{summary.failed_share:.1%} of trials gave no usable answer, over {MAX_FAILED_SHARE:.0%}.")
        if summary.trials < (self._run.config.planned or 0):
            failures.append("The run is unfinished.")
        for name, (estimate, limit) in limits.items():
            if limit is None:
                continue
            if estimate is None:
                failures.append(f"The {name} could not be measured.")
            elif estimate.high > limit:
                failures.append(
                    f"The {name} is {estimate.value:.4g} and may reach {estimate.high:.4g}, over {limit:g}."
                )
        return failures

    def __repr__(self) -> str:
        return " ".join([*self.summary.warnings, headline(self.summary)])

    def _repr_html_(self) -> str:
        return render_card(self._run, self.summary)


def check_limits(max_flip_rate: float | None, max_spem: float | None) -> None:
    for flag, limit in (("--max-flip-rate", max_flip_rate), ("--max-spem", max_spem)):
        if limit is not None and not 0 <= limit <= 1:
            raise InputError(f"{flag} is {limit}. Give a number from 0 to 1, such as 0.05.")


def conclude(folder: RunFolder, run: Run) -> Result:
    summary = summarise(run)
    replace(folder.path / REPORT, [render_page(run, summary)])
    replace(folder.path / SUMMARY, [summary.model_dump_json(indent=2), "\n"])
    return Result(folder.path, run, summary)


def report(folder: str | os.PathLike[str]) -> Result:
    """Compute a run folder's summary and page again from its records, finished or not. No model is needed."""
    stored = RunFolder(Path(folder))
    return conclude(stored, stored.read())
