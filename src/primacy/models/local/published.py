"""Published pairs trained with and without a sink, read as twins so that none of their authors' code runs.

They are softpick's (Zuhri et al. 2025), in flash-linear-attention's layout, and gated attention's (Qiu et al. 2025).
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
from torch import Tensor

from primacy.errors import InputError
from primacy.models.local.twin import TwinConfig

Settings = Mapping[str, Any]
"""A checkpoint's config.json."""

_GATE = "headwise_attn_output_gate"
_FUNCTIONS = {f"{kernel}_attn": "softmax" for kernel in ("flash", "parallel", "naive")}
_FUNCTIONS |= {f"{kernel}_softpick_attn": "softpick" for kernel in ("parallel", "naive")}
_UNSUPPORTED = ("qkv_bias", "window_size", "use_sliding_window", "rope_scaling", "elementwise_attn_output_gate")
_AS_IN_LLAMA = (
    "vocab_size", "hidden_size", "num_hidden_layers", "max_position_embeddings", "tie_word_embeddings", "rope_theta",
    "bos_token_id", "eos_token_id",
)  # fmt: skip
_NAMES = {
    ".embeddings.": ".embed_tokens.",
    ".attn_norm.": ".input_layernorm.",
    ".mlp_norm.": ".post_attention_layernorm.",
    ".attn.": ".self_attn.",
}
_NORMED = {".q_proj.": ".q_proj.0.", ".k_proj.": ".k_proj.0.", ".q_norm.": ".q_proj.2.", ".k_norm.": ".k_proj.2."}


def is_published(settings: Settings) -> bool:
    kind = settings.get("model_type")
    return (kind == "transformer" and "num_heads" in settings) or (kind == "qwen3" and _GATE in settings)


def twin_config(settings: Settings) -> TwinConfig:
    """A setting that is left out has its authors' default."""
    if unsupported := [name for name in _UNSUPPORTED if settings.get(name)]:
        raise InputError(f"its attention has {unsupported[0]}, which primacy does not reproduce")
    if settings.get("hidden_act", "silu") not in ("silu", "swish"):
        raise InputError(f"its activation is {settings['hidden_act']}, which primacy does not reproduce")
    common = {name: settings[name] for name in _AS_IN_LLAMA if name in settings}
    dtype = settings.get("dtype") or settings.get("torch_dtype")
    own = _gated(settings) if _GATE in settings else _softpick(settings)
    return TwinConfig(**{"rope_theta": 10_000.0, "dtype": dtype} | common | own)


def _softpick(settings: Settings) -> dict[str, Any]:
    if (function := settings.get("attn_impl", "flash_attn")) not in _FUNCTIONS:
        raise InputError(f"its attention is {function}, which primacy does not reproduce")
    usual = 256 * math.ceil(int(settings["hidden_size"] * (settings.get("hidden_ratio") or 4) * 2 / 3) / 256)
    return {
        "attention": _FUNCTIONS[function],
        "num_attention_heads": settings["num_heads"],
        "num_key_value_heads": settings.get("num_kv_heads"),
        "intermediate_size": settings.get("intermediate_size") or usual,
        "rms_norm_eps": settings.get("norm_eps", 1e-6),
        "qk_norm": settings.get("qk_norm", False),
    }


def _gated(settings: Settings) -> dict[str, Any]:
    return {name: settings[name] for name in ("num_attention_heads", "num_key_value_heads", "intermediate_size")} | {
        "attention": "gated" if settings[_GATE] else "softmax",
        "head_dim": settings.get("head_dim", 128),
        "rms_norm_eps": settings.get("rms_norm_eps", 1e-6),
        "qk_norm": settings.get("use_qk_norm", True),
    }


def twin_weights(source: str, revision: str | None, config: TwinConfig) -> dict[str, Tensor]:
    """From a folder or a Hub id, under a twin's names."""
    if not Path(source).is_dir():
        source = huggingface_hub.snapshot_download(source, revision=revision, allow_patterns="model*.safetensors")
    if not (files := sorted(Path(source).glob("model*.safetensors"))):
        raise InputError("it has no model.safetensors")
    weights = {}
    for name, tensor in (pair for path in files for pair in safetensors.torch.load_file(path).items()):
        if config.attention == "gated" and ".q_proj." in name:  # each key head's queries are followed by their gates
            groups = tensor.unflatten(0, (config.num_key_value_heads, -1))
            queries = groups.shape[1] // (config.head_dim + 1) * config.head_dim
            tensor = groups[:, :queries].flatten(0, 1)
            weights[name.replace(".q_proj.", ".head_gate.")] = groups[:, queries:].flatten(0, 1)
        for old, new in (_NAMES | (_NORMED if config.qk_norm else {})).items():
            name = name.replace(old, new)
        weights[name] = tensor
    return weights
