"""What a user can set of an explanation."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, PositiveInt

from primacy.attention.edits import Share
from primacy.data.config_files import comma_list
from primacy.experiments.audit.options import TaskOptions
from primacy.models.options import ChoiceOptions, LocalOptions, LocalSource
from primacy.options import Flag
from primacy.tasks.options import DesignOptions

SideArm = Literal["untrained", "positions", "prompts", "none"]


class ExplainOptions(TaskOptions, DesignOptions, ChoiceOptions, LocalOptions):
    """Audit a local model with its attention sink turned down in steps, beside controls, and estimate how much of the
    bias the sink causes (phi_sink).

    It makes about twenty audits of the same items. The same command again resumes them.
    """

    model: LocalSource
    doses: Annotated[
        tuple[Share, ...],
        BeforeValidator(comma_list),
        Flag("X[,X...]", "Weights that the sink keeps, besides 1 and 0."),
    ] = (0.5, 0.2, 0.05)
    side_arms: Annotated[
        tuple[SideArm, ...], BeforeValidator(comma_list), Flag("NAME[,NAME...]", "Further audits, or none.")
    ] = (
        "untrained",
        "positions",
        "prompts",
    )
    side_limit: Annotated[PositiveInt | None, Flag("N", "Run those on only the sample's first N items.")] = None
