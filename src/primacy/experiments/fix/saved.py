"""`fix.json`, and for a learned fix `fix.safetensors`: all that is needed to apply a fix again.

They hold no key, no code and no item.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import JsonValue, ValidationError

from primacy.attention.edits import edits_with_fans
from primacy.errors import InputError, require
from primacy.experiments.audit.setup import Setup
from primacy.experiments.fix.abstention import supports
from primacy.experiments.fix.prompts import SavedTask
from primacy.experiments.fix.records import Decided
from primacy.experiments.fix.remedies import kinds
from primacy.experiments.fix.remedies.base import Fix
from primacy.experiments.fix.remedies.learned import Learned
from primacy.experiments.fix.summary import ContestSummary
from primacy.graphs.spec import FIRST_FS, FS
from primacy.models.backends import anchored, backend_of, given_settings
from primacy.runs.config import RunConfig
from primacy.runs.folder import FIX, SERVED, WEIGHTS, RunFolder
from primacy.stats.confidence import fit_confidence
from primacy.stats.intervals import Frozen

FIX_FORMAT = 3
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
    weights: str | None = None  # the SHA-256 of its tensors' file
    confidence: Confidence
    max_error: float | None = None  # given one, it abstains
    least_support: float | None = None  # below this, or always
    task: SavedTask = SavedTask()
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

    def abstains(self, support: float) -> bool:
        return self.max_error is not None and (self.least_support is None or support < self.least_support)

    def fix(self, path: Path, own: Sequence[type[Fix]] = ()) -> Fix:
        """`path` is the one that this was read from."""
        classes = kinds() | {kind.__name__: kind for kind in own}
        if self.kind not in classes:
            raise InputError(
                f"This fix is of your own class {self.kind}. Load it with load_fix(..., kinds=[{self.kind}])."
            )
        try:
            return classes[self.kind].model_validate(self.fields | self._tensors(path))
        except ValidationError as error:
            raise InputError(
                f"The saved fields do not fit {self.kind}: {error.errors()[0]['msg']}. Fit it again."
            ) from error

    def _tensors(self, path: Path) -> dict[str, Any]:
        if not self.weights:
            return {}
        beside = (path if path.is_dir() else path.parent) / WEIGHTS
        if not beside.is_file() or hashlib.sha256(weights := beside.read_bytes()).hexdigest() != self.weights:
            raise InputError(f"{beside} is missing, or is another fix's. Keep it beside the {FIX} that it came with.")
        return {"tensors": _safetensors().load(weights)}


def read_fix(path: Path) -> SavedFix:
    """From a contest's folder, or from the file itself."""
    path = path / FIX if path.is_dir() else path
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, so it is no saved fix. Check --fix.")
        stored = json.loads(path.read_bytes())
        if stored["format"] > FIX_FORMAT:
            raise InputError(f"{path} is in format {stored['format']}, from a later primacy. Upgrade primacy.")
        saved = SavedFix.model_validate(stored)
        return saved.model_copy(update={"settings": _with_fans(saved.settings, FIRST_FS)})  # later ones spell them out
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the folder that `primacy fix` wrote.") from error
    except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or no saved fix. Run `primacy fix` again to write it.") from error


def save_fix(
    folder: RunFolder, fitted: Fix, summary: ContestSummary, decided: Sequence[Decided], setup: Setup, vary: str | None
) -> None:
    config, model, given = folder.config(), setup.source, given_settings(setup.settings)
    intercept, slope = fit_confidence(*supports([one for one in decided if (one.fix, one.draw) == (fitted.name, 0)]))
    settings = {name: given[name] for name in KEPT if given.get(name) is not None}
    if not isinstance(settings.get("reader", ""), str):
        del settings["reader"]
    weights = _safetensors().save(fitted.tensors) if isinstance(fitted, Learned) and fitted.tensors else None
    served = {name: value for name, value in config.observed.items() if name == SERVED}
    saved = SavedFix(
        kind=type(fitted).__name__,
        fields=fitted.model_dump(mode="json"),
        weights=weights and hashlib.sha256(weights).hexdigest(),
        confidence=Confidence(intercept=intercept, slope=slope),
        max_error=summary.max_error,
        least_support=summary.standing(fitted.name).abstention.least_support if summary.max_error else None,
        model=os.fspath(anchored(model)) if isinstance(model, str | os.PathLike) else None,
        settings=_with_fans(settings, FS),
        task=SavedTask.of(setup.task, config, vary),
        config=config.model_copy(update={"example_prompt": None, "notes": (), "observed": served}),  # no item
    )
    if weights:
        folder.write(WEIGHTS, [weights])
    folder.write(FIX, [saved.model_dump_json(indent=2), "\n"])


def _with_fans(settings: dict[str, JsonValue], fans: str) -> dict[str, JsonValue]:
    return {name: edits_with_fans(value, fans) if name == "edit" else value for name, value in settings.items()}


def _safetensors() -> ModuleType:
    return require("safetensors.numpy", extra="local", purpose="A learned fix")
