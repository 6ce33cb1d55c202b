"""Cheaper arithmetic stays near the exact, and makes neither ties nor a liking for a slot."""

import pytest
import torch
from choosers import LABELS, TEMPLATE, rows, trials
from tiny_models import tiny

import primacy
from primacy.models.backends import open_model
from primacy.models.local.int8 import Int8Linear, Rounding
from primacy.models.local.kernels import has_onednn

x86 = pytest.mark.skipif(not has_onednn(), reason="int8 needs an x86 CPU")
WIDE = {
    "llama": {"hidden_size": 64, "head_dim": 16, "intermediate_size": 128, "initializer_range": 0.1},
    "gpt2": {"n_embd": 64, "initializer_range": 0.1},
    "mamba": {"hidden_size": 64, "time_step_rank": 64, "initializer_range": 0.1},
    "t5": {"d_model": 64, "d_kv": 16, "d_ff": 128},
}


def saved(family="llama"):
    for part in tiny(family, **WIDE[family]):
        part.save_pretrained("model")
    return "model"


def layer(weight, bias=None):
    return Int8Linear(weight, bias, Rounding())


@x86
@torch.no_grad()
def test_an_int8_product_is_near_the_exact_one_despite_a_huge_channel_and_a_huge_token():
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(96, 128), torch.randn(96), torch.randn(40, 128)
    inputs[:, 5] *= 100
    weight[:, 5] /= 100
    inputs[0] *= 1000
    exact = torch.nn.functional.linear(inputs, weight, bias)
    assert ((layer(weight, bias)(inputs) - exact).norm(dim=1) / exact.norm(dim=1)).median() < 0.15
    plain = torch.randn(40, 128)
    assert (layer(weight)(plain) - plain @ weight.T).norm() < 0.02 * (plain @ weight.T).norm()


@x86
@torch.no_grad()
def test_the_largest_integers_do_not_saturate_and_no_token_is_rounded_by_another():
    spike = torch.eye(64)[:1]  # rotated, every channel is at its largest
    assert layer(spike)(torch.cat([spike, -spike])).flatten().tolist() == pytest.approx([1, -1], abs=1e-5)
    product, inputs = layer(torch.randn(8, 64)), torch.randn(5, 64) * torch.logspace(-3, 3, 5)[:, None]
    torch.testing.assert_close(product(inputs)[:2], product(inputs[:2]))


@pytest.mark.slow
@x86
@pytest.mark.parametrize("family", WIDE)
def test_int8_takes_the_fast_path_near_the_exact_scores(family):
    exact, rounded = (
        primacy.audit(rows(2), saved(family), labels=LABELS, template=TEMPLATE, scores="all", dtype=dtype)
        for dtype in (None, "int8")
    )
    before, after = (result._stored.run.config for result in (exact, rounded))
    assert (after.model["dtype"], after.observed) == ("int8", before.observed)
    for expected, found in zip(trials(exact.folder), trials(rounded.folder), strict=True):
        assert expected["logprobs"] != found["logprobs"] == pytest.approx(expected["logprobs"], rel=0.02)


@x86
def test_int8_gives_no_slot_to_a_model_that_cannot_see_the_list():
    """Its one layer sees only the last 20 tokens, so any dependence on order would be the arithmetic's."""
    for part in tiny("mistral", sliding_window=20, num_hidden_layers=1, **WIDE["llama"]):
        part.save_pretrained("model")
    data = [{"text": f"{number} said so, {number * 7919 % 1000}"} for number in range(42)]
    result = primacy.audit(data, "model", labels=list("abcdef"), template=TEMPLATE, dtype="int8")
    assert (result.flip_rate.value, result.statuses) == (0, {"ok": 84})


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_does_not_tie_two_options_that_the_weights_tell_apart(dtype, plain):
    model, tok = tiny(tie_word_embeddings=False)
    a, b = tok.encode("ab", add_special_tokens=False)
    with torch.no_grad():
        model.model.embed_tokens.weight[b] = model.model.embed_tokens.weight[a]
        model.lm_head.weight[a] *= 30
        model.lm_head.weight[b] = model.lm_head.weight[a]
        model.lm_head.weight[[a, b], 0] = torch.tensor([0.0, 0.01])
    data, labels = rows(6, ["a", "b"]), ["a", "b"]
    result = primacy.audit(data, (model.to(dtype), tok), labels=labels, template=TEMPLATE, plain=plain)
    assert result.statuses == {"ok": 12}


@pytest.mark.parametrize("family", ["llama", "gpt2", "t5"])
def test_bfloat16_takes_the_fast_path_near_the_exact_scores(family):
    exact, rounded = (
        primacy.audit(rows(2), saved(family), labels=LABELS, template=TEMPLATE, scores="all", dtype=dtype)
        for dtype in (None, "bfloat16")
    )
    assert rounded._stored.run.config.observed["path"] == "tuned"
    for expected, found in zip(trials(exact.folder), trials(rounded.folder), strict=True):
        assert expected["logprobs"] != found["logprobs"] == pytest.approx(expected["logprobs"], rel=0.02)


@pytest.mark.slow
def test_mamba_in_half_precision_remembers_the_list():
    model, tok = tiny("mamba")
    settings = {"labels": LABELS, "template": TEMPLATE, "scores": "all"}
    cached, reference = (
        trials(primacy.audit(rows(2), (model.bfloat16(), tok), plain=plain, out=f"{plain}", **settings).folder)
        for plain in (False, True)
    )
    for found, expected in zip(cached, reference, strict=True):
        assert found["logprobs"] == pytest.approx(expected["logprobs"], rel=0.01)


def test_a_model_whose_weights_were_laid_out_still_has_its_size_and_its_gradient():
    opened, stock = open_model(saved(), {}), tiny("llama", **WIDE["llama"])[0]
    opened.load()
    gradients = []
    for model in (opened.checkpoint.weights(), stock):
        inputs = torch.linspace(-1, 1, 3 * 64).view(1, 3, 64).requires_grad_()
        gradients += torch.autograd.grad(model(inputs_embeds=inputs).logits[0, -1, 7], inputs)
    torch.testing.assert_close(*gradients)
    assert opened.observed()["parameters"] == stock.num_parameters()
