"""A study's cells side by side, and the regression of their effects."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from primacy.errors import InputError, ModelError, PrimacyError
from primacy.experiments.kernel import Rows
from primacy.experiments.study.grid import TASKS
from primacy.experiments.study.summary import CellName, Fit, Regression, StudyCell, StudySummary, Term
from primacy.render.blocks import Cell, Chart, Example, Examples, Page, Section, Table, cell
from primacy.render.charts import Axis, Side, map_chart
from primacy.render.scatter import NamedPoint, scatter_chart
from primacy.render.text import VERDICTS, by_third, count, nats, one_line, p_value
from primacy.runs.folder import CELLS, NOT_RUN, REPORT, RunFolder
from primacy.stats.intervals import ALPHA

NAME_LENGTH = 70
_SPEM = Axis("Slot bias (SPEM)", "~f")


def page_of(folder: RunFolder, summary: StudySummary) -> Page:
    config = folder.config()
    cells = summary.cells
    sizes = [
        count(len({getattr(study_cell, key) for study_cell in cells}), noun)
        for key, noun in (("model",) * 2, ("data", "data set"))
    ]
    biased = any(study_cell.verdict == "biased" and (study_cell.p_corrected or 0) <= ALPHA for study_cell in cells)
    fair = all(study_cell.verdict == "no_bias_found" for study_cell in cells)
    return Page(
        config=config,
        kind="study",
        size=", ".join(
            [count(len(cells), "cell"), *sizes, count(sum(study_cell.trials for study_cell in cells), "trial")]
        ),
        tone="biased" if biased else "no_bias_found" if fair else "inconclusive",
        headline=_headline(summary),
        warnings=summary.warnings,
        notes=summary.notes,
        examples=[
            Examples(
                "Why cells failed",
                [
                    Example(f"{_short(study_cell.title)}: {study_cell.error}")
                    for study_cell in cells
                    if study_cell.error
                ],
            )
        ],
        failure=_failure([study_cell for study_cell in cells if study_cell.error and study_cell.error != NOT_RUN]),
        sections=list(_sections(summary)),
        method=[
            (
                "Effects",
                "A cell has an effect when its test of “no slot is favoured” rejects at 5%, and that third of the list "
                "takes over 40% of the choices (Guo and Vosoughi 2025). It can have two. An inconclusive cell "
                "is counted apart: it shows neither an effect nor the lack of one.",
            ),
            ("Correction", "P-values are corrected for the number of tested cells by Holm's method."),
            ("Regression", METHOD),
            (
                "Intervals",
                "All are 95% intervals, not corrected for their number. The counts have none: the cells were chosen, "
                "not sampled.",
            ),
        ],
    )


def rows_of(folder: RunFolder, summary: StudySummary) -> Rows:
    """Every cell's trials, after its names. A column that only the other task has is empty."""

    def rows(cell: StudyCell) -> Iterator[dict[str, Any]]:
        names = cell.model_dump(include={*CellName.model_fields, "task"})
        for row in TASKS[cell.task].rows(folder.cell(cell.folder or ""), cell):
            yield names | {"directive" if name == "prompt" else name: value for name, value in row.items()}

    cells = [cell for cell in summary.cells if cell.trials]
    columns = dict.fromkeys(name for cell in {cell.task: cell for cell in cells}.values() for name in next(rows(cell)))
    return (columns | row for cell in cells for row in rows(cell))


def _failure(failed: Sequence[StudyCell]) -> PrimacyError | None:
    if not failed:
        return None
    kind = ModelError if any(cell.exit_status == ModelError.exit_status for cell in failed) else InputError
    return kind("\n".join(f"{cell.title}: {cell.error}" for cell in failed))


def _headline(summary: StudySummary) -> str:
    if not summary.tested:
        return "No cell could be tested, so nothing is known."
    if summary.inconclusive == summary.tested:
        return f"Every tested cell is inconclusive ({summary.tested:,}). Raise --limit, and see each one's report."
    primacy, middle, recency, none = summary.counts
    return (
        f"The first options are favoured (primacy) in {primacy.cells:,} of {count(summary.tested, 'cell')} "
        f"({primacy.corrected:,} after correcting for their number), the middle ones in {middle.cells:,}, the last "
        f"(recency) in {recency.cells:,}, and none of these in {none.cells:,}."
    ) + f" The evidence is inconclusive in {summary.inconclusive:,}." * bool(summary.inconclusive)


def _short(name: str) -> str:
    return one_line(name, NAME_LENGTH)


def _link(study_cell: StudyCell) -> str:
    return f"{CELLS}/{quote(study_cell.folder)}/{REPORT}" if study_cell.folder and not study_cell.error else ""


def _effect(study_cell: StudyCell) -> str:
    if study_cell.error:
        return "failed"
    named = ", ".join(study_cell.effects) or (
        "uneven" if study_cell.verdict == "biased" else VERDICTS[study_cell.verdict].lower()
    )
    return named + "*" * (study_cell.verdict == "biased" and (study_cell.p_corrected or 0) > ALPHA)


def _sections(summary: StudySummary) -> Iterator[Section]:
    cells = {(study_cell.system, study_cell.data): study_cell for study_cell in summary.cells}
    systems, data = ([*dict.fromkeys(key[side] for key in cells)] for side in (0, 1))
    grid = [[cells.get((system, name)) for name in data] for system in systems]
    rows = [
        [
            Cell(_short(system)),
            *(Cell(_effect(study_cell), link=_link(study_cell)) if study_cell else Cell("") for study_cell in row),
        ]
        for system, row in zip(systems, grid, strict=True)
    ]
    counts = [
        [Cell(tally.effect), *(Cell(f"{n:,}") for n in (tally.cells, tally.corrected, tally.by_rule))]
        for tally in summary.counts
    ]
    yield Section(
        "Which effects are found?",
        [
            Table(("Model", *map(_short, data)), rows, printed=True),
            "Uneven: some slots are favoured, but no third takes over 40%. A star: not once the p-value is corrected.",
            Table(
                (f"Effect, of {summary.tested:,}", "Cells", "Corrected", "By the 40% rule alone"), counts, printed=True
            ),
        ],
    )
    if any(study_cell.spem for study_cell in summary.cells):
        shades = [
            [max(study_cell.spem.value, 0) if study_cell and study_cell.spem else None for study_cell in row]
            for row in grid
        ]
        sides = Side("", systems), Side("", data)
        whole = Chart(
            partial(map_chart, shades, *sides, _SPEM), "Slot bias (SPEM) in nats, less what chance alone would score."
        )
        yield Section("How large are they?", [whole, *_scatters(summary)])
    yield regression_section(summary.regression)
    yield Section("Every cell", list(_every_cell(summary)))


def _scatters(summary: StudySummary) -> Iterator[Chart]:
    against: dict[str, tuple[Axis, Callable[[StudyCell], float | None]]] = {
        "accuracy": (Axis("Accuracy"), lambda study_cell: study_cell.accuracy.value if study_cell.accuracy else None),
        "size": (Axis("Parameters", ".2~s", log=True), lambda study_cell: study_cell.parameters),
    }
    for name, (axis, value) in against.items():
        points = [
            NamedPoint(_short(study_cell.system), x, study_cell.spem, _short(study_cell.data))
            for study_cell in summary.cells
            if study_cell.spem and (x := value(study_cell)) is not None
        ]
        if points:
            caption = f"Slot bias (SPEM) against {name}, with 95% intervals: {count(len(points), 'cell')}."
            yield Chart(partial(scatter_chart, points, axis, _SPEM), caption)


def _corrected(study_cell: StudyCell) -> str:
    return "" if study_cell.p_corrected is None else f", corrected p {p_value(study_cell.p_corrected)}"


def _every_cell(summary: StudySummary) -> Iterator[str | Table]:
    rows = [
        [
            Cell(_short(study_cell.title), count(study_cell.items, "item") + _corrected(study_cell), _link(study_cell)),
            *(map(cell, by_third(study_cell.thirds).values()) if study_cell.thirds else [Cell("")] * 3),
            cell(study_cell.spem, nats),
            cell(study_cell.flip_rate),
            cell(study_cell.accuracy),
        ]
        for study_cell in summary.cells
        if not study_cell.error
    ]
    if rows:
        yield Table(("Cell", "First third", "Middle", "Last", "SPEM", "Flips", "Accuracy"), rows)
    for study_cell in summary.cells:
        yield from (
            f"{_short(study_cell.title)}: {text}"
            for text in (["It failed, or has not been run."] if study_cell.error else study_cell.warnings)
        )


# The regression of the cells' effects.

INFLATED = 10  # a variance inflation factor
METHOD = (
    "Logistic, with Firth's penalty, and intervals from the profile of the penalised likelihood. Coefficients are "
    "log-odds: for ten times the parameters, and for accuracy and the flip rate from none to all. It takes the cells "
    "for independent, though they share models and data, so its intervals may be too narrow."
)


def regression_section(regression: Regression) -> Section:
    fitted = [fit for fit in regression.fits if fit.terms]
    parts: list[str | Table] = [*_sample(regression)]
    if fitted:
        headings = [f"{_outcome(fit).capitalize()}, {fit.events:,}" for fit in fitted]
        by_term = zip(*(fit.terms for fit in fitted), strict=True)
        parts.append(Table(("Log-odds", *headings), [[Cell(row[0].name), *map(_term, row)] for row in by_term]))
        parts += _collinearity(regression)
    for reason in dict.fromkeys(fit.withheld for fit in regression.fits if fit.withheld):
        names = (_outcome(fit) for fit in regression.fits if fit.withheld == reason)
        parts.append(f"No regression for {', or for '.join(names)}: {reason}.")
    parts += [_separation(fit) for fit in fitted if fit.separation]
    return Section("Can the effect be predicted?", parts)


def _outcome(fit: Fit) -> str:
    return {"none": "no effect", "middle": "a middle effect"}.get(fit.outcome, fit.outcome)


def _separation(fit: Fit) -> str:
    by = "; and by ".join(map(" with ".join, fit.separated_by))
    return (
        f"Separation, {fit.separation}: {_outcome(fit)} is split by {by}. Without the penalty, some estimates would be "
        "infinite. Trust their signs more than their sizes, or their intervals' far ends."
    )


def _term(term: Term) -> Cell:
    shown = cell(term.coefficient, "{:+z.2f}".format)
    return shown._replace(detail=f"{shown.detail}; p {p_value(term.p_value)}")


def _sample(regression: Regression) -> Iterator[str]:
    text = f"Each outcome is regressed on {count(regression.cells, 'cell')}."
    if regression.left_out:
        text += f" Left out: {regression.left_out:,} that lack a predictor, such as an accuracy or a size."
    if regression.unknown:
        text += f" Unknown for most cells, and so not used: {', '.join(regression.unknown)}."
    yield text + f" Families are compared with {regression.baseline}." * bool(regression.baseline)


def _collinearity(regression: Regression) -> Iterator[str]:
    for name, others in regression.redundant.items():
        if others:
            yield f"Collinearity: {name} follows from {' and '.join(others)}, so it is left out. Their effects mix."
        else:
            yield f"Every cell has the same {name}, so it is left out."
    if high := [f"{name} ({factor:,.0f} times)" for name, factor in regression.inflation.items() if factor > INFLATED]:
        yield f"Collinearity inflates the variance of {' and '.join(high)}: the other predictors nearly determine each."
