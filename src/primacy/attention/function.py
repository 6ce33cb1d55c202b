"""The one attention function, registered with transformers so that no model file is forked.

The caller passes a `layout` keyword to the model's forward, and it arrives here. The layout knows which token sees
which. On the fast path it keeps the keys and values too, and the model sees only a flat run of tokens. A twin's layers
pass their `variant`, and need no layout.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, AttentionMaskInterface

from primacy.attention import kernel
from primacy.attention.editor import Editor, Keys, Site, attend_densely, pieces, site_of
from primacy.attention.edits import Marks
from primacy.attention.families import is_ill_conditioned
from primacy.attention.kernel import SOFTMAX, LayerSettings, LayerVariant, sigmoid_attention
from primacy.attention.recorder import Recorder, normalised

T = TypeVar("T")

NAME = "primacy"

# Keywords that models pass on to attention and that cannot change its result here.
_HARMLESS = frozenset(
    {"cache_position", "output_attentions", "output_hidden_states", "output_router_logits", "position_ids"}
    | {"logits_to_keep", "return_dict", "sliding_window", "use_cache"}
)


class UnsupportedAttentionError(Exception):
    """The model attends in a way that this function does not reproduce."""


class Layout(Protocol):
    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, settings: LayerSettings) -> Tensor:
        """Attend for one layer. All tensors are [tokens, heads, width]; keys and values may have fewer heads."""


@contextmanager
def using_layouts(model: Any) -> Iterator[None]:
    """Route the model's attention through this function, and put it back afterwards."""
    AttentionInterface.register(NAME, attention)
    AttentionMaskInterface.register(NAME, _window_mask)
    before = model.config._attn_implementation
    model.set_attn_implementation(NAME)
    try:
        if model.config._attn_implementation != NAME:
            raise UnsupportedAttentionError("it does not use transformers' attention interface")
        yield
    finally:
        model.set_attn_implementation(before)


def _window_mask(*, local_size: int | None = None, **_: Any) -> Tensor | None:
    """Stand in for a layer's mask with an empty tensor as wide as its sliding window.

    Some models tell only their mask about the window, so the mask is the one reliable way to learn it.
    """
    return None if local_size is None else torch.empty(0, 0, 0, local_size)


def attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    layout: "Layout | PaddedBatch | None" = None,
    variant: LayerVariant | None = None,
    scaling: float | None = None,
    dropout: float = 0.0,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, Tensor | None]:
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    if layout is None:
        if variant is None or module.config._attn_implementation == NAME:  # type: ignore[union-attr]
            raise UnsupportedAttentionError("it does not pass keywords on to its attention")
        output = attend_whole(query, key, value, attention_mask, scale, variant, others.get("position_ids"))
        return _gated(output.transpose(1, 2), variant), None
    if unknown := sorted(name for name, argument in others.items() if argument is not None and name not in _HARMLESS):
        raise UnsupportedAttentionError(f"its attention takes {', '.join(unknown)}")
    if dropout or (attention_mask is not None and attention_mask.numel()):
        raise UnsupportedAttentionError("it applies a mask or dropout of its own")
    settings = LayerSettings(
        scale=scale,
        window=None if attention_mask is None else attention_mask.shape[-1],
        softcap=softcap,
        sinks=s_aux,
        relative=position_bias is not None,
        variant=variant or SOFTMAX,
    )
    dtype = torch.float64 if is_ill_conditioned(getattr(module, "config", None), query) else query.dtype
    if isinstance(layout, PaddedBatch):
        exact = torch.promote_types(dtype, torch.float32)
        output, weights = layout.attend(module, query, Keys(key, value), position_bias, settings, exact)
        return _gated(output.transpose(1, 2).contiguous(), settings.variant), weights
    flat_query, flat_key, flat_value = (part.transpose(1, 2).flatten(0, 1).to(dtype) for part in (query, key, value))
    output = layout.attend(module, flat_query, flat_key, flat_value, settings).to(query.dtype)
    return _gated(output.unflatten(0, (query.shape[0], query.shape[2])), settings.variant), None


def _gated(output: Tensor, variant: LayerVariant) -> Tensor:
    return output if variant.gate is None else output * variant.gate.unsqueeze(-1)


def attend_whole(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sees: Tensor | None,
    scale: float,
    variant: LayerVariant,
    places: Any = None,
) -> Tensor:
    """A twin's attention over whole rows, under transformers' own mask: for training, and for the reference path.

    Tensors are [prompts, heads, tokens, width]. Without `sees`, attention is causal. The gate is the caller's.
    A graph needs `places`, the queries' positions. The cached keys' lead up to them.
    """
    if query.is_cpu and torch.is_autocast_enabled("cpu"):  # in bfloat16 a CPU's backward pass takes thrice as long
        with torch.autocast("cpu", enabled=False):
            return attend_whole(query.float(), key.float(), value.float(), sees, scale, variant, places)
    queries, fold = query.shape[2], query.shape[1] // key.shape[1]
    query, key = query.to(value.dtype), key.to(value.dtype)  # under autocast, rotating leaves them in float32
    if sees is None and 1 < queries < key.shape[2]:  # the rest of a static cache is empty
        key, value = key[:, :, :queries], value[:, :, :queries]
    if sees is not None and sees.is_floating_point():
        sees = sees == 0
    if variant.graph is not None:
        index = torch.arange(queries - key.shape[2], queries, device=query.device)  # from the first query
        keys = torch.cat([places[:, :1] + index[:-queries], places], dim=1)
        linked = kernel.sees(variant.graph, places[:, None, :, None], keys[:, None, None])
        sees = linked & (index <= index[-queries:, None] if sees is None else sees)
    if fold > 1:
        key, value = (part.repeat_interleave(fold, dim=1) for part in (key, value))
    if variant.sigmoid is not None:
        if not variant.normalised:
            return sigmoid_attention(query * scale, key, value, sees, variant.sigmoid)
        # A value of one sums the row's weights.
        output = sigmoid_attention(query * scale, key, nn.functional.pad(value, (0, 1), value=1), sees, variant.sigmoid)
        return output[..., :-1] / output[..., -1:].clamp(min=1e-18)
    if variant.softpick:
        causal_mask = torch.ones(queries, key.shape[2], dtype=torch.bool, device=query.device)
        bias = torch.where(causal_mask.tril(key.shape[2] - queries) if sees is None else sees, 0, kernel.HIDDEN)
        settings = LayerSettings(scale=scale, variant=variant)
        return kernel.attend_part(
            query, key, value, bias.expand(1, 1, -1, -1) if sees is None else bias, settings
        ).output.to(value.dtype)
    causal = sees is None and queries > 1
    if variant.key is not None:  # it goes first, with a spare query to keep the causal mask square
        key = torch.cat([variant.key[:, None].to(key.dtype).expand(len(key), -1, -1, -1), key], 2)
        query, value = (nn.functional.pad(part, (0, 0, 1, 0)) for part in (query, value))
        sees = None if sees is None else nn.functional.pad(sees, (1, 0, 1, 0), value=True)
    output = nn.functional.scaled_dot_product_attention(query, key, value, sees, is_causal=causal, scale=scale)
    return output if variant.key is None else output[:, :, 1:]


@dataclass(frozen=True, kw_only=True)
class PaddedBatch:
    """The layout of an ordinary forward pass, with transformers' own cache."""

    editor: Editor
    marks: Marks
    real: Tensor  # [prompts, tokens so far]: those that are no padding
    read: Tensor | None = None  # the same for the encoder's tokens, in T5's decoder
    recorder: Recorder | None = None
    returns_weights: bool = False
    callers_tokens: Tensor | None = None  # [prompts, tokens]: where they lie among inserted ones
    visible: Tensor | None = None  # [prompts, tokens]: the only keys, in a chunked twin's inner layers

    def attend(
        self,
        module: nn.Module,
        query: Tensor,
        keys: Keys,
        bias: Tensor | None,
        settings: LayerSettings,
        exact: torch.dtype,
    ) -> tuple[Tensor, Tensor | None]:
        """Tensors are [prompts, heads, tokens, width]. Weights that are written out are computed in `exact`."""
        causal, layer = bool(module.is_causal), int(module.layer_idx)  # type: ignore[arg-type]
        visibility = _Visibility(self, query, keys.key.shape[2], causal, settings)
        editor, recorder = self.editor, self.recorder
        if self.read is not None and causal:  # T5's attention to its own answer is neither edited nor recorded
            editor, recorder = editor.idle(), None
        elif self.read is not None:
            layer += editor.anatomy.encoder_layers
        looked_into = editor.touches(layer) or recorder or self.returns_weights
        if not looked_into and settings.fit_stock_kernel and settings.sinks is None:
            return _fused(query, keys, visibility, bias, settings), None

        if recorder:
            recorder.see(layer, query, keys.key)
        # Made once: small pieces kept between ever larger scores would stop their memory from being used again.
        outputs, matrix, total = query.new_empty(*query.shape[:3], keys.value.shape[3]), [], keys.key.shape[2]
        wide = Keys(*(part.to(exact) for part in keys))

        def attend_rows(rows: slice) -> tuple[Tensor, Tensor, Site, Tensor]:
            sees, columns = visibility.sees(rows), torch.arange(total, device=query.device)
            if causal:  # leave out the keys that none of these queries sees, which makes a window cheap
                hidden = editor.hidden(visibility.site(layer, rows, columns))
                columns = columns[(sees if hidden is None else sees & ~hidden).flatten(0, 2).any(0)]
            seen = wide if len(columns) == total else Keys(*(part[:, :, columns] for part in wide))
            site, added = (
                visibility.site(layer, rows, columns),
                None if bias is None else bias[:, :, rows][..., columns],
            )
            asked = query[:, :, rows].to(exact)
            return *attend_densely(asked, [seen], sees[..., columns], added, site, settings, editor), site, columns

        slices = pieces(query, total)
        for rows in slices:
            output, weights, site, columns = _recomputed(attend_rows, rows) if len(slices) > 1 else attend_rows(rows)
            outputs[:, :, rows] = output
            if recorder:
                shares = normalised(weights) if settings.sinks is None else weights  # learned sinks have the rest
                recorder.add(layer, shares, site.queries[0, 0, :, 0], columns, total, causal=causal)
            if self.returns_weights:
                matrix.append(weights.new_zeros(*weights.shape[:3], total).index_copy(3, columns, weights))
        return outputs, torch.cat(matrix, 2).to(query.dtype) if matrix else None


class _Visibility:
    """Who sees whom in one layer. The model's own masks go by index; edits go by position, which skips padding."""

    def __init__(self, batch: PaddedBatch, query: Tensor, keys: int, causal: bool, settings: LayerSettings) -> None:
        real = batch.real.to(query.device)
        across = batch.read is not None and not causal
        read = batch.read.to(query.device) if batch.read is not None and across else real
        self.causal, self._window, self._marks = causal, settings.window, batch.marks
        self._graph, self._visible = settings.variant.graph, batch.visible
        self._lengths, self._real = read.sum(1), read[:, None, None, -keys:]  # a sliding cache holds only the last
        self._queries = real.cumsum(1)[:, -query.shape[2] :] - 1 + self._lengths[:, None] * across
        self._keys = read.cumsum(1)[:, -keys:] - 1
        self._key_index = torch.arange(keys, device=query.device)
        self._query_index = self._key_index[-query.shape[2] :, None]

    @property
    def needs_mask(self) -> bool:
        queries, keys = self._queries.shape[1], self._keys.shape[1]
        if self._graph is not None or self._visible is not None:
            return True
        return not self._real.all() or keys > (self._window or keys) or (self.causal and 1 < queries < keys)

    def sees(self, rows: slice) -> Tensor:
        """[prompts, 1, queries, keys]. A padding token sees itself, so that no row is empty."""
        if not self.causal:
            return self._real
        query, key = self._query_index[rows], self._key_index
        keys = self._real if self._visible is None else self._visible[:, None, None]
        if self._graph is not None:
            keys = keys & kernel.sees(self._graph, self._queries[:, None, rows, None], self._keys[:, None, None])
        sees = (key <= query) & (keys | ((key == query) & ~self._real))
        return sees if self._window is None else sees & (key > query - self._window)

    def site(self, layer: int, rows: slice, columns: Tensor) -> Site:
        return site_of(layer, self._queries[:, rows], self._keys[:, columns], [self._marks], self._lengths)


def _fused(query: Tensor, keys: Keys, visibility: _Visibility, bias: Tensor | None, settings: LayerSettings) -> Tensor:
    """A layer that nothing looks into goes to the stock kernel."""
    key, value = (part.repeat_interleave(query.shape[1] // part.shape[1], dim=1) for part in keys)
    attend = partial(nn.functional.scaled_dot_product_attention, key=key, value=value, scale=settings.scale)
    if not visibility.needs_mask and bias is None:
        return attend(query, is_causal=visibility.causal and query.shape[2] > 1)

    def attend_rows(rows: slice) -> Tensor:
        mask = (
            visibility.sees(rows) if bias is None else torch.where(visibility.sees(rows), bias[:, :, rows], -torch.inf)
        )
        return attend(query[:, :, rows], attn_mask=mask)

    slices = pieces(query[:, :1] if bias is None else query, key.shape[2])  # heads share a mask, but not a bias
    return (
        torch.cat([_recomputed(attend_rows, rows) for rows in slices], 2) if len(slices) > 1 else attend_rows(slices[0])
    )


def _recomputed(attend_rows: Callable[[slice], T], rows: slice) -> T:
    """A backward pass computes a piece's scores again, since keeping every piece's would keep the whole matrix."""
    result: T = checkpoint(attend_rows, rows, use_reentrant=False) if torch.is_grad_enabled() else attend_rows(rows)
    return result
