"""Apply a saved fix to a file, storing each call so that an interruption loses none."""

import json
import logging
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from primacy.data.items import Dataset, Item, fingerprint
from primacy.errors import InputError, ModelError
from primacy.experiments.audit.setup import announce_data
from primacy.experiments.fix.asker import Asker
from primacy.experiments.fix.dispatch import Dispatcher, Rehearsal
from primacy.experiments.fix.predictor import Prediction, Predictor, load_fix, rehearsed
from primacy.experiments.fix.remedies.base import Fix
from primacy.experiments.kernel import Command, Listing
from primacy.models.options import ChooserOptions
from primacy.options import CallingOptions, Flag
from primacy.render.export import csv_lines, write_csv
from primacy.render.terminal import calls_progress
from primacy.runs.calls import Calls
from primacy.runs.config import RunConfig, versions_for
from primacy.runs.dry_run import DryRun
from primacy.runs.files import replace_file
from primacy.runs.folder import SERVED, RunFolder
from primacy.runs.lifecycle import check_output, ended, folders_for, inputs_among, open_run
from primacy.tasks.options import Data, ItemOptions
from primacy.tasks.templates import Prompter

log = logging.getLogger("primacy")


class PredictOptions(ItemOptions, ChooserOptions, CallingOptions):
    """Apply a saved fix to a file. Each row gets an option and a confidence, and rows keep their order.

    The calls are stored under runs/, so that the same command resumes after an interruption. In Python, the data may
    be any that `audit` takes, and the fix one that `load_fix` has loaded.
    """

    arguments = ("data", "fix")
    data: Data
    fix: Annotated[Any, Flag("DIR", "The folder that `primacy fix` wrote, or its fix.json.")]
    model: Annotated[Any, Flag("MODEL", "Default: the model that the fix was fitted on.")] = None
    out: Annotated[
        Path | None, Flag("PATH", "A .csv, .jsonl or .json file, or a folder. Default: CSV on standard output.")
    ] = None
    kinds: Sequence[type[Fix]] = ()  # the classes of the user's own fixes


def _predict(options: PredictOptions) -> Listing[Prediction] | DryRun:
    given = {name: value for name, value in options if name in options.model_fields_set}
    reading = {name: given[name] for name in given.keys() & ItemOptions.model_fields.keys() - {"labels"}}
    loading = {
        name: given[name] for name in sorted(given.keys() & {*ChooserOptions.model_fields, "model", "labels", "kinds"})
    }
    out = destination(options.out) if options.out else None
    if isinstance(options.fix, Predictor) and loading:
        raise InputError(f"This fix is loaded already. Give {next(iter(loading))} to load_fix instead.")
    predictor = options.fix if isinstance(options.fix, Predictor) else load_fix(options.fix, **loading)
    dataset = predictor.read(options.data, reading)
    announce_data(dataset)
    inputs = [options.data, options.data_dir, *predictor.files]
    config = _config(predictor, dataset, inputs)
    if out:
        check_destination(out, config, predictor.saved.config)
    if options.dry_run:
        rehearsal = Rehearsal(predictor.model.length, strict=False)
        list(predictor.apply(predictor.asker(rehearsal), dataset.items, watched=False))
        return rehearsed(rehearsal, predictor.model, dataset.items)

    folder, calls = _folder(config, out), Calls()
    with open_run(folder, config, inputs), calls_progress(calls, show=options.progress) as announce:
        log.info(f"{predictor.name} on {len(dataset.items):,} items; the calls are in {folder.path}")
        announce(predictor.name)
        asker = predictor.asker(Dispatcher(calls, strict=False))
        found = _predictions(predictor, asker, dataset.items, partial(calls.completed, folder))
        if out:
            _write(found, out, folder)
    before, now = (run.observed.get(SERVED) for run in (predictor.saved.config, folder.config()))
    if before and now and before != now:
        log.warning(f"The fix was fitted on {before}, and {now} answered. Its gain and its confidences may not hold.")
    return _listing(found, printed=out is None)


def _listing(predictions: list[Prediction], *, printed: bool) -> Listing[Prediction]:
    rows, failure = list(map(asdict, predictions)), None
    if failed := sum(prediction.status == "error" for prediction in predictions):
        failure = ModelError(f"{failed:,} of {len(rows):,} rows failed, and have the status error. Run those again.")
    text = "\n".join(line.removesuffix("\r\n") for line in csv_lines(rows)) if printed else ""
    return Listing(predictions, text=text, stored=rows, failure=failure)


def _config(predictor: Predictor, dataset: Dataset, inputs: list[object]) -> RunConfig:
    fitted = predictor.saved.config
    return RunConfig(
        **fitted.model_dump(include={"labels", "judge", "template", "lead", "answer", "seed"}),
        command="predict",
        data=dataset.name,
        data_hash=fingerprint(dataset, Prompter(fitted.template or "").columns(dataset.items[0])),
        model=predictor.model.identity(),
        settings={"fix": predictor.saved.fields, **fitted.settings},
        versions=versions_for(predictor.model),
        inputs=inputs_among(inputs),
    )


def _folder(config: RunConfig, out: Path | None) -> RunFolder:
    """Beside the output, where writing is known to be possible."""
    folders = folders_for((out.parent if out else Path()) / "runs", config, (config.data, "predict"))
    return next(folder for folder in folders if not (config.may_change and ended(folder)))


def _predictions(
    predictor: Predictor, asker: Asker, items: list[Item], completed: Callable[[Callable[[], None]], None]
) -> list[Prediction]:
    found: dict[str, Prediction] = {}

    def missing() -> list[Item]:
        return [item for item in items if item.id not in found or found[item.id].status == "error"]

    completed(lambda: found.update((row.item, row) for row in predictor.apply(asker, missing(), watched=True)))
    if failed := missing():
        # Rows that always fail must not keep the run open, or its answers would be used again for ever.
        answered = next((item for item in items if found[item.id].status != "error"), None)
        if answered and not asker.works(answered):
            raise ModelError(
                f"The model stopped answering, with {len(failed):,} rows to go. Run the same command again to resume."
            )
    return [found[item.id] for item in items]


def _write(found: list[Prediction], out: Path, folder: RunFolder) -> None:
    if out.exists() and any(row.status == "error" for row in found):
        log.warning(f"Some rows failed, so {out} is left as it was.")
        out = folder.path / f"predictions{out.suffix}"
    write_predictions(found, out)
    log.info(f"Predictions: {out}")


_JSON_START = re.compile(rb'\[?\s*\{\s*"item": .*"confidence": ', re.DOTALL)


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
        replace_file(out, [json.dumps(list(rows), indent=2), "\n"])
    else:
        replace_file(out, (json.dumps(row) + "\n" for row in rows))


def _holds_json_predictions(path: Path) -> bool:
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return bool(_JSON_START.match(file.read(2**16)))
    return False


COMMAND = Command(name="predict", options=PredictOptions, call=_predict)
predict = COMMAND.function()
