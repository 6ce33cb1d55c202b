"""Sigmoid attention a block of queries at a time. The backward pass computes the weights again, so none is stored."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

MOST_SCORES = {"cpu": 2**20}  # held at once, by kind of device
MOST_SCORES_ELSEWHERE = 2**26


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
    step = max(MOST_SCORES.get(query.device.type, MOST_SCORES_ELSEWHERE) // (heads * keys), 1)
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
