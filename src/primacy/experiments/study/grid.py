"""Read a study's file into its cells, and refuse any fault in it before the first is run."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

from primacy.attention.edits import parse_edits
from primacy.data.config_files import beside, read_settings, setting_name
from primacy.data.loader import is_named
from primacy.errors import InputError
from primacy.experiments import audit, summaries
from primacy.experiments.kernel import Experiment
from primacy.experiments.study.summary import PLAIN, UNEDITED, StoredCell, Task
from primacy.models.backends import backend_of
from primacy.models.options import ModelOptions
from primacy.options import CallingOptions
from primacy.runs.executors import ExecutorOptions

MAX_CELLS = 1000
TASKS: dict[Task, Experiment[Any, Any]] = {"audit": audit.COMMAND, "summaries": summaries.COMMAND}
_OF_THE_STUDY = {*CallingOptions.model_fields, *ExecutorOptions.model_fields}
_KNOWN = {task: TASKS[task].options.model_fields.keys() - _OF_THE_STUDY - {"data", "model"} for task in TASKS}
# For each list: what an entry that is only text gives, and its keys that are no settings.
_LISTS = {
    "models": ("model", ("model", "family", "parameters")),
    "data": ("data", ("data", "task")),
    "prompts": ("template", ("data",)),
    "edits": ("edit", ()),
}
_FILES = ("template", "labels", "data_dir", "encoder", "tools", "examples")
_SCALES = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}


class CellPlan(NamedTuple):
    listed: StoredCell
    model: Any
    data: Any
    settings: dict[str, Any]

    def options(self, **more: bool) -> Any:
        return TASKS[self.listed.task].options.parse({"data": self.data, "model": self.model, **self.settings, **more})


class Study(NamedTuple):
    name: str
    origin: str  # the file's whole path, if there is one
    cells: list[CellPlan]
    notes: list[str]


class _GridEntry(NamedTuple):
    name: str
    own: dict[str, Any]
    settings: dict[str, Any]
    where: str


def read_study(source: object, overrides: Mapping[str, Any]) -> Study:
    """A cell's settings come from `settings`, its model, its data, its prompt, its edit and `overrides`, in turn."""
    if not isinstance(source, Mapping | str | os.PathLike):
        raise InputError(f"A study is a YAML, JSON or TOML file, or a dict, not {type(source).__name__}.")
    path = None if isinstance(source, Mapping) else Path(os.path.expanduser(source))  # noqa: PTH111 (never raises)
    where, home = (str(path), path.parent) if path else ("The study", Path())
    given = read_settings(path) if path else _keyed(source, where)
    if unknown := sorted(given.keys() - {"name", "settings", *_LISTS}):
        raise InputError(
            f"{where} has the key {unknown[0]!r:.60}. A study has name, {', '.join(_LISTS)} and settings, which holds "
            "whatever all the cells share."
        )
    shared = _settings(_keyed(given.get("settings") or {}, f"{where}: settings"), f"{where}: settings", home)
    models, data, prompts, edits = lists = [_entries(given.get(name), name, where, home) for name in _LISTS]
    if len(models) * len(data) * len(prompts) * len(edits) > MAX_CELLS:
        raise InputError(f"{where} has over {MAX_CELLS:,} cells. Split it into several studies.")
    wanted = {prompt.name: _data_of(prompt, data) for prompt in prompts}
    grid = [entries for entries in itertools.product(*lists) if entries[1].name in wanted[entries[2].name]]
    if bare := [entry.name for entry in data if not any(entry.name in names for names in wanted.values())]:
        raise InputError(f"{where}: no prompt is for {bare[0]}. Add {PLAIN} to the prompts.")
    reasons = [_needless(*entries) for entries in grid]
    if not (kept := [entries for entries, reason in zip(grid, reasons, strict=True) if not reason]):
        raise InputError(f"{where} has no cell that can be run, as {reasons[0]}. Change its edits or prompts.")
    notes = [f"{count:,} cells are left out, as {why}." for why, count in Counter(filter(None, reasons)).items()]
    name = str(given.get("name") or (path.stem if path else "study"))
    return Study(
        name, str(path.resolve()) if path else "", [_cell(entries, shared, overrides, home) for entries in kept], notes
    )


def _needless(model: _GridEntry, data: _GridEntry, prompt: _GridEntry, edit: _GridEntry) -> str | None:
    """Such a cell would only repeat the plain one under another name."""
    if edit.settings.get("edit") and not backend_of(model.own["model"]).edits:
        return "an edit needs a local model"
    if "directives" in prompt.settings:
        raise InputError(f"{prompt.where}: a cell shows one prompt. Give `directives` to the data, or use a template.")
    task = _task(data)
    idle = sorted((prompt.settings | edit.settings).keys() - _KNOWN[task])
    return f"{idle[0]} is no setting of the task {task}" if idle else None


def _task(data: _GridEntry) -> Task:
    if (task := data.own.get("task") or "audit") not in list(TASKS):
        raise InputError(f"{data.where}: the task is audit or summaries, not {task!r:.60}.")
    return cast(Task, task)


def _keyed(given: object, where: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must hold names and values, such as `limit: 100`.")
    return {setting_name(name): value for name, value in given.items()}


def _entries(given: object, kind: str, where: str, home: Path) -> list[_GridEntry]:
    listed = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    if not listed and kind in ("models", "data"):
        raise InputError(f"{where} names no {kind}. List them under `{kind}:`, one a line after a dash.")
    found = [_entry(entry, kind, f"{where}: {kind}, entry {n}", home) for n, entry in enumerate(listed or [None], 1)]
    if repeated := [name for name, times in Counter(entry.name for entry in found).items() if times > 1]:
        raise InputError(f"{where}: two of the {kind} are called {repeated[0]!r:.80}. Give each its own `name`.")
    return found


def _entry(given: object, kind: str, where: str, home: Path) -> _GridEntry:
    main, own_keys = _LISTS[kind]
    default = {"prompts": PLAIN, "edits": UNEDITED}.get(kind)
    values = _keyed(given, where) if isinstance(given, Mapping) else {main: given}
    cleared = {main: None} if default and values.get(main) == default else {}  # over a shared one
    if default and values.get(main) in (None, default):
        values.pop(main, None)
    elif values.get(main) is None or isinstance(values[main], bool | int | float):
        raise InputError(f"{where} names no {main}. Write it alone, or as `{main}: ...` beside its settings.")
    name, own = values.pop("name", None), {key: values.pop(key) for key in own_keys if key in values}
    if name is None:
        name = _name(own.get(main, values.get(main))) if main in own or main in values or values else default
    if name is None or not str(name).strip():
        raise InputError(f"{where} needs a `name`, for the report.")
    return _GridEntry(str(name), own, _settings(values, where, home) | cleared, where)


def _name(given: object) -> str | None:
    if isinstance(given, str | os.PathLike):
        return None if "{{" in str(given) else str(given)
    if isinstance(given, list) and given and all(isinstance(edit, str) and ":" in edit for edit in given):
        return " + ".join(given)[:200]
    return getattr(given, "__name__", None)


def _settings(given: dict[str, Any], where: str, home: Path) -> dict[str, Any]:
    if "pattern" in given:  # the flag's name
        given["reader"] = given.pop("pattern")
    if unknown := sorted(given.keys() - (known := _KNOWN["audit"] | _KNOWN["summaries"])):
        names = ", ".join(sorted(known - {"reader"} | {"pattern"}))
        remedy = "Give it as a flag" if unknown[0] in _OF_THE_STUDY else f"There are: {names}"
        raise InputError(f"{where}: a cell has no setting {unknown[0]!r:.60}. {remedy}.")
    try:
        for task, experiment in TASKS.items():
            own = {name: given[name] for name in given.keys() & _KNOWN[task]}
            experiment.options.parse({"data": "", "model": "", **own}, as_flags=False)
        parse_edits(given.get("edit"))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return given | {name: beside(home, given[name]) for name in given.keys() & _FILES}


def _data_of(prompt: _GridEntry, data: list[_GridEntry]) -> list[str]:
    names = [entry.name for entry in data]
    wanted = prompt.own.get("data") or names
    wanted = list(map(str, wanted if isinstance(wanted, list | tuple) else [wanted]))
    if unknown := [name for name in wanted if name not in names]:
        raise InputError(f"{prompt.where} is for the data {unknown[0]!r:.60}. There are: {', '.join(names)}.")
    return wanted


def _cell(
    entries: tuple[_GridEntry, ...], shared: dict[str, Any], overrides: Mapping[str, Any], home: Path
) -> CellPlan:
    """A setting that many cells share goes only to those that can use it."""
    model, data, prompt, edit = entries
    task = _task(data)
    if idle := sorted(data.settings.keys() - _KNOWN[task]):
        raise InputError(f"{data.where}: {idle[0]} is no setting of the task {task}. Leave it out, or change `task`.")
    source = data.own["data"]
    unusable = ModelOptions.model_fields.keys() - set(backend_of(model.own["model"]).settings)
    if task == "summaries":
        unusable -= {"device"}  # the encoder's
    elif backend_of(model.own["model"]).counts_tokens and not any(
        s.get("generate") for s in (shared, *(e.settings for e in entries))
    ):
        unusable |= {"max_tokens", "reader"}
    first, last = ({key: source[key] for key in source.keys() - unusable} for source in (shared, overrides))
    merged = first | model.settings | data.settings | prompt.settings | edit.settings | last
    folder = merged.pop("data_dir", None)
    settings = {name: value for name, value in merged.items() if name in _KNOWN[task]}
    if is_named(found := beside(home, source, files_only=True)):
        settings |= {"data_dir": folder} if folder and task == "audit" else {}
    elif folder and found == source:
        found = beside(Path(os.path.expanduser(folder)), source, files_only=True)  # noqa: PTH111 (never raises)
    listed = StoredCell(
        model=model.name,
        data=data.name,
        prompt=prompt.name,
        edit=edit.name,
        task=task,
        family=str(model.own["family"]) if model.own.get("family") else None,
        parameters=_parameters(model),
    )
    return CellPlan(listed, beside(home, model.own["model"]), found, settings)


def _parameters(model: _GridEntry) -> int | None:
    if (given := model.own.get("parameters")) is None:
        return None
    found = re.fullmatch(r"(\d{1,18}(?:\.\d+)?(?:e\+?\d\d?)?) ?([kmbt]?)", re.sub("[,_]", "", str(given).lower()))
    if not found or (count := round(float(found[1]) * _SCALES[found[2]])) < 1:
        raise InputError(f"{model.where}: parameters is {given!r:.60}. Give a number, such as 7e9, 7B or 135M.")
    return count
