"""What an explanation stores beside its arms' audits, and the figures computed from both."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import Field, FiniteFloat

from primacy.errors import InputError
from primacy.experiments.audit.arrays import to_arrays
from primacy.experiments.audit.figures import Curve
from primacy.experiments.audit.summary import summarise
from primacy.experiments.sinks.summary import Spot
from primacy.runs.config import FORMAT, RunConfig
from primacy.runs.files import read_model
from primacy.runs.folder import ARMS, MEASURES, RunFolder
from primacy.runs.journal import JournalFormat
from primacy.runs.records import Run
from primacy.stats.intervals import (
    MOST_FAILED,
    Effect,
    Estimate,
    Frozen,
    Interval,
    Thirds,
    Verdict,
    estimate,
    optional,
    sign,
)
from primacy.stats.paired import Figures, Pairing, figures, plain_mean
from primacy.stats.sinks import LEAST_SINK_RATE
from primacy.stats.skill import lack_of_skill, lead_over_chance

# What an explanation stores beside its arms' audits, and its summary.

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
Obstacle = Literal["no_sink", "no_bias", "sink_moved", "sink_stayed", "model_broken", "no_skill"]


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


_ORDER = ("dose", "control", "untrained", "position")


class _Runs:
    """Each arm's figures on the items of any arm, whose sample may be the smaller."""

    def __init__(self, runs: Mapping[str, Run]) -> None:
        self.runs, self._known = runs, dict[tuple[str, int], tuple[Figures, Pairing]]()

    def on(self, name: str, sample: str) -> tuple[Figures, Pairing]:
        run, items = self.runs[name], self.runs[sample].items
        if (name, len(items)) not in self._known:
            arrays = to_arrays([record for record in run.records if record.item in items], run.config, items)
            found = figures(arrays.drawn, arrays.sharing, arrays.shared, run.config.seed)
            self._known[name, len(items)] = found, Pairing(arrays.drawn, arrays.sharing is not None)
        return self._known[name, len(items)]

    def lead(self, name: str) -> Interval | None:
        run, accuracy = self.runs[name], self.on(name, name)[0].accuracy
        trials = to_arrays(run.records, run.config, run.items).drawn
        return accuracy and lead_over_chance(accuracy.estimate, trials, labelled=run.config.labels is not None)

    def change(self, name: str, against: str) -> Change:
        (after, pairing), (before, _) = self.on(name, name), self.on(against, name)
        shift, spem, accuracy = map(optional, map(pairing.change, after, before))
        return Change(shift=shift, spem=spem, accuracy=accuracy)


def summary_of(folder: RunFolder) -> Explanation:
    arms = read_model(folder.path / ARMS, Arms)
    done, inner = arms.done if arms else (), {record.arm: record for record in INNER_LINES.read(folder).values()}
    runs = {arm.name: folder.arm(arm.name).run for arm in done}
    controlled = arms and sum(arm.group == "control" for arm in done) > bool(arms.sink.other_heads)
    whole = all(len(run.records) == run.config.planned for run in runs.values())
    if not (arms and controlled and whole and all(arm.name in inner for arm in done if arm.group == "dose")):
        raise InputError(f"The explanation in {folder.path} is unfinished. Run `primacy explain` again to resume.")
    return summarise_explanation(folder.config(), arms, runs, inner)


def summarise_explanation(
    config: RunConfig, arms: Arms, runs: Mapping[str, Run], inner: Mapping[str, Inner]
) -> Explanation:
    paired, fillers = _Runs(runs), {arm.matches: arm.name for arm in arms.done if arm.matches}
    ranked = sorted(arms.done, key=lambda arm: ((*_ORDER, arm.group).index(arm.group), -(arm.dose or 0)))
    table = {arm.name: _arm(arm, paired, fillers.get(arm.name), inner) for arm in ranked}
    before, after = table[UNEDITED], table[REMOVED]
    obstacles = find_obstacles(before, after, inner[UNEDITED].looks)
    if lack := lack_of_skill(paired.lead(UNEDITED), paired.lead(REMOVED), ("the unedited model", "the edited model")):
        obstacles["no_skill"] = f"The skill is missing: {lack}."
    (unedited, pairing), (removed, _) = paired.on(UNEDITED, UNEDITED), paired.on(REMOVED, UNEDITED)
    share = None if obstacles else optional(pairing.removed(removed.spem, unedited.spem))
    controls = {arm.name: arm.change for arm in table.values() if arm.group == "control" and arm.change}
    effect = paired.change(REMOVED, UNEDITED)
    rivals = [name for name, own in controls.items() if is_rival(own, effect, paired.change(REMOVED, name))]
    reverses = is_reversal(before, after)
    return Explanation(
        items=before.items,
        finding=finding_of(share, reverses=reverses, rivalled=bool(rivals)),
        phi_sink=share,
        phi_sink_signed=None if obstacles else optional(pairing.removed(removed.shift, unedited.shift)),
        phi_sink_withheld=" ".join(obstacles.values()) or None,
        obstacles=list(obstacles),
        reverses=reverses,
        rivals=rivals,
        sink_position=arms.sink.position,
        sink_token=arms.sink.token,
        sink_heads=arms.sink.heads,
        passages=len(inner[UNEDITED].losses),
        arms=list(table.values()),
        not_run=arms.not_run,
        warnings=[] if arms.finished else ["The run is unfinished, so some arms are missing."],
        notes=list(config.notes),
    )


def _arm(arm: Arm, paired: _Runs, filler: str | None, inner: Mapping[str, Inner]) -> ArmFigures:
    summary, (own, _) = summarise(paired.runs[arm.name]), paired.on(arm.name, arm.name)
    inside, base = inner.get(arm.name), None if arm.name == UNEDITED else inner[UNEDITED]
    loss = loss_change = None
    if inside:
        loss = estimate(plain_mean(np.array(inside.losses)))
    if inside and base:
        loss_change = estimate(plain_mean(np.subtract(inside.losses, base.losses) / max(np.mean(base.losses), 1e-9)))
    attention = None
    if inside and inside.looks:
        attention = _attention(inside.looks, base.looks if base else None, summary.curve)
    return ArmFigures(
        **dict(arm),
        **summary.model_dump(include={"items", "trials", "failed_share", "verdict", "effects", "thirds"}),
        **summary.model_dump(include={"spem", "flip_rate", "accuracy"}),
        slots=summary.curve.shares if summary.curve else None,
        shift=estimate(own.shift.estimate) if own.shift else None,
        change=paired.change(arm.name, UNEDITED) if base else None,
        beyond_filler=paired.change(arm.name, filler) if filler else None,
        loss=loss,
        loss_change=loss_change,
        attention=attention,
    )


def _attention(looks: Sequence[Look], base: Sequence[Look] | None, curve: Curve | None) -> Attention:
    heads, regions = looks[0].heads, np.array([look.regions for look in looks])
    places, tokens = Counter[int](), Counter[tuple[int, str]]()
    for spot in (spot for look in looks for spot in look.spots):
        places[spot.position] += spot.heads
        tokens[spot.position, spot.token] += spot.heads
    strongest = None
    for position, count in places.most_common(1):
        token = next(token for (at, token), _ in tokens.most_common() if at == position)
        strongest = Strongest(position=position, token=token, sink_rate=count / heads / len(looks))
    slots = np.array([look.slots for look in looks if curve and len(look.slots) == curve.options])
    shares = np.array([share.value for share in curve.shares] if curve else [])
    varies = len(slots) and len(shares) > 2 and min(slots.mean(0).std(), shares.std()) > 1e-9
    changes = None
    if base and len(base) == len(looks):
        moved = regions - [look.regions for look in base]
        changes = {name: estimate(plain_mean(change)) for name, change in zip(REGIONS, moved.T, strict=True)}
    return Attention(
        prompts=len(looks),
        sink_rate=_share([look.at_sink / heads for look in looks]),
        any_sink_rate=_share([look.anywhere / heads for look in looks]),
        strongest=strongest,
        regions=dict(zip(REGIONS, map(_share, regions.T), strict=True)),
        region_changes=changes,
        slots=list(map(_share, slots.T)) if len(slots) else None,
        slot_correlation=float(np.corrcoef(slots.mean(0), shares)[0, 1]) if varies else None,
    )


def _share(values: Sequence[float]) -> Estimate:
    """A t interval over prompts. Each value is already a mean over many heads."""
    value, low, high = plain_mean(np.asarray(values)) if len(values) > 1 else (values[0], 0.0, 1.0)
    return Estimate(value=value, low=max(low, 0), high=min(high, 1))


# When phi_sink means something, and what.

MOST_KEPT = 0.25  # of the sink rate, at any position
MOST_LOSS = 0.1
MOST, LITTLE = 0.7, 0.2  # phi_sink's two readings


def find_obstacles(before: ArmFigures, after: ArmFigures, looks: Sequence[Look]) -> dict[Obstacle, str]:
    """The reasons in the model itself to withhold phi_sink. `looks` are the unedited model's."""
    assert before.attention and after.attention
    found: dict[Obstacle, str] = {}
    rate = before.attention.sink_rate.value
    left, strongest = after.attention.any_sink_rate.value, after.attention.strongest
    if rate < LEAST_SINK_RATE:
        found["no_sink"] = f"The model has no sink to remove: the sink rate is {rate:.2f}, under {LEAST_SINK_RATE}."
    elif strongest and left > MOST_KEPT * rate:
        spot = f"position {strongest.position} ({strongest.token!r})"
        where = f"{left:.2f} against {rate:.2f} before, most often at {spot}"
        others = sum(spot.heads for look in looks for spot in look.spots) / sum(look.heads for look in looks) - rate
        if left > 1.5 * others:
            found["sink_moved"] = f"The sink moved: the sink rate is still {where}."
        else:
            found["sink_stayed"] = f"The model has other sinks, which stayed: the sink rate is still {where}."
    if before.spem is None or before.spem.low <= 0:
        found["no_bias"] = "There is no clear bias to explain: the unedited model may favour no slot."
    if damage := _damage(before, after):
        found["model_broken"] = f"The edit broke the model: {damage}."
    return found


def _damage(before: ArmFigures, after: ArmFigures) -> str | None:
    if after.loss_change and abs(after.loss_change.value) > MOST_LOSS:
        return f"its loss on prose changed by {after.loss_change.value:+.1%}, over {MOST_LOSS:.0%}"
    if after.failed_share > before.failed_share + MOST_FAILED or (before.spem and not after.spem):
        return f"{after.failed_share:.0%} of its trials gave no usable answer"
    return None


def is_reversal(before: ArmFigures, after: ArmFigures) -> bool:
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


def finding_of(phi_sink: Estimate | None, *, reverses: bool, rivalled: bool) -> Finding:
    if phi_sink is None:
        return "withheld"
    if reverses:
        return "reversed"
    if phi_sink.high < LITTLE:
        return "not_sink"
    if phi_sink.low <= 0:
        return "inconclusive"
    return "unspecific" if rivalled else "sink" if phi_sink.value >= MOST and phi_sink.low > LITTLE else "partly"
