"""The probes that look inside, against the stock model's own outputs, finite differences and closed forms."""

import math

import numpy as np
import pytest
import torch
from tiny_models import stock_attention, tiny

import primacy
from primacy.data.corpus import shipped_corpus
from primacy.experiments.probe.prober import Prober
from primacy.experiments.probe.states import States
from primacy.experiments.probe.summary import CHANGED
from primacy.models.backends import open_model

ROW = [2, *np.random.default_rng(0).integers(5, 261, 17).tolist()]
INSIDE = "collapse,squashing,mixing,dispersion,rope"


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def seen(monkeypatch):
    """The rows that the probes had the model read."""
    rows, tokens = [], States._tokens
    monkeypatch.setattr(States, "_tokens", lambda self, row: rows.append(list(map(int, row))) or tokens(self, row))
    return rows


def reading(name, model, lengths=(), **settings):
    return Prober(open_model(model, settings), shipped_corpus(), 0).reading(name, 0, np.array(ROW), lengths)


def values(curve):
    return np.array(list(curve.values()))


def final(model, row):
    return model.base_model(input_ids=torch.tensor([row])).last_hidden_state[0]


def even(family="llama", **changes):
    """Its queries are zero, so every head attends evenly."""
    model, tokenizer = tiny(family, **changes)
    for layer in model.model.layers:
        layer.self_attn.q_proj.weight.zero_()
    return model, tokenizer


@pytest.mark.parametrize(
    ("family", "edits"), [("gpt2", ()), ("gemma2", ()), ("bloom", ()), ("llama", ("graph:kind=line",))]
)
def test_gradient_norms_match_finite_differences(family, edits):
    model, tokenizer = tiny(family)
    local, row = open_model((model.double(), tokenizer), {"edit": edits}), ROW[:6]
    embedded = model.get_input_embeddings()(torch.tensor([row]))
    nudges = 1e-3 * torch.eye(6 * 32, dtype=torch.float64).view(-1, 6, 32)
    mask = {"attention_mask": torch.ones(6, 6).tril().triu(-1).bool().expand(192, 1, 6, 6)} if edits else {}
    up, down = (model.base_model(inputs_embeds=embedded + s * nudges, **mask).last_hidden_state[:, -1] for s in (1, -1))
    expected = ((up - down) / 2e-3).reshape(6, -1).norm(dim=1).numpy()
    states = States(model, local.edits.editor)
    np.testing.assert_allclose(states.sensitivity(row, 0, directions=32)[0], expected, rtol=5e-3, atol=1e-9)
    sampled = np.mean([states.sensitivity(row, seed)[0] ** 2 for seed in range(30)], axis=0)
    np.testing.assert_allclose(np.sqrt(sampled), expected, rtol=0.1, atol=1e-9)
    assert all(weight.grad is None for weight in model.parameters())


def test_the_path_bound_is_the_product_of_the_stock_attention():
    model, tokenizer = tiny()
    first, second = (stock_attention(model, ROW).mean(1).numpy() + np.eye(18)) / 2
    np.testing.assert_allclose(
        values(reading("squashing", (model, tokenizer)).curves["bound"]), (second @ first)[-1], rtol=1e-4
    )


def test_collapse_is_the_gap_between_two_whole_passes(seen):
    model, tokenizer = tiny()
    curves = reading("collapse", (model, tokenizer), [5, 29]).curves
    for name, row in zip(("repeated", "separated", "random"), seen, strict=True):
        for length in (5, 29):
            shorter = row[: 18 + length]
            state, longer = final(model, shorter)[-1], final(model, shorter + shorter[-1:])[-1]
            assert curves[name][length] == pytest.approx(float((state - longer).abs().max()), abs=1e-4)
    assert [len(set(row[18:])) for row in seen[:2]] == [1, 2] and len(set(seen[2][18:])) > 5
    largest = final(model, seen[0][: 18 + 29])[-1].abs().max().bfloat16()
    assert curves["bfloat16"][29] == float(torch.nextafter(largest, largest + 1) - largest)


def test_even_attention_collapses_as_the_square_of_the_length():
    gaps = reading("collapse", even(num_hidden_layers=1), [282, 582]).curves["repeated"]
    assert gaps[282] / gaps[582] == pytest.approx(4, rel=0.1)


def test_a_changed_word_spreads_as_in_the_stock_model_with_and_without_its_first_token(seen, monkeypatch):
    model, tokenizer = tiny()
    found = reading("mixing", (model, tokenizer))
    assert np.flatnonzero(np.array(seen[0]) != seen[1]).tolist() == [CHANGED]
    for name, hidden in (("sink", []), ("no_sink", [0]), ("control", [4])):
        mask = torch.ones(18, 18, dtype=torch.bool).tril()
        mask[CHANGED:, hidden] = False
        output = model(torch.tensor(seen[:2]), attention_mask=mask.expand(2, 1, 18, 18), output_hidden_states=True)
        before, after = torch.stack(output.hidden_states[1:], 1)[:, :, CHANGED + 1 :]
        np.testing.assert_allclose(found.maps[name], (after - before).norm(dim=-1) / before.norm(dim=-1), atol=1e-4)
        loss = torch.nn.functional.cross_entropy(output.logits[0, CHANGED:-1], torch.tensor(ROW[CHANGED + 1 :]))
        assert found.curves[f"{name}_loss"][0] == pytest.approx(float(loss), abs=1e-4)


def test_in_a_window_a_word_spreads_one_window_a_layer():
    spread = np.array(reading("mixing", tiny(), edit="window:size=3").maps["sink"])
    assert (spread > 0).sum(1).tolist() == [2, 4]


def test_entropies_are_those_of_the_stock_attention(seen):
    model, tokenizer = tiny()
    found = reading("dispersion", (model, tokenizer), [6])
    weights = stock_attention(model, seen[0])[:, :, -1]
    np.testing.assert_allclose(found.maps["6"], -(weights * weights.log()).sum(-1), atol=1e-4)
    assert found.curves["adaptive"][6] < found.curves["mean"][6] < found.curves["even"][6]
    assert tokenizer.decode(seen[0]).count(":") == 8 and found.curves["even"][6] == pytest.approx(
        math.log(len(seen[0])), abs=1e-4
    )


def test_even_attention_disperses_fully_and_ignores_distance():
    probes = primacy.probe("dispersion,rope", even(), lengths=[2, 9], tokens=16, limit=2, progress=False).probes
    assert probes["dispersion"].figures["mean_growth"].value == pytest.approx(1, abs=1e-3)
    assert np.allclose(probes["dispersion"].maps["growth"], 1, atol=1e-3)
    assert [point.value for point in probes["rope"].curves["attention"]] == pytest.approx([1] * 8, abs=1e-4)


@pytest.mark.parametrize("pairs", [[0, 1, 2, 3], [3]])
def test_constant_queries_and_keys_give_ropes_closed_form(pairs):
    model, tokenizer = tiny(attention_bias=True)
    for layer in model.model.layers:
        for part in (layer.self_attn.q_proj, layer.self_attn.k_proj):
            part.weight.zero_()
            part.bias.view(-1, 2, 4).zero_()[..., pairs] = 1
    curves = reading("rope", (model, tokenizer)).curves
    weights = np.exp(2 * np.cos(np.arange(18)[:, None] * 10_000 ** (-np.array(pairs) / 4)).sum(1) / math.sqrt(8))
    expected = np.mean([weights[:9] / weights[: query + 1].mean() for query in range(9, 18)], axis=0)
    np.testing.assert_allclose(values(curves["attention"]), expected, rtol=1e-4)
    np.testing.assert_allclose(values(curves["queries"]), np.isin(range(4), pairs) * 4 / len(pairs), atol=1e-4)


@pytest.mark.slow
def test_every_probe_takes_an_edit_and_all_make_one_page():
    model, how = tiny(), {"lengths": [3, 6], "tokens": 16, "limit": 2, "progress": False}
    plain = primacy.probe("all", model, out="plain", **how)
    edited = primacy.probe("all", model, edit=["graph:kind=random,degree=1", "sink-tokens:count=2"], **how)
    assert len(plain.probes) == 7 and all(plain.probes[name] != edited.probes[name] for name in INSIDE.split(","))
    assert plain.probes["count"] != edited.probes["count"] and len(plain.to_frame()) > 100
    assert plain.report.read_text().count("(control)") == 7 and primacy.report("plain").summary == plain.summary
    with pytest.raises(primacy.InputError, match="different run"):
        primacy.probe("all", model, out="plain", edit="window:size=2", **how)


def test_what_cannot_be_probed_is_refused_or_named():
    how = {"lengths": 3, "tokens": 16, "limit": 2, "progress": False}
    other = primacy.probe("all", tiny("bloom"), **how)
    assert (
        set(other.probes) == {"copy", "count", "collapse", "squashing", "dispersion", "rope"}
        and "mixing" in other.notes[0]
    )
    for name, model, more, message in [
        ("rope", tiny("t5"), {}, "encoder-decoder"),
        ("collapse", tiny("gpt2"), {"lengths": 5000}, "Lower --lengths"),
        ("rope", tiny("gpt2"), {"tokens": 2000}, "Lower --tokens"),
        ("copy", tiny(), {"edit": "filler:at=list,count=2"}, "there is none here"),
        ("squash", tiny(), {}, "no probe 'squash'"),
    ]:
        with pytest.raises(primacy.InputError, match=message):
            primacy.probe(name, model, **how | more)


def test_several_sinks_are_not_taken_for_distant_attention():
    edits = ["sink-tokens:count=4", "scale:position=0,count=4,weight=50"]
    curve = values(reading("rope", even(), edit=edits).curves["attention"])
    assert curve == pytest.approx(curve[0], rel=1e-4)


def test_neighbouring_lengths_leave_the_random_run_random(seen):
    reading("collapse", tiny(), range(2, 12))
    assert len(set(seen[-1][len(ROW) :])) > 3
