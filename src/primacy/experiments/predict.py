"""Apply a saved fix to new items."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack, overload

from scipy import special

from primacy.data.items import Dataset, Item
from primacy.data.labels import read_labels
from primacy.data.load import load_dataset
from primacy.design.edits import functions_in
from primacy.errors import InputError
from primacy.experiments.setup import announce_data, prompter_for, style_of, validated
from primacy.fixes.asker import Asker, Outcome
from primacy.fixes.base import Fix
from primacy.fixes.prompts import Prompts
from primacy.fixes.saved import SavedFix, read_fix
from primacy.models.base import Model
from primacy.models.opening import ModelSettings, open_model, variants
from primacy.report.progress import contest_progress
from primacy.runs.calls import Calls
from primacy.runs.config import RunConfig
from primacy.runs.folder import CALLS, CONTEST, differences

log = logging.getLogger("primacy")

BATCH = 128  # items decided together: the most that a failure can cost


@dataclass(frozen=True, kw_only=True)
class Prediction:
    item: str  # the row's id, else its number
    text: str
    option: str | None  # None unless the status is ok
    choice: int | None  # that option's number
    confidence: float | None  # the chance that it is right, as measured in the contest
    status: str  # ok, tie, unparsed or error


def asker_for(
    config: RunConfig, opened: Model, model: object, settings: Mapping[str, Any], calls: Calls, *, strict: bool
) -> Asker:
    style, shared = style_of(opened), config.labels is not None
    template, lead = config.unlisted or (config.template, config.lead)
    unlisted = config.model_copy(update={"template": template, "lead": lead})
    prompts = Prompts(prompter_for(config, style), prompter_for(unlisted, style), shared=shared)
    return Asker(variants(opened, model, settings), prompts, calls, config, strict=strict)


class Predictor:
    """A fix with its model. Call it on a text, a row as a dict, or a list of either."""

    def __init__(self, saved: SavedFix, fix: Fix, asker: Asker) -> None:
        self._saved, self._fix, self._asker = saved, fix, asker
        self._lock = threading.Lock()  # a local model's cached prefixes serve one call at a time

    @property
    def name(self) -> str:
        return self._fix.name

    @overload
    def __call__(self, items: str | Mapping[str, Any]) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, items: Sequence[str] | Sequence[Mapping[str, Any]]) -> list[Prediction]: ...
    def __call__(self, items: Any) -> Prediction | list[Prediction]:
        single = isinstance(items, str | Mapping)
        rows = [items] if single else items
        if not len(rows):
            return []
        dataset = self._read(rows, {})
        if left_out := len(rows) - len(dataset.items):
            reasons = ", ".join(dataset.skipped) or "they are empty"
            raise InputError(f"{left_out:,} of these items cannot be asked about: {reasons}. Leave them out.")
        predictions = list(self._predict(dataset.items))
        return predictions[0] if single else predictions

    def __repr__(self) -> str:
        return f"<the fix {self.name} on {self._saved.config.model.get('name')}>"

    def _read(self, data: Any, given: Mapping[str, Any]) -> Dataset:
        """The contest's columns are tried first, then the obvious ones."""
        config = self._saved.config
        given = {name: value for name, value in given.items() if value is not None}
        fixed: dict[str, Any] = {"labels": config.labels, "judge": config.judge, "graded": False}
        fixed["need_text"] = "text" in config.columns
        roles = ("text",) if config.labels else ("text", "options")
        for tried in ((*roles, "id"), roles):
            named: dict[str, Any] = {role: config.columns.get(role) for role in tried}
            with suppress(InputError):
                return load_dataset(data, **fixed | named | given)
        return load_dataset(data, **fixed, **given)

    def _predict(self, items: Sequence[Item]) -> Iterator[Prediction]:
        for batch in (items[start : start + BATCH] for start in range(0, len(items), BATCH)):
            with self._lock:
                try:
                    outcomes = self._asker.decide(self._fix, batch)
                finally:
                    self._asker.calls.forget()
            yield from map(self._prediction, batch, outcomes)

    def _prediction(self, item: Item, outcome: Outcome) -> Prediction:
        choice, curve = outcome.decision.choice, self._saved.confidence
        confidence = float(special.expit(curve.intercept + curve.slope * (outcome.decision.support or 0.0)))
        return Prediction(
            item=item.id,
            text=item.text,
            option=item.options[choice] if isinstance(choice, int) else None,
            choice=choice if isinstance(choice, int) else None,
            confidence=None if choice is None else round(confidence, 4),
            status=outcome.status,
        )


def load_fix(
    path: str | os.PathLike[str],
    model: Any = None,
    *,
    labels: str | Path | Sequence[str] | None = None,
    kinds: Sequence[type[Fix]] = (),
    **settings: Unpack[ModelSettings],
) -> Predictor:
    """Load the fix that `fix` saved, from its folder or its `fix.json`.

    `model`, `labels` and the model's settings default to those that it was fitted with, and others raise a warning.
    A function or a loaded model must be given again, and so must the class of a fix of your own, in `kinds`.
    """
    saved = read_fix(Path(path))
    config, fitted = saved.config, saved.fix(kinds)
    if model is None and saved.model is None:
        raise InputError(f"This fix was fitted on {config.model.get('name')}, in Python. Give that model again.")
    given = {name: value for name, value in validated(ModelSettings, settings).items() if value is not None}
    model = saved.model if model is None else model
    kept = saved.settings_for(model)
    if "edit" not in given and (code := functions_in(kept.get("edit"))):
        raise InputError(f"This fix's model runs the code in {code[0]}. If you trust that, give its --edit again.")
    if (Path(path) / CALLS).exists() and not (Path(path) / CONTEST).exists():
        warnings.warn(f"The contest in {path} is unfinished: this fix is an earlier contest's.", stacklevel=2)
    given = dict(validated(ModelSettings, kept | given))
    opened = open_model(model, given)
    if "base_url" not in given:
        saved.check_server(opened.identity())
    if changed := differences(config.model, opened.identity()):
        _warn(f"The model differs from the one that the fix was fitted on: {'; '.join(changed)}.")
    if labels is not None and (now := read_labels(labels, [])) != config.labels:
        if config.labels is None:
            raise InputError("This fix takes each row's own options. Leave out --labels.")
        new, gone = set(now) - set(config.labels), set(config.labels) - set(now)
        _warn(
            f"The labels differ from those that the fix was fitted on: {len(new)} new, {len(gone)} gone, or reordered."
        )
        saved = saved.model_copy(update={"config": config.model_copy(update={"labels": now})})
    return Predictor(saved, fitted, asker_for(saved.config, opened, model, given, Calls(), strict=False))


def predict(
    data: Any,
    fix: str | os.PathLike[str] | Predictor,
    *,
    text: str | None = None,
    options: str | Sequence[str] | None = None,
    id: str | None = None,
    data_dir: str | Path | None = None,
    split: str | None = None,
    progress: bool = True,
) -> list[Prediction]:
    """Apply a fix, saved or loaded, to a file or any other data that `audit` takes. Rows keep their order."""
    predictor = fix if isinstance(fix, Predictor) else load_fix(fix)
    reading = {"text": text, "options": options, "id": id, "data_dir": data_dir, "split": split}
    return list(predictions(predictor, data, reading, progress=progress))


def predictions(predictor: Predictor, data: Any, reading: Mapping[str, Any], *, progress: bool) -> Iterator[Prediction]:
    dataset = predictor._read(data, reading)
    announce_data(dataset)
    with contest_progress(predictor._asker.calls, show=progress) as announce:
        announce(predictor.name)
        yield from predictor._predict(dataset.items)


def _warn(difference: str) -> None:
    warnings.warn(f"{difference} Its measured gain and its confidences may not hold.", stacklevel=3)
