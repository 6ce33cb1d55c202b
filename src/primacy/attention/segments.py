"""Layouts for T5: prompts laid end to end without padding, each seeing only itself."""

import itertools
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from primacy.attention.editor import Editing, Keys, attend_densely, pieces, site_of
from primacy.attention.kernel import HIDDEN, LayerSettings, widened
from primacy.attention.tree import ListShape, Node, TokenTree, TreePass, encoder_view, relative_bias


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, settings: LayerSettings) -> Tensor:
    query, key, value = (tensor.transpose(0, 1).unsqueeze(0) for tensor in (query, key, value))
    bias = None if bias is None else bias.to(query)
    return nn.functional.scaled_dot_product_attention(query, key, value, bias, scale=settings.scale)[0].transpose(0, 1)


def _attend_edited(
    tensors: Sequence[Tensor],
    bias: Tensor | None,
    settings: LayerSettings,
    layer: int,
    positions: Tensor,
    editing: Editing,
) -> Tensor:
    """One prompt's queries, at the given positions, on its keys and values."""
    query, key, value = (widened(tensor).transpose(0, 1).unsqueeze(0) for tensor in tensors)
    keys, outputs = torch.arange(key.shape[2], device=key.device)[None], []
    for rows in pieces(query, key.shape[2]):
        site = site_of(layer, positions[None, rows].to(key.device), keys, editing.marks, key.shape[2])
        added, sees = None if bias is None else bias[:, :, rows].to(key.device), site.keys >= 0
        output, _ = attend_densely(query[:, :, rows], [Keys(key, value)], sees, added, site, settings, editing.editor)
        outputs.append(output)
    return torch.cat(outputs, 2)[0].transpose(0, 1)


class EncoderPass:
    """One pass of the encoder over prompts of the given lengths."""

    def __init__(
        self,
        lengths: Sequence[int],
        shapes: Sequence[ListShape | None],
        tables: dict[nn.Module, Tensor],
        editing: Editing | None,
    ) -> None:
        self._lengths, self._shapes, self._editing, self._layer = list(lengths), shapes, editing, 0
        self._tables = tables  # the longest bias yet of each layer that has one: a shorter prompt's is its corner
        self._biases: list[Tensor] = []

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, settings: LayerSettings) -> Tensor:
        if module.has_relative_attention_bias:
            longest = max(self._lengths)
            if module not in self._tables or self._tables[module].shape[-1] < longest:
                self._tables[module] = relative_bias(module, longest)
            self._biases = list(map(partial(_bias, self._tables[module]), self._lengths, self._shapes))
        prompts = zip(*(tensor.split(self._lengths) for tensor in (query, key, value)), self._biases, strict=True)
        layer, self._layer = self._layer, self._layer + 1
        if (editing := self._editing) and editing.editor.touches(layer):
            return torch.cat(
                [
                    _attend_edited((q, k, v), bias, settings, layer, torch.arange(len(q)), editing.of(number))
                    for number, (q, k, v, bias) in enumerate(prompts)
                ]
            )
        return torch.cat([_attend(q, k, v, bias, settings) for q, k, v, bias in prompts])


def _bias(table: Tensor, length: int, shape: ListShape | None) -> Tensor:
    if shape is None:
        return table[..., :length, :length]
    offset, sees = (tensor.to(table.device) for tensor in encoder_view(shape, length))
    return table[:, :, (-offset).clamp(min=0), offset.clamp(min=0)].masked_fill(~sees, HIDDEN).contiguous()


class EncoderMemory:
    """Each decoder layer's keys and values for the encoded prompts, one prompt a branch."""

    def __init__(self, lengths: Sequence[int], editing: Editing | None) -> None:
        self.lengths, self.editing = list(lengths), editing
        self.layers: dict[nn.Module, list[tuple[Tensor, Tensor]]] = {}


class DecoderPass:
    """One pass of the decoder: a tree for its own tokens, and the memory for cross-attention."""

    def __init__(self, tree: TokenTree, nodes: Sequence[Node], memory: EncoderMemory) -> None:
        self._step, self._memory = TreePass(tree, nodes), memory
        self._runs = [(branch, len(list(run))) for branch, run in itertools.groupby(node.branch for node in nodes)]

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, settings: LayerSettings) -> Tensor:
        if module.is_causal:
            return self._step.attend(module, query, key, value, settings)
        if module not in self._memory.layers:  # only the first pass is given the encoder's states
            lengths = self._memory.lengths
            self._memory.layers[module] = list(zip(key.split(lengths), value.split(lengths), strict=True))
        prompts = self._memory.layers[module]
        counts = [count for _, count in self._runs]
        queries = zip(self._runs, query.split(counts), strict=True)
        if editing := self._memory.editing:
            layer = editing.editor.anatomy.encoder_layers + int(module.layer_idx)  # type: ignore[arg-type]
            if editing.editor.touches(layer):
                outputs = []
                for ((branch, _), rows), steps in zip(queries, self._step.positions.split(counts), strict=True):
                    after = self._memory.lengths[branch] + steps  # the answer's tokens count on from the prompt's
                    outputs.append(
                        _attend_edited((rows, *prompts[branch]), None, settings, layer, after, editing.of(branch))
                    )
                return torch.cat(outputs)
        return torch.cat([_attend(rows, *prompts[branch], None, settings) for (branch, _), rows in queries])
