"""Keys and values for many prompts that share a start.

The shared start is the *trunk*, stored once. Each prompt has a *branch*: its remaining tokens, then a tree of the
continuations being scored. A token sees the trunk and its own ancestors, and nothing of any other branch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from primacy.attention.kernel import HIDDEN, Part, Terms, attend_part, finish, merge

GROUP_ABOVE = 192  # in a smaller step, padding every branch to the longest costs less than grouping them by length


class Node(NamedTuple):
    branch: int
    cell: int  # its index within the branch
    position: int
    reach: int  # it sees every cell before this one,
    extra: tuple[int, ...]  # and these


@dataclass(frozen=True)
class Trunk:
    tokens: tuple[int, ...] = ()
    layers: Sequence[Tensor] = ()  # each [2, key heads, tokens, width]: keys, then values

    def cut(self, length: int) -> "Trunk":
        return Trunk(self.tokens[:length], [layer[:, :, :length] for layer in self.layers])


class Forest:
    def __init__(self, trunk: Trunk, branches: int) -> None:
        self.trunk = trunk
        self.positions: list[list[int]] = [[] for _ in range(branches)]
        self._layers: list[Tensor] = []  # each [2, branches, cells, key heads, width]

    def grow(self, branch: int, parent: Node | None) -> Node:
        """Add a token after `parent`, or at the branch's start."""
        cell = len(self.positions[branch])
        if parent is None:
            node = Node(branch, cell, len(self.trunk.tokens), cell + 1, ())
        elif parent.reach == cell:
            node = Node(branch, cell, parent.position + 1, cell + 1, ())
        else:
            node = Node(branch, cell, parent.position + 1, parent.reach, (*parent.extra, cell))
        self.positions[branch].append(node.position)
        return node

    def store(self, layer: int, branch: Tensor, cell: Tensor, key: Tensor, value: Tensor, cells: int) -> Tensor:
        """Keep one layer's new keys and values, and return all that it has."""
        if layer == len(self._layers):
            self._layers.append(key.new_zeros(2, len(self.positions), 0, *key.shape[1:]))
        held = self._layers[layer]
        if held.shape[2] < cells:
            wanted = max(map(len, self.positions)) + 24  # room for a usual search, so that this is seldom repeated
            held = self._layers[layer] = nn.functional.pad(held, (0, 0, 0, 0, 0, wanted - held.shape[2]))
        held[0, branch, cell], held[1, branch, cell] = key, value
        return held

    def as_trunk(self, tokens: tuple[int, ...]) -> Trunk:
        """The trunk and its one straight branch, as the trunk for `tokens`."""
        grown = [layer[:, 0, : len(self.positions[0])].transpose(1, 2) for layer in self._layers]
        if not self.trunk.tokens:
            return Trunk(tokens, [layer.contiguous() for layer in grown])
        return Trunk(tokens, [torch.cat(pair, dim=2) for pair in zip(self.trunk.layers, grown, strict=True)])


class _Group:
    """Some branches' new tokens, padded into one batch."""

    def __init__(self, forest: Forest, nodes: Sequence[Node], members: dict[int, list[int]]) -> None:
        queries = max(map(len, members.values()))
        self.cells = max(nodes[rows[-1]].cell for rows in members.values()) + 1
        # Padding repeats a branch's last token; its output is dropped.
        rows = np.array([rows + rows[-1:] * (queries - len(rows)) for rows in members.values()])
        real = np.arange(queries) < np.array([len(rows) for rows in members.values()])[:, None]
        padded = [nodes[row] for row in rows.flat]
        sees = np.arange(self.cells) < np.array([node.reach for node in padded])[:, None]
        for row, node in enumerate(padded):
            if node.extra:
                sees[row, node.extra] = True
        key_positions = np.zeros((len(members), 1, self.cells), dtype=np.int64)
        for row, branch in enumerate(members):
            known = forest.positions[branch][: self.cells]
            key_positions[row, 0, : len(known)] = known
        query_positions = np.array([node.position for node in padded]).reshape(*rows.shape, 1)
        self.distance = torch.from_numpy(query_positions - key_positions)  # [branches, queries, cells]
        self.sees = torch.from_numpy(sees).view_as(self.distance)
        self.branches, self.rows = torch.tensor(list(members)), torch.from_numpy(rows)
        self.kept, self.tokens = torch.from_numpy(np.flatnonzero(real)), torch.from_numpy(rows[real])
        self._biases: dict[tuple[object, ...], Tensor] = {}

    def attend(self, module: nn.Module, query: Tensor, held: Tensor, terms: Terms) -> Part:
        key, value = held[:, :, : self.cells].index_select(1, self.branches.to(held.device)).transpose(2, 3)
        fold = query.shape[1] // key.shape[1]
        # Query heads that share a key head become further queries of it: [branches, key heads, queries * fold, width]
        folded = query[self.rows].unflatten(2, (-1, fold)).transpose(1, 2).flatten(2, 3)
        part = attend_part(folded, key, value, self._bias(module, terms, fold, query.device), terms)
        unfolded = (piece.unflatten(2, (-1, fold)).transpose(1, 2).flatten(2, 3).flatten(0, 1) for piece in part)
        return Part(*(piece[self.kept] for piece in unfolded))

    def _bias(self, module: nn.Module, terms: Terms, fold: int, device: torch.device) -> Tensor:
        kind = (terms.window, fold)
        owns_table = terms.relative and getattr(module, "has_relative_attention_bias", False)
        if kind not in self._biases or owns_table:  # T5's later layers reuse the first one's table
            sees = self.sees if terms.window is None else self.sees & (self.distance < terms.window)
            bias = torch.where(sees, 0.0, HIDDEN).unsqueeze(1).to(device)
            if owns_table:
                depth = int(self.distance.max()) + 1
                by_distance = relative_bias(module, depth)[0, :, -1].flip(-1).to(device)  # [heads, distance]
                bias = bias + by_distance[:, self.distance.clamp(min=0)].transpose(0, 1)
            self._biases[kind] = bias.repeat_interleave(fold, dim=2)
        return self._biases[kind].to(device)


def relative_bias(module: nn.Module, length: int) -> Tensor:
    """T5's learned bias for a sequence: [1, heads, length, length]."""
    bias: Tensor = module.compute_bias(length, length)  # type: ignore[operator]
    return bias.float().contiguous()


class Step:
    """The layout of one forward pass, which adds `nodes` to a forest."""

    def __init__(self, forest: Forest, nodes: Sequence[Node]) -> None:
        self._forest, self._layer = forest, 0
        self._branch, self._cell, self.positions = torch.tensor([node[:3] for node in nodes]).unbind(1)
        self._cells = int(self._cell.max()) + 1
        members: dict[int, list[int]] = {}
        for row, node in enumerate(nodes):
            members.setdefault(node.branch, []).append(row)
        by_size: dict[int, dict[int, list[int]]] = {}
        for branch, rows in members.items():
            by_size.setdefault(len(rows).bit_length() if len(nodes) > GROUP_ABOVE else 0, {})[branch] = rows
        self._groups = [_Group(forest, nodes, group) for group in by_size.values()]
        self._unsort = torch.cat([group.tokens for group in self._groups]).argsort()

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, terms: Terms) -> Tensor:
        layer, self._layer = self._layer, self._layer + 1
        held = self._forest.store(layer, self._branch, self._cell, key, value, self._cells)
        parts = [group.attend(module, query, held, terms) for group in self._groups]
        part = Part(*(torch.cat(pieces)[self._unsort] for pieces in zip(*parts, strict=True)))
        if self._forest.trunk.tokens:
            part = merge(part, self._attend_trunk(query, self._forest.trunk.layers[layer], terms))
        return finish(part, terms)

    def _attend_trunk(self, query: Tensor, trunk: Tensor, terms: Terms) -> Part:
        key, value = trunk.unsqueeze(1)
        fold = query.shape[1] // key.shape[1]
        bias = None
        if terms.window is not None and int(self.positions.max()) >= terms.window:
            distance = self.positions.repeat_interleave(fold)[:, None] - torch.arange(key.shape[2])
            bias = torch.where(distance < terms.window, 0.0, HIDDEN).to(query.device)[None, None]
        folded = query.unflatten(1, (-1, fold)).transpose(0, 1).flatten(1, 2).unsqueeze(0)
        part = attend_part(folded, key, value, bias, terms)
        return Part(*(piece[0].unflatten(1, (-1, fold)).transpose(0, 1).flatten(1, 2) for piece in part))
