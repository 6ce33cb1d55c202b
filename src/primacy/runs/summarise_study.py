"""Compute a study's figures from its cells' records."""

from collections.abc import Callable

import numpy as np

from primacy.errors import InputError
from primacy.runs.config import RunConfig
from primacy.runs.regression import regression
from primacy.runs.run import Run
from primacy.runs.study_figures import OUTCOMES, EffectCount, Grid, Listed, StudyCell, StudySummary, outcomes
from primacy.runs.summarise import by_rule, fine_p_value, summarise
from primacy.runs.summarise_summaries import summary_of_shares
from primacy.stats.bias import ALPHA
from primacy.stats.holm import holm

DRAWS_A_CELL = 100  # so that the least p-value, times the number of cells, is still well under 5%


def summarise_study(config: RunConfig, grid: Grid, read: Callable[[str], Run]) -> StudySummary:
    """`read` gives the run in a cell's folder."""
    measured = [_cell(one, config, read, DRAWS_A_CELL * len(grid.cells)) for one in grid.cells]
    corrected = iter(holm(np.array([p for _, p in measured if p is not None])).tolist())
    cells = [one if p is None else one.model_copy(update={"p_corrected": next(corrected)}) for one, p in measured]
    tested, failed = [one for one in cells if one.p_corrected is not None], sum(bool(one.error) for one in cells)
    decided = [cell for cell in tested if cell.verdict != "inconclusive"]
    found = [outcomes(cell.effects) for cell in decided]
    surely = [
        outcomes(cell.effects) for cell in decided if cell.verdict != "biased" or (cell.p_corrected or 0) <= ALPHA
    ]
    ruled = [outcomes(by_rule(cell)) for cell in tested]
    warnings = [f"{failed:,} of {len(cells):,} cells failed or have not been run. No figure counts them."] * bool(
        failed
    )
    if doubtful := sum(bool(one.warnings) for one in cells):
        warnings.append(f"{doubtful:,} of {len(cells):,} cells have warnings of their own, which the page lists.")
    return StudySummary(
        cells=cells,
        tested=len(tested),
        inconclusive=len(tested) - len(decided),
        failed=failed,
        counts=[
            EffectCount(
                effect=effect,
                cells=sum(effect in one for one in found),
                corrected=sum(effect in one for one in surely),
                by_rule=sum(effect in one for one in ruled),
            )
            for effect in OUTCOMES
        ],
        regression=regression(decided),
        warnings=warnings,
        notes=list(config.notes),
    )


def _cell(listed: Listed, study: RunConfig, read: Callable[[str], Run], draws: int) -> tuple[StudyCell, float | None]:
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
