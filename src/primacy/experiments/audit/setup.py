"""Read the data, open the model, and settle the task: what is reordered, and how it is asked.

Files are read first, so that a fault in one shows before the wait for a model.
"""

import hashlib
import json
import logging
import os
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from primacy.data.items import REQUEST, Dataset, Item, fingerprint
from primacy.data.labels import read_descriptions
from primacy.data.loader import load_dataset
from primacy.data.request_lists import example_names, label_of
from primacy.data.requests import RequestLog, is_request_log, read_requests, read_tools
from primacy.data.retrievals import Accepted, read_retrievals, with_answers
from primacy.data.rows import cell_text, find_column
from primacy.data.task_items import graded, load_task_items
from primacy.data.words import words
from primacy.errors import InputError
from primacy.experiments.audit.options import AnyTaskOptions, TaskOptions
from primacy.fingerprint import name_of
from primacy.models.backends import backend_of, for_requests, open_model, writer_settings
from primacy.models.base import Model
from primacy.models.hosted.openai import check_scorable
from primacy.options import Options
from primacy.render.blocks import skipped_notes
from primacy.runs.config import RunConfig, versions_for
from primacy.runs.dry_run import CheckedTrials, fitting
from primacy.tasks.answering import Answering
from primacy.tasks.builtin import PASSAGES, builtin_template, few_shot_template, task_template
from primacy.tasks.options import DataOptions, read_template
from primacy.tasks.orders import Trial
from primacy.tasks.prompt import AnswerKind, Prompt, Style
from primacy.tasks.replies import Reader
from primacy.tasks.task import Choice, FewShot, LoggedRequests, Task, TaskName, ToolChoice
from primacy.tasks.templates import SYSTEM_END, Prompter, spaced

log = logging.getLogger("primacy")

MAX_EXAMPLES = 512
LONGEST_GOLD = 5  # words in the usual answer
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


def set_up_any(options: AnyTaskOptions, *, templated_system: bool = True) -> Setup:
    if options.task != "answer":
        _refuse(options, ("passages", "grader"), "any task but --task answer")
    of_a_table = {*DataOptions.model_fields, "template", "judge", "tools", "examples", "passages"}
    if not options.model_fields_set & of_a_table and is_request_log(options.data):
        return _for_requests(options)
    if options.vary not in (
        None,
        "list",
        *(name for name in ("tools", "examples") if getattr(options, name) is not None),
    ):
        raise InputError(
            f"--vary {options.vary:.60} is for a log of requests. For a table, give --tools FILE or --examples FILE."
        )
    special = [flag for flag in ("tools", "examples") if getattr(options, flag) is not None]
    special += [f"task {options.task}"] * (options.task not in (None, "choose"))
    if len(chosen := special + ["judge"] * options.judge) > 1:
        raise InputError(f"--{chosen[0]} cannot go with --{chosen[1]}. For such a prompt, audit a log of its requests.")
    if options.tools is not None:
        return _for_tools(options)
    if options.examples is not None:
        return _for_examples(options)
    if options.task == "answer":
        return _for_passages(options, templated_system=templated_system)
    return set_up(options, options.task or "choose", templated_system=templated_system)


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
    system = _system_template(options, allowed=templated_system)
    dataset, descriptions = _read_table(options, task, need_text=template is None and not system)
    announce_data(dataset)
    if template is not None:
        given = Prompter(system + template, name=name, answer=answer, ties=ties, descriptions=descriptions)
        given.check_on(dataset)
        if descriptions and not given.uses("descriptions"):
            log.warning(
                f"{name} does not show the labels' descriptions. They are in `descriptions`, one for each option."
            )

    settings = _model_settings(options, options.model, dataset, task, system)
    opened = open_model(options.model, settings)
    style, lead = opened.style, ""
    respelt = template is None and style.spaced and any(a != b for a, b in spaced(dataset.labels or ()).items())
    if template is None and system and Prompter(system).uses("options"):
        template, respelt = "{{ text }}", False
    elif template is None and task == "choose":
        template, lead = builtin_template(dataset, answer=answer, style=style, judge=judge, ties=ties)
    elif template is None:
        template = task_template(task, dataset, answer, style)
    config = _config(dataset, opened, system + template, {"task": task, "descriptions": descriptions or None})
    config = config.model_copy(
        update={"judge": judge, "ties_offered": ties, "lead": lead, "spaced_labels": respelt, "answer": answer}
    )
    listing = Choice(prompter_for(config, style, name), task, located="edits" in config.model)
    return Setup(dataset=dataset, task=listing, model=opened, source=options.model, settings=settings, config=config)


def _for_tools(options: AnyTaskOptions) -> Setup:
    _refuse(options, ("labels", "options", "answer", "ties"), "--tools")
    tools, (name, template) = read_tools(options.tools), read_template(options.template)
    system = _system_template(options, allowed=True)
    columns: dict[str, Any] = {column: getattr(options, column) for column in DataOptions.model_fields}
    columns["labels"] = [tool.name for tool in tools]
    dataset = load_dataset(options.data, need_text=template is None, **columns)
    if "gold" not in dataset.columns and (gold := find_column(dataset.items[0].row, "tool", "tool_name", "function")):
        columns["gold"] = gold
        dataset = load_dataset(options.data, need_text=template is None, **columns)
    announce_data(dataset)
    prompter = Prompter(system + (template or "{{ text }}"), name=name)
    settings = _model_settings(options, options.model, dataset, "choose", system)
    opened = open_model(options.model, settings)
    config = _config(dataset, opened, prompter.template, {"vary": "tools"}, hashed=tools)
    config = config.model_copy(
        update={"ties_offered": not opened.scoring, "notes": (*config.notes, *_forced_call(opened))}
    )
    task = ToolChoice(tools, prompter)
    return Setup(dataset=dataset, task=task, model=opened, source=options.model, settings=settings, config=config)


def _for_examples(options: AnyTaskOptions) -> Setup:
    """With --vary list, the examples stay in their order and the labels move."""
    _refuse(options, ("options", "answer", "ties"), "--examples")
    name, template = read_template(options.template)
    system = _system_template(options, allowed=True)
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

    settings = _model_settings(options, options.model, dataset, "choose", system)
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
    config = _config(dataset, opened, template, described, hashed=[labels, examples])
    return Setup(dataset=dataset, task=task, model=opened, source=options.model, settings=settings, config=config)


def _for_passages(options: AnyTaskOptions, *, templated_system: bool) -> Setup:
    _refuse(options, ("labels", "answer", "ties", "gold_as", "data_dir"), "--task answer")
    name, template = read_template(options.template)
    system = _system_template(options, allowed=templated_system)
    prompter = Prompter(system + (template or PASSAGES), name=name)
    columns: dict[str, Any] = options.model_dump(include={"text", "gold", "id"})
    columns["passages"] = options.passages or options.options
    dataset, accepted = read_retrievals(options.data, options.split, fields=prompter.uses("passages"), **columns)
    announce_data(dataset)
    prompter.check_on(dataset)
    settings = _model_settings(options, options.model, dataset, "answer", system)
    opened = open_model(options.model, settings)
    config = _config(dataset, opened, prompter.template, {"task": "answer"})
    task = Choice(prompter_for(config, opened.style, name), "answer")
    setup = Setup(dataset=dataset, task=task, model=opened, source=options.model, settings=settings, config=config)
    return _answering(setup, options, accepted)


def _answering(setup: Setup, options: AnyTaskOptions, accepted: Accepted) -> Setup:
    """Replies are stored as written and graded anew in each run, so the grader is no part of the configuration."""
    if setup.model.edits_by_list:
        raise InputError("An edit goes by the list of options, and passages are none. Give it a position instead.")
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


def _for_requests(options: AnyTaskOptions) -> Setup:
    _refuse(options, ("system", "answer", "ties"), "a log of requests, which are sent as they are")
    logged = read_requests(options.data, options.vary, options.task)
    _, first = logged.requests[logged.dataset.items[0].id]
    task: TaskName = options.task or ("select" if first.many else "choose")
    if task != "choose" and first.kind in ("tools", "examples"):
        raise InputError(f"--task {task} is for an enum or a list in a message, and not for {first.about}.")
    if task == "answer":
        dataset, accepted = with_answers(logged.dataset, logged.golds)
    else:
        dataset = replace(logged.dataset, items=[_with_gold(item, logged, task) for item in logged.dataset.items])
    announce_data(dataset)
    items = dataset.items
    labels = {label for _, found in logged.requests.values() for label in found.labels}
    labels |= {item.target for item in items if isinstance(item.target, str)}

    source, api = for_requests(options.model, logged.api)
    settings = _model_settings(options, source, dataset, task, "")
    if backend_of(source).service and settings.get("scores") == "all":
        raise InputError("--scores all would change the requests, which are sent as they are. Leave it out.")
    opened, calls = open_model(source, settings), first.kind == "tools"
    hashes = [item.row[REQUEST] for item in items]
    config = _config(dataset, opened, None, {"task": task, "vary": first.kind, "api": api}, hashed=hashes)
    if calls:
        config = config.model_copy(
            update={"ties_offered": not opened.scoring, "notes": (*config.notes, *_forced_call(opened))}
        )
    asking = LoggedRequests(logged.requests, api, task, tuple(sorted(labels)))
    setup = Setup(dataset=dataset, task=asking, model=opened, source=source, settings=settings, config=config)
    return _answering(setup, options, accepted) if task == "answer" else setup


def _with_gold(item: Item, logged: RequestLog, task: TaskName) -> Item:
    (gold, where), (_, found) = logged.golds.get(item.id, (None, f"Request {item.id}")), logged.requests[item.id]
    if found.labels:
        return replace(item, target=None if gold is None else label_of(cell_text(gold)))
    if found.kind == "tools" and gold in ("none", "tie", []) and gold not in item.options:
        return replace(item, gold="tie")
    return graded(item, task, gold, where, found.marks)


def _forced_call(model: Model) -> list[str]:
    return [
        "The tools' names were scored, so one is always called. With --generate the model may call none."
    ] * model.scoring


def _refuse(options: Options, keywords: Sequence[str], what: str) -> None:
    if idle := [keyword for keyword in keywords if getattr(options, keyword) is not None]:
        raise InputError(f"{options.spelling(idle[0])} does not apply to {what}. Leave it out.")


def _system_template(options: TaskOptions, *, allowed: bool) -> str:
    """The start of the whole template, or nothing where the system message is the same text in every prompt."""
    system = getattr(options, "system", None) or ""
    if allowed and len(system) < 1000 and os.path.isfile(os.path.expanduser(system)):  # noqa: PTH111, PTH113 (never raise)
        system = read_template(Path(system))[1] or ""
    elif not (allowed and ("{{" in system or "{%" in system)):
        return ""
    return system + SYSTEM_END


def _read_table(options: TaskOptions, task: TaskName, *, need_text: bool) -> tuple[Dataset, dict[str, str]]:
    """With its labels' descriptions."""
    columns: dict[str, Any] = {name: getattr(options, name) for name in DataOptions.model_fields}
    if task == "choose":
        dataset = load_dataset(options.data, judge=options.judge, need_text=need_text, **columns)
    else:
        dataset = load_task_items(options.data, task, columns, need_text=need_text)
    descriptions = read_descriptions(options.labels)
    return replace(dataset, described=bool(descriptions)), descriptions


def _model_settings(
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


def _config(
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
