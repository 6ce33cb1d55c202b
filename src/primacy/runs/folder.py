"""The run folder: its files, its lock, and which runs may go on in it."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from json.encoder import encode_basestring_ascii as json_text
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import JsonValue, ValidationError

from primacy.data.items import Item
from primacy.errors import InputError, ModelChangedError
from primacy.runs.config import CONFIG_FORMAT, RunConfig
from primacy.runs.files import read_lines, replace_file, withdraw, writing
from primacy.runs.records import Record, Run, names_in, shown_cells
from primacy.tasks.prompt import Answer

log = logging.getLogger("primacy")
T = TypeVar("T")

CONFIG, ITEMS, TRIALS, SUMMARY, REPORT = "config.json", "items.jsonl", "trials.jsonl", "summary.json", "report.html"
CALLS, CONTEST, FIX = "calls.jsonl", "contest.json", "fix.json"  # a contest's
WEIGHTS = "fix.safetensors"  # of a learned fix
MEASURES, ARMS = "measures.jsonl", "arms.json"  # from inside a model
GRAPH = "graph.json"
SIZES = "sizes"  # the twins' folders
STUDY, CELLS = "study.json", "cells"
EXAMPLES, TWINS = "examples.html", "twins.json"
COMMAND, SOURCES = "command.txt", "sources.jsonl"  # what was asked for, and the texts that replies are graded against
FILES = (
    CONFIG, COMMAND, ITEMS, SOURCES, TRIALS, SUMMARY, REPORT, EXAMPLES, CALLS, CONTEST, FIX, MEASURES, ARMS, GRAPH,
    STUDY, TWINS, WEIGHTS,
)  # fmt: skip
SERVED = "served_model"
NOT_RUN = "It has not been run yet."  # the error of a study's cell until then


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.reused: str | None = None  # when its run ended, if that run's answers now stand in for new ones
        self._served: str | None = None
        self._arms: dict[str, RunFolder] = {}

    def arm(self, name: str) -> "RunFolder":
        """One of the audits of an explanation, or the summaries under one directive."""
        return self._arms.setdefault(name, RunFolder(self.path / "arms" / name))

    def cell(self, name: str) -> "RunFolder":
        return RunFolder(self.path / CELLS / name)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock with its process, so a kill leaves none behind."""
        lock = FileLock(self.path / ".lock", timeout=0)
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"Another primacy is writing to {self.path}. Wait for it to end, or choose another --out."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def claim(self, config: RunConfig) -> RunConfig | None:
        """Make sure that the folder is free, or holds this same run; then return the stored configuration."""
        if not (self.path / CONFIG).exists():
            if taken := [name for name in FILES if (self.path / name).exists()]:
                raise InputError(f"{self.path} holds a {taken[0]} but no {CONFIG}. Choose another folder with --out.")
            return None
        stored = self.config()
        if changed := differences(stored.determining(), config.determining()):
            if self.has_answers():
                raise InputError(
                    f"{self.path} holds a different run: {'; '.join(changed)}. "
                    "Choose another folder with --out, or delete this one."
                )
            self._remove(TRIALS, CALLS, MEASURES)  # it never got an answer, as after a mistyped URL
            return None
        for name, version in config.versions.items():
            if stored.versions.get(name, version) != version:
                log.warning(f"This run was begun with {name} {stored.versions[name]}, and goes on with {version}.")
        return stored

    def config(self) -> RunConfig:
        path = self.path / CONFIG
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > CONFIG_FORMAT:
                raise InputError(f"{self.path} is in format {stored['format']}, from a later primacy. Upgrade primacy.")
            return RunConfig.model_validate(stored)
        except OSError as error:
            raise InputError(f"{self.path} is no run folder: cannot read its {CONFIG} ({error.strerror}).") from error
        except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged, or not primacy's. Restore it, or use another folder.") from error

    def holds_a_run(self) -> bool:
        try:
            return bool(self.config())
        except InputError:
            return False

    def lines(self, name: str, parse: Callable[[Any], T]) -> Iterator[T]:
        """Those of one of its JSON Lines files, if it has that."""
        if (self.path / name).exists():
            yield from read_lines(self.path / name, parse)

    def records(self) -> Iterator[Record]:
        return self.lines(TRIALS, Record.from_dict)

    @cached_property
    def run(self) -> Run:
        """What its summary, page and rows are all made from. A writer that still holds it may set it."""
        return self.read()

    def items(self, config: RunConfig) -> dict[str, Item] | None:
        if not (self.path / ITEMS).exists():
            return None
        return {item.id: item for item in read_lines(self.path / ITEMS, lambda line: _item(line, config))}

    def read(self) -> Run:
        """The run as far as it got. Records of items outside the present sample stay on disk, unread."""
        config = self.config()
        records = list(self.records())
        if config.design:  # a retried trial has a line for each try until its run ends
            records = list({(record.key, record.order): record for record in records}.values())
        if (items := self.items(config)) is None:
            items = {
                record.item: _item({"item": record.item, "options": map(str, sorted(record.order))}, config)
                for record in records
            }
        return Run(config=config, items=items, records=[record for record in records if record.item in items])

    def write(self, name: str, pieces: Iterable[str]) -> None:
        """A new file is as private as the configuration."""
        replace_file(self.path / name, pieces, like=self.path / CONFIG)

    def write_config(self, config: RunConfig) -> None:
        self.write(CONFIG, [json.dumps(config.model_dump(), indent=2, ensure_ascii=False), "\n"])

    def observe(self, facts: Mapping[str, JsonValue]) -> None:
        """Record what answering revealed. Only `check_served` says which model answered."""
        config = self.config()
        facts = {name: value for name, value in facts.items() if name != SERVED}
        self.write_config(config.model_copy(update={"observed": config.observed | facts}))

    def check_served(self, answer: Answer) -> None:
        """Call it before storing an answer, so that a run never mixes two models' answers."""
        if answer.served_model in (None, self._served):
            return
        config = self.config()
        if (before := config.observed.get(SERVED, answer.served_model)) != answer.served_model:
            raise ModelChangedError(
                f"The service now answers as {answer.served_model}, but the answers in {self.path} are from {before}. "
                "They are kept. To measure the new model, run again without --out, or with a new folder."
            )
        self.write_config(config.model_copy(update={"observed": config.observed | {SERVED: before}}))
        self._served = answer.served_model

    def write_items(self, items: Iterable[Item], config: RunConfig) -> None:
        own, names = config.labels is None, names_in(config)

        def line(item: Item) -> str:  # faster than encoding a dict
            options = f', "options": {json.dumps(item.options)}' if own else ""
            row = f', "row": {json.dumps(cells)}' if item.row and (cells := shown_cells(item, names)) else ""
            return f'{{"item": {json_text(item.id)}, "text": {json_text(item.text)}{options}{row}}}\n'

        self.write(ITEMS, map(line, items))

    def write_records(self, records: Iterable[Record]) -> None:
        self.write(TRIALS, map(Record.to_line, records))

    def withdraw_report(self) -> None:
        """A run that is going on must not show the figures of its former self."""
        for name in (SUMMARY, REPORT, EXAMPLES, CONTEST, TWINS):
            withdraw(self.path / name)

    def has_answers(self) -> bool:
        measured = self.lines(MEASURES, lambda line: line.get("status") != "error")
        if any((self.path / name).exists() for name in (ARMS, SIZES, GRAPH, STUDY)) or any(measured):
            return True
        if any(RunFolder(arm).has_answers() for arm in self.path.glob("arms/*")):
            return True
        if (self.path / CALLS).exists():
            return any(self.lines(CALLS, lambda line: line["answer"]["status"] != "error"))
        return any(record.status != "error" or record.reply for record in self.records())

    def _remove(self, *names: str) -> None:
        with writing(self.path):
            for name in names:
                (self.path / name).unlink(missing_ok=True)


def _item(line: dict[str, Any], config: RunConfig) -> Item:
    options = config.labels or tuple(line["options"])
    return Item(id=line["item"], text=line.get("text", ""), options=options, row=line.get("row", {}))


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    found = []
    for name in dict.fromkeys([*stored, *wanted]):
        before, now = stored.get(name), wanted.get(name)
        if before != now:
            short = max(len(repr(before)), len(repr(now))) <= 60
            found.append(f"{name} was {before!r}, and is now {now!r}" if short else f"{name.replace('_', ' ')} changed")
    return found
