"""What each edit does to a layer's scores and weights. Every layout calls the same functions."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from primacy.attention import kernel
from primacy.attention.edits import (
    AdaptiveTemperature,
    Dropout,
    Edit,
    Graph,
    Marks,
    PartialRope,
    Scale,
    ScoreEdit,
    Temperature,
    Window,
)
from primacy.attention.families import Anatomy, anatomy, frequencies
from primacy.attention.kernel import HIDDEN, LayerSettings, query_slices, weigh, widened
from primacy.errors import NotApplicableError
from primacy.stats.sinks import THRESHOLD

_SHARPENING = (-0.037, 0.481, -2.3, 4.917, -1.791)  # a polynomial in the entropy (Velickovic et al. 2025)

E = TypeVar("E", bound=ScoreEdit)

MOST_SCORES = 2**22  # written out at once: an edit holds several copies of them


@dataclass(frozen=True, slots=True)
class Site:
    """Which scores these are. Each tensor broadcasts to [prompts, heads, queries, keys]."""

    layer: int
    queries: Tensor  # positions
    keys: Tensor
    marks: Tensor  # [3, prompts, 1, 1, 1]: the list's start and end, and an encoder's last position

    def at(self, place: int | str) -> Tensor | int:
        return place if isinstance(place, int) else self.marks[("list", "after-list", "end").index(place)]


def site_of(layer: int, queries: Tensor, keys: Tensor, marks: Sequence[Marks], lengths: Tensor | int = 0) -> Site:
    """From positions as [prompts, tokens], and marks for each prompt or for all."""
    start, end = torch.tensor(marks, device=queries.device).T
    last = torch.as_tensor(lengths, device=queries.device) - 1
    stacked = torch.stack(torch.broadcast_tensors(start, end, last))
    return Site(layer, queries[:, None, :, None], keys[:, None, None, :], stacked[..., None, None, None])


def check(edits: Sequence[Edit], config: Any) -> None:
    """Refuse what this model cannot take. It needs no weights."""
    body = anatomy(config)
    for edit in edits:
        turns = isinstance(edit, PartialRope) or (isinstance(edit, Window) and edit.positions == "cache")
        if turns and not body.rotary:
            raise NotApplicableError(f"This {edit.name} edit needs rotary positions, which {config.model_type} lacks.")
        if isinstance(edit, Scale) and edit.position == "end" and not body.encoder_layers:
            raise NotApplicableError("position=end is an encoder's end token. For a decoder, give a number.")
        if isinstance(edit, Graph) and body.encoder_layers:
            raise NotApplicableError("A graph's edges run forward, and an encoder reads both ways. Try a window edit.")
        if isinstance(edit, ScoreEdit):
            _chosen(edit, body, lambda: torch.zeros(body.layers, body.heads))


def _chosen(edit: ScoreEdit, body: Anatomy, sinks: Callable[[], Tensor]) -> Tensor:
    """[layers, heads]: where the edit applies."""

    def span(text: str, count: int, noun: str) -> slice:
        first, _, last = text.partition("-")
        if not int(first) <= int(last or first) < count:
            raise NotApplicableError(f"The edit {edit.name} names {noun} {text}, and this model has 0 to {count - 1}.")
        return slice(int(first), int(last or first) + 1)

    layers, heads = (torch.full((body.layers, body.heads), written == "all") for written in (edit.layers, edit.heads))
    if edit.layers == "sink":
        layers[sinks().mean(1) > THRESHOLD] = True
    elif edit.layers != "all":
        for text in edit.layers.split("+"):
            layers[span(text, body.layers, "layers")] = True
    if edit.heads in ("sink", "no-sink"):
        heads = (sinks() > THRESHOLD) == (edit.heads == "sink")
    elif edit.heads != "all":
        for layer, _, text in (part.rpartition(".") for part in edit.heads.split("+")):
            heads[span(layer, body.layers, "layers") if layer else slice(None), span(text, body.heads, "heads")] = True
    return layers & heads


class Editor:
    """Some edits, for one model. `sinks` measures [layers, heads] of attention to the sink, if an edit asks."""

    def __init__(self, edits: Sequence[Edit], model: Any, sinks: Callable[[], Tensor] | None = None) -> None:
        self.edits = tuple(edit for edit in edits if isinstance(edit, ScoreEdit))
        self.anatomy, self._model = anatomy(model.config), model
        self._graphs = {edit: edit.patterns() for edit in self.edits if isinstance(edit, Graph)}
        measured = cache(sinks or _unmeasured)
        chosen = [_chosen(edit, self.anatomy, measured) for edit in self.edits]
        for edit, where in zip(self.edits, chosen, strict=True):
            if not where.any():
                raise NotApplicableError(
                    f"The edit {edit.name} has layers={edit.layers} and heads={edit.heads:.40}, and no head of this "
                    "model is among both. Name others."
                )
        self._by_layer = [
            [(edit, where[layer]) for edit, where in zip(self.edits, chosen, strict=True) if where[layer].any()]
            for layer in range(self.anatomy.layers)
        ]

    def idle(self) -> "Editor":
        return Editor((), self._model)

    def touches(self, layer: int) -> bool:
        return bool(self._by_layer[layer])

    def frequencies(self, layer: int) -> Tensor:
        return frequencies(self._model, layer)

    def edits_at(self, kind: type[E], site: Site) -> Iterator[tuple[E, Tensor]]:
        """This layer's edits of a kind, each with [prompts, heads, queries, 1]: the rows that it applies to."""
        for edit, heads in self._by_layer[site.layer]:
            if isinstance(edit, kind):
                rows = heads.to(site.queries.device)[:, None, None] & (site.queries >= site.at(edit.start))
                yield edit, rows if edit.until is None else rows & (site.queries < site.at(edit.until))

    def hidden(self, site: Site) -> Tensor | None:
        """What the windows and graphs hide."""
        hidden = None
        for edit, rows in self.edits_at(Window, site):
            far = (site.keys <= site.queries - edit.size) | (site.keys >= site.queries + edit.size)
            masked = rows & (far & (site.keys >= edit.keep))
            hidden = masked if hidden is None else hidden | masked
        for graph, rows in self.edits_at(Graph, site):
            layers = self._graphs[graph]
            masked = rows & ~kernel.sees(layers[site.layer % len(layers)], site.queries, site.keys)
            hidden = masked if hidden is None else hidden | masked
        return hidden

    def scores(self, scores: Tensor, sees: Tensor, site: Site) -> Tensor:
        """Edit the scores in the order given. A key that the model does not see gets minus infinity.

        An edit hides a key by a finite amount, so a query that is left with no key at all still sees no later one.
        """
        if (hidden := self.hidden(site)) is not None:
            scores = scores.masked_fill(hidden, HIDDEN)
        for edit, rows in self.edits_at(ScoreEdit, site):
            if isinstance(edit, Scale):
                first = site.at(edit.position)
                keys = (site.keys >= first) & (site.keys < first + edit.count)
                scores = scores + (rows & keys) * (math.log(edit.weight) if edit.weight else HIDDEN)
            elif isinstance(edit, Temperature):
                scores = scores / torch.where(rows, self._temperature(edit, site), 1.0)
            elif isinstance(edit, AdaptiveTemperature):
                scores = scores * torch.where(rows, sharpening(_entropy(_seen(scores, sees).softmax(-1))), 1.0)
        return _seen(scores, sees)

    def dropped(self, weights: Tensor, site: Site) -> Tensor:
        for dropout, rows in self.edits_at(Dropout, site):
            kept = _uniform(dropout.seed, site, weights.shape[1]) >= dropout.rate
            weights = torch.where(rows, weights * kept / (1 - dropout.rate), weights)
        return weights

    def _temperature(self, edit: Temperature, site: Site) -> Tensor | float:
        if edit.last is None:
            return edit.value
        along = site.layer / max(self.anatomy.layers - 1, 1)
        share = (site.queries / edit.span).clamp(0, 1) if edit.by == "position" else along
        return edit.value + (edit.last - edit.value) * share


class Editing(NamedTuple):
    """An editor, with the marks of each prompt in a pass."""

    editor: Editor
    marks: Sequence[Marks]

    def of(self, prompt: int) -> "Editing":
        return Editing(self.editor, [self.marks[prompt]])


def sharpening(entropy: Tensor) -> Tensor:
    """What adaptive temperature multiplies a row's scores by."""
    value = torch.zeros_like(entropy)
    for coefficient in _SHARPENING:
        value = value * entropy + coefficient
    return torch.where(entropy > 0.5, value.clamp(min=1), 1.0)


def _entropy(weights: Tensor) -> Tensor:
    return -(weights * weights.clamp(min=1e-30).log()).sum(-1, keepdim=True)


def _seen(scores: Tensor, sees: Tensor) -> Tensor:
    return scores.clamp(min=HIDDEN).masked_fill(~sees, -math.inf)


def _uniform(seed: int, site: Site, heads: int) -> Tensor:
    """Noise that is a hash of the layer, head and positions, so that it is the same however prompts are batched."""
    mixed = torch.tensor(seed, device=site.keys.device)
    for part in (site.layer, torch.arange(heads, device=mixed.device)[:, None, None], site.queries, site.keys):
        mixed = (mixed + part + 0x9E3779B9) & 0xFFFFFFFF
        for _ in range(2):
            mixed = ((mixed ^ (mixed >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
        mixed = mixed ^ (mixed >> 16)
    return mixed / 2**32


def _unmeasured() -> Tensor:
    raise NotApplicableError("Finding the layers and heads with sinks needs the model's tokenizer.")


# Attention with its weights written out, as edits and recorders need. Callers give it a few queries at a time.


class Keys(NamedTuple):
    """[prompts, key heads, keys, width]; a first axis of 1 serves every prompt without a copy."""

    key: Tensor
    value: Tensor


def pieces(query: Tensor, keys: int) -> list[slice]:
    return query_slices(query, keys, MOST_SCORES)


def attend_densely(
    query: Tensor,
    parts: Sequence[Keys],
    sees: Tensor,
    bias: Tensor | None,
    site: Site,
    settings: LayerSettings,
    editor: Editor,
) -> tuple[Tensor, Tensor]:
    """The output, and the weights [prompts, heads, queries, keys] over the parts' keys laid end to end.

    The parts must be `widened`, which a caller does once for all its pieces.
    """
    query = widened(query)
    scores = settings.scaled(_products(query, [part.key for part in parts], site, editor))
    scores = editor.scores(scores if bias is None else scores + bias, sees, site)
    weights = editor.dropped(weigh(scores, query, settings), site)
    shares = weights.to(query.dtype).split([part.key.shape[2] for part in parts], dim=-1)
    outputs = [_times(share, part.value) for share, part in zip(shares, parts, strict=True)]
    return sum(outputs[1:], outputs[0]), weights


def _products(query: Tensor, keys: list[Tensor], site: Site, editor: Editor) -> Tensor:
    """Queries times keys. They arrive rotated, so an edit of rotary positions turns them back."""
    partial = list(editor.edits_at(PartialRope, site))
    rolling = [(edit, rows) for edit, rows in editor.edits_at(Window, site) if edit.positions == "cache" and edit.keep]
    if not partial and not rolling:
        return _dot(query, keys)
    angles = editor.frequencies(site.layer).to(query.device, torch.float32)
    pair = torch.arange(query.shape[-1], device=query.device)
    pair = torch.where(pair < 2 * len(angles), pair % len(angles), -1)  # GPT-NeoX rotates only part of a head
    still = torch.zeros_like(query, dtype=torch.bool)
    for edit, rows in partial:
        still = still | (rows & (pair >= int(edit.share * len(angles) + 1e-9)))
    scores = _dot(query * ~still, keys)
    for window, rows in rolling:  # a query in a full cache is only its length away from the first token
        excess = (site.queries - (window.keep + window.size - 1)).clamp(min=0)
        near = _dot(_turned(query, -excess, angles) * ~still, keys)
        scores = torch.where(rows & (site.keys < window.keep), near, scores)
    if not partial:
        return scores
    places = site.keys.mT.split([key.shape[2] for key in keys], dim=2)
    bare = [_turned(key, -at[: len(key)], angles) for key, at in zip(keys, places, strict=True)]
    return scores + _dot(_turned(query, -site.queries, angles) * still, bare)


def _turned(vectors: Tensor, positions: Tensor, angles: Tensor) -> Tensor:
    """Rotate as RoPE would at `positions`. A pair is a number and the one half the rotary width after it."""
    turn, half = positions.float() * angles, len(angles)
    cos, sin = turn.cos().to(vectors.dtype), turn.sin().to(vectors.dtype)
    first, second, rest = vectors[..., :half], vectors[..., half : 2 * half], vectors[..., 2 * half :]
    return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], dim=-1)


def _dot(query: Tensor, keys: list[Tensor]) -> Tensor:
    products = [_times(query, key.mT) for key in keys]
    return products[0] if len(products) == 1 else torch.cat(products, dim=-1)


def _times(rows: Tensor, shared: Tensor) -> Tensor:
    """A product in which several heads share each of `shared`'s."""
    grouped = rows.unflatten(1, (shared.shape[1], -1))
    if len(shared) == 1:
        return torch.einsum("bgfqi,gio->bgfqo", grouped, shared[0]).flatten(1, 2)
    return torch.einsum("bgfqi,bgio->bgfqo", grouped, shared).flatten(1, 2)
