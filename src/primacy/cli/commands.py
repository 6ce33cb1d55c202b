"""Turn a command's options into flags, and run it. Messages go to standard error, and the result to the output."""

import inspect
import io
import json
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from rich.console import Console
from typer.core import TyperCommand

from primacy.errors import InputError, PrimacyError
from primacy.experiments.kernel import Command, Result, Stream
from primacy.models.redaction import Redactor, keys_in_environment
from primacy.options import CallingOptions, Declared, Flag, Options, RunOptions
from primacy.render.text import plain
from primacy.runs.lifecycle import planned_output, refuse_old_answers


class OutputOptions(Options):
    """What only the command line takes. In Python, a `Result` has a method for each."""

    heading = "Output"
    as_json: Annotated[bool, Flag("", "Print the result alone, as JSON.", name="--json")] = False
    csv: Annotated[Path | None, Flag("FILE", "Also write the trials, or else the figures, to this CSV file.")] = None


def flags_of(command: Command[Any]) -> list[Declared]:
    output = [declared for declared in OutputOptions.flags() if command.exports_rows or declared.keyword != "csv"]
    return [*command.options.flags(), *output, *(declared for limits in command.limits for declared in limits.flags())]


def build(command: Command[Any]) -> Any:
    """Values are taken as text: the options check them, as they do Python's."""
    flags = flags_of(command)

    def callback(**given: Any) -> None:
        given = {keyword: value for keyword, value in given.items() if value not in (None, [])}
        with expected_failures() as said:
            kinds: tuple[type[Options], ...] = (OutputOptions, *command.limits)
            output, *limits = (
                kind.parse({keyword: given.pop(keyword) for keyword in kind.model_fields.keys() & given.keys()})
                for kind in kinds
            )
            set_limits = {name: limit for gate in limits for name, limit in gate if limit is not None}
            _run(command, command.options.parse(given), cast(OutputOptions, output), set_limits, said)

    class Grouped(TyperCommand):
        def format_options(self, ctx: Any, formatter: Any) -> None:
            for heading, group in by_heading(flags).items():
                with formatter.section(heading):
                    formatter.write_dl([(usage(declared), declared.help) for declared in group])

    parameters = list(map(_parameter, flags))
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(command.name, cls=Grouped, help=inspect.getdoc(command.options))(callback)
    return typer.main.get_command(single)


def by_heading(flags: list[Declared]) -> dict[str, list[Declared]]:
    groups: dict[str, list[Declared]] = {"Arguments": [], "Options": []}
    for declared in sorted(flags, key=lambda declared: declared.heading == "Output"):
        groups.setdefault("Arguments" if declared.flag.positional else declared.heading, []).append(declared)
    return {heading: group for heading, group in groups.items() if group}


def usage(declared: Declared) -> str:
    return declared.spelling if declared.flag.positional else f"{declared.spellings} {declared.flag.metavar}".strip()


def _parameter(declared: Declared) -> inspect.Parameter:
    flag = declared.flag
    kind: Any = list[str] if flag.repeated else str if flag.metavar else bool
    how = typer.Argument(metavar=flag.metavar) if flag.positional else typer.Option(declared.spellings)
    default = inspect.Parameter.empty if declared.field.is_required() else None
    return inspect.Parameter(
        declared.keyword, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind | None, how]
    )


def _run(
    command: Command[Any], options: Options, output: OutputOptions, limits: dict[str, float], said: set[str]
) -> None:
    if isinstance(options, RunOptions) and options.silent:
        logging.getLogger("primacy").setLevel(logging.ERROR)
        command.call(options)
        return
    if limits and isinstance(options, CallingOptions) and options.out and not options.dry_run:
        refuse_old_answers(options.out)
    with planned_output(output.csv):
        outcome = command.call(options)
    if isinstance(outcome, Stream):
        sys.stdout.writelines(map(plain, outcome.text(as_json=output.as_json)))
    elif output.as_json:
        for warning in outcome._page.warnings if isinstance(outcome, Result) else ():
            say(f"Warning: {warning}")
        print(json.dumps(outcome.to_dict(), indent=2))
    elif isinstance(outcome, Result):
        outcome._print(Console(), said)
    elif text := str(outcome):
        print(plain(text))
    sys.stdout.flush()
    if isinstance(outcome, Result):
        say(f"Report: {outcome.report}")
        if output.csv:
            outcome.to_csv(output.csv)
        if failures := outcome.gate(**limits):
            say("Gate failed. " + " ".join(failures))
            raise typer.Exit(1)
        if limits:
            say("Gate passed.")
    if failure := getattr(outcome, "failure", None):
        raise failure


def say(message: str) -> None:
    print(plain(message), file=sys.stderr)


class _LogHandler(logging.Handler):
    """It says each message once."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            say(("Warning: " if record.levelno >= logging.WARNING else "") + message)


@contextmanager
def expected_failures() -> Iterator[set[str]]:
    """Show messages, and an expected failure as its cause and remedy. Yields the messages shown so far."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    log, handler = logging.getLogger("primacy"), _LogHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where, **more: log.warning(message)
            yield handler.said
    except PrimacyError as error:
        say(f"Error: {error}")
        raise typer.Exit(error.exit_status) from None
    except BrokenPipeError:  # as from `| head`. The status is the one that a shell gives it
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(141) from None
    except KeyboardInterrupt:
        say("Interrupted. The trials so far are kept: run the same command again to resume.")
        raise typer.Exit(130) from None
    except (typer.Exit, typer.Abort):
        raise
    except Exception as error:  # Python's own status would be 1, which means a failed gate
        say(_unforeseen(error))
        raise typer.Exit(InputError.exit_status) from None
    finally:
        log.removeHandler(handler)


def _unforeseen(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Error: memory ran out. The trials so far are kept: lower --limit, or use a larger machine."
    cause = Redactor(keys_in_environment()).message(f"{type(error).__name__}: {error}")
    where = "".join(traceback.format_tb(error.__traceback__, limit=-3))
    return f"Error: primacy did not expect this. The trials so far are kept. Please report it:\n{where}{cause}"
