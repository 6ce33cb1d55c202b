"""What `study` stores, and its summary."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from primacy.experiments.audit.figures import Summary
from primacy.runs.config import FORMAT
from primacy.stats.estimates import Effect, Estimate, Frozen

Task = Literal["audit", "summaries"]
Outcome = Effect | Literal["none"]
OUTCOMES: tuple[Outcome, ...] = ("primacy", "middle", "recency", "none")
PLAIN, UNEDITED = "plain", "none"


def outcomes(effects: Sequence[Effect]) -> Sequence[Outcome]:
    return effects or ("none",)


class CellName(Frozen):
    """A cell, by the names that the study's file gives."""

    model: str
    data: str
    prompt: str = PLAIN
    edit: str = UNEDITED

    @property
    def system(self) -> str:
        """All but the data."""
        return ", ".join([self.model, *[self.prompt] * (self.prompt != PLAIN), *[self.edit] * (self.edit != UNEDITED)])

    @property
    def title(self) -> str:
        return f"{self.system} on {self.data}"


class StoredCell(CellName):
    task: Task
    family: str | None = None
    parameters: int | None = None
    folder: str | None = Field(default=None, pattern=re.compile(r"^\w[\w.-]*\Z"))  # within the study's `cells`
    error: str | None = None
    exit_status: int = 0  # that the cell would have had as a command of its own


class Grid(Frozen):
    """`study.json`."""

    format: int = FORMAT
    cells: list[StoredCell]


class CellCost(CellName):
    """What a cell would ask, or why it would fail."""

    calls: int = 0
    prompt_tokens: int = 0
    error: str | None = None


class StudyCell(Summary, StoredCell):
    """One that failed has an `error`, and no figures."""

    p_corrected: float | None


class EffectCount(Frozen):
    effect: Outcome
    cells: int  # where the test rejects, and the third takes over 40%
    corrected: int  # the same, with p-values corrected for the number of cells
    by_rule: int  # by the 40% rule alone, as published


class Term(Frozen):
    name: str
    coefficient: Estimate  # in log-odds
    p_value: float


class Fit(Frozen):
    outcome: Outcome
    events: int  # cells with this outcome
    withheld: str | None = None  # why there are no terms
    separation: Literal["complete", "quasi-complete"] | None = None
    separated_by: tuple[tuple[str, ...], ...] = ()  # each smallest set of predictors that splits the outcome
    terms: tuple[Term, ...] = ()


class Regression(Frozen):
    cells: int
    left_out: int  # tested cells that lack a predictor
    baseline: str | None  # the family that the others are compared with
    unknown: list[str]  # predictors that most cells lack
    redundant: dict[str, tuple[str, ...]]  # predictors left out, each with those that determine it; none if constant
    inflation: dict[str, float]  # each remaining predictor's variance inflation factor
    fits: list[Fit]


class StudySummary(Frozen):
    format: int = FORMAT
    cells: list[StudyCell]
    tested: int
    inconclusive: int = 0  # of those; they have no outcome, and enter neither the counts nor the regression
    failed: int
    counts: list[EffectCount]
    regression: Regression
    warnings: list[str]
    notes: list[str]
