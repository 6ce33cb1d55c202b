"""`fix.json`: all that is needed to apply a fix again. It holds no key and no code."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import JsonValue, ValidationError

from primacy.errors import InputError
from primacy.fixes.base import Fix
from primacy.fixes.catalogue import kinds
from primacy.models.opening import kind_of
from primacy.runs.config import RunConfig
from primacy.runs.folder import FIX
from primacy.runs.summary import Frozen

FIX_FORMAT = 1
MAX_BYTES = 64 * 2**20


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
        """The saved settings that can apply to this model, which may be another. Trust is never taken from a file."""
        kind, named = kind_of(model), isinstance(model, str | os.PathLike)
        if kind != self.config.model["kind"]:
            return {name: value for name, value in self.settings.items() if name == "reader" and kind != "local"}
        applies = {"trust_remote_code": False, "revision": model == self.model, "dtype": named}
        return {name: value for name, value in self.settings.items() if applies.get(name, True)}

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
