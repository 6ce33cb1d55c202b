"""A `.gguf` file as a `Model`."""

import hashlib
import re
from functools import cache, cached_property
from pathlib import Path

import transformers
from pydantic import JsonValue

from primacy.errors import InputError, ModelError, NotApplicableError
from primacy.models.base import Mode
from primacy.models.gguf.bindings import GgufFile
from primacy.models.gguf.engine import GgufEngine
from primacy.models.gguf.tokenizer import GgufTokenizer
from primacy.models.local.loading import Checkpoint
from primacy.models.local.model import LocalModel

_FIRST_PART = re.compile(r"(.*)-00001-of-(\d{5})\.gguf")


class GgufModel(LocalModel):
    @cached_property
    def engine(self) -> GgufEngine:  # type: ignore[override]
        if isinstance(self._parent, GgufModel):
            return self._parent.engine
        return GgufEngine(self.checkpoint, self.settings.token_budget)

    def identity(self) -> dict[str, JsonValue]:
        return super().identity() | {"kind": "gguf"}

    def variant(self, mode: Mode) -> LocalModel:
        if mode.attention or mode.edits:
            raise NotApplicableError("it changes the model's attention, which llama.cpp does not allow")
        if mode.depth:
            raise NotApplicableError("it reads one of the model's layers, which llama.cpp does not allow")
        return super().variant(mode)


def find_gguf(name: str) -> Checkpoint:
    """Only its vocabulary is loaded. A model in several files is given by its first."""
    path = Path(name).expanduser()
    split = _FIRST_PART.fullmatch(path.name)
    numbers = range(1, int(split[2]) + 1) if split else ()
    parts = [path.with_name(f"{split[1]}-{number:05}-of-{split[2]}.gguf") for number in numbers if split] or [path]
    if missing := [part for part in parts if not part.is_file()]:
        raise InputError(f"{missing[0]} is no file. Download the model, and give its path as --model.")
    written, digest = _stamps(parts), hashlib.sha256()
    file = GgufFile(path, vocabulary_only=True)
    family = file.metadata("general.architecture") or "unknown"
    if family in ("t5", "t5encoder") or file.metadata(f"{family}.attention.causal") == "false":
        raise InputError(f"{name} is a {family} model, and a .gguf file must be a decoder. Give its Hub id instead.")
    for part in parts:
        with part.open("rb") as opened:
            digest.update(hashlib.file_digest(opened, "sha256").digest())
    load = cache(lambda: GgufFile(path))

    def weights() -> GgufFile:
        if _stamps(parts) != written:  # they stay mapped to their file
            raise ModelError(f"{name} changed while it was in use. Run again once it is written.")
        return load()

    config = transformers.PreTrainedConfig(max_position_embeddings=int(file.metadata(f"{family}.context_length") or 0))
    config.model_type = family
    return Checkpoint(
        name=path.name,
        revision=digest.hexdigest(),
        dtype="as saved",
        config=config,
        tokenizer=GgufTokenizer(file),
        weights=weights,
    )


def _stamps(parts: list[Path]) -> list[tuple[int, int] | None]:
    return [(part.stat().st_size, part.stat().st_mtime_ns) if part.exists() else None for part in parts]
