"""A loaded model's way of answering: the fastest path that proves equal to the reference path, else that."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any, TypeVar

import torch
from pydantic import JsonValue
from torch import Tensor

from primacy.attention.editor import Editor
from primacy.attention.families import text_config
from primacy.attention.function import UnsupportedAttentionError
from primacy.attention.hooks import editing
from primacy.errors import ModelError, NotApplicableError
from primacy.models.local.cached import CachedPath
from primacy.models.local.fast import FastPath
from primacy.models.local.loading import Checkpoint
from primacy.models.local.packing import Request, Scored, Tokens
from primacy.models.local.reference import ReferencePath
from primacy.models.local.states import Tap

log = logging.getLogger("primacy")
T = TypeVar("T")
P = TypeVar("P", FastPath, CachedPath)

_MISFITS = (TypeError, ValueError, LookupError, AttributeError, RuntimeError)  # of a path on a model that it cannot run


def _probe(tokenizer: Any) -> list[Request]:
    """Two prompts with a common start and forking answers.

    They are words, since among odd tokens a trained model magnifies its own rounding to several nats.
    """
    words = tokenizer.encode("It was a cold day in the city, and snow fell on every roof")
    tokens = tuple(dict.fromkeys([*words, *range(3, 15)]))  # twelve at least, whatever the vocabulary
    answers = (tokens[7:10], (tokens[7], tokens[11]), tokens[8:10])
    return [Request(0, prompt, answers, 0) for prompt in (tokens[:7], (*tokens[:4], tokens[10]))]


class Engine:
    def __init__(self, checkpoint: Checkpoint, *, token_budget: int, reference_only: bool) -> None:
        self.model = model = checkpoint.weights()
        self._checkpoint, self._budget = checkpoint, token_budget
        self.reference = ReferencePath(model, token_budget)
        self.fast: FastPath | None = None
        self._cached: CachedPath | None = None
        if not reference_only:
            self._choose_path()
        rope = getattr(text_config(model.config), "rope_parameters", None) or {}
        # Past this length LongRoPE changes every position's encoding, the prefix's included.
        longrope = rope.get("rope_type") == "longrope"
        self._fast_up_to = rope.get("original_max_position_embeddings", 0) if longrope else math.inf

    @property
    def tokens(self) -> int:
        """Tokens computed so far."""
        return sum(path.tokens for path in (self.reference, self.fast, self._cached) if path)

    @property
    def shares(self) -> bool:
        """Whether prompts in a pack gain from each other."""
        return bool(self.fast or self._cached)

    @property
    def stops(self) -> list[int | None]:
        stops = self.model.generation_config.eos_token_id
        return stops if isinstance(stops, list) else [stops]

    def keep_prefixes(self, tokens: int) -> None:
        if self.fast:
            self.fast.prefix_cache.room = tokens

    def rest(self) -> None:
        if self.fast:
            self.fast.rest()

    def observed(self) -> dict[str, JsonValue]:
        return {
            "path": "tuned" if self.fast else "cached" if self._cached else "plain",
            "device": str(self.model.device),
            "family": self._checkpoint.config.model_type,
            "parameters": self.model.num_parameters(),
        }

    @cached_property
    def _reads_ahead(self) -> bool:
        """The other paths are causal, so a model that agreed with one is too."""
        return not self.shares and self.reference.reads_ahead()

    def score(self, pack: Sequence[Request], *, every: bool, editor: Editor | None = None) -> list[Scored]:
        with self._running():
            if self._reads_ahead:
                raise ModelError(
                    f"This {self.model.config.model_type} model looks at later tokens, so it would see the answer that "
                    "it is scored on. Add --generate, or give a causal model."
                )
            if fast := self._path_for(pack):
                return fast.score(pack, every=every, editor=editor)
            if self._cached and editor is None and _longest(pack) <= self._fast_up_to:
                return self._cached.score(pack, every=every)
            return [self._on_reference_path(self.reference.score, request, editor) for request in pack]

    def generate(self, pack: Sequence[Request], stops: frozenset[int], editor: Editor | None = None) -> list[Tokens]:
        with self._running():
            if fast := self._path_for(pack):
                return fast.generate(pack, stops, editor)
            if self._cached and editor is None and _longest(pack) <= self._fast_up_to:
                return self._cached.generate(pack, stops)
            write = partial(self.reference.generate, stops=stops)
            return [self._on_reference_path(write, request, editor) for request in pack]

    def states(self, pack: Sequence[Request], counts: list[int], depth: float, editor: Editor | None) -> list[Tensor]:
        """Those of each prompt's last so many tokens."""
        tap = Tap(self.model, depth)
        with self._running():
            if fast := self._path_for(pack):
                return fast.states(pack, counts, editor, tap)
            read, counted = partial(self.reference.states, tap=tap), zip(pack, counts, strict=True)
            return [self._on_reference_path(read, request, editor)[-count:] for request, count in counted]

    def _on_reference_path(self, work: Callable[[Request], T], request: Request, editor: Editor | None) -> T:
        with editing(self.model, editor, request.marks) if editor else nullcontext():
            return work(request)

    def _running(self) -> AbstractContextManager[None]:
        return running(self.model, self._budget)

    def _path_for(self, pack: Sequence[Request]) -> FastPath | None:
        longest = _longest(pack)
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

    def _choose_path(self) -> None:
        model, budget, failures = self.model, self._budget, list[str]()
        probe = _probe(self._checkpoint.tokenizer)
        with self._running():
            expected = torch.tensor([self.reference.score(request).scores for request in probe]).nan_to_num(0, 0, 0)
            rounding = 5e-4 if self._checkpoint.dtype in ("float32", "float64") else 2e-2

            def proven(make: Callable[[], P]) -> P | None:
                try:
                    path = make()
                    actual = torch.tensor([scored.scores for scored in path.score(probe, every=True)])
                    if (actual.nan_to_num(0, 0, 0) - expected).norm() <= rounding * expected.norm():
                        return path
                    failures.append("the paths disagree on it")
                except (UnsupportedAttentionError, *_MISFITS) as error:
                    failures.append(str(error))
                return None

            self.fast = proven(lambda: FastPath(model, budget, owned=self._checkpoint.owned))
            # Given several tokens, Mamba's first mixer starts from an empty state, which half precision can hide here.
            forgets = any(hasattr(module, "dt_proj") for module in model.modules())
            for stepwise in (True,) if forgets else (False, True):
                if not self.shares:
                    self._cached = proven(partial(CachedPath, model, budget, stepwise=stepwise))
        if not self.shares:
            log.warning(f"This model needs the reference path, one pass an option, which is far slower: {failures[0]}.")


def _longest(pack: Sequence[Request]) -> int:
    return max(len(request.prompt) + max(map(len, request.answers), default=request.room) for request in pack)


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
