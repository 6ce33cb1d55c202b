"""What a user can set of a comparison of twins."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from primacy.data.config_files import parse_value
from primacy.models.options import Device, Dtype, RemoteCode, Trust
from primacy.options import CallingOptions, Flag, Options, pairs
from primacy.tasks.options import DataDir

_PRESETS = (
    "smoke, laptop, desktop, cures, gpu, 60m, 1b, 7b, 13b, 70b, or a YAML, JSON or TOML file. Several are compared. "
    "Default: laptop."
)


def _changes(given: object) -> object:
    """From the command line, each value is read as YAML."""
    if (typed := pairs(given, "--set takes NAME=VALUE")) is given or not isinstance(typed, dict):
        return given
    return {
        name.strip().replace("-", "_"): parse_value(value.strip(), f"--set {name}") for name, value in typed.items()
    }


class RecipeChanges(Options):
    """Settings of a recipe that have a flag of their own. They hold for every recipe."""

    corpus: Annotated[Any, Flag("PATH", "Text to train on: a file, a folder or hf:ID.", repeated=True)] = None
    data: Annotated[Any, Flag("DATA", "A labelled data set to audit the twins on too.", repeated=True)] = None
    attentions: Annotated[Any, Flag("NAME[,NAME...]", "The twins besides softmax, such as sigmoid.")] = None
    variants: Annotated[
        Any, Flag("NAME[,NAME...]", "Twins of another build: local-global, fs, p-rope, chunked or a kind of graph.")
    ] = None
    seeds: Annotated[int | None, Flag("N", "Training seeds. Raising it extends a run.")] = None
    limit: Annotated[int | None, Flag("N", "The most items in each audit.")] = None


class TwinsOptions(RecipeChanges, CallingOptions):
    """Train models that differ only in their attention, audit them, and estimate how much of the bias a sink causes.

    The same command again resumes. For several processes: torchrun ... -m primacy twins ... In Python, a recipe may
    also be a dict, and every process must make the same call.
    """

    arguments = ("*recipes",)
    recipes: Annotated[
        Sequence[Any], Flag("[PRESET | CONFIG]...", _PRESETS, positional=True, repeated=True, reads=True)
    ] = ()
    set: Annotated[
        Mapping[str, Any] | None, BeforeValidator(_changes), Flag("NAME=VALUE", "Change any setting.", repeated=True)
    ] = None
    pair: Annotated[
        str | Sequence[Any] | None,
        Flag("SOFTMAX,OTHER", "Compare existing models instead, one pair a seed.", repeated=True),
    ] = None
    source: Annotated[
        str | os.PathLike[str] | None,
        Flag("MODEL", "Convert this pretrained Llama into the twins instead.", name="--from"),
    ] = None
    trust: Trust = None
    data_dir: DataDir = None
    dtype: Dtype = None
    device: Device = None
    trust_remote_code: RemoteCode = False

    @property
    def silent(self) -> bool:
        return os.environ.get("RANK", "0") != "0"
