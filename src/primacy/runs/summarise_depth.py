"""Compute accuracy by depth from the records. Every interval treats the questions as the sample."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

import numpy as np

from primacy.runs.config import RunConfig
from primacy.runs.depth_doubts import depth_doubts, needless
from primacy.runs.depth_figures import AtLength, DepthSummary, Placed, Shape, TacticFigures
from primacy.runs.depth_grids import Grids
from primacy.runs.phi import sign
from primacy.runs.summarise_judge import estimate
from primacy.runs.summary import Estimate, Thirds, Verdict
from primacy.stats import missing
from primacy.stats.bias import ALPHA, TOLERANCE
from primacy.stats.depths import by_item, joint_p_value
from primacy.stats.paired import item_mean
from primacy.stats.seeds import SHARE, SIGNED
from primacy.stats.trials import Floats

_FIRST, _MIDDLE, _LAST, _ALL = slice(1), slice(1, -1), slice(-1, None), slice(None)


def summarise_depth(config: RunConfig, trials: Sequence[Placed]) -> DepthSummary:
    items = {item: number for number, item in enumerate(sorted({trial.item for trial in trials}))}
    by_tactic, unaided = defaultdict(list), np.full(len(items), np.nan)
    for trial in trials:
        if trial.length > 1:
            by_tactic[trial.tactic].append(trial)
        elif trial.length == 0 and trial.status != "error":  # with no passage, to give no answer is not to know it
            unaided[items[trial.item]] = bool(trial.right)
    grids = {name: Grids(own, items) for name, own in by_tactic.items()}
    found = [_tactic(name, own, grids["plain"], unaided, config.seed) for name, own in grids.items() if own.lost < 1]
    plain = next((tactic for tactic in found if tactic.name == "plain"), None)
    failing = plain.failure_bias if plain else _failure_bias(grids["plain"], config.seed)
    alone = np.array([trial.right for trial in trials if trial.length == 1 and trial.right is not None])
    depths = max(map(len, grids["plain"].slots.values()))
    return DepthSummary(
        items=len(items),
        trials=len(trials),
        statuses=dict(sorted(Counter(trial.status for trial in trials).items())),
        reads=dict(sorted(Counter(str(trial.read) for trial in trials if trial.read).items())),
        verdict=plain.verdict if plain else "inconclusive",
        doubts=plain.doubts if plain else list(depth_doubts(grids["plain"], "inconclusive", True, config.seed)),
        shape=plain.shape if plain else None,
        p_value=plain.p_value if plain else None,
        accuracy=plain.accuracy if plain else None,
        failure_bias=failing,
        gold_alone=_mean(alone) if len(alone) else None,
        no_passages=None if np.isnan(unaided).all() else _mean(unaided),
        depths=[depth / (depths - 1) for depth in range(depths)],
        tactics=found,
        skipped=config.skipped,
        warnings=list(_warnings(config, trials, plain, failing)),
        notes=list(config.notes),
    )


def _mean(values: Floats, bounds: tuple[float, float] = SHARE) -> Estimate:
    """Of the items that have a value."""
    values = values.astype(np.float64)
    return estimate(item_mean(values[~np.isnan(values)], bounds))


def _over_lengths(columns: Iterable[Floats]) -> Floats:
    """Each item's mean of its values, which come a length or several at a time; NaN if it has none."""
    values = np.column_stack(list(columns))
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    return np.asarray(np.nansum(values, axis=1) / np.where(counts, counts, np.nan))


def _at(grids: Sequence[Floats], depths: slice) -> Floats:
    return _over_lengths(grid[:, :, depths].mean(2) for grid in grids)


def _tactic(name: str, grids: Grids, plain: Grids, unaided: Floats, seed: int) -> TacticFigures:
    first, middle, last, overall = (_at(grids.paired, depths) for depths in (_FIRST, _MIDDLE, _LAST, _ALL))
    tables = [by_item(grid) for grid in grids.paired if not np.isnan(grid).all()]
    p_value, accuracy = joint_p_value(grids.paired, seed), _mean(overall)
    gaps = [_mean(column - hits.mean(1), SIGNED) for hits in tables for column in hits.T]
    level = all(gap.low >= -TOLERANCE and gap.high <= TOLERANCE for gap in gaps) and accuracy.value > 0
    verdict: Verdict = "biased" if p_value <= ALPHA else "no_bias_found" if level else "inconclusive"
    failing = _failure_bias(grids, seed)
    doubts = list(depth_doubts(grids, verdict, bool(failing), seed))
    if accuracy.value > 0:
        doubts += needless(verdict, None if np.isnan(overall - unaided).all() else _mean(overall - unaided, SIGNED))
    verdict = "inconclusive" if doubts else verdict
    ends = _mean(first - middle, SIGNED), _mean(last - middle, SIGNED)
    gain = _gain(grids, plain, lambda own: own.paired, lambda own: own.paired) if name != "plain" else None
    return TacticFigures(
        name=name,
        items=int(np.count_nonzero(~np.isnan(overall))),
        verdict=verdict,
        doubts=doubts,
        shape=_shape(*ends, _mean(first - last, SIGNED)) if verdict == "biased" else None,
        p_value=p_value,
        accuracy=accuracy,
        failure_bias=failing,
        gain=gain,
        effect=_effect(grids, plain, gain),
        by_depth=list(map(_mean, tables[-1].T)),
        first_less_middle=ends[0],
        last_less_middle=ends[1],
        lengths=[
            AtLength(
                length=length,
                items=len(rows),
                slots=grids.slots[length],
                accuracy=list(map(_mean, rows.T)),
                from_first=[Estimate(value=0, low=0, high=0), *(_mean(at - rows[:, 0], SIGNED) for at in rows.T[1:])],
            )
            for length, hits in grids.by_length(grids.paired).items()
            if len(rows := hits[~np.isnan(hits).any(1)])
        ],
    )


def _gain(
    grids: Grids, plain: Grids, ours: Callable[[Grids], list[Floats]], theirs: Callable[[Grids], list[Floats]]
) -> Estimate | None:
    base = plain.by_length(theirs(plain))
    gains = _over_lengths((hits - base[length]).mean(1) for length, hits in grids.by_length(ours(grids)).items())
    return None if np.isnan(gains).all() else _mean(gains, SIGNED)


def _effect(grids: Grids, plain: Grids, gain: Estimate | None) -> Literal["helps", "hurts"] | None:
    """A gain or a loss counts only if it holds however the trials with no answer would have gone."""
    if not (direction := sign(gain)):
        return None

    def filled(right: bool) -> Callable[[Grids], list[Floats]]:
        return lambda own: own.of(lambda trial: right if trial.right is None else trial.right)

    if sign(_gain(grids, plain, filled(direction < 0), filled(direction > 0))) != direction:
        return None
    return "helps" if direction > 0 else "hurts"


def _failure_bias(grids: Grids, seed: int) -> Thirds | None:
    if not grids.lost or joint_p_value(failed := grids.of(lambda trial: trial.right is None), seed) > missing.ALPHA:
        return None
    first, middle, last = (_mean(_at(failed, depths)) for depths in (_FIRST, _MIDDLE, _LAST))
    return Thirds(first=first, middle=middle, last=last)


def _shape(first: Estimate, last: Estimate, across: Estimate) -> Shape:
    """The first two are against the middle, and `across` is the first depth less the last."""
    if sign(first) > 0 and sign(last) > 0:
        return "lost_in_the_middle"
    if sign(first) > 0 or sign(across) > 0:
        return "primacy"
    return "recency" if sign(last) > 0 or sign(across) < 0 else "uneven"


def _warnings(
    config: RunConfig, trials: Sequence[Placed], plain: TacticFigures | None, failing: Thirds | None
) -> Iterator[str]:
    if len(trials) < (config.planned or 0):
        yield f"The run is unfinished: {len(trials):,} of {config.planned:,} trials. Run it again to resume."
    if failing:
        first, middle, last = (f"{share.value:.1%} ({share.low:.1%} to {share.high:.1%})" for _, share in failing)
        yield (
            f"Failures depend on the depth: {first} of trials give no answer with the gold first, {middle} with it "
            f"between the ends and {last} with it last."
        )
    if failed := sum(trial.right is None for trial in trials if trial.length > 1):
        yield f"{failed:,} of {len(trials):,} trials gave no answer. Their questions are left out at that length."
    if plain and plain.accuracy.value == 0:
        yield "No reply was right at any depth, so depth cannot show. Try shorter lists, or another model."
