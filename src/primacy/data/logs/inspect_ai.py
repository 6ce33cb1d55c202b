"""Inspect's logs of multiple-choice tasks, `.eval` or `.json`, through Inspect's own reader."""

import re
import string
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from primacy.data.logs.questions import Questions, find_list
from primacy.data.logs.source import Source, select
from primacy.data.logs.trial import Findings, Status, Trial
from primacy.data.rows import cell_text
from primacy.errors import InputError, require

_JSON_START = re.compile(rb'\s*\{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval":')
_STOPS: dict[str, Status] = {"max_tokens": "cut_off", "model_length": "cut_off", "content_filter": "refused"}


def inspect_format(source: Source) -> Literal["eval", "json"] | None:
    if not isinstance(source.origin, Path):
        return None
    with source.origin.open("rb") as file:
        start = file.read(256)
    if _JSON_START.match(start):
        return "json"
    try:
        with zipfile.ZipFile(source.origin) as archive:  # a workbook is a zip file too
            return "eval" if {"header.json", "_journal/start.json"} & set(archive.namelist()) else None
    except zipfile.BadZipFile:
        return "eval" if source.origin.suffix == ".eval" else None


def read_inspect(source: Source, findings: Findings, questions: Questions, models: set[str]) -> Iterator[Trial]:
    """`models` gathers the logs' models, which must be one: two models' disagreements would pass for flips."""
    log = _open(source)
    models.add(log.eval.model)
    if len(models) > 1:
        raise InputError(f"{source.name} is a log of another model ({log.eval.model}). Analyse one model at a time.")
    if any(step.params.get("multiple_correct") for step in log.plan.steps):
        raise InputError(f"{source.name} lets a reply pick several options. Only single choices can be analysed.")
    samples = _selected(source, log.samples or [])
    if not any(sample.choices for _, sample in samples):
        raise InputError(
            f"{source.name} has no sample with choices. Only multiple-choice tasks can be analysed, "
            "run without --no-log-samples."
        )
    findings.note(f"Inspect ran the task {log.eval.task!r} on {log.eval.model}.")
    if log.status != "success":
        findings.note(f"{Path(source.name).name} has the status {log.status!r}, so it may lack samples.")
    rewritten = any(step.params.get("shuffle") for step in log.plan.steps)
    for number, sample in samples:
        if len(sample.choices or ()) < 2:
            findings.skipped["the sample has no choices"] += 1
        elif joined := questions.join(_trial(source, number, sample, rewritten), source.name):
            yield joined


def _open(source: Source) -> Any:
    reader = require("inspect_ai.log", extra="inspect", purpose="Reading an Inspect log")
    try:
        path = Path(source.name).resolve()
        return reader.read_eval_log(path, format=inspect_format(source), resolve_attachments=True)
    except Exception as error:  # zipfile, Zstandard, JSON and pydantic each raise their own
        raise InputError(
            f"Inspect could not read {source.name} ({error!s:.300}). Check it with 'inspect log dump', and that "
            "the Inspect here is as new as the one that wrote it."
        ) from error


def _selected(source: Source, samples: list[Any]) -> list[tuple[int, Any]]:
    """`where` sees a sample's id, epoch and metadata."""
    if not source.where:
        return list(enumerate(samples, start=1))
    rows = [{**sample.metadata, "id": sample.id, "epoch": sample.epoch} for sample in samples]
    columns = list({name: None for row in rows for name in row})
    kept = select(enumerate(rows, start=1), source.where, columns, source.name)
    return [(number, samples[number - 1]) for number, _ in kept]


def _trial(source: Source, number: int, sample: Any, rewritten: bool) -> Trial:
    # The target and the score's answer are letters of `sample.choices`, whatever order the model was shown.
    options = tuple(choice.strip() for choice in sample.choices)
    labels = [*string.ascii_uppercase, *map(str, range(1, len(options)))][: len(options)]
    scores = list((sample.scores or {}).values())
    if not scores and not sample.error:
        raise source.error(number, "the sample has no score, which holds the answer. Run 'inspect score' on the log.")
    shown = _shown(sample, options, labels)
    if shown is None and rewritten and not sample.error:
        raise source.error(
            number,
            "the task ran multiple_choice(shuffle=True), which rewrites the log to the unshuffled order, and the log "
            "has no model event with the order that was shown. Run it again with shuffle_choices on the data set.",
        )
    shown = shown or options
    slots = {label: shown.index(option) for label, option in zip(labels, options, strict=True)}
    answers = (cell_text(score.answer).upper() for score in scores)
    choice = next((slots[answer] for answer in answers if answer in slots), None)
    targets = [sample.target] if isinstance(sample.target, str) else sample.target
    gold = slots.get(targets[0].strip().upper()) if len(targets) == 1 else None
    calls = (event for event in sample.events if event.event == "model")
    output = next((call.output for call in calls), sample.output) if rewritten else sample.output
    stop = output.choices[0].stop_reason if output.choices else ""
    status: Status = "ok" if choice is not None else "error" if sample.error else _STOPS.get(stop, "unparsed")
    return Trial(number, cell_text(sample.id), shown, status, choice, gold, _text(sample.input), output.completion)


def _shown(sample: Any, options: tuple[str, ...], labels: list[str]) -> tuple[str, ...] | None:
    """The order in the prompt that was really sent, else in the scorer's account of a shuffle."""
    calls = (event for event in sample.events if event.event == "model")
    prompts = [message.text for call in calls for message in reversed(call.input) if message.role == "user"]
    accounts = [score.explanation or "" for score in (sample.scores or {}).values()]
    for text in prompts + [account for account in accounts if account.startswith("Choices were shuffled")]:
        listed = find_list(text, labels, options)
        if listed and sorted(listed.options) == sorted(options):
            return listed.options
    return None


def _text(question: Any) -> str:
    return question if isinstance(question, str) else "\n".join(message.text for message in question)
