"""Keep float32 scores exact in GPT-NeoX, whose trained models lose them to rounding.

Pythia's queries, keys and logits all reach about 1,000, and only their small differences matter. In plain float32
two correct implementations then disagree by 3e-3 nats. Attending in float64, and taking the common part out of the
output layer, changes nothing in exact arithmetic and brings that to 1e-4.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def is_ill_conditioned(config: Any, like: Tensor) -> bool:
    has_float64 = like.device.type in ("cpu", "cuda")
    return getattr(config, "model_type", None) == "gpt_neox" and like.dtype == torch.float32 and has_float64


def centred(head: Tensor) -> Tensor:
    """An output layer less its mean row, which adds the same to every logit."""
    return head - head.mean(0)


class WideAttention(TorchFunctionMode):
    """Within this, the stock model's own attention runs in float64."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is not torch.nn.functional.scaled_dot_product_attention:
            return func(*args, **(kwargs or {}))
        return func(*map(_widened, args), **{name: _widened(given) for name, given in (kwargs or {}).items()}).float()


def _widened(given: object) -> object:
    return given.double() if isinstance(given, Tensor) and given.is_floating_point() else given
