"""A loaded model's way of answering: the fast path where it proves equal to the reference path, else that."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any, TypeVar

import torch

from primacy.attention.editor import Editor
from primacy.attention.families import text_config
from primacy.attention.function import UnsupportedAttentionError
from primacy.attention.hooks import editing
from primacy.errors import ModelError, NotApplicableError
from primacy.models.local.fast import FastPath
from primacy.models.local.loading import Checkpoint
from primacy.models.local.packing import Request, Scored, Tokens
from primacy.models.local.reference import ReferencePath

log = logging.getLogger("primacy")
T = TypeVar("T")

# Two prompts with a common start and forking answers, in tokens that every vocabulary has.
_PROBE = [Request(0, (5, 9, 4, 7, *rest), ((6, 8, 3), (6, 4), (9, 3)), 0) for rest in ((8, 6, 5), (3,))]


class Engine:
    def __init__(self, checkpoint: Checkpoint, *, token_budget: int, reference_only: bool) -> None:
        self.model = model = checkpoint.weights()
        self._checkpoint, self._budget = checkpoint, token_budget
        self.reference = ReferencePath(model, token_budget)
        self.fast = None if reference_only else self._proven_fast_path()
        rope = getattr(text_config(model.config), "rope_parameters", None) or {}
        # Past this length LongRoPE changes every position's encoding, the prefix's included.
        longrope = rope.get("rope_type") == "longrope"
        self._fast_up_to = rope.get("original_max_position_embeddings", 0) if longrope else math.inf

    @property
    def tokens(self) -> int:
        """Tokens computed so far."""
        return self.reference.tokens + (self.fast.packer.tokens if self.fast else 0)

    @cached_property
    def _reads_ahead(self) -> bool:
        """The fast path is causal, so a model that agreed with it is too."""
        return self.fast is None and self.reference.reads_ahead()

    def score(self, pack: Sequence[Request], *, every: bool, editor: Editor | None = None) -> list[Scored]:
        with self._running():
            if self._reads_ahead:
                raise ModelError(
                    f"This {self.model.config.model_type} model looks at later tokens, so it would see the answer that "
                    "it is scored on. Add --generate, or give a causal model."
                )
            if fast := self._path_for(pack):
                return fast.score(pack, every=every, editor=editor)
            return [self._on_reference_path(self.reference.score, request, editor) for request in pack]

    def generate(self, pack: Sequence[Request], stops: frozenset[int], editor: Editor | None = None) -> list[Tokens]:
        with self._running():
            if fast := self._path_for(pack):
                return fast.generate(pack, stops, editor)
            write = partial(self.reference.generate, stops=stops)
            return [self._on_reference_path(write, request, editor) for request in pack]

    def _on_reference_path(self, work: Callable[[Request], T], request: Request, editor: Editor | None) -> T:
        with editing(self.model, editor, request.marks) if editor else nullcontext():
            return work(request)

    def _running(self) -> AbstractContextManager[None]:
        return running(self.model, self._budget)

    def _path_for(self, pack: Sequence[Request]) -> FastPath | None:
        longest = max(len(request.prompt) + max(map(len, request.answers), default=request.room) for request in pack)
        fast = self.fast if longest <= self._fast_up_to else None
        if shape := pack[0].shape:
            config = text_config(self.model.config)
            if fast is None:
                raise NotApplicableError("it needs the fast path, which this model does not take")
            if longest > (getattr(config, "sliding_window", None) or math.inf):
                raise NotApplicableError("the prompt is longer than the model's sliding window, which favours the last")
            if getattr(config, "graph", None):
                raise NotApplicableError("it replaces the mask, and this twin was trained with a graph of its own")
            if shape.kind == "rotor" and not (config.is_encoder_decoder or getattr(config, "rope_parameters", None)):
                raise NotApplicableError("it needs rotary or relative positions, which this model lacks")
        return fast

    def _proven_fast_path(self) -> FastPath | None:
        with self._running():
            expected = torch.tensor([self.reference.score(request).scores for request in _PROBE])
            try:
                fast = FastPath(self.model, self._budget, owned=self._checkpoint.owned)
                actual = torch.tensor([scored.scores for scored in fast.score(_PROBE, every=True)])
                rounding = 1e-3 if self._checkpoint.dtype in ("float32", "float64") else 3e-2
                if not torch.allclose(actual, expected, rtol=rounding, atol=0, equal_nan=True):
                    raise UnsupportedAttentionError("the two paths disagree on it")
            except (UnsupportedAttentionError, TypeError, ValueError, IndexError, RuntimeError) as error:
                log.warning(f"This model needs the reference path, one pass an option, which is far slower: {error}.")
                return None
        return fast


@contextmanager
def running(model: Any, token_budget: int) -> Iterator[None]:
    """Switch dropout off for a caller's model that is training, and explain a failed pass."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    except (RuntimeError, IndexError, MemoryError) as error:
        remedy = "Check that the tokenizer is the model's own, or try --plain."
        if isinstance(error, MemoryError) or "memory" in str(error).lower():
            remedy = f"Lower --token-budget from {token_budget:,}, or use a smaller --dtype; the run will resume."
        raise ModelError(f"The model failed: {str(error)[:300]}\n{remedy}") from error
    finally:
        for module in training:
            module.training = True
