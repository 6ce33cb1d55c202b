"""Read what a saved fix is applied to: texts, rows or requests, in memory or in a file of any size."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from primacy.data.chats import Api, Body, turns_key
from primacy.data.fields import tidy_text
from primacy.data.items import Dataset, Item
from primacy.data.loader import load_dataset
from primacy.data.requests import as_sent, body_of, is_request_log, list_in, read_requests, request_rows
from primacy.data.retrievals import read_retrievals
from primacy.data.tables import file_parts, in_parts
from primacy.data.trec import is_run
from primacy.errors import InputError
from primacy.experiments.fix.prompts import task_name
from primacy.experiments.fix.saved import SavedFix
from primacy.runs.config import RunConfig
from primacy.tasks.task import LoggedRequests, Task
from primacy.tasks.templates import Prompter


class Batch(NamedTuple):
    dataset: Dataset
    task: Task | None = None  # for requests, each of which is its own prompt


def given_directly(saved: SavedFix, rows: Sequence[Any]) -> Batch:
    """Every row must give an item, so that answers never shift."""
    config = saved.config
    if saved.task.vary and all(isinstance(row, Mapping) and is_request(body_of(row)) for row in rows):
        return of_requests(saved, [as_sent(body_of(row)) for row in rows])
    texts = [tidy_text(row) if isinstance(row, str) else "" for row in rows]
    if config.labels and config.template and all(texts):  # nothing to find out, and a call must be quick
        items = [Item(id=str(n), text=text, options=config.labels, row={"text": text}) for n, text in enumerate(texts)]
        return Batch(Dataset(name="data", items=items))
    dataset = _table(saved, rows, {})
    if left_out := len(rows) - len(dataset.items):
        reasons = ", ".join(dataset.skipped) or "they are empty"
        raise InputError(f"{left_out:,} of these items cannot be asked about: {reasons}. Leave them out.")
    return Batch(dataset)


def of_requests(saved: SavedFix, bodies: Sequence[Body]) -> Batch:
    vary, task = saved.task.vary or "", task_name(saved.config)
    found = {str(number): (body, list_in(body, vary, task)) for number, body in enumerate(bodies)}
    items = [Item(id=name, text=each.question(body), options=each.options) for name, (body, each) in found.items()]
    return Batch(Dataset(name="requests", items=items), _task(saved, found))


def is_request(row: Mapping[str, Any]) -> bool:
    return isinstance(row.get(turns_key(dict(row))), list) or ("input" in row and "model" in row)


def batches(saved: SavedFix, data: Any, given: Mapping[str, Any]) -> Iterator[Batch]:
    """A file comes in parts, with the columns that its first has. `given` are the user's flags for reading."""
    if saved.task.vary and not given and is_request_log(data):
        numbers = itertools.count()
        for rows, _ in in_parts(request_rows(data)):
            logged = read_requests(data, saved.task.vary, task_name(saved.config), [(next(numbers), r) for r in rows])
            yield Batch(logged.dataset, _task(saved, logged.requests))
        return
    path = Path(os.path.expanduser(data)) if isinstance(data, str | os.PathLike) else None  # noqa: PTH111 (never raises)
    if not (path and os.path.isfile(path)) or given.keys() & {"split", "data_dir"} or is_run(path):  # noqa: PTH113
        yield Batch(_table(saved, data, given))
        return
    columns = {role: saved.config.columns.get(role) for role in ("text", "options", "id")} | dict(given)
    names = [name.strip() for value in columns.values() if isinstance(value, str) for name in value.split(",")]
    for table in file_parts(path, names):
        yield Batch(dataset := _table(saved, table, given))
        given = {role: name for role, name in dataset.columns.items() if role in columns} | dict(given)


def _table(saved: SavedFix, data: Any, given: Mapping[str, Any]) -> Dataset:
    """The contest's columns are tried first, then the obvious ones."""
    config = saved.config
    if config.template is None:
        raise InputError("This fix was fitted on logged requests. Give it requests, each with its messages.")
    if task_name(config) == "answer":
        return _retrievals(config, data, given)
    fixed: dict[str, Any] = {"labels": saved.task.labels or config.labels, "judge": config.judge, "graded": False}
    fixed |= {"need_text": "text" in config.columns, "keeps_marks": task_name(config) == "score"}
    roles, dataset = ("text",) if config.labels else ("text", "options"), None
    for tried in ((*roles, "id"), roles):
        named: dict[str, Any] = {role: config.columns.get(role) for role in tried}
        with suppress(InputError):
            dataset = dataset or load_dataset(data, **{**fixed, **named, **given})
    dataset = dataset or load_dataset(data, **fixed, **given)
    if config.labels and saved.task.labels:  # the options are the few-shot examples
        return replace(dataset, items=[replace(item, options=config.labels) for item in dataset.items])
    return dataset


def _retrievals(config: RunConfig, data: Any, given: Mapping[str, Any]) -> Dataset:
    named: dict[str, Any] = {"passages" if role == "options" else role: name for role, name in given.items()}
    fitted: dict[str, Any] = {role: config.columns[role] for role in ("text", "passages")}
    read = partial(read_retrievals, data, fields=Prompter(config.template or "").uses("passages"), graded=False)
    with suppress(InputError):
        return read(**fitted | named)[0]
    return read(**named)[0]


def _task(saved: SavedFix, requests: Any) -> Task:
    body = next(iter(requests.values()))[0]
    api = saved.config.settings.get("api") or ("chat" if "messages" in body else "responses")
    labels = {*saved.task.labels, *(label for _, found in requests.values() for label in found.labels)}
    return LoggedRequests(requests, cast(Api, api), task_name(saved.config), tuple(sorted(labels)))
