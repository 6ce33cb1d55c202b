"""An audit as a page: its verdict, and its figures with their intervals and samples."""

from collections.abc import Callable, Iterator
from functools import partial

from primacy.experiments.audit import wording
from primacy.experiments.audit.charts import accuracy_chart, accuracy_thirds_chart, slot_chart, thirds_chart
from primacy.experiments.audit.examples import failures, flipped_items, trial_rows
from primacy.experiments.audit.figures import Judge, OrderAccuracy, Summary
from primacy.experiments.kernel import Rows
from primacy.render.blocks import (
    Block,
    Cell,
    Chart,
    Examples,
    ExamplesLink,
    Page,
    Paragraph,
    Section,
    Table,
    cell,
    skipped_notes,
)
from primacy.render.charts import Axis, Series, lines_chart
from primacy.render.text import (
    NAME_LENGTH,
    VERDICTS,
    by_third,
    count,
    nats,
    one_line,
    p_value,
    percent,
    points,
)
from primacy.runs.folder import RunFolder
from primacy.runs.records import Run
from primacy.stats.intervals import Estimate, sign

MAX_CANDIDATES = 20  # the leaders; summary.json has them all
Figure = list[Cell]  # a name, an estimate and its sample


def page_of(folder: RunFolder, summary: Summary) -> Page:
    return audit_page(folder.run, summary)


def rows_of(folder: RunFolder, summary: Summary) -> Rows:
    return trial_rows(folder.run)


def audit_page(run: Run, summary: Summary) -> Page:
    config, judge = run.config, summary.judge
    (flipped, flips), (failed, failed_trials) = flipped_items(run), failures(run)
    sections = {
        "Does the order decide the winner?": _judging(summary, judge) if judge and summary.counts.answered else (),
        "Which slots get picked?": _slots(summary),
        f"Which {'tools' if summary.varied == 'tools' else 'labels'} depend most on their place?": _movers(summary),
        "What does the order do to the whole answer?": _whole_answer(summary),
        "Does it matter where the right answer stands?": _by_gold(summary),
        "Is the shipped order a lucky one?": _as_shipped(summary),
        "Which items changed their answer?": _flips(summary, list(flipped), flips),
        "Was every trial answered?": _trials(summary, failed_trials),
        "What would a paper call it?": _table("In the papers' terms", _bias(summary)),
    }
    return Page(
        config=config,
        kind=("judge audit" if judge else "position bias audit") + " from a log" * (config.command == "analyze"),
        size=wording.size(summary),
        tone=summary.verdict,
        label=VERDICTS[summary.verdict],
        headline=wording.headline(summary),
        points=list(_points(summary)),
        next_steps=wording.next_steps(config, summary),
        key_figures=_key_figures(summary),
        warnings=summary.warnings,
        notes=[*skipped_notes(summary.skipped), *summary.notes],
        sections=[Section(title, blocks) for title, some in sections.items() if (blocks := list(some))],
        method=wording.method(config, summary),
        examples=[
            Examples(
                "Items that changed their answer",
                list(flipped.values()),
                f"{len(flipped)} of {flips:,}, spread through the run; trials.jsonl has them all.",
            ),
            Examples(
                "Trials that gave no answer",
                failed,
                f"{count(failed_trials, 'trial')} gave no answer. Here is a sample of what came back, each text once.",
            ),
        ],
    )


def _points(summary: Summary) -> Iterator[Paragraph]:
    if summary.judge and summary.judge.candidates:
        yield "Who wins", wording.winner(summary.judge)
    if summary.varied == "passages" and summary.shipped:
        yield "Accuracy", wording.against_the_retriever(summary.shipped)


def _judging(summary: Summary, judge: Judge) -> Iterator[Block]:
    if judge.candidates:
        yield "A corrected win rate is the average over orders, with ties shared equally."
    yield from _candidates(summary, judge)
    yield from _table("Judge", _judge(summary, judge))


def _slots(summary: Summary) -> Iterator[Block]:
    """With two or three options, thirds add nothing to the slots."""
    thirds_help = summary.slots is None or len(summary.slots) > 3
    if curve := summary.curve:
        subset = "" if summary.slots else f", in items with {curve.options} options"
        caption = (
            f"Each slot's share of {count(curve.choices, 'choice')}{subset}, with its 95% interval. Slot 1 is shown "
            "first. A fair chooser follows the dashed line."
        )
        yield Chart(partial(slot_chart, curve), caption, wide=thirds_help)
    if summary.thirds and thirds_help:
        caption = "In a biased run, a third over 40% names the effect: primacy, middle or recency."
        yield Chart(partial(thirds_chart, summary.thirds), caption, wide=False)
    yield from _table("Choices by slot", _thirds(summary))


def _movers(summary: Summary) -> Iterator[Block]:
    if summary.movers:
        yield (
            f"How often each is the answer where {'it' if summary.varied == 'tools' else 'its example'} stands in the "
            "first half of the list, and in the second. These are the most extreme of many, so some differ by chance."
        )
        rows = [
            [
                Cell(one_line(mover.name, NAME_LENGTH), count(mover.trials, "trial")),
                cell(mover.early),
                cell(mover.late),
                cell(mover.change, points),
            ]
            for mover in summary.movers
        ]
        yield Table(
            ("Name", "Listed early", "Listed late", "Gain, in points"), rows, printed=summary.verdict == "biased"
        )


def _whole_answer(summary: Summary) -> Iterator[Block]:
    graded, items = count(summary.counts.graded, "trial"), count(summary.counts.paired_items, "item")
    if summary.mean_ranks:
        series: Series = {"mean rank": list(enumerate(summary.mean_ranks, 1))}
        caption = "The mean rank given to the option in each slot, with 95% intervals. Fair ranks lie level."
        yield Chart(partial(lines_chart, series, "Slot", Axis("Mean rank", "~f")), caption)
    yield from _table(
        "The whole answer",
        [
            *_row("F1 against the gold", summary.f1, graded),
            *_row("Ranking quality (nDCG at 10)", summary.ndcg, graded),
            *_row("Pairs ranked the other way round", summary.rank_distance, items),
            *_row(
                "Score descending, less ascending", summary.mean_shift, count(summary.items, "item"), "{:+z.2f}".format
            ),
            *_row("Spread of accuracy over orders", summary.accuracy_spread, count(summary.counts.orders, "order")),
        ],
    )


def _by_gold(summary: Summary) -> Iterator[Block]:
    curve, accuracy = summary.curve, summary.accuracy
    is_long = curve is None or curve.options > wording.SHORT_LIST
    if accuracy and curve and curve.accuracy and any(curve.accuracy):
        caption = (
            "Accuracy by the slot of the gold (the right answer), with 95% intervals. Were order irrelevant, it would "
            "be level."
        )
        yield Chart(partial(accuracy_chart, curve.accuracy, accuracy.value), caption, wide=is_long)
    if accuracy and summary.accuracy_by_gold_third and is_long:
        caption = "Single slots hold few trials in a long list, so thirds give the steadier picture."
        yield Chart(partial(accuracy_thirds_chart, summary.accuracy_by_gold_third, accuracy.value), caption, wide=False)
    yield from _table("Accuracy", _accuracy(summary) + _accuracy_by_gold(summary))


def _as_shipped(summary: Summary) -> Iterator[Block]:
    if summary.shipped:
        yield (
            "The shipped order is the one in the data. "
            + {
                1: "It is more accurate than the average order, so reordering the list could lose accuracy.",
                -1: "It is less accurate than the average order, so reordering the list could gain accuracy.",
                0: "Its accuracy cannot be told from the average order's.",
            }[sign(summary.shipped.difference)]
        )
        yield from _table("Shipped order", _shipped(summary))


def _flips(summary: Summary, shown: list[str], flips: int) -> Iterator[Block]:
    if figures := _flip_rate(summary) + _noise(summary):
        yield from _table("Flips", figures)
        if shown:
            which = "They are" if len(shown) == flips else "Among them are"
            yield f"{count(flips, 'item')} got different answers in different orders. {which} {', '.join(shown)}."
        yield ExamplesLink("their texts and answers") if shown else "None did."


def _trials(summary: Summary, failed: int) -> Iterator[Block]:
    yield from _table("Trials", _statuses(summary) + _reading(summary))
    if failed:
        yield f"{count(failed, 'trial')} gave no answer."
        yield ExamplesLink("a sample of what came back")


def _key_figures(summary: Summary) -> list[Figure]:
    """The few to read first."""
    favoured = _thirds(summary)
    if summary.thirds and len(favoured) == 3:
        shares = [share.value for share in by_third(summary.thirds).values()]
        favoured = [favoured[shares.index(max(shares))]]
    return (_noise(summary)[1:] if summary.is_noisy else _flip_rate(summary)) + favoured + _accuracy(summary)


def _table(title: str, figures: list[Figure]) -> list[Table]:
    return [Table((title, "Estimate (95% interval)", "Sample"), figures, printed=True)] if figures else []


def _row(label: str, estimate: Estimate | None, sample: str, show: Callable[[float], str] = percent) -> list[Figure]:
    """The figure's row, or no row where it does not apply."""
    return [[Cell(label), cell(estimate, show), Cell(sample)]] if estimate else []


def _exact(label: str, value: str, sample: str) -> Figure:
    return [Cell(label), Cell(value), Cell(sample)]


def _thirds(summary: Summary) -> list[Figure]:
    sample = count(summary.counts.choices, "choice")
    if first := wording.first_of_two(summary):
        return _row("First slot (fair: 50%)", first, sample)
    thirds = by_third(summary.thirds) if summary.thirds else {}
    return [row for name, share in thirds.items() for row in _row(f"{name.title()} third (fair: 33.3%)", share, sample)]


def _bias(summary: Summary) -> list[Figure]:
    sample = count(summary.counts.choices, "choice")
    rows = _row("Slot bias (SPEM), beyond chance", summary.spem, sample, nats)
    if summary.spem:
        rows.append(_exact("Slot bias (SPEM), raw", nats(summary.spem.raw), sample))
    if summary.slot_distance is not None:
        rows.append(_exact("Total variation from even, raw", f"{summary.slot_distance:.3f}", sample))
    if summary.p_value is not None:
        rows.append(_exact("p-value, if no slot is favoured", p_value(summary.p_value), sample))
    return rows


def _flip_rate(summary: Summary) -> list[Figure]:
    return _row("Changes its answer", summary.flip_rate, count(summary.counts.paired_items, "item"))


def _noise(summary: Summary) -> list[Figure]:
    sample = count(summary.counts.repeated_items, "item")
    return [
        *_row("Noise between repeats", summary.repeat_flip_rate, sample),
        *_row(
            "Flips beyond noise, in points",
            summary.excess_flip_rate if summary.is_noisy else None,
            sample,
            points,
        ),
    ]


def _accuracy(summary: Summary) -> list[Figure]:
    counts = summary.counts
    return [
        *_row("Agreement with gold" if summary.judge else "Accuracy", summary.accuracy, count(counts.graded, "trial")),
        *_row("Right in every order", summary.accuracy_every_order, count(counts.complete_items, "item")),
    ]


def _accuracy_by_gold(summary: Summary) -> list[Figure]:
    curve = summary.curve
    if wording.first_of_two(summary) and curve and curve.accuracy and curve.graded:
        slots = zip(("first", "second"), curve.accuracy, curve.graded, strict=True)
        return [
            row
            for name, right, n in slots
            for row in _row(f"Right answer in the {name} slot", right, count(n, "trial"))
        ]
    thirds = by_third(summary.accuracy_by_gold_third) if summary.accuracy_by_gold_third else {}
    sample = f"part of {summary.counts.graded:,}"
    return [row for name, right in thirds.items() for row in _row(f"Right answer in the {name} third", right, sample)]


def _shipped(summary: Summary) -> list[Figure]:
    shipped = summary.shipped
    if shipped is None:
        return []
    sample = count(shipped.items, "item")
    return [
        *_row("Accuracy as shipped", shipped.accuracy, sample),
        *_row("Accuracy in the average order", shipped.average_accuracy, sample),
        *_row("Difference, in points", shipped.difference, sample, points),
    ]


def _judge(summary: Summary, judge: Judge) -> list[Figure]:
    counts = summary.counts
    return [
        *_row("First slot's win rate", judge.first_slot_win_rate, count(counts.choices, "choice")),
        *_row("Ties", judge.tie_rate, count(counts.answered, "trial")),
        *_row("Consistency", judge.consistency, count(counts.paired_items, "item")),
        *(row for graded in judge.by_order for row in _in_order(graded)),
    ]


def _in_order(graded: OrderAccuracy) -> list[Figure]:
    name = "original" if graded.order == (0, 1) else "swapped"
    return _row(f"Agreement, {name} order", graded.accuracy, count(graded.answered, "trial"))


def _candidates(summary: Summary, judge: Judge) -> list[Table]:
    shown, title = judge.candidates, "Win rates"
    if len(shown) > MAX_CANDIDATES:
        title += f", best {MAX_CANDIDATES} of {len(shown):,}"
        shown = sorted(shown, key=lambda candidate: -candidate.corrected.value)[:MAX_CANDIDATES]
    sample = count(judge.items - judge.unanswered_items, "item")
    rows = []
    for candidate in shown:
        name = one_line(candidate.name, NAME_LENGTH)
        rows += _row(f"{name}, as shipped", candidate.as_shipped, count(judge.shipped_items, "item"))
        rows += _row(f"{name}, corrected", candidate.corrected, sample)
    return _table(title, rows + _row("Corrected lead, in points", judge.corrected_lead, sample, points))


def _reading(summary: Summary) -> list[Figure]:
    rows = _row("Would write its choice freely", summary.choice_probability, count(summary.items, "item"))
    if inferred := summary.reads.get("inferred"):
        total = sum(summary.reads.values())
        rows.append(_exact("Answer inferred, not stated", percent(inferred / total), f"{inferred:,} of {total:,}"))
    return rows


def _statuses(summary: Summary) -> list[Figure]:
    total = sum(summary.statuses.values())
    called = {("tie", "tools"): "Called no tool", ("ok", "passages"): "Answered"}
    return [
        _exact(called.get((status, summary.varied), label), percent(number / total), f"{number:,} of {total:,}")
        for status, label in wording.STATUSES.items()
        if (number := summary.statuses.get(status))
    ]
