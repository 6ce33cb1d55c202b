"""When phi_sink means something, and what."""

from collections.abc import Sequence

from primacy.runs.arms import Look
from primacy.runs.explanation import ArmFigures, Change, Finding, Obstacle
from primacy.runs.summarise_remarks import MOST_FAILED
from primacy.runs.summary import Estimate

LEAST_SINK_RATE = 0.1
MOST_KEPT = 0.25  # of the sink rate, at any position
MOST_LOSS = 0.1
MOST, LITTLE = 0.7, 0.2  # phi_sink's two readings


def obstacles(before: ArmFigures, after: ArmFigures, looks: Sequence[Look]) -> dict[Obstacle, str]:
    """Every reason to withhold phi_sink. `looks` are the unedited model's."""
    assert before.attention and after.attention
    found: dict[Obstacle, str] = {}
    rate = before.attention.sink_rate.value
    left, strongest = after.attention.any_sink_rate.value, after.attention.strongest
    if rate < LEAST_SINK_RATE:
        found["no_sink"] = f"The model has no sink to remove: the sink rate is {rate:.2f}, under {LEAST_SINK_RATE}."
    elif strongest and left > MOST_KEPT * rate:
        spot = f"position {strongest.position} ({strongest.token!r})"
        where = f"{left:.2f} against {rate:.2f} before, most often at {spot}"
        others = sum(one.heads for look in looks for one in look.spots) / sum(look.heads for look in looks) - rate
        if left > 1.5 * others:
            found["sink_moved"] = f"The sink moved: the sink rate is still {where}."
        else:
            found["sink_stayed"] = f"The model has other sinks, which stayed: the sink rate is still {where}."
    if before.spem is None or before.spem.low <= 0:
        found["no_bias"] = "There is no clear bias to explain: the unedited model's SPEM may be 0."
    if damage := _damage(before, after):
        found["model_broken"] = f"The edit broke the model: {damage}."
    return found


def _damage(before: ArmFigures, after: ArmFigures) -> str | None:
    if after.loss_change and abs(after.loss_change.value) > MOST_LOSS:
        return f"its loss on prose changed by {after.loss_change.value:+.1%}, over {MOST_LOSS:.0%}"
    if after.failed_share > before.failed_share + MOST_FAILED or (before.spem and not after.spem):
        return f"{after.failed_share:.0%} of its trials gave no usable answer"
    change = after.change and after.change.accuracy
    if before.accuracy and change and change.high < 0 and change.value < -before.accuracy.value / 2:
        return f"its accuracy fell by over half, from {before.accuracy.value:.0%}"
    return None


def sign(figure: Estimate | None) -> int:
    """The side of zero on which the whole interval lies, if either."""
    return 0 if figure is None else (figure.low > 0) - (figure.high < 0)


def reverses(before: ArmFigures, after: ArmFigures) -> bool:
    return sign(before.shift) * sign(after.shift) < 0


def is_rival(control: Change, removed: Change, apart: Change) -> bool:
    """Whether a control clearly does at least half of what removing the sink does, or cannot be told from that.

    `apart` is the arm without the sink less the control's.
    """
    figures = [(getattr(control, n), getattr(removed, n), getattr(apart, n)) for n in ("spem", "shift")]
    clear = [(own, sinks, rest) for own, sinks, rest in figures if sign(sinks)]
    if any(sign(own) == sign(sinks) and abs(own.value) >= abs(sinks.value) / 2 for own, sinks, _ in clear):
        return True
    return bool(clear) and not any(sign(rest) == sign(sinks) for _, sinks, rest in clear)


def finding(phi_sink: Estimate | None, *, reverses: bool, rivalled: bool) -> Finding:
    if phi_sink is None:
        return "withheld"
    if reverses:
        return "reversed"
    if phi_sink.high < LITTLE:
        return "not_sink"
    if phi_sink.low <= 0:
        return "inconclusive"
    return "unspecific" if rivalled else "sink" if phi_sink.value >= MOST and phi_sink.low > LITTLE else "partly"
