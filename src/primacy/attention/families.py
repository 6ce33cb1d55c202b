"""The families of models whose attention can be edited and recorded, and what must be known of each."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from primacy.errors import NotApplicableError

TWIN = "primacy_twin"  # a twin's model type, and the name under which its own passes find the attention function
_ROTARY = frozenset({"llama", "qwen2", "qwen3", "mistral", "gemma", "gemma2", "gemma3", "gemma3_text", "gpt_neox"})
_ROTARY |= {TWIN}
_FAMILIES = _ROTARY | {"gpt2", "t5"}


@dataclass(frozen=True, kw_only=True)
class Anatomy:
    """T5's layers are its encoder's, then its decoder's attention to the encoder: all that reads the prompt."""

    layers: int
    heads: int
    encoder_layers: int  # 0 for a decoder
    rotary: bool
    window: int | None  # the most tokens that it was made for


def anatomy(config: Any) -> Anatomy:
    if config.model_type not in _FAMILIES:
        raise NotApplicableError(
            f"The attention of a {config.model_type} model cannot be edited or recorded. Use a GPT-2, Llama, Qwen, "
            "Mistral, Gemma, GPT-NeoX or T5 model."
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


def stacks(model: Any) -> list[nn.Module]:
    """The modules that take tokens and a mask, and run the layers."""
    return [model.get_encoder(), model.get_decoder()] if model.config.is_encoder_decoder else [model.base_model]


def frequencies(model: Any, layer: int) -> Tensor:
    """A rotary layer's angle a position for each pair, fastest first. Some models change them with the length."""
    rotary = model.get_decoder().rotary_emb
    kinds = getattr(model.config.get_text_config(), "layer_types", None)
    own = getattr(rotary, f"{kinds[layer]}_inv_freq", None) if kinds else None
    found: Tensor = rotary.inv_freq if own is None else own
    return found
