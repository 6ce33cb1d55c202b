"""The reference path: the stock model on one whole sequence an answer. It is the fast path's check and fallback."""

import inspect
import itertools
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from primacy.attention.families import WideAttention, is_ill_conditioned
from primacy.models.local.kernels import Kernels
from primacy.models.local.packing import Request, Scored, Tokens
from primacy.models.local.states import Tap
from primacy.models.local.tokens import window_of


class ReferencePath:
    def __init__(self, model: Any, token_budget: int) -> None:
        self._model, self._budget, self._window = model, token_budget, window_of(model.config)
        self._keeps = "logits_to_keep" in inspect.signature(model.forward).parameters
        self._kernels = Kernels(model, fast=False)
        self._precision = WideAttention if is_ill_conditioned(model.config, next(model.parameters())) else nullcontext
        self.tokens = 0  # computed so far

    @torch.inference_mode()
    def score(self, request: Request) -> Scored:
        """Answers of one length share a pass. None is padded, which would change the keys that sparse models pick."""
        rows: dict[Tokens, list[float]] = {}
        with self._kernels.lent(), self._precision():
            for length, group in itertools.groupby(sorted(request.answers, key=len), len):
                size = max(1, self._budget // 4 // (len(request.prompt) + length))
                while batch := list(itertools.islice(group, size)):
                    rows.update(zip(batch, self._logprobs(request.prompt, batch), strict=True))
        by_answer = [rows[answer] for answer in request.answers]
        searched = sum(len(request.prompt) + len(answer) for answer in request.answers) - len(request.prompt)
        return Scored(list(map(sum, by_answer)), searched, lambda answer, count: sum(by_answer[answer][:count]))

    def _logprobs(self, prompt: Tokens, answers: Sequence[Tokens]) -> list[list[float]]:
        model = self._model
        targets = torch.tensor(answers, device=model.device)
        prompts = torch.tensor([prompt] * len(answers), device=model.device)
        if model.config.is_encoder_decoder:
            logits = model(input_ids=prompts, labels=targets, use_cache=False).logits
        else:
            inputs = torch.cat([prompts, targets], dim=1)[:, : self._window]  # the last token need not fit
            logits = self._last_logits(inputs, inputs.shape[1] - len(prompt) + 1)[:, : targets.shape[1]]
        self.tokens += prompts.numel() + targets.numel()
        logprobs = logits.float().log_softmax(-1).gather(-1, targets[..., None].to(logits.device))
        return list(logprobs[..., 0].tolist())

    def _last_logits(self, inputs: Tensor, count: int) -> Tensor:
        keep = {"logits_to_keep": count} if self._keeps else {}
        output = self._model(input_ids=inputs, attention_mask=torch.ones_like(inputs), use_cache=False, **keep)
        logits: Tensor = output.logits[:, -count:]
        return logits

    @torch.inference_mode()
    def states(self, request: Request, tap: Tap) -> Tensor:
        model, tokens = self._model, torch.tensor([request.prompt], device=self._model.device)
        self.tokens += len(request.prompt)
        encodes = model.config.is_encoder_decoder
        with self._precision():
            return tap.read(partial(model.get_encoder(), tokens) if encodes else partial(self._last_logits, tokens, 1))

    @torch.inference_mode()
    def reads_ahead(self) -> bool:
        """Whether a decoder's predictions change with the tokens after them, so that it would see the answer scored."""
        if self._model.config.is_encoder_decoder:
            return False
        rows = torch.tensor([[5, 9, 4, 7, 6, 8, 3, 6], [5, 9, 4, 7, 9, 3, 5, 4]], device=self._model.device)
        first, second = self._last_logits(rows, 8)[:, :4].float().log_softmax(-1)
        rounding = 0.01 if torch.finfo(self._model.dtype).bits >= 32 else 0.25
        return bool((first - second).abs().nanmean() > rounding)

    @torch.inference_mode()
    def generate(self, request: Request, stops: Collection[int]) -> Tokens:
        prompt = torch.tensor([request.prompt], device=self._model.device)
        # Spelt out, because a model's own defaults may sample, or penalise repeating the options last shown.
        greedy = GenerationConfig(
            max_new_tokens=request.room,
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            no_repeat_ngram_size=0,
            min_length=0,
            eos_token_id=list(stops) or None,
            pad_token_id=next(iter(stops), 0),
        )
        output = self._model.generate(prompt, attention_mask=torch.ones_like(prompt), generation_config=greedy)
        reply = tuple(output[0, 1 if self._model.config.is_encoder_decoder else len(request.prompt) :].tolist())
        self.tokens += len(request.prompt) + len(reply)
        return reply
