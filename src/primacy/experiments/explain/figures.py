"""What an explanation stores beside its arms' audits, and its summary."""

from typing import Literal

from pydantic import Field, FiniteFloat

from primacy.experiments.sinks.summary import Spot
from primacy.runs.config import FORMAT
from primacy.runs.folder import MEASURES
from primacy.runs.journal import JournalFormat
from primacy.stats.estimates import Effect, Estimate, Frozen, Thirds, Verdict

# What `primacy explain` stores beside its arms' audits: `arms.json`, and the lines of `measures.jsonl`.

Group = Literal["dose", "control", "untrained", "position", "prompt", "filler"]
REGIONS = ("sink", "before", "first_third", "middle_third", "last_third", "between", "after")
UNEDITED, REMOVED = "unedited", "sink-0"


class Sink(Frozen):
    """The position that is edited, as found on the unedited model's prompts."""

    position: int | Literal["end"]
    token: str
    other: int | Literal["after-list"]  # the control's
    heads: int  # that have a sink there
    other_heads: list[tuple[int, int]]  # the layer and head of the rest
    prompt_tokens: int  # the median length


class Arm(Frozen):
    """One audit, in the folder `arms/NAME`."""

    name: str
    group: Group
    about: str
    edits: tuple[str, ...] = ()
    dose: float | None = None  # the share of its weight that the sink keeps
    matches: str | None = None  # for filler: the arm whose prompts' length it has


class Arms(Frozen):
    format: int = FORMAT
    sink: Sink
    done: tuple[Arm, ...] = ()
    not_run: dict[str, str] = Field(default_factory=dict)  # with the reason
    finished: bool = False


class Look(Frozen):
    """One prompt's attention, from its list's start on."""

    heads: int  # all that could have a sink
    at_sink: int  # those with one at the edited position
    anywhere: int
    spots: list[Spot]
    regions: list[FiniteFloat]  # the share of attention in each of REGIONS
    slots: list[FiniteFloat]  # the answer's attention to each slot's option, as a share of that to all options


class Inner(Frozen):
    """An arm's measurements besides its trials."""

    arm: str
    looks: list[Look]
    losses: list[FiniteFloat]  # by passage of prose


INNER_LINES = JournalFormat(name=MEASURES, parse=Inner.model_validate, key=lambda record: record.arm)


# An explanation's `summary.json`. A figure that does not apply is None.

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
