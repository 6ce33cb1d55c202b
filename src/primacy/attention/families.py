"""The families of models whose attention can be edited and recorded, and what must be known of each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from primacy.errors import NotApplicableError

TWIN = "primacy_twin"  # a twin's model type, and the name under which its own passes find the attention function
_ROTARY = frozenset({"llama", "qwen2", "qwen3", "mistral", "gemma", "gemma2", "gemma3", "gemma3_text", "gpt_neox"})
_ROTARY |= {"qwen3_moe", "gemma4", "gemma4_text", "gpt_oss", TWIN}
_FAMILIES = _ROTARY | {"gpt2", "t5"}


@dataclass(frozen=True, kw_only=True)
class Anatomy:
    """T5's layers are its encoder's, then its decoder's attention to the encoder: all that reads the prompt."""

    layers: int
    heads: int
    encoder_layers: int  # 0 for a decoder
    rotary: bool
    window: int | None  # the most tokens that it was made for


def is_editable(config: Any) -> bool:
    return config.model_type in _FAMILIES


def anatomy(config: Any) -> Anatomy:
    if not is_editable(config):
        raise NotApplicableError(
            f"The attention of a {config.model_type} model cannot be edited or recorded. Use a GPT-2, Llama, Qwen, "
            "Mistral, Gemma, gpt-oss, GPT-NeoX or T5 model."
        )
    if config.is_encoder_decoder:
        layers = config.num_layers + config.num_decoder_layers
        return Anatomy(
            layers=layers, heads=config.num_heads, encoder_layers=config.num_layers, rotary=False, window=None
        )
    text = config.get_text_config()
    return Anatomy(
        layers=text.num_hidden_layers,
        heads=text.num_attention_heads,
        encoder_layers=0,
        rotary=config.model_type in _ROTARY,
        window=text.max_position_embeddings,
    )


def text_config(config: Any) -> Any:
    """The language model's part of a config. An encoder-decoder's is kept whole."""
    return config if config.is_encoder_decoder else config.get_text_config()


def stacks(model: Any) -> list[nn.Module]:
    """The modules that take tokens and a mask, and run the layers."""
    return [model.get_encoder(), model.get_decoder()] if model.config.is_encoder_decoder else [model.base_model]


def frequencies(model: Any, layer: int) -> Tensor:
    """A rotary layer's angle a position for each pair, fastest first. Some models change them with the length."""
    rotary = model.get_decoder().rotary_emb
    kinds = getattr(model.config.get_text_config(), "layer_types", None)
    by_kind = getattr(rotary, f"{kinds[layer]}_inv_freq", None) if kinds else None
    angles: Tensor = rotary.inv_freq if by_kind is None else by_kind
    return angles


def is_ill_conditioned(config: Any, like: Tensor) -> bool:
    """Whether float32 loses this model's scores to rounding, as it does in GPT-NeoX's trained models.

    Pythia's queries, keys and logits all reach about 1,000, and only their small differences matter. In plain float32
    two correct implementations then disagree by 3e-3 nats. Attending in float64, and taking the common part out of the
    output layer, changes nothing in exact arithmetic and brings that to 1e-4.
    """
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
        return func(*map(_widened, args), **{name: _widened(value) for name, value in (kwargs or {}).items()}).float()


def _widened(value: object) -> object:
    return value.double() if isinstance(value, Tensor) and value.is_floating_point() else value
