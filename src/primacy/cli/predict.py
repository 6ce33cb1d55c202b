"""`primacy predict`."""

import json
import sys
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from primacy.cli import flags
from primacy.cli.fix import show_most
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import say
from primacy.errors import ModelError


@with_settings(leaving=("gold", "gold_as", "template", "answer", "judge", "ties", "scores"))
def predict(
    data: flags.Data,
    *,
    fix: Annotated[Path, flag("The folder that `primacy fix` wrote, or its fix.json.", "DIR")],
    model: Annotated[str | None, flag("Default: the model that the fix was fitted on.", "MODEL")] = None,
    dry_run: flags.DryRun = False,
    out: Annotated[
        Path | None, flag("A .csv, .jsonl or .json file, or a folder. Default: CSV on standard output.", "PATH")
    ] = None,
    as_json: Annotated[bool, flag("Print the predictions as JSON.", None, "--json")] = False,
    **settings: Any,
) -> None:
    """Apply a saved fix to a file.

    Each row gets an option and a confidence. After an interruption, the same command again resumes.
    """
    from primacy.experiments.fix import predict as experiment
    from primacy.render.export import csv_lines
    from primacy.render.text import plain

    settings |= {"model": model, "out": out}
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *where, **more: say(f"Warning: {message}")
        if dry_run:
            show_most(experiment.predict(data, fix, dry_run=True, **settings), as_json=as_json)
            return
        rows = [asdict(prediction) for prediction in experiment.predict(data, fix, **settings)]
    if as_json:
        print(json.dumps(rows, indent=2))
    elif out is None:
        sys.stdout.writelines(plain(line.removesuffix("\r\n")) + "\n" for line in csv_lines(rows))
    if failed := sum(row["status"] == "error" for row in rows):
        raise ModelError(f"{failed:,} of {len(rows):,} rows failed, and have the status error. Run those again.")
