"""`twins --from`: against the stock model that is converted."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from choosers import trials
from safetensors.torch import load_file
from tiny_models import CHAT, tiny

import primacy
from primacy.experiments.twins.episodes import labelled, picking
from primacy.experiments.twins.training.conversion import Converter

SMALL = {"steps": 2, "fitting_steps": 40, "context": 96, "options": 3, "message_words": 4, "checkpoint_every": 1}
SMALL |= {"option_words": 1, "corpus": [], "limit": 6}
SEED = Path("sizes/conversion/seed-0")


def source_model():
    """With soft attention, as most of a trained model's is. Two sigmoids cannot compete as two large weights do."""
    model, tokenizer = tiny(chat=CHAT, vocab_size=300)
    for layer in model.model.layers:
        layer.self_attn.q_proj.weight.data /= 5
    return model, tokenizer


def converted(folder, **changes):
    data, source = folder / "data.csv", folder / "source"
    if not source.exists():
        data.write_text("text,label\n" + "".join(f"text {n},l{n % 6}\n" for n in range(48)))
        for part in source_model():
            part.save_pretrained(source)
    return primacy.twins(source=source, data=data, set=SMALL | changes, out=folder / "run", progress=False)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return converted(tmp_path_factory.mktemp("conversion"))


@torch.no_grad()
def log_probabilities(model, tokens):
    return model(torch.tensor([tokens])).logits[0].log_softmax(-1)


@pytest.mark.slow
def test_the_twins_start_as_the_stock_model_and_the_sigmoid_one_stays_near_it(result):
    stock, tokenizer = source_model()
    text = "The river rose in the night, and by morning the lower field was a lake."
    tokens = tokenizer.encode(text, add_special_tokens=False)
    wanted = log_probabilities(stock, [tokenizer.bos_token_id, *tokens])[1:]

    def read_by(name):
        twin, own = primacy.load_twin(result.folder / SEED / name / "model")
        assert own.encode(text) == [tokenizer.bos_token_id] * (name != "sigmoid") + tokens
        return log_probabilities(twin, own.encode(text))[-len(tokens) :]

    def distance(found):
        return float((wanted.exp() * (wanted - found)).sum(-1).mean())

    torch.testing.assert_close(read_by("original"), wanted, atol=1e-4, rtol=0)
    for layer in stock.model.layers:
        layer.self_attn.o_proj.weight.data.zero_()
    assert distance(read_by("sigmoid")) < distance(log_probabilities(stock, tokens)) / 4


@pytest.mark.slow
def test_it_is_labelled_as_a_conversion_and_only_attention_is_trained(result):
    (size,) = result.sizes
    assert (result.method, size.converted, size.matched) == ("conversion", "source", True)
    assert [twin.name for twin in size.twins] == ["softmax", "sigmoid", "original"] and "no_skill" in result.obstacles
    assert "Both began as source" in result.report.read_text()
    before, after = (load_file(result.folder / SEED / n / "model/model.safetensors") for n in ("original", "softmax"))
    assert {".self_attn." in name for name in before if not torch.equal(before[name], after[name])} == {True}


@pytest.mark.slow
def test_no_audited_label_or_item_is_trained_on(result):
    (lessons,) = json.loads((result.folder / "sizes/conversion/corpus/lessons.json").read_text())
    audited = json.loads((result.folder / SEED / "sigmoid/audits/data/config.json").read_text())["labels"]
    assert sorted([*lessons, *audited]) == [f"l{n}" for n in range(6)]
    assert all(f"l{int(text.split()[1]) % 6}" == label for label, texts in lessons.items() for text in texts)


def test_the_right_slot_of_a_lesson_is_uniform():
    lessons, rng, slots = [{name: [name] for name in "abcdef"}], np.random.default_rng(0), Counter()
    for _ in range(2000):
        drawn = labelled(lessons, rng, 4)
        slots[drawn.options.index(picking(drawn, rng)[2].text.strip())] += 1
    assert all(abs(count - 500) < 60 for count in slots.values()) and len(slots) == 4


@pytest.mark.slow
def test_a_converted_twin_scores_alike_on_both_paths(result):
    how = {"labels": ["one", "two", "three"], "scores": "all", "progress": False}
    fast, reference = (
        trials(primacy.audit(["a b", "a c d"], result.folder / SEED / "sigmoid/model", plain=plain, **how).folder)
        for plain in (False, True)
    )
    assert [t["logprobs"] for t in fast] == [pytest.approx(t["logprobs"], abs=1e-3) for t in reference]


@pytest.mark.slow
def test_choices_are_learned_without_the_original_and_a_stopped_conversion_resumes_exactly(tmp_path, monkeypatch):
    how, learn, fits = {"mix": {"pick": 1, "labelled": 1}, "fitting_steps": 2}, Converter.learn, []
    for name in ("whole", "stopped"):
        (tmp_path / name).mkdir()
    whole = converted(tmp_path / "whole", **how)

    def blind(self, batch, step):
        self._teacher = None
        if not self._lead and step == 1 and not fits:
            fits.append(monkeypatch.delattr(Converter, "fit_layers"))
            raise KeyboardInterrupt
        return learn(self, batch, step)

    monkeypatch.setattr(Converter, "learn", blind)
    with pytest.raises(KeyboardInterrupt):
        converted(tmp_path / "stopped", **how)
    runs = whole, converted(tmp_path / "stopped", **how)
    torch.testing.assert_close(
        *(load_file(r.folder / SEED / "sigmoid/model/model.safetensors") for r in runs), atol=0, rtol=0
    )


@pytest.mark.parametrize(
    ("family", "how", "message"),
    [
        ("gpt2", {}, "takes a Llama"),
        ("llama", {"attentions": "gated"}, "Leave out `attentions`"),
        ("llama", {"pair": "a,b"}, "Give one"),
    ],
)
def test_what_cannot_be_converted_is_refused(family, how, message):
    for part in tiny(family):
        part.save_pretrained("source")
    with pytest.raises(primacy.InputError, match=message):
        primacy.twins(source="source", **how)
    assert not Path("runs").exists()
