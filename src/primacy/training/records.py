"""What training stores: `training.json` beside a twin, and in each checkpoint. Reading it needs no torch."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from primacy.errors import InputError
from primacy.stats.intervals import Interval

FORMAT = 1
TRAINING, MODEL = "training.json", "model"


class Point(BaseModel):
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
    format: int = FORMAT
    step: int = 0
    hashes: Hashes
    track: list[Point] = []
    first_loss: float | None = None
    seconds: float = 0.0


def read_training(folder: Path) -> Training | None:
    try:
        stored = Training.model_validate_json((folder / TRAINING).read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValidationError) as error:
        raise InputError(f"{folder / TRAINING} is damaged. Delete its folder, and run the command again.") from error
    if stored.format > FORMAT:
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
