"""`primacy predict`."""

import json
import sys
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from primacy.cli import flags
from primacy.cli.flags import flag, with_settings
from primacy.cli.output import say
from primacy.errors import InputError, ModelError

_READING = ("text", "options", "id", "data_dir", "split")


@with_settings(leaving=("gold", "gold_as", "template", "answer", "judge", "ties", "scores"))
def predict(
    data: flags.Data,
    *,
    fix: Annotated[Path, flag("The folder that `primacy fix` wrote, or its fix.json.", "DIR")],
    model: Annotated[str | None, flag("Default: the model that the fix was fitted on.", "MODEL")] = None,
    out: Annotated[
        Path | None, flag("A .csv or .jsonl file, or a folder. Default: CSV on standard output.", "PATH")
    ] = None,
    as_json: Annotated[bool, flag("Print the predictions as JSON.", None, "--json")] = False,
    **settings: Any,
) -> None:
    """Apply a saved fix to a file: an option and a confidence for each row."""
    from primacy.experiments import predict as experiment
    from primacy.report.export import csv_lines, write_csv
    from primacy.report.text import plain
    from primacy.runs.files import replace, writing

    if out is not None:
        out = out if out.suffix.lower() in (".csv", ".jsonl") else out / "predictions.csv"
        if out.exists() and Path(data).exists() and out.samefile(data):
            raise InputError(f"--out is the data file itself. Choose another, so that {data} is kept.")
        with writing(out):
            out.parent.mkdir(parents=True, exist_ok=True)
    reading = {name: settings.pop(name) for name in _READING}
    with warnings.catch_warnings(record=True) as caught:
        predictor = experiment.load_fix(fix, model, **settings)
    for warning in caught:
        say(f"Warning: {warning.message}")
    rows = [asdict(one) for one in experiment.predict(data, predictor, **reading)]
    if out and out.suffix.lower() == ".jsonl":
        replace(out, (json.dumps(row) + "\n" for row in rows))
    elif out:
        write_csv(rows, out)
    if as_json:
        print(json.dumps(rows, indent=2))
    elif out is None:
        sys.stdout.writelines(plain(line.removesuffix("\r\n")) + "\n" for line in csv_lines(rows))
    if out:
        say(f"Predictions: {out}")
    if failed := sum(row["status"] == "error" for row in rows):
        raise ModelError(f"{failed:,} of {len(rows):,} rows failed, and have the status error. Run those again.")
