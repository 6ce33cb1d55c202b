"""Each slot's share of a summary, as a page."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from primacy.experiments.audit.figures import Summary
from primacy.experiments.kernel import Rows
from primacy.experiments.summaries.summary import Directed, SummariesSummary, directed_runs
from primacy.render.blocks import (
    Block,
    Cell,
    Chart,
    Example,
    Examples,
    Page,
    Section,
    Table,
    cell,
    quoted,
    skipped_notes,
)
from primacy.render.charts import Axis, Series, lines_chart
from primacy.render.text import by_third, count, nats, one_line, p_value, points
from primacy.runs.folder import RunFolder
from primacy.runs.records import Run
from primacy.stats.slots import shares_of

EXAMPLES, EXAMPLE_LENGTH = 3, 400
_THIRDS = ("First third", "Middle", "Last")
_EMBEDDING = {
    "sentences": "Each of a summary's sentences is embedded alone, so their order has no say.",
    "whole": "A summary is embedded whole, as published. That alone favours the article that it mentions first.",
}
_NEXT = "See whether a sentence helps", "--directives all tells the model where to look, on the same lists."
_NAMES = {"primacy": "first", "middle": "middle", "recency": "last"}


def page_of(folder: RunFolder, summary: SummariesSummary) -> Page:
    run, config = folder.run, folder.run.config
    words = config.settings.get("max_words")
    shortened = [("The articles were shortened", f"Each was held to its first {words} words, wherever it stood.")]
    chance = ", which includes any change by chance" * config.may_change
    replies = [record.reply for record in run.records if record.reply and record.showing == 0]
    return Page(
        config=config,
        kind="summaries",
        size=f"{count(summary.items, 'list')} of {config.settings['articles']}, {count(summary.trials, 'trial')}",
        tone=summary.verdict,
        headline=_headline(summary),
        points=[
            (
                "The size",
                f"The summary's match with the first article, less that with the last, is "
                f"{quoted(summary.score_gap, '{:+z.4f}'.format)} in BERTScore F1. Shares "
                "tell which way a summary leans, however faintly.",
            ),
            (
                "Flips",
                f"The best-covered article differs between two orders {quoted(summary.flip_rate)} of the time{chance}.",
            ),
            *shortened * bool(words),
        ],
        warnings=summary.warnings,
        notes=[*skipped_notes(summary.skipped), *summary.notes],
        next_steps=[_NEXT] * (summary.verdict == "biased" and not summary.directives),
        examples=[
            Examples("What it wrote", [Example(one_line(reply, EXAMPLE_LENGTH)) for reply in replies[:EXAMPLES]])
        ],
        sections=list(_sections(run, summary)),
        method=[
            (
                "Shares",
                "Each article gets its BERTScore F1 against the summary (Zhang et al. 2020). Its share is its excess "
                "over the list's median, out of all the excess. An empty summary is left out. "
                + _EMBEDDING[str(config.settings["embed"])],
            ),
            (
                "Verdict",
                "The thirds, SPEM and the test are an audit's, with shares in the place of choices. An effect is named "
                "when the test rejects at 5% and a third takes over 40% (Guo and Vosoughi 2025).",
            ),
            ("Intervals", "All are 95% intervals. They treat the lists as the sample."),
        ],
    )


def rows_of(folder: RunFolder, summary: object) -> Rows:
    """A row is one article in one summarised list."""
    runs = {"plain": folder.run, **directed_runs(folder)}
    for prompt, run, record in ((name, arm, record) for name, arm in runs.items() for record in arm.records):
        shares = shares_of(np.array(record.scores)).tolist() if record.scores else None
        for slot, option in enumerate(record.order):
            yield {
                "prompt": prompt,
                "item": record.item,
                "showing": record.showing,
                "slot": slot + 1,
                "article": run.items[record.item].options[option],
                "score": record.scores[option] if record.scores else None,
                "share": shares[option] if shares else None,
                "status": record.status,
                "reply": record.reply,
            }


def _headline(summary: Summary) -> str:
    if summary.thirds is None or summary.p_value is None:
        return "The run is inconclusive: the model wrote no summary that could be scored."
    if summary.doubts:
        reasons = ", and ".join(doubt.reason for doubt in summary.doubts)
        return f"The run is inconclusive, as {reasons}. {summary.doubts[0].remedy}"
    favoured = " and ".join(_NAMES[effect] for effect in summary.effects)
    opening = {
        "biased": f"The summaries favour the {favoured} articles" if favoured else "The summaries favour some slots",
        "no_bias_found": "No position bias was found in the summaries",
        "inconclusive": "The run is inconclusive on whether the summaries favour a slot",
    }[summary.verdict]
    first, middle, last = map(quoted, by_third(summary.thirds).values())
    return f"{opening}: the list's first third gets {first}, its middle {middle} and its last {last}."


def _sections(run: Run, summary: SummariesSummary) -> Iterator[Section]:
    if summary.curve and summary.scores and summary.p_value is not None:
        shares, slots = summary.curve.shares, range(1, summary.curve.options + 1)
        series: Series = {"share": list(zip(slots, shares, strict=True)), "fair": [(n, 1 / len(slots)) for n in slots]}
        raw = [
            [Cell(str(n)), cell(a), cell(b, "{:.4f}".format)]
            for n, a, b in zip(slots, shares, summary.scores, strict=True)
        ]
        yield Section(
            "Which slots are covered?",
            [
                Chart(partial(lines_chart, series, "Slot", Axis("Share of the summary")), "With 95% intervals."),
                f"The test of “no slot is favoured” gives p {p_value(summary.p_value)}.",
                Table(("Slot", "Share", "BERTScore F1"), raw),
            ],
        )
    rows = [_row("plain", summary), *(_row(arm.name, arm) for arm in summary.directives)]
    parts: list[Block] = [Table(("Prompt", *_THIRDS, "Slot bias (SPEM)"), rows, printed=True)]
    if changed := [(arm.name, by_third(arm.change)) for arm in summary.directives if arm.change]:
        rows = [[Cell(name), *(cell(third, points) for third in change.values())] for name, change in changed]
        parts += [Table(("Change, in points", *_THIRDS), rows)]
    for arm in summary.directives:
        parts += [f"{arm.name}: {warning}" for warning in arm.warnings]
        parts += [f"{arm.name} is inconclusive, as {doubt.reason}. {doubt.remedy}" for doubt in arm.doubts]
    yield Section("Does a directive help?" if summary.directives else "How large is the effect?", parts)


def _row(name: str, found: Summary | Directed) -> list[Cell]:
    thirds = map(cell, by_third(found.thirds).values()) if found.thirds else [Cell("")] * 3
    return [Cell(name, ", ".join(found.effects) or found.verdict.replace("_", " ")), *thirds, cell(found.spem, nats)]
