"""`fix.json`: all that is needed to apply a fix again. It holds no key, no code and no item."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import JsonValue, ValidationError

from primacy.errors import InputError
from primacy.fixes.base import Fix
from primacy.fixes.catalogue import kinds
from primacy.models.opening import kind_of
from primacy.runs.config import RunConfig
from primacy.runs.folder import FIX
from primacy.runs.summary import Frozen

FIX_FORMAT = 2
MAX_BYTES = 64 * 2**20
# What it keeps of the model's settings: those that can change an answer, and never a server or trust.
KEPT = ("system", "max_tokens", "chat", "normalise", "generate", "revision", "dtype", "temperature", "edit", "reader")
_SERVER = ("base_url", "path_hash", "query_hash")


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
        kind, named = kind_of(model), isinstance(model, str | os.PathLike)
        if kind != self.config.model["kind"]:
            return {name: value for name, value in self.settings.items() if name == "reader" and kind != "local"}
        applies = {"revision": model == self.model, "dtype": named}
        return {name: value for name, value in self.settings.items() if name in KEPT and applies.get(name, True)}

    def check_server(self, identity: Mapping[str, JsonValue]) -> None:
        """Refuse another server than the fix was fitted on, which the environment may name unnoticed."""
        fitted = self.config.model
        if identity["kind"] == fitted["kind"] and any(identity.get(part) != fitted.get(part) for part in _SERVER):
            now = "another path there" if identity["base_url"] == fitted.get("base_url") else identity["base_url"]
            raise InputError(
                f"This fix was fitted on the server at {fitted.get('base_url')!s:.200}, and the calls would go to "
                f"{now}. If you trust a server with your key and rows, give its whole URL as --base-url, or in "
                f"{str(fitted['kind']).upper()}_BASE_URL if it is the fix's own."
            )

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
