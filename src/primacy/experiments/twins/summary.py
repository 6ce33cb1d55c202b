"""Compute the twins' figures from their audits and what was measured inside them."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from primacy.errors import InputError
from primacy.experiments.audit.arrays import to_arrays
from primacy.experiments.audit.summary import summarise
from primacy.experiments.explain.summary import MOST_KEPT, MOST_LOSS, finding_of
from primacy.experiments.twins.figures import (
    AUDITS,
    EPISODES,
    INSIDE,
    ONE_FITS,
    POOLED,
    Compared,
    Finding,
    Measure,
    Obstacle,
    OfSeed,
    OnSet,
    Phi,
    Size,
    SizeFigures,
    Sizes,
    Tracked,
    Training,
    Twin,
    TwinMeasures,
    TwinsSummary,
    read_training,
    twin_folder,
)
from primacy.experiments.twins.recipes import AT_START
from primacy.runs.config import RunConfig
from primacy.runs.files import read_model
from primacy.runs.folder import TWINS, RunFolder
from primacy.runs.records import Run
from primacy.stats.intervals import Estimate, Interval, estimate, optional, sign
from primacy.stats.paired import (
    ANY,
    SHARE,
    SIGNED,
    Figures,
    Paired,
    Pairing,
    difference,
    figures,
    item_mean,
    mean_of,
    on_same_text,
    over_seeds,
    over_seeds_and_sets,
    plain_mean,
    removed,
)
from primacy.stats.sinks import LEAST_SINK_RATE
from primacy.stats.skill import lack_of_skill, lead_over_chance

_NO_TWIN = "No twin differs from the softmax one by its attention function alone. Name one with --attentions."


class _Audit(NamedTuple):
    figures: Figures
    pairing: Pairing
    lead: Interval | None  # over chance
    flip_rate: Interval | None
    options: int
    items: int
    trials: int


class MeasuredTwin(NamedTuple):
    inside: TwinMeasures
    training: Training | None
    audits: dict[str, _Audit]


def summary_of(folder: RunFolder) -> TwinsSummary:
    if (sizes := read_model(folder.path / TWINS, Sizes)) is None:
        raise InputError(f"The twins in {folder.path} are unfinished. Run `primacy twins` again to resume.")
    return summarise_twins(folder.path, folder.config(), sizes)


def summarise_twins(root: Path, config: RunConfig, plan: Sizes) -> TwinsSummary:
    sizes = sorted((size_figures(size, _models(root, size)) for size in plan.sizes), key=lambda size: size.parameters)
    warnings = [
        f"The recipe {size.name} has one seed, so its intervals cover the trials alone."
        for size in sizes
        if size.seeds == 1
    ]
    warnings += [
        f"The hashes of {size.name} differ, so its twins are not matched." for size in sizes if size.matched is False
    ]
    top = {"finding": "withheld", "phi_sink_withheld": _NO_TWIN, "obstacles": ["no_twin"]}
    top = sizes[-1].phis[0].model_dump(include=set(TwinsSummary.model_fields)) if sizes[-1].phis else top
    top["method"] = "conversion" if sizes[-1].converted else "twins"
    return TwinsSummary.model_validate(top | {"sizes": sizes, "warnings": warnings, "notes": config.notes})


def _models(root: Path, size: Size) -> dict[str, list[MeasuredTwin]]:
    return {
        name: [_model(twin_folder(root, size.name, seed, name), size.sets) for seed in range(size.seeds)]
        for name in size.twins
    }


def size_figures(size: Size, models: Mapping[str, Sequence[MeasuredTwin]]) -> SizeFigures:
    """From each twin's models, by seed."""
    twins = {name: _twin(name, seeds) for name, seeds in models.items()}
    base, *others = (name for name in size.twins if name not in AT_START)
    hashes = [[model.training.hashes for model in models[name] if model.training] for name in (base, *others)]
    groups = {POOLED: size.sets} | {name: [name] for name in size.sets}
    insides = {name: [model.inside for model in seeds] for name, seeds in models.items()}
    attentions = [name for name in others if name not in size.variants]

    def alone(seed: int) -> Phi:
        before, after = (models[name][seed : seed + 1] for name in (base, attentions[0]))
        return _phi(_twin(base, before), _twin(attentions[0], after), POOLED, after, before, size.sets)

    return SizeFigures(
        **size.model_dump(include={"name", "tokens", "seeds", "sources", "converted"}),
        parameters=models[base][0].inside.parameters,
        passages=len(models[base][0].inside.first),
        matched=all(hashed == hashes[0] for hashed in hashes) if hashes[0] else None,
        hashes=hashes[0],
        twins=list(twins.values()),
        phis=[
            _phi(twins[base], twins[other], data, models[other], models[base], sets)
            for other in attentions
            for data, sets in groups.items()
        ],
        seed_phis=list(map(alone, range(size.seeds))) if attentions and size.seeds > 1 else [],
        variants=[
            compared(name, insides[name], insides[base], partial(_pairs, models[name], models[base]), size.sets)
            for name in ((base, *others) if size.variants else ())
        ],
    )


def _model(folder: Path, sets: Sequence[str]) -> MeasuredTwin:
    inside, audits = read_model(folder / INSIDE, TwinMeasures), {}
    for name in sets if inside else ():
        run = RunFolder(folder / AUDITS / name).read()
        if len(run.records) == run.config.planned:
            audits[name] = audit_figures(run)
    if inside is None or len(audits) < len(sets):
        raise InputError(f"The twin in {folder} is unfinished. Run `primacy twins` again to resume.")
    return MeasuredTwin(inside, read_training(folder), audits)


def audit_figures(run: Run) -> _Audit:
    arrays, flips = to_arrays(run.records, run.config, run.items), summarise(run).flip_rate
    found, labelled = figures(arrays.drawn, arrays.sharing, arrays.shared, run.config.seed), run.config.labels
    return _Audit(
        found,
        Pairing(arrays.drawn, arrays.sharing is not None),
        found.accuracy and lead_over_chance(found.accuracy.estimate, arrays.drawn, labelled=bool(labelled)),
        Interval(**dict(flips)) if flips else None,
        len(run.records[0].order),
        len(run.items),
        len(run.records),
    )


def _mean(seeds: Sequence[Interval], bounds: tuple[float, float]) -> Estimate:
    return estimate(Interval(*np.clip(over_seeds(seeds), *bounds).tolist()))


def _on_same_text(seeds: Sequence[Interval], bounds: tuple[float, float]) -> Estimate:
    return estimate(on_same_text(seeds, bounds))


def _twin(name: str, seeds: Sequence[MeasuredTwin]) -> Twin:
    insides, tracks = [model.inside for model in seeds], [model.training.track for model in seeds if model.training]
    bounds = {"loss": (0.0, math.inf), "sink_rate": SHARE, "accuracy": SHARE, "shift": SIGNED}
    track = [
        Tracked(step=step, **{k: _on_same_text([getattr(p, k) for p in points], b) for k, b in bounds.items()})
        for step in ([point.step for point in tracks[0]] if tracks else ())
        if len(points := [point for steps in tracks for point in steps if point.step == step]) == len(tracks)
    ]
    recall = {}
    for task in (task for task in insides[0].recall if all(task in inside.recall for inside in insides)):
        hits = np.array(
            [[list(map(int, line)) for line in inside.recall[task]] for inside in insides], dtype=np.float64
        )
        recall[task] = [_mean(list(map(item_mean, slot)), SHARE) for slot in hits.transpose(2, 0, 1)]
    return Twin(
        name=name,
        loss=_on_same_text([plain_mean(np.array(inside.losses)) for inside in insides], bounds["loss"]),
        sink_rate=_on_same_text([item_mean(np.array(inside.first)) for inside in insides], SHARE),
        any_sink_rate=_on_same_text([item_mean(np.array(inside.anywhere)) for inside in insides], SHARE),
        sets=[_on_set(data, [model.audits[data] for model in seeds]) for data in seeds[0].audits],
        by_seed=list(map(_of_seed, seeds)),
        track=track,
        recall=recall,
    )


def _of_seed(model: MeasuredTwin) -> OfSeed:
    by_set = zip(*(audit.figures for audit in model.audits.values()), strict=True)
    known = ([figure.estimate for figure in sets if figure] for sets in by_set)
    shift, spem, accuracy = (estimate(mean_of(sets)) if sets else None for sets in known)
    sink_rate = estimate(item_mean(np.array(model.inside.first)))
    return OfSeed(sink_rate=sink_rate, accuracy=accuracy, shift=shift, spem=spem)


def _on_set(data: str, audits: Sequence[_Audit]) -> OnSet:
    shift, spem, accuracy = zip(*([f.estimate if f else None for f in audit.figures] for audit in audits), strict=True)
    flips = [audit.flip_rate for audit in audits if audit.flip_rate]
    return OnSet(
        data=data,
        options=audits[0].options,
        items=audits[0].items,
        trials=sum(audit.trials for audit in audits),
        chance=1 / audits[0].options,
        accuracy=_on_same_text(accuracy, SHARE) if all(accuracy) else None,
        shift=_mean(shift, SIGNED) if all(shift) else None,
        spem=_mean(spem, ANY) if all(spem) else None,
        flip_rate=_on_same_text(flips, SHARE) if len(flips) == len(audits) else None,
    )


def _pairs(
    after: Sequence[MeasuredTwin], before: Sequence[MeasuredTwin], sets: Sequence[str], figure: str
) -> list[Paired]:
    """One of `Figures`, for each seed and set. Empty if some audit lacks it."""
    found = []
    for audit, base in ((a.audits[name], b.audits[name]) for a, b in zip(after, before, strict=True) for name in sets):
        own, other = getattr(audit.figures, figure), getattr(base.figures, figure)
        if own is None or other is None:
            return []
        found.append(Paired(own.estimate, other.estimate, base.pairing.correlation(own, other)))
    return found


def _phi(
    base: Twin,
    other: Twin,
    data: str,
    after: Sequence[MeasuredTwin],
    before: Sequence[MeasuredTwin],
    sets: Sequence[str],
) -> Phi:
    shifts, spems = (_pairs(after, before, sets, figure) for figure in ("shift", "spem"))
    mean = partial(over_seeds_and_sets, sets=len(sets))

    def of(figures: list[Interval]) -> Estimate | None:
        return estimate(mean(figures)) if figures else None

    obstacles = _obstacles(base, other, of([pair.before for pair in spems]))
    if lack := _lack_of_skill(after, before, sets, (f"the {base.name} twin", f"the {other.name} twin")):
        obstacles["no_skill"] = f"The skill is missing: {lack}."
    share, signed = (None if obstacles else optional(removed(some, mean)) for some in (spems, shifts))
    reverses = sign(of([pair.before for pair in shifts])) * sign(of([pair.after for pair in shifts])) < 0
    return Phi(
        twin=other.name,
        data=data,
        finding=cast(Finding, finding_of(share, reverses=reverses, rivalled=False)),
        phi_sink=share,
        phi_sink_signed=signed,
        phi_sink_withheld=" ".join(obstacles.values()) or None,
        obstacles=list(obstacles),
        reverses=reverses,
        spem_change=of([difference(*pair) for pair in spems]),
        shift_change=of([difference(*pair) for pair in shifts]),
    )


def _lack_of_skill(
    after: Sequence[MeasuredTwin], before: Sequence[MeasuredTwin], sets: Sequence[str], names: tuple[str, str]
) -> str | None:
    """On the first set that shows one. Lists with no one right option go by those of their kind that have one."""

    def lead(seeds: Sequence[MeasuredTwin], name: str) -> Interval | None:
        leads = [own for model in seeds if (own := model.audits[name].lead)]
        return on_same_text(leads, SIGNED) if len(leads) == len(seeds) else None

    graded = dict.fromkeys(ONE_FITS if name in EPISODES else name for name in sets)
    lacks = ((name, lack_of_skill(lead(before, name), lead(after, name), names)) for name in graded)
    return next((f"on {name}, {lack}" for name, lack in lacks if lack), None)


def _obstacles(base: Twin, other: Twin, spem: Estimate | None) -> dict[Obstacle, str]:
    found: dict[Obstacle, str] = {}
    rate, left = base.sink_rate.value, other.any_sink_rate.value
    if rate < LEAST_SINK_RATE:
        found["no_sink"] = f"No sink formed: the softmax twin's sink rate is {rate:.2f}, under {LEAST_SINK_RATE}."
    if left > MOST_KEPT * max(rate, LEAST_SINK_RATE):
        found["sink_stayed"] = f"The {other.name} twin has a sink: its rate is {left:.2f}, against {rate:.2f}."
    if spem is None or spem.low <= 0:
        found["no_bias"] = "There is no clear bias to explain: the softmax twin may favour no slot."
        if len(base.by_seed) > 1 and all(seed.spem and seed.spem.low > 0 for seed in base.by_seed):
            found["no_bias"] = (
                "The softmax twin is biased in every seed, but so unevenly that the mean's interval includes 0, which "
                "leaves the ratio without bounds. More --seeds would narrow it."
            )
    if abs(gap := other.loss.value / max(base.loss.value, 1e-9) - 1) > MOST_LOSS:
        found["losses_differ"] = f"The {other.name} twin's loss differs by {gap:+.1%}, over {MOST_LOSS:.0%}."
    return found


# Set a recipe's twins side by side on every measure, each against the softmax twin of its own seed.

_FIELDS: dict[Measure, str] = {
    "loss": "losses",
    "sink_rate": "first",
    "collapse": "collapse",
    "copying": "copying",
    "long_copying": "long_copying",
}


Pairs = Callable[[Sequence[str], str], list[Paired]]
"""A figure of the audits on some data sets, by seed and then set."""


def compared(
    name: str, own: Sequence[TwinMeasures], base: Sequence[TwinMeasures], pairs: Pairs, sets: Sequence[str]
) -> Compared:
    """The insides go by seed."""
    values, changes = dict[Measure, Interval](), dict[Measure, Interval]()
    for measure, field in _FIELDS.items():
        after, before = ([np.array(getattr(model, field)) for model in seeds] for seeds in (own, base))
        if not all(map(len, (*after, *before))):
            continue
        gaps = [a - b for a, b in zip(after, before, strict=True)]
        for found, samples, bounds in ((values, after, SHARE), (changes, gaps, SIGNED)):
            bounds = ANY if measure in ("loss", "collapse") else bounds
            mean: Callable[[np.ndarray], Interval] = plain_mean if bounds == ANY else partial(item_mean, bounds=bounds)
            found[measure] = on_same_text(list(map(mean, samples)), bounds)
    if hits := pairs([name for name in sets if EPISODES.get(name) == 1], "accuracy"):
        values["accuracy"] = on_same_text([pair.after for pair in hits], SHARE)
        changes["accuracy"] = on_same_text([difference(*pair) for pair in hits], SIGNED)
    if spems := pairs(sets, "spem"):
        values["spem"] = over_seeds_and_sets([pair.after for pair in spems], len(sets))
        changes["spem"] = over_seeds_and_sets([difference(*pair) for pair in spems], len(sets))
    return Compared(twin=name, figures=_estimates(values), changes={} if own is base else _estimates(changes))


def _estimates(found: Mapping[Measure, Interval]) -> dict[Measure, Estimate]:
    return {measure: estimate(interval) for measure, interval in found.items()}
