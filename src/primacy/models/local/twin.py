"""A twin: transformers' Llama with another kind of attention, which the one attention function computes."""

import math
from functools import cache
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.masking_utils import sdpa_mask
from transformers.models.llama.modeling_llama import LlamaAttention, LlamaForCausalLM

from primacy.attention.families import TWIN
from primacy.attention.function import NAME, attention
from primacy.attention.kernel import Variant
from primacy.errors import InputError

FORMAT = 1
# A loader that ignores the model type, as LlamaForCausalLM does, would run a twin with softmax. This makes it fail.
_GUARD = "silu, but this is a twin: load it with primacy.load_twin"


class TwinConfig(transformers.LlamaConfig):  # type: ignore[misc]
    model_type = TWIN
    twin_format: int = FORMAT
    attention: str = "softmax"
    rope_share: float = 1.0  # of the rotary pairs, the fastest; at 0 there are no positions
    sigmoid_bias: float = 0.0

    def __post_init__(self, **settings: Any) -> None:
        self.hidden_act = "silu"
        super().__post_init__(**settings)
        if self.twin_format > FORMAT:
            raise InputError(f"This twin is in format {self.twin_format}, from a later primacy. Upgrade primacy.")

    def to_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("twin_format", "attention", "rope_share", "sigmoid_bias")}
        return {**super().to_dict(), **own, "hidden_act": _GUARD}


class Rotation(nn.Module):
    """Rotary positions. The frequencies are no buffer, so that loading and casting a model leave them alone."""

    def __init__(self, config: TwinConfig) -> None:
        super().__init__()
        pair = torch.arange(config.head_dim // 2, device="cpu")
        usual = config.rope_parameters["rope_theta"] ** (-pair.float() / len(pair))
        self.inv_freq = usual * (pair < math.floor(config.rope_share * len(pair) + 1e-9))

    def forward(self, states: Tensor, position_ids: Tensor) -> tuple[Tensor, Tensor]:
        angles = position_ids[..., None].float() * self.inv_freq.to(states.device).repeat(2)
        return angles.cos().to(states.dtype), angles.sin().to(states.dtype)


class TwinAttention(LlamaAttention):  # type: ignore[misc]
    def __init__(self, config: TwinConfig, layer: int) -> None:
        super().__init__(config, layer)
        heads, kind = config.num_attention_heads, config.attention
        self.idle_key = nn.Parameter(torch.zeros(heads, config.head_dim)) if kind == "learned-key" else None
        self.head_gate = nn.Linear(config.hidden_size, heads, bias=False) if kind == "gated" else None
        self._sigmoid = config.sigmoid_bias if kind.startswith("sigmoid") else None
        self._normalised = self._sigmoid is None or kind == "sigmoid-normalised"

    def forward(self, hidden_states: Tensor, *args: Any, **keywords: Any) -> Any:
        if (used := self.config._attn_implementation) not in (TWIN, NAME):
            raise InputError(f"A twin cannot use {used} attention, which is always softmax. Leave it as it was loaded.")
        gate = None if self.head_gate is None else self.head_gate(hidden_states).sigmoid()
        variant = Variant(sigmoid=self._sigmoid, normalised=self._normalised, key=self.idle_key, gate=gate)
        return super().forward(hidden_states, *args, variant=variant, **keywords)


class TwinForCausalLM(LlamaForCausalLM):  # type: ignore[misc]
    config_class = TwinConfig

    def __init__(self, config: TwinConfig) -> None:
        register()
        config._attn_implementation = TWIN
        super().__init__(config)
        self.model.rotary_emb = Rotation(config)
        for number, layer in enumerate(self.model.layers):
            layer.self_attn = TwinAttention(config, number)
        self.post_init()


@cache
def register() -> None:
    """Let this process's transformers load a twin's folder."""
    transformers.AttentionInterface.register(TWIN, attention)
    transformers.AttentionMaskInterface.register(TWIN, sdpa_mask)
    transformers.AutoConfig.register(TWIN, TwinConfig)
    transformers.AutoModelForCausalLM.register(TwinConfig, TwinForCausalLM)
