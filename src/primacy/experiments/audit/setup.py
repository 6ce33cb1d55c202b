"""The start of a run in which a model picks an option: read the data, open the model, and settle the prompt."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from primacy.data.items import Dataset, Item, fingerprint
from primacy.data.loader import load_dataset
from primacy.errors import InputError
from primacy.experiments.audit.options import TaskOptions
from primacy.models.backends import open_model
from primacy.models.base import Model
from primacy.models.hosted.openai import check_scorable
from primacy.render.blocks import skipped_notes
from primacy.runs.config import RunConfig, versions_for
from primacy.runs.dry_run import CheckedTrials, fitting
from primacy.tasks.options import DataOptions, read_template
from primacy.tasks.orders import Order, Trial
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
