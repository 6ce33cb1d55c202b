"""A recipe: the size, data and schedule that a set of twins share; its variants; and the presets."""

import math
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from primacy.attention.edits import Share
from primacy.data.config_files import beside, comma_list, read_settings
from primacy.errors import InputError
from primacy.graphs.metrics import log_paths
from primacy.graphs.spec import KINDS, Count, parse_graph

Attention = Literal["softmax", "sigmoid", "sigmoid-biased", "sigmoid-normalised", "sink-token", "learned-key", "gated"]
Positions = Literal["rope", "p-rope", "none"]

WINDOWS = 6  # a known variant's window is so many times shorter than the context

Kind = Literal["text", "bigrams", "pick", "free-recall", "running-span", "copy", "chat", "labelled"]
ATTENTIONS: tuple[Attention, ...] = get_args(Attention)
BASELINE, UNTRAINED, ORIGINAL = "softmax", "untrained", "original"
AT_START = (UNTRAINED, ORIGINAL)  # the softmax twin before its first step, from scratch and in a conversion

Name = Annotated[str, Field(pattern=r"^\w[\w.-]{0,63}$", coerce_numbers_to_str=True)]


class Variant(BaseModel):
    """One twin's departures from the recipe that it shares with the others."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    attention: Attention = "softmax"
    graph: Annotated[str, AfterValidator(lambda text: parse_graph(text).written)] | None = None
    positions: Positions | None = None  # else the recipe's
    rope_share: Share | None = None
    chunk_length: Annotated[float, Field(gt=1, le=1024)] | None = None  # the tokens that a chunk should hold

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.graph and self.chunk_length:
            raise ValueError("a variant has a `graph` or a `chunk_length`, and not both")
        if self.rope_share is not None and self.positions != "p-rope":
            raise ValueError("`rope_share` goes with `positions: p-rope`")
        return self


def cautions(name: str, variant: Variant, layers: int, context: int) -> list[str]:
    """Where a graph is too large for the model, its twin tests something else than was meant."""
    if not variant.graph:
        return []
    patterns = parse_graph(variant.graph).patterns()
    reached = np.isfinite(log_paths([pattern.adjacency(context) for pattern in patterns[:layers]], layers)).sum()
    unused = f"The variant {name} has only the first {layers} of its {len(patterns)} layers."
    blind = f"In the variant {name}, only {reached:,} of {context:,} positions have a path to the last."
    return [unused] * (layers < len(patterns)) + [blind] * int(reached < context)


def spelt_out(written: object, context: int) -> object:
    """Variants as a mapping from names to settings. A known name needs no settings."""
    window = max(context // WINDOWS, 2)
    windowed = ("window", "window-sinks", "gemma2", "gemma3")
    known: dict[str, Any] = {kind: {"graph": kind + f":size={window}" * (kind in windowed)} for kind in KINDS}
    known |= {"local-global": known["gemma2"], "p-rope": {"positions": "p-rope"}, "chunked": {"chunk_length": 3}}
    listed, variants = comma_list(written), {}
    for entry in listed if isinstance(listed, list | tuple) else [listed or {}]:
        for name, settings in entry.items() if isinstance(entry, Mapping) else [(str(entry), None)]:
            if settings is None and name not in known:
                raise ValueError(f"there is no variant {name!r:.60}. Give its settings, or one of {', '.join(known)}")
            variants[name] = known[name] if settings is None else settings
    return variants


def _listed(value: object) -> object:
    parts = value if isinstance(value, list | tuple) else [value]
    return [part.__fspath__() if hasattr(part, "__fspath__") else part for part in parts]


Sources = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: Name

    layers: Annotated[int, Field(ge=1, le=1024)]
    heads: Count
    key_heads: Count | None = None
    width: Count
    mlp: Count
    context: Annotated[int, Field(ge=64, le=2**20)]
    positions: Positions = "rope"
    rope_share: Share = 0.75
    tied: bool = False
    spread: Annotated[float, Field(gt=0, le=1)] = 0.02  # of the initial weights

    corpus: Sources = ()
    tokenizer: str | None = None  # else one is trained on the corpus
    vocabulary: Annotated[int, Field(ge=300, le=2**20)] = 32_000
    start_token: bool = True
    mix: dict[Kind, Annotated[float, Field(ge=0)]] = {"text": 0.9, "pick": 0.1}
    options: Annotated[int, Field(ge=3, le=1000)] = 77
    taught_options: Annotated[int, Field(ge=2, le=1000)] | None = None  # the most in a training row; else `options`
    taught_labels: bool = False  # whether one audited list of each data set is trained on, with other items
    option_words: Annotated[int, Field(ge=1, le=4)] = 2
    message_words: Annotated[int, Field(ge=4, le=1000)] = 24

    steps: Count
    batch: Count  # rows a step, over all processes
    rate: Annotated[float, Field(gt=0)]
    warmup: Annotated[int, Field(ge=0)] = 100
    schedule: Literal["constant", "cosine"] = "constant"
    decay: Annotated[float, Field(ge=0)] = 0.1
    bfloat16: bool = False  # on a CPU that has it. A GPU always uses it

    fitting_steps: Annotated[int, Field(ge=0)] = 0  # of each layer of a converted twin, before the steps above

    orders: Count = 2  # that an audit shows each item in

    # The rest does not change what a twin learns, so it may differ when a run is resumed.
    attentions: Annotated[tuple[Attention, ...], BeforeValidator(comma_list)] = ("sigmoid",)
    variants: dict[Name, Variant] = {}
    seeds: Annotated[int, Field(ge=1, le=1000)] = 3
    data: Sources = ()
    limit: Count = 3000
    micro_batch: Count | None = None
    parallel: Literal["ddp", "fsdp"] = "ddp"
    recompute: bool = False
    gpus: Count = 1  # for a dry run's estimates
    tracks: Annotated[int, Field(ge=0, le=10_000)] = 20
    checkpoint_every: Count = 500

    @field_validator("variants", mode="before")
    @classmethod
    def _known(cls, written: object, so_far: ValidationInfo) -> object:
        return spelt_out(written, so_far.data.get("context", 0))

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.width % (2 * self.heads) or self.heads % (self.key_heads or 1):
            raise ValueError("`width` must be a multiple of twice `heads`, and `heads` a multiple of `key_heads`")
        if not sum(self.mix.values()):
            raise ValueError("`mix` must give some kind of row a share above 0")
        if self.mix.get("labelled") and not self.data:
            raise ValueError("`labelled` rows are made from `data`. Name a labelled data set with --data")
        if self.taught_labels and not self.mix.get("labelled"):
            raise ValueError("`taught_labels` needs `labelled` rows in `mix`")
        if len(self.twins) < 2:
            raise ValueError("`attentions` must name one besides softmax, or `variants` must name one")
        names = [name.lower() for name in (*ATTENTIONS, *AT_START, *self.variants)]  # each is a folder
        if taken := [name for name in self.variants if names.count(name.lower()) > 1]:
            raise ValueError(f"the name {taken[0]} is taken. Give that variant another")
        if self.layers < 3 and any(variant.chunk_length for variant in self.variants.values()):
            raise ValueError("a chunked twin needs 3 `layers` or more")
        return self

    @property
    def twins(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((BASELINE, *self.attentions, *self.variants)))

    def variant(self, twin: str) -> Variant:
        return self.variants.get(twin) or Variant.model_validate({"attention": BASELINE if twin in AT_START else twin})

    @property
    def tokens(self) -> int:
        """That one twin reads."""
        return self.steps * self.batch * self.context

    @property
    def sizes(self) -> tuple[int, int]:
        return self.option_words, self.message_words

    def determining(self) -> dict[str, JsonValue]:
        every = list(type(self).model_fields)
        newer = ("taught_options", "taught_labels", "bfloat16", "fitting_steps")
        unused = {name for name in newer if not getattr(self, name)}  # as in format 1
        names = set(every[1 : every.index("attentions")]) - unused
        return self.model_dump(mode="json", include=names | ({"data"} if self.mix.get("labelled") else set()))

    def rate_at(self, step: int) -> float:
        """For the update that follows so many others. A cosine ends at a tenth."""
        if step < self.warmup:
            return self.rate * (step + 1) / self.warmup
        along = (step - self.warmup) / max(self.steps - 1 - self.warmup, 1) * (self.schedule == "cosine")
        return self.rate * (0.55 + 0.45 * math.cos(math.pi * along))


# The recipes that are known by name, and how a file or a flag changes one.

_SMALL = {"tied": True, "mix": {"text": 1, "pick": 3}, "options": 6, "message_words": 10}
_LARGE = {
    "corpus": "hf:monology/pile-uncopyrighted",
    "tokenizer": "EleutherAI/gpt-neox-20b",
    "vocabulary": 50_280,
    "data": ("banking77", "goemotions", "massive"),
    "context": 2048,
    "batch": 512,
}
_SHARDED = _LARGE | {"parallel": "fsdp", "recompute": True, "schedule": "cosine", "warmup": 2000, "micro_batch": 2}
_LLAMA = _SHARDED | {"context": 4096, "batch": 1024}


def _shape(layers: int, heads: int, width: int, mlp: int) -> dict[str, int]:
    return {"layers": layers, "heads": heads, "width": width, "mlp": mlp}


# Chosen for a sink in the softmax twin alone, close losses and some skill: see docs/reference/twins.md.
_LAPTOP = (
    _SMALL
    | _shape(3, 2, 64, 128)
    | {"context": 96, "vocabulary": 2048, "spread": 0.06, "mix": {"text": 1, "bigrams": 1, "pick": 2}}
    | {"steps": 3500, "batch": 16, "rate": 6e-3, "schedule": "cosine", "decay": 0.3, "tracks": 10}
    | {"limit": 240, "orders": 6, "corpus": "hf:Salesforce/wikitext:wikitext-103-raw-v1"}
)
# Chosen for a sink and for skill at real labels: see docs/results/twins.md.
_DESKTOP = (
    _LAPTOP
    | {"mlp": 192, "context": 128, "vocabulary": 4096, "options": 8, "bfloat16": True}
    | {"mix": {"text": 1, "bigrams": 1, "pick": 2, "labelled": 2}, "data": _LARGE["data"], "taught_labels": True}
    | {"attentions": ("sigmoid-biased",), "orders": 4, "seeds": 4}
)
# The same lessons on lists of twenty, sized so that one GPU should train its six twins in 40 minutes.
_GPU = (
    _DESKTOP
    | _shape(6, 6, 384, 1024)
    | {"context": 256, "vocabulary": 8192, "options": 20, "message_words": 16, "spread": 0.02}
    | {"steps": 2000, "batch": 128, "rate": 2e-3, "limit": 400, "orders": 2, "seeds": 3, "checkpoint_every": 250}
)
# Two are scaled to this short context, or they would do too much and too little: see docs/results/cures.md.
_CURES = {
    "local-global": None,
    "fs-style": {"graph": "fs:fans=1.27/51.63/0.09/0.08/1.09/1+1.38/39/0.56/0/1.05/1"},
    "p-rope": {"positions": "p-rope", "rope_share": 0.25},
    "chunked": None,
}
# It takes its shape from the model. Its lessons are short lists, since long ones teach the bias away.
CONVERSION = (
    {"name": "conversion", "corpus": _LAPTOP["corpus"], "data": _LARGE["data"], "context": 192, "message_words": 12}
    | {"mix": {"text": 1, "chat": 1, "pick": 1, "labelled": 5}, "options": 20, "taught_options": 8}
    | {"fitting_steps": 60, "steps": 100, "batch": 6, "rate": 3e-4, "warmup": 10, "schedule": "cosine", "decay": 0}
    | {"attentions": ("sigmoid",), "seeds": 1, "limit": 600, "orders": 2, "tracks": 0, "checkpoint_every": 10}
    | {"bfloat16": True}
)

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": _SMALL
    | _shape(2, 2, 32, 64)
    | {"context": 256, "vocabulary": 600, "steps": 40, "batch": 4, "rate": 2e-3, "warmup": 10, "options": 4}
    | {"seeds": 1, "limit": 48, "tracks": 2},
    "laptop": _LAPTOP | {"attentions": ("sigmoid-biased",)},
    "desktop": _DESKTOP,
    "gpu": _GPU,
    "cures": _LAPTOP
    | {"steps": 4000, "mix": {"text": 2, "bigrams": 2, "pick": 4, "copy": 1}}
    | {"attentions": (), "variants": _CURES},
    # Gu et al. 2025. The list episodes are ours.
    "60m": _LARGE
    | _shape(10, 8, 768, 1536)
    | {"steps": 20_000, "rate": 4e-4, "start_token": False, "micro_batch": 8, "gpus": 8},
    # Llama's shapes, trained on about twenty tokens a parameter.
    "1b": _SHARDED | _shape(16, 16, 2048, 5632) | {"steps": 20_000, "rate": 4e-4, "gpus": 8},
    "7b": _LLAMA | _shape(32, 32, 4096, 11008) | {"steps": 33_000, "rate": 3e-4, "gpus": 64},
    "13b": _LLAMA | _shape(40, 40, 5120, 13824) | {"steps": 63_000, "rate": 3e-4, "gpus": 128},
    "70b": _LLAMA | _shape(80, 64, 8192, 28672) | {"steps": 330_000, "rate": 1.5e-4, "key_heads": 8, "gpus": 512},
}  # fmt: skip


def recipe_of(source: object, changes: Mapping[str, Any]) -> Recipe:
    """From a preset's name, a file of settings or a dict of them. Their `preset` supplies what they leave out."""
    if isinstance(source, Mapping):
        where, settings = "The recipe", {"name": "custom", **source}
    elif str(source).lower() in PRESETS:
        where, settings = f"The preset {source}", {"name": str(source).lower(), "preset": source}
    elif os.path.isfile(path := os.path.expanduser(str(source))):  # noqa: PTH111, PTH113 (they never raise)
        where, settings = path, _from_file(Path(path))
    else:
        raise InputError(f"{source!s:.200} is no preset and no file. The presets are: {', '.join(PRESETS)}.")
    if (preset := str(settings.pop("preset", "laptop")).lower()) not in PRESETS:
        raise InputError(f"{where} names the preset {preset!r:.40}. There are: {', '.join(PRESETS)}.")
    try:
        return Recipe.model_validate({**PRESETS[preset], **settings, **changes})
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        name, cause = " ".join(map(str, problem["loc"][:2])), problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            cause = f"there is no such setting. There are: {', '.join(Recipe.model_fields)}"
        raise InputError(f"{where}: {f'for `{name[:80]}`, ' if name else ''}{cause}.") from None


def _from_file(path: Path) -> dict[str, Any]:
    """The files that it names lie beside it, or else in the working folder."""
    name = "".join(mark if mark.isalnum() else "-" for mark in path.stem).strip("-")[:64] or "custom"
    settings, located = {"name": name} | read_settings(path), partial(beside, path.parent)
    for key in settings.keys() & {"corpus", "data", "tokenizer"}:
        settings[key] = list(map(located, settings[key])) if isinstance(settings[key], list) else located(settings[key])
    return settings
