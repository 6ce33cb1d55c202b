"""The reference path: the stock model on one whole sequence an answer. It is the fast path's check and fallback."""

import inspect
import itertools
import os
import platform
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationConfig

from primacy.attention.families import WideAttention, centred, is_ill_conditioned
from primacy.models.local.packing import Request, Scored, Tokens
from primacy.models.local.tokens import window_of

REPACK_BYTES = 2 * 2**30  # laid-out weights are a second copy, which a larger model should not pay for
# oneDNN compiles a kernel of about 1 MB for each shape, and it and PyTorch each keep the last 1,024. Our passes come in
# every length, so a long run would fill both. They read these when first used.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "128"}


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


class Kernels:
    """Faster float32 kernels for a model on an x86 CPU, lent to it for the length of a pass.

    PyTorch sends float32 products to MKL, which lays the weights out again at every call and leaves AVX-512 unused on
    AMD processors. oneDNN, which PyTorch also ships, does the same arithmetic on weights laid out once. With `fast`
    off, only what an ill-conditioned model needs is replaced.
    """

    def __init__(self, model: Any, *, fast: bool = True) -> None:
        self._forwards: dict[nn.Module, Callable[[Tensor], Tensor]] = {}
        weights = list(model.parameters())
        fast = fast and has_onednn() and all(w.device.type == "cpu" and w.dtype == torch.float32 for w in weights)
        if fast:
            self._speed_up(model, weights)
        head = model.get_output_embeddings()
        if is_ill_conditioned(model.config, weights[0]) and "forward" not in vars(head):
            weight = centred(head.weight.detach())
            stock = partial(nn.functional.linear, weight=weight, bias=head.bias)
            self._forwards[head] = linear(weight, head.bias, repack=True) if fast else stock

    def _speed_up(self, model: nn.Module, weights: list[Tensor]) -> None:
        repack = sum(weight.nbytes for weight in weights) <= REPACK_BYTES
        for module in model.modules():
            if "forward" in vars(module):  # already wrapped by someone else
                continue
            if type(module) is nn.Linear:
                self._forwards[module] = linear(module.weight.detach(), module.bias, repack=repack)
            elif type(module).__name__ == "Conv1D" and repack:  # GPT-2's linear layer, stored transposed
                weight, bias = module.get_parameter("weight"), module.get_parameter("bias")
                self._forwards[module] = linear(weight.detach().T, bias, repack=True)
            elif type(module).__name__ == "NewGELUActivation":  # the same formula in one operation, not eight
                self._forwards[module] = partial(nn.functional.gelu, approximate="tanh")

    @contextmanager
    def lent(self) -> Iterator[None]:
        for module, forward in self._forwards.items():
            vars(module)["forward"] = forward
        try:
            yield
        finally:
            for module in self._forwards:
                del vars(module)["forward"]


def linear(weight: Tensor, bias: Tensor | None, *, repack: bool) -> Callable[[Tensor], Tensor]:
    for name, capacity in _KERNEL_CACHES.items():
        os.environ.setdefault(name, capacity)
    if repack:
        weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)

    def forward(inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
        return outputs.view(*inputs.shape[:-1], outputs.shape[-1])

    return forward


def has_onednn() -> bool:
    return platform.machine().lower() in {"x86_64", "amd64"} and bool(torch.backends.mkldnn.is_available())
