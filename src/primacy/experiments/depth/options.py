"""What a user can set of `depth`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt

from primacy.data.config_files import comma_list, number_list
from primacy.experiments.depth.tactics import TACTICS, Tactic
from primacy.models.options import AnyModel, WriterOptions
from primacy.options import CallingOptions, Flag, Options
from primacy.tasks.options import IdColumn, SampleOptions, Split

MAX_LENGTH = 10_000  # passages in a prompt


def _tactics(given: object) -> object:
    return TACTICS if (listed := comma_list(given)) == ["all"] else listed


class QuestionOptions(Options):
    heading = "Data"
    text: Annotated[str | None, Flag("COL", "The questions. Obvious columns are found without flags.")] = None
    gold: Annotated[str | None, Flag("COL", "The right answer, or a list of them.")] = None
    passages: Annotated[str | Sequence[str] | None, Flag("COL[,COL...]", "Several columns, or one of lists.")] = None
    gold_passage: Annotated[str | None, Flag("COL", "Its text, or index from 0. Default: by the answer.")] = None
    id: IdColumn = None
    split: Split = None


class DepthOptions(QuestionOptions, SampleOptions, WriterOptions, CallingOptions):
    """Move the passage that holds the answer through a long prompt, and measure accuracy at each depth.

    The same command again resumes the run.
    """

    arguments = ("data", "model")
    data: Annotated[
        Any,
        Flag(
            "[DATA]",
            "key-value or facts, which are made up; or a file or hf:ID of questions, answers and passages.",
            positional=True,
            reads=True,
        ),
    ] = "key-value"
    model: AnyModel
    lengths: Annotated[
        list[Annotated[int, Field(ge=3, le=MAX_LENGTH)]] | None,
        BeforeValidator(number_list),
        Flag("N[,N...]", "Passages in a prompt. Default: 5,10,20."),
    ] = None
    depths: Annotated[int, Field(ge=3, le=101), Flag("N", "Places for the gold, from first to last.")] = 5
    tactics: Annotated[
        tuple[Tactic, ...],
        BeforeValidator(_tactics),
        Flag("NAME[,NAME...]", "The layouts to try, or all. plain is always tried."),
    ] = TACTICS
    chunk: Annotated[PositiveInt, Flag("N", "Passages in each step of a running summary.")] = 5
    template: Annotated[
        str | Path | None,
        Flag("FILE", "Your prompt, as Jinja2: text is the question, and options its passages.", reads=True),
    ] = None
    limit: Annotated[
        PositiveInt | None, Flag("N", "Use a seeded sample of N questions. Default: all, or 100 made up.")
    ] = None
