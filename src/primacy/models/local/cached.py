"""The cached path: the stock model, carried on from copies of its own cache, so that the list is read once an order.

It serves decoders that tree attention cannot, such as those with recurrent layers. A recurrent state cannot be cut
back, so every continuation starts from a copy of the state at the prompt's end.
"""

import copy
import inspect
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from primacy.attention.families import text_config
from primacy.attention.function import UnsupportedAttentionError
from primacy.models.local import search
from primacy.models.local.kernels import Kernels
from primacy.models.local.packing import Request, Scored, Tokens, by_prefix, shared_prefix
from primacy.models.local.search import Continuation

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")  # by family, and by transformers' version


class CachedPath:
    """`stepwise` is for a model that, given a cache, takes only one further token at a time."""

    def __init__(self, model: Any, token_budget: int, *, stepwise: bool) -> None:
        parameters = inspect.signature(model.forward).parameters
        self._cache_name = next((name for name in _CACHE_NAMES if name in parameters), "")
        if model.config.is_encoder_decoder or not self._cache_name:
            raise UnsupportedAttentionError("it keeps no cache of a prompt's start")
        if hasattr(text_config(model.config), "index_topk"):  # which a short comparison would miss
            raise UnsupportedAttentionError("the keys that it picks depend on what else is in the pass")
        self._model, self._kernels, self._stepwise, self.budget = model, Kernels(model), stepwise, token_budget
        self._keeps = "logits_to_keep" in parameters
        self._prefix: tuple[Tokens, Any] = ((), None)
        self.tokens = 0  # computed so far

    def score(self, requests: Sequence[Request], *, every: bool) -> list[Scored]:
        with torch.inference_mode(), self._kernels.lent():
            return [search.score(pack, [request], every=every)[0] for request, pack in self._packs(requests)]

    def generate(self, requests: Sequence[Request], stops: Collection[int]) -> list[Tokens]:
        with torch.inference_mode(), self._kernels.lent():
            return [search.generate(pack, [request], stops)[0] for request, pack in self._packs(requests)]

    def _packs(self, requests: Sequence[Request]) -> Iterator[tuple[Request, "_OnePrompt"]]:
        for group in by_prefix(requests, self.budget):
            prefix, (kept, cache) = shared_prefix(group), self._prefix
            if 4 * len(kept) <= 3 * len(prefix) or prefix[: len(kept)] != kept:
                kept, cache = prefix, self.advance(None, [prefix], 1)[1] if prefix else None
                self._prefix = kept, cache
            for request in group:
                yield request, _OnePrompt(self, copy.deepcopy(cache), request.prompt[len(kept) :], len(request.prompt))

    def advance(self, cache: Any, rows: Sequence[Tokens], scored: int) -> tuple[Tensor, Any]:
        """Run rows of one length, which changes the cache. The logits are [rows, `scored`, vocabulary]."""
        tokens, pieces = torch.tensor(rows, device=self._model.device), []
        self.tokens += tokens.numel()
        for piece in tokens.split(1, 1) if self._stepwise and cache is not None else [tokens]:
            keep = {"logits_to_keep": min(scored, piece.shape[1])} if self._keeps else {}
            output = self._model(input_ids=piece, use_cache=True, **{self._cache_name: cache}, **keep)
            cache = next((output[name] for name in _CACHE_NAMES if name in output), None)
            if cache is None:
                raise UnsupportedAttentionError("it gives back no cache")
            pieces.append(output.logits[:, -scored:])
        return torch.cat(pieces[-scored:], 1).float(), cache


class _OnePrompt:
    roots = (Continuation(0),)

    def __init__(self, path: CachedPath, cache: Any, rest: Tokens, length: int) -> None:
        self._path, self._cache, self._rest, self._length = path, cache, rest, length
        self._queue: list[Tokens] = []
        self._tip: tuple[Tokens, Any] = ((), None)  # the last lone continuation, with its cache

    def add(self, parent: Continuation, token: int) -> Continuation:
        self._queue.append((place := parent.then(token)).tokens)
        return place

    def run(self) -> Iterator[Tensor]:
        queue, self._queue = self._queue, []
        if not queue:
            logits, self._cache = self._path.advance(self._cache, [self._rest], 1)
            yield logits[0]
        elif len(queue) == 1 and self._tip[1] is not None and queue[0][:-1] == self._tip[0]:
            logits, cache = self._path.advance(self._tip[1], [queue[0][-1:]], 1)
            self._tip = queue[0], cache
            yield logits[0]
        else:
            found = dict(self._from_the_prompt(sorted(set(queue) - {tokens[:-1] for tokens in queue}, key=len)))
            yield torch.stack([found[tokens] for tokens in queue])

    def _from_the_prompt(self, longest: Sequence[Tokens]) -> Iterator[tuple[Tokens, Tensor]]:
        """The logits after every start of these continuations. Those of one length share a pass."""
        for length, group in itertools.groupby(longest, len):
            while rows := list(itertools.islice(group, max(self._path.budget // (self._length + length), 1))):
                cache = copy.deepcopy(self._cache)
                cache.reorder_cache(torch.zeros(len(rows), dtype=torch.long))
                logits, cache = self._path.advance(cache, rows, length)
                self._tip = (rows[0], cache) if len(rows) == 1 else ((), None)
                for row, steps in zip(rows, logits, strict=True):
                    yield from ((row[:count], step) for count, step in enumerate(steps, 1))
