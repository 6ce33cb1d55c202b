"""What changes between two audits of the same items, with another prompt or another model?"""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from primacy.errors import InputError
from primacy.experiments.audit.arrays import Arrays, is_drawn, to_arrays
from primacy.experiments.audit.examples import trial_rows
from primacy.experiments.audit.figures import Summary
from primacy.experiments.audit.options import GateOptions, Limit
from primacy.experiments.audit.summary import error_rate_of, summarise
from primacy.experiments.audit.summary import gate_failures as audit_failures
from primacy.experiments.kernel import Experiment, Gate, Result, Rows, Runner
from primacy.options import Flag, Options, RunOptions
from primacy.render.blocks import Cell, Page, Section, Table, cell, quoted
from primacy.render.text import VERDICTS, count, nats, percent, points
from primacy.runs.config import FORMAT, RunConfig, versions
from primacy.runs.folder import RunFolder
from primacy.runs.lifecycle import refuse_truncated
from primacy.runs.records import Record, Run
from primacy.stats.agreement import flip_change, right
from primacy.stats.intervals import Clusters, Estimate, Frozen, at_error_rate, optional, sign
from primacy.stats.paired import Pairing, slot_bias
from primacy.stats.slots import Picks
from primacy.tasks.orders import Order

SIDES = ("first", "second")
_FIGURES: dict[str, tuple[str, Callable[[float], str], Callable[[float], str]]] = {
    "flip_rate": ("Changes its answer", percent, points),
    "accuracy": ("Accuracy", percent, points),
    "spem": ("Slot bias (SPEM)", nats, "{:+z.4f}".format),
}


class CompareOptions(RunOptions):
    """Give the changes from one audit to another of the same items in the same orders, paired trial by trial.

    It needs no model. In Python, a run may also be given as its result.
    """

    arguments = SIDES
    first: Annotated[Any, Flag("DIR", "The baseline's folder.", positional=True, reads=True)]
    second: Annotated[Any, Flag("OTHER", "The folder of the run to set against it.", positional=True, reads=True)]


class CompareGate(Options):
    heading = "Output"
    max_increase: Annotated[
        Limit, Flag("X", "Exit with 1 unless the flip rate and the slot bias have surely risen by under X.")
    ] = None


class Changes(Frozen):
    """The second run's figure less the first's."""

    flip_rate: Estimate | None
    accuracy: Estimate | None
    spem: Estimate | None


class Comparison(Frozen):
    format: int = FORMAT
    items: int
    trials: int  # of each run: those that both answered
    left_out: int  # further trials that both have, and one or both did not answer
    changes: Changes
    first: Summary  # on the trials that both have
    second: Summary
    warnings: list[str]
    notes: list[str]


def run_compare(options: CompareOptions, runner: Runner) -> None:
    """The trials that the two share are copied, so that the comparison stands when either folder has gone."""
    folders = [
        RunFolder(Path(given.folder if isinstance(given, Result) else given))
        for given in (options.first, options.second)
    ]
    first, second = runs = list(map(_audit_in, folders))
    _check_alike(first, second, folders)
    shared = set(map(_key, first.records)) & set(map(_key, second.records))
    items = {item for item, *_ in shared}
    if 2 * len(shared) <= min(
        sum(record.item in other.items for record in run.records) for run, other in (runs, runs[::-1])
    ):
        raise InputError(
            f"{folders[0].path} and {folders[1].path} do not show the same items in the same orders, so they cannot be "
            "paired. Audit the same data with the same --seed, --orders and --design."
        )
    kept = [[record for record in run.records if _key(record) in shared] for run in runs]
    digest = hashlib.sha256()
    for run, records in zip(runs, kept, strict=True):
        digest.update(
            (json.dumps(run.config.determining(), sort_keys=True) + "".join(map(Record.to_line, records))).encode()
        )
    sizes = [len(run.items) for run in runs]
    config = RunConfig(
        command="compare",
        data=" against ".join(folder.path.resolve().name for folder in reversed(folders)),
        data_hash=digest.hexdigest(),
        notes=(f"The runs have {sizes[0]:,} and {sizes[1]:,} items, and share {len(items):,}.",)
        * (max(sizes) > len(items)),
        inputs=(*first.config.inputs, *second.config.inputs),
        versions=versions(),
    )
    with runner.open(config) as folder:
        for side, run, records in zip(SIDES, runs, kept, strict=True):
            lacking = max((run.config.planned or 0) - len(run.records), 0)  # so that an unfinished run still says so
            with (arm := folder.arm(side)).locked():
                arm.write_config(run.config.model_copy(update={"planned": len(records) + lacking}))
                arm.write_items((item for item in run.items.values() if item.id in items), run.config)
                arm.write_records(records)


def _audit_in(folder: RunFolder) -> Run:
    if (config := folder.config()).command not in ("audit", "analyze"):
        raise InputError(
            f"{folder.path} holds a run of `primacy {config.command:.40}`. Give the folders of two audits."
        )
    refuse_truncated(folder, config)
    return folder.read()


def _key(record: Record) -> tuple[str, Order, int, bool]:
    return record.item, record.order, record.repeat, record.shipped


def _check_alike(first: Run, second: Run, folders: list[RunFolder]) -> None:
    """Ids alone prove nothing, since most are row numbers."""

    def described(run: Run) -> dict[str, tuple[object, ...]]:
        golds = {record.item: (record.gold, record.target) for record in run.records}
        return {name: (item.options, golds[name], item.text) for name, item in run.items.items() if name in golds}

    before, after = described(first), described(second)
    kinds = ["options", "gold", "text"]
    for name in sorted(before.keys() & after.keys()):
        for kind, old, new in zip(kinds, before[name], after[name], strict=True):
            # A logged request's text may hold the very wording that is being tried.
            if old != new and (kind != "text" or (old and new and "api" not in second.config.settings)):
                raise InputError(
                    f"Item {name:.60} differs in its {kind} between {folders[0].path} and {folders[1].path}, so they "
                    "are not audits of the same data. Change only the prompt or the model."
                )
    if first.config.settings.get("task") != second.config.settings.get("task"):
        raise InputError(
            f"{folders[0].path} and {folders[1].path} have different tasks. Change only the prompt or the model."
        )


def summary_of(folder: RunFolder) -> Comparison:
    """A trial that either run did not answer is left out of both."""
    first, second = runs = [folder.arm(side).run for side in SIDES]
    drawn = [{_key(record): record for record in run.records if is_drawn(record, run.config)} for run in runs]
    common = drawn[0].keys() & drawn[1].keys()
    keys = [key for key in common if all(records[key].status in ("ok", "tie") for records in drawn)]
    before, after = (to_arrays([records[key] for key in keys], first.config, first.items) for records in drawn)
    summaries = dict(zip(SIDES, map(summarise, (first, second)), strict=True))
    with at_error_rate(min(map(error_rate_of, runs))):
        changes = _changes(after, before, first.config.seed)
    return Comparison(
        items=before.items,
        trials=len(keys),
        left_out=len(common) - len(keys),
        changes=changes,
        warnings=[
            f"In the {side} run: {warning}" for side, summary in summaries.items() for warning in summary.warnings
        ],
        notes=list(folder.config().notes),
        first=summaries["first"],
        second=summaries["second"],
    )


def _changes(after: Arrays, before: Arrays, seed: int) -> Changes:
    accuracy = spem = None
    if len(graded := after.drawn.graded()):
        gains = right(graded).astype(np.float64) - right(before.drawn.graded())
        accuracy = Clusters(graded, after.shared).estimate(gains, (-1, 1))
    if after.choices and before.choices:
        figures = (slot_bias(arrays.drawn, Picks(arrays.picked, arrays.sharing), seed) for arrays in (after, before))
        spem = Pairing(after.drawn, after.sharing is not None).change(*figures)
    flips = flip_change(after.drawn, before.drawn, after.shared)
    return Changes(flip_rate=optional(flips), accuracy=optional(accuracy), spem=optional(spem))


def gate_failures(folder: RunFolder, summary: Comparison, given: CompareGate) -> list[str]:
    """Neither run may fail what any gate on an audit would, such as being unfinished."""
    failures = [
        f"In the {side} run: {failure}"
        for side in SIDES
        for failure in audit_failures(folder.arm(side), getattr(summary, side), GateOptions())
    ]
    for name, change in (("flip rate", summary.changes.flip_rate), ("slot bias", summary.changes.spem)):
        if change is None:
            failures.append(f"The change in the {name} could not be measured.")
        elif change.high > (limit := given.max_increase or 0):
            failures.append(
                f"The {name} changed by {change.value:+z.4g} and may have risen by {change.high:.4g}, over {limit:g}."
            )
    return failures


def page_of(folder: RunFolder, summary: Comparison) -> Page:
    changes, sides = summary.changes, (summary.first, summary.second)
    rows = [
        [Cell(label), *(cell(getattr(side, name), show) for side in sides), cell(getattr(changes, name), show_change)]
        for name, (label, show, show_change) in _FIGURES.items()
        if getattr(changes, name)
    ]
    rows.append([Cell("Verdict"), *(Cell(VERDICTS[side.verdict].lower()) for side in sides), Cell("")])
    moved = {sign(changes.flip_rate), sign(changes.spem)} - {0}
    opening = "The second run shows no clear change in how much it depends on order"
    if moved:
        opening = (
            f"The second run depends {'differently' if len(moved) > 1 else 'more' if 1 in moved else 'less'} on order"
        )
    figures = [("its changed answers", changes.flip_rate), ("accuracy", changes.accuracy)]
    details = " and ".join(f"{name} by {quoted(change, points)} points" for name, change in figures if change)
    left_out = f"{count(summary.left_out, 'trial')} gave no answer in one run or both, and enter no change."
    return Page(
        config=folder.config(),
        kind="comparison",
        size=f"{count(summary.items, 'item')}, {count(summary.trials, 'paired trial')}",
        tone="biased" if 1 in moved else "no_bias_found" if moved else "inconclusive",
        headline=f"{opening}{f': it moves {details}' * bool(details)}.",
        warnings=summary.warnings,
        notes=[*summary.notes, *[left_out] * bool(summary.left_out)],
        sections=[Section("What changed?", [Table(("Figure", "First", "Second", "Change"), rows, printed=True)])],
        method=[
            (
                "Changes",
                "Each is the second run's figure less the first's, on the trials that both answered: the same "
                "item in the same order. Shares change in points.",
            ),
            (
                "Intervals",
                "All are 95% intervals. They allow for items, for orders that items share, and for the pairing.",
            ),
        ],
    )


def rows_of(folder: RunFolder, summary: Comparison) -> Rows:
    return ({"run": side} | row for side in SIDES for row in trial_rows(folder.arm(side).run))


COMMAND = Experiment(
    name="compare",
    options=CompareOptions,
    run=run_compare,
    summary=summary_of,
    page=page_of,
    rows=rows_of,
    gate=Gate(CompareGate, gate_failures),
)
compare = COMMAND.function()
