"""Apply a saved fix to a file, storing each call so that an interruption loses none.

A large file is taken in parts. Once a part is done its predictions are stored and its calls are not, so neither memory
nor the time to resume grows with the file.
"""

import itertools
import json
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from primacy.data.items import REQUEST, Item, fingerprint_of
from primacy.errors import InputError, ModelError
from primacy.experiments.audit.setup import announce_data
from primacy.experiments.fix.asker import Asker
from primacy.experiments.fix.dispatch import Dispatcher, Rehearsal
from primacy.experiments.fix.inputs import Batch, batches
from primacy.experiments.fix.predictor import Prediction, Predictor, load_fix
from primacy.experiments.fix.remedies.base import Fix
from primacy.experiments.kernel import Command, Stream
from primacy.models.options import ChooserOptions
from primacy.options import CallingOptions, Flag
from primacy.render.export import json_lines, write_csv
from primacy.render.terminal import calls_progress
from primacy.runs.calls import CALL_LINES, Calls, with_tuples
from primacy.runs.config import RunConfig, versions_for
from primacy.runs.dry_run import DryRun
from primacy.runs.files import read_lines, write_file
from primacy.runs.folder import CALLS, SERVED, RunFolder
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


def _predict(options: PredictOptions) -> Stream[Prediction] | DryRun:
    given = {name: value for name, value in options if name in options.model_fields_set}
    reading = {name: given[name] for name in given.keys() & ItemOptions.model_fields.keys() - {"labels"}}
    loading = {
        name: given[name] for name in sorted(given.keys() & {*ChooserOptions.model_fields, "model", "labels", "kinds"})
    }
    out = destination(options.out) if options.out else None
    if isinstance(options.fix, Predictor) and loading:
        raise InputError(f"This fix is loaded already. Give {next(iter(loading))} to load_fix instead.")
    predictor = options.fix if isinstance(options.fix, Predictor) else load_fix(options.fix, **loading)
    read: Callable[[], Iterator[Batch]] = partial(batches, predictor.saved, options.data, reading)
    if isinstance(options.data, Iterator):  # it can be read only once
        read = list(read()).__iter__
    config, count = _config(predictor, read(), inputs := [options.data, options.data_dir, *predictor.files])
    if out:
        check_destination(out, config, predictor.saved.config)
    if options.dry_run:
        asker = predictor.asker(rehearsal := Rehearsal(predictor.model.length, strict=False))
        for dataset, task in read():
            list(predictor.apply(predictor.asking(asker, rehearsal, task), dataset.items, watched=False))
        return rehearsal.planned(predictor.model, count, dataset.items)

    folder, calls = _folder(config, out), Calls()
    with open_run(folder, config, inputs), calls_progress(calls, show=options.progress) as announce:
        log.info(f"{predictor.name} on {count:,} items; the calls are in {folder.path}")
        announce(predictor.name)
        found = _predictions(predictor, read(), folder, calls)
        failed = sum(prediction.status == "error" for prediction in found())
        if out:
            _write(map(predictor.row, found()), out, folder, is_whole=not failed)
    before, now = (run.observed.get(SERVED) for run in (predictor.saved.config, folder.config()))
    if before and now and before != now:
        log.warning(f"The fix was fitted on {before}, and {now} answered. Its gain and its confidences may not hold.")
    remedy = "Predict those in a file of their own: the same command asks every row anew"
    remedy = remedy if config.may_change else "Run the same command again to retry them"
    failure = ModelError(f"{failed:,} of {count:,} rows failed, and have the status error. {remedy}.")
    return Stream(found, predictor.row, printed=out is None, failure=failure if failed else None)


def _config(predictor: Predictor, parts: Iterator[Batch], inputs: list[object]) -> tuple[RunConfig, int]:
    """It reads every row, so that a faulty one is found before any call. Also gives the number of items."""
    fitted, first, counts, skipped = predictor.saved.config, next(parts).dataset, list[int](), Counter[str]()

    def items() -> Iterator[Item]:
        for dataset in itertools.chain([first], (part.dataset for part in parts)):
            counts.append(len(dataset.items))
            skipped.update(dataset.skipped)
            yield from dataset.items

    columns = [REQUEST] if REQUEST in first.items[0].row and predictor.saved.task.vary else []
    data_hash = fingerprint_of(items(), columns or Prompter(fitted.template or "").columns(first.items[0]))
    announce_data(replace(first, skipped=skipped), sum(counts))
    weights = {"weights": predictor.saved.weights} if predictor.saved.weights else {}
    threshold = {"least_support": predictor.saved.least_support} if predictor.saved.max_error else {}
    config = RunConfig(
        **fitted.model_dump(include={"labels", "judge", "template", "lead", "answer", "seed"}),
        command="predict",
        data=first.name,
        data_hash=data_hash,
        model=predictor.model.identity(),
        settings={"fix": predictor.saved.fields, **weights, **threshold, **fitted.settings},
        versions=versions_for(predictor.model),
        inputs=inputs_among(inputs),
    )
    return config, sum(counts)


def _folder(config: RunConfig, out: Path | None) -> RunFolder:
    """Beside the output, where writing is known to be possible."""
    folders = folders_for((out.parent if out else Path()) / "runs", config, (config.data, "predict"))
    return next(folder for folder in folders if not (config.may_change and ended(folder)))


def _predictions(
    predictor: Predictor, parts: Iterator[Batch], folder: RunFolder, calls: Calls
) -> Callable[[], Iterator[Prediction]]:
    """Gives a function that goes through them all. The last part's stay as calls, and its failed ones are retried."""
    asker, stored, last = predictor.asker(dispatcher := Dispatcher(calls, strict=False)), list[Path](), []
    for part, following in itertools.pairwise(itertools.chain(parts, [None])):
        assert part
        stored += [folder.path / "parts" / f"{len(stored):06}.jsonl"] * bool(following)
        if following and stored[-1].exists():
            continue
        asking, items = predictor.asking(asker, dispatcher, part.task), part.dataset.items
        last = _part(predictor, asking, items, partial(calls.completed, folder))
        if following:
            write_file(stored[-1], (json.dumps(vars(prediction)) + "\n" for prediction in last))
            done = {item.id for item in items}
            folder.write(
                CALLS, (CALL_LINES.line(c) for c in folder.lines(CALLS, CALL_LINES.parse) if c.item not in done)
            )

    def parse(line: dict[str, Any]) -> Prediction:
        return Prediction(**with_tuples(line))

    return lambda: itertools.chain(*(read_lines(path, parse) for path in stored), last)


def _part(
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


def _write(rows: Iterable[dict[str, Any]], out: Path, folder: RunFolder, *, is_whole: bool) -> None:
    if out.exists() and not is_whole:
        log.warning(f"Some rows failed, so {out} is left as it was.")
        out = folder.path / f"predictions{out.suffix}"
    if out.suffix.lower() == ".csv":
        write_csv(rows, out)
    else:
        write_file(out, json_lines(rows) if out.suffix.lower() == ".json" else (json.dumps(row) + "\n" for row in rows))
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


def _holds_json_predictions(path: Path) -> bool:
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return bool(_JSON_START.match(file.read(2**16)))
    return False


COMMAND = Command(name="predict", options=PredictOptions, call=_predict)
predict = COMMAND.function()
