"""What stands in for a model's own layers during a pass: faster products on an x86 CPU, and more exact logits.

PyTorch lays the weights out again at every product, and sends float32 ones to MKL, which leaves AVX-512 unused on AMD
processors. oneDNN, which PyTorch also ships, does the same arithmetic on weights laid out once.
"""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from primacy.attention.families import centred, is_editable, is_ill_conditioned

Layer = Callable[[Tensor], Tensor]

REPACK_BYTES = 2 * 2**30  # beside a caller's own weights, laid-out ones are a second copy
KEPT_WIDE = 2**28  # weights of a half-precision output layer that may have a lasting float32 copy
WIDENED = 2**24  # and of a larger one, those that are held in float32 at once
WORTH_RELEASING = 2**16  # weights
_SWIGLU = frozenset({"LlamaMLP", "MistralMLP", "Qwen2MLP", "Qwen3MLP"})
# oneDNN compiles a kernel of about 1 MB for each shape, and it and PyTorch each keep the last 1,024. Our passes come in
# every length, so a long run would fill both. They read these when first used.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32", "LRU_CACHE_CAPACITY": "32"}


def has_onednn() -> bool:
    return platform.machine().lower() in {"x86_64", "amd64"} and bool(torch.backends.mkldnn.is_available())


def has_bfloat16() -> bool:
    return has_onednn() and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _suits_onednn(model: nn.Module) -> bool:
    kinds = {(weight.device.type, weight.dtype) for weight in model.parameters()}
    if kinds == {("cpu", torch.bfloat16)}:
        return has_bfloat16()
    return has_onednn() and kinds == {("cpu", torch.float32)}


def bound_kernel_caches() -> None:
    for name, capacity in _KERNEL_CACHES.items():
        os.environ.setdefault(name, capacity)


class Product:
    """A linear layer on oneDNN."""

    def __init__(self, weight: Tensor, bias: Tensor | None, *, repack: bool = True) -> None:
        bound_kernel_caches()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256) if repack else weight
        self._bias = bias

    def __call__(self, inputs: Tensor, then: str = "none") -> Tensor:
        if torch.is_grad_enabled() and inputs.requires_grad:  # oneDNN's has no backward pass
            return nn.functional.linear(inputs, self.weight.to_dense(), self._bias)
        rows = inputs.reshape(-1, inputs.shape[-1])
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self.weight, self._bias, then, [], "")
        return outputs.view(*inputs.shape[:-1], outputs.shape[-1])


class Kernels:
    """They are lent to the model for the length of a pass. With `fast` off, only what exactness needs is replaced.

    A model that is `owned` was loaded for us alone, so its laid-out weights replace the first copy for good.
    """

    def __init__(self, model: Any, *, fast: bool = True, owned: bool = False) -> None:
        self.scored: list[int] | None = None  # the only rows of the next pass whose logits are wanted
        self._forwards: dict[nn.Module, Layer] = {}
        head = model.get_output_embeddings()
        if fast := fast and _suits_onednn(model):
            small = 4 * model.num_parameters() <= REPACK_BYTES
            self._speed_up(model, head, repack=small, replace=owned and is_editable(model.config))
        if "forward" in vars(head):  # already wrapped by someone else
            return
        if is_ill_conditioned(model.config, next(model.parameters())):
            weight = centred(head.weight.detach())
            stock = partial(nn.functional.linear, weight=weight, bias=head.bias)
            self._forwards[head] = Product(weight, head.bias) if fast else stock
        elif type(head) is nn.Linear and head.weight.element_size() == 2:
            # bfloat16 would round a logit near 20 to an eighth, and so tie options that the model tells apart.
            if fast and head.weight.numel() <= KEPT_WIDE:
                wide = Product(head.weight.detach().float(), None if head.bias is None else head.bias.float())
                self._forwards[head] = lambda states: wide(states.float())
            else:
                self._forwards[head] = partial(_widened_in_pieces, head)

    def _speed_up(self, model: nn.Module, head: nn.Module, *, repack: bool, replace: bool) -> None:
        """Only the families that we know are sure to use a weight through its layer alone, as `replace` needs."""
        for module in model.modules():
            if "forward" in vars(module):
                continue
            if type(module) is nn.Linear and replace and module is not head:
                vars(module)["forward"] = product = Product(module.weight.detach(), module.bias)
                module.weight = nn.Parameter(product.weight, requires_grad=False)
                if module.weight.numel() >= WORTH_RELEASING:
                    release_freed_memory()
            elif module is head and type(module) is nn.Linear and replace:  # a second copy would gain about 1%
                self._forwards[module] = Product(module.weight.detach(), module.bias, repack=False)
            elif type(module) is nn.Linear:
                self._forwards[module] = Product(module.weight.detach(), module.bias, repack=repack)
            elif type(module).__name__ == "Conv1D" and repack:  # GPT-2's linear layer, stored transposed
                self._forwards[module] = Product(
                    module.get_parameter("weight").detach().T, module.get_parameter("bias")
                )
            elif type(module).__name__ == "NewGELUActivation":  # the same formula in one operation, not eight
                self._forwards[module] = partial(nn.functional.gelu, approximate="tanh")
        blocks = [module for module in model.modules() if _is_plain_swiglu(module)]
        for block in blocks:
            self._forwards[block] = partial(self._swiglu, block)
        if blocks and blocks[-1] is getattr(getattr(model.base_model, "layers", [None])[-1], "mlp", None):
            self._forwards[blocks[-1]] = partial(self._where_scored, self._forwards[blocks[-1]])

    def _swiglu(self, block: Any, inputs: Tensor) -> Tensor:
        """With the activation inside the product, while its outputs are still in the cache."""
        gate = block.gate_proj.forward
        gated = gate(inputs, "swish") if isinstance(gate, Product) else block.act_fn(gate(inputs))
        outputs: Tensor = block.down_proj(gated.mul_(block.up_proj(inputs)))
        return outputs

    def _where_scored(self, last: Layer, inputs: Tensor) -> Tensor:
        """Nothing but the logits is made from the last layer's output."""
        if self.scored is None or len(self.scored) == inputs.shape[1]:
            return last(inputs)
        outputs = torch.zeros_like(inputs)
        outputs[:, self.scored] = last(inputs[:, self.scored])
        return outputs

    @contextmanager
    def lent(self) -> Iterator[None]:
        for module, forward in self._forwards.items():
            vars(module)["forward"] = forward
        try:
            yield
        finally:
            for module in self._forwards:
                del vars(module)["forward"]


def release_freed_memory() -> None:
    """glibc keeps what is freed between blocks in use, or on the threads that transformers loads weights with."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _is_plain_swiglu(module: Any) -> bool:
    if type(module).__name__ not in _SWIGLU or "forward" in vars(module):
        return False
    hooked = any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())
    return type(module.act_fn).__name__ in ("SiLU", "SiLUActivation") and not hooked


def _widened_in_pieces(head: nn.Linear, states: Tensor) -> Tensor:
    pieces = head.weight.split(max(WIDENED // head.in_features, 1))
    logits = torch.cat([nn.functional.linear(states.float(), piece.float()) for piece in pieces], -1)
    return logits if head.bias is None else logits + head.bias
