"""The fast path: shared prefixes computed once, prompts packed behind them, answers searched best first."""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from primacy.attention.editor import Editing, Editor
from primacy.attention.function import UnsupportedAttentionError, using_layouts
from primacy.attention.segments import DecoderPass, EncoderMemory, EncoderPass
from primacy.attention.tree import KeyValuePool, ListPass, Node, Prefix, TokenTree, TreePass
from primacy.models.local import search
from primacy.models.local.kernels import Kernels, release_freed_memory
from primacy.models.local.packing import Request, Scored, Tokens, common_length, shared_prefix
from primacy.models.local.states import Tap

Forward = Callable[[TokenTree, Sequence[Node], Tensor, Tensor], Tensor]
"""Run (tree, nodes, their tokens) and return the logits of the given rows."""

MASK_WIDTH = 4096  # past so many positions, a pass takes fewer tokens


class PrefixCache:
    """The keys and values of the last prefix used, and of as many before it as fit in `room` tokens."""

    def __init__(self) -> None:
        self.room = 0
        self._kept: list[tuple[object, Prefix]] = []  # each with the attention that made it; the last used is last

    def longest(self, tokens: Tokens, attention: object) -> Prefix:
        """The longest start of these tokens that is cached."""
        known = [
            (common_length(prefix.tokens, tokens), at)
            for at, (how, prefix) in enumerate(self._kept)
            if how == attention
        ]
        length, at = max(known, default=(0, 0))
        if not length:
            return Prefix()
        self._kept.append(self._kept.pop(at))
        return self._kept[-1][1].cut(length)

    def keep(self, prefix: Prefix, attention: object) -> None:
        """A prefix that is mostly the same as a kept one takes its place: it is the same list with another ending."""
        self._kept = [
            (how, kept)
            for how, kept in self._kept
            if how != attention or 4 * common_length(kept.tokens, prefix.tokens) < 3 * len(kept.tokens)
        ] + [(attention, prefix)]
        while len(self._kept) > 1 and sum(len(kept.tokens) for _, kept in self._kept) > self.room:
            del self._kept[0]


class TreePack:
    """Prompts being continued together. Their queued tokens run in passes of bounded size, and stay in the tree."""

    def __init__(self, forward: Forward, tree: TokenTree, stems: Sequence[Tokens], pass_size: int) -> None:
        self.tree = tree
        self._forward, self._pass_size = forward, pass_size
        self._queue: list[tuple[Node, int, bool]] = []  # a node, its token, and whether its logits are wanted
        self._planted: dict[tuple[object, int], Node] = {}  # by what comes before it, and its token
        self.roots = [self._plant(branch, stem) for branch, stem in enumerate(stems)]  # each prompt's last token

    def _plant(self, branch: int, stem: Tokens) -> Node:
        # An edit treats the same tokens differently in prompts whose lists lie elsewhere.
        node, start = None, self.tree.editing and self.tree.editing.marks[branch]
        for count, token in enumerate(stem, 1):
            key = (start if node is None else node.row, token)
            if key in self._planted and count < len(stem):
                node = self.tree.repeat(branch, self._planted[key])
            else:
                node = self._planted[key] = self.tree.grow(branch, node)
                self._queue.append((node, token, count == len(stem)))
        assert node is not None
        return node

    def add(self, parent: Node, token: int) -> Node:
        node = self.tree.grow(parent.branch, parent)
        self._queue.append((node, token, True))
        return node

    def run(self) -> Iterator[Tensor]:
        queue, self._queue = self._queue, []
        # A row of logits is as wide as the vocabulary, and a row of a mask as the prompt so far.
        costs = [max(4 if wanted else 1, -(-node.position // MASK_WIDTH)) for node, _, wanted in queue]
        size = sum(costs) / max(-(-sum(costs) // self._pass_size), 1)  # even passes, as a short one wastes its time
        start = cost = 0
        for end, more in enumerate(costs, 1):
            cost += more
            if cost >= size or end == len(queue):
                nodes, tokens, scored = zip(*queue[start:end], strict=True)
                rows = torch.tensor(scored).nonzero()[:, 0]
                logits = self._forward(self.tree, nodes, torch.tensor(tokens), rows)
                if len(rows):
                    yield logits.float()
                start, cost = end, 0


def _editing(editor: Editor | None, requests: Sequence[Request]) -> Editing | None:
    return Editing(editor, [request.marks for request in requests]) if editor else None


class DecoderPacker:
    """Packs for a decoder. A pack's prefix reuses as much of a kept one as they have in common."""

    def __init__(self, model: Any, kernels: Kernels, pass_size: int, prefix_cache: PrefixCache) -> None:
        self._model, self._kernels, self._pass_size = model, kernels, pass_size
        self.pool, self._prefix_cache = KeyValuePool(), prefix_cache
        self.tokens = 0  # computed so far

    def pack(self, requests: Sequence[Request], editor: Editor | None) -> TreePack:
        shape = requests[0].shape  # if there is one, all have the same list
        shared = requests[0].prompt[: shape.end] if shape else shared_prefix(requests)
        return self._behind(shared, requests, editor, self._forward)

    def states(self, requests: Sequence[Request], counts: list[int], editor: Editor | None, tap: Tap) -> list[Tensor]:
        passes: list[Tensor] = []

        def forward(*arguments: Any) -> Tensor:
            passes.append(tap.read(partial(self._forward, *arguments)))
            return passes[-1]

        earliest = min(len(request.prompt) - count for request, count in zip(requests, counts, strict=True))
        pack = self._behind(shared_prefix(requests)[:earliest], requests, editor, forward)
        list(pack.run())
        by_row, branches = torch.cat(passes), zip(pack.tree.nodes, counts, strict=True)
        return [by_row[[node.row for node in nodes[-count:]]] for nodes, count in branches]

    def _behind(self, shared: Tokens, requests: Sequence[Request], editor: Editor | None, forward: Forward) -> TreePack:
        shape = requests[0].shape
        editing = _editing(editor, requests)
        attention = (editor.edits, [mark for mark in requests[0].marks if mark < len(shared)]) if editor else shape
        prefix = self._prefix_cache.longest(shared, attention)
        if rest := shared[len(prefix.tokens) :]:
            if shape:
                layout = ListPass(shape, shared)
                self._run(layout, layout.tokens, 1)
                prefix = layout.prefix()
            else:
                growth = TreePack(self._forward, TokenTree(prefix, 1, self.pool, editing), [rest], self._pass_size)
                list(growth.run())
                prefix = growth.tree.as_prefix(shared)
            self._prefix_cache.keep(prefix, attention)
        stems = [request.prompt[len(shared) :] for request in requests]
        return TreePack(forward, TokenTree(prefix, len(stems), self.pool, editing), stems, self._pass_size)

    def _forward(self, tree: TokenTree, nodes: Sequence[Node], tokens: Tensor, rows: Tensor) -> Tensor:
        # A list, since accelerate moves a tensor to the first GPU, where it cannot index the states on the last.
        return self._run(TreePass(tree, nodes), tokens, rows.tolist() or 1)

    def _run(self, layout: TreePass | ListPass, tokens: Tensor, rows: list[int] | int) -> Tensor:
        self.tokens += len(tokens)
        self._kernels.scored = rows if isinstance(rows, list) else [len(tokens) - 1]
        logits: Tensor = self._model(
            input_ids=tokens[None].to(self._model.device),
            position_ids=layout.positions[None].to(self._model.device),
            use_cache=False,
            logits_to_keep=rows,
            layout=layout,
        ).logits
        return logits[0]


class EncoderDecoderPacker:
    """Packs for T5. Its encoder reads the list and the item together, so only the answers' tokens are shared."""

    def __init__(self, model: Any, pass_size: int) -> None:
        self._model, self._pass_size, self.pool = model, pass_size, KeyValuePool()
        self._tables: dict[torch.nn.Module, Tensor] = {}
        self.tokens = 0

    def pack(self, requests: Sequence[Request], editor: Editor | None) -> TreePack:
        memory = EncoderMemory([len(request.prompt) for request in requests], _editing(editor, requests))
        states = torch.cat([run().last_hidden_state for run in self._passes(requests, editor)]).transpose(0, 1)

        def forward(tree: TokenTree, nodes: Sequence[Node], tokens: Tensor, rows: Tensor) -> Tensor:
            self.tokens += len(nodes)
            logits: Tensor = self._model(
                # Once the memory holds their keys and values, one row stands in for the encoder's states.
                encoder_outputs=(states[:, :1] if memory.layers else states,),
                decoder_input_ids=tokens[:, None].to(self._model.device),
                use_cache=False,
                layout=DecoderPass(tree, nodes, memory),
            ).logits
            return logits[:, 0]

        stems = [(self._model.config.decoder_start_token_id,)] * len(requests)
        return TreePack(forward, TokenTree(Prefix(), len(stems), self.pool), stems, self._pass_size)

    def states(self, requests: Sequence[Request], counts: list[int], editor: Editor | None, tap: Tap) -> list[Tensor]:
        whole = torch.cat(list(map(tap.read, self._passes(requests, editor))))
        by_prompt = whole.split([len(request.prompt) for request in requests])
        return [states[-count:] for states, count in zip(by_prompt, counts, strict=True)]

    def _passes(self, requests: Sequence[Request], editor: Editor | None) -> Iterator[Callable[[], Any]]:
        """The encoder's, each ready to run."""
        batches: list[list[Request]] = [[]]
        for request in requests:
            if batches[-1] and sum(len(member.prompt) for member in (*batches[-1], request)) > self._pass_size:
                batches.append([])
            batches[-1].append(request)
        for batch in batches:
            # Each token goes in as a sequence of its own, so that T5 builds no bias of its own across prompts.
            tokens = torch.tensor([[token] for request in batch for token in request.prompt], device=self._model.device)
            lengths, shapes = [len(request.prompt) for request in batch], [request.shape for request in batch]
            layout = EncoderPass(lengths, shapes, self._tables, _editing(editor, batch))
            self.tokens += len(tokens)
            yield partial(self._model.get_encoder(), input_ids=tokens, layout=layout)


class FastPath:
    def __init__(self, model: Any, token_budget: int, *, owned: bool) -> None:
        _check_architecture(model)
        self._model, self._kernels = model, Kernels(model, owned=owned)
        self.prefix_cache, size = PrefixCache(), max(token_budget // 4, 1)
        self.packer = (
            EncoderDecoderPacker(model, size)
            if model.config.is_encoder_decoder
            else DecoderPacker(model, self._kernels, size, self.prefix_cache)
        )

    @property
    def tokens(self) -> int:
        return self.packer.tokens

    def score(self, requests: Sequence[Request], *, every: bool, editor: Editor | None = None) -> list[Scored]:
        with self._running():
            return search.score(self.packer.pack(requests, editor), requests, every=every)

    def generate(self, requests: Sequence[Request], stops: Collection[int], editor: Editor | None) -> list[Tokens]:
        with self._running():
            return search.generate(self.packer.pack(requests, editor), requests, stops)

    def states(self, requests: Sequence[Request], counts: list[int], editor: Editor | None, tap: Tap) -> list[Tensor]:
        with self._running():
            return self.packer.states(requests, counts, editor, tap)

    def rest(self) -> None:
        self.packer.pool.layers.clear()
        release_freed_memory()

    @contextmanager
    def _running(self) -> Iterator[None]:
        with torch.inference_mode(), using_layouts(self._model), self._kernels.lent():
            yield


def _check_architecture(model: Any) -> None:
    """Refuse what a short comparison with the reference path could miss."""
    if model.config.is_encoder_decoder:
        if model.config.model_type not in {"t5", "mt5"}:
            raise UnsupportedAttentionError("among encoder-decoders it serves only T5")
        return
    if "logits_to_keep" not in inspect.signature(model.forward).parameters:
        raise UnsupportedAttentionError("it cannot score chosen positions alone")
    layers = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
    if others := layers - {"full_attention", "sliding_attention"}:
        raise UnsupportedAttentionError(f"it has layers of type {', '.join(sorted(others))}")
