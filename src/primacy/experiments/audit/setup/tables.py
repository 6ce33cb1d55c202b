"""Set up a table of texts, whose options, tools or few-shot examples are reordered."""

import logging
from collections import Counter
from dataclasses import replace
from typing import Any, cast

from primacy.data.items import Dataset
from primacy.data.labels import read_descriptions
from primacy.data.loader import load_dataset
from primacy.data.request_lists import example_names
from primacy.data.requests import is_request_log, read_tools
from primacy.data.rows import find_column
from primacy.data.task_items import load_task_items
from primacy.errors import InputError
from primacy.experiments.audit.options import AnyTaskOptions, TaskOptions
from primacy.experiments.audit.setup.base import (
    Setup,
    announce_data,
    config_for,
    forced_call,
    model_settings,
    prompter_for,
    refuse,
    system_template,
)
from primacy.models.backends import open_model
from primacy.tasks.builtin import builtin_template, few_shot_template, task_template
from primacy.tasks.options import DataOptions, read_template
from primacy.tasks.prompt import AnswerKind
from primacy.tasks.task import Choice, FewShot, Task, TaskName, ToolChoice
from primacy.tasks.templates import Prompter, spaced

log = logging.getLogger("primacy")

MAX_EXAMPLES = 512


def set_up(options: TaskOptions, task: TaskName = "choose", *, templated_system: bool = False) -> Setup:
    """For a table whose options are listed by a template."""
    if not options.model_fields_set & {*DataOptions.model_fields, "template", "judge"} and is_request_log(options.data):
        raise InputError("The data is a log of requests, which only `audit` and `fix` take. Give a table of texts.")
    judge = options.judge
    ties = judge and options.ties is not False
    answer: AnswerKind = options.answer or ("letter" if judge else "number" if task == "rank" else "text")
    if (judge or task == "rank") and answer == "text" and (judge or options.template is None):
        who = "A judge names its winner" if judge else "A ranking goes"
        raise InputError(f"{who} by letter or number. Give --answer letter or --answer number.")
    if task == "score" and options.answer:
        raise InputError("A rubric's levels go by their own numbers. Leave out --answer.")
    if options.ties and not judge:
        raise InputError("Only a judge can be offered a tie. Add --judge.")
    name, template = read_template(options.template)
    system = system_template(options, allowed=templated_system)
    dataset, descriptions = _read_table(options, task, need_text=template is None and not system)
    announce_data(dataset)
    if template is not None:
        given = Prompter(system + template, name=name, answer=answer, ties=ties, descriptions=descriptions)
        given.check_on(dataset)
        if descriptions and not given.uses("descriptions"):
            log.warning(
                f"{name} does not show the labels' descriptions. They are in `descriptions`, one for each option."
            )

    settings = model_settings(options, options.model, dataset, task, system)
    opened = open_model(options.model, settings)
    style, lead = opened.style, ""
    respelt = template is None and style.spaced and any(a != b for a, b in spaced(dataset.labels or ()).items())
    if template is None and system and Prompter(system).uses("options"):
        template, respelt = "{{ text }}", False
    elif template is None and task == "choose":
        template, lead = builtin_template(dataset, answer=answer, style=style, judge=judge, ties=ties)
    elif template is None:
        template = task_template(task, dataset, answer, style)
    config = config_for(dataset, opened, system + template, {"task": task, "descriptions": descriptions or None})
    config = config.model_copy(
        update={"judge": judge, "ties_offered": ties, "lead": lead, "spaced_labels": respelt, "answer": answer}
    )
    listing = Choice(prompter_for(config, style, name), task, located="edits" in config.model)
    return Setup(dataset=dataset, task=listing, model=opened, source=options.model, settings=settings, config=config)


def for_tools(options: AnyTaskOptions) -> Setup:
    refuse(options, ("labels", "options", "answer", "ties"), "--tools")
    tools, (name, template) = read_tools(options.tools), read_template(options.template)
    system = system_template(options, allowed=True)
    columns: dict[str, Any] = {column: getattr(options, column) for column in DataOptions.model_fields}
    columns["labels"] = [tool.name for tool in tools]
    dataset = load_dataset(options.data, need_text=template is None, **columns)
    if "gold" not in dataset.columns and (gold := find_column(dataset.items[0].row, "tool", "tool_name", "function")):
        columns["gold"] = gold
        dataset = load_dataset(options.data, need_text=template is None, **columns)
    announce_data(dataset)
    prompter = Prompter(system + (template or "{{ text }}"), name=name)
    settings = model_settings(options, options.model, dataset, "choose", system)
    opened = open_model(options.model, settings)
    config = config_for(dataset, opened, prompter.template, {"vary": "tools"}, hashed=tools)
    config = config.model_copy(
        update={"ties_offered": not opened.scoring, "notes": (*config.notes, *forced_call(opened))}
    )
    task = ToolChoice(tools, prompter)
    return Setup(dataset=dataset, task=task, model=opened, source=options.model, settings=settings, config=config)


def for_examples(options: AnyTaskOptions) -> Setup:
    """With --vary list, the examples stay in their order and the labels move."""
    refuse(options, ("options", "answer", "ties"), "--examples")
    name, template = read_template(options.template)
    system = system_template(options, allowed=True)
    try:
        dataset, descriptions = _read_table(options, "choose", need_text=template is None)
    except InputError:  # texts without a gold have no labels of their own, so they take the examples'
        if options.labels is not None:
            raise
        taught = load_dataset(options.examples, text=options.text, gold=options.gold, gold_as=options.gold_as).labels
        named = options.model_copy(update={"labels": taught and list(taught)})
        dataset, descriptions = _read_table(named, "choose", need_text=template is None)
    if (labels := dataset.labels) is None:
        raise InputError("--examples needs one list of labels for every item. Give --labels, or a gold column.")
    shots = load_dataset(
        options.examples, labels=labels, text=options.text, gold=options.gold, gold_as=options.gold_as
    ).items
    if not 2 <= len(shots) <= MAX_EXAMPLES or not all(isinstance(shot.gold, int) for shot in shots):
        raise InputError(f"--examples needs from 2 to {MAX_EXAMPLES} rows, each with its text and its label.")
    # An item that is also an example would have its answer in the prompt.
    kept = [item for item in dataset.items if item.text not in {shot.text for shot in shots}]
    if not kept:
        raise InputError("Every item is one of the examples. Give other items to ask about.")
    skipped = +Counter({**dataset.skipped, "it is one of the examples": len(dataset.items) - len(kept)})
    announce_data(dataset := replace(dataset, items=kept, skipped=dict(skipped)))

    settings = model_settings(options, options.model, dataset, "choose", system)
    opened = open_model(options.model, settings)
    shown_as = spaced(labels) if template is None and opened.style.spaced else {}
    carried = tuple(labels[cast(int, shot.gold)] for shot in shots)
    examples = [
        {"text": shot.text, "label": shown_as.get(label, label)} for shot, label in zip(shots, carried, strict=True)
    ]
    template = system + (template or few_shot_template(dataset, opened.style))
    prompter = Prompter(
        template,
        name=name,
        shown_as=shown_as,
        specials=opened.style.specials,
        descriptions=descriptions,
        examples=examples,
    )
    if not prompter.uses("examples"):
        raise InputError(
            f"{name} does not show the examples. Add {{% for example in examples %}}{{{{ example.text }}}}: "
            "{{ example.label }} {% endfor %}"
        )
    task: Task = Choice(prompter)
    if options.vary == "list":
        prompter.check_on(dataset)
    else:
        task, names = FewShot(prompter, labels, carried), example_names([shot.text for shot in shots], carried)
        items = [
            replace(item, options=names, gold=None, target=labels[item.gold] if isinstance(item.gold, int) else None)
            for item in dataset.items
        ]
        dataset = replace(dataset, items=items, labels=names)
    described = {"vary": options.vary or "examples", "descriptions": descriptions or None}
    config = config_for(dataset, opened, template, described, hashed=[labels, examples])
    return Setup(dataset=dataset, task=task, model=opened, source=options.model, settings=settings, config=config)


def _read_table(options: TaskOptions, task: TaskName, *, need_text: bool) -> tuple[Dataset, dict[str, str]]:
    """With its labels' descriptions."""
    columns: dict[str, Any] = {name: getattr(options, name) for name in DataOptions.model_fields}
    if task == "choose":
        dataset = load_dataset(options.data, judge=options.judge, need_text=need_text, **columns)
    else:
        dataset = load_task_items(options.data, task, columns, need_text=need_text)
    descriptions = read_descriptions(options.labels)
    return replace(dataset, described=bool(descriptions)), descriptions
