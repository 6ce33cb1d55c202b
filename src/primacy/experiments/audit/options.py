"""What a user can set of an audit."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from primacy.errors import InputError
from primacy.models.options import AnyModel, ModelOptions
from primacy.options import CallingOptions, Flag, Options
from primacy.runs.executors import ExecutorOptions
from primacy.tasks.options import Data, DataOptions, DesignOptions, PromptOptions
from primacy.tasks.task import TaskName

Limit = Annotated[float | None, Field(ge=0, le=1)]


def _goal(given: Any) -> object:
    if given in (None, "decided"):
        return given
    with suppress(TypeError, ValueError):
        if 0 < float(given) < 0.5:
            return float(given)
    raise InputError(f"--until takes `decided`, or a share under 0.5 such as 0.05 for 5 points, not {given!s:.40}.")


class TaskOptions(DataOptions, PromptOptions, CallingOptions):
    """Data, a prompt and a model that picks an option."""

    arguments = ("data", "model")
    data: Data
    model: AnyModel


class ListOptions(Options):
    heading = "What is reordered"
    vary: Annotated[
        str | None,
        Field(pattern=r"^(tools|examples|enum(:.+)?|list(:\d+)?)$"),
        Flag("tools|enum|examples|list", "Which of a request's lists. Default: the only one."),
    ] = None
    tools: Annotated[  # in Python, also the list itself
        Any, Flag("FILE", "Tools to offer with each text: OpenAI's, Anthropic's or MCP's list, or a map.", reads=True)
    ] = None
    examples: Annotated[Any, Flag("FILE", "Few-shot examples: a table of texts and labels.", reads=True)] = None
    task: Annotated[
        TaskName | None,
        Flag(
            "choose|select|rank|score|answer",
            "Pick one option (default) or several, rank them, score by a rubric, or answer from passages.",
        ),
    ] = None
    passages: Annotated[
        str | Sequence[str] | None, Flag("COL[,COL...]", "For --task answer: several columns, or one of lists.")
    ] = None
    grader: Callable[[str, str], object] | None = None  # for `answer`: whether a reply gives an accepted answer


class AnyTaskOptions(ListOptions, TaskOptions):
    """The same for any task, and for a log of requests."""


class GateOptions(Options):
    heading = "Output"
    max_flip_rate: Annotated[Limit, Flag("X", "Exit with 1 unless the flip rate is surely under X.")] = None
    max_spem: Annotated[Limit, Flag("X", "Exit with 1 unless the slot bias (SPEM) is surely under X.")] = None


class AuditOptions(AnyTaskOptions, DesignOptions, ModelOptions, ExecutorOptions):
    """Show each item's list in several orders, and measure what the order changes. The data is a log of chat requests,
    or a table.

    The same command again resumes the run. In Python, the data may also be a list of dicts or a data frame, and the
    model a function from a prompt to a reply, or a loaded (model, tokenizer).
    """

    heading = "Sample"
    repeats: Annotated[
        PositiveInt | None, Flag("N", "Ask each order N times. Default: once, and a sample twice to measure noise.")
    ] = None
    shipped: Annotated[bool | None, Flag("", "Also ask in your own order, and compare. Default: for a judge.")] = None

    until: Annotated[
        Literal["decided"] | float | None,
        BeforeValidator(_goal),
        Flag("decided|WIDTH", "Stop early: once the verdict is settled, or each third is known to within WIDTH."),
    ] = None

    def inputs(self) -> list[object]:
        return [*super().inputs(), self.system]
