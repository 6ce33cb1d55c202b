"""A prediction, and the files that predictions are written to."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from primacy.errors import InputError
from primacy.report.export import write_csv
from primacy.runs.config import RunConfig
from primacy.runs.files import replace
from primacy.runs.outputs import check_output

_JSON_START = re.compile(rb'\[?\s*\{\s*"item": .*"confidence": ', re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Prediction:
    item: str  # the row's id, else its number
    text: str
    option: str | None  # None unless the status is ok
    choice: int | None  # that option's number
    confidence: float | None  # the chance that it is right, as measured in the contest
    status: str  # ok, tie, unparsed or error


def destination(given: str | os.PathLike[str]) -> Path:
    """The file that `--out` stands for."""
    out = Path(given)
    if out.suffix.lower() in (".tsv", ".txt", ".xlsx", ".parquet", ".gz"):
        raise InputError(f"Predictions cannot be written as {out.suffix}. End --out in .csv, .jsonl or .json.")
    return out if out.suffix.lower() in (".csv", ".jsonl", ".json") else out / "predictions.csv"


def check_destination(out: Path, own: RunConfig, contest: RunConfig) -> None:
    """A contest that has moved knows its data only by name, which earlier predictions may share."""
    check_output(out, own.model_copy(update={"data": ""}))
    check_output(out, contest.model_copy(update={"data": ""}) if _holds_json_predictions(out) else contest)


def write_predictions(predictions: Sequence[Prediction], out: Path) -> None:
    rows = map(asdict, predictions)
    if out.suffix.lower() == ".csv":
        write_csv(rows, out)
    elif out.suffix.lower() == ".json":
        replace(out, [json.dumps(list(rows), indent=2), "\n"])
    else:
        replace(out, (json.dumps(row) + "\n" for row in rows))


def _holds_json_predictions(path: Path) -> bool:
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return bool(_JSON_START.match(file.read(2**16)))
    return False
