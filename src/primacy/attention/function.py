"""The one attention function, registered with transformers so that no model file is forked.

The caller passes a `layout` keyword to the model's forward, and it arrives here. The layout knows which token sees
which. On the tuned path it keeps the keys and values too, and the model sees only a flat run of tokens. A twin's
layers pass their `variant`, and need no layout.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from primacy.attention.batch import Batch
from primacy.attention.dense import Keys
from primacy.attention.kernel import SOFTMAX, Terms, Variant
from primacy.attention.precision import is_ill_conditioned
from primacy.attention.whole import attend_whole

NAME = "primacy"

# Keywords that models pass on to attention and that cannot change its result here.
_HARMLESS = frozenset(
    {"cache_position", "output_attentions", "output_hidden_states", "output_router_logits", "position_ids"}
    | {"logits_to_keep", "return_dict", "sliding_window", "use_cache"}
)


class UnsupportedAttentionError(Exception):
    """The model attends in a way that this function does not reproduce."""


class Layout(Protocol):
    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, terms: Terms) -> Tensor:
        """Attend for one layer. All tensors are [tokens, heads, width]; keys and values may have fewer heads."""


def attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    layout: Layout | Batch | None = None,
    variant: Variant | None = None,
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
    if unknown := sorted(name for name, given in others.items() if given is not None and name not in _HARMLESS):
        raise UnsupportedAttentionError(f"its attention takes {', '.join(unknown)}")
    if dropout or (attention_mask is not None and attention_mask.numel()):
        raise UnsupportedAttentionError("it applies a mask or dropout of its own")
    terms = Terms(
        scale=scale,
        window=None if attention_mask is None else attention_mask.shape[-1],
        softcap=softcap,
        sinks=s_aux,
        relative=position_bias is not None,
        variant=variant or SOFTMAX,
    )
    dtype = torch.float64 if is_ill_conditioned(getattr(module, "config", None), query) else query.dtype
    if isinstance(layout, Batch):
        exact = torch.promote_types(dtype, torch.float32)
        output, weights = layout.attend(module, query, Keys(key, value), position_bias, terms, exact)
        return _gated(output.transpose(1, 2).contiguous(), terms.variant), weights
    flat_query, flat_key, flat_value = (part.transpose(1, 2).flatten(0, 1).to(dtype) for part in (query, key, value))
    output = layout.attend(module, flat_query, flat_key, flat_value, terms).to(query.dtype)
    return _gated(output.unflatten(0, (query.shape[0], query.shape[2])), terms.variant), None


def _gated(output: Tensor, variant: Variant) -> Tensor:
    return output if variant.gate is None else output * variant.gate.unsqueeze(-1)


def _window_mask(*, local_size: int | None = None, **_: Any) -> Tensor | None:
    """Stand in for a layer's mask with an empty tensor as wide as its sliding window.

    Some models tell only their mask about the window, so the mask is the one reliable way to learn it.
    """
    return None if local_size is None else torch.empty(0, 0, 0, local_size)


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
