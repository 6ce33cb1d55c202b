"""Twins with a graph or with chunking, against models written out by other means."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from choosers import LABELS, rows, trials
from tiny_models import tokenizer

import primacy
from primacy.experiments.twins.recipes import ATTENTIONS, Variant, cautions, recipe_of
from primacy.experiments.twins.training.learner import RATIO_WEIGHT, Learner, Ranks, skeleton, weighted_loss
from primacy.graphs.spec import KINDS, parse_graph

TOKENS = torch.randint(5, 261, (2, 29), generator=torch.Generator().manual_seed(0))
SHAPE = {"spread": 0.3, "layers": 4, "heads": 4, "key_heads": 2, "context": 400}
GRAPHS = ["line", "gemma2:size=3", "fs", "strided+random+expander:stride=4,degree=2", "window-sinks:size=3,keep=1"]
CHUNKED = {"chunk_length": 3}


def saved(**variant):
    recipe = recipe_of("smoke", SHAPE | {"variants": {"own": variant}})
    learner = Learner(skeleton(recipe, "own", 261), recipe, [], 0, Ranks(torch.device("cpu")))
    if "chunk_length" in variant:  # the identity would hide a swap of the two maps
        torch.manual_seed(0)
        learner.weights["model.router_before.weight"].data.normal_()
    learner.save(Path("twin"), tokenizer("<s> $A"))
    return primacy.load_twin("twin")[0]


def stock(twin):
    settings = {
        key: value for key, value in twin.config.to_dict().items() if key in transformers.LlamaConfig().to_dict()
    }
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings | {"hidden_act": "silu"})).eval()
    model.load_state_dict(twin.state_dict(), strict=False)
    return model


def through(model, layer, states, sees=None):
    places = torch.arange(states.shape[1])[None]
    sees = places <= places.T if sees is None else sees
    turns = model.model.rotary_emb(states, places)
    return model.model.layers[layer](states, attention_mask=sees[None, None], position_embeddings=turns)


def masked_by_hand(twin, masks):
    model, states = stock(twin), twin.model.embed_tokens(TOKENS)
    for layer in range(4):
        states = through(model, layer, states, masks[layer % len(masks)])
    return model.lm_head(model.model.norm(states))


def chunked_by_hand(twin, tokens):
    """One row, a token at a time. Returns the logits and the ratio loss."""
    model = stock(twin)
    x = through(model, 0, model.model.embed_tokens(tokens[None]))[0]
    before, here = twin.model.router_before.weight, twin.model.router_here.weight
    p = [1.0] + [float(1 - torch.cosine_similarity(before @ x[t - 1], here @ x[t], 0)) / 2 for t in range(1, len(x))]
    starts = [t for t in range(len(x)) if p[t] > 0.5]
    assert 2 < len(starts) < len(x) - 2
    z, previous, output = through(model, 2, through(model, 1, x[None, starts]))[0], 0, []
    for t in range(len(x)):
        if t in starts:
            previous = p[t] * z[starts.index(t)] + (1 - p[t]) * previous
        output.append(x[t] + previous)
    f, g = len(starts) / len(x), sum(p) / len(x)
    logits = model.lm_head(model.model.norm(through(model, 3, torch.stack(output)[None])))
    return logits[0], 3 / 2 * (2 * f * g + (1 - f) * (1 - g))


def assert_on_every_path(model, expected):
    padded, mask = (torch.nn.functional.pad(part, (3, 0)) for part in (TOKENS, torch.ones_like(TOKENS)))
    places = (mask.cumsum(1) - 1).clamp(min=0)
    by_path = [model(TOKENS).logits, model(padded, mask, places).logits[:, 3:]]
    for edit in ("scale:weight=1", "scale:weight=1,layers=0"):
        with primacy.edited(model, edit):
            by_path += [model(TOKENS).logits, model(padded, mask, places).logits[:, 3:]]
    for logits in by_path:
        torch.testing.assert_close(logits, expected, atol=5e-4, rtol=0)
    written = model.generate(padded[:, :-6], attention_mask=mask[:, :-6], max_new_tokens=6, min_new_tokens=6)[:, 3:]
    assert torch.equal(model(written).logits[:, -7:-1, 2:].argmax(-1) + 2, written[:, -6:])


@pytest.mark.parametrize("graph", GRAPHS)
@torch.no_grad()
def test_a_graph_is_the_stock_model_under_that_mask(graph):
    twin = saved(graph=graph)
    masks = [torch.from_numpy(pattern.rows(torch.arange(29).numpy(), 29)) for pattern in parse_graph(graph).patterns()]
    assert_on_every_path(twin, masked_by_hand(twin, masks))


@torch.no_grad()
def test_a_twin_keeps_its_authors_graph_and_not_their_code():
    Path("mine.py").write_text("def thirds(query, key):\n    return key % 3 == 0\n")
    saved(graph="mine.py:thirds")
    Path("mine.py").write_text("raise SystemError")
    twin, index = primacy.load_twin("twin")[0], torch.arange(29)
    mask = (index == index[:, None]) | ((index < index[:, None]) & (index % 3 == 0))
    assert_on_every_path(twin, masked_by_hand(twin, [mask]))
    with pytest.raises(primacy.InputError, match="stored for 400 tokens"):
        twin(torch.ones(1, 401, dtype=torch.long))


@torch.no_grad()
def test_chunking_is_the_formulas():
    twin = saved(**CHUNKED)
    logits, ratios = zip(*(chunked_by_hand(twin, row) for row in TOKENS), strict=True)
    assert_on_every_path(twin, torch.stack(logits))
    assert twin.model(TOKENS).ratio_losses.tolist() == pytest.approx(ratios, abs=1e-5)
    plain = torch.nn.functional.cross_entropy(torch.stack(logits)[:, :-1].mT, TOKENS[:, 1:])
    ratio = sum(chunked_by_hand(twin, row[:-1])[1] for row in TOKENS) / 2
    weights = torch.nn.functional.pad(torch.full((2, 28), 1 / 56), (1, 0))
    assert abs(weighted_loss(twin, TOKENS, weights) - (plain + RATIO_WEIGHT * ratio)) < 1e-4


def test_only_boundaries_enter_the_inner_layers_and_the_maps_start_as_the_identity():
    recipe = recipe_of("smoke", SHAPE | {"variants": "chunked"})
    learners = [
        Learner(twin := skeleton(recipe, name, 261), recipe, [], 0, Ranks(torch.device("cpu")))
        for name in ("softmax", "chunked")
    ]
    assert learners[0].digest == learners[1].digest
    assert torch.equal(twin.model.router_before.weight, torch.eye(32))
    assert torch.equal(twin.model.router_here.weight, torch.eye(32))
    read = []
    for layer in twin.model.layers:
        layer.register_forward_hook(lambda _, inputs, __: read.append(inputs[0].shape[1]))
    chunks = int(twin.model(TOKENS[:1]).boundaries.sum())
    assert chunks < 29 and read == [29, chunks, chunks, 29]


EVERY = [{"attention": name} for name in ATTENTIONS] + [{"graph": kind} for kind in (*KINDS, *GRAPHS)]
EVERY += [{"positions": "p-rope"}, CHUNKED, CHUNKED | {"attention": "sigmoid"}]
EVERY += [{"graph": "fs", "attention": name} for name in ("sigmoid", "learned-key")]


@pytest.mark.parametrize("variant", EVERY, ids=str)
def test_no_token_sees_a_later_one(variant):
    """Neither what follows a token nor how much of it there is changes its logits, and no gradient comes from there."""
    recipe = recipe_of("smoke", SHAPE | {"variants": {"own": variant}})
    Learner(twin := skeleton(recipe, "own", 261), recipe, [], 0, Ranks(torch.device("cpu")))
    embedded = twin.get_input_embeddings()(TOKENS)
    whole = twin(inputs_embeds=embedded).logits
    for cut in (1, 7, 20):
        (gradient,) = torch.autograd.grad(whole[:, :cut].square().sum(), embedded, retain_graph=True)
        assert gradient[:, cut - 1].any() and not gradient[:, cut:].any()
        for other in (TOKENS[:, :cut], torch.cat([TOKENS[:, :cut], TOKENS.flip(0, 1)], 1)):
            torch.testing.assert_close(twin(other).logits[:, :cut], whole[:, :cut], atol=2e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("variant", [{"graph": GRAPHS[3]}, {"graph": "fs", "attention": "sigmoid"}], ids=str)
def test_the_fast_path_keeps_a_twins_graph(variant):
    saved(**variant)
    how = {"labels": LABELS, "scores": "all", "edit": "temperature:value=2,layers=1", "progress": False}
    fast, reference = (trials(primacy.audit(rows(6), "twin", plain=p, out=str(p), **how).folder) for p in (False, True))
    assert json.loads(Path("False/config.json").read_text())["observed"]["path"] == "tuned"
    for ours, theirs in zip(fast, reference, strict=True):
        assert ours["logprobs"] == pytest.approx(theirs["logprobs"], abs=2e-3)


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ("wobbly", "no variant 'wobbly'"),
        ({"a": {"graph": "window:width=3"}}, "no such key"),
        ({"a": {"graph": "fs", "chunk_length": 2}}, "not both"),
        ({"Softmax": {"graph": "fs"}}, "is taken"),
        ({"../a": {"graph": "fs"}}, "variants"),
        ("chunked", "3 `layers`"),
    ],
)
def test_a_bad_variant_is_refused(variants, message):
    with pytest.raises(primacy.InputError, match=message):
        recipe_of("smoke", {"variants": variants})


def test_a_graph_too_large_for_the_model_is_named_and_the_presets_have_none():
    said = cautions("own", Variant(graph="gemma3:size=4"), layers=3, context=96)
    assert "first 3 of its 6 layers" in said[0] and "only 10 of 96" in said[1]
    recipe = recipe_of("cures", {})
    assert not any(cautions(name, variant, recipe.layers, recipe.context) for name, variant in recipe.variants.items())
