"""Run queued tokens through a model in passes of bounded size, keeping their keys and values in a forest."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from primacy.attention.editor import Editing, Editor
from primacy.attention.forest import Forest, Node, Pool, Step, Trunk
from primacy.attention.lists import ListPass
from primacy.attention.segments import Decoding, Encoding, Memory
from primacy.models.local.packing import Request, Tokens, shared_prefix
from primacy.models.local.prefixes import Prefixes

Forward = Callable[[Forest, Sequence[Node], Tensor, Tensor], Tensor]
"""Run (forest, nodes, their tokens) and return the logits of the given rows."""

MASK_WIDTH = 4096  # past so many positions, a pass takes fewer tokens


class Pack:
    """Prompts being continued together."""

    def __init__(self, forward: Forward, forest: Forest, stems: Sequence[Tokens], pass_size: int) -> None:
        self.forest = forest
        self._forward, self._pass_size = forward, pass_size
        self._queue: list[tuple[Node, int, bool]] = []  # a node, its token, and whether its logits are wanted
        self.roots = [self._plant(branch, stem) for branch, stem in enumerate(stems)]  # each prompt's last token

    def _plant(self, branch: int, stem: Tokens) -> Node:
        node = None
        for count, token in enumerate(stem, 1):
            node = self.forest.grow(branch, node)
            self._queue.append((node, token, count == len(stem)))
        assert node is not None
        return node

    def add(self, parent: Node, token: int) -> Node:
        node = self.forest.grow(parent.branch, parent)
        self._queue.append((node, token, True))
        return node

    def run(self) -> Iterator[Tensor]:
        """Yield, in pieces, the logits after each queued token: at first the roots, then those added."""
        queue, self._queue = self._queue, []
        start = cost = 0
        for end, (node, _, wanted) in enumerate(queue, 1):
            # A row of logits is as wide as the vocabulary, and a row of a mask as the prompt so far.
            cost += max(4 if wanted else 1, -(-node.position // MASK_WIDTH))
            if cost >= self._pass_size or end == len(queue):
                nodes, tokens, scored = zip(*queue[start:end], strict=True)
                rows = torch.tensor(scored).nonzero()[:, 0]
                logits = self._forward(self.forest, nodes, torch.tensor(tokens), rows)
                if len(rows):
                    yield logits.float()
                start, cost = end, 0


def _editing(editor: Editor | None, requests: Sequence[Request]) -> Editing | None:
    return Editing(editor, [request.marks for request in requests]) if editor else None


class DecoderPasses:
    """Packs for a decoder. A pack's prefix reuses as much of a kept one as they have in common."""

    def __init__(self, model: Any, pass_size: int, prefixes: Prefixes) -> None:
        self._model, self._pass_size, self._pool, self._prefixes = model, pass_size, Pool(), prefixes
        self.tokens = 0  # computed so far

    def pack(self, requests: Sequence[Request], editor: Editor | None) -> Pack:
        shape = requests[0].shape  # if there is one, all have the same list
        prefix = requests[0].prompt[: shape.end] if shape else shared_prefix(requests)
        editing = _editing(editor, requests)
        attention = (editor.edits, [mark for mark in requests[0].marks if mark < len(prefix)]) if editor else shape
        trunk = self._prefixes.longest(prefix, attention)
        if rest := prefix[len(trunk.tokens) :]:
            if shape:
                layout = ListPass(shape, prefix)
                self._run(layout, layout.tokens, 1)
                trunk = layout.trunk()
            else:
                growth = Pack(self._forward, Forest(trunk, 1, self._pool, editing), [rest], self._pass_size)
                list(growth.run())
                trunk = growth.forest.as_trunk(prefix)
            self._prefixes.keep(trunk, attention)
        stems = [request.prompt[len(prefix) :] for request in requests]
        return Pack(self._forward, Forest(trunk, len(stems), self._pool, editing), stems, self._pass_size)

    def _forward(self, forest: Forest, nodes: Sequence[Node], tokens: Tensor, rows: Tensor) -> Tensor:
        # A list, since accelerate moves a tensor to the first GPU, where it cannot index the states on the last.
        return self._run(Step(forest, nodes), tokens, rows.tolist() or 1)

    def _run(self, layout: Step | ListPass, tokens: Tensor, rows: list[int] | int) -> Tensor:
        self.tokens += len(tokens)
        logits: Tensor = self._model(
            input_ids=tokens[None].to(self._model.device),
            position_ids=layout.positions[None].to(self._model.device),
            use_cache=False,
            logits_to_keep=rows,
            layout=layout,
        ).logits
        return logits[0]


class EncoderDecoderPasses:
    """Packs for T5. Its encoder reads the list and the item together, so only the answers' tokens are shared."""

    def __init__(self, model: Any, pass_size: int) -> None:
        self._model, self._pass_size, self._pool = model, pass_size, Pool()
        self._tables: dict[torch.nn.Module, Tensor] = {}
        self.tokens = 0

    def pack(self, requests: Sequence[Request], editor: Editor | None) -> Pack:
        memory = Memory([len(request.prompt) for request in requests], _editing(editor, requests))
        states = self._encode(requests, editor)

        def forward(forest: Forest, nodes: Sequence[Node], tokens: Tensor, rows: Tensor) -> Tensor:
            self.tokens += len(nodes)
            logits: Tensor = self._model(
                # Once the memory holds their keys and values, one row stands in for the encoder's states.
                encoder_outputs=(states[:, :1] if memory.layers else states,),
                decoder_input_ids=tokens[:, None].to(self._model.device),
                use_cache=False,
                layout=Decoding(forest, nodes, memory),
            ).logits
            return logits[:, 0]

        stems = [(self._model.config.decoder_start_token_id,)] * len(requests)
        return Pack(forward, Forest(Trunk(), len(stems), self._pool), stems, self._pass_size)

    def _encode(self, requests: Sequence[Request], editor: Editor | None) -> Tensor:
        batches: list[list[Request]] = [[]]
        for request in requests:
            if batches[-1] and sum(len(one.prompt) for one in (*batches[-1], request)) > self._pass_size:
                batches.append([])
            batches[-1].append(request)
        states = []
        for batch in batches:
            # Each token goes in as a sequence of its own, so that T5 builds no bias of its own across prompts.
            tokens = torch.tensor([[token] for one in batch for token in one.prompt], device=self._model.device)
            lengths, shapes = [len(one.prompt) for one in batch], [one.shape for one in batch]
            layout = Encoding(lengths, shapes, self._tables, _editing(editor, batch))
            states.append(self._model.get_encoder()(input_ids=tokens, layout=layout).last_hidden_state)
            self.tokens += len(tokens)
        return torch.cat(states).transpose(0, 1)
