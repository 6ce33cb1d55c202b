"""What the experiments that look inside a model share. Importing this needs no torch."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from primacy.errors import InputError
from primacy.models.base import Model
from primacy.models.opening import kind_of, open_model
from primacy.runs.sink_figures import Spot
from primacy.stats.trials import Mask

if TYPE_CHECKING:
    from primacy.models.local.inside import Inside
    from primacy.models.local.model import LocalModel


def require_local(model: object) -> None:
    if kind_of(model) != "local":
        raise InputError("Attention can be seen only in a local model. Give a Hub id, a folder or a loaded model.")


def as_local(opened: Model) -> "LocalModel":
    local = cast("LocalModel", opened)
    _ = local.anatomy  # refuses another family by name, before any weights are loaded
    return local


def open_local(model: object, settings: Mapping[str, Any]) -> "LocalModel":
    require_local(model)
    return as_local(open_model(model, settings))


def inside_of(local: "LocalModel") -> "Inside":
    from primacy.models.local.inside import Inside

    return Inside(local.checkpoint.weights(), local.edits.editor, local.edits.insertions, local.settings.token_budget)


def token_name(local: "LocalModel", token: int) -> str:
    return str(local.checkpoint.tokenizer.decode([int(token)], clean_up_tokenization_spaces=False))


def spots_of(local: "LocalModel", sinks: Mask, tokens: Sequence[int]) -> list[Spot]:
    """From [layers, heads, keys]."""
    counts = sinks.sum((0, 1))
    return [
        Spot(position=position, token=token_name(local, tokens[position]), heads=counts[position])
        for position in np.flatnonzero(counts).tolist()
    ]
