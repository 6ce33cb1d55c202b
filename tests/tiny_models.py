"""Tiny random models and a byte tokenizer, made in memory, and an oracle that uses nothing of ours."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

SPECIALS = ["<pad>", "</s>", "<s>", "<|start|>", "<|end|>"]
CHAT = (
    "{{ bos_token }}{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
_IDS = {"vocab_size": 261, "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
_SIZE = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
_GROUPED = _SIZE | {"num_key_value_heads": 2, "head_dim": 8}
_MIXED = {"layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
_GEMMA4 = _GROUPED | {"num_hidden_layers": 4, "layer_types": 2 * _MIXED["layer_types"], "num_kv_shared_layers": 2}
_GEMMA4 |= {"sliding_window": 9, "global_head_dim": 16}
_GEMMA4 |= {"vocab_size_per_layer_input": 261, "hidden_size_per_layer_input": 8}
FAMILIES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "llama": _GROUPED,
    "gpt_neox": _SIZE,
    "qwen2": _GROUPED | _MIXED | {"use_sliding_window": True, "sliding_window": 7},
    "qwen3": _GROUPED | _MIXED | {"use_sliding_window": True, "sliding_window": 40},
    "mistral": _GROUPED | {"sliding_window": 3},
    "gemma": _GROUPED,
    "gemma2": _GROUPED | _MIXED | {"sliding_window": 9, "attn_logit_softcapping": 0.5},
    "gemma3_text": _GROUPED | _MIXED | {"sliding_window": 9},
    "gpt_oss": _GROUPED | _MIXED | {"sliding_window": 9, "num_local_experts": 2, "num_experts_per_tok": 2},
    "qwen3_moe": _GROUPED | _EXPERTS | {"num_local_experts": 3},
    "gemma4_text": _GEMMA4,
    "t5": {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "bart": {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32},
}
_LATENT = {"q_lora_rank": 8, "kv_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 8}
_SPARSE = {"num_key_value_heads": 4, "index_topk": 16, "index_head_dim": 16, "index_n_heads": 2}
_DELTA = {"layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 8, "linear_value_head_dim": 8}
_DELTA |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
_ROUTED = {"num_key_value_heads": 4, "n_routed_experts": 4, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 1}
_CHUNKED = {"attention_chunk_size": 16, "no_rope_layer_interval": 2, "floor_scale": 8}
# Those that tree attention cannot serve.
CACHED = {
    "qwen3_next": _GROUPED | _DELTA | _EXPERTS | {"num_experts": 3, "shared_expert_intermediate_size": 16},
    "qwen3_5_text": _GROUPED | _DELTA,
    "lfm2": _SIZE | {"num_key_value_heads": 2, "full_attn_idxs": [1], "block_multiple_of": 8},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
    "mamba2": {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "state_size": 4,
        "num_heads": 8,
        "head_dim": 8,
        "chunk_size": 8,
        "n_groups": 1,
    },
    "llama4_text": _GROUPED | _CHUNKED | {"intermediate_size_mlp": 32, "num_local_experts": 2},
    "deepseek_v3": _SIZE | _LATENT | _EXPERTS | _ROUTED,
    "bloom": FAMILIES["bloom"],
}
_UNUSUAL = {
    "granite": _SIZE | {"logits_scaling": 4.0},
    "cohere2": _SIZE | _MIXED | {"sliding_window": 9, "logit_scale": 0.25},
    "deepseek_v32": _SIZE | _LATENT | _SPARSE,
    "bert-generation": _SIZE,
}


def tokenizer(wrap="$A", chat=None):
    vocabulary = [*SPECIALS, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({token: index for index, token in enumerate(vocabulary)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(SPECIALS)
    backend.post_processor = processors.TemplateProcessing(single=wrap, special_tokens=[("</s>", 1), ("<s>", 2)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token="</s>", bos_token="<s>", chat_template=chat
    )


def tiny(family="llama", *, seed=0, chat=None, **changes):
    """A model and its tokenizer. Weights are large enough that a wrong position or mask shows."""
    torch.manual_seed(seed)
    settings = _IDS | {"initializer_range": 0.3} | (FAMILIES | CACHED | _UNUSUAL)[family] | changes
    config = transformers.AutoConfig.for_model(family, **settings)
    auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    eager = {"attn_implementation": "eager"} if family == "gemma2" else {}  # only eager applies its softcap
    wrap = "$A </s>" if config.is_encoder_decoder else "<s> $A"
    model = auto.from_config(config, **eager).eval()
    for name, weight in model.named_parameters():
        if name.endswith(".sinks"):
            weight.data += 2  # enough to take most of a short row's attention
    return model, tokenizer(wrap, chat)


@torch.no_grad()
def stock_score(model, tok, text, option, marker=True):
    """An option's log-probability after a prompt without chat, by one unpadded stock pass."""
    prompt = tok(text).input_ids
    if model.config.is_encoder_decoder:
        answer = tok(option).input_ids
        logits = model(input_ids=torch.tensor([prompt]), labels=torch.tensor([answer])).logits[0]
    else:
        whole = tok(f"{text} {option}\n").input_ids
        answer = whole[len(prompt) :]
        logits = model(torch.tensor([whole])).logits[0, len(prompt) - 1 : -1]
    return float(logits.double().log_softmax(-1)[range(len(answer)), answer][: None if marker else -1].sum())


EDITABLE = ["gpt2", "llama", "gpt_neox", "qwen2", "qwen3", "mistral", "gemma", "gemma2", "gemma3_text", "t5"]
EDITABLE += ["qwen3_moe", "gemma4_text", "gpt_oss"]


_PICTURES = _SIZE | {"num_hidden_layers": 1, "image_size": 8, "patch_size": 4}
_QWEN_PICTURES = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 4, "out_hidden_size": 32}
_SECTIONS = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
MULTIMODAL = {  # the text model's settings, and the others
    "gemma3": (FAMILIES["gemma3_text"], {"vision_config": _PICTURES, "mm_tokens_per_image": 4}),
    "gemma4": (_GEMMA4, {"vision_config": _GROUPED | {"num_hidden_layers": 1, "position_embedding_size": 8}}),
    "mistral3": (_GROUPED | {"model_type": "mistral"}, {"vision_config": _PICTURES, "image_token_index": 4}),
    "qwen3_vl": (_GROUPED | _SECTIONS, {"vision_config": _QWEN_PICTURES | {"deepstack_visual_indexes": [0]}}),
    "qwen3_5": (CACHED["qwen3_5_text"], {"vision_config": _QWEN_PICTURES}),
    "llama4": (
        CACHED["llama4_text"],
        {"vision_config": _PICTURES | {"projector_input_dim": 8, "projector_output_dim": 8}},
    ),
}


def with_vision(family="gemma3"):
    """As a family's larger sizes ship: the text model inside one that also sees."""
    torch.manual_seed(0)
    text, others = MULTIMODAL[family]
    config = transformers.AutoConfig.for_model(family, text_config=_IDS | text | {"initializer_range": 0.3}, **others)
    return transformers.AutoModelForImageTextToText.from_config(config).eval(), tokenizer("<s> $A")


@torch.no_grad()
def stock_attention(model, tokens):
    """[layers, heads, queries, keys] by transformers' own eager attention; for T5, the encoder's."""
    before = model.config._attn_implementation
    model.set_attn_implementation("eager")
    stack = model.get_encoder() if model.config.is_encoder_decoder else model
    weights = torch.cat(stack(input_ids=torch.tensor([list(tokens)]), output_attentions=True).attentions)
    model.set_attn_implementation(before)
    return weights


def tiny_encoder(folder):
    """A BERT in a folder, in which a token's state depends mostly on the token."""
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=261, max_position_embeddings=64, **_SIZE)
    model, tok = transformers.BertModel(config), tokenizer("<s> $A </s>")
    model.embeddings.position_embeddings.weight.data *= 0.05
    tok.cls_token, tok.sep_token, tok.model_max_length = "<s>", "</s>", 64
    model.save_pretrained(folder)
    tok.save_pretrained(folder)
    return folder
