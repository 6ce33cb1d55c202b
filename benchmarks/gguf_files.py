"""Write a Llama or a Mamba with a byte-level vocabulary as GGUF. llama.cpp's builds come without its converter."""

import ctypes
import json
import os
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.torch import load_file


def _llama(writer, config):
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    def reshaped(name, weights):
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring pairs, and not a head's halves
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        return weights

    return gguf.MODEL_ARCH.LLAMA, reshaped


def _mamba(writer, config):
    writer.add_feed_forward_length(0)
    writer.add_head_count(0)
    writer.add_ssm_conv_kernel(config["conv_kernel"])
    writer.add_ssm_inner_size(config["intermediate_size"])
    writer.add_ssm_state_size(config["state_size"])
    writer.add_ssm_time_step_rank(config["time_step_rank"])
    writer.add_layer_norm_rms_eps(config["layer_norm_epsilon"])
    return gguf.MODEL_ARCH.MAMBA, lambda name, weights: -np.exp(weights) if "A_log" in name else weights.squeeze()


def convert(path, model, *, dtype="float16", merges=(), first=False):
    """From a Hub id or a folder. llama.cpp wants some `merges`; `first` starts each text with its token."""
    wanted = ["*.json", "model.safetensors", "merges.txt"]
    folder = Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=wanted))
    config, tokenizer = (json.loads((folder / name).read_text("utf-8")) for name in ("config.json", "tokenizer.json"))
    writer = gguf.GGUFWriter(path, config["model_type"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config.get("max_position_embeddings", 2**20))
    writer.add_embedding_length(config["hidden_size"])
    architecture, reshaped = {"llama": _llama, "mamba": _mamba}[config["model_type"]](writer, config)
    vocabulary, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if token in special else kinds.NORMAL for token in range(len(vocabulary))])
    specials = gguf.SpecialVocab(folder, load_merges=True)
    specials.merges, specials.add_special_token["bos"] = specials.merges or list(merges), first
    specials.add_to_gguf(writer)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        weights = reshaped(name, tensor.float().numpy())
        weights = weights.astype(dtype) if weights.ndim > 1 else weights
        writer.add_tensor(names.get_name(name, [".weight", ".bias"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def quantise(source, path, kind="Q8_0"):
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(path), ctypes.byref(settings)):
        raise RuntimeError(f"llama.cpp could not quantise {source}")
    return path
