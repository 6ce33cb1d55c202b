"""Attention over one part of the keys, and the exact merger of such parts.

A part's output and the log of its softmax denominator are all that the merger needs, so keys that many queries
share can be attended to where they lie, without a copy for each query.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from primacy.attention import masks
from primacy.graphs.patterns import Pattern

MOST_SCORES = 2**24  # written out at once
HIDDEN = -1e30  # finite, so that a query that sees nothing in one part gets no weight there instead of NaN


@dataclass(frozen=True, slots=True, kw_only=True)
class Variant:
    """How a twin's layer departs from softmax attention."""

    sigmoid: float | None = None  # a key's weight is the sigmoid of its score plus this,
    normalised: bool = True  # and a row's weights are then divided by their sum
    key: Tensor | None = None  # [heads, width]: a learned key, whose value is zero
    gate: Tensor | None = None  # [prompts, tokens, heads]: multiplies each head's output
    graph: Pattern | None = None  # a query sees only its sources


SOFTMAX = Variant()


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    """How one layer turns queries and keys into weights."""

    scale: float
    window: int | None = None  # a query sees keys fewer than this many positions back
    softcap: float | None = None
    sinks: Tensor | None = None  # [heads]: learned logits that take weight and add no value
    relative: bool = False  # the layer adds T5's bias by distance
    variant: Variant = SOFTMAX

    @property
    def are_plain(self) -> bool:
        """Whether a stock kernel gives these weights."""
        return self.softcap is None and self.variant.sigmoid is None and self.variant.key is None

    def sees(self, queries: Tensor, keys: Tensor) -> Tensor | None:
        """What the layer's window and graph leave of the keys at these positions. None where it has neither."""
        near = None if self.window is None else keys > queries - self.window
        if self.variant.graph is None:
            return near
        linked = masks.sees(self.variant.graph, queries, keys)
        return linked if near is None else linked & near


class Part(NamedTuple):
    """Both are in float32 at least."""

    output: Tensor  # [..., queries, width]
    log_mass: Tensor  # [..., queries]


def widened(tensor: Tensor) -> Tensor:
    """In float32 at least. Half precision would round a product of queries and keys, which stock kernels do not."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def query_slices(query: Tensor, keys: int, most: int) -> list[slice]:
    """Cut [prompts, heads, queries, width] along its queries, so that a piece has at most so many scores."""
    step = max(1, most // (query.shape[0] * query.shape[1] * keys))
    return [slice(start, start + step) for start in range(0, query.shape[2], step)]


def attend_part(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, terms: Terms) -> Part:
    """Attend with [batch, heads, length, width] tensors and a bias that has a row for each query."""
    query, key, value = map(widened, (query, key, value))
    bias = None if bias is None else bias.to(query.dtype)
    if query.device.type == "cpu" and terms.are_plain and key.shape[-1] == value.shape[-1]:
        # The kernel behind scaled_dot_product_attention, which unlike that function returns the denominator.
        fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return Part(*fused(query, key, value, attn_mask=bias, scale=terms.scale))
    parts = [
        _attend_rows(query[:, :, rows], key, value, None if bias is None else bias[:, :, rows], terms)
        for rows in query_slices(query, key.shape[2], MOST_SCORES)
    ]
    return Part(*(torch.cat(some, 2) for some in zip(*parts, strict=True)))


def _attend_rows(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, terms: Terms) -> Part:
    scores = query @ key.mT * terms.scale
    if terms.softcap is not None:
        scores = torch.tanh(scores / terms.softcap) * terms.softcap
    if bias is not None:
        scores = scores + bias
    scores = _log_weights(scores, terms)
    return Part(scores.softmax(-1) @ value, scores.logsumexp(-1))


def merge(first: Part, second: Part) -> Part:
    share = torch.sigmoid(second.log_mass - first.log_mass).unsqueeze(-1).to(first.output.dtype)
    return Part(torch.lerp(first.output, second.output, share), torch.logaddexp(first.log_mass, second.log_mass))


def finish(part: Part, query: Tensor, terms: Terms) -> Tensor:
    """The output of a [tokens, heads, width] part that holds every key."""
    if not terms.variant.normalised:
        share = part.log_mass.exp()
    elif terms.variant.key is not None:
        share = torch.sigmoid(part.log_mass - (widened(query) * terms.variant.key).sum(-1) * terms.scale)
    elif terms.sinks is not None:
        share = torch.sigmoid(part.log_mass - terms.sinks)
    else:
        return part.output
    return part.output * share.unsqueeze(-1).to(part.output.dtype)


def weigh(scores: Tensor, query: Tensor, terms: Terms) -> Tensor:
    """Weights from [prompts, heads, queries, keys] of scores, which are minus infinity for a key that is not seen."""
    scores = _log_weights(scores, terms)
    if not terms.variant.normalised:
        return scores.exp()
    if terms.variant.key is None:
        return scores.softmax(-1)
    idle = (query * terms.variant.key[:, None]).sum(-1, keepdim=True) * terms.scale
    return torch.cat([idle.to(scores.dtype), scores], -1).softmax(-1)[..., 1:]


def _log_weights(scores: Tensor, terms: Terms) -> Tensor:
    """Sigmoid attention is a softmax over log-sigmoids, times its denominator. So its parts merge as any others do."""
    offset = terms.variant.sigmoid
    return scores if offset is None else nn.functional.logsigmoid(scores + offset)
