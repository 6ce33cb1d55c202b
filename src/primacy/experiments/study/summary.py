"""What a study stores, and the figures computed from its cells' records."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from primacy.errors import InputError
from primacy.experiments.audit.figures import Summary
from primacy.experiments.audit.summary import by_rule, fine_p_value, summarise
from primacy.experiments.summaries.summary import summary_of_shares
from primacy.runs.config import FORMAT, RunConfig
from primacy.runs.files import read_model
from primacy.runs.folder import STUDY, RunFolder
from primacy.runs.records import Run
from primacy.stats.intervals import ALPHA, Effect, Estimate, Frozen, estimate
from primacy.stats.regression import Predictors, design_of, firth, holm, inflation, redundant, separation
from primacy.stats.trials import Mask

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


DRAWS_A_CELL = 100  # so that the least p-value, times the number of cells, is still well under 5%


def summary_of(folder: RunFolder) -> StudySummary:
    if (grid := read_model(folder.path / STUDY, Grid)) is None:
        raise InputError(f"{folder.path} has no {STUDY}. Run `primacy study` again to resume.")
    return summarise_study(folder.config(), grid, lambda name: folder.cell(name).read())


def summarise_study(config: RunConfig, grid: Grid, read: Callable[[str], Run]) -> StudySummary:
    """`read` gives the run in a cell's folder."""
    measured = [_cell(stored, config, read, DRAWS_A_CELL * len(grid.cells)) for stored in grid.cells]
    corrected = iter(holm(np.array([p for _, p in measured if p is not None])).tolist())
    cells = [cell if p is None else cell.model_copy(update={"p_corrected": next(corrected)}) for cell, p in measured]
    tested, failed = [cell for cell in cells if cell.p_corrected is not None], sum(bool(cell.error) for cell in cells)
    decided = [cell for cell in tested if cell.verdict != "inconclusive"]
    found = [outcomes(cell.effects) for cell in decided]
    surely = [
        outcomes(cell.effects) for cell in decided if cell.verdict != "biased" or (cell.p_corrected or 0) <= ALPHA
    ]
    ruled = [outcomes(by_rule(cell)) for cell in tested]
    warnings = [f"{failed:,} of {len(cells):,} cells failed or have not been run. No figure counts them."] * bool(
        failed
    )
    if doubtful := sum(bool(cell.warnings) for cell in cells):
        warnings.append(f"{doubtful:,} of {len(cells):,} cells have warnings of their own, which the page lists.")
    return StudySummary(
        cells=cells,
        tested=len(tested),
        inconclusive=len(tested) - len(decided),
        failed=failed,
        counts=[
            EffectCount(
                effect=effect,
                cells=sum(effect in effects for effects in found),
                corrected=sum(effect in effects for effects in surely),
                by_rule=sum(effect in effects for effects in ruled),
            )
            for effect in OUTCOMES
        ],
        regression=regression(decided),
        warnings=warnings,
        notes=list(config.notes),
    )


def _cell(
    listed: StoredCell, study: RunConfig, read: Callable[[str], Run], draws: int
) -> tuple[StudyCell, float | None]:
    try:
        run = read(listed.folder) if listed.folder and not listed.error else None
    except InputError as error:
        run, listed = None, listed.model_copy(update={"error": str(error), "exit_status": error.exit_status})
    if run is None:
        empty = summarise(Run(config=study, items={}, records=[])).model_copy(update={"warnings": [], "notes": []})
        return StudyCell(**dict(empty), **dict(listed), p_corrected=None), None
    summary = summary_of_shares(run) if listed.task == "summaries" else summarise(run)
    # A large p-value stays large, and so needs no more draws.
    p_value = fine_p_value(run, draws) if summary.verdict == "biased" else summary.p_value
    return StudyCell(**dict(summary), **dict(listed), p_corrected=None), p_value


# Can a cell's effect be predicted from its model's size and family, its accuracy and its flips?

# Of two that repeat each other, the later is left out.
_PREDICTORS = ("family", "size", "accuracy", "flip rate")


def regression(cells: Sequence[StudyCell]) -> Regression:
    """Size is the base-10 logarithm of the parameters. Accuracy and the flip rate go from 0 to 1."""
    rows = [dict(zip(_PREDICTORS, _values(cell), strict=True)) for cell in cells]
    known = [name for name in _PREDICTORS if 2 * sum(row[name] is not None for row in rows) >= max(len(rows), 1)]
    kept = [(cell, row) for cell, row in zip(cells, rows, strict=True) if all(row[name] is not None for name in known)]
    families = [name for name, _ in Counter(row["family"] for _, row in kept).most_common()]
    given = {
        name: np.array(
            [[row[name] == family for family in families[1:]] if name == "family" else [row[name]] for _, row in kept],
            float,
        )
        for name in known
    }
    dropped = redundant(given)
    predictors = {name: columns for name, columns in given.items() if name not in dropped}
    terms = [f"family {family}" for family in families[1:] if "family" in predictors]
    terms = ["intercept", *terms, *(name for name in predictors if name != "family")]
    return Regression(
        cells=len(kept),
        left_out=len(cells) - len(kept),
        baseline=families[0] if "family" in predictors else None,
        unknown=[name for name in _PREDICTORS if name not in known],
        redundant=dropped,
        inflation=inflation(predictors),
        fits=[
            _fit(
                outcome, np.array([outcome in outcomes(cell.effects) for cell, _ in kept], np.bool_), predictors, terms
            )
            for outcome in OUTCOMES
        ],
    )


def _values(cell: StudyCell) -> tuple[Any, ...]:
    size = math.log10(cell.parameters) if cell.parameters else None
    return cell.family, size, cell.accuracy and cell.accuracy.value, cell.flip_rate and cell.flip_rate.value


def _fit(outcome: Outcome, held: Mask, predictors: Predictors, terms: Sequence[str]) -> Fit:
    events = int(held.sum())
    if len(held) <= len(terms):
        return Fit(outcome=outcome, events=events, withheld="there are too few cells")
    if events in (0, len(held)):
        return Fit(outcome=outcome, events=events, withheld=f"{'every' if events else 'no'} cell has this outcome")
    split, found = separation(predictors, held), firth(design_of(predictors, len(held)), held)
    return Fit(
        outcome=outcome,
        events=events,
        separation=None if split is None else "complete" if split.complete else "quasi-complete",
        separated_by=tuple(split.by if split else ()),
        terms=tuple(
            Term(name=name, coefficient=estimate(fitted.interval), p_value=fitted.p_value)
            for name, fitted in zip(terms, found, strict=True)
        ),
    )
