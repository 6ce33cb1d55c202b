"""Attention over one part of the keys, and the exact merger of such parts.

A part's output and the log of its softmax denominator are all that the merger needs, so keys that many queries
share can be attended to where they lie, without a copy for each query.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

HIDDEN = -1e30  # finite, so that a query that sees nothing in one part gets no weight there instead of NaN


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    """How one layer turns queries and keys into weights."""

    scale: float
    window: int | None = None  # a query sees keys fewer than this many positions back
    softcap: float | None = None
    sinks: Tensor | None = None  # [heads]: learned logits that take weight and add no value
    relative: bool = False  # the layer adds T5's bias by distance


class Part(NamedTuple):
    output: Tensor  # [..., queries, width]
    log_mass: Tensor  # [..., queries], in float32 at least


def attend_part(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, terms: Terms) -> Part:
    """Attend with [batch, heads, length, width] tensors and a bias that broadcasts to the scores."""
    on_cpu = query.device.type == "cpu" and query.dtype in (torch.float32, torch.float64)
    exact = torch.promote_types(query.dtype, torch.float32)
    bias = None if bias is None else bias.to(exact)
    if on_cpu and terms.softcap is None and key.shape[-1] == value.shape[-1]:
        # The kernel behind scaled_dot_product_attention, which unlike that function returns the denominator.
        fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return Part(*fused(query, key, value, attn_mask=bias, scale=terms.scale))
    scores = (query @ key.mT).to(exact) * terms.scale
    if terms.softcap is not None:
        scores = torch.tanh(scores / terms.softcap) * terms.softcap
    if bias is not None:
        scores = scores + bias
    return Part(scores.softmax(-1).to(value.dtype) @ value, scores.logsumexp(-1))


def merge(one: Part, other: Part) -> Part:
    share = torch.sigmoid(other.log_mass - one.log_mass).unsqueeze(-1).to(one.output.dtype)
    return Part(torch.lerp(one.output, other.output, share), torch.logaddexp(one.log_mass, other.log_mass))


def finish(part: Part, terms: Terms) -> Tensor:
    """The output of a [tokens, heads, width] part that holds every key."""
    if terms.sinks is None:
        return part.output
    return part.output * torch.sigmoid(part.log_mass - terms.sinks).unsqueeze(-1).to(part.output.dtype)
