"""What a user can set of the data, the prompt and the orders. A command takes the groups that apply to it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import NonNegativeInt, PositiveInt

from primacy.data.gold import GoldAs
from primacy.data.text_files import find_encoding, reading
from primacy.errors import InputError
from primacy.options import Flag, Options
from primacy.tasks.orders import Design
from primacy.tasks.prompt import AnswerKind

MAX_TEMPLATE_BYTES = 10 * 2**20

_SETS = "banking77, goemotions, massive, tacred, retacred, mmlu, arc or demo"
Data = Annotated[Any, Flag("DATA", f"A file, hf:ID, or {_SETS}.", positional=True, reads=True)]
DataDir = Annotated[
    str | Path | None, Flag("DIR", "Read a named set from its publisher's files instead of the Hub.", reads=True)
]
Split = Annotated[str | None, Flag("NAME", "The split of a named or Hub set. Default: test.")]
IdColumn = Annotated[str | None, Flag("COL", "The items' ids.")]
CorpusFile = Annotated[Any, Flag("FILE", "Text, or JSON Lines with `text`. Default: a shipped text.", reads=True)]
CorpusColumn = Annotated[str | None, Flag("COL", "The corpus's text column, if it has another name.")]


class ItemOptions(Options):
    heading = "Data"
    text: Annotated[str | None, Flag("COL", "The items' text. Obvious columns are found without flags.")] = None
    labels: Annotated[  # in Python, also the labels themselves
        Any, Flag("FILE", "One label a line, or JSON. Default: the gold's values, sorted.", reads=True)
    ] = None
    options: Annotated[
        str | Sequence[str] | None, Flag("COL[,COL...]", "Each row's own options: several columns, or one of lists.")
    ] = None
    id: IdColumn = None
    data_dir: DataDir = None
    split: Split = None


class DataOptions(ItemOptions):
    heading = "Data"
    gold: Annotated[str | None, Flag("COL", "The right answer, if known.")] = None
    gold_as: Annotated[
        GoldAs | None, Flag("text|letter|index|number", "How the gold names an option: index from 0, number from 1.")
    ] = None


class PromptOptions(Options):
    heading = "Prompt and answer"
    template: Annotated[  # in Python, also the template itself
        str | Path | None, Flag("FILE", "Your prompt, as Jinja2 that uses text, options and any column.", reads=True)
    ] = None
    answer: Annotated[
        AnswerKind | None,
        Flag("text|letter|number", "How the model names its pick. Default: text; letter for a judge."),
    ] = None
    judge: Annotated[bool, Flag("", "The options are candidate responses, and the model judges them.")] = False
    ties: Annotated[bool | None, Flag("", "Whether a judge may call a tie. Default: it may.")] = None


class SampleOptions(Options):
    heading = "Sample"
    limit: Annotated[PositiveInt | None, Flag("N", "Use a seeded sample of N items. Raising it extends a run.")] = None
    seed: Annotated[NonNegativeInt, Flag("N", "Seeds the sample and the orders.")] = 0
    skip_unfit: Annotated[
        bool, Flag("", "Leave out items too long for a local model, or whose options it reads alike.")
    ] = False


class DesignOptions(SampleOptions):
    heading = "Sample"
    design: Annotated[Design, Flag("balanced|paper", "Shared, balanced orders, or a shuffle a trial.")] = "balanced"
    orders: Annotated[PositiveInt, Flag("N", "Orders that each item is shown in.")] = 2


def read_template(given: str | Path | None) -> tuple[str, str | None]:
    """What to call the template, and its text."""
    if given is None or (isinstance(given, str) and ("{{" in given or "{%" in given)):
        return "The template", given
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (never raises)
    with reading(path):
        if path.stat().st_size > MAX_TEMPLATE_BYTES:
            raise InputError(
                f"{path} is over {MAX_TEMPLATE_BYTES >> 20} MiB, too large for a template. Check --template."
            )
        return str(path), path.read_text(find_encoding(path, [])).removeprefix("\ufeff")
