"""What an explanation's evidence supports and what it does not, in plain words."""

from collections.abc import Iterator

from primacy.report.findings import quoted
from primacy.report.wording import points
from primacy.runs.arms import REMOVED, UNEDITED
from primacy.runs.explanation import ArmFigures, Change, Explanation
from primacy.runs.phi import sign
from primacy.runs.summary import Estimate

REGION_NAMES = {
    "sink": "the sink",
    "before": "the rest before the list",
    "first_third": "the first third's options",
    "middle_third": "the middle third's options",
    "last_third": "the last third's options",
    "between": "the marks between options",
    "after": "what follows the list",
}
_FINDINGS = {
    "sink": "Removing the sink removes most of the bias, and the controls clearly do less",
    "partly": "Removing the sink removes part of the bias, and the controls clearly do less",
    "not_sink": "Removing the sink does not remove the bias",
    "reversed": "Removing the sink reverses the bias, and does not simply remove it",
    "unspecific": "Removing the sink lessens the bias, but a control may do as much, so the sink gets no credit",
    "inconclusive": "These trials cannot tell whether removing the sink lessens the bias",
}
_LEANS = {1: "towards the start", -1: "towards the end", 0: "with no clear lean"}


def ratio(value: float) -> str:
    return f"{value:z.2f}"


def arm_named(summary: Explanation, name: str) -> ArmFigures:
    return next(arm for arm in summary.arms if arm.name == name)


def headline(summary: Explanation) -> str:
    if summary.phi_sink is None:
        return f"phi_sink is withheld. {summary.phi_sink_withheld}"
    rivalled = ", though a control may do as much" * bool(summary.finding == "reversed" and summary.rivals)
    return stated(_FINDINGS[summary.finding] + rivalled, "intervention", summary.phi_sink, summary.phi_sink_signed)


def stated(finding: str, method: str, phi_sink: Estimate, signed: Estimate | None) -> str:
    also = f", and {quoted(signed, ratio)} in its signed form" if signed else ""
    return f"{finding}: phi_sink by {method} is {quoted(phi_sink, ratio)}{also}."


def evidence(summary: Explanation) -> Iterator[tuple[str, str]]:
    before, after = arm_named(summary, UNEDITED), arm_named(summary, REMOVED)
    assert after.change
    place = "the end token" if summary.sink_position == "end" else f"position {summary.sink_position}"
    turn = " That is a reversal." if summary.reverses else " That is no clear reversal." * bool(sign(before.shift))
    yield (
        "What was seen",
        f"The shift, the first third's share of the choices less the last's, is {quoted(before.shift, points)} points "
        f"unedited, {_LEANS[sign(before.shift)]}. With {place} ({summary.sink_token!r}) "
        f"hidden from the list onward it is {quoted(after.shift, points)}, {_LEANS[sign(after.shift)]}: a change of "
        f"{quoted(after.change.shift, points)}.{turn}",
    )
    controls = {arm.name: arm.change.shift for arm in summary.arms if arm.group == "control" and arm.change}
    moves = " and ".join(f"by {quoted(shift, points)} in {name}" for name, shift in controls.items())
    rivals = f" Much of the sink's effect may come with {' and '.join(summary.rivals)} too."
    yield "The controls", f"The shift changes {moves}.{rivals if summary.rivals else ''}"
    doubt = "An edited model is not one that was trained without a sink, and other prompts or models may differ."
    if summary.phi_sink is None:
        doubt = f"With phi_sink withheld, no change above can be put down to the lack of a sink. {doubt}"
    elif summary.finding == "reversed":
        doubt = f"SPEM has no direction, so here phi_sink is no share of the bias explained. {doubt}"
    elif summary.finding in ("sink", "partly"):
        doubt = f"SPEM grows as the square of a small bias, so halving the bias gives a phi_sink near 0.75. {doubt}"
    yield "What it does not show", doubt


def displaced(after: ArmFigures) -> str:
    assert after.attention
    if not (changes := after.attention.region_changes):
        return ""
    gainers = sorted((name for name in changes if name != "sink"), key=lambda name: -changes[name].value)[:2]
    gains = " and ".join(f"{REGION_NAMES[name]}, {quoted(changes[name], points)}" for name in gainers)
    return f"At weight 0 the sink's share changes by {quoted(changes['sink'], points)} points. Most goes to {gains}."


def beyond_distance(arm: ArmFigures) -> str:
    """Whether a prompt does anything that filler of its length does not."""
    if _is_clear(arm.beyond_filler):
        return "differs from filler"
    return "filler may do as much" if _is_clear(arm.change) else "no clear effect"


def _is_clear(change: Change | None) -> bool:
    return change is not None and bool(sign(change.shift) or sign(change.accuracy))
