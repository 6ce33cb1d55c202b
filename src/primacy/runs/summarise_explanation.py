"""Compute an explanation's figures from its arms' records."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from primacy.runs import phi
from primacy.runs.arms import REGIONS, REMOVED, UNEDITED, Arm, Arms, Inner, Look
from primacy.runs.config import RunConfig
from primacy.runs.explanation import ArmFigures, Attention, Change, Explanation, Strongest
from primacy.runs.run import Run
from primacy.runs.summarise import summarise
from primacy.runs.summarise_arrays import to_arrays
from primacy.runs.summarise_judge import estimate, optional
from primacy.runs.summary import Curve, Estimate
from primacy.stats.contrast import Figures, Pairing, figures, plain_mean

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

    def change(self, name: str, against: str) -> Change:
        (after, pairing), (before, _) = self.on(name, name), self.on(against, name)
        shift, spem, accuracy = map(optional, map(pairing.change, after, before))
        return Change(shift=shift, spem=spem, accuracy=accuracy)


def summarise_explanation(
    config: RunConfig, arms: Arms, runs: Mapping[str, Run], inner: Mapping[str, Inner]
) -> Explanation:
    paired, fillers = _Runs(runs), {arm.matches: arm.name for arm in arms.done if arm.matches}
    ranked = sorted(arms.done, key=lambda arm: ((*_ORDER, arm.group).index(arm.group), -(arm.dose or 0)))
    table = {arm.name: _arm(arm, paired, fillers.get(arm.name), inner) for arm in ranked}
    before, after = table[UNEDITED], table[REMOVED]
    obstacles = phi.obstacles(before, after, inner[UNEDITED].looks)
    (unedited, pairing), (removed, _) = paired.on(UNEDITED, UNEDITED), paired.on(REMOVED, UNEDITED)
    share = None if obstacles else optional(pairing.removed(removed.spem, unedited.spem))
    controls = {arm.name: arm.change for arm in table.values() if arm.group == "control" and arm.change}
    effect = paired.change(REMOVED, UNEDITED)
    rivals = [name for name, own in controls.items() if phi.is_rival(own, effect, paired.change(REMOVED, name))]
    reverses = phi.reverses(before, after)
    return Explanation(
        items=before.items,
        finding=phi.finding(share, reverses=reverses, rivalled=bool(rivals)),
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
