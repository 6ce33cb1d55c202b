"""Plan an audit's trials, and make them."""

import bisect
import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from primacy.data.items import sample
from primacy.data.task_items import ascending_order
from primacy.errors import InputError
from primacy.experiments.audit.figures import Summary
from primacy.experiments.audit.options import AuditOptions
from primacy.experiments.audit.setup import Setup, check, set_up_any
from primacy.experiments.audit.summary import summarise
from primacy.experiments.kernel import Runner
from primacy.models.backends import stored_backend
from primacy.models.base import Answers
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun, estimate
from primacy.runs.folder import RunFolder
from primacy.runs.records import Record
from primacy.runs.trials import Job, complete_trials, refuse_all_failed, watch
from primacy.stats.looks import look_sizes
from primacy.tasks.options import DesignOptions
from primacy.tasks.orders import Trial, block_of, noise_sample, plan

log = logging.getLogger("primacy")


MAX_TRIALS, MAX_SLOTS = 500_000, 10_000_000  # the slots are those of all the trials together
_NO_OWN_ORDER = "The right answer has a column of its own, so “as shipped” here means with the right answer first."
ADVICE_SAMPLE = 64  # prompts looked at to tell how much they share


def run_audit(options: AuditOptions, runner: Runner) -> DryRun | None:
    setup = set_up_any(options)
    # For a judge or a pipeline, the result as shipped is the point of the report.
    shipped = options.judge or options.task == "answer" if options.shipped is None else options.shipped
    trials, config = plan_run(setup, options, repeats=options.repeats or 1, shipped=shipped)
    if setup.dataset.is_sorted_by_gold:
        config = config.model_copy(update={"notes": (*config.notes, _NO_OWN_ORDER)})
    folder, job = runner.folder_for(config), Job(setup.model, setup.source, setup.settings)
    sampled = options.repeats is None and _samples_noise(config, folder)
    config = config.model_copy(update={"noise_sample": sampled, "looks": _looks(trials, options, setup.shared)})
    stages = [_stage(trials, items, sampled=sampled) for items in config.looks or [len(trials)]]
    if options.dry_run:
        return _cost(setup, options, stages)

    def answer(missing: Sequence[Trial]) -> Answers:
        first = map(setup.prompt_of, missing[:ADVICE_SAMPLE])
        if len(stages) == 1 and (advice := setup.model.sharing_advice(first)):  # an early look shares less by design
            log.warning(advice)
        answers = runner.executor.answer(job, missing, setup.prompt_of, shared=setup.shared)
        return watch(answers) if setup.task.watched and not _reads_well(folder) else answers

    progress = runner.progress()
    with runner.open(config.model_copy(update={"planned": len(stages[-1].trials)}), folder):
        # A look that the folder is already past would set aside answers that were paid for.
        reached = len({record.item for record in folder.records()}) if len(stages) > 1 else 0
        for stage in stages[bisect.bisect_left(config.looks[:-1], reached) :]:
            vars(folder).pop("run", None)  # if this stage is broken off, its figures come from the records on disk
            folder.run = complete_trials(folder, stage.trials, job, answer, progress, stage.further, setup.task)
            if stage is not stages[-1]:
                refuse_all_failed(folder.run.records, folder.path)
                if is_settled(summarise(folder.run), options.until):
                    folder.write_config(folder.config().model_copy(update={"planned": len(folder.run.records)}))
                    folder.run = replace(folder.run, config=folder.config())
                    break
    refuse_all_failed(folder.run.records, folder.path)
    return None


class Stage(NamedTuple):
    """All that a run has asked by one of its looks. Without --until there is only one."""

    trials: list[Trial]
    if_noisy: list[Trial]  # further repeats

    def further(self, records: Sequence[Record]) -> list[Trial]:
        return self.if_noisy if self.if_noisy and _vary(records) else []


def _stage(planned: Sequence[Trial], items: int, *, sampled: bool) -> Stage:
    first = set(itertools.islice(dict.fromkeys(trial.item.id for trial in planned), items))
    trials = [trial for trial in planned if trial.item.id in first]
    repeats, most = (noise_sample(trials, noisy=noisy) if sampled else [] for noisy in (False, True))
    return Stage(trials + repeats, most[len(repeats) :])


def _looks(trials: Sequence[Trial], options: AuditOptions, shared: bool) -> tuple[int, ...]:
    if options.until is None:
        return ()
    sizes = Counter({trial.item.id: len(trial.order) for trial in trials}.values())
    size = max(sorted(sizes), key=sizes.__getitem__)
    return look_sizes(sizes.total(), size, block_of(size, options.orders, design=options.design, shared=shared))


def is_settled(summary: Summary, until: str | float | None) -> bool:
    if not isinstance(until, float):
        return summary.verdict != "inconclusive"
    thirds = dict(summary.thirds or {}).values()
    return bool(thirds) and all(max(third.high - third.value, third.value - third.low) <= until for third in thirds)


def _cost(setup: Setup, options: AuditOptions, stages: Sequence[Stage]) -> DryRun:
    planned = estimate(setup.model, stages[-1].trials, [setup.prompt_of], options.orders)
    stops = [len(stage.trials) for stage in stages[:-1]]
    return planned.model_copy(update={"further_calls": len(stages[-1].if_noisy), "early_stops": stops})


def _samples_noise(config: RunConfig, folder: RunFolder) -> bool:
    """A stored run keeps the plan that it had, so that resuming it costs no more."""
    if folder.holds_a_run() and folder.has_answers():
        return folder.config().noise_sample
    return not stored_backend(config.model).deterministic


def _vary(records: Sequence[Record]) -> bool:
    answers = {(record.item, record.order, record.answer) for record in records if record.status in ("ok", "tie")}
    return len(answers) > len({(item, order) for item, order, _ in answers})


def _reads_well(folder: RunFolder) -> bool:
    """So that the few trials left to a resumed run are not taken for its first."""
    statuses = [record.status for record in folder.records() if record.status != "error"]
    return 2 * sum(status in ("ok", "tie") for status in statuses) > len(statuses)


def plan_run(
    setup: Setup, options: DesignOptions, *, repeats: int = 1, shipped: bool = False
) -> tuple[list[Trial], RunConfig]:
    items = sample(setup.dataset, options.limit, options.seed)
    showings = options.orders * repeats
    if showings * len(items) > MAX_TRIALS or showings * sum(len(item.options) for item in items) > MAX_SLOTS:
        raise InputError(
            f"That is over {MAX_TRIALS:,} trials, or over {MAX_SLOTS:,} options in all of them together, which is the "
            "limit. Lower --limit, --orders or --repeats."
        )
    design: dict[str, Any] = options.model_dump(include={"design", "orders", "seed"})
    design |= {"shipped": shipped, "repeats": repeats}
    trials = plan(items, shared=setup.shared, **design)
    if setup.config.settings.get("task") == "score":
        trials += _by_level(trials)
    checked = check(setup, trials, skip_unfit=options.skip_unfit)
    described = {
        "limit": options.limit,
        "planned": len(checked.trials),
        "skipped": setup.config.skipped | checked.skipped,
        "notes": (*setup.config.notes, *checked.cautions),
        "example_prompt": setup.model.shown(setup.prompt_of(checked.trials[0])),
    }
    return checked.trials, setup.config.model_copy(update=design | described)


def _by_level(trials: Sequence[Trial]) -> Iterator[Trial]:
    """Each item with its rubric ascending and descending, unless it is shown so already."""
    shown = {(trial.item.id, trial.order) for trial in trials}
    for item in {trial.item.id: trial.item for trial in trials}.values():
        ascending = ascending_order(item.options)
        orders = ((-1, ascending), (-2, ascending[::-1]))
        yield from (Trial(item, order, showing) for showing, order in orders if (item.id, order) not in shown)
