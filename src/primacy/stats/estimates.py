"""The forms in which every summary gives its figures."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from primacy.stats.intervals import Interval

Verdict = Literal["biased", "no_bias_found", "inconclusive"]
Effect = Literal["primacy", "middle", "recency"]

MOST_FAILED = 0.1


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Estimate(Frozen):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class Spem(Estimate):
    """The Jensen-Shannon divergence of the slot shares from uniform, in nats, less its sampling floor."""

    raw: float


class Thirds(Frozen):
    first: Estimate
    middle: Estimate
    last: Estimate


class Doubt(Frozen):
    """Why a run is inconclusive although its test gave a verdict."""

    kind: str  # pattern, order, inferred, content or failures
    reason: str  # a clause
    remedy: str


def estimate(interval: Interval) -> Estimate:
    return Estimate(value=interval.value, low=interval.low, high=interval.high)


def optional(interval: Interval | None) -> Estimate | None:
    return None if interval is None else estimate(interval)


def sign(figure: Estimate | None) -> int:
    """The side of zero on which the whole interval lies, if either."""
    return 0 if figure is None else (figure.low > 0) - (figure.high < 0)
