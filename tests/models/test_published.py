"""The published pairs' checkpoints, against their papers' formulas written out on the same random weights."""

import json
import math
from pathlib import Path

import pytest
import torch
from choosers import trials
from safetensors.torch import save_file
from tiny_models import tokenizer

import primacy
from primacy.models.local.inspection import Inspector

WIDTH, HEADS, KEY_HEADS, HEAD, MLP, WORDS = 32, 4, 2, 8, 256, 261
SIZE = {"hidden_size": WIDTH, "num_hidden_layers": 2, "vocab_size": WORDS, "max_position_embeddings": 512}
LINEAR = SIZE | {"model_type": "transformer", "num_heads": HEADS, "num_kv_heads": KEY_HEADS, "hidden_act": "swish"}
QWEN = SIZE | {"model_type": "qwen3", "num_attention_heads": HEADS, "num_key_value_heads": KEY_HEADS, "head_dim": HEAD}
QWEN |= {"intermediate_size": MLP, "rope_theta": 1e6, "auto_map": {"AutoConfig": "configuration_qwen3.Qwen3Config"}}
MODELS = {
    "vanilla": LINEAR | {"attn_impl": "parallel_attn"},
    "softpick": LINEAR | {"attn_impl": "parallel_softpick_attn"},
    "baseline": QWEN | {"headwise_attn_output_gate": False},
    "gated": QWEN | {"headwise_attn_output_gate": True},
}


def names(kind):
    if MODELS[kind]["model_type"] == "qwen3":
        return "embed_tokens", "self_attn", "input_layernorm", "post_attention_layernorm"
    return "embeddings", "attn", "attn_norm", "mlp_norm"


def saved(kind, **changes):
    torch.manual_seed(0)
    embed, attention, first_norm, second_norm = names(kind)
    layer = {first_norm: [WIDTH], second_norm: [WIDTH], "mlp.down_proj": [WIDTH, MLP]}
    layer |= {"mlp.gate_proj": [MLP, WIDTH], "mlp.up_proj": [MLP, WIDTH]}
    rows = {"q": HEADS * (HEAD + (kind == "gated")), "k": KEY_HEADS * HEAD, "v": KEY_HEADS * HEAD, "o": WIDTH}
    layer |= {f"{attention}.{part}_proj": [count, WIDTH] for part, count in rows.items()}
    layer |= {f"{attention}.{part}_norm": [HEAD] for part in "qk" if attention == "self_attn"}
    shapes = {f"model.layers.{number}.{name}": shape for number in range(2) for name, shape in layer.items()}
    shapes |= {f"model.{embed}": [WORDS, WIDTH], "model.norm": [WIDTH], "lm_head": [WORDS, WIDTH]}
    weights = {name: 0.2 * torch.randn(shape) + ("norm" in name) for name, shape in shapes.items()}
    tokenizer("<s> $A").save_pretrained(kind)
    Path(kind, "config.json").write_text(json.dumps(MODELS[kind] | changes))
    save_file({f"{name}.weight": weight for name, weight in weights.items()}, f"{kind}/model.safetensors")
    return {name: weight.double() for name, weight in weights.items()}


def by_formula(kind, weights, tokens):
    """The logits, and the first layer's attention weights."""
    embed, attention, first_norm, second_norm = names(kind)
    angles = torch.arange(len(tokens))[:, None] * MODELS[kind].get("rope_theta", 1e4) ** (-torch.arange(4) / 4)

    def norm(x, weight):
        return x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt() * weight

    def turned(x):
        pairs = torch.complex(x[:, :4], x[:, 4:]) * torch.polar(torch.ones_like(angles), angles)
        return torch.cat([pairs.real, pairs.imag], -1)

    states, maps = weights[f"model.{embed}"][tokens], []
    for number in range(2):
        own = {name.removeprefix(f"model.layers.{number}."): weight for name, weight in weights.items()}
        x, outputs = norm(states, own[first_norm]), []
        queries, keys, values = ((x @ own[f"{attention}.{part}_proj"].T).chunk(KEY_HEADS, -1) for part in "qkv")
        for group, member in (divmod(head, 2) for head in range(HEADS)):
            query, key = queries[group][:, member * HEAD :][:, :HEAD], keys[group]
            if attention == "self_attn":
                query, key = norm(query, own["self_attn.q_norm"]), norm(key, own["self_attn.k_norm"])
            raw = ((turned(query) @ turned(key).T / math.sqrt(HEAD)).exp() - (kind == "softpick") * 1).tril()
            maps.append(raw.relu() / (raw.abs().sum(-1, keepdim=True) + 1e-8))
            gate = queries[group][:, 2 * HEAD + member, None].sigmoid() if kind == "gated" else 1
            outputs.append(maps[-1] @ values[group] * gate)
        states = states + torch.cat(outputs, -1) @ own[f"{attention}.o_proj"].T
        x = norm(states, own[second_norm])
        inner = torch.nn.functional.silu(x @ own["mlp.gate_proj"].T) * (x @ own["mlp.up_proj"].T)
        states = states + inner @ own["mlp.down_proj"].T
    return norm(states, weights["model.norm"]) @ weights["lm_head"].T, torch.stack(maps[:HEADS])


@pytest.mark.parametrize("kind", MODELS)
def test_logits_and_attention_are_those_of_the_formulas(kind):
    weights, (model, tok) = saved(kind), primacy.load_twin(kind)
    tokens = torch.tensor(tok("A short text to read").input_ids)
    logits, maps = by_formula(kind, weights, tokens)
    torch.testing.assert_close(model(tokens[None]).logits[0].double(), logits, atol=1e-3, rtol=0)
    last = Inspector(model).attention(tokens[None].numpy()).last[0, 0]
    assert last == pytest.approx((maps[:, -1] / maps[:, -1].sum(-1, keepdim=True)).nan_to_num().numpy(), abs=1e-4)


@pytest.mark.parametrize("kind", ["softpick", "gated"])
def test_an_audit_takes_the_fast_path_and_scores_as_the_plain_one(kind):
    saved(kind)
    how = {"labels": ["red", "rose", "tan"], "scores": "all", "progress": False}
    fast, plain = (primacy.audit(["one", "two"], kind, plain=plain, out=str(plain), **how) for plain in (False, True))
    assert json.loads((fast.folder / "config.json").read_text())["observed"]["path"] == "tuned"
    found, wanted = (torch.tensor([one["logprobs"] for one in trials(result.folder)]) for result in (fast, plain))
    torch.testing.assert_close(found, wanted, atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("gated", {"elementwise_attn_output_gate": True}, "has elementwise_attn_output_gate"),
        ("softpick", {"attn_impl": "parallel_rectified_attn"}, "is parallel_rectified_attn"),
        ("softpick", {"num_hidden_layers": 3}, "has no weights for"),
    ],
)
def test_what_is_not_reproduced_is_refused(kind, changes, message):
    saved(kind, **changes)
    with pytest.raises(primacy.ModelError, match=message):
        primacy.load_twin(kind)
