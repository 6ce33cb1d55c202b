"""What the probes store, and their summary."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from primacy.runs.config import FORMAT
from primacy.runs.folder import MEASURES
from primacy.runs.journal import JournalFormat
from primacy.stats.estimates import Estimate, Frozen
from primacy.tasks.prompt import Status

PROBES = ("copy", "count", "collapse", "squashing", "mixing", "dispersion", "rope")
CHANGED = 8  # the position of the word that the mixing probe changes

Key = tuple[str, str, int, int]


class ProbeAnswer(Frozen):
    """One question of `copy` or `count`."""

    kind: Literal["asked"] = "asked"
    probe: str
    task: str
    length: int
    sample: int
    truth: int
    status: Status
    given: int | None  # None unless the status is ok
    reply: str | None = None
    error: str | None = None

    @property
    def key(self) -> Key:
        return self.probe, self.task, self.length, self.sample


class ProbeSample(Frozen):
    """One sample of another probe."""

    kind: Literal["reading"] = "reading"
    probe: str
    sample: int
    curves: dict[str, dict[int, float]]
    maps: dict[str, list[list[float]]]  # each has a row a layer

    @property
    def key(self) -> Key:
        return self.probe, "", 0, self.sample


_RECORD: TypeAdapter[ProbeAnswer | ProbeSample] = TypeAdapter(
    Annotated[ProbeAnswer | ProbeSample, Field(discriminator="kind")]
)
PROBE_LINES = JournalFormat(
    name=MEASURES,
    parse=_RECORD.validate_python,
    key=lambda record: record.key,
    failed=lambda record: isinstance(record, ProbeAnswer) and record.status == "error",
)


class Point(Estimate):
    x: int
    samples: int


class ProbeFigures(Frozen):
    samples: int
    figures: dict[str, Estimate]  # one that cannot be had is left out
    curves: dict[str, list[Point]]
    maps: dict[str, list[list[float]]]  # means over the samples
    statuses: dict[str, int]


class ProbeSummary(Frozen):
    format: int = FORMAT
    probes: dict[str, ProbeFigures]
    warnings: list[str]
    notes: list[str]
