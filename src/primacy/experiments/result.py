"""What an audit or an analysis returns, and the two files that are computed from a run's records."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from rich.console import Console

from primacy.errors import InputError, require
from primacy.experiments.audit.figures import Summary
from primacy.experiments.audit.page import trial_rows
from primacy.experiments.audit.summary import summarise
from primacy.experiments.audit.wording import headline
from primacy.render.blocks import Findings, print_findings, render_findings_card
from primacy.render.export import write_csv
from primacy.render.html import render_card, render_pages
from primacy.render.terminal import print_summary
from primacy.runs.folder import REPORT, RunFolder
from primacy.runs.lifecycle import check_output, old_answers_refused
from primacy.runs.records import Run
from primacy.stats.estimates import MOST_FAILED

S = TypeVar("S", bound=BaseModel)


class Stored(ABC, Generic[S]):
    """A run folder and its summary."""

    def __init__(self, folder: Path, summary: S) -> None:
        self.folder, self.summary = folder, summary

    def __getattr__(self, name: str) -> Any:
        if "summary" in vars(self) and name in type(self.summary).model_fields:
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
        """The rows as a pandas data frame."""
        return require("pandas", extra="data", purpose="A data frame").DataFrame(self._rows())

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """The rows as a CSV file, in which no cell can run as a formula. It replaces no input and no run's file."""
        check_output(Path(path), RunFolder(self.folder).config())
        write_csv(self._rows(), Path(path))

    @abstractmethod
    def _rows(self) -> Iterable[dict[str, Any]]: ...

    @abstractmethod
    def _print(self, console: Console) -> None: ...


class Found(Stored[S]):
    """A result whose report is a list of findings."""

    def __init__(self, folder: Path, summary: S, findings: Findings) -> None:
        super().__init__(folder, summary)
        self._findings = findings

    def _print(self, console: Console) -> None:
        print_findings(self._findings, console)

    def __repr__(self) -> str:
        return " ".join([*self._findings.warnings, self._findings.headline])

    def _repr_html_(self) -> str:
        return render_findings_card(self._findings)


class Result(Stored[Summary]):
    """A run's figures, in `summary`, whose fields can be read here too: `result.verdict`.

    A row is a trial. Its options go by name, and its slots count from 1.
    """

    def __init__(self, folder: Path, run: Run, summary: Summary, reused: str | None) -> None:
        super().__init__(folder, summary)
        self._run, self._reused = run, reused

    def _rows(self) -> Iterable[dict[str, Any]]:
        return trial_rows(self._run)

    def _print(self, console: Console) -> None:
        print_summary(self._run, self.summary, console)

    def gate(self, *, max_flip_rate: float | None = None, max_spem: float | None = None) -> list[str]:
        """Why the run fails these limits; empty when it passes. A limit is held against the interval's upper end."""
        summary, failures = self.summary, []
        flips = [summary.flip_rate, summary.excess_flip_rate if summary.is_noisy else None]
        # Order causes no more flips than there are, and few repeats can leave the excess the less certain of the two.
        from_order = min(filter(None, flips), key=lambda estimate: estimate.high, default=None)
        name = "flip rate" if from_order is summary.flip_rate else "flip rate beyond noise"
        limits = {name: (from_order, max_flip_rate), "SPEM": (summary.spem, max_spem)}
        if not all(limit is None or 0 <= limit <= 1 for limit in (max_flip_rate, max_spem)):
            raise InputError("A gate's limit is a share from 0 to 1, such as 0.05.")
        if max_flip_rate is None and max_spem is None:
            return []
        if self._reused:
            raise old_answers_refused(self.folder, self._reused)
        if summary.failed_share > MOST_FAILED:
            failures.append(f"{summary.failed_share:.1%} of trials gave no usable answer, over {MOST_FAILED:.0%}.")
        if summary.failure_bias:
            failures.append("Whether a trial fails depends on the order.")
        failures += [f"{doubt.reason.capitalize()}." for doubt in summary.doubts if doubt.kind in ("pattern", "order")]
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


def conclude(folder: RunFolder, run: Run) -> Result:
    summary = summarise(run)
    folder.write_report(summary, lambda: render_pages(run, summary))
    return Result(folder.path, run, summary, folder.reused)
