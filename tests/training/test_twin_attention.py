"""Each kind of attention, against a Llama written out from the formulas."""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from choosers import LABELS, rows, trials
from tiny_models import tokenizer
from torch.utils._python_dispatch import TorchDispatchMode

import primacy
from primacy.attention.kernel import sigmoid_attention
from primacy.experiments.twins.recipes import ATTENTIONS, recipe_of
from primacy.experiments.twins.training.learner import Learner, Ranks, skeleton

TOKENS = torch.randint(5, 261, (2, 19), generator=torch.Generator().manual_seed(0))


def saved(attention, **changes):
    """An untrained twin, with weights large enough that a wrong formula shows, after saving and loading."""
    recipe = recipe_of("smoke", {"spread": 0.3, "heads": 4, "key_heads": 2, "context": 400} | changes)
    learner = Learner(skeleton(recipe, attention, 261), recipe, [], 0, Ranks(torch.device("cpu")))
    learner.save(Path("twin"), tokenizer("<s> $A"))
    return primacy.load_twin("twin")


def by_hand(model, attention, turned=4):
    def rotated(vectors):
        pair = torch.arange(4)
        angles = torch.arange(vectors.shape[2])[:, None] * 10_000 ** (-pair / 4) * (pair < turned)
        turned_pairs = torch.complex(vectors[..., :4], vectors[..., 4:]) * torch.polar(torch.ones(()), angles)
        return torch.cat([turned_pairs.real, turned_pairs.imag], -1)

    states, seen = model.model.embed_tokens(TOKENS), torch.ones(19, 19).tril()
    for layer in model.model.layers:
        attn, normed = layer.self_attn, layer.input_layernorm(states)
        q, k, v = (p(normed).unflatten(2, (-1, 8)).transpose(1, 2) for p in (attn.q_proj, attn.k_proj, attn.v_proj))
        q, k, v = rotated(q), rotated(k).repeat_interleave(2, 1), v.repeat_interleave(2, 1)
        scores = q @ k.mT / math.sqrt(8) - math.log(400) * (attention == "sigmoid-biased")
        weights = seen * (scores.sigmoid() if attention.startswith("sigmoid") else scores.exp())
        idle = (q @ attn.idle_key[..., None] / math.sqrt(8)).exp() if attention == "learned-key" else 0
        if attention not in ("sigmoid", "sigmoid-biased"):
            weights = weights / (weights.sum(-1, keepdim=True) + idle)
        gate = attn.head_gate(normed).sigmoid()[..., None] if attention == "gated" else 1
        states = states + attn.o_proj(((weights @ v).transpose(1, 2) * gate).flatten(2))
        states = states + layer.mlp(layer.post_attention_layernorm(states))
    return model.lm_head(model.model.norm(states))


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_logits_and_gradients_are_the_formulas_on_every_path(attention, monkeypatch):
    monkeypatch.setattr("primacy.attention.kernel.SIGMOID_SCORES", {"cpu": 600})
    model, _ = saved(attention)
    expected, actual = by_hand(model, attention), model(TOKENS).logits
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=0)
    ours, theirs = (torch.autograd.grad(logits.square().mean(), [*model.parameters()]) for logits in (actual, expected))
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=1e-3)
    with torch.no_grad():
        with primacy.edited(model, "scale:weight=1"):
            torch.testing.assert_close(model(TOKENS).logits, expected, atol=2e-4, rtol=0)
        padded, mask = (torch.nn.functional.pad(part, (3, 0)) for part in (TOKENS, torch.ones_like(TOKENS)))
        places = (mask.cumsum(1) - 1).clamp(min=0)
        start = model(padded[:, :-3], mask[:, :-3], places[:, :-3])
        rest = model(padded[:, -3:-1], mask[:, :-1], places[:, -3:-1], start.past_key_values)
        cached = model(TOKENS[:, -1:], None, None, model(TOKENS[:, :-1]).past_key_values)
    pieces = torch.cat([start.logits[:, 3:], rest.logits, cached.logits], 1)
    torch.testing.assert_close(pieces, expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize(("positions", "turned"), [("p-rope", 3), ("none", 0)])
def test_positions_survive_saving(positions, turned):
    model, _ = saved("softmax", positions=positions)
    torch.testing.assert_close(model(TOKENS).logits, by_hand(model, "softmax", turned), atol=2e-4, rtol=0)


@pytest.mark.parametrize("attention", ["sigmoid", "sigmoid-normalised", "learned-key", "gated"])
def test_an_audit_takes_the_fast_path_and_it_equals_the_reference(attention):
    saved(attention)
    how = {"labels": LABELS, "scores": "all", "edit": "temperature:value=2,layers=1", "progress": False}
    fast, reference = (trials(primacy.audit(rows(3), "twin", plain=p, out=str(p), **how).folder) for p in (False, True))
    assert json.loads(Path("False/config.json").read_text())["observed"]["path"] == "tuned"
    for ours, theirs in zip(fast, reference, strict=True):
        assert ours["logprobs"] == pytest.approx(theirs["logprobs"], abs=1e-3)


def test_sigmoid_attention_never_holds_the_whole_matrix():
    class Largest(TorchDispatchMode):
        most = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            self.most = max(self.most, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    parts, kept = [torch.randn(1, 1, 4096, 8, requires_grad=True) for _ in range(3)], []
    with Largest() as largest, torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        sigmoid_attention(*parts, None, 0.0).sum().backward()
    assert largest.most <= 4096**2 / 16 and sum(map(torch.numel, kept)) == 3 * 4096 * 8


def test_a_twin_is_never_run_as_softmax():
    model, _ = saved("sigmoid")
    with pytest.raises(KeyError, match="load_twin"):
        transformers.LlamaForCausalLM.from_pretrained("twin", attn_implementation="eager")
    model.set_attn_implementation("sdpa")
    with pytest.raises(primacy.InputError, match="always softmax"):
        model(TOKENS)


@pytest.mark.slow
def test_plain_transformers_refuses_a_twin():
    saved("sigmoid")
    program = "import transformers; transformers.AutoModelForCausalLM.from_pretrained('twin')"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode and "primacy_twin" in done.stderr
