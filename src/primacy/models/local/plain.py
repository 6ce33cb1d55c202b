"""The plain path: the stock model on one whole sequence an answer. It is the tuned path's oracle and fallback."""

import inspect
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from transformers import GenerationConfig

from primacy.attention.precision import WideAttention, is_ill_conditioned
from primacy.models.local.kernels import Kernels
from primacy.models.local.packing import Request, Scored, Tokens


class PlainPath:
    def __init__(self, model: Any, token_budget: int) -> None:
        self._model, self._budget = model, token_budget
        self._keeps = "logits_to_keep" in inspect.signature(model.forward).parameters
        self._kernels = Kernels(model, fast=False)
        self._precision = WideAttention if is_ill_conditioned(model.config, next(model.parameters())) else nullcontext
        self.tokens = 0  # computed so far

    @torch.inference_mode()
    def score(self, request: Request) -> Scored:
        size = max(1, self._budget // 4 // (len(request.prompt) + max(map(len, request.answers))))
        batches = (request.answers[start : start + size] for start in range(0, len(request.answers), size))
        with self._kernels.lent(), self._precision():
            rows = [row for batch in batches for row in self._logprobs(request.prompt, batch)]
        searched = sum(len(request.prompt) + len(answer) for answer in request.answers) - len(request.prompt)
        return Scored(list(map(sum, rows)), searched, lambda answer, count: sum(rows[answer][:count]))

    def _logprobs(self, prompt: Tokens, answers: Sequence[Tokens]) -> list[list[float]]:
        model, longest = self._model, max(map(len, answers))
        # Padding goes on the right, where no real token can see it and no position moves.
        targets = torch.tensor([answer + (0,) * (longest - len(answer)) for answer in answers], device=model.device)
        prompts = torch.tensor([prompt] * len(answers), device=model.device)
        if model.config.is_encoder_decoder:
            logits = model(input_ids=prompts, labels=targets, use_cache=False).logits
        else:
            keep = {"logits_to_keep": longest} if self._keeps else {}
            inputs = torch.cat([prompts, targets[:, :-1]], dim=1)
            logits = model(input_ids=inputs, attention_mask=torch.ones_like(inputs), use_cache=False, **keep).logits
        self.tokens += prompts.numel() + targets.numel()
        logprobs = logits[:, -longest:].float().log_softmax(-1).gather(-1, targets[..., None].to(logits.device))
        return [row[: len(answer)] for row, answer in zip(logprobs[..., 0].tolist(), answers, strict=True)]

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
