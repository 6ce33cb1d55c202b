"""A model's own pattern of attention, read from its configuration. No weight is loaded."""

import itertools
import os
from pathlib import Path
from typing import Any

from primacy.errors import NotApplicableError
from primacy.graphs.patterns import Band, Pattern
from primacy.models.local.adapters import base_of, is_adapter
from primacy.models.local.loading import find_config
from primacy.models.local.twin import TwinConfig, graph_of

_FULL, _SLIDING = ("full_attention", "global", "attention"), ("sliding_attention", "local")


def own_graph(model: Any, revision: str | None, remote_code: bool) -> tuple[str, list[Pattern]]:
    """Its name, and a pattern for each of its layers."""
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        source, revision = base_of(name, revision, remote_code) if is_adapter(name) else (name, revision)
        config = find_config(source, revision=revision, remote_code=remote_code)
        name = Path(name).resolve().name if Path(name).is_dir() else name
    else:
        loaded = model[0] if isinstance(model, tuple | list) else model
        config = loaded.config if hasattr(loaded, "config") else loaded.model.config  # or a pipeline's
        name = Path(config.name_or_path).name or config.model_type
    if config.is_encoder_decoder:
        raise NotApplicableError(
            f"The encoder of {name} reads both ways, and a graph's edges run forward. Try a decoder."
        )
    return name, _layers(name, config.get_text_config())


def _layers(name: str, config: Any) -> list[Pattern]:
    if not getattr(config, "num_attention_heads", None):
        raise NotApplicableError(f"{name} has no attention, and so no graph. Give a transformer.")
    count = config.num_hidden_layers
    if isinstance(config, TwinConfig):
        if config.chunk_length:
            raise NotApplicableError("A chunked twin's graph changes with its text. Try `primacy probe squashing`.")
        return list(itertools.islice(itertools.cycle(graph_of(config) or [Band()]), count))
    size = getattr(config, "sliding_window", None) or getattr(config, "window_size", None)
    if not getattr(config, "use_sliding_window", True):
        size = None
    listed = (getattr(config, key, None) for key in ("layer_types", "attention_layers", "layers_block_type"))
    kinds = next(filter(None, listed), None) or [_SLIDING[0]] * count
    if others := sorted(set(kinds) - {*_FULL, *_SLIDING}):
        raise NotApplicableError(f"{name} has layers of type {', '.join(others)}. Write its graph as a function.")
    return [Band(size) if size and kind in _SLIDING else Band() for kind in kinds]
