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
    "t5": {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "bart": {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32},
}
_LATENT = {"q_lora_rank": 8, "kv_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 8}
_SPARSE = {"num_key_value_heads": 4, "index_topk": 16, "index_head_dim": 16, "index_n_heads": 2}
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
    settings = _IDS | {"initializer_range": 0.3} | (FAMILIES | _UNUSUAL)[family] | changes
    config = transformers.AutoConfig.for_model(family, **settings)
    auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    eager = {"attn_implementation": "eager"} if family == "gemma2" else {}  # only eager applies its softcap
    wrap = "$A </s>" if config.is_encoder_decoder else "<s> $A"
    return auto.from_config(config, **eager).eval(), tokenizer(wrap, chat)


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


def with_vision():
    """Gemma 3 as its larger sizes ship: the text model inside one that also sees."""
    torch.manual_seed(0)
    text = _IDS | FAMILIES["gemma3_text"] | {"initializer_range": 0.3}
    vision = _SIZE | {"num_hidden_layers": 1, "image_size": 8, "patch_size": 4}
    config = transformers.Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    return transformers.AutoModelForCausalLM.from_config(config).eval(), tokenizer("<s> $A")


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
