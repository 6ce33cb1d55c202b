"""What a user can set of a contest."""

from typing import Annotated

from pydantic import BeforeValidator, Field, InstanceOf, PositiveFloat, PositiveInt

from primacy.data.config_files import comma_list, number_list
from primacy.experiments.audit.options import AnyTaskOptions
from primacy.experiments.fix.remedies.base import Fix
from primacy.models.embedding import DEFAULT_ENCODER
from primacy.models.options import ChooserOptions
from primacy.options import Flag
from primacy.tasks.options import SampleOptions


class FixOptions(AnyTaskOptions, SampleOptions, ChooserOptions):
    """Try the remedies for position bias, rank them against your own order on held-out items, and save the best.

    The same command again resumes the contest. In Python, the fixes may include instances of your own `Fix` classes.
    """

    fixes: Annotated[
        list[str | InstanceOf[Fix]] | None,
        BeforeValidator(comma_list),
        Flag("NAME[,NAME...]", "Try only these, such as vote-5,slot-prior. Default: all."),
    ] = None
    budget: Annotated[PositiveFloat | None, Flag("X", "The most that a fix may cost, in plain calls.")] = None
    max_calls: Annotated[PositiveInt | None, Flag("N", "Stop the contest rather than pass N calls in all.")] = None
    held_out: Annotated[PositiveInt | None, Flag("N", "Items kept for the report. Default: half.")] = None
    max_error: Annotated[
        float | None,
        Field(gt=0, lt=1),
        Flag("X", "Save a fix that abstains, so that at most X of its answers are wrong."),
    ] = None
    lengths: Annotated[
        list[PositiveInt] | None,
        BeforeValidator(number_list),
        Flag("N[,N...]", "For --task answer: the numbers of passages to try. Default: 3,5,10,20."),
    ] = None
    encoder: Annotated[
        str, Flag("MODEL", "The sentence encoder of the embedding fixes: a Hub id or a folder.", reads=True)
    ] = DEFAULT_ENCODER
