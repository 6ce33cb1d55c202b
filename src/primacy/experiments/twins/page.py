"""A comparison of twins, and of a recipe's variants, in words, tables and charts."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from primacy.experiments.audit.examples import trial_rows
from primacy.experiments.explain.page import SKILL, ratio, stated, withheld
from primacy.experiments.explain.summary import LITTLE, MOST, MOST_KEPT, MOST_LOSS
from primacy.experiments.twins.figures import (
    AUDITS,
    LONGER,
    ONE_FITS,
    POOLED,
    Compared,
    Measure,
    Obstacle,
    Phi,
    SizeFigures,
    TwinsSummary,
    twin_folder,
)
from primacy.experiments.twins.recipes import AT_START, UNTRAINED
from primacy.render.blocks import Block, Cell, Chart, Page, Section, Table, cell, quoted
from primacy.render.charts import Axis, Series, lines_chart
from primacy.render.text import count, nats, percent, points
from primacy.runs.folder import RunFolder
from primacy.stats.intervals import sign
from primacy.stats.sinks import LEAST_SINK_RATE

_FINDINGS = {
    "sink": "Without a sink, most of the bias is gone",
    "partly": "Without a sink, part of the bias is gone",
    "not_sink": "Without a sink the bias stays",
    "reversed": "Without a sink the bias reverses",
    "inconclusive": "These seeds and trials cannot tell whether the sink matters",
}
_TRACKS = {
    "loss": (Axis("Loss, nats a token", ".1f"), "Loss on held-out text"),
    "sink_rate": (Axis("Sink rate"), "The share of heads with a sink at the first position"),
    "accuracy": (Axis("Accuracy"), "Accuracy on held-out lists in which one option fits"),
    "shift": (Axis("Shift"), "The first third's share of the choices less the last's, where two options fit"),
}
_METHOD = [
    (
        "phi_sink",
        "One less the ratio of the other twin's SPEM to the softmax twin's, each less what chance would score and "
        f"averaged over seeds and sets. Over {MOST} the sink explains most of the bias, and under {LITTLE} little. "
        "The signed form is the same for the shift: the first third's share of the choices less the last's.",
    ),
    (
        "When it is withheld",
        f"If the softmax twin's sink rate is under {LEAST_SINK_RATE} or its SPEM may be 0, if the other keeps over "
        f"{MOST_KEPT:.0%} of that rate at any position, if their losses differ by over {MOST_LOSS:.0%}, {SKILL}",
    ),
    (
        "Intervals",
        "All are 95% intervals. Each seed is audited on its own sample and orders. A mean has a t interval over the "
        "seeds and a ratio has Fieller's, neither narrower than the trials alone allow. None is corrected for the "
        "number of twins and data sets.",
    ),
]


def page_of(folder: RunFolder, summary: TwinsSummary) -> Page:
    config = folder.config()
    top = summary.sizes[-1]
    page = Page(
        config=config,
        kind="twins",
        size=f"{top.parameters:,} parameters, {count(top.seeds, 'seed')}",
        tone="inconclusive" if summary.finding in ("withheld", "inconclusive") else "biased",
        headline=_headline(summary),
        points=list(_evidence(top)),
        warnings=summary.warnings,
        notes=summary.notes,
        sections=[
            *_by_size(summary),
            *(section for size in summary.sizes for section in _sections(size, len(summary.sizes) > 1, size is top)),
        ],
        method=[*[METHOD] * bool(top.variants), *(_METHOD if top.phis else _METHOD[-1:])],
    )
    return _smoke_test(page, top) if top.name == "smoke" and top.matched and top.phis and not summary.phi_sink else page


def rows_of(folder: RunFolder, summary: TwinsSummary) -> Iterator[dict[str, Any]]:
    for size in summary.sizes:
        for twin, seed in itertools.product(size.twins, range(size.seeds)):
            for data in (on_set.data for on_set in twin.sets):
                run = RunFolder(twin_folder(folder.path, size.name, seed, twin.name) / AUDITS / data).read()
                yield from (
                    {"size": size.name, "twin": twin.name, "seed": seed, "data": data} | row for row in trial_rows(run)
                )


def _why_withheld(obstacles: Sequence[Obstacle]) -> str:
    words = {
        "no_sink": "no sink formed",
        "no_bias": "no clear bias",
        "sink_stayed": "the sink stayed",
        "losses_differ": "the losses differ",
        "no_skill": "the skill is missing",
        "no_twin": "no twin to compare",
    }
    return ", ".join(words[obstacle] for obstacle in obstacles)


def _smoke_test(page: Page, size: SizeFigures) -> Page:
    """That preset checks the installation, so to give no phi_sink is its success."""
    trained = " and ".join(twin.name for twin in size.twins if twin.name != UNTRAINED)
    return replace(
        page,
        tone="no_bias_found",
        label="Passed",
        headline=f"The smoke test passed: the twins {trained} were trained alike, and audited.",
        points=[
            ("What it does not show", "Twins this small are not expected to form a sink, so they give no phi_sink.")
        ],
        next_steps=[
            ("Train larger twins", "primacy twins laptop --corpus YOUR_TEXT. With --dry-run it shows the cost.")
        ],
        warnings=[],
    )


def _headline(summary: TwinsSummary) -> str:
    if not summary.sizes[-1].phis:
        return variants_headline(summary.sizes[-1].variants)
    if summary.phi_sink is None:
        return withheld(summary.phi_sink_withheld)
    grew = summary.finding == "not_sink" and summary.phi_sink.high < 0
    finding = "Without a sink the bias is larger" if grew else _FINDINGS[summary.finding]
    return stated(finding, summary.method, summary.phi_sink, summary.phi_sink_signed)


def _evidence(size: SizeFigures) -> Iterator[tuple[str, str]]:
    if not size.phis:
        yield "What it does not show", "A cure for long texts may need a larger model, or a longer context, to matter."
        return
    if size.variants:
        yield "The variants", variants_headline(size.variants)
    (base, other, *_), pooled = size.twins, size.phis[0]
    yield (
        "What was seen",
        f"The sink rate is {quoted(base.sink_rate)} in the softmax twin, and {quoted(other.any_sink_rate)} at any "
        f"position in the {other.name} twin. From the one to the other, over all the data sets, the slot bias "
        "changes by "
        f"{quoted(pooled.spem_change, nats)} and the shift by {quoted(pooled.shift_change, points)} points."
        + " The shift reverses."
        * pooled.reverses,
    )
    pairs = ((twin.name, on_set) for twin in (base, other) for on_set in twin.sets)
    weak = dict.fromkeys(on_set.data for _, on_set in pairs if on_set.accuracy and on_set.accuracy.low <= on_set.chance)
    doubt = f"On {', '.join(weak)}, a twin is not clearly above chance, so its choices say little. " * bool(weak)
    if size.converted:
        doubt += "Its bias was learned with a sink, so this asks whether it needs one, and not whether one made it. "
    if size.sources:
        doubt += "That these models differ only in their attention is taken on trust. "
    yield (
        "What it does not show",
        f"{doubt}Another attention changes more than the sink, and models of another size or training may differ.",
    )


def _by_size(summary: TwinsSummary) -> Iterator[Section]:
    if sum(bool(size.phis) for size in summary.sizes) < 2:
        return
    known = [(size.parameters, size.phis[0].phi_sink) for size in summary.sizes if size.phis]
    series = {"phi_sink": [(f"{parameters:.2g}".replace("e+0", "e"), share) for parameters, share in known if share]}
    chart = Chart(partial(lines_chart, series, "Parameters", Axis("phi_sink", ".1f")), "Withheld sizes are left out.")
    rows = [
        [Cell(size.name), Cell(f"{size.parameters:,}"), cell(phi.phi_sink, ratio), Cell(_why_withheld(phi.obstacles))]
        for size in summary.sizes
        for phi in size.phis[:1]
    ]
    sheet = Table(("Size", "Parameters", "phi_sink", "Withheld for"), rows, printed=True)
    yield Section("Does it change with size?", [*[chart] * bool(series["phi_sink"]), sheet])


def _sections(size: SizeFigures, named: bool, printed: bool) -> Iterator[Section]:
    for title, parts in (
        ("Which cures helped?", list(variant_parts(size.variants, printed)) if size.variants else []),
        (
            f"Are the twins alike, but for {'their build' if size.variants else 'the sink'}?",
            _alike(size, printed and not size.variants),
        ),
        ("How biased is each?", _biases(size)),
        ("What is phi_sink?", _phis(size) if size.phis else []),
        ("Do the seeds agree?", _seeds(size) if size.seeds > 1 else []),
        ("How did they get there?", list(_tracks(size))),
        ("What do they recall?", list(_recall(size))),
    ):
        if parts:
            yield Section(f"{size.name}: {title}" if named else title, parts)


def _alike(size: SizeFigures, printed: bool) -> list[Block]:
    how = "The pairs, softmax first: " + "; ".join(" and ".join(pair) for pair in size.sources) + "."
    if size.matched is not None:
        how = f"Each trained on {size.tokens:,} tokens. Within each seed, the hashes of their initial weights, "
        how += f"tokenizer, batches and schedule {'are equal' if size.matched else 'differ'}."
    if size.converted:
        how = f"Both began as {size.converted}, which is the last row. {how}"
    rows = [
        [Cell(twin.name), cell(twin.loss, "{:.3f}".format), cell(twin.sink_rate), cell(twin.any_sink_rate)]
        for twin in size.twins
    ]
    text = f"{how} The sink rates are on {count(size.passages, 'passage')}."
    return [text, Table(("Twin", "Loss, nats a byte", "Sink rate", "At any position"), rows, printed)]


def _biases(size: SizeFigures) -> list[Block]:
    rows = [
        [
            Cell(f"{on_set.data}: {twin.name}", f"{on_set.options} options, {count(on_set.trials, 'trial')}"),
            cell(on_set.accuracy),
            Cell(percent(on_set.chance) if on_set.accuracy else ""),
            cell(on_set.shift, points),
            cell(on_set.spem, nats),
            cell(on_set.flip_rate),
        ]
        for index in range(len(size.twins[0].sets))
        for twin in size.twins
        for on_set in [twin.sets[index]]
    ]
    text = (
        "The first three sets are lists made from held-out text, in which one option fits the message, two do, or none "
        "does. A model that is always right shows no bias on the first. "
    ) * (size.twins[0].sets[0].data == ONE_FITS) + "Shifts are in points."
    return [text, Table(("Data and twin", "Accuracy", "Chance", "Shift", "SPEM", "Flips"), rows)]


def _phis(size: SizeFigures) -> list[Block]:
    return [_phi_table({f"{p.twin}: {'all the data' if p.data == POOLED else p.data}": p for p in size.phis})]


def _phi_table(phis: Mapping[str, Phi]) -> Table:
    rows = [
        [
            Cell(name, _why_withheld(phi.obstacles)),
            cell(phi.phi_sink, ratio) if phi.phi_sink else Cell("withheld"),
            cell(phi.phi_sink_signed, ratio) if phi.phi_sink_signed or phi.obstacles else Cell("", "no clear shift"),
            cell(phi.spem_change, nats),
            cell(phi.shift_change, points),
        ]
        for name, phi in phis.items()
    ]
    return Table(("Against softmax", "phi_sink", "Signed", "SPEM change", "Shift change"), rows)


def _seeds(size: SizeFigures) -> list[Block]:
    rows = [
        [
            Cell(f"{twin.name}: seed {seed}"),
            cell(own.sink_rate),
            cell(own.accuracy),
            cell(own.shift, points),
            cell(own.spem, nats),
        ]
        for twin in size.twins
        for seed, own in enumerate(twin.by_seed)
    ]
    text = "Each training alone, as a mean over the data sets. These intervals cover its own trials and passages."
    phis = {f"{phi.twin}: seed {seed}": phi for seed, phi in enumerate(size.seed_phis)}
    table = Table(("Twin and seed", "Sink rate", "Accuracy", "Shift", "SPEM"), rows)
    return [text, table, *[_phi_table(phis)] * bool(phis)]


def _tracks(size: SizeFigures) -> Iterator[Chart]:
    trained = [twin for twin in size.twins if twin.track and twin.name not in AT_START]
    for name, (axis, caption) in _TRACKS.items() if trained else ():
        series = {twin.name: [(point.step, getattr(point, name)) for point in twin.track] for twin in trained}
        yield Chart(partial(lines_chart, series, "Step", axis), f"{caption}, with 95% intervals.")


def _recall(size: SizeFigures) -> Iterator[Chart]:
    for task, cue in (("free-recall", "the whole list"), ("running-span", "the list's last half")):
        series: Series = {
            twin.name + name.removeprefix(task): list(enumerate(slots, 1))
            for twin in size.twins
            for name, slots in twin.recall.items()
            if name.startswith(task) and twin.name != UNTRAINED
        }
        caption = (
            f"Asked for {cue}: how often each slot's word is written. Dropout takes half the weights in the layers "
            "with sinks, so a twin without any has no such line."
        )
        if series:
            yield Chart(partial(lines_chart, series, "Slot", Axis("Recalled")), caption)


# The table of a recipe's variants, and which of them helped.


class _Column(NamedTuple):
    heading: str
    show: Callable[[float], str]
    change: Callable[[float], str]
    better: int  # the direction; a sink has none


_COLUMNS: dict[Measure, _Column] = {
    "loss": _Column("Loss", "{:.3f}".format, "{:+z.3f}".format, -1),
    "sink_rate": _Column("Sink rate", percent, points, 0),
    "collapse": _Column("Collapse margin", "{:z.2f}".format, "{:+z.2f}".format, 1),
    "copying": _Column("Copying", percent, points, 1),
    "long_copying": _Column("Long copying", percent, points, 1),
    "accuracy": _Column("Accuracy", percent, points, 1),
    "spem": _Column("SPEM", nats, "{:+z.4f}".format, -1),
}
METHOD = (
    "Variants",
    "Loss is in nats a byte. The margin before collapse is how far one more digit moves the last state of a run "
    "that fills the context, in doublings of bfloat16's resolution. Copying is of a run's last digit, in a full "
    f"context and in {LONGER} times that, and needs copy rows in the mix. Accuracy is on the lists that one option "
    "fits, and SPEM is the mean over the data sets. A variant helped or hurt where the interval of its change leaves "
    "out 0, with no correction for their number. A lower SPEM is no help where accuracy fell.",
)


def _moved(variant: Compared, direction: int) -> str:
    ways = {name: sign(change) * _COLUMNS[name].better for name, change in variant.changes.items()}
    if ways.get("accuracy", 0) < 0 < ways.get("spem", 0):
        del ways["spem"]
    found = (name for name, way in ways.items() if way == direction)
    return ", ".join(name.upper() if name == "spem" else name.replace("_", " ") for name in found)


def variants_headline(compared: Sequence[Compared]) -> str:
    helped, hurt = (
        [f"{variant.twin} ({on})" for variant in compared if (on := _moved(variant, side))] for side in (1, -1)
    )
    first = f"Against full attention, these helped: {'; '.join(helped)}." if helped else "No variant clearly helped."
    return f"{first} These hurt: {'; '.join(hurt)}." if hurt else f"{first} None clearly hurt."


def variant_parts(compared: Sequence[Compared], printed: bool) -> Iterator[Block]:
    headings = [column.heading for column in _COLUMNS.values()]
    rows = [
        [Cell(variant.twin), *(cell(variant.figures.get(n), c.show) for n, c in _COLUMNS.items())]
        for variant in compared
    ]
    yield Table(("Twin", *headings), rows, printed)
    yield "Each one's change from the softmax twin of the same seed. Shares change in points."
    rows = [
        [Cell(variant.twin), *(cell(variant.changes.get(n), c.change) for n, c in _COLUMNS.items())]
        for variant in compared[1:]
    ]
    yield Table(("Change", *headings), rows)
