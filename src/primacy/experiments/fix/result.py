"""What a contest returns, and the two files that are computed from its decisions."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from rich.console import Console

from primacy.errors import InputError
from primacy.experiments.fix.figures import ContestSummary, Decided, Proceedings
from primacy.experiments.fix.page import print_contest, render_contest, render_contest_card, standing_rows
from primacy.experiments.fix.summary import repeats_among, summarise_contest
from primacy.experiments.result import Stored
from primacy.runs.config import RunConfig
from primacy.runs.files import read_lines
from primacy.runs.folder import CONTEST, TRIALS, RunFolder


class FixResult(Stored[ContestSummary]):
    """A contest's figures, in `summary`, whose fields can be read here too: `result.recommended`. A row is a fix."""

    def __init__(self, folder: Path, config: RunConfig, summary: ContestSummary) -> None:
        super().__init__(folder, summary)
        self._config = config

    def _rows(self) -> list[dict[str, Any]]:
        return standing_rows(self.summary)

    def _print(self, console: Console) -> None:
        print_contest(self._config, self.summary, console)

    def __repr__(self) -> str:
        return " ".join([*self.summary.warnings, self.summary.recommendation])

    def _repr_html_(self) -> str:
        return render_contest_card(self._config, self.summary)


def conclude_contest(folder: RunFolder) -> FixResult:
    config = folder.config()
    try:
        proceedings = Proceedings.model_validate_json((folder.path / CONTEST).read_bytes())
    except (OSError, ValidationError) as error:
        raise InputError(f"The contest in {folder.path} is unfinished. Run `primacy fix` again to resume.") from error
    decided = list(read_lines(folder.path / TRIALS, Decided.model_validate))
    repeats = repeats_among(list((folder.items(config) or {}).values()), config)
    try:
        summary = summarise_contest(config, proceedings, decided, repeats)
    except (KeyError, IndexError, ZeroDivisionError) as error:
        raise InputError(f"{folder.path / TRIALS} lacks decisions. Run `primacy fix` again to write it.") from error
    return report_contest(folder, summary)


def report_contest(folder: RunFolder, summary: ContestSummary) -> FixResult:
    config = folder.config()
    folder.write_report(summary, lambda: render_contest(config, summary))
    return FixResult(folder.path, config, summary)
