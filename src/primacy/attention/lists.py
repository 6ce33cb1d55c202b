"""Attention over a list of options that gives none of them an earlier place than another.

Set-based: the options cannot see each other, and all start at the same position.
RoToR-style: they keep one order, rotated for each so that it comes last and sees all the others.
"""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from primacy.attention.forest import Trunk
from primacy.attention.kernel import HIDDEN, Part, Terms, attend_part, finish, merge
from primacy.design.prompt import ListAttention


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
    """The layout of a decoder's one pass over a prompt's start and its list, which leaves a trunk.

    Rotary positions count only by their differences. So under RoToR the list goes in three times, at the positions
    that its tokens need as keys of earlier options, as keys and queries of later ones, and as queries of the start.
    All three copies get the same output, and so stay equal.
    """

    def __init__(self, shape: ListShape, prefix: tuple[int, ...]) -> None:
        option, position, rest = shape.geometry(shape.end)
        self._shape, self._prefix, self._layers = shape, prefix, list[Tensor]()
        causal = torch.ones(shape.end, shape.end, dtype=torch.bool).tril()
        if shape.kind == "set":
            self.tokens, self.positions = torch.tensor(prefix), position
            self._sees = causal & ((option < 0) | (option == option[:, None]))
            return
        listed = slice(shape.start, None)
        self.tokens = torch.tensor(prefix + prefix[listed] * 2)
        self.positions = torch.cat([position, position[listed] + sum(shape.lengths), (position + rest)[listed]])
        self._sees = torch.cat([option[listed] > option[listed, None], causal[listed, listed]], dim=1)

    def trunk(self) -> Trunk:
        return Trunk(
            self._prefix, self._layers, skipped=len(self._prefix) - 1 - int(self.positions[: self._shape.end].max())
        )

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, terms: Terms) -> Tensor:
        start, end = self._shape.start, self._shape.end
        self._layers.append(torch.stack([key[:end], value[:end]]).transpose(1, 2).contiguous())

        def part(queries: slice, keys: slice, sees: Tensor | None) -> Part:
            fold = query.shape[1] // key.shape[1]
            tensors = (query[queries], *(one[keys].repeat_interleave(fold, dim=1) for one in (key, value)))
            q, k, v = (tensor.transpose(0, 1).unsqueeze(0) for tensor in tensors)
            bias = None if sees is None else torch.where(sees, 0.0, HIDDEN).to(query.device)[None, None]
            return Part(*(piece[0].transpose(0, 1) for piece in attend_part(q, k, v, bias, terms)))

        if self._shape.kind == "set":
            return finish(part(slice(None), slice(None), self._sees), query, terms)
        head, second = slice(start), slice(end, 2 * end - start)
        options = part(second, slice(start, second.stop), self._sees)
        if not start:
            return finish(options, query[second], terms).repeat(3, 1, 1)
        options = merge(options, part(slice(second.stop, None), head, None))
        before = part(head, head, torch.ones(start, start, dtype=torch.bool).tril())
        listed = finish(options, query[second], terms)
        return torch.cat([finish(before, query[head], terms), *itertools.repeat(listed, 3)])
