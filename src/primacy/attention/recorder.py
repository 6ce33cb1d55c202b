"""Record where attention goes: a few numbers a key, or for the probes whole matrices with their queries and keys."""

import torch
from torch import Tensor


def normalised(weights: Tensor) -> Tensor:
    """After dropout, or under sigmoid attention, a row does not sum to one."""
    weights = weights.detach().float()
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-30)


class Recorder:
    """For one pass over prompts of equal length. It keeps no matrix. Queries before `start` are left out."""

    def __init__(self, start: int = 0) -> None:
        self._start = start
        self._sums: dict[int, Tensor] = {}  # by layer: [prompts, heads, keys]
        self._counts: dict[int, Tensor] = {}  # [keys]: the queries in those sums that do not come before the key
        self._last: dict[int, Tensor] = {}

    def add(self, layer: int, weights: Tensor, queries: Tensor, columns: Tensor, keys: int, *, causal: bool) -> None:
        """Take [prompts, heads, queries, columns] for the next queries, which are at the given positions."""
        weights = weights.detach().float()
        if layer not in self._sums:
            self._sums[layer], self._counts[layer] = torch.zeros(*weights.shape[:2], keys), torch.zeros(keys)
        wanted, columns = (queries >= self._start).cpu(), columns.cpu()
        with torch.autocast(weights.device.type, enabled=False):
            self._sums[layer].index_add_(2, columns, (wanted.to(weights) @ weights).cpu())
        earlier = torch.searchsorted(queries.cpu()[wanted], torch.arange(keys)) if causal else 0
        self._counts[layer] += wanted.sum() - earlier
        self._last[layer] = torch.zeros_like(self._sums[layer]).index_add_(2, columns, weights[:, :, -1].cpu())

    def see(self, layer: int, query: Tensor, key: Tensor) -> None:
        """Take a layer's [prompts, heads, tokens, width], which this recorder has no use for."""

    def means(self) -> Tensor:
        """[prompts, layers, heads, keys]: the mean weight on each key, over the queries that could see it."""
        return torch.stack([self._sums[layer] / self._counts[layer].clamp(min=1) for layer in sorted(self._sums)], 1)

    def totals(self) -> Tensor:
        """The same, summed over the queries."""
        return torch.stack([self._sums[layer] for layer in sorted(self._sums)], 1)

    def last(self) -> Tensor:
        """The same, for the last query alone."""
        return torch.stack([self._last[layer] for layer in sorted(self._last)], 1)


class MatrixRecorder(Recorder):
    """For one prompt. Unless `by_layer`, it keeps one matrix, the sum of all layers', as the first's."""

    def __init__(self, *, by_layer: bool) -> None:
        super().__init__()
        self._by_layer, self.layers = by_layer, set[int]()
        self.matrices: dict[int, Tensor] = {}  # by layer, [queries, keys]: the mean over its heads
        self.vectors: dict[int, tuple[Tensor, Tensor]] = {}  # by layer, [heads, tokens, width]: queries, then keys

    def add(self, layer: int, weights: Tensor, queries: Tensor, columns: Tensor, keys: int, *, causal: bool) -> None:
        rows = weights[0].detach().float().mean(0).cpu()
        self.layers.add(layer)
        kept = layer if self._by_layer else 0
        if kept not in self.matrices:
            self.matrices[kept] = torch.zeros(keys, keys)
        self.matrices[kept][queries.cpu()[:, None], columns.cpu()] += rows

    def see(self, layer: int, query: Tensor, key: Tensor) -> None:
        self.vectors[layer] = query[0].detach().cpu(), key[0].detach().cpu()
