"""A settled task, and the steps towards it that every kind of data takes."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from primacy.data.items import Dataset, fingerprint
from primacy.errors import InputError
from primacy.experiments.audit.options import TaskOptions
from primacy.models.backends import writer_settings
from primacy.models.base import Model
from primacy.models.hosted.openai import check_scorable
from primacy.options import Options
from primacy.render.blocks import skipped_notes
from primacy.runs.config import RunConfig, versions_for
from primacy.runs.dry_run import CheckedTrials, fitting
from primacy.tasks.options import read_template
from primacy.tasks.orders import Trial
from primacy.tasks.prompt import Prompt, Style
from primacy.tasks.task import Task, TaskName
from primacy.tasks.templates import SYSTEM_END, Prompter, spaced

log = logging.getLogger("primacy")

ANSWER_TOKENS = 32  # for a local model's free answer
REPLY_TOKENS = 16  # for a local model's list of options, beside those for each


@dataclass(frozen=True, kw_only=True)
class Setup:
    dataset: Dataset
    task: Task
    model: Model
    source: Any  # what the model was opened from, and
    settings: Mapping[str, Any]  # with which, for a worker to open the same
    config: RunConfig  # lacking the design

    @property
    def shared(self) -> bool:
        return self.dataset.labels is not None

    @property
    def prompter(self) -> Prompter:
        return prompter_for(self.config, self.model.style)

    def prompt_of(self, trial: Trial) -> Prompt:
        return self.task.prompt(trial.item, trial.order)


def refuse(options: Options, keywords: Sequence[str], what: str) -> None:
    if idle := [keyword for keyword in keywords if getattr(options, keyword) is not None]:
        raise InputError(f"{options.spelling(idle[0])} does not apply to {what}. Leave it out.")


def system_template(options: TaskOptions, *, allowed: bool) -> str:
    """The start of the whole template, or nothing where the system message is the same text in every prompt."""
    system = getattr(options, "system", None) or ""
    if allowed and len(system) < 1000 and os.path.isfile(os.path.expanduser(system)):  # noqa: PTH111, PTH113 (never raise)
        system = read_template(Path(system))[1] or ""
    elif not (allowed and ("{{" in system or "{%" in system)):
        return ""
    return system + SYSTEM_END


def model_settings(
    options: TaskOptions, model: object, dataset: Dataset, task: TaskName, system: str
) -> dict[str, Any]:
    """A list of options or a free answer cannot be scored, so a local model writes it."""
    settings = dict(options) | ({"system": None} if system else {})
    if task == "answer":
        return writer_settings(model, settings, ANSWER_TOKENS)
    if task not in ("select", "rank"):
        return settings
    most = max(len(item.options) for item in dataset.items)
    return writer_settings(model, settings, REPLY_TOKENS + (6 * most if task == "rank" else min(8 * most, 64)))


def config_for(
    dataset: Dataset, model: Model, template: str | None, settings: Mapping[str, Any], hashed: object = None
) -> RunConfig:
    """A setting at its default is left out, as in the runs from before it. `hashed` is whatever else prompts show."""
    data_hash = fingerprint(dataset, Prompter(template or "").columns(dataset.items[0]))
    if model.edits_by_list and (hashed or SYSTEM_END in (template or "")):
        raise InputError(
            "An edit goes by the list, which can be placed only in one plain prompt. Give it a position instead."
        )
    return RunConfig(
        data=dataset.name,
        data_hash=hashlib.sha256(json.dumps([data_hash, hashed]).encode()).hexdigest() if hashed else data_hash,
        labels=dataset.labels,
        candidates=dataset.candidates,
        model=model.identity(),
        template=template,
        settings={name: value for name, value in settings.items() if value not in (None, "choose")},
        credit=dataset.credit,
        columns=dict(dataset.columns),
        skipped=dict(dataset.skipped),
        notes=dataset.notes,
        versions=versions_for(model),
    )


def forced_call(model: Model) -> list[str]:
    return [
        "The tools' names were scored, so one is always called. With --generate the model may call none."
    ] * model.scoring


def prompter_for(config: RunConfig, style: Style, name: str = "The template") -> Prompter:
    return Prompter(
        config.template or "",
        name=name,
        answer=config.answer or "text",
        ties=config.ties_offered,
        lead=config.lead if style.takes_lead else "",
        shown_as=spaced(config.labels or ()) if config.spaced_labels else None,
        specials=style.specials,
        descriptions=cast(dict[str, str] | None, config.settings.get("descriptions")),
    )


def announce_data(dataset: Dataset, items: int = 0) -> None:
    """`items` is their number, where the dataset is only a first part."""
    labels = f", {len(dataset.labels)} labels" if dataset.labels else ""
    columns = "".join(f"; {role}: {column}" for role, column in dataset.columns.items())
    log.info(f"{dataset.name}: {items or len(dataset.items):,} items{labels}{columns}")
    for note in (*dataset.notes, *skipped_notes(dataset.skipped)):
        log.info(note)


def check(setup: Setup, trials: Sequence[Trial], *, skip_unfit: bool) -> CheckedTrials:
    if setup.config.model.get("logprobs"):
        for trial in trials:
            check_scorable(setup.prompt_of(trial))
    remedy = "Change the options or the prompt, or use another model"
    return fitting(setup.model, trials, [setup.prompt_of], setup.dataset.name, remedy, skip=skip_unfit)
