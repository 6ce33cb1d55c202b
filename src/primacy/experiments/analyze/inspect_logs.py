"""Inspect's logs of multiple-choice tasks, `.eval` or `.json`, through Inspect's own reader."""

import hashlib
import re
import string
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from primacy.data.rows import cell_text
from primacy.errors import InputError, require
from primacy.experiments.analyze.quiz_logs import QuestionIds, ShownList, fields_shown, find_list, strings_in
from primacy.experiments.analyze.sources import LoggedTrial, LogNotes, Source, select
from primacy.tasks.prompt import Status

_JSON_START = re.compile(rb'\s*\{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval":')
_STOPS: dict[str, Status] = {"max_tokens": "cut_off", "model_length": "cut_off", "content_filter": "refused"}
_SEVERAL = "lets a reply pick several options. Only single choices can be analysed."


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


def read_inspect(source: Source, findings: LogNotes, questions: QuestionIds, models: set[str]) -> Iterator[LoggedTrial]:
    """The log's model is added to `models`."""
    log = _open(source)
    models.add(log.eval.model)
    if any(step.params.get("multiple_correct") for step in log.plan.steps):
        raise InputError(f"{source.name} {_SEVERAL}")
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
        if getattr(sample, "invalidation", None):  # older versions have none
            findings.skipped["the sample was invalidated"] += 1
        elif len(sample.choices or ()) < 2:
            findings.skipped["the sample has no choices"] += 1
        elif joined := questions.join(_trial(source, number, sample, rewritten, findings), source.name):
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


def _trial(source: Source, number: int, sample: Any, rewritten: bool, findings: LogNotes) -> LoggedTrial:
    # The target and the score's answer are letters of `sample.choices`, whatever order the model was shown.
    options = tuple(choice.strip() for choice in sample.choices)
    labels = [*string.ascii_uppercase, *map(str, range(1, len(options)))][: len(options)]
    failure: Status | None = "error" if sample.error else "cut_off" if sample.limit else None
    scores = list((sample.scores or {}).values())
    if not scores and not failure:
        raise source.error(number, "the sample has no score, which holds the answer. Run 'inspect score' on the log.")
    calls = [event for event in sample.events if event.event == "model"]
    prompt, listed = _sent(calls, scores, options, labels)
    if listed is None and rewritten and not failure:
        raise source.error(
            number,
            "the task ran multiple_choice(shuffle=True), which rewrites the log to the unshuffled order, and the log "
            "has no model event with the order that was shown. Run it again with shuffle_choices on the data set.",
        )
    shown = listed.options if listed else options
    slots = {label: shown.index(option) for label, option in zip(labels, options, strict=True)}
    target = _labels_in(" ".join(strings_in(sample.target)), labels)
    answer = next(filter(None, (_labels_in(cell_text(score.answer), labels) for score in scores)), [])
    if len(target) > 1 or len(answer) > 1 or "ANSWER: $LETTERS" in prompt:
        raise source.error(number, f"the sample {_SEVERAL}")
    if failure and answer:
        findings.fallbacks["error" if sample.error else "limit"] += 1
    choice = slots[answer[0]] if answer and not failure else None
    output = sample.output if shown == options or not calls else calls[0].output
    stop = output.choices[0].stop_reason if output.choices else ""
    status = failure or ("ok" if choice is not None else _STOPS.get(stop, "unparsed"))
    text = _text(sample.input)
    extras = fields_shown(prompt, listed, strings_in(sample.metadata)) if listed else []  # a template may show them
    text = "\n".join([*(extra for extra in extras if extra not in text), text])
    gold, lettered = slots[target[0]] if target else None, shown == options and bool(output.completion)
    return LoggedTrial(number, cell_text(sample.id), shown, status, choice, gold, text, output.completion, lettered)


def _labels_in(text: str, labels: list[str]) -> list[str]:
    """The labels in `B`, `A, C` or `AC`; none if it holds anything else."""
    parts = re.findall(r"\d+|[^\s,]", text.upper())
    is_word = len(parts) > 1 and text.isalpha() and not text.isupper()
    return list(dict.fromkeys(parts)) if set(parts) <= set(labels) and not is_word else []


def _sent(
    calls: list[Any], scores: list[Any], options: tuple[str, ...], labels: list[str]
) -> tuple[str, ShownList | None]:
    """The prompt that was really sent, else the scorer's account of a shuffle, and the list in it."""
    prompts = [message.text for call in calls for message in reversed(call.input) if message.role == "user"]
    accounts = [score.explanation or "" for score in scores]
    for text in prompts + [account for account in accounts if account.startswith("Choices were shuffled")]:
        listed = find_list(text, labels, options)
        if listed and sorted(listed.options) == sorted(options):
            return text, listed
    return "", None


def _text(question: Any) -> str:
    """A picture or a sound is part of the question, and stands in it as a hash."""
    if isinstance(question, str):
        return question
    contents = (message.content for message in question)
    parts = (part for content in contents for part in ([content] if isinstance(content, str) else content))
    return "\n".join(
        part if isinstance(part, str) else part.text if part.type == "text" else _hashed(part) for part in parts
    )


def _hashed(part: Any) -> str:
    return f"[{part.type} {hashlib.sha256(part.model_dump_json().encode()).hexdigest()[:12]}]"
