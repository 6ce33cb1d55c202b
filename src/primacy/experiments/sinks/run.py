"""Does a model have attention sinks, where do they sit, and what do they do for it?"""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, overload

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, with_config
from typing_extensions import TypedDict

from primacy.data.corpus import Corpus, read_corpus
from primacy.errors import InputError, ModelError
from primacy.experiments.setup import validated
from primacy.experiments.sinks.result import SinksResult, conclude_sinks, read_measures
from primacy.experiments.sinks.summary import BLOCK, Kind, PassageAttention, Spot, StreamLosses
from primacy.models.backends import inside_of, open_local
from primacy.models.base import Mode
from primacy.runs.config import RunConfig, versions
from primacy.runs.dry_run import DryRun
from primacy.runs.files import appending
from primacy.runs.folder import MEASURES
from primacy.runs.lifecycle import folder_for, open_run
from primacy.runs.progress import no_progress, progress_bar
from primacy.stats.sinks import THRESHOLD, sinks_of
from primacy.stats.trials import Ints, Mask

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel

log = logging.getLogger("primacy")

VARIED = 32  # passages that are also measured with other tokens
KEPT = 4  # first tokens that a stream keeps (Xiao et al. 2024)
MOST_TOKENS, LONGEST_STREAM = 2**14, 2**17


@with_config(ConfigDict(extra="forbid"))
class SinksSettings(TypedDict, total=False):
    text: str | None
    tokens: int
    limit: int | None
    seed: int
    stream: int
    window: int
    out: str | os.PathLike[str] | None
    progress: bool
    edit: str | Sequence[str] | None
    tokenizer: Any
    revision: str | None
    dtype: str | None
    device: str | None
    token_budget: PositiveInt | None
    trust_remote_code: bool | None


class _Plan(BaseModel):
    text: str | None = None
    tokens: Annotated[int, Field(ge=8, le=MOST_TOKENS)] = 64
    limit: PositiveInt | None = None
    seed: NonNegativeInt = 0
    stream: Annotated[int, Field(ge=0, le=LONGEST_STREAM)] = 2048
    window: Annotated[int, Field(ge=2 * KEPT)] = 256
    out: Path | None = None
    progress: bool = True


@overload
def sinks(
    model: Any, corpus: Any = None, *, dry_run: Literal[False] = False, **settings: Unpack[SinksSettings]
) -> SinksResult: ...
@overload
def sinks(model: Any, corpus: Any = None, *, dry_run: Literal[True], **settings: Unpack[SinksSettings]) -> DryRun: ...
def sinks(
    model: Any, corpus: Any = None, *, dry_run: bool = False, **settings: Unpack[SinksSettings]
) -> SinksResult | DryRun:
    """Measure a local model's attention sinks.

    `model` is a Hub id, a folder or a loaded `(model, tokenizer)`. `corpus` is a text file, a table with a text column,
    or a list of texts; by default, a shipped text. The keywords are the flags of `primacy sinks`:

    - `text`, the column; `tokens`, a passage's length; `limit` and `seed`, a sample of the passages
    - `stream`, the tokens over which perplexity is taken, or 0; `window`, how many of them a query sees
    - `edit`, `revision`, `dtype`, `device`, `token_budget`, `trust_remote_code`, `out`, `progress`

    With `dry_run`, nothing is measured or written.
    """
    wanted = validated(_Plan, settings)
    others: Mapping[str, Any] = {name: value for name, value in settings.items() if name not in _Plan.model_fields}
    given: Mapping[str, Any] = validated(SinksSettings, others)
    texts = read_corpus(corpus, wanted.text)
    local = open_local(model, {**given, "chat": False})
    from primacy.models.local.inspection import passages

    if any(edit.needs_list for edit in local.settings.edits):
        raise InputError("An edit goes by the list, and running text has none. Give it a position instead.")
    if (most := local.anatomy.window) and wanted.tokens + local.edits.insertions.count > most:
        raise InputError(f"The model reads at most {most:,} tokens, any inserted ones included. Lower --tokens.")
    natural, short = passages(texts, local.encoder, wanted.tokens, wanted.limit, wanted.seed)
    local.edits.insertions.check(wanted.tokens)
    rows: dict[tuple[Kind, str], Ints] = {("natural", name): row for name, row in natural.items()}
    rows.update(_varied(local, natural, wanted.seed))
    streams, remarks = _streams(local, texts, wanted)
    if dry_run:
        return DryRun(
            prompt=local.checkpoint.tokenizer.decode(next(iter(natural.values())).tolist()),
            items=len(natural),
            calls=len(rows) + len(streams),
            prompt_tokens=sum(map(len, rows.values())) + wanted.stream * len(streams),
            tokens_exact=not streams,
        )
    if local.edits.insertions.count:
        remarks.append("Inserted tokens are never swapped, so any at the start stay the first.")
    config = _config(local, texts, wanted).model_copy(
        update={
            "planned": len(natural),
            "skipped": {f"shorter than {wanted.tokens:,} tokens": short} if short else {},
            "notes": (*texts.notes, *local.cautions(), *remarks),
        }
    )
    folder = folder_for(config, wanted.out)
    with open_run(folder, config, [model, corpus]):
        log.info(f"{len(natural):,} passages of {wanted.tokens:,} tokens from {texts.name}, in {folder.path}")
        stored: dict[tuple[str, str], PassageAttention | StreamLosses] = {
            (one.kind, one.name): one for one in read_measures(folder)
        }
        keys = [*rows, *(("stream", name) for name in streams)]
        done = {key for key in keys if key in stored}
        folder.write_measures(stored.values())  # less a line that a kill cut short
        missing = {key: row for key, row in rows.items() if key not in done}
        progress = partial(progress_bar, unit="texts") if wanted.progress else no_progress
        with appending(folder.path / MEASURES) as append, progress(len(done), len(keys)) as advance:
            for one in _measured(local, missing, {n: s for n, s in streams.items() if ("stream", n) not in done}):
                stored[one.kind, one.name] = one
                append(_line(one))
                advance()
        folder.write_measures([*(stored.pop(key) for key in keys), *stored.values()])
        return conclude_sinks(folder)


def _config(local: "LocalModel", texts: Corpus, wanted: _Plan) -> RunConfig:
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
        settings=wanted.model_dump(include={"tokens", "stream", "window"})
        | {"encoder": local.anatomy.encoder_layers > 0},
        seed=wanted.seed,
        limit=wanted.limit,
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
    local: "LocalModel", texts: Corpus, wanted: _Plan
) -> tuple[dict[str, Callable[[], StreamLosses]], list[str]]:
    """The ways of reading one long stream, and what the user should know about it."""
    from primacy.models.local.inspection import stream

    body, encoder, remarks = local.anatomy, local.encoder, []
    if not wanted.stream or body.encoder_layers:
        return {}, ["An encoder reads no stream, so there is no perplexity."] * bool(wanted.stream)
    length = wanted.stream
    if not body.rotary and body.window and length > (room := body.window - local.edits.insertions.count):
        length = room
        remarks.append(f"The model's positions are learned, so the stream ends at {room:,} tokens and keeps its own.")
    row = np.r_[encoder.lead, stream(texts, encoder, length)].astype(np.int32)[:length]
    if len(row) <= (least := wanted.window + 2 * BLOCK):
        return {}, [f"There is no perplexity: a window of {wanted.window:,} needs a stream of over {least:,} tokens."]
    if len(row) < length:
        remarks.append(f"The corpus is short, so the stream has {len(row):,} tokens.")
    if (own := getattr(local.checkpoint.config.get_text_config(), "sliding_window", None)) and own < len(row):
        remarks.append(
            f"Layers with the model's own window see {own:,} tokens at most, and so lose the first ones too."
        )
    keeping = f"window:size={wanted.window - KEPT},keep={KEPT},positions={'cache' if body.rotary else 'text'}"
    swapped = np.r_[np.resize(encoder.literal("\n") or encoder.literal("."), KEPT), row[KEPT:]]

    def reading(name: str, tokens: Ints, *edits: str) -> StreamLosses:
        losses = inside_of(local.variant(Mode(edits=edits))).losses(tokens)
        _check_numbers(losses)
        return StreamLosses(name=name, losses=losses.round(5).tolist())

    ways = {
        "full attention": (row,),
        "window alone": (row, f"window:size={wanted.window}"),
        "window and first tokens": (row, keeping),
        "window and swapped first tokens": (swapped, keeping),
    }
    return {name: partial(reading, name, *way) for name, way in ways.items()}, remarks


def _measured(
    local: "LocalModel", rows: Mapping[tuple[Any, str], Ints], streams: Mapping[str, Callable[[], StreamLosses]]
) -> Iterator[PassageAttention | StreamLosses]:
    keys, causal = list(rows), not local.anatomy.encoder_layers
    step = max(1, local.settings.token_budget // 4 // len(rows[keys[0]])) if keys else 1
    for batch in (keys[start : start + step] for start in range(0, len(keys), step)):
        means = inside_of(local).attention(np.stack([rows[key] for key in batch])).mean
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
    yield from (read() for read in streams.values())


def _check_numbers(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ModelError("The model's attention or loss is not a number (NaN). Try --dtype float32.")


def _line(measure: PassageAttention | StreamLosses) -> str:
    return measure.model_dump_json() + "\n"


# What the experiments that look inside a model share. Importing this needs no torch.


def token_name(local: "LocalModel", token: int) -> str:
    return str(local.checkpoint.tokenizer.decode([int(token)], clean_up_tokenization_spaces=False))


def spots_of(local: "LocalModel", sinks: Mask, tokens: Sequence[int]) -> list[Spot]:
    """From [layers, heads, keys]."""
    counts = sinks.sum((0, 1))
    return [
        Spot(position=position, token=token_name(local, tokens[position]), heads=counts[position])
        for position in np.flatnonzero(counts).tolist()
    ]
