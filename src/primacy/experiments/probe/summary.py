"""What the probes store, and their figures. Every interval treats the samples as independent."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, TypeAdapter

from primacy.errors import InputError
from primacy.runs.config import FORMAT, RunConfig
from primacy.runs.folder import MEASURES, RunFolder
from primacy.runs.journal import JournalFormat
from primacy.stats.intervals import MOST_FAILED, Estimate, Frozen, Interval, estimate
from primacy.stats.paired import item_mean, mean_size, plain_mean, size_ratio
from primacy.stats.slots import third_weights
from primacy.stats.trials import Floats
from primacy.tasks.prompt import Status

# Questions about a run of digits: copy one end, or count (Barbero et al. 2024). The wording is ours.

TASKS = {"copy": ("last", "first", "hinted", "alternating"), "count": ("ones", "random", "sum", "told")}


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


Curves = dict[str, Floats]  # each is [samples, points]
Figures = dict[str, Interval | None]
Cells = dict[tuple[int, int], float]  # by length and sample

_CONTROLS = {"copy": ("last", "first"), "count": ("ones", "told")}


def summary_of(folder: RunFolder) -> ProbeSummary:
    """The samples of a larger run that was made before stay unread."""
    config = folder.config()
    if not (records := [record for record in PROBE_LINES.read(folder).values() if record.sample < (config.limit or 0)]):
        raise InputError(
            f"The run in {folder.path} is unfinished, and has no measurement yet. Run `primacy probe` again to resume."
        )
    return summarise_probes(config, records)


def summarise_probes(config: RunConfig, records: Sequence[ProbeAnswer | ProbeSample]) -> ProbeSummary:
    probes, warnings = {}, []
    for name in PROBES:
        if asked := [record for record in records if isinstance(record, ProbeAnswer) and record.probe == name]:
            probes[name] = _of_answers(name, asked)
            if (failed := sum(record.status != "ok" for record in asked)) > MOST_FAILED * len(asked):
                warnings.append(f"{failed:,} of {len(asked):,} {name} questions got no number, and are left out.")
            if (control := probes[name].figures.get(_CONTROLS[name][1])) and control.high < 0.5:
                warnings.append(f"It mostly fails the control of {name} too, so position need not be the cause.")
        elif (
            len(readings := [record for record in records if isinstance(record, ProbeSample) and record.probe == name])
            > 1
        ):
            probes[name] = _of_readings(name, readings)
    if len(records) < (config.planned or 0):
        warnings.append("The run is unfinished. Run the same command again to resume.")
    return ProbeSummary(probes=probes, warnings=warnings, notes=list(config.notes))


def _of_answers(name: str, records: Sequence[ProbeAnswer]) -> ProbeFigures:
    right: dict[str, Cells] = defaultdict(dict)
    errors: dict[str, Cells] = defaultdict(dict)
    for record in records:
        if record.given is not None:
            right[record.task][record.length, record.sample] = float(record.given == record.truth)
            errors[record.task][record.length, record.sample] = abs(record.given - record.truth)
    curves = {task: _by_length(right[task], item_mean) for task in TASKS[name] if right[task]}
    if name == "count":
        curves |= {f"{task}_error": _by_length(errors[task], mean_size) for task in list(curves)}
    figures: Figures = {task: _pooled(right[task], (0, 1)) for task in TASKS[name]}
    task, control = _CONTROLS[name]
    gaps = {cell: hit - right[control][cell] for cell, hit in right[task].items() if cell in right[control]}
    return ProbeFigures(
        samples=len({record.sample for record in records}),
        figures=_known(figures | {f"{task}_less_{control}": _pooled(gaps, (-1, 1))}),
        curves=curves,
        maps={},
        statuses=Counter(record.status for record in records),
    )


def _grouped(cells: Cells, axis: int) -> dict[int, Floats]:
    groups = defaultdict(list)
    for cell, value in sorted(cells.items()):
        groups[cell[axis]].append(value)
    return {key: np.array(values, dtype=np.float64) for key, values in groups.items()}


def _by_length(cells: Cells, mean: Callable[[Floats], Interval]) -> list[Point]:
    return [Point(x=x, samples=len(values), **mean(values)._asdict()) for x, values in _grouped(cells, 0).items()]


def _pooled(cells: Cells, bounds: tuple[float, float]) -> Interval | None:
    """A sample keeps its digits at every length, so it counts once."""
    return item_mean(np.array([values.mean() for values in _grouped(cells, 1).values()]), bounds) if cells else None


def _of_readings(name: str, readings: Sequence[ProbeSample]) -> ProbeFigures:
    first = readings[0]
    curves = {key: np.array([list(reading.curves[key].values()) for reading in readings]) for key in first.curves}
    maps = {key: np.mean([reading.maps[key] for reading in readings], axis=0) for key in first.maps}
    figures = _FIGURES[name](curves)
    if name == "dispersion" and len(maps) > 1:
        (short, *_, long), even = maps.values(), curves["even"].mean(0)
        maps["growth"] = (long - short) / (even[-1] - even[0])
    return ProbeFigures(
        samples=len(readings),
        figures=_known(figures),
        curves={
            key: [
                Point(x=x, samples=len(column), **mean_size(column)._asdict())
                for x, column in zip(first.curves[key], values.T, strict=True)
            ]
            for key, values in curves.items()
        },
        maps={key: grid.round(5).tolist() for key, grid in maps.items()},
        statuses={},
    )


def _collapse(curves: Curves) -> Figures:
    """At the longest length."""
    ends = {name: values[:, -1] for name, values in curves.items()}
    found: Figures = {name: mean_size(ends[name]) for name in ("repeated", "separated", "random")}
    return found | {f"{name}_over_bfloat16": size_ratio(ends[name], ends["bfloat16"]) for name in found}


def _squashing(curves: Curves) -> Figures:
    """Each curve becomes shares of its sum, so that a gradient and a bound can be set side by side."""
    found: Figures = {}
    for name, values in curves.items():
        curves[name] = values = values / values.sum(1, keepdims=True).clip(1e-300)
        middle = values @ (weights := third_weights(values.shape[1])[1]) / weights.sum()
        found[f"{name}_first_over_middle"] = size_ratio(values[:, 0], middle)
        found[f"{name}_last_over_middle"] = size_ratio(values[:, -1], middle)
    return found


def _mixing(curves: Curves) -> Figures:
    """In the final state. The curves of one point are figures alone."""
    spread = {name: curves[name][:, -1] for name in ("sink", "no_sink", "control")}
    loss = {name: curves.pop(f"{name}_loss")[:, 0] for name in spread}
    found: Figures = {"sink_attention": mean_size(curves.pop("sink_attention")[:, 0])}
    for name in spread:
        found |= {name: mean_size(spread[name]), f"{name}_loss": plain_mean(loss[name])}
        if name != "sink":
            found[f"{name}_over_sink"] = size_ratio(spread[name], spread["sink"])
            found[f"{name}_loss_change"] = plain_mean(loss[name] - loss["sink"])
    return found


def _dispersion(curves: Curves) -> Figures:
    """The rise in entropy from the shortest list to the longest, as a share of even attention's."""
    rises = {name: values[:, -1] - values[:, 0] for name, values in curves.items()}
    even = rises.pop("even")
    return {f"{name}_growth": plain_mean(rise / even) for name, rise in rises.items() if even.min() > 0}


def _rope(curves: Curves) -> Figures:
    """The last quarter of the distances over the second, and the slowest quarter of the pairs over the fastest."""
    found: Figures = {}
    for name, values in curves.items():
        quarter = max(values.shape[1] // 4, 1)
        by_pair = name.endswith(("queries", "keys"))
        below = values[:, :quarter] if by_pair else values[:, quarter : 2 * quarter]
        key = f"{name}_slow_over_fast" if by_pair else f"{name}_far_over_near"
        found[key] = size_ratio(values[:, -quarter:].mean(1), below.mean(1))
    return found


_FIGURES = {"collapse": _collapse, "squashing": _squashing, "mixing": _mixing, "dispersion": _dispersion, "rope": _rope}


def _known(figures: Figures) -> dict[str, Estimate]:
    return {name: estimate(interval) for name, interval in figures.items() if interval is not None}
