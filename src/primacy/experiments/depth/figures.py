"""What `depth` stores, and its summary."""

from typing import Literal

from primacy.runs.config import FORMAT
from primacy.stats.estimates import Doubt, Estimate, Frozen, Thirds, Verdict
from primacy.tasks.prompt import Read, Status

Shape = Literal["lost_in_the_middle", "primacy", "recency", "uneven"]


class DepthTrial(Frozen):
    """One question, with its gold in one slot. The controls have the lengths 1 and 0."""

    item: str
    tactic: str
    length: int
    slot: int
    status: Status
    right: bool | None  # None unless the status is ok
    truncated: bool = False  # the reply reached the limit on its length
    reply: str | None = None
    error: str | None = None
    read: Read | None = None

    @property
    def unsure(self) -> bool:
        """Whether its grade is a guess. Format 1 has no `read`, and went by a reply's first line alone."""
        if self.read or self.right is None:
            return self.read == "inferred"
        return self.truncated or len((self.reply or "").strip().splitlines()) != 1


class AtLength(Frozen):
    length: int
    items: int  # answered at every depth; the figures are of these alone
    slots: list[int]
    accuracy: list[Estimate]
    from_first: list[Estimate]  # the change from the first depth, paired by item


class TacticFigures(Frozen):
    """Over all the lengths. The middle is every depth but the first and the last."""

    name: str
    items: int
    verdict: Verdict
    doubts: list[Doubt]  # why the verdict is inconclusive, where more questions would not settle it
    shape: Shape | None  # None unless the verdict is biased
    p_value: float
    accuracy: Estimate
    failure_bias: Thirds | None  # the share of trials with no answer, if it clearly differs by depth
    gain: Estimate | None  # over the plain prompt
    effect: Literal["helps", "hurts"] | None  # if the gain is clear, and no failures could explain it
    by_depth: list[Estimate]  # over the lengths that have the most depths
    first_less_middle: Estimate
    last_less_middle: Estimate
    lengths: list[AtLength]


class DepthSummary(Frozen):
    """The figures at the top are the plain prompt's."""

    format: int = FORMAT
    items: int
    trials: int
    statuses: dict[str, int]
    reads: dict[str, int]
    verdict: Verdict
    doubts: list[Doubt]
    shape: Shape | None
    p_value: float | None
    accuracy: Estimate | None
    failure_bias: Thirds | None
    gold_alone: Estimate | None
    no_passages: Estimate | None
    depths: list[float]  # from 0 to 1
    tactics: list[TacticFigures]
    skipped: dict[str, int]
    warnings: list[str]
    notes: list[str]
