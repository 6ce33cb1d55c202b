"""A model's attention sinks, as a page."""

import json
from collections.abc import Iterator
from functools import partial

from primacy.experiments.kernel import Rows
from primacy.experiments.sinks.summary import BLOCK, SinksSummary, Spot
from primacy.render.blocks import Cell, Chart, Page, Section, Table, cell, quoted, skipped_notes
from primacy.render.charts import Axis, heads_chart, lines_chart
from primacy.render.text import count, percent
from primacy.runs.config import RunConfig
from primacy.runs.folder import RunFolder
from primacy.stats.sinks import LEAST_SINK_RATE

SHOWN_PROMPTS, PRINTED_PROMPTS = 200, 20
_KINDS = {
    "natural": "natural text",
    "random": "random tokens",
    "repeated": "one repeated token",
    "swapped": "a random first token",
}


def page_of(folder: RunFolder, summary: SinksSummary) -> Page:
    config = folder.config()
    rate, where = summary.sink_rate, "some one position" if summary.encoder else "the first token"
    none = "No sink" if summary.encoder else "No sink at the start"
    verdict = "A sink" if rate.low >= LEAST_SINK_RATE else none if rate.high < LEAST_SINK_RATE else "Perhaps a sink"
    queries = "all queries" if summary.encoder else "the queries from that position on"
    return Page(
        config=config,
        kind="attention sinks",
        size=count(len(summary.by_prompt), "whole prompt")
        if summary.by_prompt
        else f"{count(summary.texts, 'text')} of {summary.tokens:,} tokens",
        tone="inconclusive",
        headline=(
            f"{verdict}: {percent(rate.value)} of heads (95% interval {cell(rate).detail}) give {where} over "
            f"{summary.threshold:.0%} of their attention.{_elsewhere(summary)}"
        ),
        next_steps=[("Test whether it matters", "A sink need not cause a position bias. primacy explain tests that.")],
        warnings=summary.warnings,
        notes=[*skipped_notes(summary.skipped), *summary.notes],
        sections=list(_sections(config, summary)),
        method=[
            (
                "Sink rate",
                f"A head's attention to a position is averaged over {queries}. "
                f"The rate is the share of texts, layers and heads for which it is over {summary.threshold} at {where} "
                "(Gu et al. 2025).",
            ),
            ("Intervals", "All are 95% intervals. They treat the texts as the sample, or a stream's blocks."),
        ],
    )


def rows_of(folder: RunFolder, summary: SinksSummary) -> Rows:
    """There are no trials, so a row is a head."""
    for layer, heads in enumerate(summary.attention):
        yield from ({"layer": layer, "head": head, "attention": weight} for head, weight in enumerate(heads))


def _elsewhere(summary: SinksSummary) -> str:
    """Hiding the first token often only hands its sink to the next."""
    later = list(enumerate(summary.by_position))[1:]
    if summary.encoder or not later:
        return ""
    position, rate = max(later, key=lambda pair: pair[1].value)
    return f" There is a sink at position {position}, for {quoted(rate)} of heads." * (rate.value >= LEAST_SINK_RATE)


def _sections(config: RunConfig, summary: SinksSummary) -> Iterator[Section]:
    if summary.by_prompt:
        yield _prompts(summary)
    target = "the position that it favours in each text" if summary.encoder else "the first token"
    yield Section(
        "Which heads?", [Chart(partial(heads_chart, summary.attention), f"Each head's mean attention to {target}.")]
    )
    by_position = partial(lines_chart, {"rate": list(enumerate(summary.by_position))}, "Position", Axis("Sink rate"))
    caption = "The sink rate at each position, with its 95% interval."
    if not summary.encoder:
        caption += " The last positions have too few queries, and are left out."
    caption += " It ends with the shortest prompt." * bool(summary.by_prompt)
    holders = [
        [Cell(json.dumps(holder.token, ensure_ascii=False)), cell(holder.sink_rate)] for holder in summary.by_token
    ]
    yield Section(
        "Where do the sinks sit?",
        [Chart(by_position, caption), *([Table(("Token that holds a sink", "Sink rate"), holders)] if holders else [])],
    )
    kinds = [[Cell(_KINDS[rate.kind]), Cell(f"{rate.texts:,}"), cell(rate.sink_rate)] for rate in summary.by_kind]
    yield Section(
        "Is it the position or the token?",
        [
            "A sink that outlives one repeated token comes from the position alone. The random and the repeated "
            "tokens have no start token before them.",
            Table(("Input", "Texts", "Sink rate"), kinds, printed=True),
        ],
    )
    if summary.stream:
        yield _stream(config, summary)


def _prompts(summary: SinksSummary) -> Section:
    heads, shown = sum(map(len, summary.attention)), summary.by_prompt[:SHOWN_PROMPTS]

    def spot(found: Spot) -> str:
        return f"{json.dumps(found.token, ensure_ascii=False)} at {found.position:,} ({percent(found.heads / heads)})"

    rows = [
        [
            Cell(prompt.id, "" if prompt.counted else "too short to count"),
            Cell(f"{prompt.tokens:,}"),
            Cell(percent(prompt.sink_rate)),
            Cell(", ".join(map(spot, prompt.spots)) or "none"),
        ]
        for prompt in shown
    ]
    text = "A prompt goes by its id, or its row from 0. A sink's share is of all the heads, and has no interval."
    text += f" These are the first {len(shown)}; summary.json has all." * (len(shown) < len(summary.by_prompt))
    table = Table(("Prompt", "Tokens", "Sink rate", "Strongest sinks"), rows, printed=len(shown) <= PRINTED_PROMPTS)
    return Section("What does each prompt show?", [text, table])


def _stream(config: RunConfig, summary: SinksSummary) -> Section:
    curves = {
        stream.name: [(BLOCK * block, value) for block, value in enumerate(stream.by_block, 1)]
        for stream in summary.stream
    }
    rows = [
        [Cell(stream.name), cell(stream.perplexity, "{:,.1f}".format), cell(stream.ratio, "{:,.2f}".format)]
        for stream in summary.stream
    ]
    text = (
        f"Each query sees {config.settings['window']:,} tokens: the latest alone, or the first four and the latest, "
        "with rotary positions counted within the cache (Xiao et al. 2024). Swapped first tokens are line breaks. "
        f"The figures are of the {summary.stream[0].tokens:,} tokens past the first window."
    )
    if len(summary.stream) > 2:
        alone, kept = (quoted(stream.ratio, "{:,.2f}".format) for stream in summary.stream[1:3])
        text += f" A window alone multiplies the perplexity by {alone}, and one that keeps the first tokens by {kept}."
    draw = partial(lines_chart, curves, "Tokens read", Axis("Perplexity", "~s", log=True))
    return Section(
        "Does a long stream need the first tokens?",
        [
            text,
            Chart(draw, f"Perplexity in blocks of {BLOCK} tokens."),
            Table(("Attention", "Perplexity", "Times full"), rows, printed=True),
        ],
    )
