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
