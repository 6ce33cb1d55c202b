"""Prompts behind one copy of their list, as sequences in llama.cpp's cache."""

import math
import sys
from collections.abc import Collection, Iterator, Sequence

import llama_cpp
from pydantic import JsonValue
from torch import Tensor

from primacy.models.gguf.bindings import SEQUENCES, Context, GgufFile, Step, steps
from primacy.models.local import search
from primacy.models.local.loading import Checkpoint
from primacy.models.local.packing import Request, Scored, Tokens, by_prefix, common_length, shared_prefix
from primacy.models.local.search import Continuation

PREFIX = 0  # the sequence that holds it
PROMPTS = 20  # at once, a sequence each; the other sequences hold their continuations
CELLS = 1024  # that the cache grows by


class SequencePack:
    """A continuation goes on in its parent's sequence, or else starts again from a copy of its prompt's.

    Only whole sequences are copied, which a recurrent model allows too.
    """

    def __init__(self, context: Context, prefix: int, prompts: Sequence[Tokens]) -> None:
        self.roots = [Continuation(number) for number in range(len(prompts))]
        self._context, self._ends = context, list(map(len, prompts))
        self._steps, self._queue = list[Step](), list[Continuation]()
        for sequence, prompt in enumerate(prompts, 1):
            context.cut(sequence)
            context.copy(PREFIX, sequence)
            self._steps += steps(sequence, prefix, prompt[prefix:])
        self._free_continuations()

    def _free_continuations(self) -> None:
        self._tips: dict[Continuation, int] = {}  # the sequence that ends with it
        self._free = list(range(len(self.roots) + 1, SEQUENCES))
        for sequence in self._free:
            self._context.cut(sequence)

    def add(self, parent: Continuation, token: int) -> Continuation:
        self._queue.append(place := parent.then(token))
        return place

    def run(self) -> Iterator[Tensor]:
        queue, self._queue = self._queue, []
        for place in queue:
            sequence, held = self._tips.pop(place._replace(tokens=place.tokens[:-1]), None), len(place.tokens) - 1
            if sequence is None:
                if not self._free:
                    yield from self._flush()
                    self._free_continuations()
                sequence, held = self._free.pop(), 0
                self._context.copy(place.prompt + 1, sequence)
            self._steps += steps(sequence, self._ends[place.prompt] + held, place.tokens[held:])
            self._tips[place] = sequence
        yield from self._flush()

    def _flush(self) -> Iterator[Tensor]:
        waiting, self._steps = self._steps, []
        return self._context.run(waiting)


class GgufEngine:
    shares = True

    def __init__(self, checkpoint: Checkpoint, token_budget: int) -> None:
        self._checkpoint, self._budget, self.stops = checkpoint, token_budget, checkpoint.tokenizer.stops
        self._file: GgufFile = checkpoint.weights()
        self._context: Context | None = None
        self._prefix: Tokens = ()
        # LongRoPE encodes every position otherwise in a context that is larger than this, whatever the prompt's length.
        short = self._file.metadata(f"{checkpoint.config.model_type}.rope.scaling.original_context_length")
        self._short = int(short or 0) or sys.maxsize

    def score(self, pack: Sequence[Request], *, every: bool, editor: object = None) -> list[Scored]:
        return [found for part, made in self._packs(pack) for found in search.score(made, part, every=every)]

    def generate(self, pack: Sequence[Request], stops: Collection[int], editor: object = None) -> list[Tokens]:
        return [reply for part, made in self._packs(pack) for reply in search.generate(made, part, stops)]

    def keep_prefixes(self, tokens: int) -> None:
        """It keeps only the last."""

    def rest(self) -> None:
        self._context, self._prefix = None, ()

    def observed(self) -> dict[str, JsonValue]:
        return {
            "path": "llama.cpp",
            "device": "gpu" if llama_cpp.llama_supports_gpu_offload() else "cpu",
            "family": self._checkpoint.config.model_type,
            "parameters": int(llama_cpp.llama_model_n_params(self._file.handle)),
        }

    def _packs(self, requests: Sequence[Request]) -> Iterator[tuple[Sequence[Request], SequencePack]]:
        for group in by_prefix(requests, self._budget):
            prefix, size = shared_prefix(group), math.ceil(len(group) / math.ceil(len(group) / PROMPTS))
            while part := group[:size]:
                while len(part) > 1 and _cells(part, len(prefix)) > self._short:
                    part.pop()
                del group[: len(part)]
                context = self._holding(prefix, _cells(part, len(prefix)))
                yield part, SequencePack(context, len(prefix), [request.prompt for request in part])
        self._checkpoint.weights()  # which refuses a file that was written meanwhile

    def _holding(self, prefix: Tokens, cells: int) -> Context:
        """A context with this prefix and nothing else. What it shares with the last one is kept."""
        most = self._short if cells <= self._short else sys.maxsize
        if self._context is None or not cells <= self._context.cells <= most:
            self._context, self._prefix = None, ()  # freed before the next is made
            self._context = Context(self._file, min(CELLS * math.ceil(cells / CELLS), most))
        context, kept, whole = self._context, common_length(self._prefix, prefix), len(self._prefix)
        self._prefix = ()  # until the new one is whole
        for sequence in range(PREFIX + 1, SEQUENCES):
            context.cut(sequence)
        if (kept < whole or not kept) and not (kept and _can_be_cut(self._file) and context.cut(PREFIX, kept)):
            kept = 0
            context.cut(PREFIX)
        list(context.run(steps(PREFIX, kept, prefix[kept:])))
        self._prefix = prefix
        return context


def _can_be_cut(file: GgufFile) -> bool:
    """A sliding window may have lost the cells before the cut."""
    return not llama_cpp.llama_model_n_swa(file.handle)


def _cells(requests: Sequence[Request], prefix: int) -> int:
    """The most that a pack can hold at once."""
    longest = max(max(map(len, request.answers), default=0) for request in requests)
    spelt = sum(len(answer) for request in requests for answer in request.answers)
    after = min(SEQUENCES * longest, spelt) or sum(request.room for request in requests)
    return prefix + sum(len(request.prompt) - prefix for request in requests) + after
