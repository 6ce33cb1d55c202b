"""Attention over one part of the keys, the exact merger of such parts, and sigmoid attention.

A part's output and the log of its softmax denominator are all that the merger needs, so keys that many queries share
can be attended to where they lie, without a copy for each query.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from primacy.graphs.patterns import Pattern, StoredPattern

KEPT = 4096  # positions: a shorter mask is made once, and stays on its device

MOST_SCORES = 2**24  # written out at once
HIDDEN = -1e30  # finite, so that a query that sees nothing in one part gets no weight there instead of NaN

SIGMOID_SCORES = {"cpu": 2**20}  # held at once, by kind of device
SIGMOID_SCORES_ELSEWHERE = 2**26


@dataclass(frozen=True, slots=True, kw_only=True)
class LayerVariant:
    """How a twin's layer departs from softmax attention."""

    sigmoid: float | None = None  # a key's weight is the sigmoid of its score plus this,
    normalised: bool = True  # and a row's weights are then divided by their sum
    softpick: bool = False  # a key's weight is relu(e^s - 1) over its row's sum of |e^s - 1| (Zuhri et al. 2025)
    key: Tensor | None = None  # [heads, width]: a learned key, whose value is zero
    gate: Tensor | None = None  # [prompts, tokens, heads]: multiplies each head's output
    graph: Pattern | None = None  # a query sees only its sources


SOFTMAX = LayerVariant()


@dataclass(frozen=True, slots=True, kw_only=True)
class LayerSettings:
    """How one layer turns queries and keys into weights."""

    scale: float
    window: int | None = None  # a query sees keys fewer than this many positions back
    softcap: float | None = None
    sinks: Tensor | None = None  # [heads]: learned logits that take weight and add no value
    relative: bool = False  # the layer adds T5's bias by distance
    variant: LayerVariant = SOFTMAX

    @property
    def fit_stock_kernel(self) -> bool:
        """Whether a stock kernel gives these weights."""
        variant = self.variant
        return self.softcap is None and variant.sigmoid is None and variant.key is None and not variant.softpick

    def scaled(self, products: Tensor) -> Tensor:
        """Scores from the products of queries and keys."""
        scores = products * self.scale
        return scores if self.softcap is None else torch.tanh(scores / self.softcap) * self.softcap

    def sees(self, queries: Tensor, keys: Tensor) -> Tensor | None:
        """What the layer's window and graph leave of the keys at these positions. None where it has neither."""
        near = None if self.window is None else keys > queries - self.window
        if self.variant.graph is None:
            return near
        linked = sees(self.variant.graph, queries, keys)
        return linked if near is None else linked & near


def sees(pattern: Pattern, queries: Tensor, keys: Tensor) -> Tensor:
    """A graph as an attention mask, for positions that broadcast together. Padding, at -1, counts as the first."""
    queries, keys = queries.clamp(min=0), keys.clamp(min=0)
    width = int(max(queries.max(), keys.max())) + 1
    if width <= KEPT:
        rounded = -(-width // 128) * 128  # so that a growing reply does not make a new one at each token
        size = max(width, min(rounded, pattern.nodes)) if isinstance(pattern, StoredPattern) else rounded
        return _whole(pattern, size, queries.device)[queries, keys]
    distinct, row = queries.unique(return_inverse=True)
    return torch.from_numpy(pattern.rows(distinct.cpu().numpy(), width)).to(queries.device)[row, keys]


@lru_cache(maxsize=16)
def _whole(pattern: Pattern, nodes: int, device: torch.device) -> Tensor:
    return torch.from_numpy(pattern.rows(np.arange(nodes), nodes)).to(device)


class Part(NamedTuple):
    """Attention over one part of the keys, in float32 at least."""

    output: Tensor  # [..., queries, width]
    log_mass: Tensor  # [..., queries]


def widened(tensor: Tensor) -> Tensor:
    """In float32 at least. Half precision would round a product of queries and keys, which stock kernels do not."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def query_slices(query: Tensor, keys: int, most: int) -> list[slice]:
    """Cut [prompts, heads, queries, width] along its queries, so that a piece has at most so many scores."""
    step = max(1, most // (query.shape[0] * query.shape[1] * keys))
    return [slice(start, start + step) for start in range(0, query.shape[2], step)]


def attend_part(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, settings: LayerSettings) -> Part:
    """Attend with [batch, heads, length, width] tensors and a bias that has a row for each query."""
    query, key, value = map(widened, (query, key, value))
    bias = None if bias is None else bias.to(query.dtype)
    if query.device.type == "cpu" and settings.fit_stock_kernel and key.shape[-1] == value.shape[-1]:
        # The kernel behind scaled_dot_product_attention, which unlike that function returns the denominator.
        fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return Part(*fused(query, key, value, attn_mask=bias, scale=settings.scale))
    parts = [
        _attend_rows(query[:, :, rows], key, value, None if bias is None else bias[:, :, rows], settings)
        for rows in query_slices(query, key.shape[2], MOST_SCORES)
    ]
    return Part(*(torch.cat(pieces, 2) for pieces in zip(*parts, strict=True)))


def _attend_rows(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, settings: LayerSettings) -> Part:
    scores = settings.scaled(query @ key.mT)
    if bias is not None:
        scores = scores + bias
    logs = _log_weights(scores, settings)
    return Part(_picked(logs.softmax(-1), scores, settings) @ value, logs.logsumexp(-1))


def merge(first: Part, second: Part) -> Part:
    share = torch.sigmoid(second.log_mass - first.log_mass).unsqueeze(-1).to(first.output.dtype)
    return Part(torch.lerp(first.output, second.output, share), torch.logaddexp(first.log_mass, second.log_mass))


def finish(part: Part, query: Tensor, settings: LayerSettings) -> Tensor:
    """The output of a [tokens, heads, width] part that holds every key."""
    if not settings.variant.normalised:
        share = part.log_mass.exp()
    elif settings.variant.key is not None:
        share = torch.sigmoid(part.log_mass - (widened(query) * settings.variant.key).sum(-1) * settings.scale)
    elif settings.sinks is not None:
        share = torch.sigmoid(part.log_mass - settings.sinks)
    else:
        return part.output
    return part.output * share.unsqueeze(-1).to(part.output.dtype)


def weigh(scores: Tensor, query: Tensor, settings: LayerSettings) -> Tensor:
    """Weights from [prompts, heads, queries, keys] of scores, which are minus infinity for a key that is not seen."""
    logs = _log_weights(scores, settings)
    if not settings.variant.normalised:
        return logs.exp()
    if settings.variant.key is not None:
        idle = (query * settings.variant.key[:, None]).sum(-1, keepdim=True) * settings.scale
    elif settings.sinks is not None:
        idle = settings.sinks[:, None, None].expand_as(logs[..., :1])
    else:
        return _picked(logs.softmax(-1), scores, settings)
    return torch.cat([idle.to(logs.dtype), logs], -1).softmax(-1)[..., 1:]


def _log_weights(scores: Tensor, settings: LayerSettings) -> Tensor:
    """Sigmoid attention is a softmax over log-sigmoids, times its denominator, and softpick one over log|e^s - 1|.

    So their parts merge as any others do.
    """
    if settings.variant.softpick:
        logs = scores.relu() + (-torch.expm1(-scores.abs())).clamp(min=1e-30).log()
        return torch.where(scores > HIDDEN / 2, logs, scores)
    offset = settings.variant.sigmoid
    return scores if offset is None else nn.functional.logsigmoid(scores + offset)


def _picked(weights: Tensor, scores: Tensor, settings: LayerSettings) -> Tensor:
    """Under softpick, a key whose score is negative takes its share and gives no value."""
    return weights * (scores > 0) if settings.variant.softpick else weights


# Sigmoid attention a block of queries at a time. The backward pass computes the weights again, so none is stored.


def sigmoid_attention(query: Tensor, key: Tensor, value: Tensor, sees: Tensor | None, offset: float) -> Tensor:
    """Tensors are [prompts, heads, tokens, width], the queries already scaled. Without `sees`, attention is causal."""
    if sees is not None:
        sees = sees.expand(*query.shape[:3], key.shape[2]).flatten(0, 1)
    flat = (part.flatten(0, 1) for part in (query, key, value))
    output: Tensor = _Blockwise.apply(*flat, sees, offset)  # type: ignore[no-untyped-call]
    return output.view(*query.shape[:3], -1)


def _blocks(query: Tensor, key: Tensor, sees: Tensor | None, offset: float) -> Iterator[tuple[slice, slice, Tensor]]:
    """Some queries, the keys up to the last of them, and their weights."""
    (heads, queries, _), keys = query.shape, key.shape[1]
    step = max(SIGMOID_SCORES.get(query.device.type, SIGMOID_SCORES_ELSEWHERE) // (heads * keys), 1)
    for start in range(0, queries, step):
        end = min(start + step, queries)
        rows, columns = slice(start, end), slice(end + keys - queries if sees is None else keys)
        if sees is None:
            bias = query.new_full((end - start, columns.stop), -math.inf).triu_(start + keys - queries + 1) + offset
        else:
            bias = torch.where(sees[:, rows], offset, -math.inf).to(query.dtype)
        yield rows, columns, torch.baddbmm(bias, query[:, rows], key[:, columns].mT).sigmoid_()


class _Blockwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, query: Tensor, key: Tensor, value: Tensor, sees: Tensor | None, offset: float) -> Tensor:
        context.save_for_backward(query, key, value, sees)
        context.offset = offset
        return torch.cat([weights @ value[:, columns] for _, columns, weights in _blocks(query, key, sees, offset)], 1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, by_output: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, sees = context.saved_tensors
        exact = torch.promote_types(query.dtype, torch.float32)
        by_query, by_key, by_value = [], torch.zeros_like(key, dtype=exact), torch.zeros_like(value, dtype=exact)
        for rows, columns, weights in _blocks(query, key, sees, context.offset):
            by_value[:, columns] += weights.mT @ by_output[:, rows]
            by_scores = torch.ops.aten.sigmoid_backward(by_output[:, rows] @ value[:, columns].mT, weights)
            by_query.append(by_scores @ key[:, columns])
            by_key[:, columns] += by_scores.mT @ query[:, rows]
        return torch.cat(by_query, 1), by_key.to(key.dtype), by_value.to(value.dtype), None, None
