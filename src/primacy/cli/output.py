"""What every command prints: messages on standard error, the result on standard output, and its exit status."""

import functools
import io
import json
import logging
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from primacy.errors import InputError, PrimacyError

if TYPE_CHECKING:
    from primacy.experiments.result import Stored
    from primacy.runs.dry_run import DryRun


def say(message: str) -> None:
    from primacy.render.text import plain

    print(plain(message), file=sys.stderr)


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def expected_failures(command: Callable[..., None]) -> Callable[..., None]:
    """Run a command with its messages shown, and an expected failure as its cause and remedy."""

    @functools.wraps(command)
    def run(*args: object, **kwargs: Any) -> None:
        from primacy.runs.lifecycle import planned_output

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        if not sys.stderr.isatty():
            os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        log, handler = logging.getLogger("primacy"), _LogHandler()
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            with planned_output(kwargs.get("csv")):
                command(*args, **kwargs)
        except PrimacyError as error:
            say(f"Error: {error}")
            raise typer.Exit(error.exit_status) from None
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

    return run


def _unforeseen(error: Exception) -> str:
    from primacy.models.redaction import Redactor, keys_in_environment

    if isinstance(error, MemoryError):
        return "Error: memory ran out. The trials so far are kept: lower --limit, or use a larger machine."
    cause = Redactor(keys_in_environment()).message(f"{type(error).__name__}: {error}")
    where = "".join(traceback.format_tb(error.__traceback__, limit=-3))
    return f"Error: primacy did not expect this. The trials so far are kept. Please report it:\n{where}{cause}"


def show(
    result: "Stored[Any]",
    *,
    as_json: bool,
    csv: Path | None = None,
    max_flip_rate: float | None = None,
    max_spem: float | None = None,
) -> None:
    from rich.console import Console

    from primacy.experiments.result import Result

    if as_json:
        for warning in result.summary.warnings:
            say(f"Warning: {warning}")
        print(json.dumps(result.to_dict(), indent=2))
    else:
        result._print(Console())
    sys.stdout.flush()
    say(f"Report: {result.report}")
    if csv:
        result.to_csv(csv)
    if max_flip_rate is None and max_spem is None:
        return
    if not isinstance(result, Result):
        raise InputError("Gates are for audits, and this run is not one. Leave out --max-flip-rate and --max-spem.")
    if failures := result.gate(max_flip_rate=max_flip_rate, max_spem=max_spem):
        say("Gate failed. " + " ".join(failures))
        raise typer.Exit(1)
    say("Gate passed.")


def show_dry_run(planned: "DryRun", *, as_json: bool, power: bool = True) -> None:
    from primacy.render.text import plain

    if as_json:
        print(planned.model_dump_json(indent=2))
        return
    tokens = "about " * (not planned.tokens_exact) + f"{planned.prompt_tokens:,}"
    further = f"; {planned.further_calls:,} more if answers vary between repeats" if planned.further_calls else ""
    where, fair = ("slot", "50%") if planned.options == 2 else ("third", "33%")
    effect = "none: there are too few items"
    if planned.detectable_share is not None:
        effect = (
            f"{planned.detectable_share:.1%} of choices in the first {where} (fair is {fair}), found 80% of the time"
        )
    print(
        f"The first prompt:\n\n{plain(planned.prompt)}\n\n"
        f"Calls: {planned.calls:,}, for {planned.items:,} items{further}\n"
        f"Prompt tokens: {tokens}, before any cache; replies come on top"
    )
    if power:
        print(f"Smallest detectable effect: {effect}")
