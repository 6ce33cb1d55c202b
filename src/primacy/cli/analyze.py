"""`primacy analyze`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from primacy.cli import flags
from primacy.cli.flags import flag
from primacy.cli.output import show
from primacy.errors import InputError


def analyze(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="A table of trials or of verdicts, or an evaluation tool's log."),
    ],
    where: Annotated[list[str] | None, flag("Keep only these rows. May be repeated.", "COL=VALUE")] = None,
    judge: Annotated[bool, flag("The options are candidates: add a judge's figures.", None, "--judge")] = False,
    verdicts: Annotated[str | None, flag("What a verdict table's swapped column names.", "candidate|slot")] = None,
    first: Annotated[
        str | None, flag("The candidate that a verdict table's original order showed first.", "NAME")
    ] = None,
    answered: Annotated[
        list[str] | None, flag("A value of a table's status column that means an answer. May be repeated.", "VALUE")
    ] = None,
    max_flip_rate: flags.MaxFlipRate = None,
    max_spem: flags.MaxSpem = None,
    out: flags.Out = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
) -> None:
    """Measure position bias in a log made elsewhere, without a model."""
    from primacy.experiments.analyze import run as experiment

    if malformed := [condition for condition in where or () if "=" not in condition]:
        raise InputError(f"--where takes COL=VALUE, not {malformed[0]!r}.")
    reading: dict[str, Any] = {
        "where": dict(condition.split("=", 1) for condition in where or ()),
        "verdicts": verdicts,
    }
    result = experiment.analyze(files, judge=judge, first=first, answered=answered or (), out=out, **reading)
    show(result, as_json=as_json, csv=csv, max_flip_rate=max_flip_rate, max_spem=max_spem)
