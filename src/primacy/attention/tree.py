"""Tree attention: keys and values for many prompts that share a prefix.

The prefix is stored once. Each prompt has a *branch*: its remaining tokens, then a tree of the continuations being
scored. A token sees the prefix and its own ancestors, and nothing else. Branches that start alike share those nodes.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from primacy.attention.editor import Editing, Keys, attend_densely, pieces, site_of
from primacy.attention.kernel import HIDDEN, LayerSettings, Part, attend_part, finish, merge, widened
from primacy.tasks.prompt import ListAttention

# Branches are padded in groups whose sizes lie within a factor of two. Below these, padding is the cheaper.
SMALL_QUERIES, SMALL_BRANCH = 16, 64


class Node(NamedTuple):
    branch: int
    row: int  # where the pool keeps it
    position: int
    reach: int  # it sees this many of its branch's first nodes,
    extra: tuple[int, ...]  # and these


@dataclass(frozen=True)
class Prefix:
    tokens: tuple[int, ...] = ()
    layers: Sequence[Tensor] = ()  # each [2, key heads, tokens, width]: keys, then values
    skipped: int = 0  # how far its positions fall short of its tokens, where some of them share one

    def cut(self, length: int) -> "Prefix":
        return Prefix(self.tokens[:length], [layer[:, :, :length] for layer in self.layers], self.skipped)


class KeyValuePool:
    """Room for each layer's keys and values. Trees use it in turn, since fresh memory is slow to touch."""

    def __init__(self) -> None:
        self.layers: list[Tensor] = []  # each [2, rows, key heads, width]

    def store(self, layer: int, start: int, key: Tensor, value: Tensor) -> Tensor:
        """Keep one layer's new keys and values from row `start` on, and return all that it has."""
        end = start + len(key)
        if layer == len(self.layers):
            self.layers.append(key.new_empty(2, 0, *key.shape[1:]))
        held = self.layers[layer]
        if held.shape[1] < end:
            self.layers[layer] = key.new_empty(2, end + end // 2, *key.shape[1:])
            self.layers[layer][:, :start] = held[:, :start]
            held = self.layers[layer]
        held[0, start:end], held[1, start:end] = key, value
        return held


class TokenTree:
    """A prefix, and a branch for each prompt behind it. Nodes must be run in the order in which they were grown."""

    def __init__(self, prefix: Prefix, branches: int, pool: KeyValuePool, editing: Editing | None = None) -> None:
        self.prefix, self.pool, self.editing = prefix, pool, editing
        self.nodes: list[list[Node]] = [[] for _ in range(branches)]
        self._size = 0

    def grow(self, branch: int, parent: Node | None) -> Node:
        """Add a token after `parent`, or at the branch's start."""
        cell = len(self.nodes[branch])
        position = len(self.prefix.tokens) - self.prefix.skipped if parent is None else parent.position + 1
        reach, extra = (parent.reach, (*parent.extra, cell)) if parent and parent.reach != cell else (cell + 1, ())
        self.nodes[branch].append(Node(branch, self._size, position, reach, extra))
        self._size += 1
        return self.nodes[branch][-1]

    def repeat(self, branch: int, node: Node) -> Node:
        """Start a branch as another one starts: it sees that one's node, which is not computed again."""
        self.nodes[branch].append(node)
        return node

    def as_prefix(self, tokens: tuple[int, ...]) -> Prefix:
        """The prefix and its one straight branch, as the prefix for `tokens`."""
        grown = [layer[:, : self._size].transpose(1, 2) for layer in self.pool.layers]
        before = self.prefix.layers or [layer[:, :, :0] for layer in grown]
        return Prefix(tokens, [torch.cat(pair, dim=2) for pair in zip(before, grown, strict=True)])


class TreePass:
    """The layout of one forward pass, which adds `nodes` to a tree."""

    def __init__(self, tree: TokenTree, nodes: Sequence[Node]) -> None:
        self._tree, self._layer = tree, 0
        self._start, self.positions = nodes[0].row, torch.tensor([node.position for node in nodes])
        members: dict[int, list[int]] = {}
        for row, node in enumerate(nodes):
            members.setdefault(node.branch, []).append(row)
        by_size: dict[tuple[int, int], dict[int, list[int]]] = {}
        for branch, rows in members.items():
            size = (len(rows) // SMALL_QUERIES).bit_length(), (_extent(nodes[rows[-1]]) // SMALL_BRANCH).bit_length()
            by_size.setdefault(size, {})[branch] = rows
        self._groups = [_BranchGroup(tree, nodes, group) for group in by_size.values()]
        self._unsort = torch.cat([group.tokens for group in self._groups]).argsort()

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, settings: LayerSettings) -> Tensor:
        layer, self._layer = self._layer, self._layer + 1
        held = self._tree.pool.store(layer, self._start, key, value)
        if self._tree.editing and self._tree.editing.editor.touches(layer):
            outputs = [group.attend_edited(layer, query, held, self._tree, settings) for group in self._groups]
            return torch.cat(outputs)[self._unsort]
        parts = [group.attend(module, query, held, settings) for group in self._groups]
        part = Part(*(torch.cat(tensors)[self._unsort] for tensors in zip(*parts, strict=True)))
        if self._tree.prefix.tokens:
            part = merge(part, self._attend_prefix(query, self._tree.prefix.layers[layer], settings))
        return finish(part, query, settings)

    def _attend_prefix(self, query: Tensor, prefix: Tensor, settings: LayerSettings) -> Part:
        key, value = prefix.unsqueeze(1)
        fold = query.shape[1] // key.shape[1]
        allowed, bias = settings.sees(self.positions[:, None], torch.arange(key.shape[2])), None
        if allowed is not None and not allowed.all():
            bias = torch.where(allowed, 0.0, HIDDEN).repeat_interleave(fold, dim=0).to(query.device)[None, None]
        folded = query.unflatten(1, (-1, fold)).transpose(0, 1).flatten(1, 2).unsqueeze(0)
        part = attend_part(folded, key, value, bias, settings)
        return Part(*(piece[0].unflatten(1, (-1, fold)).transpose(0, 1).flatten(1, 2) for piece in part))


class _BranchGroup:
    """Some branches' new tokens, padded into one batch."""

    def __init__(self, tree: TokenTree, nodes: Sequence[Node], members: dict[int, list[int]]) -> None:
        queries = max(map(len, members.values()))
        cells = max(_extent(nodes[rows[-1]]) for rows in members.values())
        # Padding repeats a branch's last token; its output is dropped.
        rows = np.array([rows + rows[-1:] * (queries - len(rows)) for rows in members.values()])
        real = np.arange(queries) < np.array([len(rows) for rows in members.values()])[:, None]
        padded = [nodes[row] for row in rows.flat]
        sees = np.arange(cells) < np.array([node.reach for node in padded])[:, None]
        for row, node in enumerate(padded):
            if node.extra:
                sees[row, node.extra] = True
        known = [tree.nodes[branch][: _extent(nodes[rows[-1]])] for branch, rows in members.items()]
        known = [ancestry + ancestry[:1] * (cells - len(ancestry)) for ancestry in known]
        self.held = torch.tensor([node.row for ancestry in known for node in ancestry])
        self.sees = torch.from_numpy(sees).view(*rows.shape, cells)  # [branches, queries, cells]
        self.rows, self.branches = torch.from_numpy(rows), list(members)
        self.query_positions = torch.tensor([node.position for node in padded]).view(rows.shape)
        self.key_positions = torch.tensor([[node.position for node in ancestry] for ancestry in known])
        self.kept, self.tokens = torch.from_numpy(np.flatnonzero(real)), torch.from_numpy(rows[real])
        self._biases: dict[tuple[object, ...], Tensor] = {}

    def _keys(self, held: Tensor) -> Keys:
        rows = self.held.to(held.device)
        return Keys(
            *(tensor.index_select(0, rows).unflatten(0, (len(self.rows), -1)).transpose(1, 2) for tensor in held)
        )

    def attend_edited(
        self, layer: int, query: Tensor, held: Tensor, tree: TokenTree, settings: LayerSettings
    ) -> Tensor:
        """An edit sees a whole row of scores, so here the prefix and the branch are attended to together."""
        assert tree.editing is not None
        marks, before = [tree.editing.marks[branch] for branch in self.branches], len(tree.prefix.tokens)
        parts = [Keys(*widened(tree.prefix.layers[layer]).unsqueeze(1))] if before else []
        parts.append(Keys(*map(widened, self._keys(held))))
        key_positions = torch.cat([torch.arange(before).expand(len(marks), -1), self.key_positions], 1).to(query.device)
        query, outputs = query[self.rows].transpose(1, 2), []
        for rows in pieces(query, key_positions.shape[1]):
            site = site_of(layer, self.query_positions[:, rows].to(query.device), key_positions, marks)
            sees = nn.functional.pad(self.sees[:, None, rows], (before, 0), value=True).to(query.device)
            if (allowed := settings.sees(site.queries, site.keys)) is not None:
                sees = sees & allowed
            outputs.append(attend_densely(query[:, :, rows], parts, sees, None, site, settings, tree.editing.editor)[0])
        return torch.cat(outputs, 2).transpose(1, 2).flatten(0, 1)[self.kept]

    def attend(self, module: nn.Module, query: Tensor, held: Tensor, settings: LayerSettings) -> Part:
        key, value = self._keys(held)
        fold = query.shape[1] // key.shape[1]
        # Query heads that share a key head become further queries of it: [branches, key heads, queries * fold, width]
        folded = query[self.rows].unflatten(2, (-1, fold)).transpose(1, 2).flatten(2, 3)
        part = attend_part(folded, key, value, self._bias(module, settings, fold, query.device), settings)
        unfolded = (piece.unflatten(2, (-1, fold)).transpose(1, 2).flatten(2, 3).flatten(0, 1) for piece in part)
        return Part(*(piece[self.kept] for piece in unfolded))

    def _bias(self, module: nn.Module, settings: LayerSettings, fold: int, device: torch.device) -> Tensor:
        kind = (settings.window, settings.variant.graph, fold)
        owns_table = settings.relative and getattr(module, "has_relative_attention_bias", False)
        if kind not in self._biases or owns_table:  # T5's later layers reuse the first one's table
            allowed = settings.sees(self.query_positions[..., None], self.key_positions[:, None])
            sees = self.sees if allowed is None else self.sees & allowed
            bias = torch.where(sees, 0.0, HIDDEN).unsqueeze(1).to(device)
            if owns_table:
                distance = self.query_positions[..., None] - self.key_positions[:, None]
                depth = int(distance.max()) + 1
                by_distance = relative_bias(module, depth)[0, :, -1].flip(-1).to(device)  # [heads, distance]
                bias = bias + by_distance[:, distance.clamp(min=0)].transpose(0, 1)
            self._biases[kind] = bias.repeat_interleave(fold, dim=2)
        return self._biases[kind].to(device)


def _extent(node: Node) -> int:
    """How many nodes its branch has, up to and with this one."""
    return node.extra[-1] + 1 if node.extra else node.reach


def relative_bias(module: nn.Module, length: int) -> Tensor:
    """T5's learned bias for a sequence: [1, heads, length, length]."""
    bias: Tensor = module.compute_bias(length, length)  # type: ignore[operator]
    return bias.float().contiguous()


# Attention over a list of options that gives none of them an earlier place than another. Set-based: the options cannot
# see each other, and all start at the same position. RoToR-style: they keep one order, rotated for each so that it
# comes last and sees all the others.


@dataclass(frozen=True, slots=True)
class ListShape:
    """Where a prompt's options lie, in tokens."""

    kind: ListAttention
    start: int
    lengths: tuple[int, ...]

    @property
    def end(self) -> int:
        return self.start + sum(self.lengths)

    def geometry(self, tokens: int) -> tuple[Tensor, Tensor, Tensor]:
        """For each token: its option (-1 outside the list), its position, and the list's tokens after its option."""
        lengths = torch.tensor(self.lengths)
        option, position, rest = torch.full((tokens,), -1), torch.arange(tokens), torch.zeros(tokens, dtype=torch.long)
        listed = slice(self.start, self.end)
        option[listed] = torch.arange(len(lengths)).repeat_interleave(lengths)
        rest[listed] = (lengths.sum() - lengths.cumsum(0))[option[listed]]
        if self.kind == "set":
            position[listed] -= (lengths.cumsum(0) - lengths)[option[listed]]
            position[self.end :] -= sum(self.lengths) - max(self.lengths)
        return option, position, rest


def encoder_view(shape: ListShape, tokens: int) -> tuple[Tensor, Tensor]:
    """For an encoder, [queries, keys]: each key's position less the query's, and whether it is seen."""
    option, position, rest = shape.geometry(tokens)
    offset, listed = position - position[:, None], option >= 0
    both = listed & listed[:, None]
    if shape.kind == "set":
        return offset, ~both | (option == option[:, None])
    offset -= rest[:, None] * ~listed  # the rest of the prompt is as far as it would be from the last option
    offset -= sum(shape.lengths) * (both & (option > option[:, None]))  # later options wrap round to the front
    return offset, torch.ones_like(both)


class ListPass:
    """The layout of a decoder's one pass over a prompt's start and its list, which leaves a prefix.

    Rotary positions count only by their differences. So under RoToR the list goes in three times, at the positions
    that its tokens need as keys of earlier options, as keys and queries of later ones, and as queries of the start.
    All three copies get the same output, and so stay equal.
    """

    def __init__(self, shape: ListShape, tokens: tuple[int, ...]) -> None:
        option, position, rest = shape.geometry(shape.end)
        self._shape, self._prompt_tokens, self._layers = shape, tokens, list[Tensor]()
        causal = torch.ones(shape.end, shape.end, dtype=torch.bool).tril()
        if shape.kind == "set":
            self.tokens, self.positions = torch.tensor(tokens), position
            self._sees = causal & ((option < 0) | (option == option[:, None]))
            return
        listed = slice(shape.start, None)
        self.tokens = torch.tensor(tokens + tokens[listed] * 2)
        self.positions = torch.cat([position, position[listed] + sum(shape.lengths), (position + rest)[listed]])
        self._sees = torch.cat([option[listed] > option[listed, None], causal[listed, listed]], dim=1)

    def prefix(self) -> Prefix:
        skipped = len(self._prompt_tokens) - 1 - int(self.positions[: self._shape.end].max())
        return Prefix(self._prompt_tokens, self._layers, skipped)

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, settings: LayerSettings) -> Tensor:
        start, end = self._shape.start, self._shape.end
        self._layers.append(torch.stack([key[:end], value[:end]]).transpose(1, 2).contiguous())

        def part(queries: slice, keys: slice, sees: Tensor | None) -> Part:
            fold = query.shape[1] // key.shape[1]
            tensors = (query[queries], *(shared[keys].repeat_interleave(fold, dim=1) for shared in (key, value)))
            q, k, v = (tensor.transpose(0, 1).unsqueeze(0) for tensor in tensors)
            bias = None if sees is None else torch.where(sees, 0.0, HIDDEN).to(query.device)[None, None]
            return Part(*(piece[0].transpose(0, 1) for piece in attend_part(q, k, v, bias, settings)))

        if self._shape.kind == "set":
            return finish(part(slice(None), slice(None), self._sees), query, settings)
        head, second = slice(start), slice(end, 2 * end - start)
        options = part(second, slice(start, second.stop), self._sees)
        if not start:
            return finish(options, query[second], settings).repeat(3, 1, 1)
        options = merge(options, part(slice(second.stop, None), head, None))
        before = part(head, head, torch.ones(start, start, dtype=torch.bool).tril())
        listed = finish(options, query[second], settings)
        return torch.cat([finish(before, query[head], settings), *itertools.repeat(listed, 3)])
