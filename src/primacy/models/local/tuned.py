"""The tuned path: shared prefixes computed once, prompts packed behind them, answers searched as a trie."""

import inspect
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from primacy.attention.editor import Editor
from primacy.attention.function import UnsupportedAttentionError, using_layouts
from primacy.models.local.kernels import Kernels
from primacy.models.local.packing import Request, Scored, Tokens
from primacy.models.local.passes import DecoderPasses, EncoderDecoderPasses, Pack
from primacy.models.local.prefixes import Prefixes
from primacy.models.local.trie import Search, trie_of

FEW_PROMPTS = 8  # with no more than this still searching, a pass costs more than the tokens in it


class TunedPath:
    def __init__(self, model: Any, token_budget: int) -> None:
        _check_architecture(model)
        self._model, self._kernels = model, Kernels(model)
        self.prefixes, size = Prefixes(), max(token_budget // 4, 1)
        seq2seq = model.config.is_encoder_decoder
        self.passes = EncoderDecoderPasses(model, size) if seq2seq else DecoderPasses(model, size, self.prefixes)

    def score(self, requests: Sequence[Request], *, every: bool, editor: Editor | None = None) -> list[Scored]:
        """Unless `every`, an answer that cannot win or tie may get minus infinity."""
        searches = [Search(trie_of(request.answers)) for request in requests]
        with self._pack(requests, editor) as pack:
            placed = [{0: root} for root in pack.roots]  # for each prompt: trie node -> its place in the forest
            queued = [(search, 0) for search in searches]
            wanted = [search.trie.inner if every else [] for search in searches]
            while queued or any(wanted):
                for search, places, nodes in zip(searches, placed, wanted, strict=True):
                    for node in nodes:
                        places[node] = pack.add(places[search.trie.parent[node]], search.trie.token[node])
                        queued.append((search, node))
                _open(pack, queued)
                eager = len({search for search, _ in queued}) <= FEW_PROMPTS
                queued, wanted = [], [search.next_nodes(eager=eager) for search in searches]
        return [Scored(search.scores(), search.tokens, search.partial) for search in searches]

    def generate(self, requests: Sequence[Request], stops: Collection[int], editor: Editor | None) -> list[Tokens]:
        """Greedy replies of at most each request's `room`, with the stop token where one was reached."""
        replies: list[list[int]] = [[] for _ in requests]
        with self._pack(requests, editor) as pack:
            tips = pack.roots
            while tips:
                tokens = [token for logits in pack.run() for token in logits.argmax(-1).tolist()]
                for tip, token in zip(tips, tokens, strict=True):
                    replies[tip.branch].append(token)
                tips = [
                    pack.add(tip, token)
                    for tip, token in zip(tips, tokens, strict=True)
                    if token not in stops and len(replies[tip.branch]) < requests[tip.branch].room
                ]
        return [tuple(reply) for reply in replies]

    @contextmanager
    def _pack(self, requests: Sequence[Request], editor: Editor | None) -> Iterator[Pack]:
        with torch.inference_mode(), using_layouts(self._model), self._kernels.lent():
            yield self.passes.pack(requests, editor)


def _open(pack: Pack, queued: Sequence[tuple[Search, int]]) -> None:
    """Run the queued nodes, and give each search the log-probabilities of its nodes' children."""
    done = 0
    for logits in pack.run():
        opened = queued[done : done + len(logits)]
        done += len(logits)
        children = [search.trie.children[node] for search, node in opened]
        rows = [row for row, tokens in enumerate(children) for _ in tokens]
        logprobs = iter(logits.log_softmax(-1)[rows, [token for tokens in children for token in tokens]].tolist())
        for (search, node), tokens in zip(opened, children, strict=True):
            search.opened(node, [next(logprobs) for _ in tokens])


def _check_architecture(model: Any) -> None:
    """Refuse what a short comparison with the plain path could miss."""
    if model.config.is_encoder_decoder:
        if model.config.model_type not in {"t5", "mt5"}:
            raise UnsupportedAttentionError("among encoder-decoders it serves only T5")
        return
    if "logits_to_keep" not in inspect.signature(model.forward).parameters:
        raise UnsupportedAttentionError("it cannot score chosen positions alone")
    layers = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
    if others := layers - {"full_attention", "sliding_attention"}:
        raise UnsupportedAttentionError(f"it has layers of type {', '.join(sorted(others))}")
