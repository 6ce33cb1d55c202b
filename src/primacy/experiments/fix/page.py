"""A contest as a page: its recommendation, and what each fix gained and cost."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from primacy.experiments.audit.examples import trial_row
from primacy.experiments.fix.prompts import task_name
from primacy.experiments.fix.records import NO_OWN_ORDER, Decided
from primacy.experiments.fix.summary import ContestSummary, Standing
from primacy.experiments.kernel import Rows
from primacy.render.blocks import Block, Cell, Chart, ExamplesLink, Page, Section, Table, cell, quoted
from primacy.render.charts import BLUE, GREY, RUST, Axis
from primacy.render.scatter import NamedPoint, scatter_chart
from primacy.render.text import count, nats, one_line, percent, points
from primacy.runs.folder import TRIALS, RunFolder
from primacy.runs.records import Record, Run
from primacy.stats.intervals import Estimate, sign

if TYPE_CHECKING:
    from altair import LayerChart

NAME_LENGTH = 30
_OF_TASKS = ("choices", "label", "target")
_METHOD = [
    (
        "Three parts",
        "Fixes were fitted on the first part of the items and raced on the second, where clear losers were dropped. "
        "A fix that learns takes more items for its fit, and is not raced on those. The nominee is the cheapest of "
        "those near the best. The held-out items can confirm or reject it, and choose nothing.",
    ),
    (
        "Flips",
        "Each fix was run as it would ship, and again in other orders, so that merely keeping to one order "
        "earns nothing. No answer counts as wrong, and as a flip.",
    ),
    (
        "SPEM",
        "This measure of slot bias goes by the slot that the final choice has in a shuffled plain call, less what "
        "chance alone would score. It is left out for a fix that sorts the options.",
    ),
    (
        "Cost",
        "Tokens, as a multiple of one plain call's: those billed, or for a local decoder those computed once its lists "
        "are cached. Seconds are as the contest ran, so they include filling that cache.",
    ),
    ("Intervals", "All are 95% intervals. They treat the items as a sample, and a fix's orders as part of the fix."),
]


def page_of(folder: RunFolder, summary: ContestSummary) -> Page:
    config, unused = folder.config(), summary.not_applicable
    not_tried = {fix.reason: ", ".join(other.name for other in unused if other.reason == fix.reason) for fix in unused}
    reasons = [f"Not tried, {names}: {reason}" for reason, names in not_tried.items()]
    arranges = task_name(config) == "answer"
    caption = (
        f"Held-out {summary.measure} with its 95% interval. The line joins those that no other beats on both counts."
        + " A control calls no model, and is only in the tables." * any(fix.cost == 0 for fix in summary.fixes)
        + " Those dropped early stand at their paired change from one plain call." * (summary.baseline == "shuffled")
    )
    use = "your pipeline" if arranges else "primacy predict"
    arrange = f"passages = primacy.load_fix({str(folder.path)!r}).arrange(question, passages)"
    predict = f"primacy predict DATA --fix {shlex.quote(str(folder.path))}"
    is_plain = summary.recommended == "none" and summary.max_error is None
    keep = "Change nothing", "A smaller gain takes more items to show: about 1,000 for 5 points."
    return Page(
        config=config,
        kind="fix contest",
        size=(
            f"{len(summary.fixes)} fixes; {summary.fitting_items:,} items to fit, {summary.selection_items:,} to "
            f"select, {summary.held_out_items:,} held out"
        ),
        tone="inconclusive" if summary.recommended == "none" else "no_bias_found",
        label="Recommendation",
        headline=summary.recommendation,
        points=[("Note", note) for note in summary.notes if note not in config.notes],
        next_steps=[keep if is_plain else ("Apply it", f"It is saved in this run's folder, for {use}.")],
        next_command="" if is_plain else arrange if arranges else predict,
        warnings=summary.warnings,
        notes=config.notes,
        private_notes=reasons,  # one can quote a service's message, and that an item
        sections=[
            Section(
                f"What does {summary.measure} cost?",
                [Chart(partial(frontier_chart, summary, in_tokens=arranges), caption)],
            ),
            Section("How did each fix do?", list(_standings(summary))),
            Section("When should it abstain?", list(_abstention(summary))),
            Section("Slot bias and cost in detail", list(_details(summary))),
            Section("The fixes", list(_descriptions(summary))),
        ],
        method=_METHOD,
    )


def rows_of(folder: RunFolder, summary: ContestSummary) -> Rows:
    """A row is one fix's decision on one item, under one draw of its orders."""
    config = folder.config().model_copy(update={"candidates": None} if NO_OWN_ORDER in folder.config().notes else {})
    run = Run(config=config, items=folder.items(config) or {}, records=[])
    for made in folder.lines(TRIALS, Decided.model_validate):
        record = Record(**made.model_dump(include={"item", "order", "choice", "gold", "status", *_OF_TASKS}))
        trial = {
            name: value for name, value in trial_row(run, record).items() if name not in ("repeat", "shipped", "reply")
        }
        yield (
            made.model_dump(include={"fix", "part", "draw"})
            | trial
            | made.model_dump(include={"calls", "tokens", "seconds"})
        )


def _heading(summary: ContestSummary) -> str:
    return "Accuracy" if summary.measure == "accuracy" else summary.measure


def _outcome(standing: Standing, summary: ContestSummary) -> str:
    if standing.name == summary.recommended:
        return "recommended"
    if standing.control:
        return "control"
    if sign(standing.accuracy_change) < 0:
        return "did harm"
    return "dropped" if standing.dropped else "frontier" * standing.frontier


def _table(summary: ContestSummary, columns: dict[str, Callable[[Standing], Cell]], *, printed: bool = False) -> Table:
    rows = [
        [Cell(one_line(fix.name, NAME_LENGTH)), *(column(fix) for column in columns.values())] for fix in summary.fixes
    ]
    return Table(("Fix", *columns), rows, printed, [fix.name for fix in summary.fixes].index(summary.recommended))


def _standings(summary: ContestSummary) -> Iterator[Block]:
    measure, own = _heading(summary), summary.baseline == "shipped"
    items = f"the same {summary.fixes[0].items:,} held-out items" if own else "held-out items"
    baseline = "your own order" if own else "a shuffled order"
    yield f"On {items}, with 95% intervals. Changes are in points from none, {baseline}. Cost is in plain calls."
    yield _table(
        summary,
        ({} if own else {"Items": lambda fix: Cell(f"{fix.items:,}")})
        | {
            f"{measure} change": lambda fix: cell(fix.accuracy_change, points),
            "Flips": lambda fix: cell(fix.flip_rate),
            "Cost": lambda fix: Cell(f"{fix.cost:.2f}"),
            "Outcome": lambda fix: Cell(_outcome(fix, summary)),
        },
        printed=True,
    )
    yield _table(
        summary,
        {
            measure: lambda fix: cell(fix.accuracy),
            "Flips change": lambda fix: cell(fix.flip_rate_change, points),
            "No answer": lambda fix: Cell(percent(fix.unanswered)),
            f"Answered at {summary.fixes[0].abstention.max_error:.0%} wrong": lambda fix: cell(fix.abstention.answered),
        },
    )


def _abstention(summary: ContestSummary) -> Iterator[Block]:
    if any(each.least_support is not None for each in summary.abstention):
        yield (
            "By keeping silent where it is least sure, the recommended fix can hold its errors under a limit. Each "
            "threshold was fitted on the held-out items, with a margin for 95% certainty. --max-error saves one."
        )
        rows = [[Cell(percent(each.max_error)), cell(each.answered), cell(each.error)] for each in summary.abstention]
        yield Table(("Most wrong", "Items answered", "Of those, wrong"), rows, printed=summary.max_error is not None)
    else:
        most = percent(summary.abstention[-1].max_error)
        yield f"On these items, no threshold surely keeps the recommended fix's errors under {most}."
    if calibration := summary.calibration:
        yield f"Its confidence is off by {quoted(calibration.error)} on average, for items that its curve had not seen."
        rows = [
            [Cell(percent(each.confidence)), cell(each.right), Cell(f"{each.items:,}")] for each in calibration.bins
        ]
        yield Table(("Confidence", "Right", "Items"), rows)


def _details(summary: ContestSummary) -> Iterator[Block]:
    yield _table(
        summary,
        {
            "Slot bias (SPEM)": lambda fix: cell(fix.spem, nats),
            "Its change": lambda fix: cell(fix.spem_change, nats),
            "Calls an item": lambda fix: Cell(f"{fix.calls:.1f}"),
            "Tokens": lambda fix: Cell(f"{fix.tokens:,.0f}"),
            "Seconds": lambda fix: Cell(f"{fix.seconds:.3f}"),
        },
    )
    spent = summary.spent
    yield (
        f"The whole contest took {count(spent.calls, 'call')}, {count(spent.tokens, 'token')} and "
        f"{spent.seconds:,.0f} seconds of the model's time."
    )


def _descriptions(summary: ContestSummary) -> Iterator[Block]:
    for fix in summary.fixes:
        fitted = f" Fitted on {fix.fitting_items:,} items." if fix.fitting_items else ""
        dropped = f" Dropped, as {fix.dropped}." if fix.dropped else ""
        yield ": ".join(filter(None, (fix.name, fix.about))) + "." + fitted + dropped
    for reason in dict.fromkeys(fix.reason for fix in summary.dropped):
        names = ", ".join(fix.name for fix in summary.dropped if fix.reason == reason)
        yield f"Not measured on the held-out items, {names}: {reason}."
    if summary.not_applicable:
        yield f"Not tried: {', '.join(fix.name for fix in summary.not_applicable)}."
        yield ExamplesLink("the reasons")


def frontier_chart(summary: ContestSummary, width: int, *, in_tokens: bool = False) -> "LayerChart":
    """In format 1 a dropped fix stands at its paired change from `none`, as it was measured on only some items."""
    base = summary.standing("none").accuracy.value

    def point(fix: Standing) -> NamedPoint:
        value = max(base + fix.accuracy_change.value, 0) if fix.accuracy_change else base
        ends = (
            (value, value) if fix.dropped and summary.baseline == "shuffled" else (fix.accuracy.low, fix.accuracy.high)
        )
        group = "recommended" if fix.name == summary.recommended else "dropped early" if fix.dropped else "others"
        return NamedPoint(
            one_line(fix.name, NAME_LENGTH),
            fix.tokens if in_tokens else fix.cost,
            Estimate(value=value, low=ends[0], high=ends[1]),
            group,
        )

    paid = sorted(
        (fix for fix in summary.fixes if fix.cost > 0),
        key=lambda fix: (fix.name != summary.recommended, bool(fix.dropped)),
    )
    axes = Axis("Tokens a question" if in_tokens else "Cost, in plain calls", "~g", log=True), Axis(_heading(summary))
    colours = {"recommended": RUST, "others": BLUE, "dropped early": GREY}
    frontier = [point(fix) for fix in paid if fix.frontier]
    return scatter_chart(list(map(point, paid)), *axes, width, joined=frontier, colours=colours)
