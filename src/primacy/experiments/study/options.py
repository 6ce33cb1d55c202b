"""What a user can set of a study, besides what its file does."""

from typing import Annotated, Any

from pydantic import NonNegativeInt, PositiveInt

from primacy.models.options import Device, Trust
from primacy.options import CallingOptions, Flag, Options
from primacy.runs.executors import ExecutorOptions
from primacy.tasks.options import DataDir


class CellOverrides(Options):
    """They hold for every cell, whatever the file says."""

    limit: Annotated[PositiveInt | None, Flag("N", "Items in every cell, whatever the file says.")] = None
    seed: Annotated[NonNegativeInt | None, Flag("N", "Seeds every cell, whatever the file says.")] = None
    data_dir: DataDir = None
    device: Device = None


class StudyOptions(CellOverrides, ExecutorOptions, CallingOptions):
    """Run a grid of models, data sets, prompts and edits, and compare the cells.

    A failed cell does not stop the rest, but sets the exit status. Run it again with --out naming its folder to make
    only those. In Python, the grid may also be a dict, whose models and data may be any that `audit` takes.
    """

    arguments = ("config",)
    config: Annotated[Any, Flag("CONFIG", "A YAML, JSON or TOML file of models and data.", positional=True, reads=True)]
    trust: Trust = None
