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
from typing import Any, Literal, Unpack, overload

from primacy.data.items import Dataset, Item
from primacy.data.loader import fingerprint
from primacy.errors import InputError, ModelError
from primacy.experiments.fix.asker import Asker
from primacy.experiments.fix.dispatch import Dispatcher, Rehearsal
from primacy.experiments.fix.predictor import Prediction, Predictor, load_fix, rehearsed
from primacy.experiments.fix.remedies.base import Fix
from primacy.experiments.setup import announce_data, libraries_of
from primacy.models.backends import ModelSettings
from primacy.render.export import write_csv
from primacy.runs.calls import Calls
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun, prompt_tokens
from primacy.runs.files import replace_file
from primacy.runs.folder import SERVED, RunFolder
from primacy.runs.lifecycle import check_output, ended, folders_for, inputs_among, open_run
from primacy.runs.progress import contest_progress
from primacy.tasks.templates import Prompter

log = logging.getLogger("primacy")

Saved = str | os.PathLike[str] | Predictor
_READING = ("text", "options", "id", "data_dir", "split")


class PredictSettings(ModelSettings, total=False):
    text: str | None
    options: str | Sequence[str] | None
    id: str | None
    data_dir: str | Path | None
    split: str | None
    model: Any
    labels: str | Path | Sequence[str] | None
    kinds: Sequence[type[Fix]]
    out: str | os.PathLike[str] | None
    progress: bool


@overload
def predict(
    data: Any, fix: Saved, *, dry_run: Literal[False] = False, **settings: Unpack[PredictSettings]
) -> list[Prediction]: ...
@overload
def predict(data: Any, fix: Saved, *, dry_run: Literal[True], **settings: Unpack[PredictSettings]) -> DryRun: ...
def predict(
    data: Any, fix: Saved, *, dry_run: bool = False, **settings: Unpack[PredictSettings]
) -> list[Prediction] | DryRun:
    """Apply a fix, saved or loaded, to a file or any other data that `audit` takes. Rows keep their order.

    The keywords are the flags of `primacy predict`, with underscores:

    - data: `text`, `options`, `id`, `data_dir`, `split`
    - for a fix that is not yet loaded, those of `load_fix`: `model`, `labels`, `kinds` and the model's settings
    - `out`, a file to write the predictions to as well; `progress`

    The calls are stored under `runs/`, so that the same call resumes after an interruption. With `dry_run`, nothing is
    asked or written.
    """
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    reading = {name: given.pop(name) for name in _READING if name in given}
    out, progress = destination(given.pop("out")) if "out" in given else None, given.pop("progress", True)
    if isinstance(fix, Predictor) and given:
        raise InputError(f"This fix is loaded already. Give {next(iter(given))} to load_fix instead.")
    predictor = fix if isinstance(fix, Predictor) else load_fix(fix, **given)
    dataset = predictor.read(data, reading)
    announce_data(dataset)
    inputs = [data, reading.get("data_dir"), *predictor.files]
    config = _config(predictor, dataset, inputs)
    if out:
        check_destination(out, config, predictor.saved.config)
    if dry_run:
        rehearsal = Rehearsal(partial(prompt_tokens, predictor.model), strict=False)
        list(predictor.apply(predictor.asker(rehearsal), dataset.items, watched=False))
        return rehearsed(rehearsal, predictor.model, dataset.items)

    folder, calls = _folder(config, out), Calls()
    with open_run(folder, config, inputs), contest_progress(calls, show=progress) as announce:
        log.info(f"{predictor.name} on {len(dataset.items):,} items; the calls are in {folder.path}")
        announce(predictor.name)
        asker = predictor.asker(Dispatcher(calls, strict=False))
        found = _predictions(predictor, asker, dataset.items, partial(calls.completed, folder))
        if out:
            _write(found, out, folder)
    before, now = (run.observed.get(SERVED) for run in (predictor.saved.config, folder.config()))
    if before and now and before != now:
        log.warning(f"The fix was fitted on {before}, and {now} answered. Its gain and its confidences may not hold.")
    return found


def _config(predictor: Predictor, dataset: Dataset, inputs: list[object]) -> RunConfig:
    fitted = predictor.saved.config
    return RunConfig(
        **fitted.model_dump(include={"labels", "judge", "template", "lead", "answer", "seed"}),
        command="predict",
        data=dataset.name,
        data_hash=fingerprint(dataset, Prompter(fitted.template or "").columns(dataset.items[0])),
        model=predictor.model.identity(),
        settings={"fix": predictor.saved.fields},
        versions=libraries_of(predictor.model),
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


# A prediction, and the files that predictions are written to.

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
