"""What a comparison of twins stores beside its audits, and its summary."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from primacy.errors import InputError
from primacy.runs.config import FORMAT
from primacy.runs.folder import SIZES
from primacy.stats.intervals import Estimate, Frozen, Interval

# What training stores: `training.json` beside a twin, and in each checkpoint. Reading it needs no torch.

TRAINING_FORMAT = 1
TRAINING, MODEL = "training.json", "model"


class TrackPoint(BaseModel):
    """A twin on held-out text, after so many steps."""

    model_config = ConfigDict(frozen=True)

    step: int
    loss: Interval
    sink_rate: Interval
    accuracy: Interval  # where one option fits
    shift: Interval  # where several do


class Hashes(BaseModel):
    """Twins of one seed must have the same."""

    model_config = ConfigDict(frozen=True)

    weights: str
    tokenizer: str
    batches: int
    schedule: str


class Training(BaseModel):
    format: int = TRAINING_FORMAT
    step: int = 0
    hashes: Hashes
    track: list[TrackPoint] = []
    first_loss: float | None = None
    seconds: float = 0.0


def read_training(folder: Path) -> Training | None:
    try:
        stored = Training.model_validate_json((folder / TRAINING).read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValidationError) as error:
        raise InputError(f"{folder / TRAINING} is damaged. Delete its folder, and run the command again.") from error
    if stored.format > TRAINING_FORMAT:
        raise InputError(f"{folder} is in format {stored.format}, from a later primacy. Upgrade primacy.")
    return stored


def write_training(folder: Path, training: Training) -> None:
    """It marks the folder as whole, so it is written last and at one stroke."""
    draft = folder / f".{TRAINING}.tmp"
    draft.write_text(training.model_dump_json(indent=1) + "\n", "utf-8")
    draft.replace(folder / TRAINING)


class Cost(BaseModel):
    """A dry run's figures for one recipe. Memory and hours follow from formulas, so they have no interval."""

    model_config = ConfigDict(frozen=True)

    name: str
    parameters: int
    tokens: int  # that one twin reads
    gpus: int
    gigabytes_a_gpu: float
    gpu_hours_a_twin: float
    twins: int  # over all the seeds
    gpu_hours: float

    def __str__(self) -> str:
        def hours(count: float) -> str:
            return f"{count:,.0f}" if count >= 10 else f"{count:.2f}" if count >= 0.01 else "under 0.01"

        return (
            f"{self.name}: {self.parameters:,} parameters and {self.tokens:,} tokens a twin. By estimate, "
            f"{self.gigabytes_a_gpu:.1f} GB a GPU on {self.gpus:,}, and {hours(self.gpu_hours_a_twin)} GPU-hours a "
            f"twin ({hours(self.gpu_hours)} for all {self.twins}) at 40% of an H100's peak."
        )


# What a comparison of twins stores beside its audits.

RECIPE, VARIANTS, INSIDE, AUDITS = "recipe.json", "variants", "inside.json", "audits"
LONGER = 4  # times the context: the text in which a twin is also asked to copy
ONE_FITS = "one-fits"
EPISODES = {ONE_FITS: 1, "several-fit": 2, "none-fits": 0}  # each held-out set, and the options that fit an item


class Size(Frozen):
    """One recipe's twins, or some pairs of existing models."""

    name: str
    twins: list[str]  # the softmax one first
    seeds: int
    sets: list[str]
    tokens: int | None = None  # that a twin trained on
    sources: tuple[list[str], ...] = ()  # for existing models: each pair's names
    converted: str | None = None  # the pretrained model that the twins began as
    variants: tuple[str, ...] = ()  # those of the twins that are no mere kind of attention


class Sizes(Frozen):
    sizes: list[Size]


class StoredRecipe(Frozen):
    """All that determines a size's models, or sets one variant apart from them."""

    settings: dict[str, JsonValue]


class TwinMeasures(Frozen):
    """One model on held-out passages."""

    revision: str
    parameters: int
    losses: list[float]  # in nats a byte, which any two tokenizers can be compared in
    first: list[float]  # the share of heads with a sink at the first position,
    anywhere: list[float]  # and at any
    recall: dict[str, list[str]]  # by task; for each list, a 1 or a 0 a slot
    # These are taken where a recipe has variants.
    collapse: tuple[float, ...] = ()  # doublings of bfloat16's resolution
    copying: tuple[float, ...] = ()  # a 1 or a 0 for each pair of digits
    long_copying: tuple[float, ...] = ()


def twin_folder(root: Path, size: str, seed: int, twin: str) -> Path:
    return root / SIZES / size / f"seed-{seed}" / twin


# The summary of a comparison of twins. Its figures are means over seeds.

Finding = Literal["withheld", "reversed", "not_sink", "inconclusive", "sink", "partly"]
Obstacle = Literal["no_sink", "no_bias", "sink_stayed", "losses_differ", "no_skill", "no_twin"]
Measure = Literal["loss", "sink_rate", "collapse", "copying", "long_copying", "accuracy", "spem"]
POOLED = "all"


class OnSet(Frozen):
    data: str
    options: int
    items: int  # for each seed
    trials: int  # over all seeds
    chance: float
    accuracy: Estimate | None
    shift: Estimate | None
    spem: Estimate | None
    flip_rate: Estimate | None


class Tracked(Frozen):
    step: int
    loss: Estimate  # in nats a token
    sink_rate: Estimate
    accuracy: Estimate
    shift: Estimate


class OfSeed(Frozen):
    """One training's means over the data sets. Their intervals cover its trials and passages alone."""

    sink_rate: Estimate
    accuracy: Estimate | None
    shift: Estimate | None
    spem: Estimate | None


class Twin(Frozen):
    name: str
    loss: Estimate  # in nats a byte
    sink_rate: Estimate
    any_sink_rate: Estimate
    sets: list[OnSet]
    by_seed: list[OfSeed]
    track: list[Tracked]
    recall: dict[str, list[Estimate]]  # by task, and then slot


class Phi(Frozen):
    """One twin against the softmax one, on one data set or on all."""

    twin: str
    data: str
    finding: Finding
    phi_sink: Estimate | None
    phi_sink_signed: Estimate | None
    phi_sink_withheld: str | None
    obstacles: list[Obstacle]
    reverses: bool
    spem_change: Estimate | None
    shift_change: Estimate | None


class Compared(Frozen):
    """One row of the table of variants. A measure that could not be taken is left out."""

    twin: str
    figures: dict[Measure, Estimate]
    changes: dict[Measure, Estimate]  # from the softmax twin


class SizeFigures(Frozen):
    name: str
    parameters: int
    tokens: int | None
    seeds: int
    passages: int
    sources: list[list[str]]
    converted: str | None = None  # the pretrained model that the twins began as
    matched: bool | None  # whether each seed's twins have equal hashes; None for existing models
    hashes: list[Hashes]  # by seed
    twins: list[Twin]
    phis: list[Phi]  # the first is the headline: the first other twin, on all the data
    seed_phis: list[Phi]  # the headline for each seed alone, where there are several
    variants: list[Compared]  # the softmax twin first; empty unless the recipe has variants


class TwinsSummary(Frozen):
    """The figures at the top are the largest size's headline."""

    format: int = FORMAT
    method: Literal["twins", "conversion"] = "twins"
    finding: Finding
    phi_sink: Estimate | None = None
    phi_sink_signed: Estimate | None = None
    phi_sink_withheld: str | None
    obstacles: list[Obstacle]
    sizes: list[SizeFigures]  # the smallest first
    warnings: list[str]
    notes: list[str]
