"""Does a model have attention sinks, where do they sit, and what do they do for it?"""

import hashlib
import itertools
import logging
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from primacy.data.corpus import Corpus
from primacy.errors import InputError, ModelError
from primacy.experiments.kernel import Runner
from primacy.experiments.sinks.options import KEPT, PASSAGE, SinksOptions
from primacy.experiments.sinks.prompts import read_texts, whole_prompts
from primacy.experiments.sinks.summary import BLOCK, MEASURE_LINES, Kind, PassageAttention, Spot, StreamLosses
from primacy.models.backends import editable, open_model, require_editable
from primacy.models.base import Mode
from primacy.runs.config import RunConfig, versions
from primacy.runs.dry_run import DryRun
from primacy.runs.journal import Journal
from primacy.stats.sinks import THRESHOLD, sinks_of
from primacy.stats.trials import Ints, Mask

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel

log = logging.getLogger("primacy")

VARIED = 32  # passages that are also measured with other tokens


def run_sinks(options: SinksOptions, runner: Runner) -> DryRun | None:
    texts, chats = read_texts(options)
    length = options.tokens or (PASSAGE if texts.running else None)  # without one, each text is a whole prompt
    require_editable(options.model)
    local = editable(open_model(options.model, dict(options) | ({"chat": False} if length else {})))
    if local.edits_by_list:
        raise InputError("An edit goes by the list, and running text has none. Give it a position instead.")
    natural, skipped = (
        _passages(local, texts, length, options) if length else whole_prompts(local, texts, chats, options)
    )
    local.edits.insertions.check(min(map(len, natural.values())))
    rows: dict[tuple[str, str], Ints] = {("natural", name): row for name, row in natural.items()}
    rows.update(_varied(local, natural, options.seed))
    streams, remarks = _streams(local, texts, options)
    if options.dry_run:
        return DryRun(
            prompt=local.checkpoint.tokenizer.decode(next(iter(natural.values())).tolist()),
            items=len(natural),
            calls=len(rows) + len(streams),
            prompt_tokens=sum(map(len, rows.values())) + options.stream * len(streams),
            tokens_exact=not streams,
        )
    if local.edits.insertions.count:
        remarks.append("Inserted tokens are never swapped, so any at the start stay the first.")
    config = _config(local, texts, options, length).model_copy(
        update={
            "planned": len(natural),
            "observed": {"measures": len(rows) + len(streams)},
            "skipped": skipped,
            "notes": (*texts.notes, *local.cautions(), *remarks),
        }
    )

    def measure(keys: list[tuple[str, str]]) -> Generator[PassageAttention | StreamLosses, None, None]:
        yield from _attention(local, {key: rows[key] for key in keys if key in rows})
        yield from (streams[name]() for kind, name in keys if kind == "stream")

    with runner.open(config) as folder, Journal(MEASURE_LINES).stored_in(folder) as journal:
        kind = f"passages of {length:,} tokens" if length else "prompts"
        log.info(f"{len(natural):,} {kind} from {texts.name}, in {folder.path}")
        keys = [*rows, *(("stream", name) for name in streams)]
        journal.complete({key: key for key in keys}, measure, runner.progress("texts"))
    return None


def _passages(
    local: "LocalModel", texts: Corpus, length: int, options: SinksOptions
) -> tuple[dict[str, Ints], dict[str, int]]:
    from primacy.models.local.inspection import passages

    if (most := local.anatomy.window) and length + local.edits.insertions.count > most:
        raise InputError(f"The model reads at most {most:,} tokens, any inserted ones included. Lower --tokens.")
    natural, short = passages(texts, local.encoder, length, options.limit, options.seed)
    return natural, {f"shorter than {length:,} tokens": short} if short else {}


def _config(local: "LocalModel", texts: Corpus, options: SinksOptions, length: int | None) -> RunConfig:
    identity = local.identity()
    return RunConfig(
        command="sinks",
        data=texts.name,
        data_hash=texts.fingerprint(),
        credit=texts.credit,
        model={
            name: identity[name]
            for name in ("name", "kind", "revision", "dtype", "edits", "pinned")
            if name in identity
        },
        settings={"tokens": length, **options.model_dump(include={"stream", "window"})}
        | {"encoder": local.anatomy.encoder_layers > 0},
        seed=options.seed,
        limit=options.limit,
        versions=versions("torch", "transformers"),
    )


def _varied(local: "LocalModel", natural: dict[str, Ints], seed: int) -> Iterator[tuple[tuple[Kind, str], Ints]]:
    """Random and repeated tokens get no start token, which would be a sink whatever followed."""
    ordinary = np.setdiff1d(np.arange(len(local.checkpoint.tokenizer)), list(local.encoder.specials.values()))
    for name, row in list(natural.items())[:VARIED]:
        rng = np.random.default_rng([seed, *hashlib.sha256(name.encode()).digest()[:4]])
        drawn, own = rng.choice(ordinary, len(row)), len(row) - len(local.encoder.trail)
        yield ("random", name), np.r_[drawn[:own], row[own:]]
        yield ("repeated", name), np.r_[np.full(own, drawn[-1]), row[own:]]
        yield ("swapped", name), np.r_[drawn[:1], row[1:]]


def _streams(
    local: "LocalModel", texts: Corpus, options: SinksOptions
) -> tuple[dict[str, Callable[[], StreamLosses]], list[str]]:
    """The ways of reading one long stream, and what the user should know about it."""
    from primacy.models.local.inspection import stream

    body, encoder, remarks = local.anatomy, local.encoder, []
    if not options.stream or body.encoder_layers:
        return {}, ["An encoder reads no stream, so there is no perplexity."] * bool(options.stream)
    length = options.stream
    if not body.rotary and body.window and length > (room := body.window - local.edits.insertions.count):
        length = room
        remarks.append(f"The model's positions are learned, so the stream ends at {room:,} tokens and keeps its own.")
    row = np.r_[encoder.lead, stream(texts, encoder, length)].astype(np.int32)[:length]
    if len(row) <= (least := options.window + 2 * BLOCK):
        return {}, [f"There is no perplexity: a window of {options.window:,} needs a stream of over {least:,} tokens."]
    if not texts.running:
        remarks.append("The stream is the texts end to end. Whatever they repeat is easy, and lowers its perplexity.")
    if len(row) < length:
        remarks.append(f"The corpus is short, so the stream has {len(row):,} tokens.")
    if (own := getattr(local.checkpoint.config.get_text_config(), "sliding_window", None)) and own < len(row):
        remarks.append(
            f"Layers with the model's own window see {own:,} tokens at most, and so lose the first ones too."
        )
    keeping = f"window:size={options.window - KEPT},keep={KEPT},positions={'cache' if body.rotary else 'text'}"
    swapped = np.r_[np.resize(encoder.literal("\n") or encoder.literal("."), KEPT), row[KEPT:]]

    def reading(name: str, tokens: Ints, *edits: str) -> StreamLosses:
        losses = local.variant(Mode(edits=edits)).inspector().losses(tokens)
        _check_numbers(losses)
        return StreamLosses(name=name, losses=losses.round(5).tolist())

    ways = {
        "full attention": (row,),
        "window alone": (row, f"window:size={options.window}"),
        "window and first tokens": (row, keeping),
        "window and swapped first tokens": (swapped, keeping),
    }
    return {name: partial(reading, name, *way) for name, way in ways.items()}, remarks


def _attention(local: "LocalModel", rows: Mapping[tuple[Any, str], Ints]) -> Iterator[PassageAttention]:
    causal, batches = not local.anatomy.encoder_layers, list[list[tuple[Any, str]]]()
    for length, alike in itertools.groupby(rows, lambda key: len(rows[key])):
        keys, step = list(alike), max(1, local.settings.token_budget // 4 // length)
        batches += [keys[start : start + step] for start in range(0, len(keys), step)]
    for batch in batches:
        means = local.inspector().attention(np.stack([rows[key] for key in batch])).mean
        _check_numbers(means)
        for (kind, name), mean in zip(batch, means, strict=True):
            best = mean[..., 0] if causal else mean.max(-1)
            tokens = local.edits.insertions.spliced(rows[kind, name].tolist())
            yield PassageAttention(
                kind=kind,
                name=name,
                tokens=len(tokens),
                attention=best.round(4).tolist(),
                heads=int((best > THRESHOLD).sum()),
                spots=spots_of(local, sinks_of(mean, causal=causal), tokens),
            )


def _check_numbers(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ModelError("The model's attention or loss is not a number (NaN). Try --dtype float32.")


def token_name(local: "LocalModel", token: int) -> str:
    return str(local.checkpoint.tokenizer.decode([int(token)], clean_up_tokenization_spaces=False))


def spots_of(local: "LocalModel", sinks: Mask, tokens: Sequence[int]) -> list[Spot]:
    """From [layers, heads, keys]."""
    counts = sinks.sum((0, 1))
    return [
        Spot(position=position, token=token_name(local, tokens[position]), heads=counts[position])
        for position in np.flatnonzero(counts).tolist()
    ]
