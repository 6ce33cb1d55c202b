"""`primacy report`."""

from pathlib import Path
from typing import Annotated

import typer

from primacy.cli import flags
from primacy.cli.output import show


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, finished or not.")],
    pattern: Annotated[str | None, flags.flag("Read an audit's stored replies again with this.", "REGEX")] = None,
    max_flip_rate: flags.MaxFlipRate = None,
    max_spem: flags.MaxSpem = None,
    as_json: flags.Json = False,
    csv: flags.Csv = None,
) -> None:
    """Compute a run's summary and page again, without a model."""
    from primacy.experiments import report as experiment

    result = experiment.report(folder, pattern=pattern)
    show(result, as_json=as_json, csv=csv, max_flip_rate=max_flip_rate, max_spem=max_spem)
