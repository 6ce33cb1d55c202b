"""A saved fix: `fix.json`, and the predictor that applies it with its model."""

import json
import os
import statistics
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from pydantic import JsonValue, ValidationError
from scipy import special

from primacy.attention.edits import functions_in
from primacy.data.items import Dataset, Item
from primacy.data.labels import read_labels
from primacy.data.loader import load_dataset
from primacy.errors import InputError
from primacy.experiments.audit.setup import prompter_for
from primacy.experiments.fix.asker import Asker, Prompts, Ruling
from primacy.experiments.fix.dispatch import Dispatcher, Rehearsal
from primacy.experiments.fix.remedies import kinds
from primacy.experiments.fix.remedies.base import Fix
from primacy.models.backends import backend_of, open_model, variants
from primacy.models.base import Mode, Model
from primacy.models.options import ChooserOptions
from primacy.models.trust import check_server
from primacy.render.terminal import calls_progress
from primacy.runs.calls import Calls
from primacy.runs.config import RunConfig
from primacy.runs.dry_run import DryRun
from primacy.runs.folder import CALLS, CONTEST, FIX, differences
from primacy.stats.intervals import Frozen

# `fix.json`: all that is needed to apply a fix again. It holds no key, no code and no item.

FIX_FORMAT = 2
MAX_BYTES = 64 * 2**20
# What it keeps of the model's settings: those that can change an answer, and never a server or trust.
KEPT = (
    "system",
    "max_tokens",
    "chat",
    "normalise",
    "generate",
    "revision",
    "dtype",
    "temperature",
    "edit",
    "reader",
    "param",
)


class Confidence(Frozen):
    """The chance of being right, as a logistic curve in the fix's support for its choice."""

    intercept: float
    slope: float


class SavedFix(Frozen):
    format: int = FIX_FORMAT
    kind: str  # the fix's class
    fields: dict[str, JsonValue]
    confidence: Confidence
    model: str | None  # what to open; None for a function or a model in memory
    settings: dict[str, JsonValue]  # for that model
    config: RunConfig  # the contest's: labels, prompts, seed, and the model's identity

    def settings_for(self, model: object) -> dict[str, JsonValue]:
        """The saved settings that can apply to this model, which may be another."""
        backend = backend_of(model)
        if not backend.stored(self.config.model):  # only the reader carries over, and only to a model that writes
            return {
                name: value for name, value in self.settings.items() if name == "reader" and not backend.counts_tokens
            }
        applying = set(KEPT).intersection(backend.settings) - {"revision" if model != self.model else ""}
        return {name: value for name, value in self.settings.items() if name in applying}

    def fix(self, own: Sequence[type[Fix]] = ()) -> Fix:
        classes = kinds() | {kind.__name__: kind for kind in own}
        if self.kind not in classes:
            raise InputError(
                f"This fix is of your own class {self.kind}. Load it with load_fix(..., kinds=[{self.kind}])."
            )
        try:
            return classes[self.kind].model_validate(self.fields)
        except ValidationError as error:
            raise InputError(
                f"The saved fields do not fit {self.kind}: {error.errors()[0]['msg']}. Fit it again."
            ) from error


def read_fix(path: Path) -> SavedFix:
    """From a contest's folder, or from the file itself."""
    path = path / FIX if path.is_dir() else path
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, so it is no saved fix. Check --fix.")
        stored = json.loads(path.read_bytes())
        if stored["format"] > FIX_FORMAT:
            raise InputError(f"{path} is in format {stored['format']}, from a later primacy. Upgrade primacy.")
        return SavedFix.model_validate(stored)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the folder that `primacy fix` wrote.") from error
    except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or no saved fix. Run `primacy fix` again to write it.") from error


@dataclass(frozen=True, kw_only=True)
class Prediction:
    item: str  # the row's id, else its number
    text: str
    option: str | None  # None unless the status is ok
    choice: int | None  # that option's number
    confidence: float | None  # the chance that it is right, as measured in the contest
    status: str  # ok, tie, unparsed or error


BATCH = 128  # items decided together


def asker_for(config: RunConfig, models: Callable[[Mode], Model], dispatcher: Dispatcher) -> Asker:
    style, shared = models(Mode()).style, config.labels is not None
    template, lead = config.unlisted or (config.template, config.lead)
    unlisted = config.model_copy(update={"template": template, "lead": lead})
    prompts = Prompts(prompter_for(config, style), prompter_for(unlisted, style), shared=shared)
    return Asker(models, prompts, dispatcher, config)


def rehearsed(rehearsal: Rehearsal, model: Model, items: Sequence[Item]) -> DryRun:
    return DryRun(
        prompt=model.shown(rehearsal.first) if rehearsal.first else "",
        items=len(items),
        calls=rehearsal.count,
        prompt_tokens=rehearsal.tokens,
        tokens_exact=backend_of(model).counts_tokens,
        options=statistics.mode(len(item.options) for item in items),
    ).remarking("That is about the most that it can take: it counts on no fix being dropped or stopping early.")


class Predictor:
    """A fix with its model. Call it on a text, a row as a dict, or a list of either; that writes nothing to disk."""

    def __init__(
        self,
        saved: SavedFix,
        fix: Fix,
        model: Model,
        models: Callable[[Mode], Model],
        *,
        files: list[object],
        progress: bool,
    ) -> None:
        self.saved, self.model, self.files = saved, model, files  # the files that loading it may have read
        self._fix, self._models, self._progress = fix, models, progress
        self._asker = self.asker(Dispatcher(Calls(), strict=False))
        self._lock = threading.Lock()  # a local model's cached prefixes serve one call at a time

    @property
    def name(self) -> str:
        return self._fix.name

    @overload
    def __call__(self, items: str | Mapping[str, Any], *, progress: bool | None = None) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(
        self, items: Sequence[str] | Sequence[Mapping[str, Any]], *, progress: bool | None = None
    ) -> list[Prediction]: ...
    def __call__(self, items: Any, *, progress: bool | None = None) -> Prediction | list[Prediction]:
        single = isinstance(items, str | Mapping)
        rows = [items] if single else items
        if not len(rows):
            return []
        dataset = self.read(rows, {})
        if left_out := len(rows) - len(dataset.items):
            reasons = ", ".join(dataset.skipped) or "they are empty"
            raise InputError(f"{left_out:,} of these items cannot be asked about: {reasons}. Leave them out.")
        show = self._progress if progress is None else progress
        with calls_progress(self._asker.calls, show=True) if show else nullcontext():
            predictions = list(self.apply(self._asker, dataset.items, watched=False))
        return predictions[0] if single else predictions

    def __repr__(self) -> str:
        return f"<the fix {self.name} on {self.saved.config.model.get('name')}>"

    def asker(self, dispatcher: Dispatcher) -> Asker:
        return asker_for(self.saved.config, self._models, dispatcher)

    def read(self, data: Any, given: Mapping[str, Any]) -> Dataset:
        """The contest's columns are tried first, then the obvious ones."""
        config = self.saved.config
        fixed: dict[str, Any] = {"labels": config.labels, "judge": config.judge, "graded": False}
        fixed["need_text"] = "text" in config.columns
        roles = ("text",) if config.labels else ("text", "options")
        for tried in ((*roles, "id"), roles):
            named: dict[str, Any] = {role: config.columns.get(role) for role in tried}
            with suppress(InputError):
                return load_dataset(data, **{**fixed, **named, **given})
        return load_dataset(data, **fixed, **given)

    def apply(self, asker: Asker, items: Sequence[Item], *, watched: bool) -> Iterator[Prediction]:
        for batch in (items[start : start + BATCH] for start in range(0, len(items), BATCH)):
            with self._lock:
                try:
                    outcomes = asker.decide(self._fix, batch, watched=watched)
                finally:
                    asker.calls.forget()
            yield from map(self._prediction, batch, outcomes)

    def _prediction(self, item: Item, outcome: Ruling) -> Prediction:
        """With a call missing, a decision is not the one whose gain and confidence were measured."""
        choice, curve = None if outcome.errors else outcome.decision.choice, self.saved.confidence
        confidence = float(special.expit(curve.intercept + curve.slope * (outcome.decision.support or 0.0)))
        return Prediction(
            item=item.id,
            text=item.text,
            option=item.options[choice] if isinstance(choice, int) else None,
            choice=choice if isinstance(choice, int) else None,
            confidence=None if choice is None else round(confidence, 4),
            status="error" if outcome.errors else outcome.status,
        )


def load_fix(
    path: str | os.PathLike[str],
    model: Any = None,
    *,
    labels: str | Path | Sequence[str] | None = None,
    kinds: Sequence[type[Fix]] = (),
    progress: bool = False,
    **settings: Any,
) -> Predictor:
    """Load the fix that `fix` saved, from its folder or its `fix.json`.

    `model`, `labels` and the model's settings default to those that it was fitted with, and others raise a warning.
    A function or a loaded model must be given again, and so must the class of a fix of your own, in `kinds`.
    With `progress`, the predictor shows a bar while it works.
    """
    saved = read_fix(Path(path))
    config, fitted = saved.config, saved.fix(kinds)
    if model is None and saved.model is None:
        raise InputError(f"This fix was fitted on {config.model.get('name')}, in Python. Give that model again.")
    given = {name: value for name, value in ChooserOptions.parse(settings) if settings.get(name) is not None}
    model = saved.model if model is None else model
    kept = saved.settings_for(model)
    if "edit" not in given and (code := functions_in(kept.get("edit"))):
        raise InputError(f"This fix's model runs the code in {code[0]}. If you trust that, give its --edit again.")
    if (Path(path) / CALLS).exists() and not (Path(path) / CONTEST).exists():
        warnings.warn(f"The contest in {path} is unfinished: this fix is an earlier contest's.", stacklevel=2)
    options = ChooserOptions.parse(kept | given)
    opened = open_model(model, dict(options))
    if "base_url" not in given:
        check_server(config.model, opened.identity())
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
    files = [Path(path) / FIX if Path(path).is_dir() else path, model, labels, *options.inputs()]
    return Predictor(saved, fitted, opened, variants(opened), files=files, progress=progress)


def _warn(difference: str) -> None:
    warnings.warn(f"{difference} Its measured gain and its confidences may not hold.", stacklevel=3)
