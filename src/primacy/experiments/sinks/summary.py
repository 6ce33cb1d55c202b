"""What `primacy sinks` stores in `measures.jsonl`, and the figures computed from that."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import Field, TypeAdapter

from primacy.errors import InputError
from primacy.runs.config import FORMAT, RunConfig
from primacy.runs.folder import MEASURES, RunFolder
from primacy.runs.journal import JournalFormat
from primacy.stats.intervals import Estimate, Frozen, estimate
from primacy.stats.paired import item_mean, plain_mean
from primacy.stats.sinks import FEWEST_QUERIES, THRESHOLD, watched

Kind = Literal["natural", "random", "repeated", "swapped"]
BLOCK = 64  # tokens of a stream that count as one observation
MOST_TOKENS, MOST_SPOTS = 8, 3  # named in the summary, and for each prompt


class Spot(Frozen):
    """A position that is a sink for some heads."""

    position: int
    token: str
    heads: int


class PassageAttention(Frozen):
    kind: Kind
    name: str
    tokens: int
    attention: list[list[float]]  # by layer and head: to the first position, or in an encoder to the head's favourite
    heads: int  # those for which that is a sink
    spots: list[Spot]


class StreamLosses(Frozen):
    kind: Literal["stream"] = "stream"
    name: str
    losses: list[float]  # of each token after the first


class InputSinkRate(Frozen):
    kind: Kind
    texts: int
    sink_rate: Estimate


class Holder(Frozen):
    token: str
    sink_rate: Estimate


class PromptSinks(Frozen):
    """One prompt is no sample, so its figures have no interval."""

    id: str
    tokens: int
    sink_rate: float
    counted: bool  # it is long enough to count in the other figures
    spots: list[Spot]  # those of most heads


class Perplexity(Frozen):
    name: str
    tokens: int  # those past the window, which the figures are of
    perplexity: Estimate
    ratio: Estimate | None  # to that of full attention, paired
    by_block: list[float]  # from the stream's start


class SinksSummary(Frozen):
    format: int = FORMAT
    texts: int
    tokens: int  # of the shortest
    threshold: float = THRESHOLD
    encoder: bool  # then a sink at any position counts; else one at the first
    sink_rate: Estimate
    attention: list[list[float]]  # by layer and head, as in `PassageAttention`
    by_position: list[Estimate]
    by_token: list[Holder]
    by_kind: list[InputSinkRate]
    by_prompt: list[PromptSinks]  # empty where the texts were cut to passages
    stream: list[Perplexity]
    skipped: dict[str, int]
    warnings: list[str]
    notes: list[str]


_MEASURE: TypeAdapter[PassageAttention | StreamLosses] = TypeAdapter(
    Annotated[PassageAttention | StreamLosses, Field(discriminator="kind")]
)
MEASURE_LINES = JournalFormat(
    name=MEASURES, parse=_MEASURE.validate_python, key=lambda measure: (measure.kind, measure.name)
)


def summary_of(folder: RunFolder) -> SinksSummary:
    """The sample's passages come first in the file. Those of a larger one that was run before stay unread."""
    config, measures = folder.config(), MEASURE_LINES.read(folder).values()
    sample = set([measure.name for measure in measures if measure.kind == "natural"][: config.planned])
    if not sample:
        raise InputError(
            f"The run in {folder.path} is unfinished, and has no measurement yet. Run `primacy sinks` again to resume."
        )
    passages = [measure for measure in measures if isinstance(measure, PassageAttention) and measure.name in sample]
    return summarise_sinks(config, passages, [measure for measure in measures if isinstance(measure, StreamLosses)])


def summarise_sinks(
    config: RunConfig, passages: Sequence[PassageAttention], streams: Sequence[StreamLosses]
) -> SinksSummary:
    every = [passage for passage in passages if passage.kind == "natural"]
    whole, encoder = config.settings["tokens"] is None, bool(config.settings["encoder"])
    # In a very short text, even attention would pass for a sink.
    counted = {passage.name for passage in every if not whole or passage.tokens >= FEWEST_QUERIES}
    if not counted:
        raise InputError(
            f"The prompts so far have under {FEWEST_QUERIES} tokens, too few to show a sink. Give longer ones."
        )
    by_kind = {kind: [p for p in passages if p.kind == kind and p.name in counted] for kind in get_args(Kind)}
    natural = by_kind["natural"]
    heads, tokens = np.size(natural[0].attention), min(passage.tokens for passage in natural)

    def rate(counts: Sequence[int] | np.ndarray) -> Estimate:
        return estimate(item_mean(np.minimum(np.asarray(counts) / heads, 1)))

    places, holders = np.zeros((tokens, len(natural)), dtype=np.int32), Counter[str]()
    for number, passage in enumerate(natural):
        for spot in passage.spots:
            places[spot.position : spot.position + 1, number] = spot.heads  # past the shortest text, nowhere
            holders[spot.token] += spot.heads
    rates = [
        InputSinkRate(kind=k, texts=len(some), sink_rate=rate([p.heads for p in some]))
        for k, some in by_kind.items()
        if some
    ]
    # Format 1 counted only the natural passages.
    unfinished = len(every) < (config.planned or 0) or len(passages) + len(streams) < int(
        str(config.observed.get("measures", 0))
    )
    return SinksSummary(
        texts=len(natural),
        tokens=tokens,
        encoder=encoder,
        sink_rate=rates[0].sink_rate,
        attention=np.mean([passage.attention for passage in natural], axis=0).round(4).tolist(),
        by_position=[rate(counts) for counts in places[: watched(tokens, 0, causal=not encoder)]],
        by_token=[
            Holder(token=token, sink_rate=rate([sum(s.heads for s in p.spots if s.token == token) for p in natural]))
            for token, _ in holders.most_common(MOST_TOKENS)
        ],
        by_kind=rates,
        by_prompt=[
            PromptSinks(
                id=passage.name,
                tokens=passage.tokens,
                sink_rate=passage.heads / heads,
                counted=passage.name in counted,
                spots=heapq.nlargest(MOST_SPOTS, passage.spots, key=lambda spot: spot.heads),
            )
            for passage in sorted(every * whole, key=lambda passage: (len(passage.name), passage.name))
        ],
        stream=[_perplexity(stream, streams[0], int(str(config.settings["window"]))) for stream in streams],
        skipped=dict(config.skipped),
        warnings=["The run is unfinished. Run the same command again to resume."] if unfinished else [],
        notes=list(config.notes),
    )


def _perplexity(stream: StreamLosses, full: StreamLosses, window: int) -> Perplexity:
    """Tokens in the first window see the same under every rule, so they are left out."""

    def blocks(losses: list[float]) -> np.ndarray:
        return np.asarray(np.reshape(losses[: len(losses) // BLOCK * BLOCK], (-1, BLOCK)).mean(1))

    def exponential(values: np.ndarray) -> Estimate:
        value, low, high = (math.exp(min(end, 700)) for end in plain_mean(values))
        return Estimate(value=value, low=low, high=high)

    past = blocks(stream.losses[window:])
    return Perplexity(
        name=stream.name,
        tokens=len(past) * BLOCK,
        perplexity=exponential(past),
        ratio=None if stream is full else exponential(past - blocks(full.losses[window:])),
        by_block=np.exp(blocks(stream.losses).clip(max=700)).round(3).tolist(),
    )
