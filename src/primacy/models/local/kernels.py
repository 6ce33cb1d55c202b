"""Faster float32 kernels for a model on an x86 CPU, lent to it for the length of a pass.

PyTorch sends float32 products to MKL, which lays the weights out again at every call and leaves AVX-512 unused on
AMD processors. oneDNN, which PyTorch also ships, does the same arithmetic on weights laid out once.
"""

import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from primacy.attention.precision import centred, is_ill_conditioned

REPACK_BYTES = 2 * 2**30  # laid-out weights are a second copy, which a larger model should not pay for
# oneDNN compiles a kernel of about 1 MB for each shape, and it and PyTorch each keep the last 1,024. Our passes come in
# every length, so a long run would fill both. They read these when first used.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "128"}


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


def available() -> bool:
    return platform.machine().lower() in {"x86_64", "amd64"} and bool(torch.backends.mkldnn.is_available())


class Kernels:
    """With `fast` off, only what an ill-conditioned model needs is replaced."""

    def __init__(self, model: Any, *, fast: bool = True) -> None:
        self._forwards: dict[nn.Module, Callable[[Tensor], Tensor]] = {}
        weights = list(model.parameters())
        fast = fast and available() and all(w.device.type == "cpu" and w.dtype == torch.float32 for w in weights)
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
