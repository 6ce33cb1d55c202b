"""What a user can set of an audit."""

from typing import Annotated

from pydantic import PositiveInt

from primacy.models.options import AnyModel, ModelOptions
from primacy.options import CallingOptions, Flag
from primacy.runs.executors import ExecutorOptions
from primacy.tasks.options import Data, DataOptions, DesignOptions, PromptOptions


class TaskOptions(DataOptions, PromptOptions, CallingOptions):
    """Data, a prompt and a model that picks an option."""

    arguments = ("data", "model")
    data: Data
    model: AnyModel


class AuditOptions(TaskOptions, DesignOptions, ModelOptions, ExecutorOptions):
    """Show each item's options in several orders, and measure what the order changes.

    The same command again resumes the run. In Python, the data may also be a list of dicts or a data frame, and the
    model a function from a prompt to a reply, or a loaded (model, tokenizer).
    """

    heading = "Sample"
    repeats: Annotated[
        PositiveInt | None, Flag("N", "Ask each order N times. Default: once, and a sample twice to measure noise.")
    ] = None
    shipped: Annotated[bool | None, Flag("", "Also ask in your own order, and compare. Default: for a judge.")] = None
