"""What every experiment shares: the life of a run, from its options to its result.

    options --run--> records --summary--> figures --page--> blocks

An experiment gives those three functions. The folder, the lock, resuming, the files of the report and the Python
function all come from here.
"""

import copy
import json
import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from inspect import Parameter, Signature, getdoc
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar, cast, overload

from pydantic import BaseModel
from rich.console import Console

from primacy.errors import InputError, PrimacyError, require
from primacy.graphs.spec import FIRST_FS
from primacy.models.redaction import Redactor, keys_in_environment
from primacy.options import Options, RunOptions
from primacy.render.blocks import Page
from primacy.render.export import csv_lines, json_lines, paper_files, write_csv
from primacy.render.html import render_card, render_pages
from primacy.render.terminal import print_page, progress_bar
from primacy.runs.config import RunConfig
from primacy.runs.executors import Executor, executing
from primacy.runs.files import write_file
from primacy.runs.folder import COMMAND, CONFIG, REPORT, SUMMARY, RunFolder
from primacy.runs.journal import Progress
from primacy.runs.lifecycle import check_output, folder_for, old_answers_refused, open_run, refuse_truncated
from primacy.runs.records import Run

O = TypeVar("O", bound=Options)  # noqa: E741
R = TypeVar("R", bound=RunOptions)
S = TypeVar("S", bound=BaseModel)
T = TypeVar("T")
Rows = Iterable[dict[str, Any]]


class Gate(NamedTuple):
    limits: type[Options]
    failures: Callable[[RunFolder, Any, Any], list[str]]  # from the folder, the summary and the limits


class PublicFunction(Protocol):
    @overload
    def __call__(self, *arguments: Any, dry_run: Literal[True], **options: Any) -> Any: ...
    @overload
    def __call__(self, *arguments: Any, **options: Any) -> "Result": ...


@dataclass(kw_only=True)
class Command(Generic[O]):
    """Options, and what to do with them. It gives a `Result`, a `DryRun`, a `Listing` or a `Stream`."""

    name: str
    options: type[O]
    call: Callable[[O], Any]
    exports_rows: bool = False  # it takes --csv,
    limits: tuple[type[Options], ...] = ()  # and the flags of these gates

    def function(self) -> PublicFunction:
        """The command for Python, with its flags as keywords."""
        parameters = list(self._parameters())
        placed = [parameter for parameter in parameters if parameter.kind != Parameter.KEYWORD_ONLY]
        by_place = Signature([*placed, Parameter("options", Parameter.VAR_KEYWORD)])

        def function(*arguments: Any, **options: Any) -> Any:
            given = by_place.bind(*arguments, **options).arguments
            outcome = self.call(self.options.parse(given.pop("options", {}) | given))
            return outcome.listing() if isinstance(outcome, Stream) else outcome

        flags = "\n".join(f"{declared.keyword}: {declared.help}" for declared in self.options.flags())
        function.__doc__ = f"{getdoc(self.options)}\n\nThe keywords are the flags of `primacy {self.name}`:\n\n{flags}"
        function.__name__ = function.__qualname__ = self.name.replace(" ", "_")
        function.__module__ = "primacy"
        function.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        return cast(PublicFunction, function)

    def _parameters(self) -> Iterator[Parameter]:
        fields, missing = dict(self.options.model_fields), cast(Any, Parameter.empty)
        for name in (*self.options.arguments, *sorted(fields)):
            if name.startswith("*"):
                yield Parameter(name[1:], Parameter.VAR_POSITIONAL)
                del fields[name[1:]]
            elif field := fields.pop(name, None):
                kind = Parameter.POSITIONAL_OR_KEYWORD if name in self.options.arguments else Parameter.KEYWORD_ONLY
                yield Parameter(name, kind, default=missing if field.is_required() else field.default)
                missing = missing if field.is_required() else None  # Python allows no required one after this


class Experiment(Command[R], Generic[R, S]):
    """A command that stores a run.

    `run` fills the folder that its `Runner` opens, or for a dry run returns what that would take. `summary`, `page` and
    `rows` read a folder, and need no model. One with too little for a summary raises `InputError`.
    """

    def __init__(
        self,
        *,
        name: str,
        options: type[R],
        run: Callable[[R, "Runner"], object],
        summary: Callable[[RunFolder], S],
        page: Callable[[RunFolder, S], Page],
        rows: Callable[[RunFolder, S], Rows],
        gate: Gate | None = None,
        reread: Callable[[Run, Any], Run] | None = None,
    ) -> None:
        super().__init__(
            name=name, options=options, call=self.start, exports_rows=True, limits=(gate.limits,) if gate else ()
        )
        self.run, self.summary, self.page, self.rows, self.gate, self.reread = run, summary, page, rows, gate, reread

    def start(
        self, options: R, *, place: Callable[[RunConfig], RunFolder] | None = None, executor: Executor | None = None
    ) -> Any:
        """A run within another is given its `place` and `executor` by that one."""
        if options.out and _holds_first_fs(options.out / CONFIG):
            options = options.with_fans(FIRST_FS)
        with nullcontext(executor) if executor else executing(options) as chosen:
            runner = Runner(self, options, chosen, place)
            planned = self.run(options, runner)
        return runner.result if planned is None else planned

    def result(self, folder: RunFolder, *, write: bool = True) -> "Result":
        """Compute the summary and the page from the folder's records, and write them there."""
        refuse_truncated(folder, folder.config())
        summary = self.summary(folder)
        if write:  # the figures come first, so that no fault in drawing can cost them
            folder.write(SUMMARY, [summary.model_dump_json(indent=2), "\n"])
        page = self.page(folder, summary)
        for name, text in render_pages(page).items() if write else ():
            folder.write(name, [text])
        return Result(self, folder, summary, page)


def _holds_first_fs(config: Path) -> bool:
    with suppress(OSError):
        return FIRST_FS.encode() in config.read_bytes()
    return False


class Runner:
    """What an experiment's `run` is given: where to answer, where to store, and how to show progress."""

    def __init__(
        self,
        experiment: Experiment[Any, Any],
        options: RunOptions,
        executor: Executor,
        place: Callable[[RunConfig], RunFolder] | None,
    ) -> None:
        self.executor = executor
        self.result: Result | None = None
        self._experiment, self._options = experiment, options
        self.folder_for = place or partial(folder_for, out=options.out)

    @contextmanager
    def open(
        self,
        config: RunConfig,
        folder: RunFolder | None = None,
        *,
        inputs: Iterable[object] = (),
        may_change: bool = False,
    ) -> Iterator[RunFolder]:
        """`inputs` are any files that the run reads besides those that its options name."""
        folder, inputs = folder or self.folder_for(config), [*self._options.inputs(), *inputs]
        words = self._options.command_line(self._experiment.name)
        command = shlex.join(map(Redactor(keys_in_environment()).text, words))
        with open_run(folder, config, inputs, may_change=may_change, conclude=self.conclude):
            folder.write(COMMAND, [command, "\n"])
            yield folder

    def conclude(self, folder: RunFolder) -> None:
        self.result = self._experiment.result(folder, write=not self._options.silent)

    def progress(self, unit: str = "trials") -> Progress:
        return partial(progress_bar, unit=unit, show=self._options.progress and not self._options.silent)


class Result:
    """A run's figures. They are in `summary`, whose fields can be read here too: `result.verdict`."""

    def __init__(self, experiment: Experiment[Any, Any], stored: RunFolder, summary: Any, page: Page) -> None:
        self.folder, self.summary = stored.path, summary
        self.failure = page.failure  # of a part of the run, such as a study's cell, after which the rest went on
        self._experiment, self._stored, self._page = experiment, copy.copy(stored), page
        self._stored.path = stored.path.absolute()

    def __getattr__(self, name: str) -> Any:
        if "summary" in vars(self) and name in type(self.summary).model_fields:
            return getattr(self.summary, name)
        raise AttributeError(f"A result has no {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *type(self.summary).model_fields]

    @property
    def report(self) -> Path:
        """The HTML page."""
        return self.folder / REPORT

    def to_dict(self) -> dict[str, Any]:
        """The summary, as `summary.json` holds it."""
        return dict(self.summary.model_dump(mode="json"))

    def to_frame(self) -> Any:
        """The trials as a pandas data frame."""
        return require("pandas", extra="data", purpose="A data frame").DataFrame(self._rows())

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """The trials as a CSV file, in which no cell can run as a formula. It replaces no input and no run's file."""
        check_output(Path(path), self._page.config)
        write_csv(self._rows(), Path(path))

    def export(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write each chart as SVG and PDF, each table as CSV and LaTeX, and a paragraph of method."""
        files = {Path(folder) / name: content for name, content in paper_files(self._page)}
        for path in files:
            check_output(path, self._page.config)
        for path, content in files.items():
            write_file(path, [content])
        return list(files)

    def gate(self, **limits: float | None) -> list[str]:
        """Why the run fails these limits, such as `max_flip_rate=0.05`; empty when it passes.

        A limit is held against the upper end of its figure's interval.
        """
        if not (given := {name: limit for name, limit in limits.items() if limit is not None}):
            return []
        gate = self._experiment.gate
        if idle := [name for name in given if not gate or name not in gate.limits.model_fields]:
            flag = "--" + idle[0].replace("_", "-")
            raise InputError(f"{flag} is no gate for a run of `primacy {self._experiment.name}`. Leave it out.")
        assert gate
        parsed = gate.limits.parse(given)
        if self._stored.reused:
            raise old_answers_refused(self.folder, self._stored.reused)
        return gate.failures(self._stored, self.summary, parsed)

    def _rows(self) -> Rows:
        """Unless the run is held in memory they are read from its folder, which must still give this summary."""
        path = self._stored.path / SUMMARY
        if "run" not in vars(self._stored) and not (
            path.is_file() and json.loads(path.read_bytes()) == json.loads(self.summary.model_dump_json())
        ):
            raise InputError(
                f"{self.folder} has gone or changed since this result. Take the trials from primacy.report."
            )
        return self._experiment.rows(self._stored, self.summary)

    def _print(self, console: Console, said: Iterable[str] = ()) -> None:
        print_page(self._page, console, said)

    def __repr__(self) -> str:
        return " ".join([*self._page.warnings, self._page.headline])

    def _repr_html_(self) -> str:
        return render_card(self._page)


class Listing(list[T]):
    """Several things that a command gives, and how it prints them."""

    def __init__(self, things: Iterable[T], *, text: str, stored: Any, failure: PrimacyError | None = None) -> None:
        super().__init__(things)
        self._text, self._stored, self.failure = text, stored, failure

    def to_dict(self) -> Any:
        return self._stored

    def __str__(self) -> str:
        return self._text


@dataclass(frozen=True)
class Stream(Generic[T]):
    """Things that may be more than memory holds. The command prints them one by one, and Python gets them as a list."""

    things: Callable[[], Iterator[T]]
    row: Callable[[T], dict[str, Any]]
    printed: bool  # as CSV
    failure: PrimacyError | None

    def text(self, *, as_json: bool = False) -> Iterator[str]:
        rows = map(self.row, self.things())
        if as_json:
            return json_lines(rows)
        return (line.removesuffix("\r\n") + "\n" for line in csv_lines(rows if self.printed else ()))

    def listing(self) -> Listing[T]:
        text, things = "".join(self.text()).removesuffix("\n"), list(self.things())
        return Listing(things, text=text, stored=list(map(self.row, things)), failure=self.failure)
