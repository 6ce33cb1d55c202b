"""What `primacy explain` stores beside its arms' audits: `arms.json`, and the lines of `measures.jsonl`."""

from typing import Literal

from pydantic import Field, FiniteFloat

from primacy.runs.config import FORMAT
from primacy.runs.sink_figures import Spot
from primacy.runs.summary import Frozen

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
