"""An explanation's `summary.json`. A figure that does not apply is None."""

from typing import Literal

from primacy.runs.arms import Arm
from primacy.runs.config import FORMAT
from primacy.runs.summary import Effect, Estimate, Frozen, Thirds, Verdict

Finding = Literal["sink", "partly", "not_sink", "reversed", "unspecific", "inconclusive", "withheld"]
Obstacle = Literal["no_sink", "no_bias", "sink_moved", "sink_stayed", "model_broken"]


class Change(Frozen):
    """One arm less another, on the same items in the same orders."""

    shift: Estimate | None
    spem: Estimate | None
    accuracy: Estimate | None


class Strongest(Frozen):
    """The position that is a sink for most heads."""

    position: int
    token: str
    sink_rate: float


class Attention(Frozen):
    prompts: int
    sink_rate: Estimate  # at the edited position
    any_sink_rate: Estimate  # at any position
    strongest: Strongest | None
    regions: dict[str, Estimate]  # shares of the attention from the list on
    region_changes: dict[str, Estimate] | None  # from the unedited model, paired
    slots: list[Estimate] | None  # the answer's attention to each slot, for the commonest number of options
    slot_correlation: float | None  # of that with the slots' shares of choices; slots are no sample, so no interval


class ArmFigures(Arm):
    items: int
    trials: int
    failed_share: float
    verdict: Verdict
    effects: list[Effect]
    thirds: Thirds | None
    slots: list[Estimate] | None
    shift: Estimate | None  # the first third's share less the last's
    spem: Estimate | None
    flip_rate: Estimate | None
    accuracy: Estimate | None
    change: Change | None  # from the unedited model
    beyond_filler: Change | None  # for a prompt: from filler of equal length
    loss: Estimate | None  # nats a token, on prose
    loss_change: Estimate | None  # as a share of the unedited model's, paired
    attention: Attention | None


class Explanation(Frozen):
    format: int = FORMAT
    items: int
    method: Literal["intervention"] = "intervention"
    finding: Finding
    phi_sink: Estimate | None
    phi_sink_signed: Estimate | None
    phi_sink_withheld: str | None
    obstacles: list[Obstacle]  # why it is withheld
    reverses: bool  # without the sink, the shift clearly has the other sign
    rivals: list[str]  # controls that do at least half of what removing the sink does, or cannot be told from it
    sink_position: int | Literal["end"]
    sink_token: str
    sink_heads: int
    passages: int  # behind each loss
    arms: list[ArmFigures]
    not_run: dict[str, str]
    warnings: list[str]
    notes: list[str]
