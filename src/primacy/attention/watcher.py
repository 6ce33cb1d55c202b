"""A recorder for the probes, which need whole matrices, and the queries and keys themselves."""

import torch
from torch import Tensor

from primacy.attention.recorder import Recorder


class Watcher(Recorder):
    """For one prompt. Unless `by_layer`, it keeps one matrix, the sum of all layers', as the first's."""

    def __init__(self, *, by_layer: bool) -> None:
        super().__init__()
        self._by_layer, self.layers = by_layer, set[int]()
        self.matrices: dict[int, Tensor] = {}  # by layer, [queries, keys]: the mean over its heads
        self.vectors: dict[int, tuple[Tensor, Tensor]] = {}  # by layer, [heads, tokens, width]: queries, then keys

    def add(self, layer: int, weights: Tensor, queries: Tensor, columns: Tensor, keys: int, *, causal: bool) -> None:
        rows = weights[0].detach().float()
        rows = (rows / rows.sum(-1, keepdim=True).clamp(min=1e-30)).mean(0).cpu()
        self.layers.add(layer)
        kept = layer if self._by_layer else 0
        if kept not in self.matrices:
            self.matrices[kept] = torch.zeros(keys, keys)
        self.matrices[kept][queries.cpu()[:, None], columns.cpu()] += rows

    def see(self, layer: int, query: Tensor, key: Tensor) -> None:
        self.vectors[layer] = query[0].detach().cpu(), key[0].detach().cpu()
