"""What a user can set of an analysis."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator

from primacy.experiments.analyze.verdict_tables import Reading
from primacy.options import Flag, Options, RunOptions, pairs


class LogOptions(Options):
    where: Annotated[
        Mapping[str, Any] | None,
        BeforeValidator(partial(pairs, usage="--where takes COL=VALUE")),
        Flag("COL=VALUE", "Keep only these rows.", repeated=True),
    ] = None
    judge: Annotated[bool, Flag("", "The options are candidates: add a judge's figures.")] = False
    verdicts: Annotated[Reading | None, Flag("candidate|slot", "What a verdict table's swapped column names.")] = None
    first: Annotated[str | None, Flag("NAME", "The candidate that a verdict table's original order showed first.")] = (
        None
    )
    answered: Annotated[
        Any, Flag("VALUE", "A value of a table's status column that means an answer.", repeated=True)
    ] = ()


class AnalyzeOptions(LogOptions, RunOptions):
    """Measure position bias in a log made elsewhere, without a model, and store it as a run.

    In Python, the log may also be a list of dicts or a data frame.
    """

    arguments = ("log",)
    log: Annotated[
        Any,
        Flag(
            "FILE...",
            "A table of trials or of verdicts, or an evaluation tool's log.",
            positional=True,
            repeated=True,
            reads=True,
        ),
    ]
