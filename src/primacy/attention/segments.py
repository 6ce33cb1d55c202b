"""Layouts for T5: prompts laid end to end without padding, each seeing only itself."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from primacy.attention.forest import Forest, Node, Step, relative_bias
from primacy.attention.kernel import HIDDEN, Terms
from primacy.attention.lists import ListShape, encoder_view


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, terms: Terms) -> Tensor:
    query, key, value = (tensor.transpose(0, 1).unsqueeze(0) for tensor in (query, key, value))
    bias = None if bias is None else bias.to(query)
    return nn.functional.scaled_dot_product_attention(query, key, value, bias, scale=terms.scale)[0].transpose(0, 1)


class Encoding:
    """One pass of the encoder over prompts of the given lengths."""

    def __init__(
        self, lengths: Sequence[int], shapes: Sequence[ListShape | None], tables: dict[nn.Module, Tensor]
    ) -> None:
        self._lengths, self._shapes = list(lengths), shapes
        self._tables = tables  # the longest bias yet of each layer that has one: a shorter prompt's is its corner
        self._biases: list[Tensor] = []

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, terms: Terms) -> Tensor:
        if module.has_relative_attention_bias:
            longest = max(self._lengths)
            if module not in self._tables or self._tables[module].shape[-1] < longest:
                self._tables[module] = relative_bias(module, longest)
            self._biases = [_bias(self._tables[module], *one) for one in zip(self._lengths, self._shapes, strict=True)]
        prompts = zip(*(tensor.split(self._lengths) for tensor in (query, key, value)), self._biases, strict=True)
        return torch.cat([_attend(q, k, v, bias, terms) for q, k, v, bias in prompts])


def _bias(table: Tensor, length: int, shape: ListShape | None) -> Tensor:
    if shape is None:
        return table[..., :length, :length]
    offset, sees = (one.to(table.device) for one in encoder_view(shape, length))
    return table[:, :, (-offset).clamp(min=0), offset.clamp(min=0)].masked_fill(~sees, HIDDEN).contiguous()


class Memory:
    """Each decoder layer's keys and values for the encoded prompts, one prompt a branch."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = list(lengths)
        self.layers: dict[nn.Module, list[tuple[Tensor, Tensor]]] = {}


class Decoding:
    """One pass of the decoder: a forest for its own tokens, and the memory for cross-attention."""

    def __init__(self, forest: Forest, nodes: Sequence[Node], memory: Memory) -> None:
        self._step, self._memory = Step(forest, nodes), memory
        self._runs = [(branch, len(list(run))) for branch, run in itertools.groupby(node.branch for node in nodes)]

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, terms: Terms) -> Tensor:
        if module.is_causal:
            return self._step.attend(module, query, key, value, terms)
        if module not in self._memory.layers:  # only the first pass is given the encoder's states
            lengths = self._memory.lengths
            self._memory.layers[module] = list(zip(key.split(lengths), value.split(lengths), strict=True))
        prompts = self._memory.layers[module]
        queries = zip(self._runs, query.split([count for _, count in self._runs]), strict=True)
        return torch.cat([_attend(rows, *prompts[branch], None, terms) for (branch, _), rows in queries])
