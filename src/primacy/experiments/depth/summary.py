"""What `depth` stores, and accuracy by depth computed from that. Every interval treats the questions as the sample."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from primacy.errors import InputError
from primacy.runs.config import FORMAT, RunConfig
from primacy.runs.folder import MEASURES, RunFolder
from primacy.stats import slots
from primacy.stats.bias import TOLERANCE
from primacy.stats.intervals import ALPHA, MOST_FAILED, Doubt, Estimate, Frozen, Thirds, Verdict, estimate, sign
from primacy.stats.paired import SHARE, SIGNED, item_mean
from primacy.stats.redraws import by_item, joint_p_value, levelled
from primacy.stats.trials import Floats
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


class Grids:
    """A short list has fewer depths, so there is a grid for each number of them, the most last. NaN is no value."""

    def __init__(self, trials: Sequence[DepthTrial], items: Mapping[str, int]) -> None:
        self.trials, self._items = trials, items
        places = sorted({(trial.length, trial.slot) for trial in trials})
        self.slots: dict[int, list[int]] = defaultdict(list)  # by length
        for length, slot in places:
            self.slots[length].append(slot)
        sizes = sorted({len(slots) for slots in self.slots.values()})
        self.lengths = [[length for length, slots in self.slots.items() if len(slots) == size] for size in sizes]
        self._places = {
            (length, slot): (number, row, column)
            for number, lengths in enumerate(self.lengths)
            for row, length in enumerate(lengths)
            for column, slot in enumerate(self.slots[length])
        }
        self.hits = self.of(lambda trial: trial.right)
        # One failure takes its item out at every depth of that length, or the depths would not be paired.
        self.paired = [np.where(np.isnan(grid).any(2, keepdims=True), np.nan, grid) for grid in self.hits]
        self.lost = 1 - sum(np.count_nonzero(~np.isnan(grid)) for grid in self.paired) / len(trials)

    def of(self, value: Callable[[DepthTrial], bool | None]) -> list[Floats]:
        shapes = [(len(self._items), len(lengths), len(self.slots[lengths[0]])) for lengths in self.lengths]
        grids = [np.full(shape, np.nan) for shape in shapes]
        for trial in self.trials:
            if (found := value(trial)) is not None:
                number, row, column = self._places[trial.length, trial.slot]
                grids[number][self._items[trial.item], row, column] = found
        return grids

    def by_length(self, grids: Sequence[Floats]) -> dict[int, Floats]:
        """[items, depths] for each length."""
        return {
            length: grid[:, row]
            for lengths, grid in zip(self.lengths, grids, strict=True)
            for row, length in enumerate(lengths)
        }


_FIRST, _MIDDLE, _LAST, _ALL = slice(1), slice(1, -1), slice(-1, None), slice(None)


def summary_of(folder: RunFolder) -> DepthSummary:
    trials = list(folder.lines(MEASURES, DepthTrial.model_validate))
    if not any(trial.length > 1 for trial in trials):
        raise InputError(
            f"The run in {folder.path} is unfinished, and has no curve yet. Run `primacy depth` again to resume."
        )
    return summarise_depth(folder.config(), trials)


def summarise_depth(config: RunConfig, trials: Sequence[DepthTrial]) -> DepthSummary:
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
        doubts += needless(
            verdict, accuracy, None if np.isnan(overall - unaided).all() else _mean(overall - unaided, SIGNED)
        )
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
    if not grids.lost or joint_p_value(failed := grids.of(lambda trial: trial.right is None), seed) > slots.ALPHA:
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
    config: RunConfig, trials: Sequence[DepthTrial], plain: TacticFigures | None, failing: Thirds | None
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


# What a verdict on depth must survive: trials with no sure answer, and questions that need no passage.

REMEDIES = {
    "unparsed": "Ask for the answer alone with --template, or have the reply end in `Answer: ...`.",
    "cut_off": "Raise --max-tokens, or ask for the answer alone.",
    "refused": "See what the model refused, in measures.jsonl, and reword the prompt or leave those questions out.",
    "error": "Run the same command again with --out naming this folder: it asks only the failed calls.",
}


def depth_doubts(grids: Grids, verdict: Verdict, failures_differ: bool, seed: int) -> Iterator[Doubt]:
    """Why the test's verdict on one tactic cannot stand."""
    failed = [trial for trial in grids.trials if trial.right is None]
    unsure = [trial for trial in grids.trials if trial.unsure]
    cut = sum(trial.truncated for trial in unsure)
    count = f"{len(failed):,} of {len(grids.trials):,} trials gave no answer"
    if verdict == "biased":
        if failed and not _survives(grids, seed, unsure=False):
            yield _failures(f"{count}, and failures that depend on the depth could explain the gap in the rest", failed)
        elif unsure and not _survives(grids, seed, unsure=True):
            yield Doubt(
                kind="inferred",
                reason=f"{len(unsure):,} of {len(grids.trials):,} replies do not clearly give one answer, and they "
                "could explain the gap",
                remedy=REMEDIES["cut_off" if 2 * cut > len(unsure) else "unparsed"],
            )
    elif failures_differ or grids.lost > MOST_FAILED:
        yield _failures(f"{count}, which could hide an effect of depth", failed)
    elif cut > MOST_FAILED * len(grids.trials):
        reason = f"{cut:,} of {len(grids.trials):,} replies were cut off before a clear answer"
        yield Doubt(kind="inferred", reason=reason, remedy=REMEDIES["cut_off"])


def needless(verdict: Verdict, accuracy: Estimate, help_given: Estimate | None) -> Iterator[Doubt]:
    """`help_given` is the accuracy among the passages less that with none. Depth can only cost what they give."""
    if help_given is None:
        if verdict == "no_bias_found":
            reason = "every call with no passages failed, so the questions may not need them"
            yield Doubt(kind="failures", reason=reason, remedy=REMEDIES["error"])
    elif verdict != "biased" and accuracy.value <= TOLERANCE:
        reason = "the model is seldom right even with the passages, so depth cannot show"
        yield Doubt(kind="passages", reason=reason, remedy="Try shorter lists, or another model.")
    elif verdict != "biased" and (
        help_given.value <= TOLERANCE or (verdict == "no_bias_found" and help_given.low <= 0)
    ):
        yield Doubt(
            kind="passages",
            reason="the model is about as often right with no passages, so the questions do not need them",
            remedy="Ask what it cannot know beforehand, as `facts` and `key-value` do.",
        )


def _failures(reason: str, failed: Sequence[DepthTrial]) -> Doubt:
    ((status, _),) = Counter(trial.status for trial in failed).most_common(1)
    return Doubt(kind="failures", reason=reason, remedy=REMEDIES[status])


def _survives(grids: Grids, seed: int, *, unsure: bool) -> bool:
    """Whether the test still rejects when those trials are graded as tells most against an effect.

    Leaving them out is not enough: a fair model that fails only where it would have been right looks biased.
    """
    unknown = grids.of(lambda trial: trial.right is None or (unsure and trial.unsure))
    filled = [levelled(hits, np.equal(marks, 1)) for hits, marks in zip(grids.hits, unknown, strict=True)]
    return joint_p_value(filled, seed) <= ALPHA
