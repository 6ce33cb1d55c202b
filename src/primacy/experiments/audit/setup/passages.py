"""Set up questions with retrieved passages, whose replies are free text."""

import statistics
from dataclasses import replace
from typing import Any

from primacy.data.retrievals import Accepted, read_retrievals
from primacy.data.words import words
from primacy.errors import InputError
from primacy.experiments.audit.options import AnyTaskOptions
from primacy.experiments.audit.setup.base import (
    Setup,
    announce_data,
    config_for,
    model_settings,
    prompter_for,
    refuse,
    system_template,
)
from primacy.fingerprint import name_of
from primacy.models.backends import backend_of, check_writer, open_model
from primacy.tasks.answering import Answering
from primacy.tasks.builtin import PASSAGES
from primacy.tasks.options import read_template
from primacy.tasks.replies import Reader
from primacy.tasks.task import Choice
from primacy.tasks.templates import Prompter

LONGEST_GOLD = 5  # words in the usual answer


def for_passages(options: AnyTaskOptions, *, templated_system: bool) -> Setup:
    refuse(options, ("labels", "answer", "ties", "gold_as", "data_dir"), "--task answer")
    name, template = read_template(options.template)
    system = system_template(options, allowed=templated_system)
    prompter = Prompter(system + (template or PASSAGES), name=name)
    columns: dict[str, Any] = options.model_dump(include={"text", "gold", "id"})
    columns["passages"] = options.passages or options.options
    dataset, accepted = read_retrievals(options.data, options.split, fields=prompter.uses("passages"), **columns)
    announce_data(dataset)
    prompter.check_on(dataset)
    settings = model_settings(options, options.model, dataset, "answer", system)
    opened = open_model(options.model, settings)
    config = config_for(dataset, opened, prompter.template, {"task": "answer"})
    task = Choice(prompter_for(config, opened.style, name), "answer")
    setup = Setup(dataset=dataset, task=task, model=opened, source=options.model, settings=settings, config=config)
    return answering(setup, options, accepted)


def answering(setup: Setup, options: AnyTaskOptions, accepted: Accepted) -> Setup:
    """Replies are stored as written and graded anew in each run, so the grader is no part of the configuration."""
    check_writer(setup.model)
    lengths = [min(len(words(answer)) for answer in answers) for answers in accepted.values() if answers]
    if lengths and statistics.median(lengths) > LONGEST_GOLD and not options.grader:
        raise InputError(
            f"The answers in {setup.dataset.name} are whole sentences, and the built-in grader looks for an answer's "
            "very words. Give short ones with --gold, or in Python your own grader=, or remove that column."
        )
    grader, local = None if options.dry_run else options.grader, backend_of(setup.model).deterministic
    task = Answering(setup.task, accepted, Reader(setup.settings.get("reader")), grader, local=local)
    notes = (*setup.config.notes, *([f"Replies were graded by {name_of(grader)}."] if grader else []))
    return replace(setup, task=task, config=setup.config.model_copy(update={"notes": notes}))
