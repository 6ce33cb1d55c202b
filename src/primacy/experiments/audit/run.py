"""Plan an audit's trials, and make them."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from primacy.data.items import sample
from primacy.data.task_items import ascending_order
from primacy.errors import InputError
from primacy.experiments.audit.options import AuditOptions
from primacy.experiments.audit.setup import Setup, check, set_up_audit
from primacy.experiments.kernel import Runner
from primacy.models.backends import stored_backend
from primacy.models.base import Answers
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun, estimate
from primacy.runs.folder import RunFolder
from primacy.runs.records import Record
from primacy.runs.trials import Job, complete_trials, refuse_all_failed, watch
from primacy.tasks.options import DesignOptions
from primacy.tasks.orders import Trial, noise_sample, plan

log = logging.getLogger("primacy")


MAX_TRIALS, MAX_SLOTS = 500_000, 10_000_000  # the slots are those of all the trials together
ADVICE_SAMPLE = 64  # prompts looked at to tell how much they share


def run_audit(options: AuditOptions, runner: Runner) -> DryRun | None:
    setup = set_up_audit(options)
    # A judge's result as shipped is the point of its report, and with two candidates it costs nothing more.
    shipped = options.judge if options.shipped is None else options.shipped
    trials, config = plan_run(setup, options, repeats=options.repeats or 1, shipped=shipped)
    folder, job = runner.folder_for(config), Job(setup.model, setup.source, setup.settings)
    sampled = options.repeats is None and _samples_noise(config, folder)
    repeats, most = (noise_sample(trials, noisy=noisy) if sampled else [] for noisy in (False, True))
    config = config.model_copy(update={"noise_sample": sampled, "planned": len(trials) + len(repeats)})
    if options.dry_run:
        planned = estimate(setup.model, trials + repeats, [setup.prompt_of], options.orders)
        return planned.model_copy(update={"further_calls": len(most) - len(repeats)})

    def answer(missing: Sequence[Trial]) -> Answers:
        first = map(setup.prompt_of, missing[:ADVICE_SAMPLE])
        if advice := setup.model.sharing_advice(first):
            log.warning(advice)
        answers = runner.executor.answer(job, missing, setup.prompt_of, shared=setup.shared)
        return answers if _reads_well(folder) else watch(answers)

    def further(records: Sequence[Record]) -> list[Trial]:
        return most[len(repeats) :] if sampled and _vary(records) else []

    with runner.open(config, folder):
        folder.run = complete_trials(folder, trials + repeats, job, answer, runner.progress(), further, setup.task)
    refuse_all_failed(folder.run.records, folder.path)
    return None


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
