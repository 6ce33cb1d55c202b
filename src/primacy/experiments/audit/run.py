"""Read the data, open the model, settle the prompt, and make an audit's trials."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from primacy.data.items import Dataset, Item, fingerprint, sample
from primacy.data.loader import load_dataset
from primacy.errors import InputError
from primacy.experiments.audit.options import AuditOptions, TaskOptions
from primacy.experiments.kernel import Runner
from primacy.models.backends import open_model, stored_backend
from primacy.models.base import Answers, Model
from primacy.models.hosted.openai import check_scorable
from primacy.render.blocks import skipped_notes
from primacy.runs.config import RunConfig, versions_for
from primacy.runs.dry_run import CheckedTrials, DryRun, estimate, fitting
from primacy.runs.folder import RunFolder
from primacy.runs.records import Record
from primacy.runs.trials import Job, complete_trials, refuse_all_failed, watch
from primacy.tasks.options import DataOptions, DesignOptions, read_template
from primacy.tasks.orders import Order, Trial, noise_sample, plan
from primacy.tasks.prompt import AnswerKind, Prompt, Style
from primacy.tasks.templates import Prompter, builtin_template, spaced

log = logging.getLogger("primacy")


@dataclass(frozen=True, kw_only=True)
class Setup:
    dataset: Dataset
    model: Model
    prompter: Prompter
    config: RunConfig  # lacking the design

    @property
    def shared(self) -> bool:
        return self.dataset.labels is not None

    def prompt(self, item: Item, order: Order) -> Prompt:
        """An edit may need to know where the list lies."""
        return (self.prompter.located if "edits" in self.config.model else self.prompter)(item, order)

    def prompt_of(self, trial: Trial) -> Prompt:
        return self.prompt(trial.item, trial.order)


def set_up(options: TaskOptions) -> Setup:
    """Files are read first, so that a fault in one shows before the wait for a model."""
    judge = options.judge
    ties = judge and options.ties is not False
    answer: AnswerKind = options.answer or ("letter" if judge else "text")
    if judge and answer == "text":
        raise InputError("A judge names its winner by letter or number. Give --answer letter or --answer number.")
    if options.ties and not judge:
        raise InputError("Only a judge can be offered a tie. Add --judge.")
    name, template = read_template(options.template)
    columns: dict[str, Any] = {name: getattr(options, name) for name in DataOptions.model_fields}
    dataset = load_dataset(options.data, judge=judge, need_text=template is None, **columns)
    announce_data(dataset)
    if template is not None:
        Prompter(template, name=name, answer=answer, ties=ties).check_on(dataset)

    opened = open_model(options.model, dict(options))
    style, lead = opened.style, ""
    respelt = template is None and style.spaced and any(a != b for a, b in spaced(dataset.labels or ()).items())
    if template is None:
        template, lead = builtin_template(dataset, answer=answer, style=style, judge=judge, ties=ties)
    config = RunConfig(
        data=dataset.name,
        data_hash=fingerprint(dataset, Prompter(template).columns(dataset.items[0])),
        labels=dataset.labels,
        judge=judge,
        candidates=dataset.candidates,
        ties_offered=ties,
        model=opened.identity(),
        template=template,
        lead=lead,
        spaced_labels=respelt,
        answer=answer,
        credit=dataset.credit,
        columns=dict(dataset.columns),
        skipped=dict(dataset.skipped),
        notes=dataset.notes,
        versions=versions_for(opened),
    )
    return Setup(dataset=dataset, model=opened, prompter=prompter_for(config, style, name), config=config)


def prompter_for(config: RunConfig, style: Style, name: str = "The template") -> Prompter:
    return Prompter(
        config.template or "",
        name=name,
        answer=config.answer or "text",
        ties=config.ties_offered,
        lead=config.lead if style.takes_lead else "",
        shown_as=spaced(config.labels or ()) if config.spaced_labels else None,
        specials=style.specials,
    )


def announce_data(dataset: Dataset) -> None:
    labels = f", {len(dataset.labels)} labels" if dataset.labels else ""
    columns = "".join(f"; {role}: {column}" for role, column in dataset.columns.items())
    log.info(f"{dataset.name}: {len(dataset.items):,} items{labels}{columns}")
    for note in (*dataset.notes, *skipped_notes(dataset.skipped)):
        log.info(note)


def check(setup: Setup, trials: Sequence[Trial], *, skip_unfit: bool) -> CheckedTrials:
    if setup.config.model.get("logprobs"):
        for trial in trials:
            check_scorable(setup.prompt_of(trial))
    remedy = "Change the options or the prompt, or use another model"
    return fitting(setup.model, trials, [setup.prompt_of], setup.dataset.name, remedy, skip=skip_unfit)


MAX_TRIALS, MAX_SLOTS = 500_000, 10_000_000  # the slots are those of all the trials together
ADVICE_SAMPLE = 64  # prompts looked at to tell how much they share


def run_audit(options: AuditOptions, runner: Runner) -> DryRun | None:
    setup = set_up(options)
    # A judge's result as shipped is the point of its report, and with two candidates it costs nothing more.
    shipped = options.judge if options.shipped is None else options.shipped
    trials, config = plan_run(setup, options, repeats=options.repeats or 1, shipped=shipped)
    folder, job = runner.folder_for(config), Job(setup.model, options.model, dict(options))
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
        folder.run = complete_trials(folder, trials + repeats, job, answer, runner.progress(), further)
    refuse_all_failed(folder.run.records, folder.path)
    return None


def _samples_noise(config: RunConfig, folder: RunFolder) -> bool:
    """A stored run keeps the plan that it had, so that resuming it costs no more."""
    if folder.holds_a_run() and folder.has_answers():
        return folder.config().noise_sample
    return not stored_backend(config.model).deterministic


def _vary(records: Sequence[Record]) -> bool:
    answers = {(record.item, record.order, record.choice) for record in records if record.status in ("ok", "tie")}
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
    checked = check(setup, plan(items, shared=setup.shared, **design), skip_unfit=options.skip_unfit)
    described = {
        "limit": options.limit,
        "planned": len(checked.trials),
        "skipped": setup.config.skipped | checked.skipped,
        "notes": (*setup.config.notes, *checked.cautions),
        "example_prompt": setup.model.shown(setup.prompt_of(checked.trials[0])),
    }
    return checked.trials, setup.config.model_copy(update=design | described)
