"""`--dtype int8`: a model's products in 8-bit integers, on an x86 CPU. All else, the logits included, stays float32.

Each token and each row of weights has its own scale, so no prompt's rounding depends on another's.
"""

import weakref
from functools import cache
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

from primacy.models.local.kernels import bound_kernel_caches

# Without VNNI a processor adds two products in 16 bits, which holds them only if the weights keep to 7.
LARGEST_WEIGHT, LARGEST_INPUT, INPUT_ZERO = 63, 127, 128
BLOCK = 64
_KEPT = frozenset({"gate", "router", "dt_proj"})  # routers, and a layer whose weight Mamba reads for itself
_SIDE_BY_SIDE = frozenset({"q_proj", "k_proj", "v_proj", "gate_proj", "up_proj", "q", "k", "v", "wi_0", "wi_1"})


@cache
def _rotation() -> Tensor:
    with torch.inference_mode(False):
        return torch.from_numpy(hadamard(BLOCK) / BLOCK**0.5).float()


def _spread(rows: Tensor) -> Tensor:
    """Rotate each block of channels. Done to both sides, it leaves a product as it was.

    Trained models have a few channels a hundred times the rest, which would otherwise take all of the 8 bits.
    """
    return (rows.reshape(-1, BLOCK) @ _rotation()).view(rows.shape)


def _scales(rows: Tensor, largest: int) -> Tensor:
    return torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True)).clamp_(min=1e-30).div_(largest)


class Rounding:
    """Tokens as bytes, with their scales. Layers that take the same tensor in turn share one."""

    def __init__(self) -> None:
        self._last: tuple[weakref.ref[Tensor], Tensor, Tensor] | None = None

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if self._last is None or self._last[0]() is not inputs:
            rows = _spread(inputs.reshape(-1, inputs.shape[-1]))
            scales = _scales(rows, LARGEST_INPUT)
            steps = rows.div_(scales).add_(INPUT_ZERO + 0.5).to(torch.uint8)  # the half rounds to the nearest
            self._last = weakref.ref(inputs, self._forget), steps, scales
        return self._last[1:]

    def _forget(self, _: object) -> None:
        self._last = None


class Int8Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, rounding: Rounding) -> None:
        super().__init__()
        self._rounding = rounding
        bound_kernel_caches()
        rows = _spread(weight.float().contiguous())
        scales = _scales(rows, LARGEST_WEIGHT)
        self._packed = torch.ops.onednn.qlinear_prepack(rows.div_(scales).round_().to(torch.int8), [256, rows.shape[1]])
        self._scales, self._zeros = scales[:, 0], torch.zeros(len(rows), dtype=torch.long)
        # Only its shape and type are real, for those who count parameters or cast to the weight's type.
        self.weight = nn.Parameter(torch.tensor(torch.nan).expand(weight.shape), requires_grad=False)
        self.bias = None if bias is None else nn.Parameter(bias.float(), requires_grad=False)

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled() and inputs.requires_grad:
            raise RuntimeError("an int8 model has no gradient. Leave out --dtype int8")
        steps, scales = self._rounding(inputs)
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, INPUT_ZERO, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(scales)
        return (outputs if self.bias is None else outputs.add_(self.bias)).view(*inputs.shape[:-1], -1)


def quantise(model: Any) -> None:
    """The model may be in half precision, so that it is never held whole in float32."""
    head = model.get_output_embeddings()
    for parent in list(model.modules()):
        rounding = Rounding()
        for name, layer in parent.named_children():
            transposed = type(layer).__name__ == "Conv1D"  # GPT-2's
            if (transposed or type(layer) is nn.Linear) and layer is not head and name not in _KEPT:
                weight = layer.weight.detach().T if transposed else layer.weight.detach()
                if weight.shape[1] % BLOCK == 0:
                    setattr(
                        parent, name, Int8Linear(weight, layer.bias, rounding if name in _SIDE_BY_SIDE else Rounding())
                    )
    model.float()
